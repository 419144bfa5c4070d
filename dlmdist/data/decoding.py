"""From what a reader loads to a block. This runs on the workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dlmdist.data import cells
from dlmdist.data.blocks import Block
from dlmdist.data.cells import CellError
from dlmdist.data.labels import Reading, from_column
from dlmdist.data.row_values import checked_weights, group_hashes
from dlmdist.data.source import Batch, Request

Given = dict[str, Any]
"""Fields of a block."""

_STRIP_COLUMNS = 256
_TILE_BYTES = 128 << 10


@dataclass(frozen=True)
class Layout:
    """Which of a source's columns go where."""

    features: np.ndarray
    label: int | None
    id: int | None
    dtype: np.dtype
    categorical: frozenset[int]
    boolean: frozenset[int]
    blank: tuple[int, ...]
    reading: Reading
    decimal: str
    refused: Callable[[np.ndarray], np.ndarray] | None
    """Marks the values that are errors."""
    names: tuple[str, ...] | None
    prefix: str
    is_matrix: bool
    groups: int | None = None
    weights: int | None = None
    ids_are_groups: bool = False

    def others(self) -> list[int]:
        return [column for column in (self.label, self.id, self.groups, self.weights) if column is not None]

    def request(self) -> Request:
        features, textual = self.features.tolist(), self.categorical.union(self.blank)
        numeric = [column for feature, column in enumerate(features) if feature not in textual]
        if self.reading == "numbers" and self.label is not None and self.label not in (self.id, self.groups):
            numeric.append(self.label)
        return Request([*features, *self.others()], numeric, len(features))


