"""A decision list for the terminal: in words, or as JSON."""

import textwrap
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from dlmdist.model.decision_list import DecisionList
from dlmdist.model.schema import Label
from dlmdist.report.guarantee import error_claim, guarantee, percent_up
from dlmdist.report.rule_words import RuleWords
from dlmdist.report.text import aligned, counted, printable

_WIDTH = 110


@dataclass(frozen=True)
class Step:
    """A rule, or the default, as it is shown."""

    keyword: str
    test: str
    gloss: str
    output: Label
    right: int
    wrong: int


def steps(words: RuleWords) -> list[Step]:
    model = words.model
    shown = [
        Step("else if" if number else "if", words.test(rule), words.gloss(rule), rule.output, rule.right, rule.wrong)
        for number, rule in enumerate(model.rules)
    ]
    right = model.default_counts[model.classes.index(model.default)]
    return [
        *shown,
        Step("else" if shown else "always", "", "", model.default, right, sum(model.default_counts) - right),
    ]


def headline(model: DecisionList) -> str:
    target = "" if model.schema.label is None else f" for {model.schema.label}"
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
    if distance := words.distance():
        lines += ["", *_wrapped(distance)]
    by_class = ", ".join(f"{label} {percent_up(risk)}" for label, risk in certificate.class_risks)
    lines += ["", *_wrapped(f"Bounds on the error within each class: {by_class}.")]
    if certificate.paper is not None:
        lines.append(f"The bound of Marchand and Sokolova's Theorem 1: {percent_up(certificate.paper)}.")
    lines.append(f"The certificate rests on {evidence(model)}.")
    return "\n".join([*lines, "", guarantee(error_claim(certificate.risk), certificate.delta)])


def evidence(model: DecisionList) -> str:
    certificate = model.certificate
    return (
        f"{counted(certificate.errors, 'error')} in {counted(certificate.rows, 'counted row')} "
        f"and a code of {certificate.nats:.1f} nats"
    )


def list_fields(model: DecisionList) -> dict[str, Any]:
    words, certificate = RuleWords(model), asdict(model.certificate)
    certificate["per_class"] = dict(certificate.pop("class_risks"))
    return {
        "rules": [{**asdict(rule), "test": words.test(rule)} for rule in model.rules],
        "default": model.default,
        "certificate": certificate,
        "classes": model.classes,
        "columns": model.schema.names,
        "distance": asdict(model.distance),
    }


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
