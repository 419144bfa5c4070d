"""CSV files and their relatives, parsed by Arrow in ranges of bytes."""

import codecs
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dlmdist.data import cells
from dlmdist.data.dialect import BLANKS, Dialect, check_last_row, detect, stray_quote, with_doubled_quotes
from dlmdist.data.files import File
from dlmdist.data.source import PART_BYTES, Piece, Source, Storage, count_rows

_HEAD_BYTES = 1 << 20
_HEAD_LINES = 30
_CHUNK_BYTES = 4 << 20
_CHUNK_LINES = 1000
"""Each chunk costs some time for each column, so a wide file needs longer ones."""
_PROBED_LINES = 8
_CELL_LINES = 10_000
_REMARK = re.compile(r"#|\(\d+ rows?( affected)?\)$")
"""A comment, or the count with which a database ends its output."""
_BLANK_RUN = re.compile(rb'("[^"]*")|[ \t]+')
_OUTER_BLANKS = re.compile(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)")


def _count(data: bytes, character: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))  # bytes.count is slower


def _lines(stream: IO[bytes], size: int, stop: int | None = None) -> bytes:
    """About `size` bytes, up to the end of a row."""
    if stop is not None and stop - stream.tell() <= size:
        return stream.read(max(0, stop - stream.tell()))
    data = stream.read(size)
    more = [data] if data.endswith(b"\n") else [data, stream.readline()]
    quotes = sum(_count(part, b'"') for part in more if b'"' in part)
    while quotes % 2 and (stop is None or stream.tell() < stop) and (line := stream.readline()):
        more.append(line)
        quotes += line.count(b'"')
        if len(more) > _CELL_LINES:  # a lone quote, as in 5" pipe
            break
    return b"".join(more)


def _tidy(data: bytes, dialect: Dialect) -> bytes:
    """Without repeats of the header, and without the blanks that Arrow would take for separators or for text."""
    data = with_doubled_quotes(data)
    if dialect.header and dialect.header in data:
        data = re.sub(rb"(?m)^(\xef\xbb\xbf)?%b(?=\r?$)" % re.escape(dialect.header), b"", data)
    if dialect.separator == BLANKS:
        return _BLANK_RUN.sub(lambda found: found[1] or b" ", _OUTER_BLANKS.sub(b"", data))
    if dialect.padded:
        separator = dialect.separator.encode()
        return re.sub(rb'("[^"]*")|\%b +' % separator, lambda found: found[1] or separator, data)
    return data


def _parse(data: bytes, dialect: Dialect, types: dict[int, Any], on_misfit: Any = None, nulls: bool = False) -> list:
    """The columns that have `types`, in that order."""
    names = [str(column) for column in range(dialect.width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data or b"\n"),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, newlines_in_values=b'"' in data, invalid_row_handler=on_misfit
        ),
        pyarrow.csv.ConvertOptions(
            column_types={names[column]: type for column, type in types.items()},
            include_columns=[names[column] for column in types],
            null_values=sorted(cells.MISSING),
            strings_can_be_null=nulls,
            decimal_point=dialect.decimal or ".",
        ),
    )
    return [cells.whole(column) for column in table.columns]


def _blank_rows(columns: list[Any]) -> np.ndarray:
    blank = np.ones(len(columns[0]), dtype=bool)
    if any(isinstance(column, pa.DoubleArray) and not column.null_count for column in columns):
        return ~blank
    for column in columns:
        blank &= cells.missing(column) | (column.type == pa.string() and cells.matches(column, r"^\s*$"))
        if not blank.any():
            break
    return blank


def _as_text(data: bytes, dialect: Dialect, nulls: bool = False) -> list[Any]:
    """Every cell as it is written, without the blank rows. With `nulls`, markers of a missing value are null."""
    data.decode()  # Arrow's own complaint does not say what to do
    misfits = []

    def on_misfit(row: Any) -> str:
        if row.text.strip(f' \t"\x1a{dialect.separator}') and not (row.actual_columns == 1 and _REMARK.match(row.text)):
            misfits.append(row)
        return "error" if misfits else "skip"

    try:
        columns = _parse(data, dialect, dict.fromkeys(range(dialect.width), pa.string()), on_misfit, nulls)
    except pa.ArrowInvalid:
        if not misfits:
            raise
        found, text = misfits[0].actual_columns, misfits[0].text[:80]
        guess = "; it seems to be a note or a footer, so delete it or start it with #" if found == 1 else ""
        raise ValueError(f"the table has {dialect.width} columns, but this row has {found}: {text!r}{guess}") from None
    blank = _blank_rows(columns)
    return [cells.select(column, ~blank) for column in columns] if blank.any() else columns


def _check_quotes(data: bytes, dialect: Dialect, file: File, start: int) -> None:
    """Arrow lets a stray quote swallow all rows up to the next one, and says nothing."""
    if (line := stray_quote(data, dialect)) is not None:
        with file.open() as stream:
            line += sum(stream.read(min(PART_BYTES, start - at)).count(b"\n") for at in range(0, start, PART_BYTES))
        raise ValueError(
            f"line {line} has a stray quote, which would swallow other rows; "
            'remove it, or put the cell in quotes and write it as ""'
        )


