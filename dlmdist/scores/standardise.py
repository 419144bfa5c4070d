"""How lists and on-line learners bring columns to a common scale."""

from typing import Any

import numpy as np

from dlmdist.scores.metric import dense_columns
from dlmdist.scores.moments import Moments, column_moments

_CELLS_AT_ONCE = 1 << 18


def column_spreads(moments: Moments) -> np.ndarray:
    """What each column is divided by. The deviation alone would let a rare flag outweigh the other columns."""
    return np.asarray(np.maximum(moments.deviations, moments.ranges / 4))


def centres_and_spreads(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread, for values of any size. A constant column's spread is its size."""
    rows, width = features.shape
    centres, spreads = np.zeros((2, width))
    step = max(1, _CELLS_AT_ONCE // rows)
    for columns in (slice(first, first + step) for first in range(0, width, step)):
        values = dense_columns(features, columns).astype(np.float64, order="C")
        sizes = np.fmax.reduce(np.abs(values), initial=0.0)
        values /= np.where(sizes > 0, sizes, 1.0)  # so that no square overflows
        moments = column_moments(values, np.zeros(rows, np.int8))
        centres[columns] = sizes * moments.means
        spreads[columns] = sizes * np.where(moments.ranges > 0, column_spreads(moments), 1.0)
    return centres, spreads
