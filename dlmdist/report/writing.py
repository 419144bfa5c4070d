"""Predictions as CSV or Parquet, written as they come."""

import csv
import io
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
    for number, block in enumerate(blocks):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        if number == 0:
            writer.writerow(map(_as_text, block))
        writer.writerows(zip(*(column.expanded(_cells).tolist() for column in block.values()), strict=True))
        file.write(text.getvalue().encode())


def _cells(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), np.array(None), values.astype(object))
    return values if values.dtype.kind in "biu" else np.array([_as_text(value) for value in values], dtype=object)


def _as_text(value: Any) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula. Labels such as -1 and + need none."""
    text = "" if value is None else str(value)
    guard = "'" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else ""
    return guard + printable(text, keep="\t\n")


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
