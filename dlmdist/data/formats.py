"""Chooses the reader for each input. A file's first bytes decide, so its name does not matter."""

import codecs
import csv
import io
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from dlmdist.data import cells, frames, matrices
from dlmdist.data.arff import from_arff
from dlmdist.data.delimited import DelimitedFiles
from dlmdist.data.files import DECOMPRESSORS, File, in_memory, list_files
from dlmdist.data.libsvm import from_libsvm, is_libsvm
from dlmdist.data.parquet import from_arrow_file, from_parquet
from dlmdist.data.schema import Schema
from dlmdist.data.source import Source, Storage

_HEAD_BYTES = 1 << 20
_ARFF = re.compile(rb"(?i)(?:\s|%[^\n]*\n)*+@relation\s")
_WORKBOOK = re.compile(rb"(?s)\xd0\xcf\x11\xe0|(?=PK).*?PK\x03\x04.{26}(?:\[Content_Types|mimetype|xl/)")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def open_sources(data: Any, columns: Sequence[Any], schema: Schema) -> list[Source]:
    """The sources that have rows. The caller will ask for the `columns`. In training, the schema has width 0."""
    expected = [column for column in columns if isinstance(column, str)]
    paths = data if isinstance(data, list | tuple) and data else [data]
    are_paths = all(isinstance(path, str | os.PathLike) for path in paths)
    sources = _from_files(list_files(paths), expected, schema) if are_paths else [_from_object(data, expected)]
    if filled := [source for source in sources if any(piece.rows != 0 for piece in source.pieces)]:
        return filled
    raise ValueError(f"{sources[0].prefix if sources else ''}the table has no rows")


def _from_object(data: Any, expected: Collection[str]) -> Source:
    package = type(data).__module__.partition(".")[0]
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return frames.from_pandas(data, expected)
    if package == "dask":
        is_frame = data.ndim == 2 and hasattr(data, "columns")
        return frames.from_dask_frame(data, expected) if is_frame else matrices.from_dask_array(data)
    if package == "zarr":
        return matrices.from_zarr(data)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return matrices.from_array(data)
    if package == "polars" and hasattr(data, "lazy"):
        return frames.from_arrow(data.lazy().collect().to_arrow())
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return frames.from_arrow(pa.table(data))
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise ValueError("the rows are not all of the same length") from None
    if array.dtype.names or (array.ndim == 1 and len(array) and isinstance(array[0], Mapping)):
        import pandas as pd

        return frames.from_pandas(pd.DataFrame(array if array.dtype.names else array.tolist()))
    if array.ndim == 0:
        raise TypeError(f"the data must be an array, a table, a list of rows or a path, but is a {type(data).__name__}")
    if array.dtype.kind in "biufc":
        return matrices.from_array(array)
    return frames.from_objects(array if isinstance(data, np.ndarray) else np.asarray(data, dtype=object))


def _head(file: File) -> bytes:
    with file.open() as stream:
        return bytes(stream.read(_HEAD_BYTES))


def _from_files(files: list[File], expected: Collection[str], schema: Schema) -> list[Source]:
    sources, sparse, delimited = [], [], DelimitedFiles(expected, schema.missing)
    for file in files:
        if file.is_zarr:
            import zarr

            location = file.path if file.is_local else file.system.unstrip_protocol(file.path)
            sources.append(matrices.from_zarr(zarr.open(location, mode="r"), file.name))
            continue
        if _WORKBOOK.match(head := _head(file)):
            sources.append(_from_workbook(file, delimited))
            continue
        if compression := next(filter(head.startswith, DECOMPRESSORS), None):
            head = _head(file := replace(file, compression=compression))
        if head.startswith((b"PAR1", b"ARROW1", b"\x93NUMPY", b"\xff\xff\xff\xff")):
            sources.append(_with_keys(_from_binary(in_memory(file) if compression else file, head), file))
            continue
        file = replace(file, encoding=_encoding(head, schema.encoding, file.name))
        head = (_head(file) if file.encoding else head).removeprefix(codecs.BOM_UTF8)
        if b"\0" in head:
            raise ValueError(f"{file.name} is not text, nor of a known binary format; save it as CSV in UTF-8")
        if _ARFF.match(head):
            sources.append(from_arff(file))
        elif is_libsvm(head):
            sparse.append(file)
        elif head.strip() or len(files) == 1:
            sources.append(_with_keys(delimited.open(file), file))
    if sparse and sources:
        raise ValueError(f"{sparse[0].name} is a LIBSVM file and {sources[0].origin} is not; give files of one kind")
    return from_libsvm(sparse, schema) if sparse else sources


