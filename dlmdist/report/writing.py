"""Predictions as CSV or Parquet, written as they come."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dlmdist.data import cells
from dlmdist.report.predictions import Column
from dlmdist.report.text import printable

Blocks = Iterator[dict[str, Column]]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]+|[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_named(blocks: Blocks, file: IO[bytes], name: str) -> None:
    """In the format that the file's name asks for."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    name = name.lower()
    if name.endswith((".parquet", ".pq")):
        _write_parquet(blocks, file)
        return
    compression = infer_compression(name)
    with compr[compression](file, mode="wb") if compression else nullcontext(file) as stream:
        write_csv(blocks, stream, "\t" if "tsv" in name.split(".")[1:] else ",")


def write_csv(blocks: Blocks, file: IO[bytes], delimiter: str = ",") -> None:
    for number, block in enumerate(blocks):
        if number == 0:
            _write_rows([Column(np.array([name], dtype=object)) for name in block], file, delimiter)
        _write_rows(list(block.values()), file, delimiter)


def _write_rows(columns: list[Column], file: IO[bytes], delimiter: str) -> None:
    """Arrow quotes all text or none, so it quotes only where some cell needs that."""
    arrays, needs_quotes = [], False
    for column in columns:
        if column.values.dtype.kind in "iu" or (column.values.dtype.kind == "f" and column.picks is None):
            array = _numbers(column.values)
        else:
            array = cells.from_texts(map(_harmless, column.values.tolist()))
            needs_quotes |= bool(cells.matches(array, f'["\n{delimiter}]').any())
        arrays.append(_picked(array, column))
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if needs_quotes else "none"
    )
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.Table.from_arrays(arrays, [""] * len(arrays)), text, options)
    file.write(text.getvalue())


def _harmless(value: Any) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula. Labels such as -1 and + need none."""
    if (text := "" if value is None else str(value)).isalnum():
        return text
    guard = "'" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else ""
    return guard + printable(text, keep="\t\n")


def _numbers(values: np.ndarray) -> pa.Array:
    array = cells.whole(values)
    return pc.if_else(array.is_null(nan_is_null=True), pa.nulls(len(array), array.type), array)


def _picked(array: pa.Array, column: Column) -> pa.Array:
    return array if column.picks is None else array.take(cells.whole(column.picks))


def _write_parquet(blocks: Blocks, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    def as_arrow(column: Column) -> pa.Array:
        values = column.values
        return _picked(_numbers(values) if values.dtype.kind in "biuf" else pa.array(values, pa.string()), column)

    tables = (pa.table({name: as_arrow(column) for name, column in block.items()}) for block in blocks)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
