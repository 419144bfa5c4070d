"""Numeric matrices: NumPy, SciPy sparse, zarr and Dask arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dlmdist.data import cells
from dlmdist.data.source import DTYPES, PART_BYTES, SAMPLE_ROWS, Piece, Request, Source, numpy_kind, row_ranges


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array of rows by columns, but got shape {shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(len(X), -1) for one row an item"
        )
    if shape[1] == 0:
        raise ValueError(f"the table has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _kinds(matrix: Any) -> np.ndarray:
    check_shape(matrix.shape)
    if matrix.dtype.kind not in "biufc":
        raise TypeError(f"a stored array must hold numbers, but this one holds {matrix.dtype}; use a table for text")
    return np.full(matrix.shape[1], numpy_kind(matrix.dtype), dtype=np.int8)


def _row_bytes(matrix: Any) -> int:
    return int(matrix.shape[1] * DTYPES[numpy_kind(matrix.dtype)].itemsize)


def _sample_rows(matrix: Any) -> int:
    return max(100, min(SAMPLE_ROWS, PART_BYTES // 8 // _row_bytes(matrix)))


def _sample(head: Callable[[], Any], columns: list[int]) -> list[pa.Array]:
    rows = _as_matrix(None, head())[:, columns]
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return [cells.from_numbers(column) for column in rows.T.astype(np.float64)]


def _as_matrix(request: Request | None, rows: Any) -> Any:
    if np.ma.isMaskedArray(rows):
        return np.ma.filled(rows.astype(np.float64), np.nan)
    return rows.tocsr() if hasattr(rows, "tocsr") else np.asarray(rows)


def from_array(matrix: Any, names: tuple[str, ...] | None = None) -> Source:
    """An array or a sparse matrix in memory."""
    kinds = _kinds(matrix)
    matrix = _as_matrix(None, matrix)
    rows, dense = matrix.shape[0], isinstance(matrix, np.ndarray)
    ranges = row_ranges(rows, rows * _row_bytes(matrix) if dense else 12 * matrix.nnz)
    pieces = [Piece(_as_matrix, (matrix[start:stop],), stop - start) for start, stop in ranges]
    sample = partial(_sample, lambda: matrix[:SAMPLE_ROWS])
    if not dense:
        kinds[:] = numpy_kind(np.dtype(np.float64))
    size = matrix.size if dense else 3 * matrix.nnz // 2
    return Source(names, kinds, pieces, sample, size, in_memory=True, is_matrix=True, bare=names is None)


def _read_rows(request: Request | None, opener: Callable[[], Any], start: int, stop: int) -> np.ndarray:
    return np.asarray(opener()[start:stop])


def _itself(value: Any) -> Any:
    return value


def from_stored(opener: Callable[[], Any], origin: str | None = None) -> Source:
    """An array of which each worker reads its own rows."""
    matrix = opener()
    kinds, rows = _kinds(matrix), matrix.shape[0]
    chunk = getattr(matrix, "chunks", (1,))[0]
    multiple = chunk if chunk * _row_bytes(matrix) <= 3 * PART_BYTES else 1
    ranges = row_ranges(rows, rows * _row_bytes(matrix), multiple=multiple)
    pieces = [Piece(_read_rows, (opener, start, stop), stop - start) for start, stop in ranges]
    sample = partial(_sample, lambda: matrix[: _sample_rows(matrix)])
    return Source(None, kinds, pieces, sample, rows * len(kinds), origin, is_matrix=True, bare=True)


def from_zarr(array: Any, origin: str | None = None) -> Source:
    from zarr.storage import MemoryStore

    if not hasattr(array, "shape"):
        inside = ", ".join(sorted(array.array_keys())) or "none"
        raise ValueError(f"{origin or 'the input'} is a zarr group; give one of its arrays ({inside})")
    if isinstance(array.store, MemoryStore):  # each part would carry the whole store to its worker
        return from_array(array[...])
    return from_stored(partial(_itself, array), origin)


def from_dask_array(array: Any) -> Source:
    if array.ndim == 2 and np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    if np.ma.isMaskedArray(array._meta):
        array = array.astype(np.float64)
    kinds, known = _kinds(array), not np.isnan(array.shape[0])
    chunks = {1: -1}
    if known and max(array.chunks[0]) * _row_bytes(array) > 3 * PART_BYTES:
        chunks[0] = max(1, PART_BYTES // _row_bytes(array))
    array = array.rechunk(chunks)
    blocks = zip(array.to_delayed().ravel(), array.chunks[0], strict=True)
    pieces = [Piece(_as_matrix, (block,), rows if known else None) for block, rows in blocks]

    def head() -> Any:
        wanted = _sample_rows(array)
        if known:
            return array[:wanted].compute()
        return array.blocks[:4].map_blocks(lambda block: block[:wanted], meta=array._meta).compute()

    return Source(None, kinds, pieces, partial(_sample, head), array.size if known else None, is_matrix=True, bare=True)
