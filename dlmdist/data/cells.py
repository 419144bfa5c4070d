"""Columns of cells, between Arrow and NumPy.

`Array.to_numpy`, `pa.array` and `pa.scalar` all import pandas, which would double the time of a short command.
So values cross between Arrow and NumPy as buffers.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
BOOLEANS = {"true": "True", "false": "False"}
_OTHER_TEXT = (pa.StringViewArray, pa.BinaryArray, pa.LargeBinaryArray)


class CellError(Exception):
    """A value that cannot be used. Whoever catches it knows the column and the file."""

    def __init__(self, row: int, problem: str, training_advice: str = "") -> None:
        self.row, self.problem, self.training_advice = row, problem, training_advice


def refuse(bad: np.ndarray, problem: str, shown: pa.Array | None = None, training_advice: str = "") -> None:
    """Raises for the first bad row. Its cell in `shown` takes the place of {} in the problem."""
    if bad.any():
        row = int(bad.argmax())
        problem = problem if shown is None else problem.replace("{}", repr(str(shown[row])[:60]))
        raise CellError(row, problem, training_advice)


@cache
def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


@cache
def is_number(type: pa.DataType) -> bool:
    return bool(pa.types.is_floating(type) or pa.types.is_integer(type) or pa.types.is_boolean(type))


def value_type(array: pa.Array) -> pa.DataType:
    return array.type.value_type if pa.types.is_dictionary(array.type) else array.type


@cache
def numpy_type(type: pa.DataType) -> np.dtype:
    letter = "f" if pa.types.is_floating(type) else "i" if pa.types.is_signed_integer(type) else "u"
    return np.dtype(f"{letter}{type.byte_width}")


def view(array: pa.Array) -> np.ndarray:
    """A numeric or boolean array's values. Those that are null are arbitrary."""
    if isinstance(array, pa.BooleanArray):
        return view(array.cast(pa.uint8())).view(bool)
    dtype = numpy_type(array.type)
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize if array else 0)


def whole(column: Any) -> pa.Array:
    """One Arrow array, from a chunked one or from NumPy numbers."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind == "b":
        return whole(column.view(np.uint8)).cast(pa.bool_())
    values = np.ascontiguousarray(column, dtype=column.dtype.newbyteorder("="))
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
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if isinstance(array, _OTHER_TEXT) else array


def select(column: Any, mask: np.ndarray) -> pa.Array:
    return whole(column).filter(whole(mask))


def trimmed(column: Any) -> pa.Array:
    return pc.utf8_trim_whitespace(plain(column).cast(pa.large_string()))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return view(pc.match_substring_regex(texts, pattern)) & ~missing(texts)


def without(column: Any, markers: Sequence[str]) -> Any:
    """The column with nulls in place of the user's markers. A marker that is a number matches however it is written."""
    if not markers:
        return column
    array = plain(column)
    numbers = [float(marker) for marker in markers if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", marker)]
    if is_number(array.type):
        is_marked = np.isin(view(array), np.array(numbers, np.result_type(view(array), np.float32)))
    else:
        spelt = [repr(number).rstrip("0").replace(".", "[.,]").replace("+", r"\+") + "0*" for number in numbers]
        spelt += [str(int(number)) for number in numbers if number.is_integer()]
        is_marked = matches(trimmed(array), f"^({'|'.join([*map(re.escape, markers), *spelt])})$")
    return pc.if_else(whole(is_marked), pa.nulls(len(array), array.type), array)


def distinct(column: Any) -> tuple[list[str], np.ndarray]:
    """The column's texts, and each row's position among them, or -1 where it is null."""
    array = whole(column)
    if pa.types.is_dictionary(array.type):
        texts, positions = distinct(array.dictionary)
    elif pa.types.is_floating(array.type):  # whole numbers become floats in pandas when one is missing
        found, codes = np.unique(np.where(missing(array), 0, view(array)), return_inverse=True)
        texts = [str(int(value)) if float(value).is_integer() else str(value) for value in found]
        return texts, np.where(missing(array), -1, codes)
    else:
        array = (array if array.type == pa.string() else array.cast(pa.large_string())).dictionary_encode()
        texts, positions = array.dictionary.to_pylist(), None
    codes = view(array.indices)
    if array.null_count:
        codes = np.where(missing(array.indices), -1, codes.astype(np.int64))
    return texts, codes if positions is None else np.append(positions, -1)[codes]


def tidy(text: str) -> str:
    """Without what nobody sees: outer blanks, the kind of a space, and how an accent is encoded."""
    return normalize("NFC", text.strip()).replace("\xa0", " ")
