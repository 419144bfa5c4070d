"""How a delimited text file is laid out, judged from its start."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, pairwise

from dlmdist.data.cells import MISSING, means_no_number
from dlmdist.data.matching import folded

BLANKS = " "
"""The separator that stands for any run of spaces and tabs."""

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)
_RECORDS = 200
_TITLE_ROWS = 20
_JUDGED_COLUMNS = 500
_ENOUGH_ROWS = 10
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf")
_COMMA_DECIMAL = re.compile(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?")
_POINT_DECIMAL = re.compile(r"[-+\u2212]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")

Record = tuple[list[str], int]
"""The cells of a row, and the number of lines up to its end."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str
    width: int
    names: tuple[str, ...] | None
    lines_above: int
    """The lines before the first row of data."""
    title: str | None
    padded: bool
    """Whether blanks come between a separator and a quoted cell."""


def detect(text: str, expected: Collection[str], origin: str) -> Dialect:
    """`expected` holds names that would show a row to be the header."""
    options = {separator: _records(text, separator) for separator in _SEPARATORS}
    separator = max(options, key=lambda separator: _fit(options[separator], separator))
    if not (records := options[separator]):
        raise ValueError(f"{origin} has no rows")
    width, rows = _usual_width(records), [row for row, _ in records]
    expected = {folded(name) for name in expected if not _NUMBER.fullmatch(name)}
    top = _top(rows, width, expected)
    header = rows[top] if _is_header(rows[top:], width, expected) else None
    if header is None and top and (header := _commented_header(rows[top - 1], width)):
        top -= 1
    first = top if header is None else top + 1
    return Dialect(
        separator,
        _decimal(rows[first:], separator),
        width,
        names=None if header is None else _names(header, rows[first:], width, origin),
        lines_above=records[first - 1][1] if first else 0,
        title=separator.join(filter(None, rows[0])) if top else None,
        padded=separator != BLANKS and f'{separator} "' in text,
    )


def _top(rows: list[list[str]], width: int, expected: Collection[str]) -> int:
    """The row where the table starts, below any title."""
    top = next((at for at, row in enumerate(rows) if not _is_title(row, width, expected)), 0)
    for at, row in enumerate(rows[top : top + _TITLE_ROWS], top):
        if len(row) == width and any(map(_NUMBER.fullmatch, row)):
            break
        if len(row) >= width - 1 and _names_in(row, expected):
            return at
    return top


def _names(header: list[str], below: list[list[str]], width: int, origin: str) -> tuple[str, ...]:
    if len(header) == width - 1:
        # Some programs end each row with a separator, and R leaves the row names without a heading.
        if all(row[-1] == "" for row in below):
            header = [*header, ""]
        elif len({row[0] for row in below}) == len(below) and not any(_POINT_DECIMAL.match(row[0]) for row in below):
            header = ["", *header]
    if len(header) < width or any(header[width:]):
        raise ValueError(f"{origin}: the header has {len(header)} columns, but most rows have {width}")
    return tuple(name or f"Unnamed: {position}" for position, name in enumerate(header[:width]))


def _records(text: str, separator: str) -> list[Record]:
    lines = iter(io.StringIO(text, newline=""))
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = []
    try:
        for row in islice((row for row in reader if any(map(str.strip, row))), _RECORDS):
            records.append(([cell.strip() for cell in row], reader.line_num))
    except csv.Error:  # with the wrong separator, a long line is one cell that is too large
        return []
    return records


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
        is_word = not _NUMBER.fullmatch(cell) and not means_no_number(cell)
        if 2 * sum(bool(_NUMBER.fullmatch(value)) for value in present) > len(present):
            over_numbers.append(is_word)
        elif is_word:
            recurring += cell in present
            new += cell not in present and len(present) >= max(_ENOUGH_ROWS, 2 * len(set(present)))
    if len(numbers) >= 2 and len(below) >= _ENOUGH_ROWS and all(left < right for left, right in pairwise(numbers)):
        # Numbers can be names too: the wavelengths of a spectrum, or pandas' 0, 1, 2.
        is_spectrum = len(numbers) >= 5 and (new or any(over_numbers))
        if is_spectrum or (numbers == list(range(len(numbers))) and _is_unlike(first, below)):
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


def _decimal(rows: list[list[str]], separator: str) -> str:
    cells = [cell for row in rows for cell in row[:_JUDGED_COLUMNS]]
    commas = [cell for cell in cells if "," in cell and _COMMA_DECIMAL.fullmatch(cell)]
    if not commas:
        return "."
    points = [cell for cell in cells if "." in cell and _POINT_DECIMAL.fullmatch(cell)]
    sure_commas, sure_points = (sum(not _THOUSANDS.fullmatch(cell) for cell in some) for some in (commas, points))
    if sure_commas or sure_points:
        return "," if sure_commas > sure_points else "."
    return "," if separator == ";" and not points else "."
