"""Arrays and tables that are already Python objects: those of NumPy, SciPy, zarr, Arrow, pandas, Polars and Dask."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

import dask
import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy from zarr.storage import MemoryStore

from dlmdist.data import cells
from dlmdist.data.source import (
    PART_BYTES,
    SAMPLE_ROWS,
    Piece,
    Source,
    Storage,
    arrow_storage,
    block_dtype,
    numpy_storage,
    row_ranges,
)

_matrix_source = partial(Source, None, is_array=True, is_matrix=True)


def from_object(data: Any, expected: Collection[str] = ()) -> Source:
    package = type(data).__module__.partition(".")[0]
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return from_pandas(data, expected)
    if package == "dask":
        is_frame = data.ndim == 2 and hasattr(data, "columns")
        return from_dask_frame(data, expected) if is_frame else from_dask_array(data)
    if package == "zarr":
        return from_zarr(data)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return from_array(data)
    if package == "polars" and hasattr(data, "lazy"):
        return from_arrow(data.lazy().collect().to_arrow())
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return from_arrow(pa.table(data))
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise ValueError("the rows are not all of the same length") from None
    if array.dtype.names or (array.ndim == 1 and len(array) and isinstance(array[0], Mapping)):
        return from_pandas(pd.DataFrame(array if array.dtype.names else array.tolist()))
    if array.ndim == 0:
        raise TypeError(f"the data must be an array, a table, a list of rows or a path, but is a {type(data).__name__}")
    if array.dtype.kind in "biufc":
        return from_array(array)
    return from_objects(array if isinstance(data, np.ndarray) else np.asarray(data, dtype=object))


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array of rows by columns, but got shape {shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(len(X), -1) for one row an item"
        )
    if shape[1] == 0:
        raise ValueError(f"the table has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _layout(matrix: Any) -> tuple[np.ndarray, int, int]:
    """The storage of each column, the bytes of a row, and how many rows to sample."""
    check_shape(matrix.shape)
    if matrix.dtype.kind not in "biufc":
        raise TypeError(f"a stored array must hold numbers, but this one holds {matrix.dtype}; use a table for text")
    storage = np.full(matrix.shape[1], numpy_storage(matrix.dtype), dtype=np.int8)
    row_bytes = len(storage) * block_dtype(storage[0]).itemsize
    return storage, row_bytes, max(100, min(SAMPLE_ROWS, PART_BYTES // 8 // row_bytes))


def _as_matrix(rows: Any) -> Any:
    if np.ma.isMaskedArray(rows):
        return np.ma.filled(rows.astype(np.float64), np.nan)
    return rows.tocsr() if hasattr(rows, "tocsr") else np.asarray(rows)


def _load_matrix(columns: Any, textual: Any, rows: Any) -> Iterator[Any]:
    yield _as_matrix(rows)


def from_array(matrix: Any) -> Source:
    """An array or a sparse matrix in memory."""
    check_shape(matrix.shape)
    storage, row_bytes, _ = _layout(matrix := _as_matrix(matrix))
    rows, is_dense = matrix.shape[0], isinstance(matrix, np.ndarray)
    ranges = row_ranges(rows, rows * row_bytes if is_dense else 12 * matrix.nnz)
    pieces = [Piece(_load_matrix, (matrix[start:stop],), stop - start) for start, stop in ranges]
    if not is_dense:
        storage[:] = Storage.FLOAT64
    size = matrix.size if is_dense else 3 * matrix.nnz // 2
    return _matrix_source(storage, pieces, lambda _: matrix[:SAMPLE_ROWS], size, in_memory=True)


def _load_rows(columns: Any, textual: Any, stored: Any, start: int, stop: int) -> Iterator[np.ndarray]:
    yield np.asarray((stored() if callable(stored) else stored)[start:stop])


def from_stored(stored: Callable[[], Any] | Any) -> Source:
    """An array, or a function that opens one, of which each worker reads its own rows."""
    matrix = stored() if callable(stored) else stored
    (storage, row_bytes, sampled), rows, chunk = _layout(matrix), matrix.shape[0], getattr(matrix, "chunks", (1,))[0]
    ranges = row_ranges(rows, rows * row_bytes, multiple=chunk if chunk * row_bytes <= 3 * PART_BYTES else 1)
    pieces = [Piece(_load_rows, (stored, start, stop), stop - start) for start, stop in ranges]
    return _matrix_source(storage, pieces, lambda _: matrix[:sampled], rows * len(storage))


def from_zarr(array: Any, origin: str = "the input") -> Source:
    if not hasattr(array, "shape"):
        inside = ", ".join(sorted(array.array_keys())) or "none"
        raise ValueError(f"{origin} is a zarr group; give one of its arrays ({inside})")
    if isinstance(array.store, MemoryStore):  # each part would carry the whole store to its worker
        return from_array(array[...])
    return replace(from_stored(array), may_change=True)


def from_dask_array(array: Any) -> Source:
    check_shape(array.shape)
    if np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    if np.ma.isMaskedArray(array._meta):
        array = array.astype(np.float64)
    (storage, row_bytes, sampled), is_known = _layout(array), not np.isnan(array.shape[0])
    is_coarse = is_known and max(array.chunks[0]) * row_bytes > 3 * PART_BYTES
    array = array.rechunk({0: max(1, PART_BYTES // row_bytes), 1: -1} if is_coarse else {1: -1})
    blocks = zip(array.to_delayed().ravel(), array.chunks[0], strict=True)
    pieces = [Piece(_load_matrix, (block,), rows if is_known else None) for block, rows in blocks]
    head = array[:sampled] if is_known else array.blocks[:4].map_blocks(lambda rows: rows[:sampled], meta=array._meta)
    size = array.size if is_known else None
    return _matrix_source(storage, pieces, lambda _: _as_matrix(head.compute()), size)


class _Slice:
    """Rows of an Arrow table. Pickling the bare slice would send the whole table's buffers."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __reduce__(self) -> tuple[Any, ...]:
        return _Slice, (self.table.take(np.arange(len(self.table))),)

    def load(self, columns: list[int], textual: Any = ()) -> Iterator[list[Any]]:
        yield self.table.select(columns).columns


