"""Applies a fitted list to rows."""

from typing import Any

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD
from dlmdist.data.schema import category_code
from dlmdist.rules import firing
from dlmdist.rules.decision_list import DecisionList, NamedRow, Rule
from dlmdist.rules.firing import Condition
from dlmdist.scores.metric import Metric, dense_columns
from dlmdist.settings.lists import KINDS, METRIC_PARAMS

_ANCHORS = {BALL: 1, HOLE: 1, HALFSPACE: 2, THRESHOLD: 0}


class Decider:
    def __init__(self, model: DecisionList) -> None:
        _check(model)
        schema, distance = model.schema, model.distance
        self.metric = Metric(distance.metric, distance.params, schema.width, schema.categorical, distance.scales)
        self._width = schema.width
        self._named = sorted(row.position for row in model.named_rows)
        self._positions = sorted({position for rule in model.rules for position in rule.anchors})
        self.conditions = [self._condition(rule, schema.categorical) for rule in model.rules]
        rows = {row.position: row for row in model.named_rows}
        anchors = [rows[position] for position in self._positions]
        self._anchors = None if self.metric.precomputed else _as_matrix(anchors, schema.width)

    def apply(self, features: Any) -> np.ndarray:
        """The deciding rule of each row; the number of rules for the default."""
        return firing.first_firing(self.conditions, self.metric, self._anchors_for(features), features)

    def rule_matrix(self, features: Any) -> np.ndarray:
        """Rows by rules: whether each fires, whatever the rules before it do."""
        rows = np.arange(features.shape[0])
        return firing.fires(self.conditions, self.metric, self._anchors_for(features), features, rows).T

    def margins(self, features: Any, decided: np.ndarray) -> np.ndarray:
        """How far each row is inside its deciding rule's threshold. NaN for the default and for categories."""
        margins = np.full(len(decided), np.nan)
        anchors = self._anchors_for(features)
        for place, condition in enumerate(self.conditions):
            rows = np.flatnonzero(decided == place)
            if condition.category is None and len(rows):
                margins[rows] = condition.limit - firing.scores([condition], self.metric, anchors, features, rows)[0]
        return margins

    def _anchors_for(self, features: Any) -> Any:
        width = features.shape[1]
        if width != self._width and not (self.metric.precomputed and width == len(self._named)):
            other = f", or {len(self._named)} for its named rows in order" if self.metric.precomputed else ""
            raise ValueError(f"X has {width} features, but the model is expecting {self._width} features{other}")
        if not self.metric.precomputed:
            return self._anchors
        positions = np.array(self._positions, dtype=np.int64)
        columns = positions if width == self._width else np.searchsorted(self._named, positions)
        if not np.isfinite(dense_columns(features, columns)).all():
            raise ValueError("a distance to one of the model's anchor rows is NaN or infinite")
        return columns

    def _condition(self, rule: Rule, categorical: tuple[int, ...]) -> Condition:
        kind = KINDS.index(rule.kind)
        if kind == THRESHOLD:
            assert rule.column is not None
            first, second = rule.column, int(not rule.below)
            if first in categorical:
                return Condition(kind, first, second, firing.category_limit(second), _number(rule.category))
        else:
            first, second = (*map(self._positions.index, rule.anchors), 0)[:2]
        assert rule.threshold is not None
        return Condition(kind, first, second, oriented(kind, second, rule.threshold))


def oriented(kind: int, second: int, value: float) -> float:
    """Turns a score's limit into the threshold that users read, and back."""
    return 0.0 - value if kind == HOLE or (kind == THRESHOLD and second) else value


def _number(value: float | str | None) -> float:
    return np.nan if value is None else category_code(value) if isinstance(value, str) else value


def _as_matrix(rows: list[NamedRow], width: int) -> Any:
    values = [np.array([_number(value) for value in row.values], dtype=np.float64) for row in rows]
    if all(row.columns is None for row in rows):
        return np.array(values).reshape(len(rows), width)
    from scipy.sparse import csr_array

    columns = np.concatenate([np.array(row.columns, dtype=np.int64) for row in rows])
    return csr_array((np.concatenate(values), columns, np.cumsum([0, *map(len, values)])), shape=(len(rows), width))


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
    for number, rule in enumerate(model.rules, 1):
        require(rule.output in model.classes, f"the output of rule {number} is not one of its classes")
        require(len(rule.counts) == len(model.classes), f"the counts of rule {number} do not match its classes")
        require(len(rule.anchors) == _ANCHORS[KINDS.index(rule.kind)], f"rule {number} has the wrong number of anchors")
        require(named.issuperset(rule.anchors), f"an anchor of rule {number} is missing")
        on_column = rule.kind == "threshold"
        if on_column:
            require(rule.column is not None and 0 <= rule.column < width, f"rule {number} has no valid column")
            require(rule.below is not None, f"rule {number} has no side")
        if not (on_column and rule.column in model.schema.categorical):
            require(rule.threshold is not None, f"rule {number} has no threshold")
