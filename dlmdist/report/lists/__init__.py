"""The `ModelView` of decision lists.

`english` spells their tests, `remarks` explains those, and `summary` words the rest. `terminal`, `page_parts` and
`figure` lay these out.
"""

from typing import Any

import numpy as np
from msgspec.structs import asdict
lazy import pandas as pd
lazy from pandas import DataFrame

from dlmdist.report.lists.english import Detail, English
from dlmdist.report.lists.summary import ListSummary, by_groups, claim
from dlmdist.report.lists.terminal import describe
from dlmdist.report.text import counted
from dlmdist.rules import views
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import DecisionList, Rule, Training
from dlmdist.rules.kinds import Test
lazy from dlmdist.report.lists.page_parts import page_parts, rule_parts

__all__ = ["by_groups", "claim", "describe"]


def title(model: DecisionList) -> str:
    return f"{counted(len(model.rules), 'rule')}, {counted(len(model.tests), 'test')}, {model.certificate.method}"


def fields(model: DecisionList) -> dict[str, Any]:
    english, certificate = English(model, Detail.FULL), asdict(model.certificate)
    certificate["per_class"] = dict(certificate.pop("class_risks"))
    certificate["rule_rates"] = list(map(asdict, certificate["rule_rates"]))
    return {
        "rules": [_rule_fields(rule) | {"test": english.condition(rule)} for rule in model.rules],
        "default": model.default,
        "certificate": certificate,
        "classes": model.classes,
        "columns": model.schema.names,
        "distance": asdict(model.distance),
        "named_rows": [asdict(row) for row in model.named_rows],
        "equivalent_columns": dict(model.training.equivalent_columns),
        "grouping": model.training.grouping,
    }


def _rule_fields(rule: Rule) -> dict[str, Any]:
    tests = [test.fields() for test in rule.tests]
    several = dict.fromkeys(Test.__struct_fields__) | {"kind": rule.kind, "anchors": rule.anchors}
    return (tests[0] if len(tests) == 1 else several) | asdict(rule) | {"tests": tests}


def contents(model: DecisionList) -> str:
    if not model.named_rows:
        return "no training row, only column summaries and counts"
    rows = counted(len(model.named_rows), "training row")
    return f"the {rows} that the rules name, column summaries, and no other rows"


def training(model: DecisionList) -> Training:
    return model.training


class ListScorer:
    """A row's outcome is the position of its deciding rule."""

    def __init__(self, model: DecisionList) -> None:
        decider = Decider(model)
        self.outcomes, self.margins = decider.apply, decider.margins
        self._outputs, self._counts = views.outputs(model), views.class_counts(model)
        self._chances = views.probabilities(model)

    def class_places(self, outcomes: np.ndarray) -> np.ndarray:
        return self._outputs.take(outcomes)

    def rankings(self, outcomes: np.ndarray) -> np.ndarray:
        return self._chances.take(outcomes, axis=0)

    def has_training_counts(self, outcomes: np.ndarray, counts: np.ndarray) -> bool:
        found = np.zeros_like(self._counts)
        found[outcomes] = counts
        return len(found) > 1 and np.array_equal(found, self._counts)


scorer = ListScorer


def explanations(model: DecisionList) -> dict[str, np.ndarray]:
    english, names = English(model), {row.position: row.name or str(row.position) for row in model.named_rows}
    anchors = ("; ".join(names[anchor] for anchor in rule.anchors) for rule in model.rules)
    return {
        "rule": np.arange(len(model.rules) + 1),
        "test": np.array([*map(english.condition, model.rules), "default"], dtype=object),
        "anchors": np.array([*anchors, ""], dtype=object),
    }


def page(model: DecisionList, image_shape: tuple[int, ...] | None) -> dict[str, Any]:
    return page_parts(model, image_shape)


def notebook(model: DecisionList) -> dict[str, Any]:
    return rule_parts(ListSummary(model), None)


def rules_frame(model: DecisionList) -> DataFrame:
    counts, outputs = views.class_counts(model), views.outputs(model)
    right, name = counts[np.arange(len(counts)), outputs], model.schema.name
    rates = [(each.rows, each.rate, each.low, each.high) for each in model.certificate.rule_rates]
    counted_rows, rate, low, high = np.array(rates, dtype=float).T if rates else np.full((4, len(counts)), np.nan)
    equivalents = dict(model.training.equivalent_columns)
    named = [[column for test in rule.tests for column in test.named_columns] for rule in model.rules]
    alike = [{name(at): list(map(name, equivalents[at])) for at in own if at in equivalents} for own in [*named, []]]
    columns = {
        "test": explanations(model)["test"],
        "output": np.array(model.classes, dtype=model.label_dtype)[outputs],
        "rows": counts.sum(axis=1),
        "right": right,
        "wrong": counts.sum(axis=1) - right,
        "counted": counted_rows.astype(np.int64) if rates else counted_rows,
        "rate": rate,
        "low": low,
        "high": high,
        "equivalent_columns": alike,
    }
    return pd.DataFrame(columns).rename_axis("rule")
