"""A decision list for the terminal: in words, or as JSON."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from dlmdist.data.schema import Label
from dlmdist.report.guarantee import error_claim, guarantee, percent_up
from dlmdist.report.influence import cell
from dlmdist.report.rule_words import RuleWords, likenesses, value_text
from dlmdist.report.text import aligned, counted, exact, printable
from dlmdist.rules.decision_list import DecisionList, Rule
from dlmdist.rules.kinds import Test

_WIDTH = 110
_MOST_COLUMNS_TABULATED = 16
_NO_RULES = (
    "No rule saved enough errors to be selected. More rows may change that. If a rare class matters, "
    'try class_weight="balanced" (--class-weight balanced).'
)


@dataclass(frozen=True)
class Step:
    """A rule, or the default, as it is shown."""

    keyword: str
    test: str
    gloss: str
    output: Label
    right: int
    wrong: int
    likenesses: Sequence[tuple[str, int]] = ()


def steps(words: RuleWords) -> list[Step]:
    model = words.model
    shown = [
        Step(
            "else if" if number else "if",
            words.test(rule),
            words.gloss(rule),
            rule.output,
            rule.right,
            rule.wrong,
            likenesses(rule),
        )
        for number, rule in enumerate(model.rules)
    ]
    right = model.default_counts[model.classes.index(model.default)]
    return [
        *shown,
        Step("else" if shown else "always", "", "", model.default, right, sum(model.default_counts) - right),
    ]


def headline(model: DecisionList) -> str:
    schema = model.schema
    target = "" if schema.label is None else f" to predict {'column ' * schema.label.isdigit()}{schema.label}"
    return f"{counted(len(model.rules), 'rule')}{target}, from {counted(model.training.rows, 'training row')}"


def describe_list(model: DecisionList) -> str:
    words, certificate = RuleWords(model), model.certificate
    shown = steps(words)
    cells = [
        (str(number), step.keyword, printable(step.test), printable(step.output), f"{step.right:,}", f"{step.wrong:,}")
        for number, step in enumerate(shown)
    ]
    header, *rows = aligned([("", "", "", "predict", "right", "wrong"), *cells], "><<<>>")
    indent = " " * (len(cells[-1][0]) + len(max((step.keyword for step in shown), key=len)) + 4)
    lines = [f"{printable(headline(model))}:", "", header]
    for row, step in zip(rows, shown, strict=True):
        lines += [row, *_wrapped(step.gloss, indent)]
    table = _anchor_table(words)
    if notes := words.notes(scales_shown=bool(table)):
        lines += ["", *_wrapped(notes), *table]
    if not model.rules and len(model.classes) > 1 and model.training.settings.get("max_rules") != 0:
        lines += ["", *_wrapped(_NO_RULES)]
    by_class = ", ".join(f"{percent_up(risk)} for {label}" for label, risk in certificate.class_risks)
    lines += ["", *_wrapped(f"Bounds on the error within each class: {by_class}.")]
    if certificate.paper is not None:
        lines.append(f"The bound of Marchand and Sokolova's Theorem 1: {percent_up(certificate.paper)}.")
    lines.append(f"The certificate rests on {evidence(model)}.")
    return "\n".join([*lines, "", guarantee(error_claim(certificate.risk), certificate.delta)])


def _anchor_table(words: RuleWords) -> list[str]:
    """The scales and the anchors' values, if they are few enough to read."""
    model, columns = words.model, words.distance_columns
    if not 0 < len(columns) <= _MOST_COLUMNS_TABULATED:
        return []
    anchors = dict.fromkeys(anchor for rule in model.rules for anchor in rule.anchors)
    table = [["", *map(model.schema.name, columns)]]
    if scales := model.distance.scales:
        table.append(["scale", *(exact(scales[column]) for column in columns)])
    table += [[words.row(at), *(value_text(cell(words.rows[at], column)) for column in columns)] for at in anchors]
    for layout in sorted([table, [list(cells) for cells in zip(*table, strict=True)]], key=len):
        lines = aligned([list(map(printable, row)) for row in layout], "<".ljust(len(layout[0]), ">"))
        if len(lines) <= _MOST_COLUMNS_TABULATED + 2 and max(map(len, lines)) <= _WIDTH:
            return ["", *lines]
    return []


def evidence(model: DecisionList) -> str:
    certificate = model.certificate
    return (
        f"{counted(certificate.errors, 'error')} in {counted(certificate.rows, 'counted row')} "
        f"and a code of {certificate.nats:.1f} nats"
    )


def list_fields(model: DecisionList) -> dict[str, Any]:
    words, certificate = RuleWords(model), asdict(model.certificate)
    certificate["per_class"] = dict(certificate.pop("class_risks"))
    certificate["rule_rates"] = list(map(asdict, certificate["rule_rates"]))
    return {
        "rules": [_rule_fields(rule) | {"test": words.test(rule)} for rule in model.rules],
        "default": model.default,
        "certificate": certificate,
        "classes": model.classes,
        "columns": model.schema.names,
        "distance": asdict(model.distance),
        "named_rows": [asdict(row) for row in model.named_rows],
    }


def _rule_fields(rule: Rule) -> dict[str, Any]:
    tests = [test.fields() for test in rule.tests]
    several = dict.fromkeys(Test.__struct_fields__) | {"kind": rule.kind, "anchors": rule.anchors}
    return (tests[0] if len(tests) == 1 else several) | asdict(rule) | {"tests": tests}


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
