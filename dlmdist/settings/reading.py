"""The settings that say how a training table is read."""

import codecs
from typing import Any

import msgspec
from msgspec.structs import force_setattr

Column = str | int
"""A column's name, or its position from 1."""


class ReadSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Where a tuple is expected, one item, any iterable or None will do."""

    id: Column | None = None
    """A column of row names. Rows that share a name are one group, unless `groups` is given."""
    ignore: Any = ()
    """Columns to leave out."""
    keep: Any = ()
    """Columns to use although they look like a clock, a counter or a name."""
    categorical: Any = ()
    """Columns whose numbers are codes."""
    missing: Any = ()
    """Further markers of a missing value."""
    encoding: str | None = None
    """The encoding of text files."""
    groups: Any = None
    """A column, or one value for each row, that says which rows belong together."""
    weights: Any = None
    """A column, or one weight for each row."""

    def __post_init__(self) -> None:
        for name in ("ignore", "keep", "categorical", "missing"):
            given = getattr(self, name)
            items = () if given is None else (given,) if isinstance(given, str | int | float) else tuple(given)
            force_setattr(self, name, tuple(map(str, items)) if name == "missing" else items)
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError:
                raise ValueError(f"the encoding {self.encoding!r} is unknown; give one such as cp1250") from None
