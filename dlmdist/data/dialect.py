"""How a delimited text file is laid out, judged from its start."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from dlmdist.data.cells import MISSING
from dlmdist.data.matching import folded
from dlmdist.data.numbers import formatted_number, means_no_number

BLANKS = " "
"""The separator that stands for any run of spaces and tabs."""

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)
_RECORDS = 200
_TITLE_ROWS = 20
_JUDGED_COLUMNS = 500
_ENOUGH_ROWS = 10
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf")
_COMMA_DECIMAL = re.compile(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?")
_ESCAPED_QUOTE = re.compile(rb'\\"[^",;\t|\r\n]')
_TOTAL = re.compile(rb'(?i)[\s",;|]*((?:grand |sub)?totals?|sum):?"?[\s,;|]')

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))

Record = tuple[list[str], int]
"""The cells of a row, and the number of lines up to its end."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str | None
    """None if no number shows it."""
    width: int
    names: tuple[str, ...] | None
    lines_above: int
    """The lines before the first row of data."""
    header: bytes
    """The header's line, unless it could also be a row."""
    notes: tuple[str, ...]
    padded: bool = False
    """Whether blanks come between a separator and a quoted cell."""


def detect(head: bytes, expected: Collection[str], markers: Collection[str]) -> Dialect:
    """`expected` holds names that would show a row to be the header, and `markers` those of a missing value."""
    text = with_doubled_quotes(head).decode("utf-8-sig")
    options = {separator: _records(text, separator) for separator in _SEPARATORS}
    separator = max(options, key=lambda separator: _fit(options[separator], separator))
    if not (records := options[separator]):
        raise ValueError("it has no rows")
    width, rows = _usual_width(records), [row for row, _ in records]
    expected = {folded(name) for name in expected if not _NUMBER.fullmatch(name)}
    top = _top(rows, width, expected)
    header = rows[top] if _is_header(rows[top:], width, expected) else None
    if header is None and top and (header := _commented_header(rows[top - 1], width)):
        top -= 1
    first, line = top if header is None else top + 1, ""
    notes = [f"the text above the table is skipped: {separator.join(filter(None, rows[0]))[:60]!r}"] if top else []
    if header and width > 1 and not all(_NUMBER.fullmatch(name) for name in header if name):
        line = next(islice(io.StringIO(text, newline=""), records[top][1] - 1, None)).rstrip("\r\n")
    if header and _holds_units(rows[first:], markers):
        units = separator.join(rows[first])[:60]
        notes.append(f"the row below the header seems to hold units, and is skipped: {units!r}")
        first += 1
    names = None if header is None else _names(header, rows[first:], width)
    lines_above = records[first - 1][1] if first else 0
    return Dialect(separator, _decimal(rows[first:], separator), width, names, lines_above, line.encode(), tuple(notes))


def with_doubled_quotes(data: bytes) -> bytes:
    """Spark and MySQL write a quote inside a cell after a backslash."""
    return data.replace(b'\\"', b'""') if b"\\" in data and _ESCAPED_QUOTE.search(data) else data


def stray_quote(data: bytes, dialect: Dialect) -> int | None:
    """The line of a quote that joins lines into one cell, if it is not properly closed or they all look like rows."""
    lines = io.StringIO(data.decode("latin-1"), newline="").readlines()
    reader, first = csv.reader(lines, delimiter=dialect.separator, strict=True), 0
    while first < len(lines):
        try:
            next(reader)
            widths = {line.count(dialect.separator) + 1 for line in lines[first : reader.line_num]}
            is_stray = dialect.width > 1 and widths == {dialect.width}
        except csv.Error:
            is_stray = True
        if is_stray and reader.line_num > first + 1:
            return first + 1
        first = reader.line_num
    return None


def check_last_row(data: bytes) -> None:
    above, _, last = data.rstrip(b'\r\n \t",;|').rpartition(b"\n")
    if above and (found := _TOTAL.match(last)) and found[1] not in above and re.search(rb"\d", last):
        raise ValueError(f"the last row, {found[1].decode()!r}, seems to hold totals; delete it")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or formatted_number(cell, ".") or formatted_number(cell, ","))


