"""Whether a rule fires. Training, bounding and prediction all decide it here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dlmdist.bounds.code import BALL, HALFSPACE, THRESHOLD
from dlmdist.scoring.metric import Metric, dense_columns

_ROWS_AT_ONCE = 1 << 14
_FIRST_STAGE = 4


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
    columns = dict(zip(tested, dense_columns(features, tested, rows).T, strict=True)) if tested else {}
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


def fires(conditions: Sequence[Condition], metric: Metric, anchors: Any, features: Any, rows: np.ndarray) -> np.ndarray:
    """Conditions by rows."""
    limits = np.array([condition.limit for condition in conditions])[:, None]
    out = np.empty((len(conditions), len(rows)), dtype=bool)
    step = max(256, _ROWS_AT_ONCE * 16 // max(16, len(conditions)))
    for start in range(0, len(rows), step):
        piece = slice(start, start + step)
        np.less(scores(conditions, metric, anchors, features, rows[piece]), limits, out=out[:, piece])
    return out


def first_firing(conditions: Sequence[Condition], metric: Metric, anchors: Any, features: Any) -> np.ndarray:
    """For each row the first condition that fires, or their number if none does."""
    decided = np.full(features.shape[0], len(conditions))
    for start in range(0, len(decided), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(decided)))
        done = 0
        # In stages, so that rows which are decided early cost no more distances.
        while done < len(conditions) and len(rows):
            stage = conditions[done : done + min(16, _FIRST_STAGE + done)]
            fired = fires(stage, metric, anchors, features, rows)
            countdown = np.arange(len(stage), 0, -1, dtype=np.uint8)[:, None]
            left = (fired.view(np.uint8) * countdown).max(axis=0)
            done += len(stage)
            decided[rows] = done - left.astype(np.int64)
            rows = rows[left == 0]
    return decided
