"""Labels, groups and weights, from a column of the table or given beside it."""

import sys
import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
lazy import pandas as pd
lazy from dask import delayed
lazy from sklearn.exceptions import DataConversionWarning

from dlmdist.data import cells
from dlmdist.data.blocks import mix
from dlmdist.data.cells import CellError, refuse
from dlmdist.data.numbers import numbers, plain_pattern
from dlmdist.data.objects import to_arrow

LabelType = Literal["given", "text", "words", "numbers", "booleans"]
"""How to read a label column: in its own type, as exact text, or by parsing the cells of a text file."""

_KEYWORDS = {"labels": "y", "groups": "groups", "weights": "sample_weight"}
_MISSING = "has a missing label (empty or NaN); give the row a label or remove it"
_WHOLE_NUMBER = r"^[-+]?\d{1,18}([.,]0*)?$"
_UNNAMED_ROWS = np.uint64(0x8F1BBCDCCA62C1D6)
"""Keeps the groups of rows without an id apart from groups whose names are small numbers."""


def label_type_of_cells(sample: pa.Array, decimal: str | None) -> LabelType:
    """How to read the labels of a text file, of which these are some."""
    texts = cells.trimmed(sample).unique()
    numeric = cells.matches(texts, plain_pattern(decimal))
    words = {text for text in cells.select(texts, ~numeric).to_pylist() if text} - cells.MISSING
    if words and not numeric.any() and {word.lower() for word in words} <= cells.BOOLEANS.keys():
        return "booleans"
    is_measurement = len(words) <= 3 and cells.matches(texts, r"^-?\d+[.,]\d+$").sum() > 20
    return "words" if (words or cells.matches(texts, r"^(0\d|-?\d{19,}$)").any()) and not is_measurement else "numbers"