@dataclass(frozen=True)
class Decoder:
    """`Part.read` and `Part.read_labels` for one piece."""

    layout: Layout
    load: Callable[..., Any]
    rows: int | None
    rows_before: Callable[[], int] | int | str
    """Where the piece starts, or else what to call it."""
    position: int = 0
    """The first row's position in the whole table, where ids are groups."""

    def read(self, given: Given, *arguments: Any) -> Iterator[Block]:
        """`given` holds the labels, groups and weights that came beside the table."""
        start = 0
        for block in self._blocks(arguments):
            for name, values in given.items():
                setattr(block, name, values if name == "label_names" else values[start : start + len(block)])
            start += len(block)
            yield block

    def read_labels(self, given: Given, *arguments: Any) -> Iterator[Block]:
        layout = self.layout
        narrow = replace(layout, features=layout.features[:0], id=layout.id if layout.ids_are_groups else None)
        if "labels" in given and not narrow.others():
            return iter([Block(np.empty((len(given["labels"]), 0)), **given)])
        return (replace(self, layout=narrow) if narrow.others() and not layout.is_matrix else self).read(
            given, *arguments
        )

    @contextmanager
    def _naming(self, column: Callable[[], int], start: int = 0) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            before, row, names = self.rows_before, start + error.row + 1, self.layout.names
            place = (
                f"{row} of {before}" if isinstance(before, str) else row + (before() if callable(before) else before)
            )
            title = repr(names[column()]) if names else column() + 1
            raise ValueError(f"{self.layout.prefix}row {place}, column {title} {error.problem}") from None

    def _blocks(self, arguments: Sequence[Any]) -> Iterator[Block]:
        if self.layout.is_matrix:
            yield self._from_matrix(self.load(None, *arguments))
            return
        request, start = self.layout.request(), 0
        for table in self.load(request, *arguments):
            if table.num_rows:
                yield (
                    self._from_batch(table, start)
                    if isinstance(table, Batch)
                    else self._from_columns(table.columns, start)
                )
            start += table.num_rows
        if self.rows not in (None, start):
            raise ValueError(f"{self.layout.prefix}the rows changed while they were being read")
        if start == 0:
            yield self._from_columns([pa.nulls(0, pa.uint8())] * len(request.columns), 0)

    def _from_columns(self, columns: Sequence[Any], start: int) -> Block:
        layout, rows, width = self.layout, len(columns[0]), len(self.layout.features)
        out = np.empty((rows, width), layout.dtype)
        block = Block(out)
        # Columns are gathered in strips and transposed in tiles, which stay in the cache.
        strip = np.empty((min(width, _STRIP_COLUMNS), rows + 16), out.dtype)[:, :rows]
        step = _TILE_BYTES // (max(1, len(strip)) * out.itemsize)
        feature = 0
        with self._naming(lambda: layout.features[feature], start):
            for first in range(0, width, _STRIP_COLUMNS):
                last = min(first + _STRIP_COLUMNS, width)
                for feature in range(first, last):
                    strip[feature - first] = self._values(feature, columns[feature], block)
                for row in range(0, rows, step):
                    out[row : row + step, first:last] = strip[: last - first, row : row + step].T
        self._check(out, start)
        return self._annotate(block, iter(columns[width:]), start)

    def _from_batch(self, batch: Batch, start: int) -> Block:
        width = len(self.layout.features)
        block = Block(np.empty((batch.num_rows, width), self.layout.dtype))
        block.features[:, slice(None) if len(batch.places) == width else batch.places] = batch.matrix
        feature = 0
        with self._naming(lambda: self.layout.features[feature], start):
            for feature in np.delete(np.arange(width), batch.places).tolist():
                block.features[:, feature] = self._values(feature, batch.columns[feature], block)
        self._check(block.features, start)
        return self._annotate(block, iter(batch.columns[width:]), start)

    def _values(self, feature: int, column: Any, block: Block) -> np.ndarray | int:
        layout = self.layout
        if feature in layout.blank:
            return 0
        if feature in layout.categorical:
            return cells.categories(column, block.categories, boolean=feature in layout.boolean)
        return cells.numbers(column, layout.decimal)

    def _annotate(self, block: Block, columns: Iterator[Any], start: int) -> Block:
        layout = self.layout
        if (label := layout.label) is not None:
            with self._naming(lambda: label, start):
                block.labels, block.label_names = from_column(next(columns), layout.reading, layout.decimal)
        if layout.id is not None:
            block.ids = cells.row_names(ids := next(columns))
            if layout.ids_are_groups:
                block.groups = group_hashes(ids, self.position + start)
        if (groups := layout.groups) is not None:
            with self._naming(lambda: groups, start):
                block.groups = group_hashes(next(columns))
        if (weights := layout.weights) is not None:
            with self._naming(lambda: weights, start):
                block.weights = checked_weights(next(columns), layout.decimal)
        return block

    def _from_matrix(self, matrix: Any) -> Block:
        layout, dense = self.layout, isinstance(matrix, np.ndarray)

        def column(position: int) -> pa.Array:
            return cells.from_numbers(matrix[:, position] if dense else matrix[:, [position]].toarray().ravel())

        if layout.categorical:
            return self._from_columns([column(position) for position in layout.request().columns], 0)
        is_all = np.array_equal(layout.features, np.arange(matrix.shape[1]))
        features = matrix if is_all else matrix.take(layout.features, axis=1) if dense else matrix[:, layout.features]
        features = _as_dense(features, layout) if dense else _as_sparse(features, layout)
        self._check(features, 0)
        extras = (column(position) for position in layout.others())
        return self._annotate(Block(features), extras, 0)

    def _check(self, features: Any, start: int) -> None:
        refused, dense = self.layout.refused, isinstance(features, np.ndarray)
        if refused is None or features.dtype.kind != "f":
            return
        values = features.reshape(-1) if dense else features.data
        for first in range(0, len(values), _TILE_BYTES):
            if (bad := refused(values[first : first + _TILE_BYTES])).any():
                at = first + int(bad.argmax())
                break
        else:
            return
        if dense:
            row, feature = divmod(at, features.shape[1])
        else:
            row, feature = int(np.searchsorted(features.indptr, at, side="right")) - 1, features.indices[at]
        with self._naming(lambda: self.layout.features[feature], start):
            if np.isnan(values[at]):
                raise CellError(row, "is missing (NaN), but a precomputed matrix needs every distance")
            raise CellError(row, "holds an infinite value (infinity); replace it with a number or a missing value")


def _as_dense(matrix: np.ndarray, layout: Layout) -> np.ndarray:
    features = np.array(matrix, dtype=layout.dtype, order="C", copy=True if layout.blank else None)
    if layout.blank:
        features[:, layout.blank] = 0
    return features


def _as_sparse(matrix: Any, layout: Layout) -> Any:
    from scipy.sparse import csr_array

    features = csr_array(matrix, dtype=np.float64)
    if layout.blank or not matrix.has_canonical_format:
        features = features.copy()
        features.sum_duplicates()
        features.data[np.isin(features.indices, layout.blank)] = 0
        features.eliminate_zeros()
    return features
