"""Each row's group and weight, from a column of the table or from values given beside it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from dlmdist.data import cells
from dlmdist.data.cells import refuse
from dlmdist.data.digest import mix

_WHOLE_NUMBER = r"^-?\d{1,18}(\.0*)?$"
_UNNAMED_ROWS = np.uint64(0x8F1BBCDCCA62C1D6)
"""Keeps the groups of rows without an id apart from groups whose names are small numbers."""


def group_hashes(column: Any, start: int | None = None) -> np.ndarray:
    """A hash of each row's group, in which 7, 7.0 and "7" agree.

    A missing value is an error, unless `start` gives the first row's position: such a row is then a group of its own.
    """
    array = cells.whole(column)
    if pa.types.is_integer(array.type):
        hashes, is_missing = mix(cells.view(array).astype(np.uint64)), cells.missing(array)
    else:
        found, codes = cells.distinct(array)
        texts = [cells.tidy(text) for text in found]
        keys = np.array([*(xxhash.xxh3_64_intdigest(text.encode()) for text in texts), 0], dtype=np.uint64)
        spelt = cells.from_texts(texts)
        is_whole = cells.matches(spelt, _WHOLE_NUMBER)
        digits = pc.replace_substring_regex(spelt.filter(cells.from_numbers(is_whole)), r"\..*", "")
        keys[:-1][is_whole] = cells.view(digits.cast(pa.int64())).astype(np.uint64)
        hashes, is_missing = mix(keys)[codes], np.array([*(text in cells.MISSING for text in texts), True])[codes]
    if start is None:
        refuse(is_missing, "has a missing group; give every row a group")
    else:
        hashes[is_missing] = mix((np.flatnonzero(is_missing) + start).astype(np.uint64) ^ _UNNAMED_ROWS)
    return hashes


def checked_weights(column: Any, decimal: str = ".") -> np.ndarray:
    weights = cells.numbers(column, decimal).astype(np.float64)
    refuse(np.isnan(weights), "has a missing weight (NaN); give every row a weight")
    refuse(np.isinf(weights), "has an infinite weight")
    refuse(weights < 0, "has a negative weight")
    return weights
