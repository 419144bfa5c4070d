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
    """The label column's name or, without names, its position from 1."""
    id: str | None = None
    boolean: tuple[int, ...] = ()
    """The categorical columns in which 1 and 0 also mean true and false."""
    blank: tuple[int, ...] = ()
    """Columns of an array that are left out. They are read as zeros, so that the others keep their positions."""
    skipped: tuple[int, ...] = ()
    """Where the training table had columns that are not features, in ascending order."""
    label_position: int | None = None
    id_position: int | None = None
    text_labels: bool = False
    """Whether the labels are text even in a file where all of them look like numbers."""
    first_index: int | None = None
    """What a LIBSVM training file called its first column: 0 or 1."""

    @property
    def table_width(self) -> int:
        """The number of columns in the training table."""
        return self.width + len(self.skipped)

    def position(self, column: int) -> int:
        """Where a feature stood in the training table."""
        for skipped in self.skipped:
            column += skipped <= column
        return column

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{self.position(column)}"


def category_code(text: str) -> float:
    """The number that stands for a category.

    It is a hash, so no list of categories is fitted on the rows, and 52 bits wide, so float64 holds it exactly.
    """
    return float(xxhash.xxh3_64_intdigest(text.encode()) >> 12)
