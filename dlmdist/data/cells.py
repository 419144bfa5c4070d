"""Arrow columns as numbers, categories and text.

`Array.to_numpy`, `pa.array` and `pa.scalar` all import pandas, which would double the time of a short command.
So values cross between Arrow and NumPy as buffers.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dlmdist.data.schema import category_code
from dlmdist.data.source import is_text

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_MISSING_NUMBERS = frozenset({marker.lower() for marker in MISSING} | {"none", ".", "-nan"})
BOOLEANS = {"true": "True", "false": "False"}
_FLAGS = BOOLEANS | {"1": "True", "0": "False", "1.0": "True", "0.0": "False"}
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


class CellError(Exception):
    """A value that cannot be used. Whoever catches it knows the column and the file."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def refuse(bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise CellError(int(bad.argmax()), problem)


def number_pattern(decimal: str) -> str:
    return rf"(?i)^[-+\x{{2212}}]?((\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def means_no_number(text: str) -> bool:
    return text.lower() in _MISSING_NUMBERS


def whole(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


@cache
def _dtype(type: pa.DataType) -> np.dtype:
    letter = "f" if pa.types.is_floating(type) else "i" if pa.types.is_signed_integer(type) else "u"
    return np.dtype(f"{letter}{type.byte_width}")


def view(array: pa.Array) -> np.ndarray:
    """A numeric or boolean array's values. Those that are null are arbitrary."""
    if pa.types.is_boolean(array.type):
        return view(array.cast(pa.uint8())).view(bool)
    dtype = _dtype(array.type)
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize if array else 0)


def from_numbers(values: np.ndarray) -> pa.Array:
    """Numbers as an Arrow array, with NaN for missing."""
    values = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("="))
    if values.dtype.kind == "b":
        return from_numbers(values.view(np.uint8)).cast(pa.bool_())
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def from_texts(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def missing(array: pa.Array) -> np.ndarray:
    return view(array.is_null(nan_is_null=True))


def plain(column: Any) -> pa.Array:
    """One array, without dictionary encoding."""
    array = whole(column)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if array.type != pa.string() and is_text(array.type) else array


def concatenate(arrays: Sequence[pa.Array]) -> pa.Array:
    """Arrays of different types become text."""
    if len(arrays) == 1:
        return arrays[0]
    if len({array.type for array in arrays}) > 1:
        arrays = [array.cast(pa.large_string()) for array in arrays]
    return pa.concat_arrays(arrays)


def trimmed(column: Any) -> pa.Array:
    return pc.utf8_trim_whitespace(plain(column).cast(pa.large_string()))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return view(pc.match_substring_regex(texts, pattern)) & ~missing(texts)


def numbers(column: Any, decimal: str = ".") -> np.ndarray:
    """The column in a NumPy type that holds it, with NaN where it is missing."""
    array = whole(column)
    type = array.type
    if pa.types.is_floating(type) or pa.types.is_integer(type) or pa.types.is_boolean(type):
        return np.where(missing(array), np.nan, view(array)) if array.null_count else view(array)
    if pa.types.is_duration(type):
        return numbers(array.cast(pa.int64())) / _TICKS_PER_SECOND[type.unit]
    if pa.types.is_dictionary(type):
        return numbers(plain(array), decimal)
    if pa.types.is_nested(type):
        raise CellError(0, f"holds values of type {type}, but should hold numbers")
    return _parse(trimmed(array), decimal)


def _parse(texts: pa.Array, decimal: str) -> np.ndarray:
    found = matches(texts, number_pattern(decimal))
    values = np.full(len(texts), np.nan)
    digits = pc.replace_substring(texts.filter(from_numbers(found)), "\u2212", "-")
    values[found] = view(pc.replace_substring(digits, decimal, ".").cast(pa.float64()))
    words, codes = distinct(texts.filter(from_numbers(~found)))
    stray = np.array([*(not means_no_number(word) for word in words), False])[codes]
    if stray.any():
        first = stray.argmax()
        raise CellError(
            int(np.flatnonzero(~found)[first]),
            f"should hold numbers, but holds {words[codes[first]][:60]!r}; "
            f"write a plain number such as 1234{decimal}5, leave the cell empty, or --ignore the column",
        )
    return values


def distinct(column: Any) -> tuple[list[str], np.ndarray]:
    """The column's texts, and each row's position among them, or -1 where it is null."""
    array = whole(column)
    if not pa.types.is_dictionary(array.type):
        if pa.types.is_null(array.type):
            return [], np.full(len(array), -1)
        if pa.types.is_floating(array.type):  # whole numbers become floats in pandas when one is missing
            found, codes = np.unique(numbers(array), return_inverse=True)
            texts = [str(int(value)) if float(value).is_integer() else str(value) for value in found]
            return texts, np.where(missing(array), -1, codes)
        array = (array if array.type == pa.string() else array.cast(pa.large_string())).dictionary_encode()
        texts, positions = array.dictionary.to_pylist(), None
    else:
        texts, positions = distinct(array.dictionary)
    codes = view(array.indices)
    if array.null_count:
        codes = np.where(missing(array.indices), -1, codes.astype(np.int64))
    return texts, codes if positions is None else np.append(positions, -1)[codes]


def tidy(text: str) -> str:
    """Without what nobody sees: outer blanks, the kind of a space, and how an accent is encoded."""
    return normalize("NFC", text.strip()).replace("\xa0", " ")


def categories(column: Any, seen: dict[float, str], *, boolean: bool) -> np.ndarray:
    """The column as category codes, whose texts are added to `seen`."""
    texts, positions = distinct(column)
    spellings = _FLAGS if boolean else BOOLEANS
    codes = np.full(len(texts) + 1, np.nan)
    for position, text in enumerate(map(tidy, texts)):
        if text not in MISSING:
            text = spellings.get(text.lower()) or text
            codes[position] = code = category_code(text)
            seen[code] = text
    return codes[positions]


def row_names(column: Any) -> np.ndarray:
    texts, positions = distinct(column)
    return np.array([*texts, ""], dtype=object)[positions]
