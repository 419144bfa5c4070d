"""Exact distances between the rows of a sparse matrix, a column at a time, so that no two rows need to be merged."""

from typing import Any

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.sums import SQUARES

_SUM_CELLS = 1 << 15
"""About this many sums are advanced together, so that they stay in the cache."""
_FEWEST_ANCHORS = 8
_DENSE_SHARE = 5
"""A column with a value in more than one of this many rows is quicker to add as a dense one."""


def sums_by_column(form: int, matrix: Any, anchors: np.ndarray, rows: int) -> np.ndarray:
    """Return the bits of `sums.sparse_sums` between some rows of a CSC matrix and its first `rows` rows.

    `form` is SQUARES or ABSOLUTES. The matrix has sorted indices, and no missing values.
    """
    out, step = np.zeros((len(anchors), rows)), max(_FEWEST_ANCHORS, _SUM_CELLS // rows)
    columns = matrix.indptr, matrix.indices, matrix.data
    for start in range(0, len(anchors), step):
        part = slice(start, start + step)
        _add_columns(form == SQUARES, columns, anchors[part], np.zeros(matrix.shape[0]), out[part])
    return out


@kernel
def _add_columns(
    squared: bool, columns: tuple[np.ndarray, ...], anchors: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """Where an anchor has a zero, only the rows with a value get a term. Each sum takes its terms in column order."""
    (starts, all_rows, all_values), width, terms = columns, out.shape[1], np.empty(len(dense))
    for j in range(len(starts) - 1):
        rows, values, wanted = all_rows[starts[j] : starts[j + 1]], all_values[starts[j] : starts[j + 1]], 0
        for k in range(len(rows)):
            dense[np.uint64(rows[k])] = values[k]
            terms[k] = values[k] * values[k] if squared else abs(values[k])
            wanted += rows[k] < width
        for a in range(len(anchors) if len(rows) else 0):
            own, sums = dense[np.uint64(anchors[a])], out[a]
            if own != 0 or _DENSE_SHARE * wanted > width:
                for r in range(width):
                    gap = dense[r] - own
                    sums[r] += gap * gap if squared else abs(gap)
            else:
                for k in range(wanted):
                    sums[np.uint64(rows[k])] += terms[k]
        for k in range(len(rows)):
            dense[np.uint64(rows[k])] = 0
