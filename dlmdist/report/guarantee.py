"""The wording of every guarantee. Rounding always weakens a claim: bounds go up, and confidence goes down."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

ASSUMPTION = (
    "the training rows and the new ones are independent draws from one population, "
    "and no earlier step was fitted on the training rows"
)
CAVEATS = (
    "The rows may be stored in any order, but shuffling does not make a time series independent.",
    "A scaler or a choice of columns that was fitted on the training rows is an earlier step.",
    "If you keep the best of N fits with different settings or seeds, give each of them delta / N.",
)


def round_up(bound: float, digits: int = 3) -> str:
    """An upper bound to a few significant digits."""
    return _plain(Context(digits, ROUND_CEILING).create_decimal(repr(float(bound))))


def percent_up(bound: float) -> str:
    return f"{_plain(Decimal(round_up(bound)) * 100)}%"


def confidence(delta: float) -> str:
    """1 - delta, as a percentage."""
    return f"{_plain(Context(12, ROUND_FLOOR).subtract(100, Decimal(round_up(delta)) * 100))}%"


def guarantee(claim: str, delta: float) -> str:
    """One sentence, for a claim such as `error_claim` gives."""
    return f"With {confidence(delta)} confidence, {claim}, provided that {ASSUMPTION}."


def error_claim(risk: float) -> str:
    return f"this model errs on at most {percent_up(risk)} of new rows"


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}" if abs(number.adjusted()) < 13 else f"{number.normalize():g}"
