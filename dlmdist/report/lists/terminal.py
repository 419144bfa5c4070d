"""A decision list for the terminal."""

import re
from itertools import zip_longest

from dlmdist.report.guarantee import assumption, confidence, guarantee, percent_up
from dlmdist.report.lists import remarks
from dlmdist.report.lists.english import Detail, English
from dlmdist.report.lists.summary import ListSummary, ShownRule, by_groups, claim
from dlmdist.report.text import WIDTH, aligned, cell_text, counted, listing, paragraphs, printable, shortened, wrapped
from dlmdist.rules.decision_list import DecisionList

_MOST_COLUMNS_TABULATED, _MOST_CLASSES = 16, 10
"""The anchors' values are printed for up to so many columns, and bounds for so many classes."""
_RULES_OF_A_QUANTITY = 3
"""So many rules are printed when the label looks like a quantity."""
_NO_RULES = (
    "No rule saved enough errors to be selected. More rows may change that. If a rare class matters, "
    'try objective="risk" (--objective risk) or class_weight="balanced" (--class-weight balanced).'
)
_NO_RECALL = "No list with rules could be certified to have this recall. More rows or a lower recall may change that."
_UNBROKEN = re.compile(r"(?<=[\d.]) (?=[*] |smaller |more)|(?<= [-+*<>]) |(?<=smaller) |(?<=\brow) (?=\d)")
"""The blanks at which a line should not end, even inside a long term."""
_BETWEEN_TERMS = re.compile(r" (?=[-+<>] |and )|(?<=,) ")
"""The blanks at which a line best ends, so that a term such as `+ 2.5 * body mass` stays whole."""


def describe(model: DecisionList) -> str:
    summary, certificate = ListSummary(model, Detail.TERMINAL), model.certificate
    parts: list[str | list[str]] = [" ".join([f"{summary.title}.", *summary.alerts]), _rule_table(summary)]
    if model.rules:
        parts.append(summary.legend)
    if not summary.looks_like_quantity:
        if not model.rules and len(model.classes) > 1 and model.training.settings.get("max_rules") != 0:
            parts.append(_NO_RECALL if certificate.recall else _NO_RULES)
        anchors = _anchor_table(summary.english)
        parts += [remarks.notes(summary.english, scales_shown=bool(anchors)), anchors, _class_bounds(summary)]
    assumed = f"Every bound assumes that {assumption(by_groups(model))}."
    bound = (
        f"With {confidence(certificate.delta)} confidence, {claim(model)}, if {summary.draws} are independent draws."
    )
    workings = " ".join(filter(None, [summary.evidence, summary.workings, assumed]))
    return paragraphs(*parts, workings, [*wrapped(summary.recall), *wrapped(bound)])


def describe_verification(model: DecisionList, repeated_search: bool) -> str:
    """What `dlmdist verify` has checked when it succeeds, and what it has not."""
    is_held_out = model.certificate.method == "held-out"
    if is_held_out:
        checked = "no rule names a held-out row, and the rules' errors on the rows that the seed holds out"
    else:
        checked = "the model's code rebuilds its rules from them, and the rules' errors on them"
    repeated = " Training again with the model's settings gave the same list." * repeated_search
    search = "that the list was found without the held-out rows, which the bound needs (--repeat-search shows it); "
    return paragraphs(
        f"Verified: these are the training rows, {checked} give the model's certificate.{repeated}",
        f"Not checked: {search * (is_held_out and not repeated_search)}that the settings and the seed were chosen "
        "before any result was seen; the assumption below; and what is only descriptive, such as the equivalent "
        "columns and the sizes tried.",
        guarantee(claim(model), model.certificate.delta, by_groups(model)),
    )


def condition_lines(rule: ShownRule, width: int) -> list[tuple[str, str]]:
    """Keywords and texts. A rule that does not fit on a line gets a line for each test, and remarks are in brackets."""
    bracketed = [[f"({remark})" for remark in (shown.likeness, *shown.equivalents) if remark] for shown in rule.tests]
    whole = printable(" and ".join(shown.text for shown in rule.tests))
    if len(whole) <= width and not any(bracketed):
        return [(rule.keyword, whole)]
    lines: list[tuple[str, str]] = []
    for shown, own in zip(rule.tests, bracketed, strict=True):
        texts = [line for text in (shown.text, *own) for line in _hanging(text, width)]
        lines += zip_longest([shown.keyword], texts, fillvalue="")
    return lines


def _hanging(text: str, width: int) -> list[str]:
    if len(text := printable(text)) <= width:
        return [text]
    # A private character holds the place of each blank that must stay inside its line.
    terms = (
        term.replace(" ", "\ue000") if len(term) <= width // 2 else _UNBROKEN.sub("\ue000", term)
        for term in _BETWEEN_TERMS.split(text)
    )
    first, *others = (line.replace("\ue000", " ") for line in wrapped(" ".join(terms), width - 2))
    return [first, *(f"  {line}" for line in others)]


def _rule_table(summary: ListSummary) -> list[str]:
    rules, (titles, *figures) = summary.rules, summary.figures()
    if is_cut := summary.looks_like_quantity and len(rules) > _RULES_OF_A_QUANTITY + 1:
        rules = rules[:_RULES_OF_A_QUANTITY]
    header = ["", "", "", "predict", *titles]
    rows = [
        [str(number), rule.keyword, "", cell_text(rule.output), *figures[number]] for number, rule in enumerate(rules)
    ]
    room = WIDTH - max(map(len, aligned([header, *rows], "><<<>")))
    table = [header]
    for row, rule in zip(rows, rules, strict=True):
        (_, row[2]), *others = condition_lines(rule, room)
        table += [row, *(["", f"{keyword:>7}" if len(rules) > 2 else keyword, text] for keyword, text in others)]
    rest = f"... and {counted(len(summary.model.rules) - len(rules), 'more rule')}, which dlmdist show --json lists."
    return [*aligned(table, "><<<>"), *[rest] * is_cut]


def _class_bounds(summary: ListSummary) -> str:
    risks = summary.model.certificate.class_risks
    if len(risks) > _MOST_CLASSES:
        risks = tuple(risks[place] for place in summary.commonest_classes)
    bounds = [f"{percent_up(risk)} for {shortened(label)}" for label, risk in risks]
    return f"Bounds on the error within each class: {listing(bounds, _MOST_CLASSES)}."


def _anchor_table(english: English) -> list[str]:
    """The scales and the anchors' values, if they are few enough to read."""
    if not 0 < len(columns := remarks.distance_columns(english.model)) <= _MOST_COLUMNS_TABULATED:
        return []
    table = list(remarks.anchor_table(english, columns).values())
    for layout in sorted([table, list(map(list, zip(*table, strict=True)))], key=len):
        lines = aligned(layout, "<>")
        if len(lines) <= _MOST_COLUMNS_TABULATED + 2 and max(map(len, lines)) <= WIDTH:
            return lines
    return []
