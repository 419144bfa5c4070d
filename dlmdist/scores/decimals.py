"""Short decimal numbers for cuts and weights."""

import math
from decimal import Decimal

import numpy as np

_FLOAT32_ERROR = 3e-7
"""Reading a number as float32 moves it by less than this share of its size."""
_COMPUTED_ERROR = 3e-6
"""The same for a sum or a distance, in which subtraction magnifies the error."""
_MOST_STEPS = 20
"""Between neighbours that lie more steps of their last digit apart, a row is very unlikely to hit the cut."""


def shortest_between(low: float, high: float, computed: bool = False) -> float:
    """A cut strictly between two neighbouring values: of the decimals with the fewest digits, the most central.

    It keeps clear of both values and, if they are close, of any other value that is written with as few digits as they
    are. So the same rows lie on each side whether they come as float32, as float64 or as text. A cut such as 0.5 is the
    same in all three, and may stay unless the values are `computed` from several columns.
    """
    error = _COMPUTED_ERROR if computed else _FLOAT32_ERROR
    clearance = min(error * max(abs(low), abs(high)), (high - low) / 4)
    middle = low / 2 + high / 2
    coarsest = max(math.floor(math.log10(high - low)) + 1, -321)  # lower powers of ten would be 0
    exponents = range(coarsest, coarsest - 3, -1)
    for exponent in exponents:
        cut = 0.0 if low + clearance < 0 < high - clearance else float(f"{round(middle / 10.0**exponent)}e{exponent}")
        if low + clearance < cut < high - clearance:
            last_digit = next((e for e in exponents if all(_is_multiple(v, e, error) for v in (low, high))), None)
            if last_digit is None or last_digit > exponent or not (computed or (cut * 4) % 1):
                return cut
            if round((high - low) / 10.0**last_digit) > _MOST_STEPS:
                return cut
            return float(f"{10 * round(cut / 10.0**last_digit) + (5 if cut < middle else -5)}e{last_digit - 1}")
    return float(middle)


def rounding_decimals(low: float, high: float, scores: np.ndarray) -> int | None:
    """If two neighbours among computed scores may differ by float32's rounding alone, the decimals that join them."""
    if high - low > _COMPUTED_ERROR * abs(low):
        return None
    size = min(abs(low), float(np.nanmax(scores) - np.nanmin(scores)))  # a large offset is not noise
    return 4 - math.floor(math.log10(size)) if high - low < _COMPUTED_ERROR * size else None


def _is_multiple(value: float, exponent: int, error: float) -> bool:
    steps = value / 10.0**exponent
    return abs(steps - round(steps)) <= error * abs(steps) < 0.01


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


def float32_origin(number: float) -> float:
    """The inverse of `float32_twin`: 0.4 for 0.4000000059604645, and the number itself if it is no float32."""
    if not 1e-30 < abs(number) < 2**24 or float(np.float32(number)) != number:
        return number
    return float(str(np.float32(number)))
