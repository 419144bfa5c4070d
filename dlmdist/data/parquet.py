"""Parquet and Arrow files, read by row group or record batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dlmdist.data.files import File
from dlmdist.data.objects import from_arrow, index_columns
from dlmdist.data.source import PART_BYTES, SAMPLE_ROWS, Piece, Source, Storage, arrow_storage, block_dtype, runs

_BATCH_BYTES = 4 << 20
_PAGE_ROWS = 16_384
"""A batch costs some time for each column, so a wide table's batches are this long if they fit in a part."""
_FEWEST_ROWS = 1024
_LONG_GROUP_BYTES = 1 << 30
_BUFFER_BYTES = 64 << 10


def _row_bytes(storage: np.ndarray) -> int:
    """A guess, before the roles are known: one column may be the label, and not a feature."""
    return len(storage) * block_dtype(np.sort(storage)[-2:][0]).itemsize


def _load_groups(columns: Any, _: Any, file: File, groups: range, rows: int, metadata: Any = None) -> Iterator[Any]:
    with file.open(for_arrow=True) as stream:
        buffer = _BUFFER_BYTES if len(columns) * _BUFFER_BYTES < 2 * PART_BYTES else _BUFFER_BYTES // 16
        reader = pq.ParquetFile(stream, metadata=metadata, pre_buffer=False, buffer_size=buffer)
        names = reader.schema_arrow.names
        wanted = [names[column] for column in columns]
        for batch in reader.iter_batches(rows, list(groups), list(dict.fromkeys(wanted)), use_threads=False):
            yield (batch if batch.schema.names == wanted else batch.select(wanted)).columns


def from_parquet(file: File) -> Source:
    with file.open(for_arrow=True) as stream:
        reader = pq.ParquetFile(stream)
        schema, metadata = reader.schema_arrow, reader.metadata
        if len(set(schema.names)) < len(schema):  # its columns cannot be asked for by name
            return from_arrow(reader.read())
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    types, is_flat = schema.types, metadata.num_columns == len(schema)
    known = {type: arrow_storage(type, nulls=False) for type in set(types)}
    storage = np.array([known[type] for type in types], dtype=np.int8)
    for column in np.flatnonzero(storage == Storage.UINT8).tolist():
        statistics = (group.column(column).statistics for group in groups)
        if not is_flat or any(found is None or not found.has_null_count or found.null_count for found in statistics):
            storage[column] = Storage.FLOAT32
    for column in (schema.pandas_metadata or {}).get("columns", ()):  # Parquet itself stores such numbers plainly
        if column["pandas_type"] == "categorical" and (at := schema.get_field_index(str(column["name"]))) >= 0:
            storage[at] = Storage.CATEGORY
    sizes, row_bytes = [group.num_rows for group in groups], max(1, _row_bytes(storage))
    step = max(_BATCH_BYTES // row_bytes, min(_PAGE_ROWS, PART_BYTES // row_bytes), _FEWEST_ROWS)
    pieces = [
        Piece(_load_groups, (file, run, step), sum(sizes[run.start : run.stop]))
        for run in runs([size * row_bytes for size in sizes])
    ]

    def head(columns: list[int]) -> Any:
        return next(_load_groups(columns, (), file, range(len(sizes)), SAMPLE_ROWS, metadata))

    source = Source(tuple(schema.names), storage, pieces, head, sum(sizes) * len(storage), index=index_columns(schema))
    if max(sizes, default=0) * row_bytes > _LONG_GROUP_BYTES:
        source.notes = (f"it has a row group of {max(sizes):,} rows; smaller ones would be read side by side",)
    return source


def _load_batches(columns: list[int], _: Any, file: File, batches: range) -> Iterator[Any]:
    with file.open(for_arrow=True) as stream:
        reader = pa.ipc.open_file(stream)
        for batch in batches:
            yield reader.get_batch(batch).select(columns).columns


def from_arrow_file(file: File) -> Source:
    with file.open(for_arrow=True) as stream:
        reader = pa.ipc.open_file(stream)
        if file.data is not None or reader.num_record_batches == 0:
            return from_arrow(reader.read_all())
        schema, count, first = reader.schema, reader.num_record_batches, reader.get_batch(0)
    storage = np.array([arrow_storage(type, nulls=True) for type in schema.types], dtype=np.int8)
    pieces = [Piece(_load_batches, (file, run)) for run in runs([len(first) * _row_bytes(storage)] * count)]
    names, size, head = tuple(schema.names), len(first) * count * len(storage), first[:SAMPLE_ROWS]
    return Source(names, storage, pieces, lambda at: head.select(at).columns, size, index=index_columns(schema))
