"""The cut on a score that passes the rows of the largest total gain."""

from typing import Any, NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel

_COARSE_CELLS, _FINE_CELLS = 256, 64
_PROBES = 64
_ROUNDING = 1e-6
"""Scores that differ by less than this share of their spread count as equal, since sums carry rounding errors."""


class Cut(NamedTuple):
    gain: float
    """Of the rows that pass. It is minus infinity if the scores are all the same."""
    low: float
    high: float
    """The neighbouring scores between which the cut lies."""


def best_cut(scores: np.ndarray, gains: np.ndarray, below: bool, near: float) -> Cut:
    """The best place for `score < cut`, or `score > cut` if not `below`. Rows with a NaN score never pass.

    It avoids a sort. The scores fall into cells that are finest around `near`, and the two cells beside the best
    edge are divided again.
    """
    return Cut(*_best_cut(scores, gains, below, float(near)))


@kernel
def _best_cut(scores: np.ndarray, gains: np.ndarray, below: Any, near: float) -> tuple[float, float, float]:
    spread = _typical_distance(scores, near)
    cells = np.empty(len(scores), np.int32)
    half = _COARSE_CELLS // 2
    for i in range(len(scores)):
        offset = scores[i] - near
        place = half + half * offset / (spread + abs(offset))
        cells[i] = np.int32(min(place, _COARSE_CELLS - 1)) if place == place else _COARSE_CELLS
    totals, least, most = _tally(scores, gains, cells, np.int64(_COARSE_CELLS))
    tolerance = _ROUNDING * spread
    gain, lower, upper = _best_edge(totals, least, most, below, tolerance)
    if lower < 0:
        return -np.inf, near, near
    start, span = least[lower], most[upper] - least[lower]
    outside = gain - totals[lower if below else upper]
    if least[lower] == most[lower] and least[upper] == most[upper]:
        return gain, most[lower], least[upper]

    close_scores, close_gains, count = np.empty(len(scores)), np.empty(len(scores)), 0
    for i in range(len(scores)):
        if np.uint32(cells[i] - lower) <= np.uint32(upper - lower):
            close_scores[count], close_gains[count] = scores[i], gains[i]
            cells[count] = np.int32((scores[i] - start) / span * (_FINE_CELLS - 1))
            count += 1
    fine_totals, fine_least, fine_most = _tally(close_scores[:count], close_gains, cells, np.int64(_FINE_CELLS))
    fine_gain, fine_lower, fine_upper = _best_edge(fine_totals, fine_least, fine_most, below, tolerance)
    if fine_lower < 0 or outside + fine_gain <= gain:
        return gain, most[lower], least[upper]
    return outside + fine_gain, fine_most[fine_lower], fine_least[fine_upper]


@kernel
def _typical_distance(scores: np.ndarray, near: float) -> float:
    """The square of the mean root distance, which a heavy tail moves far less than it moves the mean."""
    total, count = 0.0, 0
    for step in (len(scores) // _PROBES + 1, 1):
        for i in range(0, len(scores) if count == 0 else 0, step):
            if abs(scores[i] - near) > 0:
                total += np.sqrt(abs(scores[i] - near))
                count += 1
    return (total / count) ** 2 if count else 1.0


@kernel
def _tally(
    scores: np.ndarray, gains: np.ndarray, cells: np.ndarray, size: np.int64
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's total gain, least score and greatest score. Cell `size` takes the missing scores."""
    totals, least, most = np.zeros(size + 1), np.empty(size + 1), np.empty(size + 1)
    for cell in range(size + 1):
        least[cell], most[cell] = np.inf, -np.inf
    for i in range(len(scores)):
        at, score = np.uint32(cells[i]), scores[i]
        totals[at] += gains[i]
        least[at] = score if score < least[at] else least[at]
        most[at] = score if score > most[at] else most[at]
    return totals[:size], least[:size], most[:size]


@kernel
def _best_edge(
    totals: np.ndarray, least: np.ndarray, most: np.ndarray, below: bool, tolerance: float
) -> tuple[float, int, int]:
    """The largest gain on the passing side of an edge, and the occupied cells on either side of it, or -1."""
    best, best_lower, best_upper = -np.inf, -1, -1
    passed, previous = 0.0, -1
    for step in range(len(totals)):
        cell = step if below else len(totals) - 1 - step
        if least[cell] > most[cell]:
            continue
        lower, upper = min(previous, cell), max(previous, cell)
        if previous >= 0 and passed > best and least[upper] - most[lower] > tolerance:
            best, best_lower, best_upper = passed, lower, upper
        passed += totals[cell]
        previous = cell
    return best, best_lower, best_upper
