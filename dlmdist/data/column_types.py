"""What a column holds, judged from a sample of its values.

In a table sorted by class, a column that only numbers or names the rows predicts the training labels, and nothing else.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dlmdist.data import cells, dates
from dlmdist.data.blocks import Block, Table, join, mix
from dlmdist.data.numbers import formatted_number, means_no_number, numbers, plain_numbers, plain_pattern
from dlmdist.data.source import Source, Storage, columns_of, compute_each

FEW_ROWS = 20
"""Below this, values alone do not show that a column numbers, names or orders the rows."""
_STRAY_WORDS = 3
"""Up to so many different words among numbers are mistakes."""
_FEW_NUMBERS = 10
"""Up to so many different numbers may be levels."""

_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")
IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|identifier)|id[\W_].*|index|idx|level_0|#|no\.?|nr\.?|name|key|obs"
    r"|(row|sample|case|record|serial|subject|patient)[\W_]?(code)?[\W_]?(s|id|number|num|nbr|no\.?|names?)?)"
    rf"|.*[a-z](Id|ID)|{_INDEX.pattern}"
)
_PARTS = 8
"""So many parts, from across the table, are read."""


class ColumnType(NamedTuple):
    name: Literal["number", "category", "boolean", "digits", "mixture", "date", "names", "counter", "index", "empty"]
    """`digits` are stored as text, and a `mixture` has too many words among its numbers for them to be mistakes."""
    unit: str | None = None
    """For numbers that are not written plainly, their unit or currency, which may be empty."""
    is_sorted: bool = False


def column_type(source: Source, column: int, storage: Storage, sample: pa.Array, *, keep: bool) -> ColumnType:
    """With `keep`, the column is not examined for row names and numbers."""
    name = source.names[column] if source.names and not keep else ""
    if storage in (Storage.DATE, Storage.BOOLEAN):
        return ColumnType("date" if storage == Storage.DATE else "boolean")
    if column in source.index and not keep:
        return ColumnType("index")
    found, is_filled = ColumnType("number"), sample.null_count < len(sample)
    values = plain_numbers(sample, source.decimal) if storage == Storage.UNTYPED and is_filled else None
    if values is None and storage > Storage.FLOAT64:
        sample = cells.trimmed(sample)
        found = _of_text(name, storage, sample, source.decimal, keep)
    if keep or found.name != "number":
        return found
    try:
        values = numbers(sample, source.decimal, found.unit) if values is None else values
    except cells.CellError:  # reading the column will name the cell and its row
        return found
    values = values[np.isfinite(values)].astype(np.float64, copy=False)
    if found.unit is None and len(values) and values[0].is_integer() and (values == np.floor(values)).all():
        if IDENTIFIER.fullmatch(name) and _is_identifier(name, len(np.unique(values)), len(values)):
            return ColumnType("index")
        if _numbers_rows(values, source.is_array, is_leading=column == 0 and not source.names and not source.is_array):
            return ColumnType("counter")
    return ColumnType("number", found.unit, is_sorted(values))


def is_sorted(values: np.ndarray) -> bool:
    """Whether they nearly always rise, or fall, both from row to row and over a third of the rows."""
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    if len(values) < FEW_ROWS or abs(rises - falls) < max(0.8 * (rises + falls), _FEW_NUMBERS):
        return False
    third = len(values) // 3
    return bool(np.mean(np.sign(rises - falls) * (values[third:] - values[:-third]) > 0) >= 0.9)


def _is_identifier(name: str, distinct: int, rows: int) -> bool:
    return bool(_INDEX.fullmatch(name) or (IDENTIFIER.fullmatch(name) and distinct > max(2, rows / 2)))


def _numbers_rows(values: np.ndarray, is_array: bool, *, is_leading: bool) -> bool:
    """For whole numbers. `is_leading` is for the first column of a table without a header."""
    rows = len(values)
    if rows < FEW_ROWS or np.ptp(values) + 1 < rows / 6:  # so narrow a range fails every test below
        return False
    steps, distinct = np.diff(values), len(np.unique(values))
    if (steps > 0).all() or (steps < 0).all():  # with uneven steps, a table may be sorted by a measurement
        return is_array or is_leading or bool(np.mean(steps == np.median(steps)) >= 0.9)
    restarts = np.mean(steps == 1) >= 0.9 and distinct > max(31, rows / 6)
    # Measurements over so narrow a range would repeat: a dozen equal pairs are expected.
    is_shuffled = distinct == rows and rows * rows / 2 > 12 * (np.ptp(values) + 1)
    return bool(restarts or is_shuffled or (is_leading and distinct >= 0.9 * rows and values.min() >= 10_000))


def are_digits(texts: pa.Array) -> bool:
    return bool((cells.matches(texts, r"^-?\d+$") | cells.missing(texts)).all())


def text_counts(texts: pa.Array) -> Counter[str]:
    """How often each text occurs, without the markers of a missing value."""
    found, codes = cells.distinct(texts)
    counts = np.bincount(codes[codes >= 0], minlength=len(found)).tolist()
    return Counter({text: count for text, count in zip(found, counts, strict=True) if text not in cells.MISSING})


def _of_text(name: str, storage: Storage, texts: pa.Array, decimal: str | None, keep: bool) -> ColumnType:
    counts = text_counts(texts)
    if not counts:
        return ColumnType("empty")
    if {text.lower() for text in counts} <= cells.BOOLEANS.keys():
        return ColumnType("boolean")
    if _is_identifier(name, len(counts), counts.total()):
        return ColumnType("index")
    found = ColumnType("category") if storage == Storage.CATEGORY else _by_spelling(counts, decimal)
    if found.name == "number" and storage == Storage.TEXT and are_digits(texts):
        found = ColumnType("digits")
    names_rows = counts.total() >= FEW_ROWS and len(counts) >= 0.9 * counts.total()
    return ColumnType("names") if names_rows and not keep and found.name not in ("number", "date") else found


def _by_spelling(counts: Counter[str], decimal: str | None) -> ColumnType:
    if not re.search(r"\d", "".join(counts)):  # the usual case, which needs none of the patterns below
        return ColumnType("category")
    different, rows = cells.from_texts(counts), counts.total()
    if np.array(list(counts.values()))[cells.matches(different, dates.DATE)].sum() >= 0.9 * rows:
        return ColumnType("date")
    is_plain = cells.matches(different, plain_pattern(decimal)).tolist()
    plain = {text for text, is_number in zip(counts, is_plain, strict=True) if is_number}
    others = {text for text in counts if text not in plain and not means_no_number(text)}
    # A number with the wrong decimal mark is no word either. Reading the column will refuse it.
    units = {text: read[1] for text in others if (read := formatted_number(text, ".") or formatted_number(text, ","))}
    unit, marked = Counter(filter(None, units.values())).most_common(1)[0] if any(units.values()) else ("", 0)
    unit = unit if marked >= 0.9 * sum(map(bool, units.values())) and 2 * marked >= len(plain) + len(units) else ""
    is_varied = len(plain) + len(units) > _FEW_NUMBERS
    if unit.isalpha() and not is_varied and not any(" " in text for text in units):  # levels such as 3G and 4G
        unit = ""
    formatted = {text for text, own in units.items() if own in ("", unit) or not own.isalpha()}
    numeric, words = (sum(counts[text] for text in texts) for texts in (plain | formatted, others - formatted))
    if numeric <= words and not is_varied:
        return ColumnType("category")
    if len(others - formatted) > _STRAY_WORDS or not (is_varied or words <= max(1, 0.02 * rows)):
        return ColumnType("mixture")
    is_clear = formatted and (plain or any(formatted_number(text, decimal) for text in formatted))
    return ColumnType("number", unit if is_clear else None)


def sorted_with_runs(table: Table, features: list[int]) -> dict[int, float]:
    """Those of the features by which the table is sorted, with their least values, if its classes come in runs."""
    parts = [table.parts[at] for at in np.unique(np.linspace(0, len(table.parts) - 1, _PARTS).astype(int))]
    rows = join(compute_each(_narrow, [(features, part.read, *part.sources) for part in parts]))
    found, classes = rows.distinct_labels()
    if found.dtype.kind in "iuf" and len(found) > FEW_ROWS:  # a quantity
        classes = classes > np.median(classes)
    scrambled, least = mix(np.arange(1, len(rows) + 1, dtype=np.uint64)), {}
    for feature, values in zip(features, rows.features.T.astype(float), strict=True):
        # Rows with equal values are shuffled: if they are sorted by class, that says nothing of the column.
        if is_sorted(values[~np.isnan(values)]) and _come_in_runs(classes[np.lexsort((scrambled, values))]):
            least[feature] = float(np.nanmin(values))
    return least


def _narrow(features: list[int], read: Callable[..., Iterator[Block]], *sources: Any) -> Block:
    return join([replace(rows, features=np.stack(columns_of(rows.features, features), 1)) for rows in read(*sources)])


def _come_in_runs(classes: np.ndarray) -> bool:
    """Whether the class changes from row to row far less often than in a shuffled table."""
    chance = 1 - np.square(np.bincount(classes) / len(classes)).sum()
    changes, expected = np.count_nonzero(np.diff(classes)), chance * len(classes)
    return bool(expected - changes > max(0.2 * expected, 3.5 * np.sqrt(expected * min(chance, 1 - chance))))
