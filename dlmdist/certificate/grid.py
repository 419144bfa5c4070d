"""The thresholds of refined lists in model files of format 1. Nothing is trained this way; such files still verify.

A rule with anchors was cut at a point of a grid, which is fine near the median score of a few set-aside rows and
reaches far into both tails. A rule on a column was cut at its border's value, with fewer digits.
"""

import math
from decimal import ROUND_FLOOR, Context

import numpy as np

GRID_ROWS = 31
"""At most this many set-aside rows place the grid."""
_LEVELS, _COARSEST_LEVEL = 11, 3


def grid_chances(levels: int) -> tuple[float, ...]:
    """Return the chance of each point of a grid that is halved this many times. Nothing is cut at point 0.

    Each level of halving is equally likely, and so is each point that it adds. The coarsest few count as one level.
    """
    chances = [0.0]
    for point in range(1, 1 << levels):
        level = levels + 1 - (point & -point).bit_length()
        points = (1 << _COARSEST_LEVEL) - 1 if level <= _COARSEST_LEVEL else 1 << (level - 1)
        chances.append(1 / ((levels - _COARSEST_LEVEL + 1) * points))
    return tuple(chances)


GRID_CHANCES = grid_chances(_LEVELS)


def grid_limit(scores: np.ndarray, point: int) -> float:
    """Return the threshold at a point of the grid that these scores place, with no more digits than it needs."""
    median = float(np.sort(scores)[len(scores) // 2])
    if not math.isfinite(median):
        return math.nan
    deviations = np.sort(np.abs(scores - median))
    typical, largest = float(deviations[len(scores) // 2]), float(np.nanmax(deviations))
    width = 3 * typical if typical > 1e-4 * largest else largest if largest > 0 else 1.0
    centre = median + width / 97  # off the median itself, where the scores of discrete data are tied
    signed = 2 * point / (1 << _LEVELS) - 1
    return round(centre + width * signed / (1 - abs(signed)), 4 - math.floor(math.log10(width)))


def shortened(limit: float) -> float:
    """Turn a float32 such as 2.3127999305725098 into 2.3127999, which has the same float32 values below it."""
    if abs(limit) >= 1e6 or float(np.float32(limit)) != limit or len(repr(limit)) < 14:
        return limit
    below = float(np.nextafter(np.float32(limit), np.float32(-np.inf)))
    floors = (float(Context(digits, ROUND_FLOOR).create_decimal(limit)) for digits in range(1, 18))
    return next(floor for floor in floors if floor > below)
