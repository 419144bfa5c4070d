"""Parquet and Arrow files, read by row group or record batch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dlmdist.tables.files import File
from dlmdist.tables.frames import from_arrow, index_columns
from dlmdist.tables.source import PART_BYTES, SAMPLE_ROWS, Kind, Piece, Request, Source, arrow_kind, part_bytes

_BATCH_BYTES = 4 << 20
_FEWEST_ROWS = 16_384
"""About a page of one column: reading fewer rows saves nothing."""
_WHOLE_GROUP_BYTES = 3 * PART_BYTES
"""Reading from the middle of a row group decodes its start again, so only larger ones are cut."""
_BUFFER_BYTES = 64 << 10


def _row_bytes(kinds: np.ndarray) -> int:
    """A guess, before the roles are known: one column may be the label, and not a feature."""
    return len(kinds) * (1, 4, 8)[min(np.sort(kinds)[-2:][0], Kind.FLOAT64)]


def _runs(sizes: Sequence[int], row_bytes: int) -> Iterator[list[int]]:
    """Consecutive groups that together make a part."""
    run: list[int] = []
    rows, most = 0, part_bytes(sum(sizes) * row_bytes)
    for group, size in enumerate(sizes):
        if run and (rows + size) * row_bytes > most:
            yield run
            run, rows = [], 0
        run.append(group)
        rows += size
    yield run


def _batches(file: File, columns: Sequence[int], groups: list[int], rows: int) -> Iterator[pa.RecordBatch]:
    with file.blamed(), file.for_arrow() as stream:
        reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=_BUFFER_BYTES if len(columns) < 2000 else 0)
        names = reader.schema_arrow.names
        wanted = [names[column] for column in columns]
        for batch in reader.iter_batches(rows, groups, list(dict.fromkeys(wanted)), use_threads=False):
            yield batch if batch.schema.names == wanted else batch.select(wanted)


def _read(request: Request, file: File, groups: range, start: int, stop: int, step: int) -> Iterator[pa.RecordBatch]:
    at = 0
    for batch in _batches(file, request.columns, list(groups), step) if stop else ():
        if at + len(batch) > start:
            yield batch if start <= at <= stop - len(batch) else batch[max(0, start - at) : stop - at]
        at += len(batch)
        if at >= stop:
            return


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
    step = max(_FEWEST_ROWS, _BATCH_BYTES // row_bytes)
    pieces, notes = [], set()
    for run in _runs(sizes, row_bytes):
        rows, most = sum(sizes[group] for group in run), max(_FEWEST_ROWS, _WHOLE_GROUP_BYTES // row_bytes)
        count, span = max(1, -(-rows // most)), range(run[0], run[-1] + 1) if run else range(0)
        for cut in range(count):
            start, stop = rows * cut // count, rows * (cut + 1) // count
            pieces.append(Piece(_read, (file, span, start, stop, step), stop - start))
        if count > 4:
            notes.add(f"{file.name} would be read faster with row groups of at most {most:,} rows")

    def sample(columns: list[int]) -> list[Any]:
        for batch in _batches(file, columns, list(range(len(sizes))), SAMPLE_ROWS) if any(sizes) else ():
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
    pieces = [Piece(_read_batches, (file, range(run[0], run[-1] + 1))) for run in runs]

    def sample(columns: list[int]) -> list[Any]:
        return list(next(_read_batches(Request(columns), file, range(1)))[:SAMPLE_ROWS].columns)

    size = len(first) * count * len(kinds)
    return Source(tuple(schema.names), kinds, pieces, sample, size, file.name, index=index_columns(schema))


def from_arrow_stream(file: File) -> Source:
    with file.open() as stream:
        return from_arrow(pa.ipc.open_stream(stream).read_all(), file.name)