def _columns(rows: list[list[str]]) -> Iterator[tuple[str, ...]]:
    return islice(zip(*(row for row in rows if len(row) == len(rows[0])), strict=True), _JUDGED_COLUMNS)


def _holds_units(rows: list[list[str]], markers: Collection[str]) -> bool:
    """Whether the first row has words above numbers, and nothing that occurs below it."""
    columns = _columns(rows[:_TITLE_ROWS])
    filled = [(cell, below) for cell, *below in columns if not means_no_number(cell) and cell not in markers]
    if len(rows) < _ENOUGH_ROWS or any(_is_number(cell) or cell in below for cell, below in filled):
        return False
    if not filled:  # a dash says that a column has no unit
        return "-" in rows[0]
    return any(2 * sum(map(_is_number, below)) > len(below) for _, below in filled)


def _top(rows: list[list[str]], width: int, expected: Collection[str]) -> int:
    """The row where the table starts, below any title."""
    top = next((at for at, row in enumerate(rows) if not _is_title(row, width, expected)), 0)
    for at, row in enumerate(rows[top : top + _TITLE_ROWS], top):
        if len(row) == width and any(map(_NUMBER.fullmatch, row)):
            break
        if len(row) >= width - 1 and _names_in(row, expected):
            return at
    return top


def _names(header: list[str], below: list[list[str]], width: int) -> tuple[str, ...]:
    if len(header) == width - 1:
        # Some programs end each row with a separator, and R leaves the row names without a heading.
        if all(row[-1] == "" for row in below):
            header = [*header, ""]
        elif len({row[0] for row in below}) == len(below) and not any(re.match(r"-?\d*\.\d", row[0]) for row in below):
            header = ["", *header]
    if len(header) < width or any(header[width:]):
        raise ValueError(f"the header has {len(header)} columns, but most rows have {width}")
    return tuple(name or f"Unnamed: {position}" for position, name in enumerate(header[:width]))


def _records(text: str, separator: str) -> list[Record]:
    lines = iter(io.StringIO(text, newline=""))
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = islice((row for row in reader if any(map(str.strip, row))), _RECORDS)
    return [([cell.strip() for cell in row], reader.line_num) for row in rows]


def _usual_width(records: list[Record]) -> int:
    counts = Counter(len(row) for row, _ in reversed(records))
    return counts.most_common(1)[0][0]


