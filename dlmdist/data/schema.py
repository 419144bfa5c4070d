"""The columns that a model expects."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec
import xxhash

Label = bool | int | float | str
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_FIRST_TIME, _LAST_TIME = -62_135_596_800, 253_402_300_799  # the years 1 and 9999
DATE_PARTS = ("hour", "weekday", "month")
"""The features that a kept date adds at the end of the table. The date's own feature is its time."""


class DateColumn(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A kept date and the positions of its features. All are read from the clock as written, whatever its zone."""

    time: int
    """Seconds since 1970-01-01 00:00."""
    hour: int
    """From 0 to 23."""
    weekday: int
    """A category among `WEEKDAYS`."""
    month: int
    """A category among `MONTHS`."""
    day_first: bool | None = None
    """Whether the training text wrote 31/12/2020 or 12/31/2020, or None if it wrote neither."""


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
    """Columns of an `X` that are left out. They are read as zeros, so that the others keep their positions."""
    skipped: tuple[int, ...] = ()
    """Where the training table had columns that are not features, in ascending order."""
    label_position: int | None = None
    id_position: int | None = None
    text_labels: bool = False
    """Whether the labels are text even in a file where all of them look like numbers."""
    first_index: int | None = None
    """What a LIBSVM training file called its first column: 0 or 1."""
    groups: str | None = None
    """The column that held the training rows' groups, named like `label`. Prediction does not need it."""
    weights: str | None = None
    missing: tuple[str, ...] = ()
    """The user's further markers of a missing value."""
    encoding: str | None = None
    dates: tuple[DateColumn, ...] = ()
    units: tuple[tuple[int, str], ...] = ()
    """Features whose numbers were not written plainly, each with its unit or currency, which may be empty."""
    codes: tuple[int, ...] = ()
    """The categorical columns of whole numbers, in which "2.0" and "02" are "2"."""
    uniform: tuple[int, ...] = ()
    """The categorical columns in which no two training categories looked alike."""
    pandas_markers: bool = False
    """Whether every category that pandas reads as missing, such as "None", is missing."""

    @property
    def stored_width(self) -> int:
        """The number of features that are columns of the table. Those derived from dates come after them."""
        return self.width - len(DATE_PARTS) * len(self.dates)

    @property
    def table_width(self) -> int:
        """The number of columns in the training table."""
        return self.stored_width + len(self.skipped)

    def origin(self, column: int) -> tuple[int, str | None]:
        """The stored feature that this one is read from and, for a date, "time", "hour", "weekday" or "month"."""
        for date in self.dates:
            for part in ("time", *DATE_PARTS):
                if getattr(date, part) == column:
                    return date.time, part
        return column, None

    def position(self, column: int) -> int:
        """Where a feature, or the date that it comes from, stood in the training table."""
        column = self.origin(column)[0]
        for skipped in self.skipped:
            column += skipped <= column
        return column

    def name(self, column: int) -> str:
        if self.names:
            return self.names[column]
        name, part = f"x{self.position(column) + (self.first_index or 0)}", self.origin(column)[1]
        return f"{name} ({part})" if part in DATE_PARTS else name

    def is_time(self, column: int) -> bool:
        return self.origin(column)[1] == "time"

    def format_value(self, column: int, number: float) -> str:
        """A value or a cut of a numeric feature: a time as an ISO date, and any other as its shortest exact text."""
        if not self.is_time(column) or not _FIRST_TIME <= number <= _LAST_TIME:
            return repr(float(number)).removesuffix(".0")
        text = (datetime(1970, 1, 1) + timedelta(seconds=float(number))).isoformat(" ")
        return text.removesuffix(" 00:00:00") if number % 86_400 == 0 else text.removesuffix(":00")

    def round_cuts(self, column: int, low: float, high: float) -> Iterator[float]:
        """For a time, the midnight, hour, minute and second nearest the middle, where they lie strictly between."""
        for step in (86_400, 3600, 60, 1) if self.is_time(column) else ():
            if low < (cut := float(round((low + high) / 2 / step) * step)) < high:
                yield cut


def category_code(text: str) -> float:
    """The number that stands for a category.

    It is a hash, so no list of categories is fitted on the rows, and 52 bits wide, so float64 holds it exactly.
    """
    return float(xxhash.xxh3_64_intdigest(text.encode()) >> 12)
