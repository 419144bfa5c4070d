"""The wording of every guarantee. Rounding always weakens a claim: bounds go up, and confidence goes down."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

GROUPINGS = {
    "groups": "The rows come in the groups that were given.",
    "id": "Rows that share an id are one group.",
    "copies": "Some rows are exact copies that could hardly recur by chance, so a row and its copies are one group.",
}
CAVEATS = (
    "The rows may be stored in any order, but shuffling does not make a time series independent.",
    "A scaler or a choice of columns that was fitted on the training rows voids the bound.",
    "If you keep the best of N fits with different settings or seeds, give each of them delta / N.",
)


def round_up(bound: float, digits: int = 3) -> str:
    """An upper bound to a few significant digits."""
    return _plain(Context(digits, ROUND_CEILING).create_decimal(repr(float(bound))))


def percent_up(bound: float) -> str:
    return f"{_plain(Decimal(round_up(bound)) * 100)}%"


def percent_down(bound: float) -> str:
    """A lower bound, to a tenth of a percent."""
    return f"{_tenths(bound, ROUND_FLOOR)}%"


def interval(low: float, high: float) -> str:
    return f"{_tenths(low, ROUND_FLOOR)}-{_tenths(high, ROUND_CEILING)}%"


def confidence(delta: float) -> str:
    """1 - delta, as a percentage."""
    return f"{_plain(Context(12, ROUND_FLOOR).subtract(100, Decimal(round_up(delta)) * 100))}%"


def is_about_groups(grouping: str | None) -> bool:
    """Whether a bound is about a new group's mean loss. With copies, it is still about a new row."""
    return grouping in ("groups", "id")


def assumption(by_groups: bool = False) -> str:
    return (
        f"the training {'groups' if by_groups else 'rows'} and the new ones are independent draws from one population, "
        "and no earlier step was fitted on the training rows"
    )


def guarantee(claim: str, delta: float, by_groups: bool = False) -> str:
    """One sentence, for a claim such as `error_claim` gives."""
    return f"With {confidence(delta)} confidence, {claim}, provided that {assumption(by_groups)}."


def error_claim(risk: float, by_groups: bool = False) -> str:
    rows = "a new group's rows, on average over groups" if by_groups else "new rows"
    return f"this model errs on at most {percent_up(risk)} of {rows}"


def _tenths(share: float, rounding: str) -> Decimal:
    return (Decimal(repr(float(share))) * 100).quantize(Decimal("0.1"), rounding)


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}" if abs(number.adjusted()) < 13 else f"{number.normalize():g}"
