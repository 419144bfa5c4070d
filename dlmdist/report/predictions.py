"""Predictions and explanations for any model, a block of rows at a time, and their CSV and Parquet files."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pandas as pd
lazy from fsspec.compression import compr
lazy from fsspec.utils import infer_compression
lazy from pyarrow.parquet import ParquetWriter

from dlmdist.data import cells
from dlmdist.data.blocks import Block, Table
from dlmdist.data.classes import class_array
from dlmdist.engine.applying import each_block
from dlmdist.report.text import printable
from dlmdist.report.view import view_of

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]+|[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class OutputColumn(NamedTuple):
    values: np.ndarray
    picks: np.ndarray | None = None
    """For each row, its position in `values`. Text that many rows share is then held, and prepared, once."""

    def expanded(self) -> Any:
        """For a pandas frame, which infers a type for text before it is repeated."""
        values = pd.Series(self.values).array
        return values if self.picks is None else values.take(self.picks)


Blocks = Iterator[dict[str, OutputColumn]]


def predictions(model: Any, table: Table, *, explain: bool = False) -> Blocks:
    """For each block: its row names if it has any, `prediction`, and with `explain` the reasons."""
    view = view_of(model)
    reasons, scorer = view.explanations(model) if explain else {}, view.scorer(model)
    for ids, outcomes, margins in each_block(table, _score, scorer, explain):
        predicted = (
            OutputColumn(class_array(model), scorer.class_places(outcomes)) if model.classes else OutputColumn(outcomes)
        )
        columns = {"prediction": predicted} | {name: OutputColumn(values, outcomes) for name, values in reasons.items()}
        if margins is not None:
            columns["margin"] = OutputColumn(margins)
        name = "id" if model.schema.id in (None, *columns) else model.schema.id
        yield columns if ids is None else {name: OutputColumn(ids), **columns}


def _score(block: Block, scorer: Any, explain: bool) -> tuple[Any, np.ndarray, np.ndarray | None]:
    outcomes = scorer.outcomes(block.features)
    return block.ids, outcomes, scorer.margins(block.features, outcomes) if explain else None


def write_named(blocks: Blocks, file: IO[bytes], name: str) -> None:
    """In the format that the file's name asks for."""
    name = name.lower()
    if name.endswith((".parquet", ".pq")):
        _write_parquet(blocks, file)
        return
    if name.endswith((".xlsx", ".xls", ".ods", ".json")):
        raise ValueError(f"predictions are written as .csv, .tsv or .parquet, not as .{name.rpartition('.')[2]}")
    compression = infer_compression(name)
    with compr[compression](file, mode="wb") if compression else nullcontext(file) as stream:
        write_csv(blocks, stream, "\t" if "tsv" in name.split(".")[1:] else ",")


def write_csv(blocks: Blocks, file: IO[bytes], delimiter: str = ",") -> None:
    for number, block in enumerate(blocks):
        if number == 0:
            _write_rows([OutputColumn(np.array([name], dtype=object)) for name in block], file, delimiter)
        _write_rows(list(block.values()), file, delimiter)


def _write_rows(columns: list[OutputColumn], file: IO[bytes], delimiter: str) -> None:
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


def _picked(array: pa.Array, column: OutputColumn) -> pa.Array:
    return array if column.picks is None else array.take(cells.whole(column.picks))


def _write_parquet(blocks: Blocks, file: IO[bytes]) -> None:
    def as_arrow(column: OutputColumn) -> pa.Array:
        values = column.values
        return _picked(_numbers(values) if values.dtype.kind in "biuf" else pa.array(values, pa.string()), column)

    tables = (pa.table({name: as_arrow(column) for name, column in block.items()}) for block in blocks)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
