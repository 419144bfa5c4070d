"""Each column's spread, and how far it tells the classes apart."""

from typing import Any, NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import is_dense


class Moments(NamedTuple):
    """Missing values are left out."""

    deviations: np.ndarray
    ranges: np.ndarray
    contrasts: np.ndarray
    """The standard deviation of the class means."""
    means: np.ndarray


def column_moments(features: Any, labels: np.ndarray) -> Moments:
    rows, width = features.shape
    if is_dense(features):
        cells = np.arange(rows + 1) * width, np.empty(0, np.int64), features.astype(np.float64).ravel()
    else:
        cells = features.indptr.astype(np.int64), features.indices.astype(np.int64), features.data
    order = np.argsort(labels, kind="stable")
    class_ends = np.cumsum(np.unique(labels, return_counts=True)[1])
    present, stored, sums, _, least, greatest = _sums(*cells, order, np.zeros(width))
    lowest = np.where(stored < present, np.minimum(least, 0), least)
    highest = np.where(stored < present, np.maximum(greatest, 0), greatest)
    ranges = np.maximum(np.subtract(highest, lowest), 0)
    means = sums / np.maximum(present, 1)
    squares, between = np.zeros((2, width))
    for members in np.split(order, class_ends[:-1]):
        size, stored, sums, square, _, _ = _sums(*cells, members, means)
        squares += square + (size - stored) * means**2
        between += (sums - (size - stored) * means) ** 2 / np.maximum(size, 1)
    deviations, contrasts = np.sqrt(np.array([squares, between]) / np.maximum(present, 1)) * (ranges > 0)
    return Moments(deviations, ranges, contrasts, means)


@kernel
def _sums(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, rows: np.ndarray, origin: np.ndarray
) -> np.ndarray:
    """Over these rows of a CSR matrix, or of a dense one if `columns` is empty, for each column: the values that are
    not missing, those of them that are stored, and the stored ones' sum, sum of squares, least and greatest."""
    out = np.zeros((6, len(origin)))
    out[0], out[4], out[5] = len(rows), np.inf, -np.inf
    for row in rows:
        for i in range(starts[row], starts[row + 1]):
            j = columns[i] if len(columns) else i - starts[row]
            value = values[i] - origin[j]
            if value != value:
                out[0, j] -= 1
            else:
                out[1, j] += 1
                out[2, j] += value
                out[3, j] += value * value
                out[4, j], out[5, j] = min(out[4, j], value), max(out[5, j], value)
    return out
