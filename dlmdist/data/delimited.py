"""CSV files and their relatives, parsed by Arrow in ranges of bytes."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dlmdist.data import cells
from dlmdist.data.dialect import BLANKS, Dialect, detect
from dlmdist.data.files import File
from dlmdist.data.source import PART_BYTES, Kind, Piece, Request, Source

_HEAD_BYTES = 1 << 20
_HEAD_LINES = 30
_CHUNK_BYTES = 4 << 20
_CHUNK_LINES = 1000
"""Each chunk costs some time for each column, so a wide file needs longer ones."""
_PROBED_LINES = 8
_CELL_LINES = 10_000
_LINE_END = re.compile(rb"\r\n|\r|\n")
_BLANK_RUN = re.compile(rb'("[^"]*")|[ \t]+')
_OUTER_BLANKS = re.compile(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)")


def _lines(stream: IO[bytes], size: int, stop: int | None = None) -> bytes:
    """About `size` bytes, up to the end of a row."""
    if stop is not None and stop - stream.tell() <= size:
        return stream.read(max(0, stop - stream.tell()))
    data = stream.read(size)
    more = [data] if data.endswith(b"\n") else [data, stream.readline()]
    quotes = sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord('"'))) for part in more if b'"' in part)
    while quotes % 2 and (stop is None or stream.tell() < stop) and (line := stream.readline()):
        more.append(line)
        quotes += line.count(b'"')
        if len(more) > _CELL_LINES:  # a lone quote, as in 5" pipe
            break
    return b"".join(more)


def _tidy(data: bytes, dialect: Dialect) -> bytes:
    """Removes the blanks that Arrow would take for separators or for text."""
    if dialect.separator == BLANKS:
        return _BLANK_RUN.sub(lambda found: found[1] or b" ", _OUTER_BLANKS.sub(b"", data))
    if dialect.padded:
        separator = dialect.separator.encode()
        return re.sub(rb'("[^"]*")|\%b +' % separator, lambda found: found[1] or separator, data)
    return data


def _parse(data: bytes, dialect: Dialect, numeric: Collection[int], on_bad_row: Any = None) -> pa.Table:
    names = [str(column) for column in range(dialect.width)]
    types = dict.fromkeys(names, pa.string()) | {names[column]: pa.float64() for column in numeric}
    return pyarrow.csv.read_csv(
        pa.BufferReader(data or b"\n"),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, newlines_in_values=b'"' in data, invalid_row_handler=on_bad_row
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types, null_values=sorted(cells.MISSING), decimal_point=dialect.decimal
        ),
    )


def _as_text(data: bytes, dialect: Dialect, origin: str) -> pa.Table:
    """Every cell as it is written, without the blank rows."""
    data.decode()  # Arrow's own complaint does not say what to do
    misfits = []

    def on_bad_row(row: Any) -> str:
        if row.text.strip(f' \t"\x1a{dialect.separator}') and not (row.actual_columns == 1 and row.text[0] == "#"):
            misfits.append(row)
            return "error"
        return "skip"

    try:
        table = _parse(data, dialect, (), on_bad_row)
    except pa.ArrowInvalid:
        if not misfits:
            raise
        found, text = misfits[0].actual_columns, misfits[0].text[:80]
        raise ValueError(
            f"{origin}: the table has {dialect.width} columns, but this row has {found}: {text!r}"
        ) from None
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        blank &= cells.matches(cells.whole(column), r"^\s*$")
        if not blank.any():
            return table
    return table.filter(cells.from_numbers(~blank))


def _table(data: bytes, dialect: Dialect, numeric: Collection[int], origin: str) -> pa.Table:
    data = _tidy(data, dialect)
    if numeric:
        try:
            table = _parse(data, dialect, numeric)
        except pa.ArrowInvalid:
            pass  # the slow way reads more spellings, and names what it cannot read
        else:
            if _has_no_blank_row(table, numeric):
                return table
    return _as_text(data, dialect, origin)


def _has_no_blank_row(table: pa.Table, numeric: Collection[int]) -> bool:
    blank = np.ones(len(table), dtype=bool)
    for column in numeric:
        if (
            table.column(column).null_count == 0
            or not (blank := blank & cells.missing(cells.whole(table[column]))).any()
        ):
            return True
    return False


def _read(request: Request, file: File, dialect: Dialect, start: int, stop: int | None) -> Iterator[pa.Table]:
    with file.open() as stream:
        stream.seek(start) if stream.seekable() else stream.read(start)
        size = min(PART_BYTES, max(_CHUNK_BYTES, 8 * dialect.width * _CHUNK_LINES))
        while data := _lines(stream, size, stop):
            yield _table(data, dialect, request.numeric, file.name).select(request.columns)


def _count_rows(file: File, dialect: Dialect, start: int, stop: int) -> int:
    return sum(len(table) for table in _read(Request([0]), file, dialect, start, stop))


def _row_start(stream: IO[bytes], offset: int, dialect: Dialect) -> int | None:
    """The start of a row soon after `offset`, unless the lines there could be inside a quoted cell."""
    stream.seek(offset)
    stream.readline()
    lines = [stream.readline() for _ in range(_PROBED_LINES)]
    start = stream.tell() - sum(map(len, lines[_PROBED_LINES // 2 :]))
    if not all(lines) or any(line.count(b'"') % 2 for line in lines):
        return None
    rows = csv.reader(_tidy(b"".join(lines), dialect).decode("latin-1").split("\n"), delimiter=dialect.separator)
    try:
        widths = {len(row) for row in rows if row}
    except csv.Error:
        return None
    return start if widths == {dialect.width} else None


def _cuts(file: File, dialect: Dialect, start: int, rows: float) -> list[int]:
    count = int(max(8 * dialect.width * rows, file.size / 4) // PART_BYTES) + 1
    count = max(count, 4 if file.size > 4 * _CHUNK_BYTES else 1)
    with file.raw() as stream:
        found = {_row_start(stream, start + (file.size - start) * cut // count, dialect) for cut in range(1, count)}
    return [start, *sorted(cut for cut in found if cut is not None), file.size]


def from_delimited(file: File, expected: Collection[str]) -> Source:
    with file.open() as stream:
        head = _lines(stream, _HEAD_BYTES)
        head += b"".join(stream.readline() for _ in range(_HEAD_LINES - head.count(b"\n")))
        dialect = detect(head.decode("utf-8-sig"), expected, file.name)
        is_whole = not stream.read(1)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    for _ in range(dialect.lines_above):
        start = found.end() if (found := _LINE_END.search(head, start)) else len(head)
    lines = max(1, head.count(b"\n", start))
    rows = lines if is_whole else lines * file.size / (len(head) - start or 1)
    if file.decompressor():
        cuts, pieces = [], [Piece(_read, (file, dialect, start, None))]
        rows *= 1 if is_whole else 5
    else:
        cuts = _cuts(file, dialect, start, rows)
        pieces = [_piece(file, dialect, start, first, last) for first, last in pairwise(cuts)]
    if not head[start:].strip() and is_whole:
        pieces = [Piece(_read, (file, dialect, start, None), 0)]

    @cache
    def sampled() -> pa.Table:
        with file.open() as stream:
            data = head[start:]
            if file.size <= _CHUNK_BYTES:
                stream.read(len(head))
                data += _lines(stream, _CHUNK_BYTES)
            elif cuts:  # a file sorted by class shows other labels further down
                for share in (0.25, 0.5, 0.75, 0.97):
                    offset = max(stream.tell(), len(head), int(share * file.size))
                    if (found := _row_start(stream, offset, dialect)) is not None:
                        stream.seek(found)
                        data += _lines(stream, _HEAD_BYTES // 8)
            return _table(data, dialect, (), file.name)

    def sample(columns: list[int]) -> list[Any]:
        return list(sampled().select(columns).columns)

    notes = [f"{file.name}: the text above the table is skipped: {dialect.title[:60]!r}"] if dialect.title else []
    kinds = np.full(dialect.width, Kind.CELLS, dtype=np.int8)
    size, carried = int(rows * dialect.width), file.data is not None
    return Source(
        dialect.names, kinds, pieces, sample, size, file.name, carried, decimal=dialect.decimal, notes=tuple(notes)
    )


def _piece(file: File, dialect: Dialect, top: int, start: int, stop: int) -> Piece:
    if file.data is None:
        return Piece(_read, (file, dialect, start, stop), rows_before=partial(_count_rows, file, dialect, top, start))
    own = File(file.name, size=stop - start, data=file.data[start:stop])
    return Piece(_read, (own, dialect, 0, None))
