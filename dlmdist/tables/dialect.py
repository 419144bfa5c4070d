"""How a delimited text file is laid out, judged from its start."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, pairwise

from dlmdist.tables.cells import MISSING, means_no_number
from dlmdist.tables.matching import folded

BLANKS = " "
"""The separator that stands for any run of spaces and tabs."""

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)
_RECORDS = 200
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
    records = options[separator]
    if not records:
        raise ValueError(f"{origin} has no rows")
    width = _usual_width(records)
    expected = {folded(name) for name in expected if not _NUMBER.fullmatch(name)}
    top = next((at for at, (row, _) in enumerate(records) if not _is_title(row, width, expected)), 0)
    for at, (row, _) in enumerate(records[top : top + 20], top):  # above a known header, all is title
        if any(_NUMBER.fullmatch(cell) for cell in row) and len(row) == width:
            break
        if len(row) >= width - 1 and _names_in(row, expected):
            top = at
            break
    rows = [row for row, _ in records[top:]]
    if top and (commented := _commented_header(records[top - 1][0], width)) and not _is_header(rows, expected):
        top, rows = top - 1, [commented, *rows]
    names = None
    if _is_header(rows, expected) or (len(rows[0]) == width - 1 and not any(map(_NUMBER.fullmatch, rows[0]))):
        header = rows.pop(0)
        if (
            len(header) == width - 1
        ):  # R leaves the row names without a heading; other programs end rows with a separator
            header = [*header, ""] if all(row[-1] == "" for row in rows) else ["", *header]
        header = _fitted(header, width, origin)
        names = tuple(name or f"Unnamed: {position}" for position, name in enumerate(header))
    above = records[top][1] if names else records[top - 1][1] if top else 0
    title = separator.join(filter(None, records[0][0])) if top else None
    padded = separator != BLANKS and f'{separator} "' in text
    return Dialect(separator, _decimal(rows, separator, origin), width, names, above, title, padded)


def _fitted(header: list[str], width: int, origin: str) -> list[str]:
    if len(header) < width or any(header[width:]):
        raise ValueError(f"{origin}: the header has {len(header)} columns, but most rows have {width}")
    return header[:width]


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


def _fit(records: list[Record], separator: str) -> tuple[float, ...]:
    """The best separator gives rows of one length; among those, it leaves the fewest cells with another inside."""
    if not records:
        return (-1,)
    width = _usual_width(records)
    if width == 1:
        return (0.5, separator == ";")
    rows = [row for row, _ in records[len(records) // 2 :]]
    regular = sum(len(row) == width for row in rows) / len(rows)
    if separator == "," and all(_COMMA_DECIMAL.fullmatch(",".join(row)) for row in rows) and len(records[0][0]) == 1:
        return (0,)  # one column of numbers with decimal commas
    some = [cell for row in rows[:20] for cell in row[:200]]
    clean = sum(bool(_NUMBER.fullmatch(cell)) or not re.search(r"[\t;,|]", cell) for cell in some) / len(some)
    return (regular * (0.6 + 0.4 * clean) * (0.9 if separator == BLANKS else 1),)


def _names_in(row: list[str], expected: Collection[str]) -> bool:
    return any(folded(cell) in expected for cell in row)


def _is_title(row: list[str], width: int, expected: Collection[str]) -> bool:
    if row[0].startswith("#") and (len(row) != width or (row[0][1:2] == " " and not _names_in(row[:1], expected))):
        return not row[0].startswith("#N/A")
    filled = [cell for cell in row if cell]
    if _NUMBER.fullmatch(filled[0]) or (_names_in(row, expected) and len(row) >= width - 1):
        return False
    return (len(filled) == 1 and width > 1 + (len(row) == 1 and " " not in row[0])) or (
        len(filled) <= (width - 1) // 2 and (len(row) != width or not any(map(_NUMBER.fullmatch, filled)))
    )


def _commented_header(row: list[str], width: int) -> list[str] | None:
    """The header as `numpy.savetxt` writes it."""
    names = row[1:] if row[0] == "#" else [row[0].lstrip("# "), *row[1:]]
    return names if row[0].startswith("#") and len(names) == width and all(names) else None


def _is_header(rows: list[list[str]], expected: Collection[str]) -> bool:
    first, below = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    if _names_in(first, expected):
        return True
    numbers = [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in first if _NUMBER.fullmatch(cell)]
    if not below:
        return not numbers
    over_numbers, recurring, new = [], 0, 0
    for cell, column in zip(first[:500] + first[500:][-1:], _edge_columns(below), strict=True):
        present = [value for value in column if value not in MISSING]
        is_word = not _NUMBER.fullmatch(cell) and not means_no_number(cell)
        if 2 * sum(bool(_NUMBER.fullmatch(value)) for value in present) > len(present):
            over_numbers.append(is_word)
        elif is_word:
            recurring += cell in present
            new += cell not in present and 2 * len(set(present)) <= len(present)
    if len(numbers) >= 2 and len(below) >= 10 and all(left < right for left, right in pairwise(numbers)):
        # Numbers can be names too: pandas' 0, 1, 2, or the wavelengths of a spectrum.
        is_default = numbers == list(range(len(numbers))) and all(cell.isdigit() or not cell for cell in first[:-1])
        if (len(numbers) >= 5 and (new or any(over_numbers))) or (is_default and _is_unlike(first, below)):
            return True
    if over_numbers:
        return 2 * sum(over_numbers) > len(over_numbers) or (any(over_numbers) and not numbers)
    return not recurring and not numbers


def _edge_columns(rows: list[list[str]]) -> list[tuple[str, ...]]:
    return list(zip(*(row[:500] + row[500:][-1:] for row in rows), strict=True))


def _is_unlike(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row 0, 1, 2, ... would be a strange row of data."""
    has_fractions = any("." in cell for row in below for cell in row[:-1])
    return len(first) >= 6 or first[0] == "" or (has_fractions and len(first) >= 3)


def _decimal(rows: list[list[str]], separator: str, origin: str) -> str:
    cells = [cell for row in rows for cell in row[:500]]
    commas = [cell for cell in cells if "," in cell and _COMMA_DECIMAL.fullmatch(cell)]
    if not commas:
        return "."
    points = [cell for cell in cells if "." in cell and _POINT_DECIMAL.fullmatch(cell)]
    sure_commas, sure_points = (sum(not _THOUSANDS.fullmatch(cell) for cell in some) for some in (commas, points))
    if sure_commas or sure_points:
        return "," if sure_commas > sure_points else "."
    return "," if separator == ";" and not points else "."
