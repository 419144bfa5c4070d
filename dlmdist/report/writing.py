"""Predictions as CSV or Parquet, written as they come."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO, Any

import numpy as np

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
    """Text that many rows share is prepared once. The `csv` module would scan it again in every row."""
    for number, block in enumerate(blocks):
        if number == 0:
            file.write(f"{delimiter.join(_cell(name, delimiter) for name in block)}\n".encode())
        columns = [_cells(column, delimiter) for column in block.values()]
        lines = columns[0] if len(columns) == 1 else map(delimiter.join, zip(*columns, strict=True))
        file.write("\n".join([*lines, ""]).encode())


def _cells(column: Column, delimiter: str) -> list[str]:
    values = column.values.tolist()
    if column.values.dtype.kind in "biuf":
        cells = [repr(value) if value == value else "" for value in values]
    else:
        cells = [value if type(value) is str and value.isalnum() else _cell(value, delimiter) for value in values]
    return cells if column.picks is None else np.array(cells, dtype=object)[column.picks].tolist()


def _cell(value: Any, delimiter: str) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula. Labels such as -1 and + need none."""
    text = "" if value is None else str(value)
    guard = "'" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else ""
    text = guard + printable(text, keep="\t\n")
    return '"' + text.replace('"', '""') + '"' if {delimiter, '"', "\n"}.intersection(text) else text


def _write_parquet(blocks: Blocks, file: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def as_arrow(column: Column) -> pa.Array:
        array = pa.array(column.values, from_pandas=True)
        array = array.cast(pa.string()) if pa.types.is_null(array.type) else array  # no text to infer it from
        return array if column.picks is None else array.take(column.picks)

    tables = (pa.table({name: as_arrow(column) for name, column in block.items()}) for block in blocks)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
