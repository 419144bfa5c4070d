"""The columns that a model expects."""

import msgspec
import xxhash

Label = bool | int | float | str


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    width: int
    """The number of feature columns."""
    names: tuple[str, ...] | None = None
    """None when the data had no column names, so that columns are matched by position."""
    categorical: tuple[int, ...] = ()
    """Positions of the text and boolean columns."""
    label: str | None = None
    id: str | None = None

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"


def category_code(text: str) -> float:
    """The number that stands for a category.

    It is a hash, so no list of categories is fitted on the rows, and 52 bits wide, so float64 holds it exactly.
    """
    return float(xxhash.xxh3_64_intdigest(text.encode()) >> 12)
