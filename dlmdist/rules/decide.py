"""Applies a fitted list to rows. Prediction and the certificate both decide here which rule fires."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from dlmdist.data.schema import category_code
from dlmdist.rules.decision_list import DecisionList, NamedRow
from dlmdist.rules.kinds import Test
from dlmdist.rules.linear import LinearTests
from dlmdist.scores.metric import Metric, dense_columns
from dlmdist.scores.sources import FeatureScores
from dlmdist.settings.lists import METRIC_PARAMS

_ROWS_AT_ONCE = 1 << 14
"""So that the rows stay in the cache from one test to the next."""
_FEWEST_CELLS_TO_ESTIMATE = 1 << 16
_STAGE, _ESTIMATED_STAGE = 3, 32
"""Rows that a stage of this many rules has decided go no further. Estimates are so cheap that their stages are long."""


class Decider:
    def __init__(self, model: DecisionList) -> None:
        _check(model)
        schema, distance = model.schema, model.distance
        self.metric = Metric(distance.metric, distance.params, schema.width, schema.categorical, distance.scales)
        self.rules = [rule.tests for rule in model.rules]
        self._width = schema.width
        self._named = sorted(row.position for row in model.named_rows)
        positions = {position for rule in model.rules for position in rule.anchors}
        self._anchors = {
            row.position: None if self.metric.precomputed else _as_matrix(row, schema.width)
            for row in model.named_rows
            if row.position in positions
        }

    def apply(self, features: Any) -> np.ndarray:
        """The deciding rule of each row; the number of rules for the default."""
        return first_firing(self.rules, self.source(features))

    def rule_matrix(self, features: Any) -> np.ndarray:
        """Rows by rules: whether each fires, whatever the rules before it do."""
        return _Stage(self.rules, self.source(features)).fire(np.arange(features.shape[0])).T

    def margins(self, features: Any, decided: np.ndarray) -> np.ndarray:
        """How far each row is inside the nearest threshold of its deciding rule. NaN if the rule has none."""
        margins, source = np.full(len(decided), np.nan), self.source(features)
        for place, tests in enumerate(self.rules):
            if len(rows := np.flatnonzero(decided == place)):
                margins[rows] = np.fmin.reduce([test.margins(source, rows) for test in tests])
        return margins

    def source(self, features: Any) -> FeatureScores:
        """The scores of these rows under the model's distance."""
        width = features.shape[1]
        if width != self._width and not (self.metric.precomputed and width == len(self._named)):
            other = f", or {len(self._named)} for its named rows in order" if self.metric.precomputed else ""
            raise ValueError(f"X has {width} features, but the model is expecting {self._width} features{other}")
        if not self.metric.precomputed:
            return FeatureScores(features, self.metric, self._anchors)
        positions = np.array(list(self._anchors), dtype=np.int64)
        columns = positions if width == self._width else np.searchsorted(self._named, positions)
        if not np.isfinite(dense_columns(features, columns)).all():
            raise ValueError("a distance to one of the model's anchor rows is NaN or infinite")
        return FeatureScores(features, self.metric, dict(zip(self._anchors, columns[:, None], strict=True)))


def first_firing(rules: Sequence[Sequence[Test]], source: FeatureScores) -> np.ndarray:
    """For each row, the first rule all of whose tests fire, or the number of rules if there is none."""
    length = _ESTIMATED_STAGE if _worth_estimating(rules, source) else _STAGE
    stages = [_Stage(rules[start : start + length], source) for start in range(0, len(rules), length)]
    decided = np.full(source.features.shape[0], len(rules))
    step = _ROWS_AT_ONCE if isinstance(source.features, np.ndarray) else max(1, len(decided))
    for start in range(0, len(decided), step):
        rows, done = np.arange(start, min(start + step, len(decided))), 0
        for stage in stages:
            countdown = np.arange(len(stage.rules), 0, -1, dtype=np.uint8)[:, None]
            left = (stage.fire(rows).view(np.uint8) * countdown).max(axis=0)
            done += len(stage.rules)
            decided[rows] = np.subtract(done, left, dtype=np.int64)
            if done == len(rules) or not len(rows := rows[left == 0]):
                break
    return decided


class _Stage:
    """Some rules, made ready for many rows. Their tests on distances are estimated together where that pays."""

    def __init__(self, rules: Sequence[Sequence[Test]], source: FeatureScores) -> None:
        self.rules, self._source = rules, source
        self._anchored = list(dict.fromkeys(test for tests in rules for test in tests if test.anchors))
        linear = LinearTests(self._anchored, source) if _worth_estimating(rules, source) else None
        self._linear = linear if linear and linear.usable else None

    def fire(self, rows: np.ndarray) -> np.ndarray:
        """Rules by rows."""
        known, fired = self._estimated(rows), np.empty((len(self.rules), len(rows)), bool)
        for passing, (first, *others) in zip(fired, self.rules, strict=True):
            passing[:] = known[first] if first in known else first.fires(self._source, rows)
            for test in others:
                places = np.flatnonzero(passing)
                passing[places] = known[test][places] if test in known else test.fires(self._source, rows[places])
        return fired

    def _estimated(self, rows: np.ndarray) -> dict[Test, np.ndarray]:
        if self._linear is None:
            return {}
        fired, unsure = self._linear.fire(self._source.features, rows)
        if len(unsure):
            fired[:, unsure] = [test.fires(self._source, rows[unsure]) for test in self._anchored]
        return dict(zip(self._anchored, fired, strict=True))


def _worth_estimating(rules: Sequence[Sequence[Test]], source: FeatureScores) -> bool:
    if not any(test.anchors for tests in rules for test in tests):
        return False
    return LinearTests.suit(source.metric, source.features) and source.features.size >= _FEWEST_CELLS_TO_ESTIMATE


def _as_matrix(row: NamedRow, width: int) -> Any:
    numbers = [category_code(value) if isinstance(value, str) else value for value in row.values]
    values = np.array(numbers, dtype=np.float64)
    if row.columns is None:
        return values[None]
    return csr_array((values, np.array(row.columns, dtype=np.int64), [0, len(values)]), shape=(1, width))


def _check(model: DecisionList) -> None:
    """The kernels trust these facts, and a model file may have been damaged."""

    def require(fact: bool, otherwise: str) -> None:
        if not fact:
            raise ValueError(f"the model is damaged: {otherwise}")

    width, distance = model.schema.width, model.distance
    require(model.default in model.classes, "its default is not one of its classes")
    require(len(model.default_counts) == len(model.classes), "its default's counts do not match its classes")
    require(distance.scales is None or len(distance.scales) == width, "its scales do not match its columns")
    require(set(distance.params) == set(METRIC_PARAMS.get(distance.metric, ())), "its metric has the wrong parameters")
    for row in model.named_rows:
        length = 0 if distance.metric == "precomputed" else width if row.columns is None else len(row.columns)
        require(len(row.values) == length, f"row {row.position} has the wrong number of values")
        require(all(0 <= column < width for column in row.columns or ()), f"row {row.position} has an unknown column")
        require(0 <= row.position < model.training.rows, f"row {row.position} is not a training row")
    named = {row.position for row in model.named_rows}
    for number, rule in enumerate(model.rules):
        require(rule.output in model.classes, f"the output of rule {number} is not one of its classes")
        require(len(rule.counts) == len(model.classes), f"the counts of rule {number} do not match its classes")
        require(named.issuperset(rule.anchors), f"an anchor of rule {number} is missing")
        is_valid = bool(rule.tests) and all(test.is_valid(model.schema) for test in rule.tests)
        require(is_valid, f"a test of rule {number} does not fit its kind or its columns")
