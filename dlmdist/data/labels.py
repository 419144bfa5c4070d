"""Labels, from a column of the table or given beside it."""

import sys
import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from dlmdist.data import cells
from dlmdist.data.cells import CellError, refuse
from dlmdist.data.frames import from_vector
from dlmdist.data.row_values import checked_weights, group_hashes
from dlmdist.data.source import is_text

Labels = tuple[np.ndarray, np.ndarray | None]
"""`Block.labels` and `Block.label_names`."""
Reading = Literal["given", "text", "words", "numbers", "booleans"]
"""How to read a label column: in its own type, as exact text, or by parsing the cells of a text file."""

_KEYWORDS = {"labels": "y", "groups": "groups", "weights": "sample_weight"}
_MISSING = "has a missing label (empty, NaN or a marker such as NA); give the row a label or remove it"


def reading_of_cells(sample: pa.Array, decimal: str) -> Reading:
    """How to read the labels of a text file, of which these are some."""
    texts = cells.trimmed(sample).unique()
    numeric = cells.matches(texts, cells.number_pattern(decimal))
    words = {text for text in texts.filter(cells.from_numbers(~numeric)).to_pylist() if text} - cells.MISSING
    if words and not numeric.any() and {word.lower() for word in words} <= cells.BOOLEANS.keys():
        return "booleans"
    is_measurement = len(words) <= 3 and cells.matches(texts, rf"^-?\d+[{decimal}]\d+$").sum() > 20
    return "words" if (words or cells.matches(texts, r"^0\d").any()) and not is_measurement else "numbers"


def from_column(column: Any, reading: Reading, decimal: str = ".") -> Labels:
    array = cells.whole(column)
    if reading == "numbers":
        values = _checked(cells.numbers(array, decimal))
        is_whole = np.all(np.abs(values) < 2.0**53) and np.array_equal(values, np.floor(values))
        return (values.astype(np.int64) if is_whole else values), None
    refuse(cells.missing(array), _MISSING)
    type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if reading == "given" and not (is_text(type) or pa.types.is_temporal(type)):
        return _checked(cells.numbers(array)), None
    texts, codes = cells.distinct(array)
    if reading in ("words", "booleans"):
        spellings: dict[str, int] = {}
        merged = [spellings.setdefault(cells.tidy(text), len(spellings)) for text in texts]
        texts, codes = list(spellings), np.array([*merged, -1], dtype=np.int32)[codes]
    absent = {""} if reading in ("given", "text") else cells.MISSING
    refuse(np.array([*(text in absent for text in texts), True])[codes], _MISSING)
    if reading != "booleans":
        return codes, np.array(texts, dtype=object)
    is_other = np.array([text.lower() not in cells.BOOLEANS for text in texts], dtype=bool)
    refuse(is_other[codes], "should hold true or false, but holds something else")
    return np.array([text.lower() == "true" for text in texts], dtype=bool)[codes], None


def _checked(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        refuse(np.isnan(values), _MISSING)
        refuse(np.isinf(values), "holds infinity, which is not a label")
    return values


def from_values(values: np.ndarray) -> Labels:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "biuf":
        return _checked(values), None
    if values.dtype.kind in "mM":
        raise TypeError("Unknown label type: the labels are dates or durations; convert them to text or numbers")
    import pandas as pd

    codes, names = pd.factorize(values.astype(str) if values.dtype.kind == "S" else values.astype(object, copy=False))
    refuse(codes < 0, _MISSING)
    if all(isinstance(name, str) for name in names):
        refuse((names == "")[codes], _MISSING)
        return codes, names.astype(values.dtype if values.dtype.kind == "U" else object)
    if not all(isinstance(name, int | float | np.number | np.bool_) for name in names):
        types = ", ".join(sorted({type(name).__name__ for name in names}))
        raise TypeError(f"Unknown label type: the labels must be all text or all numbers, but are of type {types}")
    return _checked(np.array(names.tolist())[codes]), None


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
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. It is read as one label for each row."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"{_KEYWORDS[role]} should be a 1d array with one value for each row, but has shape {labels.shape}"
        )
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
    from dask import delayed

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
                fields["labels"], fields["label_names"] = from_values(np.asarray(values))
            else:
                fields[role] = (group_hashes if role == "groups" else checked_weights)(from_vector(np.asarray(values)))
        except CellError as error:
            raise ValueError(f"row {start + error.row + 1} of {_KEYWORDS[role]} {error.problem}") from None
    return fields
