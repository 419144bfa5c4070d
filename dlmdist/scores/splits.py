"""The best split of the rows that histograms of their gains show. `totals` is scores by codes."""

import numpy as np

from dlmdist.scores.compiled import kernel


def best_side(totals: np.ndarray, below: bool, allowed: np.ndarray) -> tuple[float, int, int]:
    """`best_edge` for one given side, where every score has all the codes."""
    return best_edge(totals, np.full(len(totals), totals.shape[1]), ~allowed, below, not below)[:3]


@kernel
def best_edge(
    totals: np.ndarray, sizes: np.ndarray, skipped: np.ndarray, tries_below: bool, tries_above: bool
) -> tuple[float, int, int, bool]:
    """Over the scores that are not skipped, the largest gain on one side of an edge. Missing values pass on neither.

    Returns that gain, the score or -1, the code whose upper edge it is, and whether the side is the lower one.
    """
    best = (-np.inf, -1, -1, True)
    for score in range(len(totals)):
        size = 0 if skipped[score] else sizes[score]
        present = lower = 0.0
        for code in range(1, size):
            present += totals[score, code]
        for code in range(1, size - 1):
            lower += totals[score, code]
            if tries_below and lower > best[0]:
                best = (lower, score, code, True)
            if tries_above and present - lower > best[0]:
                best = (present - lower, score, code, False)
    return best


@kernel
def best_category(
    totals: np.ndarray, sizes: np.ndarray, categorical: np.ndarray, allowed: np.ndarray
) -> tuple[float, int, int, bool]:
    """The same for the rows that have one code, or all others. On a numeric score, only a missing value is tried."""
    best = (-np.inf, -1, -1, True)
    for score in range(len(totals)):
        total = 0.0
        for code in range(sizes[score]):
            total += totals[score, code]
        tried = 0 if not allowed[score] else sizes[score] - 1 if categorical[score] else 1
        for code in range(tried):
            own = totals[score, code]
            # The small bonus prefers "is" to "is not" on a column of two values.
            if own != 0 and own > best[0] - 1e-9 * (not best[3]):
                best = (own, score, code, True)
            if own != 0 and total - own > best[0] + 1e-9:
                best = (total - own, score, code, False)
    return best