def from_column(column: Any, type: LabelType, decimal: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Which rows have a label, and `Block.labels` and `Block.label_names` for those rows."""
    array = cells.whole(column)
    stored = cells.value_type(array)
    if type == "numbers" or (type == "given" and not (cells.is_text(stored) or pa.types.is_temporal(stored))):
        values = numbers(array, decimal)
        refuse(np.isinf(values), "holds infinity, which is not a label")
        is_present = ~np.isnan(values)
        if type == "given" and cells.is_number(stored):
            return is_present, values if is_present.all() else numbers(cells.select(array, is_present)), None
        if (is_long := np.abs(values.astype(float)) >= 2.0**53).any() and not np.any(values[is_present] % 1):
            texts = cells.trimmed(array)  # float64 would merge them
            refuse(is_long & ~cells.matches(texts, _WHOLE_NUMBER), "holds {}, which is too long for a label", texts)
            return is_present, _whole_numbers(cells.select(texts, is_present)), None
        values = values[is_present]
        return is_present, values if np.any(values % 1) else values.astype(np.int64), None
    texts, codes = cells.distinct(array)
    if type in ("words", "booleans"):
        spellings: dict[str, int] = {}
        merged = [spellings.setdefault(cells.tidy(text), len(spellings)) for text in texts]
        texts, codes = list(spellings), np.array([*merged, -1], dtype=np.int32)[codes]
    absent = {""} if type in ("given", "text") else cells.MISSING
    is_present = np.array([*(text not in absent for text in texts), False])[codes]
    if type != "booleans":
        return is_present, codes[is_present], np.array(texts, dtype=object)
    truths = np.array([*(cells.BOOLEANS.get(text.lower(), "") for text in texts), ""])[codes]
    refuse(is_present & (truths == ""), "should hold true or false, but holds {}", array)
    return is_present, truths[is_present] == "True", None


def _whole_numbers(texts: pa.Array) -> np.ndarray:
    return cells.view(pc.replace_substring_regex(texts, r"^\+|[.,].*", "").cast(pa.int64()))


def _from_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "biuf":
        refuse(np.isnan(values), _MISSING)
        refuse(np.isinf(values), "holds infinity, which is not a label")
        return values, None
    if values.dtype.kind in "mM":
        raise TypeError("Unknown label type: the labels are dates or durations; convert them to text or numbers")
    codes, names = pd.factorize(values.astype(str) if values.dtype.kind == "S" else values.astype(object, copy=False))
    refuse(codes < 0, _MISSING)
    if all(isinstance(name, str) for name in names):
        refuse((names == "")[codes], _MISSING)
        return codes, names.astype(values.dtype if values.dtype.kind == "U" else object)
    if not all(isinstance(name, int | float | np.number | np.bool_) for name in names):
        types = ", ".join(sorted({type(name).__name__ for name in names}))
        raise TypeError(f"Unknown label type: the labels must be all text or all numbers, but are of type {types}")
    if (joined := np.array(names.tolist())).dtype == object:  # too long for any type of NumPy
        raise TypeError("Unknown label type: the labels are numbers of over 18 digits; convert them to text")
    return _from_values(joined[codes])


def group_hashes(column: Any, positions: np.ndarray | None = None) -> np.ndarray:
    """A hash of each row's group, in which 7, 7.0 and "7" agree.

    A missing value is an error, unless the rows' `positions` are given: such a row is then a group of its own.
    """
    array = cells.whole(column)
    if pa.types.is_integer(array.type):
        hashes, is_missing = mix(cells.view(array).astype(np.uint64)), cells.missing(array)
    else:
        found, codes = cells.distinct(array)
        texts = [cells.tidy(text) for text in found]
        keys = np.array([*(xxhash.xxh3_64_intdigest(text.encode()) for text in texts), 0], dtype=np.uint64)
        is_whole = cells.matches(spelt := cells.from_texts(texts), _WHOLE_NUMBER)
        keys[:-1][is_whole] = _whole_numbers(cells.select(spelt, is_whole)).astype(np.uint64)
        hashes, is_missing = mix(keys)[codes], np.array([*(text in cells.MISSING for text in texts), True])[codes]
    if positions is None:
        refuse(is_missing, "has a missing group; give every row a group")
    else:
        hashes[is_missing] = mix(positions[is_missing].astype(np.uint64) ^ _UNNAMED_ROWS)
    return hashes


def checked_weights(column: Any, decimal: str | None = None) -> np.ndarray:
    weights = numbers(column, decimal).astype(np.float64)
    refuse(np.isnan(weights), "has a missing weight (NaN); give every row a weight")
    refuse(np.isinf(weights), "has an infinite weight")
    refuse(weights < 0, "has a negative weight")
    return weights


def one_dimensional(labels: Any, role: str = "labels") -> Any:
    """Labels, groups or weights given beside the table, as a NumPy array or, if not in memory, as a Dask array."""
    package = type(labels).__module__.partition(".")[0]
    if hasattr(labels, "to_dask_array"):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that text becomes objects
            labels = labels.optimize().to_dask_array(lengths=True)  # optimising may merge small partitions
    elif package == "zarr":
        import dask.array

        labels = dask.array.from_zarr(labels)
    elif package == "dask":
        labels = labels.copy().compute_chunk_sizes() if np.isnan(labels.shape).any() else labels
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(labels):
        raise TypeError("Unknown label type: y is a sparse matrix, but must have one label for each row")
    else:
        given, labels = labels, np.asarray(labels)
        if labels.dtype.kind == "U" and isinstance(given, list | tuple) and set(map(type, given)) - {str, np.str_}:
            labels = np.asarray(given, dtype=object)  # NumPy would turn NaN into the class "nan"
    if role == "labels" and labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. It is read as one label for each row."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{_KEYWORDS[role]} should be a 1d array, one value a row, but has shape {labels.shape}")
    return labels


def are_text(labels: Any) -> bool:
    if labels.dtype.kind != "O":
        return labels.dtype.kind in "UST"
    return any(isinstance(label, str) for label in np.asarray(labels[:1]))


def cut(beside: dict[str, Any], sizes: Sequence[int]) -> list[Any]:
    """For each part, its share of the labels, groups and weights, as fields of a block. It may be delayed."""
    ranges = list(pairwise(accumulate(sizes, initial=0)))
    for role, values in beside.items():
        if len(values) != sum(sizes):
            counts = f"{sum(sizes)} rows and {len(values)} {role}"
            raise ValueError(f"Found input variables with inconsistent numbers of samples: {counts}")
    if all(isinstance(values, np.ndarray) for values in beside.values()):
        fields = _as_fields(0, **beside)
        return [
            {name: values if name == "label_names" else values[start:stop] for name, values in fields.items()}
            for start, stop in ranges
        ]
    chunks = {
        role: [values[start:stop] for start, stop in ranges]
        if isinstance(values, np.ndarray)
        else values.rechunk((tuple(sizes),)).to_delayed()
        for role, values in beside.items()
    }
    return [
        delayed(_as_fields)(start, **{role: chunks[role][part] for role in beside})
        for part, (start, _) in enumerate(ranges)
    ]


def _as_fields(start: int, **beside: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for role, values in beside.items():
        try:
            if role == "labels":
                fields["labels"], fields["label_names"] = _from_values(np.asarray(values))
            else:
                fields[role] = (group_hashes if role == "groups" else checked_weights)(to_arrow(np.asarray(values)))
        except CellError as error:
            raise ValueError(f"row {start + error.row + 1} of {_KEYWORDS[role]} {error.problem}") from None
    return fields
