"""Short decimal numbers for cuts and weights."""

import math
from decimal import Decimal

import numpy as np

_FLOAT32_ERROR = 3e-7
"""Reading a number as float32 moves it by less than this share of its size."""


def shortest_between(low: float, high: float) -> float:
    """A cut strictly between two neighbouring values: of the decimals with the fewest digits, the most central.

    It keeps clear of both values, and of any other value that is written with as few digits as they are. So the same
    rows lie on each side whether they come as float32, as float64 or as text.
    """
    clearance = min(_FLOAT32_ERROR * max(abs(low), abs(high)), (high - low) / 4)
    if low + clearance < 0 < high - clearance:
        return 0.0
    middle = low / 2 + high / 2
    coarsest = math.floor(math.log10(high - low)) + 1
    for exponent in range(coarsest, coarsest - 3, -1):
        steps = round(middle / 10.0**exponent)
        cut = float(f"{steps}e{exponent}")
        if low + clearance < cut < high - clearance:
            could_occur = (cut * 4) % 1 and _is_multiple(low, exponent) and _is_multiple(high, exponent)
            return float(f"{10 * steps + (5 if cut < middle else -5)}e{exponent - 1}") if could_occur else cut
    return float(middle)


def _is_multiple(value: float, exponent: int) -> bool:
    steps = value / 10.0**exponent
    return abs(steps - round(steps)) <= _FLOAT32_ERROR * abs(steps) < 0.01


def rounded(values: np.ndarray, digits: int) -> tuple[float, ...]:
    """The values to this many significant digits."""
    return tuple(float(f"{value:.{digits}g}") for value in values.tolist())


def decimal_parts(number: float) -> tuple[bool, tuple[int, ...], int]:
    """Whether the number is negative, its significant digits, and the power of ten of the first one."""
    decimal = Decimal(repr(float(number))).normalize()
    return number < 0, decimal.as_tuple().digits, decimal.adjusted()


def float32_twin(number: float) -> float:
    """What a number such as 0.4 becomes as float32, or the number itself if it has more digits than float32."""
    if not 1e-30 < abs(number) < 2**24:
        return number
    twin = np.float32(number)
    return float(twin) if float(str(twin)) == number else number
