"""Cells as numbers, written plainly or with a unit, a currency or thousands separators."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dlmdist.data import cells

NO_NUMBER = {marker.lower() for marker in cells.MISSING} | {
    *("none", "-nan", "n.a.", r"\n", ".", "..", "-", "--", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#na"),
}
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SETTINGS = "; or name it with --missing, or the column with --categorical or --ignore"
_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR"


def means_no_number(text: str) -> bool:
    return text.lower() in NO_NUMBER


def plain_pattern(decimal: str | None) -> str:
    mark = f"[{decimal or '.'}]"
    return rf"(?i)^[-+\x{{2212}}]?((\d+{mark}?\d*|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$"


@cache
def _formatted_pattern(decimal: str) -> re.Pattern[str]:
    separator = r"[.\s'\u2019]" if decimal == "," else r"[,\s'\u2019]"
    whole = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|\d+|(?=[{decimal}]\d)"
    return re.compile(
        rf"([-+\u2212(]?)({_CURRENCY}|)\s?([-\u2212]?)({whole})(?:[{decimal}](\d*))?([eE][-+]?\d+|)"
        rf"\s?((?:[%‰°$€£¥₹]|[^\W\d_])(?:[/°%]|[^\W\d_]){{0,11}}|)([-)]?)"
    )


def formatted_number(text: str, decimal: str | None) -> tuple[float, str] | None:
    """The number in a cell such as "$1,675.91" or "95 kg", and its unit. Without a known mark, "1,675" is unclear."""
    if not (found := _formatted_pattern(decimal or ".").fullmatch(text)):
        return None
    sign, currency, minus, whole, fraction, exponent, unit, end = found.groups()
    is_unclear = decimal is None and whole.count(",") == 1 and fraction is None and currency in ("", "€")
    if is_unclear or (sign == "(") != (end == ")"):
        return None
    value = float(f"0{''.join(filter(str.isdecimal, whole))}.{fraction or 0}{exponent}")
    return -value if sign.strip("+") or minus or end else value, currency + unit


def numbers(column: Any, decimal: str | None = None, unit: str | None = None) -> np.ndarray:
    """The column in a NumPy type that holds it, with NaN where it is missing. Cells may carry the column's `unit`."""
    if isinstance(column, np.ndarray):
        return column
    array = cells.plain(column)
    if (typed := plain_numbers(array, decimal)) is not None:
        return typed
    if pa.types.is_decimal(array.type):  # by way of text, it is rounded as in a CSV file
        return numbers(array.cast(pa.string()))
    if pa.types.is_duration(array.type):
        return numbers(array.cast(pa.int64())) / _TICKS_PER_SECOND[array.type.unit]
    if pa.types.is_nested(array.type):
        raise cells.CellError(0, f"holds values of type {array.type}, but should hold numbers")
    texts, decimal = cells.trimmed(array), decimal or (None if unit is None else ".")
    is_plain = cells.matches(texts, plain_pattern(decimal))
    words, codes = cells.distinct(cells.select(texts, ~is_plain))
    read = [(np.nan, "") if means_no_number(word) else formatted_number(word, decimal) for word in words]
    values, is_stray = np.empty(len(texts)), np.zeros(len(texts), bool)
    is_stray[~is_plain] = np.array([*(not cell or cell[1] not in ("", unit) for cell in read), False])[codes]
    advice = f"write a plain number such as 1234{decimal or '.'}5, or leave the cell empty"
    cells.refuse(
        is_stray, f"should hold numbers{f' in {unit}' if unit else ''}, but holds {{}}; {advice}", texts, _SETTINGS
    )
    values[~is_plain] = np.array([*(cell[0] for cell in read if cell), np.nan])[codes]
    values[is_plain] = plain_numbers(pc.replace_substring(cells.select(texts, is_plain), "\u2212", "-"), decimal)
    return values


def plain_numbers(array: pa.Array, decimal: str | None) -> np.ndarray | None:
    """The quick way: None unless every cell is null or a number that Arrow can read."""
    if cells.is_number(array.type):
        return np.where(cells.missing(array), np.nan, cells.view(array)) if array.null_count else cells.view(array)
    if not cells.is_text(array.type):
        return None
    with suppress(pa.ArrowInvalid):
        if decimal == ",":  # a point must then fail
            array = pc.replace_substring(pc.replace_substring(array, ".", "!"), ",", ".")
        return plain_numbers(array.cast(pa.float64()), None)
    return None
