"""One opened array, frame or file, before its columns have roles."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from dlmdist.data import cells

PART_BYTES = 48 << 20
SAMPLE_ROWS = 10_000
_SHARED_BYTES = 4 << 20
_SHARES = 4


class Storage(IntEnum):
    """What a container says of a column. Where two files disagree, the later one holds both."""

    UINT8 = 0
    FLOAT32 = 1
    FLOAT64 = 2
    BOOLEAN = 3
    TEXT = 4
    UNTYPED = 5  # as in a CSV file
    CATEGORY = 6
    DATE = 7
    OTHER = 8


def block_dtype(storage: int) -> np.dtype:
    return np.dtype((np.uint8, np.float32, np.float64)[min(storage, Storage.FLOAT64)])


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a source."""

    load: Callable[..., Iterator[Any]]
    """`load(columns, textual, *arguments)` yields lists of these columns, or else matrices of all columns.

    The columns that are not in `textual` will become plain numbers, which a CSV file parses faster if it knows.
    """
    arguments: tuple[Any, ...]
    rows: int | None = None
    count_earlier: Callable[[], int] | None = None
    """Counts the source's earlier rows, for an error message, where `rows` does not tell."""


@dataclass
class Source:
    names: tuple[str, ...] | None
    storage: np.ndarray
    pieces: Sequence[Piece]
    head: Callable[[list[int]], Any]
    """Some rows of these columns, in order and in the form that a piece loads."""
    cells: int | None
    """An estimate of the number of values that it stores."""
    origin: str | None = None
    in_memory: bool = False
    is_array: bool = False
    """Whether somebody has already chosen its columns, which have no names."""
    is_matrix: bool = False
    """Whether its pieces load matrices of all columns."""
    may_change: bool = False
    """Whether only its rows can show that it has changed between two passes."""
    decimal: str | None = None
    """The decimal mark of a text file, if its numbers show one."""
    index: tuple[int, ...] = ()
    """The columns that hold a pandas index."""
    weights: str | None = None
    """The column that holds the row weights of an ARFF file."""
    first_index: int | None = None
    """Set for a LIBSVM file, whose pieces give the labels along with the matrix."""
    notes: tuple[str, ...] = ()
    written_names: tuple[str, ...] = ()
    """The names before repeated ones were numbered."""

    def __post_init__(self) -> None:
        self.written_names = self.written_names or self.names or ()
        if self.names and len(set(self.names)) < len(self.names):  # as in pandas, the second "w" becomes "w.1"
            names, repeats, taken = [], Counter[str](), set(self.names)
            for name in self.names:
                while repeats[name] and f"{name}.{repeats[name]}" in taken:
                    repeats[name] += 1
                names.append(f"{name}.{repeats[name]}" if repeats[name] else name)
                repeats[name] += 1
            self.names = tuple(names)

    @property
    def width(self) -> int:
        return len(self.storage)

    @property
    def prefix(self) -> str:
        return f"{self.origin}: " if self.origin else ""

    def without_rows(self) -> Source:
        return replace(self, pieces=(), head=list)

    def title(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column + 1} (counting from 1)"

    def sample(self, columns: list[int]) -> list[pa.Array]:
        return [cells.plain(column) for column in columns_of(self.head(columns), columns)]


def columns_of(loaded: Any, columns: Any) -> list[Any]:
    """What a piece loaded when it was asked for these columns, as Arrow or NumPy arrays."""
    if isinstance(loaded, list):
        return loaded
    chosen = loaded[:, columns] if len(columns) else np.empty((0, 0))
    return list(np.ascontiguousarray((chosen if isinstance(chosen, np.ndarray) else chosen.toarray()).T))


def count_rows(load: Callable[..., Iterator[Any]], *arguments: Any) -> int:
    return sum(len(columns_of(loaded, [0])[0]) for loaded in load([0], [0], *arguments))


def compute_each(function: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> list[Any]:
    """Side by side. A lone small job skips Dask, whose imports would take longer."""
    if len(jobs) == 1 and not any(map(dask.is_dask_collection, jobs[0])):
        return [function(*jobs[0])]
    return list(dask.compute(*(dask.delayed(function, traverse=False)(*job) for job in jobs)))


def part_bytes(nbytes: int) -> int:
    """The most that a part may hold, so that a few threads can share all but a small table."""
    return min(PART_BYTES, nbytes // _SHARES + 1 if nbytes > _SHARED_BYTES else _SHARED_BYTES)


def row_ranges(rows: int, nbytes: int, *, multiple: int = 1) -> list[tuple[int, int]]:
    count = max(1, -(-nbytes // part_bytes(nbytes)))
    step = max(1, -(-rows // count) // multiple) * multiple
    return list(pairwise([*range(0, max(rows, 1), step), rows]))


def runs(sizes: Sequence[int]) -> Iterator[range]:
    """Consecutive items, with these sizes in bytes, that together make a part."""
    first, total, most = 0, 0, part_bytes(sum(sizes))
    for at, size in enumerate(sizes):
        if total and total + size > most:
            yield range(first, at)
            first, total = at, 0
        total += size
    yield range(first, len(sizes))


def numpy_storage(dtype: np.dtype) -> Storage:
    if dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if dtype.kind == "b" or dtype == np.uint8:
        return Storage.UINT8
    return Storage.FLOAT32 if np.can_cast(dtype, np.float32) else Storage.FLOAT64


def arrow_storage(type: pa.DataType, *, nulls: bool) -> Storage:
    types = pa.types
    if types.is_boolean(type):
        return Storage.BOOLEAN
    if cells.is_number(type):
        return max(numpy_storage(cells.numpy_type(type)), Storage.FLOAT32 if nulls else Storage.UINT8)
    if types.is_null(type) or types.is_decimal(type) or types.is_duration(type):
        return Storage.FLOAT32 if types.is_null(type) else Storage.FLOAT64
    if types.is_dictionary(type):
        return Storage.CATEGORY
    return Storage.TEXT if cells.is_text(type) else Storage.DATE if types.is_temporal(type) else Storage.OTHER