def index_columns(schema: pa.Schema) -> tuple[int, ...]:
    names = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    return tuple(schema.get_field_index(name) for name in names)


def _ranges(rows: int, storage: np.ndarray) -> list[tuple[int, int]]:
    return row_ranges(rows, rows * len(storage) * block_dtype(storage.max()).itemsize)


def from_arrow(table: pa.Table) -> Source:
    check_shape(table.shape)
    storage = np.array([arrow_storage(each.type, nulls=each.null_count > 0) for each in table.columns], dtype=np.int8)
    pieces = [Piece(_Slice(table[start:stop]).load, (), stop - start) for start, stop in _ranges(len(table), storage)]
    names, size, head = tuple(table.column_names), len(table) * len(storage), table[:SAMPLE_ROWS]
    index = index_columns(table.schema)
    return Source(names, storage, pieces, lambda at: head.select(at).columns, size, in_memory=True, index=index)


def to_arrow(series: Any) -> Any:
    """A pandas series or a 1-D array, of any type."""
    series = series if isinstance(series, pd.Series) else pd.Series(series, copy=False)
    series = series.sparse.to_dense() if isinstance(series.dtype, pd.SparseDtype) else series
    try:
        array = pa.array(series, from_pandas=True)
        if not pa.types.is_nested(inner := cells.value_type(array)) and not isinstance(inner, pa.BaseExtensionType):
            return array
    except pa.ArrowException, OverflowError:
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
        found.update(zip(some, frame.take(some, axis=1).to_numpy().T, strict=True))
    return [found[column] for column in columns]


def _load_frame(columns: list[int], textual: Any, frame: Any) -> Iterator[list[Any]]:
    yield _columns(frame, columns)


def _storage(frame: Any) -> np.ndarray:
    """A column's type tells its storage, unless it holds Python objects."""
    storage, known = np.empty(frame.shape[1], np.int8), {}
    for column, dtype in enumerate(frame.dtypes):
        if dtype not in known or dtype == np.object_:
            is_plain = isinstance(dtype, np.dtype) and dtype.kind in "iufc"
            known[dtype] = numpy_storage(dtype) if is_plain else _series_storage(frame.iloc[:, column])
        storage[column] = known[dtype]
    return storage


def _series_storage(series: Any) -> Storage:
    try:
        if series.dtype != np.object_:
            return arrow_storage(to_arrow(series.iloc[:0]).type, nulls=True)
        storage = max(arrow_storage(to_arrow(series).type, nulls=True), Storage.FLOAT64)
    except TypeError:
        return Storage.OTHER
    is_mixed = storage == Storage.TEXT and any(isinstance(value, Number) for value in series.dropna())
    return Storage.UNTYPED if is_mixed else storage


def _names(frame: Any) -> tuple[str, ...] | None:
    names = frame.columns.tolist()
    return None if names == list(range(len(names))) else tuple(map(str, names))


def _with_index(frame: Any, wanted: Collection[str]) -> Any:
    """The index is not a column, unless it is asked for by name."""
    name = frame.index.name
    return frame.reset_index() if name in wanted and name not in frame.columns else frame


def from_pandas(frame: Any, wanted: Collection[str] = ()) -> Source:
    check_shape(frame.shape)
    frame = _with_index(frame, wanted)
    names, dtypes = _names(frame), set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
        return replace(from_array(frame.to_numpy()), names=names, is_array=names is None)
    storage = _storage(frame)
    ranges, head = _ranges(len(frame), storage), frame.iloc[:SAMPLE_ROWS]
    pieces = [Piece(_load_frame, (frame.iloc[start:stop],), stop - start) for start, stop in ranges]
    return Source(names, storage, pieces, lambda columns: _columns(head, columns), frame.size, in_memory=True)


def from_objects(array: np.ndarray) -> Source:
    """An array of text or of Python objects, each of whose columns has its own type."""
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
        some = chosen.partitions[: min(4, frame.npartitions)]
        first = some.map_partitions(lambda rows: rows.head(SAMPLE_ROWS), meta=chosen._meta).compute()
        return first.iloc[:, columns] if frame.columns.has_duplicates else first

    storage = _storage(frame._meta)
    if objects := [position for position, dtype in enumerate(frame.dtypes) if dtype.name == "object"]:
        storage[objects] = _storage(head(objects))
    pieces = [Piece(_load_frame, (partition,)) for partition in frame.to_delayed()]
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
