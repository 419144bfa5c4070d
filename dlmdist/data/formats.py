"""Chooses the reader for each file. A file's first bytes decide, so its name does not matter."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
lazy import zarr
lazy from python_calamine import CalamineError, CalamineWorkbook

from dlmdist.data import cells, objects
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
_BINARY = (b"PAR1", b"ARROW1", b"\x93NUMPY", b"\xff\xff\xff\xff")
"""How Parquet files, Arrow files, NumPy files and Arrow streams start."""
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def from_paths(paths: Sequence[Any], expected: Collection[str], schema: Schema) -> list[Source]:
    """`expected` holds the names of columns that the caller will ask for."""
    files, sources, sparse = list_files(paths), [], []
    delimited = DelimitedFiles(expected, schema.missing)
    for listed in files:
        file, head = _identified(listed, schema.encoding)
        if file.is_zarr or head.startswith(_BINARY):
            source = _from_binary(file, head)
        elif _WORKBOOK.match(head):
            source = _from_workbook(file, delimited)
        elif _ARFF.match(head):
            source = from_arff(file)
        elif is_libsvm(head):
            sparse.append(file)
            continue
        elif head.strip() or len(files) == 1:
            source = delimited.open(file)
        else:
            continue
        source.origin, source.in_memory = file.name, source.in_memory or file.data is not None
        source.notes = tuple(f"{file.name}: {note}" for note in source.notes)
        sources.append(_with_keys(source, file))
    if sparse and sources:
        raise ValueError(f"{sparse[0].name} is a LIBSVM file and {sources[0].origin} is not; give files of one kind")
    return from_libsvm(sparse, schema) if sparse else sources


def _head(file: File) -> bytes:
    with file.open() as stream:
        return bytes(stream.read(_HEAD_BYTES))


def _identified(file: File, encoding: str | None) -> tuple[File, bytes]:
    """The file with its compression and encoding, and the start of its contents."""
    head = b"" if file.is_zarr else _head(file)
    if file.is_zarr or _WORKBOOK.match(head):
        return file, head
    if compression := next(filter(head.startswith, DECOMPRESSORS), None):
        head = _head(file := replace(file, compression=compression))
    if head.startswith(_BINARY):
        return in_memory(file) if compression else file, head
    file = replace(file, encoding=_encoding(head, encoding, file.name))
    if b"\0" in (head := _head(file) if file.encoding else head):
        raise ValueError(f"{file.name} is not text, nor of a known binary format; save it as CSV in UTF-8")
    return file, head.removeprefix(codecs.BOM_UTF8)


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
    if file.is_zarr:
        location = file.path if file.is_local else file.system.unstrip_protocol(file.path)
        return objects.from_zarr(zarr.open(location, mode="r"), file.name)
    if head.startswith((b"PAR1", b"ARROW1")):
        return from_parquet(file) if head.startswith(b"PAR1") else from_arrow_file(file)
    with file.open() as stream:
        if not head.startswith(b"\x93NUMPY"):
            return objects.from_arrow(pa.ipc.open_stream(stream).read_all())
        return objects.from_stored(partial(_mapped, file)) if file.is_local else objects.from_object(np.load(stream))


def _mapped(file: File) -> Any:
    file.check_unchanged()
    return np.load(file.path, mmap_mode="r")


def _from_workbook(file: File, delimited: DelimitedFiles) -> Source:
    """The first sheet with any cells. It may have titles and totals like a text file, so it is read as one."""
    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except CalamineError as error:
        raise ValueError(f"{file.name} cannot be read as a workbook: {error}") from None
    sheets = [sheet for sheet in sheets if sheet.start is not None]
    text, rows = io.StringIO(), sheets[0].to_python() if sheets else []
    csv.writer(text).writerows(
        [repr(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row] for row in rows
    )
    data = text.getvalue().encode()
    source = delimited.open(File(file.name, size=len(data), data=data))
    source.notes += (f"only the first sheet, {sheets[0].name!r}, is read",) if sheets[1:] else ()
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
        head=lambda columns: next(_load_with_keys(lambda stored, _: [source.head(stored)], values, columns, columns)),
    )


def _load_with_keys(
    load: Any, values: dict[int, str], columns: list[int], textual: list[int], *arguments: Any
) -> Iterator[list[Any]]:
    stored = [at for at in columns if at not in values]
    for loaded in load(stored or [0], textual if stored else [0], *arguments):
        zeros, rest = cells.whole(np.zeros(len(loaded[0]), np.int8)), iter(loaded)
        yield [cells.from_texts([values[at]]).take(zeros) if at in values else next(rest) for at in columns]
