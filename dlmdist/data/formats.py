"""Chooses the reader for each input. A file's first bytes decide, so its name does not matter."""

import io
import os
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dlmdist.data import cells, frames, matrices
from dlmdist.data.delimited import from_delimited
from dlmdist.data.files import File, list_files
from dlmdist.data.libsvm import from_libsvm, is_libsvm
from dlmdist.data.parquet import from_arrow_file, from_arrow_stream, from_parquet
from dlmdist.data.schema import Schema
from dlmdist.data.source import Kind, Request, Source

_HEAD_BYTES = 64 << 10
_ARFF = re.compile(rb"(?i)(?:\s|%[^\n]*\n)*+@relation\s")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def open_sources(data: Any, expected: Collection[str], schema: Schema | None) -> list[Source]:
    """`expected` holds the column names that the caller will ask for."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return _from_files(list_files(paths), expected, schema)
    return [_from_object(data, expected)]


def _from_object(data: Any, expected: Collection[str]) -> Source:
    package = type(data).__module__.partition(".")[0]
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return frames.from_pandas(data, expected)
    if package == "dask" and data.ndim == 2:
        is_frame = hasattr(data, "columns")
        return frames.from_dask_frame(data, expected) if is_frame else matrices.from_dask_array(data)
    if package == "dask":
        matrices.check_shape(data.shape)
    if package == "zarr":
        return matrices.from_zarr(data)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return matrices.from_array(data)
    if package == "polars" and hasattr(data, "lazy"):
        return frames.from_arrow(data.lazy().collect().to_arrow())
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return frames.from_arrow(pa.table(data))
    return _from_values(data)


def _from_values(data: Any) -> Source:
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise ValueError("the rows are not all of the same length") from None
    if array.dtype.names:
        import pandas as pd

        return frames.from_pandas(pd.DataFrame(array))
    if array.ndim == 0:
        raise TypeError(f"the data must be an array, a table or a path, but is of type {type(data).__name__}")
    if array.dtype.kind in "biufc":
        return matrices.from_array(array)
    return frames.from_objects(array if isinstance(data, np.ndarray) else np.asarray(data, dtype=object))


def _from_files(files: list[File], expected: Collection[str], schema: Schema | None) -> list[Source]:
    sources, sparse = [], []
    for file in files:
        if file.is_zarr:
            sources.append(_from_zarr(file))
            continue
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
        if not head.strip() and len(files) > 1:
            continue
        if head.startswith((b"PAR1", b"ARROW1", b"\x93NUMPY")):
            sources.append(_with_keys(_from_binary(file, head), file))
        elif head.startswith(b"\xff\xff\xff\xff"):
            sources.append(from_arrow_stream(file))
        elif _ARFF.match(head):
            sources.append(_from_arff(file))
        elif is_libsvm(head):
            sparse.append(file)
        elif b"\0" in head:
            raise ValueError(f"{file.name} is not UTF-8 text, nor of a known binary format; save it as CSV in UTF-8")
        else:
            known = [*expected, *(sources[0].names or () if sources else ())]
            sources.append(_with_keys(from_delimited(file, known), file))
    if sparse and sources:
        raise ValueError(f"{sparse[0].name} is a LIBSVM file and {sources[0].origin} is not; give files of one kind")
    return from_libsvm(sparse, schema) if sparse else sources


def _from_binary(file: File, head: bytes) -> Source:
    if file.decompressor():  # these formats need to jump about
        with file.open() as stream:
            file = replace(file, data=stream.read())
    if head.startswith(b"PAR1"):
        return from_parquet(file)
    if head.startswith(b"ARROW1"):
        return from_arrow_file(file)
    try:
        if file.is_local:
            return matrices.from_stored(partial(np.load, file.path, mmap_mode="r"), file.name)
        with file.raw() as stream:
            return replace(_from_values(np.load(stream)), origin=file.name)
    except ValueError as error:
        raise ValueError(f"{file.name} cannot be read: {error}") from None


def _from_zarr(file: File) -> Source:
    import zarr

    location = file.path if file.is_local else file.system.unstrip_protocol(file.path)
    return matrices.from_zarr(zarr.open(location, mode="r"), file.name)


def _from_arff(file: File) -> Source:
    import arff

    with file.open() as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig").read()
    try:  # the library knows no dates
        contents = arff.loads(
            re.sub(r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)date\b.*", r"\1string", text)
        )
    except arff.ArffException as error:
        raise ValueError(f"{file.name} is not a valid ARFF file: {error}") from None
    columns = []
    for position, (_, type) in enumerate(contents["attributes"]):
        is_nominal = isinstance(type, list)
        array = pa.array(
            [row[position] for row in contents["data"]], pa.string() if is_nominal or type == "STRING" else None
        )
        columns.append(array.dictionary_encode() if is_nominal else array)
    return frames.from_arrow(pa.Table.from_arrays(columns, [name for name, _ in contents["attributes"]]), file.name)


def _with_keys(source: Source, file: File) -> Source:
    """Adds the columns that a partitioned data set keeps in the names of its folders."""
    keys = {key: "" if value == _NULL_KEY else value for key, value in file.keys if key not in (source.names or ())}
    if not keys or source.names is None:
        return source
    values = dict(enumerate(keys.values(), source.width))
    pieces = [replace(piece, load=partial(_load_with_keys, piece.load, values)) for piece in source.pieces]

    def sample(columns: list[int]) -> list[Any]:
        return _insert_keys(source.sample([at for at in columns if at not in values] or [0]), columns, values)

    kinds = np.append(source.kinds, np.full(len(keys), Kind.CELLS, dtype=np.int8))
    return replace(source, names=(*source.names, *keys), kinds=kinds, pieces=pieces, sample=sample)


def _load_with_keys(load: Any, values: dict[int, str], request: Request, *arguments: Any) -> Iterator[pa.Table]:
    stored, numeric = ([at for at in some if at not in values] for some in (request.columns, request.numeric))
    for table in load(Request(stored or [0], numeric), *arguments):
        columns = _insert_keys(table.columns, request.columns, values)
        yield pa.Table.from_arrays(columns, names=[""] * len(columns))


def _insert_keys(stored: list[Any], columns: Collection[int], values: dict[int, str]) -> list[Any]:
    zeros, rest = cells.from_numbers(np.zeros(len(stored[0]), np.int8)), iter(stored)
    return [cells.from_texts([values[at]]).take(zeros) if at in values else next(rest) for at in columns]
