"""The search for one threshold rule, given what each row gains if it fires.

`ranks` holds, for each column, every row's place among the column's distinct values. A missing number has the rank
`distinct`, one past the last. On a categorical column a missing value is a category like any other.
"""

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.refine.anchors import draw_rows, importance, largest

_SCREEN_ROWS, _BUCKETS, _FINALISTS = 2048, 128, 4


@kernel
def best_border(
    ranks: np.ndarray,
    distinct: int,
    categorical: bool,
    labels: np.ndarray,
    output: int,
    rows: np.ndarray,
    gains: np.ndarray,
    border_prices: np.ndarray,
) -> tuple[float, int, int]:
    """One column's largest gain less price, with the side and the border row; the row is -1 if there is none."""
    sums = np.zeros(distinct + 1, np.float32)
    total = 0.0
    for i in range(len(rows)):
        sums[ranks[rows[i]]] += gains[i]
        total += gains[i]
    below, above = np.empty(distinct + 1), np.empty(distinct + 1)
    running, ceiling = 0.0, -np.inf
    for rank in range(distinct):
        below[rank] = sums[rank] if categorical else running
        running += sums[rank]
        above[rank] = total - sums[rank] if categorical else total - sums[distinct] - running
        ceiling = max(ceiling, below[rank], above[rank])
    best, side, border = -np.inf, 0, -1
    for row in range(len(ranks)):
        if ceiling - border_prices[row] <= best:  # later borders only cost more
            break
        rank = ranks[row]
        if rank < distinct and (categorical or labels[row] != output):
            value = max(below[rank], above[rank]) - border_prices[row]
            if value > best:
                best, side, border = value, int(above[rank] > below[rank]), row
    return best, side, border


@kernel
def _screen(ranks: np.ndarray, distinct: int, categorical: bool, rows: np.ndarray, gains: np.ndarray) -> float:
    buckets = distinct if categorical else min(distinct, _BUCKETS)
    scale = buckets / max(distinct, 1)
    sums = np.zeros(buckets + 1, np.float32)
    for i in range(len(rows)):
        sums[np.uint32((ranks[rows[i]] + 0.5) * scale)] += gains[i]
    total, running, best = 0.0, 0.0, -np.inf
    for bucket in range(buckets):
        total += sums[bucket]
    for bucket in range(buckets if categorical else buckets - 1):
        running = sums[bucket] if categorical else running + sums[bucket]
        best = max(best, running, total - running)
    return best


@kernel
def find_column(
    ranks: np.ndarray,
    distinct: np.ndarray,
    categorical: np.ndarray,
    labels: np.ndarray,
    output: int,
    rows: np.ndarray,
    gains: np.ndarray,
    border_prices: np.ndarray,
    state: np.ndarray,
) -> tuple[int, int, int]:
    """A good rule's line of `ranks`, side and border row; the row is -1 if there is none."""
    chances = importance(np.zeros(len(rows), np.uint32), np.int64(1), gains)
    drawn, weights = draw_rows(rows, gains, chances, np.int64(_SCREEN_ROWS), state)
    estimates = np.empty(len(ranks), np.float32)
    for line in range(len(ranks)):
        estimates[line] = _screen(ranks[line], distinct[line], categorical[line], drawn, weights)
    best, found = -np.inf, (0, 0, -1)
    for line in largest(estimates, np.int64(_FINALISTS)):
        value, side, border = best_border(
            ranks[line], distinct[line], categorical[line], labels, output, rows, gains, border_prices
        )
        if value > best:
            best, found = value, (int(line), side, border)
    return found
