"""One opened array, frame or file, before its columns have roles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

PART_BYTES = 48 << 20
SAMPLE_ROWS = 10_000
_SHARED_BYTES = 4 << 20
_SHARES = 4


class Kind(IntEnum):
    """What a container says of a column. Where two files disagree, the later kind holds both."""

    UINT8 = 0
    FLOAT32 = 1
    FLOAT64 = 2
    BOOLEAN = 3
    TEXT = 4
    CELLS = 5
    """Text without a declared type, as in a CSV file."""
    CATEGORY = 6
    DATE = 7
    OTHER = 8


DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))
"""The block type for each numeric kind."""


@dataclass(frozen=True)
class Request:
    columns: Sequence[int]
    numeric: Sequence[int] = ()
    """The columns that will become numbers, for readers that parse faster when they know."""
    features: int = 0
    """How many of the columns, from the first, are features."""


@dataclass(frozen=True)
class Batch:
    """Stands in for an Arrow table whose numeric columns are too many to handle one by one."""

    num_rows: int
    columns: Sequence[Any]
    """Arrow arrays, and None for those in the matrix."""
    places: np.ndarray
    """Where the matrix's columns are among them. Only features are in it."""
    matrix: np.ndarray


@dataclass(frozen=True)
class Piece:
    load: Callable[..., Any]
    """`load(request, *arguments)` yields Arrow tables of the requested columns, or returns a whole matrix."""
    arguments: tuple[Any, ...]
    rows: int | None = None
    rows_before: Callable[[], int] | None = None
    """Counts the source's earlier rows, for an error message, where `rows` does not tell."""


@dataclass(frozen=True)
class Source:
    names: tuple[str, ...] | None
    kinds: np.ndarray
    pieces: Sequence[Piece]
    sample: Callable[[list[int]], list[Any]]
    """Some rows of these columns, in order, as Arrow arrays."""
    cells: int | None
    """An estimate of the number of values that it stores."""
    origin: str | None = None
    """The file's name."""
    in_memory: bool = False
    is_matrix: bool = False
    bare: bool = False
    """Whether it is an array, whose columns somebody has already chosen."""
    decimal: str = "."
    index: tuple[int, ...] = ()
    """The columns that hold a pandas index."""
    first_index: int | None = None
    """Set for a LIBSVM file, whose pieces give the labels along with the matrix."""
    notes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.kinds)

    def title(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column + 1} (counting from 1)"

    @property
    def prefix(self) -> str:
        return f"{self.origin}: " if self.origin else ""


def part_bytes(nbytes: int) -> int:
    """The most that a part may hold, so that a few threads can share all but a small table."""
    return min(PART_BYTES, nbytes // _SHARES + 1 if nbytes > _SHARED_BYTES else _SHARED_BYTES)


def row_ranges(rows: int, nbytes: int, *, multiple: int = 1) -> list[tuple[int, int]]:
    count = max(1, -(-nbytes // part_bytes(nbytes)))
    step = max(1, -(-rows // count))
    step = max(1, step // multiple) * multiple
    return list(pairwise([*range(0, max(rows, 1), step), rows]))


def numpy_kind(dtype: np.dtype) -> Kind:
    if dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if dtype.kind == "b" or dtype == np.uint8:
        return Kind.UINT8
    return Kind.FLOAT32 if np.can_cast(dtype, np.float32) else Kind.FLOAT64


def arrow_kind(type: pa.DataType, *, nulls: bool) -> Kind:
    types = pa.types
    if types.is_floating(type):
        return Kind.FLOAT32 if type.bit_width <= 32 else Kind.FLOAT64
    if types.is_uint8(type) and not nulls:
        return Kind.UINT8
    if types.is_integer(type):
        return Kind.FLOAT32 if type.bit_width <= 16 else Kind.FLOAT64
    if types.is_null(type):
        return Kind.FLOAT32
    if types.is_decimal(type) or types.is_duration(type):
        return Kind.FLOAT64
    if types.is_boolean(type):
        return Kind.BOOLEAN
    if types.is_dictionary(type):
        return Kind.CATEGORY
    if is_text(type):
        return Kind.TEXT
    return Kind.DATE if types.is_temporal(type) else Kind.OTHER


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
