"""Parquet and Arrow files, read by row group or record batch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dlmdist.data.files import File
from dlmdist.data.frames import from_arrow, index_columns
from dlmdist.data.source import PART_BYTES, SAMPLE_ROWS, Kind, Piece, Request, Source, arrow_kind, part_bytes

_BATCH_BYTES = 4 << 20
_PAGE_ROWS = 16_384
"""A batch costs some time for each column, so a wide table's batches are this long if they fit in a part."""
_FEWEST_ROWS = 1024
_LONG_GROUP_BYTES = 1 << 30
_BUFFER_BYTES = 64 << 10


def _row_bytes(kinds: np.ndarray) -> int:
    """A guess, before the roles are known: one column may be the label, and not a feature."""
    return len(kinds) * (1, 4, 8)[min(np.sort(kinds)[-2:][0], Kind.FLOAT64)]


def _runs(sizes: Sequence[int], row_bytes: int) -> Iterator[range]:
    """Consecutive groups that together make a part. None is cut: a reader cannot start in the middle of one."""
    first, rows, most = 0, 0, part_bytes(sum(sizes) * row_bytes)
    for group, size in enumerate(sizes):
        if rows and (rows + size) * row_bytes > most:
            yield range(first, group)
            first, rows = group, 0
        rows += size
    yield range(first, len(sizes))


def _batches(
    file: File, columns: Sequence[int], groups: range, rows: int, metadata: Any = None
) -> Iterator[pa.RecordBatch]:
    with file.blamed(), file.for_arrow() as stream:
        buffer = _BUFFER_BYTES if len(columns) * _BUFFER_BYTES < 2 * PART_BYTES else _BUFFER_BYTES // 16
        reader = pq.ParquetFile(stream, metadata=metadata, pre_buffer=False, buffer_size=buffer)
        names = reader.schema_arrow.names
        wanted = [names[column] for column in columns]
        for batch in reader.iter_batches(rows, list(groups), list(dict.fromkeys(wanted)), use_threads=False):
            yield batch if batch.schema.names == wanted else batch.select(wanted)


def _read(request: Request, file: File, groups: range, step: int) -> Iterator[pa.RecordBatch]:
    return _batches(file, request.columns, groups, step) if groups else iter(())


def _has_nulls(groups: list[Any], column: int) -> bool:
    statistics = (group.column(column).statistics for group in groups)
    return any(found is None or not found.has_null_count or found.null_count for found in statistics)


def from_parquet(file: File) -> Source:
    with file.blamed(), file.for_arrow() as stream:
        reader = pq.ParquetFile(stream)
        schema, metadata = reader.schema_arrow, reader.metadata
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    types, is_flat = schema.types, metadata.num_columns == len(schema)
    known = {type: arrow_kind(type, nulls=False) for type in set(types)}
    kinds = np.array([known[type] for type in types], dtype=np.int8)
    for column in np.flatnonzero(kinds == Kind.UINT8).tolist():
        if not is_flat or _has_nulls(groups, column):
            kinds[column] = Kind.FLOAT32
    sizes, row_bytes = [group.num_rows for group in groups], max(1, _row_bytes(kinds))
    step = max(_BATCH_BYTES // row_bytes, min(_PAGE_ROWS, PART_BYTES // row_bytes), _FEWEST_ROWS)
    pieces = [Piece(_read, (file, run, step), sum(sizes[run.start : run.stop])) for run in _runs(sizes, row_bytes)]
    notes = []
    if max(sizes, default=0) * row_bytes > _LONG_GROUP_BYTES:
        notes.append(f"{file.name} has a row group of {max(sizes):,} rows; smaller ones would be read side by side")

    def sample(columns: list[int]) -> list[Any]:
        for batch in _batches(file, columns, range(len(sizes)), SAMPLE_ROWS, metadata) if any(sizes) else ():
            return list(batch.columns)
        return [pa.nulls(0, types[column]) for column in columns]

    size, carried = sum(sizes) * len(kinds), file.data is not None
    names, index = tuple(schema.names), index_columns(schema)
    return Source(names, kinds, pieces, sample, size, file.name, carried, index=index, notes=tuple(notes))


def _read_batches(request: Request, file: File, batches: range) -> Iterator[pa.RecordBatch]:
    with file.blamed(), file.for_arrow() as stream:
        reader = pa.ipc.open_file(stream)
        for batch in batches:
            yield reader.get_batch(batch).select(request.columns)


def from_arrow_file(file: File) -> Source:
    with file.blamed(), file.for_arrow() as stream:
        reader = pa.ipc.open_file(stream)
        if file.data is not None or reader.num_record_batches == 0:
            return from_arrow(reader.read_all(), file.name)
        schema, count, first = reader.schema, reader.num_record_batches, reader.get_batch(0)
    kinds = np.array([arrow_kind(type, nulls=True) for type in schema.types], dtype=np.int8)
    runs = _runs([len(first)] * count, _row_bytes(kinds))
    pieces = [Piece(_read_batches, (file, run)) for run in runs]

    def sample(columns: list[int]) -> list[Any]:
        return list(next(_read_batches(Request(columns), file, range(1)))[:SAMPLE_ROWS].columns)

    size = len(first) * count * len(kinds)
    return Source(tuple(schema.names), kinds, pieces, sample, size, file.name, index=index_columns(schema))


def from_arrow_stream(file: File) -> Source:
    with file.open() as stream:
        return from_arrow(pa.ipc.open_stream(stream).read_all(), file.name)
