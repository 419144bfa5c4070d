"""The grid of coarse thresholds: fine near the reference rows' median score, and reaching far into both tails."""

import math

import numpy as np

from dlmdist.certificate.border_code import GRID_CELLS, grid_nats
from dlmdist.scores.compiled import kernel

GRID_ROWS = 31
"""At most this many reference rows place the grid."""
GRID_NATS = np.array([0.0, *map(grid_nats, range(1, GRID_CELLS))])
"""By point. Nothing is cut at point 0."""


@kernel
def _median(values: np.ndarray) -> float:
    """The upper median, by counting: the arrays are tiny, and a sort takes long to compile."""
    for value in values:
        lower, equal = 0, 0
        for other in values:
            lower += other < value
            equal += other == value
        if lower <= len(values) // 2 < lower + equal:
            return float(value)
    return np.nan


@kernel
def grid_span(reference: np.ndarray) -> tuple[float, float]:
    """The centre and half-width of the grid for a rule with these scores on the reference rows."""
    median = _median(reference)
    deviations = np.empty(len(reference))
    largest = 0.0
    for i in range(len(reference)):
        deviations[i] = abs(reference[i] - median)
        largest = max(largest, deviations[i])
    typical = _median(deviations)
    width = 3 * typical if typical > 1e-4 * largest else largest if largest > 0 else 1.0
    return median + width / 97, width  # off the median itself, where the scores of discrete data are tied


@kernel
def grid_value(centre: float, width: float, point: int) -> float:
    signed = 2 * point / GRID_CELLS - 1
    return centre + width * signed / (1 - abs(signed))


@kernel
def grid_cell(score: np.float32, centre: np.float32, inverse_width: np.float32, cells: int) -> int:
    """The inverse of `grid_value`, in float32 and for any number of cells."""
    offset = (score - centre) * inverse_width
    half = np.float32(cells // 2)
    cell = np.int32(half + half * offset / (np.float32(1) + abs(offset)))
    return max(np.int32(0), min(np.int32(cells - 1), cell))  # type: ignore[return-value]


def grid_limit(reference: np.ndarray, point: int) -> float:
    """A rule's threshold, with no more digits than the grid needs."""
    centre, width = grid_span(reference[:GRID_ROWS])
    if not math.isfinite(centre):
        return math.nan
    return round(grid_value(centre, width, point), 4 - math.floor(math.log10(width)))
