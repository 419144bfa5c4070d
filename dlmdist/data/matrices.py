"""Numeric matrices: NumPy, SciPy sparse, zarr and Dask arrays."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dlmdist.data.source import PART_BYTES, SAMPLE_ROWS, Piece, Source, Storage, block_dtype, numpy_storage, row_ranges


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array of rows by columns, but got shape {shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(len(X), -1) for one row an item"
        )
    if shape[1] == 0:
        raise ValueError(f"the table has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _layout(matrix: Any) -> tuple[np.ndarray, int, int]:
    """The storage of each column, the bytes of a row, and how many rows to sample."""
    check_shape(matrix.shape)
    if matrix.dtype.kind not in "biufc":
        raise TypeError(f"a stored array must hold numbers, but this one holds {matrix.dtype}; use a table for text")
    storage = np.full(matrix.shape[1], numpy_storage(matrix.dtype), dtype=np.int8)
    row_bytes = len(storage) * block_dtype(storage[0]).itemsize
    return storage, row_bytes, max(100, min(SAMPLE_ROWS, PART_BYTES // 8 // row_bytes))


def _as_matrix(rows: Any) -> Any:
    if np.ma.isMaskedArray(rows):
        return np.ma.filled(rows.astype(np.float64), np.nan)
    return rows.tocsr() if hasattr(rows, "tocsr") else np.asarray(rows)


def _load(columns: Any, numeric: Any, rows: Any) -> Iterator[Any]:
    yield _as_matrix(rows)


def from_array(matrix: Any, names: tuple[str, ...] | None = None) -> Source:
    """An array or a sparse matrix in memory."""
    check_shape(matrix.shape)
    storage, row_bytes, _ = _layout(matrix := _as_matrix(matrix))
    rows, is_dense = matrix.shape[0], isinstance(matrix, np.ndarray)
    ranges = row_ranges(rows, rows * row_bytes if is_dense else 12 * matrix.nnz)
    pieces = [Piece(_load, (matrix[start:stop],), stop - start) for start, stop in ranges]
    if not is_dense:
        storage[:] = Storage.FLOAT64
    size = matrix.size if is_dense else 3 * matrix.nnz // 2
    return Source(names, storage, pieces, lambda _: matrix[:SAMPLE_ROWS], size, in_memory=True, is_array=names is None)


def _load_rows(columns: Any, numeric: Any, stored: Any, start: int, stop: int) -> Iterator[np.ndarray]:
    yield np.asarray((stored() if callable(stored) else stored)[start:stop])


def from_stored(stored: Callable[[], Any] | Any, origin: str | None = None) -> Source:
    """An array, or a function that opens one, of which each worker reads its own rows."""
    matrix = stored() if callable(stored) else stored
    (storage, row_bytes, sampled), rows, chunk = _layout(matrix), matrix.shape[0], getattr(matrix, "chunks", (1,))[0]
    ranges = row_ranges(rows, rows * row_bytes, multiple=chunk if chunk * row_bytes <= 3 * PART_BYTES else 1)
    pieces = [Piece(_load_rows, (stored, start, stop), stop - start) for start, stop in ranges]
    return Source(None, storage, pieces, lambda _: matrix[:sampled], rows * len(storage), origin, is_array=True)


def from_zarr(array: Any, origin: str | None = None) -> Source:
    from zarr.storage import MemoryStore

    if not hasattr(array, "shape"):
        inside = ", ".join(sorted(array.array_keys())) or "none"
        raise ValueError(f"{origin or 'the input'} is a zarr group; give one of its arrays ({inside})")
    if isinstance(array.store, MemoryStore):  # each part would carry the whole store to its worker
        return from_array(array[...])
    return replace(from_stored(array, origin), may_change=True)


def from_dask_array(array: Any) -> Source:
    check_shape(array.shape)
    if np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    if np.ma.isMaskedArray(array._meta):
        array = array.astype(np.float64)
    (storage, row_bytes, sampled), is_known = _layout(array), not np.isnan(array.shape[0])
    is_coarse = is_known and max(array.chunks[0]) * row_bytes > 3 * PART_BYTES
    array = array.rechunk({0: max(1, PART_BYTES // row_bytes), 1: -1} if is_coarse else {1: -1})
    blocks = zip(array.to_delayed().ravel(), array.chunks[0], strict=True)
    pieces = [Piece(_load, (block,), rows if is_known else None) for block, rows in blocks]
    head = array[:sampled] if is_known else array.blocks[:4].map_blocks(lambda rows: rows[:sampled], meta=array._meta)
    return Source(
        None, storage, pieces, lambda _: _as_matrix(head.compute()), array.size if is_known else None, is_array=True
    )
