"""Sums between sparse rows from the columns that they share, which are far fewer than those that either has."""

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.sums import PRODUCTS, SQUARES, term

_EXACT_BELOW = 2.0**52


@kernel
def overlap_sums(
    form: int,
    anchors: int,
    column_starts: np.ndarray,
    column_anchors: np.ndarray,
    column_values: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Anchors, as a CSC matrix, by rows, as a CSR one: each side's sum against zeros, corrected where they overlap.

    The order of addition is fixed, so a result does not depend on the other rows. But sums may cancel; see `is_exact`.
    """
    out = np.empty((anchors, len(starts) - 1))
    alone, own, sums = np.empty(len(column_values)), np.zeros(anchors), np.empty(anchors)
    for k in range(len(column_values)):
        alone[k] = term(form, 0.0, column_values[k])
        own[column_anchors[k]] += alone[k]
    for r in range(len(starts) - 1):
        sums[:], total = 0.0, 0.0
        for i in range(starts[r], starts[r + 1]):
            x, x_alone = values[i], term(form, values[i], 0.0)
            total += x_alone
            for k in range(np.uint64(column_starts[columns[i]]), np.uint64(column_starts[columns[i] + 1])):
                sums[np.uint64(column_anchors[k])] += term(form, x, column_values[k]) - x_alone - alone[k]
        for a in range(anchors):
            out[a, r] = sums[a] + total + own[a]
    return out


def is_exact(form: int, *values: np.ndarray) -> bool:
    """Whether `overlap_sums` gives the bits of the exact sums: for products, and for counts and other whole numbers."""
    if form == PRODUCTS:
        return True
    with np.errstate(over="ignore"):
        largest = sum(np.sum(each * each if form == SQUARES else np.abs(each)) for each in values)
    return bool(2 * largest < _EXACT_BELOW) and all(np.array_equal(each, np.rint(each)) for each in values)
