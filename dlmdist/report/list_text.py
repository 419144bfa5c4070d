"""A decision list for the terminal."""

import re
from itertools import zip_longest

import numpy as np

from dlmdist.report.english import Detail
from dlmdist.report.guarantee import assumption, confidence, interval, percent_up
from dlmdist.report.list_summary import ListSummary, Step
from dlmdist.report.rule_words import RuleWords
from dlmdist.report.text import WIDTH, aligned, counted, exact, listing, percent, printable, shortened, wrapped
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.influence import cell

_MOST_COLUMNS_TABULATED = 16
_MOST_CLASSES = 10
_LONGEST_LABEL = 24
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


def describe_list(model: DecisionList) -> str:
    summary, delta = ListSummary(model, Detail.TERMINAL), model.certificate.delta
    rules, anchors = _rule_table(summary), _anchor_table(summary.words)
    is_empty = not model.rules and len(model.classes) > 1 and model.training.settings.get("max_rules") != 0
    draws = "groups" if summary.by_groups else "rows"
    paragraphs = [
        wrapped(" ".join([f"{summary.title}.", *summary.alerts])),
        rules,
        wrapped(_NO_RECALL if model.certificate.recall else _NO_RULES)
        if is_empty and not summary.looks_like_quantity
        else [],
        wrapped(summary.legend) if model.rules else [],
        [] if summary.looks_like_quantity else wrapped(summary.words.notes(scales_shown=bool(anchors))),
        [] if summary.looks_like_quantity else anchors,
        [] if summary.looks_like_quantity else wrapped(_class_bounds(summary)),
        wrapped(" ".join(filter(None, [summary.evidence, summary.workings, _assumed(summary)]))),
        [
            *wrapped(summary.recall),
            f"With {confidence(delta)} confidence, {summary.claim}, if {draws} are independent draws.",
        ],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def condition_lines(step: Step, width: int) -> list[tuple[str, str]]:
    """Keywords and texts. A rule that does not fit on a line gets a line for each test, and remarks are in brackets."""
    remarks = [[f"({remark})" for remark in (shown.gloss, *shown.alike) if remark] for shown in step.tests]
    whole = printable(" and ".join(shown.text for shown in step.tests))
    if len(whole) <= width and not any(remarks):
        return [(step.keyword, whole)]
    lines: list[tuple[str, str]] = []
    for shown, own in zip(step.tests, remarks, strict=True):
        texts = [line for text in (shown.text, *own) for line in _hanging(text, width)]
        lines += zip_longest([shown.keyword], texts, fillvalue="")
    return lines


def step_figures(step: Step) -> list[str]:
    """The cells under `figure_titles`."""
    if step.rate is None:
        return [f"{step.right:,}", f"{step.wrong:,}"]
    return [f"{step.right + step.wrong:,}", percent(step.rate.rate), interval(step.rate.low, step.rate.high)]


def figure_titles(summary: ListSummary) -> list[str]:
    return ["rows", summary.rate_title, "certified"] if summary.model.certificate.rule_rates else ["right", "wrong"]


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
    steps = summary.steps
    if is_cut := summary.looks_like_quantity and len(steps) > _RULES_OF_A_QUANTITY + 1:
        steps = steps[:_RULES_OF_A_QUANTITY]
    header = ["", "", "", "predict", *figure_titles(summary)]
    rows = [
        [str(number), step.keyword, "", shortened(printable(step.output), _LONGEST_LABEL), *step_figures(step)]
        for number, step in enumerate(steps)
    ]
    sides = "><<<".ljust(len(header), ">")
    room = WIDTH - max(map(len, aligned([header, *rows], sides)))
    table = [header]
    for row, step in zip(rows, steps, strict=True):
        (_, row[2]), *others = condition_lines(step, room)
        table += [row, *(["", f"{keyword:>7}" if len(steps) > 2 else keyword, text] for keyword, text in others)]
    rest = f"... and {counted(len(summary.model.rules) - len(steps), 'more rule')}, which dlmdist show --json lists."
    return [*aligned(table, sides), *[rest] * is_cut]


def _class_bounds(summary: ListSummary) -> str:
    risks = summary.model.certificate.class_risks
    if len(risks) > _MOST_CLASSES:
        risks = tuple(risks[place] for place in np.argsort(-summary.class_rows, kind="stable"))
    bounds = [f"{percent_up(risk)} for {shortened(label)}" for label, risk in risks]
    return f"Bounds on the error within each class: {listing(bounds, _MOST_CLASSES)}."


def _assumed(summary: ListSummary) -> str:
    return f"Every bound assumes that {assumption(summary.by_groups)}."


def _anchor_table(words: RuleWords) -> list[str]:
    """The scales and the anchors' values, if they are few enough to read."""
    model, columns = words.model, words.distance_columns
    if not 0 < len(columns) <= _MOST_COLUMNS_TABULATED:
        return []
    anchors = dict.fromkeys(anchor for rule in model.rules for anchor in rule.anchors)
    table = [["", *map(words.english.column, columns)]]
    if scales := model.distance.scales:
        table.append(["scale", *(exact(scales[column]) for column in columns)])
    table += [
        [words.english.row(at), *(words.english.value(cell(words.rows[at], column)) for column in columns)]
        for at in anchors
    ]
    for layout in sorted([table, [list(cells) for cells in zip(*table, strict=True)]], key=len):
        lines = aligned([list(map(printable, row)) for row in layout], "<".ljust(len(layout[0]), ">"))
        if len(lines) <= _MOST_COLUMNS_TABULATED + 2 and max(map(len, lines)) <= WIDTH:
            return lines
    return []