def _load(columns: Any, textual: Any, file: File, dialect: Dialect, start: int, stop: int | None) -> Iterator[Any]:
    types = dict.fromkeys(columns, pa.float64()) | dict.fromkeys(set(textual) & set(columns), pa.string())
    size = min(PART_BYTES, max(_CHUNK_BYTES, 8 * dialect.width * _CHUNK_LINES))
    with file.open() as stream:
        stream.seek(start) if file.is_seekable else stream.read(start)
        while written := _lines(stream, size, stop):
            data, found = _tidy(written, dialect), None
            with suppress(pa.ArrowInvalid):  # the slow way reads more spellings, and names what it cannot read
                found = dict(zip(types, _parse(data, dialect, types), strict=True))
            if b'"' in data and (found is None or len(found[columns[0]]) != _count(data, b"\n") + (data[-1:] != b"\n")):
                _check_quotes(data, dialect, file, start)
            if len(written) < size and stop in (None, file.size):
                check_last_row(data)
            if found is None or _blank_rows(list(found.values())).any():
                found = dict(enumerate(_as_text(data, dialect)))
            yield [found[column] for column in columns]
            start += len(written)


def _row_start(stream: IO[bytes], offset: int, dialect: Dialect) -> int | None:
    """The start of a row soon after `offset`, unless the lines there could be inside a quoted cell."""
    stream.seek(offset)
    stream.readline()
    lines = [stream.readline() for _ in range(_PROBED_LINES)]
    start = stream.tell() - sum(map(len, lines[_PROBED_LINES // 2 :]))
    if not all(lines) or any(line.count(b'"') % 2 for line in lines):
        return None
    try:
        _parse(_tidy(b"".join(lines), dialect), dialect, {0: pa.binary()})
    except pa.ArrowInvalid:  # the lines are not all as wide as the table
        return None
    return start if any(map(bytes.strip, lines)) else None


def _cuts(file: File, dialect: Dialect, start: int, rows: float) -> list[int]:
    count = int(max(8 * dialect.width * rows, file.size / 4) // PART_BYTES) + 1
    count = max(count, 4 if file.size > 4 * _CHUNK_BYTES else 1)
    with file.open() as stream:
        found = {_row_start(stream, start + (file.size - start) * cut // count, dialect) for cut in range(1, count)}
    return [start, *sorted(cut for cut in found if cut is not None), file.size]


def _sample(file: File, dialect: Dialect, start: int) -> list[Any]:
    """A small file's rows, or else some from across the file: one sorted by class shows other labels further down."""
    with file.open() as stream:
        stream.read(start)
        data = _lines(stream, _CHUNK_BYTES if file.size <= _CHUNK_BYTES else _HEAD_BYTES)
        data += b"".join(stream.readline() for _ in range(_HEAD_LINES - data.count(b"\n")))
        for share in (0.25, 0.5, 0.75, 0.97) if file.is_seekable and file.size > _CHUNK_BYTES else ():
            if (found := _row_start(stream, max(stream.tell(), int(share * file.size)), dialect)) is not None:
                stream.seek(found)
                data += _lines(stream, _HEAD_BYTES // 8)
        try:
            return _as_text(_tidy(data, dialect), dialect, nulls=True)
        except ValueError:
            count_rows(_load, file, dialect, start, None)  # if a stray quote is the cause, this names its line
            raise


class DelimitedFiles:
    """Opens the text files of one table. Judging a layout takes longer than reading a small file, so they share it."""

    def __init__(self, expected: Collection[str], markers: Collection[str]) -> None:
        self._expected, self._markers = set(expected), markers
        self._shared: dict[bytes, Dialect] = {}

    def _dialect(self, head: bytes) -> Dialect:
        first_line = re.split(rb"[\r\n]", head, maxsplit=1)[0]
        dialect = self._shared.get(first_line) or detect(head, self._expected, self._markers)
        self._expected.update(dialect.names or ())
        if dialect.names and dialect.lines_above == 1 and (dialect.decimal or dialect.separator == ","):
            self._shared[first_line] = dialect
        return replace(dialect, padded=dialect.separator != BLANKS and f'{dialect.separator} "'.encode() in head)

    def open(self, file: File) -> Source:
        with file.open() as stream:
            head = _lines(stream, _HEAD_BYTES)
            head += b"".join(stream.readline() for _ in range(_HEAD_LINES - head.count(b"\n")))
            dialect, is_whole = self._dialect(head), not stream.read(1)
            start = sum(map(len, head.splitlines(keepends=True)[: dialect.lines_above]))
            start = max(start, len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
            _check_quotes(with_doubled_quotes(head[:start]), dialect, file, 0)
        lines = max(1, head.count(b"\n", start))
        rows = lines if is_whole else lines * file.size / (len(head) - start or 1) * (5 if file.compression else 1)
        if is_whole or not file.is_seekable:
            pieces = [Piece(_load, (file, dialect, start, None), 0 if is_whole and not head[start:].strip() else None)]
        else:
            pieces = [_piece(file, dialect, start, *ends) for ends in pairwise(_cuts(file, dialect, start, rows))]
        sample = cache(partial(_sample, file, dialect, start))
        return Source(
            dialect.names,
            np.full(dialect.width, Storage.UNTYPED, dtype=np.int8),
            pieces,
            lambda columns: [sample()[column] for column in columns],
            int(rows * dialect.width),
            decimal=dialect.decimal,
            notes=dialect.notes,
        )


def _piece(file: File, dialect: Dialect, top: int, start: int, stop: int) -> Piece:
    if file.data is None:
        return Piece(_load, (file, dialect, start, stop), None, partial(count_rows, _load, file, dialect, top, start))
    first = 0 if start == top else start  # it carries only its own bytes
    name = f"{file.name}, from byte {first:,}" if first else file.name
    own = File(name, size=stop - first, data=file.data[first:stop])
    return Piece(_load, (own, dialect, start - first, None))