def _fit(records: list[Record], separator: str) -> float:
    """The best separator gives rows of one length, and leaves the fewest cells with another separator inside."""
    if not records:
        return -1
    width = _usual_width(records)
    if width == 1:
        return 0.3 if separator == ";" else 0.2
    rows = [row for row, _ in records[len(records) // 2 :]]
    if len(records[0][0]) == 1 and all(_COMMA_DECIMAL.fullmatch(separator.join(row)) for row in rows):
        return 0  # one column of numbers with decimal commas
    if separator == BLANKS and len(records[0][0]) == 1 and not any(map(_NUMBER.fullmatch, rows[0])):
        return 0  # one column of text
    regular = sum(len(row) == width for row in rows) / len(rows)
    some = [cell for row in rows[:20] for cell in row[:_JUDGED_COLUMNS]]
    clean = sum(bool(_NUMBER.fullmatch(cell)) or not re.search(r"[\t;,|]", cell) for cell in some) / len(some)
    return regular * (0.6 + 0.4 * clean) * (0.9 if separator == BLANKS else 1)


def _names_in(row: list[str], expected: Collection[str]) -> bool:
    return any(folded(cell) in expected for cell in row)


def _is_title(row: list[str], width: int, expected: Collection[str]) -> bool:
    is_comment = row[0].startswith("#") and len(row) != width
    if is_comment or (row[0].startswith("# ") and not _names_in(row[:1], expected)):
        return True
    filled = [cell for cell in row if cell]
    if _NUMBER.fullmatch(filled[0]) or (len(row) >= width - 1 and _names_in(row, expected)):
        return False
    if len(row) == width:  # a spreadsheet pads its titles with empty cells
        return 2 * len(filled) < width and filled == row[: len(filled)] and not any(map(_NUMBER.fullmatch, filled))
    return len(filled) == 1 or 2 * len(filled) <= width


def _commented_header(row: list[str], width: int) -> list[str] | None:
    """The header as `numpy.savetxt` writes it."""
    names = row[1:] if row[0] == "#" else [row[0].lstrip("# "), *row[1:]]
    return names if row[0].startswith("#") and len(names) == width and all(names) else None


def _is_header(rows: list[list[str]], width: int, expected: Collection[str]) -> bool:
    if _names_in(rows[0], expected):
        return True
    first, *below = (row[:_JUDGED_COLUMNS] + row[_JUDGED_COLUMNS:][-1:] for row in rows if len(row) == len(rows[0]))
    numbers = [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in first if _NUMBER.fullmatch(cell)]
    if not below:
        return not numbers and (bool(expected) or len(rows[0]) != width)
    over_numbers, recurring, new = [], 0, 0
    for cell, column in zip(first, zip(*below, strict=True), strict=True):
        present = [value for value in column if value not in MISSING]
        is_word = not _is_number(cell) and not means_no_number(cell)
        if 2 * sum(map(_is_number, present)) > len(present):
            over_numbers.append(is_word)
        elif is_word:
            recurring += cell in present
            new += cell not in present and len(present) >= max(_ENOUGH_ROWS, 2 * len(set(present)))
    if len(numbers) >= 2 and len(below) >= _ENOUGH_ROWS and all(left < right for left, right in pairwise(numbers)):
        # Numbers can be names too: the wavelengths of a spectrum, or pandas' 0, 1, 2.
        is_spectrum = len(numbers) >= 5 and (new or any(over_numbers))
        if is_spectrum or (numbers == list(range(len(numbers))) and _is_unlike(first, below)):
            return True
    are_numbered = len(numbers) >= 2 and numbers == list(range(1, len(numbers) + 1))
    if new >= 2 and not recurring and (are_numbered or len(set(first)) < len(first)):  # as in "probe,1,call,2,call"
        return True
    if over_numbers:
        return 2 * sum(over_numbers) > len(over_numbers) or (any(over_numbers) and not numbers)
    return not numbers and not recurring and bool(new or expected)


def _is_unlike(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row 0, 1, 2, ... would be a strange row of data."""
    if not all(cell.isdigit() or not cell for cell in first[:-1]):
        return False
    are_fractions = all(sum("." in row[column] for row in below) > 0.7 * len(below) for column in (0, 1))
    return len(first) >= 6 or first[0] == "" or are_fractions


def _decimal(rows: list[list[str]], separator: str) -> str | None:
    """Alone, numbers such as 1,234 show nothing, but between semicolons their commas are taken for decimal marks."""
    marked = [cell for row in rows for cell in row[:_JUDGED_COLUMNS] if 1 in (cell.count(","), cell.count("."))]
    marked = marked[:: len(marked) // 2000 + 1]
    readings = Counter((bool(formatted_number(cell, ",")), bool(formatted_number(cell, "."))) for cell in marked)
    if readings[True, False] or readings[False, True]:
        return "," if readings[True, False] > readings[False, True] else "."
    for column in _columns(rows) if readings[True, True] else ():
        grouped = [found[1] for cell in column if (found := re.fullmatch(r"\D*\d+([.,])\d{3}\D*", cell))]
        if len(grouped) >= _ENOUGH_ROWS and any(re.fullmatch(r"\D*\d{3}\D*", cell) for cell in column):
            return "," if grouped[0] == "." else "."  # beside 950, 1.200 has a thousands separator
    unclear = [cell for cell in marked if _NUMBER.fullmatch(cell)]
    return "." if any("." in cell for cell in unclear) else "," if unclear and separator == ";" else None