def _encoding(head: bytes, given: str | None, name: str) -> str | None:
    """None for UTF-8. A model that remembers an encoding may still be given a file in Unicode."""
    if len(head) == _HEAD_BYTES:  # it must not end inside a character
        head = head[: next((at for at in range(len(head) - 2, 0, -2) if head[at] < ord("@")), 0)]
    candidates = [given] if given and head.isascii() else ["utf_8", "utf_16", given or "cp1252"]
    # Samples of one character are never too messy, so the first encoding that can decode the bytes is the best.
    found = from_bytes(
        head, steps=1, chunk_size=1, threshold=100, cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if found is None:
        raise ValueError(f"{name} is not {given or 'Western'} text; save it as UTF-8, or train with --encoding")
    return None if found.encoding == "utf_8" else found.encoding


def _from_binary(file: File, head: bytes) -> Source:
    if head.startswith(b"PAR1"):
        return from_parquet(file)
    if head.startswith(b"ARROW1"):
        return from_arrow_file(file)
    with file.open() as stream:
        if not head.startswith(b"\x93NUMPY"):
            return frames.from_arrow(pa.ipc.open_stream(stream).read_all(), file.name)
        try:
            if file.is_local:
                return matrices.from_stored(partial(_mapped, file), file.name)
            return replace(_from_object(np.load(stream), ()), origin=file.name)
        except ValueError as error:
            raise ValueError(f"{file.name} cannot be read: {error}") from None


def _mapped(file: File) -> Any:
    file.check_unchanged()
    return np.load(file.path, mmap_mode="r")


def _from_workbook(file: File, delimited: DelimitedFiles) -> Source:
    """The first sheet with any cells. It may have titles and totals like a text file, so it is read as one."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.start is not None]
    except CalamineError as error:
        raise ValueError(f"{file.name} cannot be read as a workbook: {error}") from None
    text, rows = io.StringIO(), sheets[0].to_python() if sheets else []
    csv.writer(text).writerows(
        [repr(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row] for row in rows
    )
    data = text.getvalue().encode()
    source = delimited.open(File(file.name, size=len(data), data=data))
    source.notes += (f"{file.name}: only the first sheet, {sheets[0].name!r}, is read",) if sheets[1:] else ()
    return source


def _with_keys(source: Source, file: File) -> Source:
    """Adds the columns that a partitioned data set keeps in the names of its folders."""
    keys = {key: "" if value == _NULL_KEY else value for key, value in file.keys if key not in (source.names or ())}
    if not keys or source.names is None:
        return source
    values = dict(enumerate(keys.values(), source.width))
    return replace(
        source,
        names=(*source.names, *keys),
        storage=np.append(source.storage, np.full(len(keys), Storage.UNTYPED, dtype=np.int8)),
        pieces=[replace(piece, load=partial(_load_with_keys, piece.load, values)) for piece in source.pieces],
        head=lambda columns: next(_load_with_keys(lambda stored, _: [source.head(stored)], values, columns, [])),
    )


def _load_with_keys(
    load: Any, values: dict[int, str], columns: list[int], numeric: list[int], *arguments: Any
) -> Iterator[list[Any]]:
    stored, numeric = ([at for at in some if at not in values] for some in (columns, numeric))
    for loaded in load(stored or [0], numeric, *arguments):
        zeros, rest = cells.whole(np.zeros(len(loaded[0]), np.int8)), iter(loaded)
        yield [cells.from_texts([values[at]]).take(zeros) if at in values else next(rest) for at in columns]
