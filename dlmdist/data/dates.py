"""Dates as seconds on the wall clock, and the hour, weekday and month that follow from them."""

import re
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from dlmdist.data import cells
from dlmdist.data.categories import category_codes
from dlmdist.data.numbers import means_no_number, numbers
from dlmdist.data.schema import MONTHS, WEEKDAYS, DateColumn

_MONTH_NUMBERS = {month[:3].lower(): str(number) for number, month in enumerate(MONTHS, 1)}
_MONTH = rf"(?:{'|'.join(_MONTH_NUMBERS)})[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"(?P<H>\d\d?):(?P<M>[0-5]\d)(?::(?P<S>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|[-+]\d\d:?\d*)?"
DATE = rf"(?i)^(?P<day>{_DAY})?(?:(?:^|[t, ]+){_CLOCK})?$"
_ORDERS = {r"^(1[3-9]|[23]\d)[-/.]\d": True, r"^\d\d?[-/.](1[3-9]|[23]\d)[-/.]": False, r"^\d\d?\.\d": True}
UNORDERED = r"^\d\d?[-/.]\d"
"""Matches dates that may start with the day or with the month."""


def is_day_first(column: Any) -> bool | None:
    """Whether the day comes before the month, as 31/12/2020 or dots between the numbers show. None if nothing does."""
    texts = cells.trimmed(column)
    return next((answer for pattern, answer in _ORDERS.items() if cells.matches(texts, pattern).any()), None)


def in_own_order(column: DateColumn, sample: pa.Array | None) -> DateColumn:
    """The column with the order of day and month that the sample shows, if it shows one."""
    day_first = None if sample is None else is_day_first(sample)
    return column if day_first is None else structs.replace(column, day_first=day_first)


def _days(text: str, day_first: bool | None) -> float:
    """Since 1970. NaN stands for a date that does not exist, and infinity for one that is ambiguous."""
    first, second, year = re.findall(r"\d+|[a-z]+", text.lower()) or ("1970", "1", "1")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, year
    elif first.isalpha() or second.isalpha():
        month, day = (_MONTH_NUMBERS[first[:3]], second) if first.isalpha() else (_MONTH_NUMBERS[second[:3]], first)
    elif day_first is None and int(first) != int(second):
        return np.inf
    else:
        month, day = (second, first) if day_first else (first, second)
    century = 0 if len(year) > 2 else 1900 if int(year) >= 69 else 2000
    try:
        return (date(century + int(year), int(month), int(day)) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan


def seconds(column: Any, day_first: bool | None) -> np.ndarray:
    """Since 1970-01-01 00:00, and NaN where missing. A time without a date falls on that day."""
    array = cells.plain(column)
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        local = pc.local_timestamp(array) if getattr(array.type, "tz", None) else array
        return numbers(local.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) / 1e6
    texts = cells.trimmed(array)
    days, *clock, half = pc.extract_regex(texts, DATE).flatten()
    hours, minutes, rest = (numbers(pc.utf8_lpad(pc.replace_substring(part, ",", "."), 1, "0")) for part in clock)
    hours = np.where(cells.matches(half, "."), hours % 12 + 12 * cells.matches(half, "(?i)p"), hours)
    found, codes = cells.distinct(days)
    values = np.array([*(_days(text, day_first) for text in found), np.nan])[codes] * 86_400
    cells.refuse(np.isinf(values), "holds {}, in which day and month could be swapped; write it as 2020-12-31", texts)
    values[cells.matches(texts, "^$")] = np.nan
    is_stray = np.isnan(values)
    words, codes = cells.distinct(cells.select(texts, is_stray))
    is_stray[is_stray] = ~np.array([*map(means_no_number, words), True])[codes]
    cells.refuse(is_stray, "should hold dates, but holds {}; write it as 2020-12-31", texts)
    return np.asarray(values + 3600 * hours + 60 * minutes + rest)


def parts(times: np.ndarray, categories: dict[float, str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hour, weekday and month of each time. The names of the last two are added to `categories`."""
    is_known, moments = ~np.isnan(times), np.floor(np.nan_to_num(times)).astype(np.int64)
    weekdays = (moments // 86_400 + 3) % 7  # 1970 began on a Thursday
    months = moments.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    return (
        np.where(is_known, moments // 3600 % 24, np.nan),
        category_codes([*WEEKDAYS, None], np.where(is_known, weekdays, -1), categories),
        category_codes([*MONTHS, None], np.where(is_known, months, -1), categories),
    )
