"""Tables of typed columns that are already Python objects: Arrow, pandas and Dask frames."""

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from dlmdist.data import cells
from dlmdist.data.matrices import check_shape, from_array
from dlmdist.data.source import (
    SAMPLE_ROWS,
    Piece,
    Source,
    Storage,
    arrow_storage,
    block_dtype,
    numpy_storage,
    row_ranges,
)


class _Slice:
    """Rows of an Arrow table. Pickling the bare slice would send the whole table's buffers."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __reduce__(self) -> tuple[Any, ...]:
        return _Slice, (self.table.take(np.arange(len(self.table))),)

    def load(self, columns: list[int], numeric: Any = ()) -> Iterator[list[Any]]:
        yield self.table.select(columns).columns


def index_columns(schema: pa.Schema) -> tuple[int, ...]:
    names = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    return tuple(schema.get_field_index(name) for name in names)


def _ranges(rows: int, storage: np.ndarray) -> list[tuple[int, int]]:
    return row_ranges(rows, rows * len(storage) * block_dtype(storage.max()).itemsize)


def from_arrow(table: pa.Table, origin: str | None = None) -> Source:
    check_shape(table.shape)
    storage = np.array([arrow_storage(each.type, nulls=each.null_count > 0) for each in table.columns], dtype=np.int8)
    pieces = [Piece(_Slice(table[start:stop]).load, (), stop - start) for start, stop in _ranges(len(table), storage)]
    names, size, head = tuple(table.column_names), len(table) * len(storage), table[:SAMPLE_ROWS]
    return Source(
        names,
        storage,
        pieces,
        lambda at: head.select(at).columns,
        size,
        origin,
        True,
        index=index_columns(table.schema),
    )


def to_arrow(series: Any) -> Any:
    """A pandas series or a 1-D array, of any type."""
    import pandas as pd

    series = series.sparse.to_dense() if hasattr(series, "sparse") else pd.Series(series, copy=False)
    try:
        array = pa.array(series, from_pandas=True)
        if not pa.types.is_nested(inner := cells.value_type(array)) and not isinstance(inner, pa.BaseExtensionType):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    values = series.astype(object)  # of mixed types, or of one that only pandas knows
    for value in values:
        if isinstance(value, dict | list | set | tuple | np.ndarray):
            found = f"column {series.name!r} holds a {type(value).__name__}"
            raise TypeError(f"{found}, but each argument must be a string or a number")
        if isinstance(value, complex):
            raise ValueError("Complex data not supported")
    return pa.array(values.map(str, na_action="ignore").astype(object), pa.large_string(), from_pandas=True)


def _columns(frame: Any, columns: Sequence[int]) -> list[Any]:
    """Numbers of one type leave pandas together, since a wide frame has too many to take one by one."""
    dtypes, alike, found = frame.dtypes.tolist(), dict[Any, list[int]](), {}
    for column in columns:
        if isinstance(dtypes[column], np.dtype) and dtypes[column].kind in "iuf":
            alike.setdefault(dtypes[column], []).append(column)
        else:
            found[column] = to_arrow(frame.iloc[:, column])
    for some in alike.values():
        found.update(zip(some, frame.iloc[:, some].to_numpy().T, strict=True))
    return [found[column] for column in columns]


def _load(columns: list[int], numeric: Any, frame: Any) -> Iterator[list[Any]]:
    yield _columns(frame, columns)


def _storage(frame: Any) -> np.ndarray:
    storage = []
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "iufc":
            storage.append(numpy_storage(dtype))
            continue
        series = frame.iloc[:, position]
        try:
            kind = arrow_storage(to_arrow(series if dtype.name == "object" else series.iloc[:0]).type, nulls=True)
        except TypeError:
            kind = Storage.OTHER
        if (
            dtype.name == "object"
            and kind == Storage.TEXT
            and any(isinstance(value, Number) for value in series.dropna())
        ):
            kind = Storage.UNTYPED
        storage.append(max(kind, Storage.FLOAT64) if dtype.name == "object" else kind)
    return np.array(storage, dtype=np.int8)


def _names(frame: Any) -> tuple[str, ...] | None:
    names = list(frame.columns)
    return None if names == list(range(len(names))) else tuple(map(str, names))


def _with_index(frame: Any, wanted: Collection[str]) -> Any:
    """The index is not a column, unless it is asked for by name."""
    name = frame.index.name
    return frame.reset_index() if name in wanted and name not in frame.columns else frame


def from_pandas(frame: Any, wanted: Collection[str] = ()) -> Source:
    check_shape(frame.shape)
    frame = _with_index(frame, wanted)
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
        return from_array(frame.to_numpy(), _names(frame))
    storage = _storage(frame)
    pieces = [Piece(_load, (frame.iloc[start:stop],), stop - start) for start, stop in _ranges(len(frame), storage)]
    head = frame.iloc[:SAMPLE_ROWS]
    return Source(_names(frame), storage, pieces, lambda columns: _columns(head, columns), frame.size, in_memory=True)


def from_objects(array: np.ndarray) -> Source:
    """An array of text or of Python objects, each of whose columns has its own type."""
    import pandas as pd

    check_shape(array.shape)
    frame = pd.DataFrame(array.astype(str) if array.dtype.kind == "S" else array).infer_objects()
    source = from_pandas(frame)
    for column in np.flatnonzero(source.storage == Storage.OTHER):
        to_arrow(frame[column])  # raises the error that names the value
    if array.dtype.kind in "UST":  # NumPy made text of everything
        source.storage[:] = Storage.UNTYPED
    return replace(source, is_array=True)


def from_dask_frame(frame: Any, wanted: Collection[str] = ()) -> Source:
    check_shape((0, len(frame.columns)))
    frame = _with_index(frame, wanted)

    def head(columns: list[int]) -> Any:
        chosen = frame if frame.columns.has_duplicates else frame[list(frame.columns[columns])]
        first = (
            chosen.partitions[: min(4, frame.npartitions)]
            .map_partitions(lambda rows: rows.head(SAMPLE_ROWS), meta=chosen._meta)
            .compute()
        )
        return first.iloc[:, columns] if frame.columns.has_duplicates else first

    storage = _storage(frame._meta)
    if objects := [position for position, dtype in enumerate(frame.dtypes) if dtype.name == "object"]:
        storage[objects] = _storage(head(objects))
    pieces = [Piece(_load, (partition,)) for partition in frame.to_delayed()]
    return Source(_names(frame), storage, pieces, lambda columns: _columns(head(columns), range(len(columns))), None)


def attach_series(frame: Any, series: Any, name: str) -> Any | None:
    """The Dask frame with the series as its last column, or None if these are not such, partitioned alike.

    Computed apart, two selections from one merge or shuffle can come in different orders.
    """
    frames = sys.modules.get("dask.dataframe")
    if not (frames and isinstance(frame, frames.DataFrame) and isinstance(series, frames.Series)):
        return None
    if frame.npartitions != series.npartitions or _names(frame) is None:
        return None
    sizes = dask.compute(frame.map_partitions(len), series.map_partitions(len))
    if list(sizes[0]) != list(sizes[1]):
        return None
    meta = _attach(frame._meta, series._meta, name)
    return frame.map_partitions(_attach, series, name, align_dataframes=False, meta=meta)


def _attach(partition: Any, series: Any, name: str) -> Any:
    return partition.assign(**{name: series.array})
