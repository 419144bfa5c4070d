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
from dlmdist.data.source import SAMPLE_ROWS, Batch, Kind, Piece, Request, Source, arrow_kind, numpy_kind, row_ranges

_MANY_COLUMNS = 200


class _Slice:
    """Rows of an Arrow table. Pickling the bare slice would send the whole table's buffers."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __getstate__(self) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.table.schema) as writer:
            writer.write_table(self.table)
        return sink.getvalue()

    def __setstate__(self, state: pa.Buffer) -> None:
        self.table = pa.ipc.open_stream(state).read_all()


def _select(request: Request, rows: _Slice) -> Iterator[pa.Table]:
    yield rows.table.select(request.columns)


def index_columns(schema: pa.Schema) -> tuple[int, ...]:
    names = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    return tuple(schema.get_field_index(name) for name in names)


def _ranges(rows: int, kinds: np.ndarray) -> list[tuple[int, int]]:
    itemsize = (1, 4, 8)[min(kinds.max(), Kind.FLOAT64)]
    return row_ranges(rows, rows * len(kinds) * itemsize)


def from_arrow(table: pa.Table, origin: str | None = None) -> Source:
    check_shape(table.shape)
    kinds = np.array([arrow_kind(column.type, nulls=column.null_count > 0) for column in table.columns], dtype=np.int8)
    pieces = [Piece(_select, (_Slice(table[start:stop]),), stop - start) for start, stop in _ranges(len(table), kinds)]

    def sample(columns: list[int]) -> list[Any]:
        return [table.column(column)[:SAMPLE_ROWS] for column in columns]

    names, size = tuple(table.column_names), len(table) * len(kinds)
    return Source(names, kinds, pieces, sample, size, origin, in_memory=True, index=index_columns(table.schema))


def _to_arrow(series: Any) -> Any:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        array = pa.array(series, from_pandas=True)
        inner = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not pa.types.is_nested(inner) and not isinstance(inner, pa.BaseExtensionType):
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


def from_vector(values: np.ndarray) -> Any:
    """A 1-D array of any type as an Arrow array."""
    if values.dtype.kind in "biuf":
        return cells.from_numbers(values)
    import pandas as pd

    return _to_arrow(pd.Series(values))


def _columns(frame: Any, columns: Sequence[int]) -> list[Any]:
    return [_to_arrow(series) for _, series in frame.iloc[:, list(columns)].items()]


def _convert(request: Request, frame: Any) -> Iterator[pa.Table | Batch]:
    if request.features < _MANY_COLUMNS:
        yield pa.Table.from_arrays(_columns(frame, request.columns), names=[""] * len(request.columns))
        return
    wanted = np.array(request.columns)
    is_number = np.array([isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes])
    in_matrix = is_number[wanted] & np.isin(wanted, request.numeric) & (np.arange(len(wanted)) < request.features)
    others = iter(_columns(frame, wanted[~in_matrix].tolist()))
    columns = [None if inside else next(others) for inside in in_matrix.tolist()]
    yield Batch(len(frame), columns, np.flatnonzero(in_matrix), frame.iloc[:, wanted[in_matrix]].to_numpy())


def _kinds(frame: Any) -> np.ndarray:
    kinds = []
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "iufc":
            kinds.append(numpy_kind(dtype))
            continue
        series = frame.iloc[:, position]
        try:
            kind = arrow_kind(_to_arrow(series if dtype.name == "object" else series.iloc[:0]).type, nulls=True)
        except TypeError:
            kind = Kind.OTHER
        if dtype.name == "object" and kind == Kind.TEXT and any(isinstance(value, Number) for value in series.dropna()):
            kind = Kind.CELLS
        kinds.append(max(kind, Kind.FLOAT64) if dtype.name == "object" else kind)
    return np.array(kinds, dtype=np.int8)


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
    kinds = _kinds(frame)
    pieces = [Piece(_convert, (frame.iloc[start:stop],), stop - start) for start, stop in _ranges(len(frame), kinds)]
    head = frame.iloc[:SAMPLE_ROWS]
    return Source(_names(frame), kinds, pieces, lambda columns: _columns(head, columns), frame.size, in_memory=True)


def from_objects(array: np.ndarray) -> Source:
    """An array of text or of Python objects, each of whose columns has its own type."""
    import pandas as pd

    check_shape(array.shape)
    frame = pd.DataFrame(array.astype(str) if array.dtype.kind == "S" else array).infer_objects()
    source = from_pandas(frame)
    for column in np.flatnonzero(source.kinds == Kind.OTHER):
        _to_arrow(frame[column])  # raises the error that names the value
    if array.dtype.kind in "UST":  # NumPy made text of everything
        source.kinds[:] = Kind.CELLS
    return replace(source, bare=True)


def from_dask_frame(frame: Any, wanted: Collection[str] = ()) -> Source:
    check_shape((0, len(frame.columns)))
    frame = _with_index(frame, wanted)

    def head(columns: list[int]) -> Any:
        chosen = frame if frame.columns.has_duplicates else frame[list(frame.columns[columns])]
        first = chosen.partitions[: min(4, frame.npartitions)].map_partitions(_head, meta=chosen._meta).compute()
        return first.iloc[:, columns] if frame.columns.has_duplicates else first

    kinds = _kinds(frame._meta)
    if objects := [position for position, dtype in enumerate(frame.dtypes) if dtype.name == "object"]:
        kinds[objects] = _kinds(head(objects))
    pieces = [Piece(_convert, (partition,)) for partition in frame.to_delayed()]

    def sample(columns: list[int]) -> list[Any]:
        return [cells.whole(array) for array in _columns(head(columns), range(len(columns)))]

    return Source(_names(frame), kinds, pieces, sample, None)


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


def _head(partition: Any) -> Any:
    return partition.head(SAMPLE_ROWS)
