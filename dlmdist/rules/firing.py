"""Whether a rule fires. Training, bounding and prediction all decide it here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE, THRESHOLD
from dlmdist.rules.linear import LinearTests
from dlmdist.scores.metric import Metric, dense_columns, is_dense

_ROWS_AT_ONCE = 1 << 14
_FIRST_STAGE, _LONGEST_STAGE = 4, 32
_FEWEST_CELLS_TO_ESTIMATE = 1 << 16


class Condition(NamedTuple):
    """A rule's test. It fires when its score is strictly below `limit`."""

    kind: int
    first: int
    """An anchor's place among the anchors, or a threshold's column."""
    second: int
    """A half-space's other anchor; for a threshold, 0 below and 1 above."""
    limit: float
    category: float | None = None
    """On a categorical column, the code that is tested for. Below means "is"."""


def category_limit(side: int) -> float:
    """A categorical score is 0 for a match and 1 otherwise, negated for "is not"."""
    return -0.5 if side else 0.5


def scores(
    conditions: Sequence[Condition], metric: Metric, anchors: Any, features: Any, rows: np.ndarray
) -> np.ndarray:
    """Conditions by rows. A missing number scores NaN, which never fires."""
    needed = sorted(
        {c.first for c in conditions if c.kind != THRESHOLD} | {c.second for c in conditions if c.kind == HALFSPACE}
    )
    distances = dict(zip(needed, metric.between(anchors[needed], features, rows), strict=True)) if needed else {}
    tested = sorted({c.first for c in conditions if c.kind == THRESHOLD})
    columns = dict(zip(tested, _columns(features, tested, rows), strict=True)) if tested else {}
    out = np.empty((len(conditions), len(rows)))
    for score, (kind, first, second, _, category) in zip(out, conditions, strict=True):
        if kind == HALFSPACE:
            np.subtract(distances[first], distances[second], out=score)
            continue
        score[:] = columns[first] if kind == THRESHOLD else distances[first]
        if category is not None:
            score[:] = ~np.isnan(score) if np.isnan(category) else score != category
        if second if kind == THRESHOLD else kind != BALL:
            np.negative(score, out=score)
    return out


def _columns(features: Any, columns: list[int], rows: np.ndarray) -> Any:
    if is_dense(features):
        return [features[:, column][rows] for column in columns]  # several times as fast as one two-way index
    return dense_columns(features, columns, rows).T


class _Tests:
    """Some conditions, made ready for many rows."""

    def __init__(self, conditions: Sequence[Condition], metric: Metric, anchors: Any, features: Any) -> None:
        self.conditions, self._table = conditions, (metric, anchors, features)
        self._anchored = [place for place, condition in enumerate(conditions) if condition.kind != THRESHOLD]
        self._on_columns = [place for place, condition in enumerate(conditions) if condition.kind == THRESHOLD]
        self._linear = None
        if self._anchored and _worth_estimating(metric, features):
            linear = LinearTests([conditions[place] for place in self._anchored], metric, anchors)
            self._linear = linear if linear.usable else None

    def fire(self, rows: np.ndarray) -> np.ndarray:
        if self._linear is None:
            return self._exactly(range(len(self.conditions)), rows)
        fired, unsure = self._linear.fire(self._table[2], rows)
        if len(unsure):
            fired[:, unsure] = self._exactly(self._anchored, rows[unsure])
        if not self._on_columns:
            return fired
        out = np.empty((len(self.conditions), len(rows)), dtype=bool)
        out[self._anchored], out[self._on_columns] = fired, self._exactly(self._on_columns, rows)
        return out

    def _exactly(self, places: Sequence[int], rows: np.ndarray) -> np.ndarray:
        conditions = [self.conditions[place] for place in places]
        limits = np.array([condition.limit for condition in conditions])[:, None]
        out = np.empty((len(conditions), len(rows)), dtype=bool)
        step = max(256, _ROWS_AT_ONCE * 16 // max(16, len(conditions)))
        for start in range(0, len(rows), step):
            piece = slice(start, start + step)
            np.less(scores(conditions, *self._table, rows[piece]), limits, out=out[:, piece])
        return out


def _worth_estimating(metric: Metric, features: Any) -> bool:
    return LinearTests.suit(metric, features) and features.size >= _FEWEST_CELLS_TO_ESTIMATE


def fires(conditions: Sequence[Condition], metric: Metric, anchors: Any, features: Any, rows: np.ndarray) -> np.ndarray:
    """Conditions by rows."""
    return _Tests(conditions, metric, anchors, features).fire(rows)


def first_firing(conditions: Sequence[Condition], metric: Metric, anchors: Any, features: Any) -> np.ndarray:
    """For each row the first condition that fires, or their number if none does."""
    # In stages, so that rows which are decided early cost no more distances. Estimates cost little more than the
    # reading of a row, so their stages are long from the start.
    first = _LONGEST_STAGE if _worth_estimating(metric, features) else _FIRST_STAGE
    stages, done = [], 0
    while done < len(conditions):
        stages.append(_Tests(conditions[done : done + min(_LONGEST_STAGE, first + done)], metric, anchors, features))
        done += len(stages[-1].conditions)
    decided = np.full(features.shape[0], len(conditions))
    for start in range(0, len(decided), _ROWS_AT_ONCE):
        rows, done = np.arange(start, min(start + _ROWS_AT_ONCE, len(decided))), 0
        for stage in stages:
            countdown = np.arange(len(stage.conditions), 0, -1, dtype=np.uint8)[:, None]
            left = (stage.fire(rows).view(np.uint8) * countdown).max(axis=0)
            done += len(stage.conditions)
            decided[rows] = np.subtract(done, left, dtype=np.int64)
            if done == len(conditions) or not len(rows := rows[left == 0]):
                break
    return decided
