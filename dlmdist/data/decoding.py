"""From what a piece loads to a block. This runs on the workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dlmdist.data import cells, dates, labels
from dlmdist.data.blocks import Block
from dlmdist.data.categories import category_codes, spelt
from dlmdist.data.cells import CellError
from dlmdist.data.numbers import numbers
from dlmdist.data.schema import Schema
from dlmdist.data.source import columns_of

_STRIP_COLUMNS = 256
_TILE_BYTES = 128 << 10


@dataclass(frozen=True)
class BlockReader:
    """`Part.read` and `Part.read_labels` for one piece of a source."""

    schema: Schema
    features: np.ndarray
    """Each stored feature's column in the source, or -1 if it is not read. Empty when only the labels are wanted."""
    roles: dict[str, int]
    """The columns of "labels", "id", "groups" and "weights", as far as they are read."""
    dtype: np.dtype
    label_type: labels.LabelType
    known: dict[int, list[str]]
    """The categories that the model tells apart."""
    refused: Callable[[np.ndarray], np.ndarray] | None
    """Marks the values that are errors."""
    names: tuple[str, ...] | None
    prefix: str
    decimal: str | None
    training: bool
    load: Callable[..., Iterator[Any]]
    rows: int | None
    rows_before: Callable[[], int] | int | str
    """Where the piece starts in its source, or else what to call it."""
    position: int | None
    """Where the piece starts in the whole table, if ids are groups."""

    def read(self, given: dict[str, Any], *arguments: Any) -> Iterator[Block]:
        """`given` holds the fields of a block that came beside the table."""
        read = np.flatnonzero(self.features >= 0).tolist()
        textual = {*self.schema.categorical, *self._units, *self._dates}
        columns = [*self.features[read].tolist(), *self.roles.values()] or [0]
        numeric = [column for feature, column in zip(read, columns, strict=False) if feature not in textual]
        start = 0
        for loaded in self.load(columns, numeric, *arguments):
            if rows := len(loaded[0]) if isinstance(loaded, list) else loaded.shape[0]:
                yield self._block(loaded, read, np.arange(start, start + rows), given)
            start += rows
        if self.rows not in (None, start):
            raise ValueError(f"{self.prefix}the rows changed while they were being read")
        if start == 0:
            yield self._block([pa.nulls(0, pa.uint8())] * len(columns), read, np.arange(0), given)

    def read_labels(self, given: dict[str, Any], *arguments: Any) -> Iterator[Block]:
        roles = {role: at for role, at in self.roles.items() if role != "id" or self.position is not None}
        if "labels" in given and not roles:
            return iter([Block(np.empty((len(given["labels"]), 0)), **given)])
        return replace(self, features=self.features[:0], roles=roles).read(given, *arguments)

    @cached_property
    def _units(self) -> dict[int, str]:
        return dict(self.schema.units)

    @cached_property
    def _dates(self) -> dict[int, bool | None]:
        return {date.time: date.day_first for date in self.schema.dates}

    @contextmanager
    def _naming(self, column: Callable[[], int], rows: np.ndarray) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            before, row = self.rows_before, int(rows[error.row]) + 1
            place = (
                f"{row} of {before}" if isinstance(before, str) else row + (before() if callable(before) else before)
            )
            advice = error.training_advice if self.training else ""
            title = repr(self.names[column()]) if self.names else column() + 1
            raise ValueError(f"{self.prefix}row {place}, column {title} {error.problem}{advice}") from None

    def _block(self, loaded: Any, read: list[int], rows: np.ndarray, given: dict[str, Any]) -> Block:
        """`rows` are the positions in the piece of the rows that were loaded."""
        block, markers, is_matrix = Block(None), self.schema.missing, not isinstance(loaded, list)
        others = columns_of(loaded, list(self.roles.values())) if is_matrix else loaded[len(read) :]
        roles = {role: cells.without(column, markers) for role, column in zip(self.roles, others, strict=False)}
        if "labels" in roles:
            with self._naming(lambda: self.roles["labels"], rows):
                has_label, block.labels, block.label_names = labels.from_column(
                    roles.pop("labels"), self.label_type, self.decimal
                )
            if not has_label.all():
                mask, rows, block.unlabelled = cells.whole(has_label), rows[has_label], int(np.sum(~has_label))
                loaded = loaded[has_label] if is_matrix else [cells.whole(column).filter(mask) for column in loaded]
                roles = {role: cells.whole(column).filter(mask) for role, column in roles.items()}
        if is_matrix and not self.schema.categorical and (not markers or not isinstance(loaded, np.ndarray)):
            block.features = self._from_matrix(loaded)
        else:
            self._fill(block, read, columns_of(loaded, self.features[read].tolist()), rows)
        self._check(block.features, rows)
        for name, values in given.items():
            setattr(block, name, values if name == "label_names" else values[rows])
        for role, column in roles.items():
            with self._naming(lambda: self.roles[role], rows):  # noqa: B023
                if role == "weights":
                    block.weights = labels.checked_weights(column, self.decimal)
                elif role == "groups":
                    block.groups = labels.group_hashes(column)
                else:
                    names, positions = cells.distinct(column)
                    block.ids = np.array([*names, ""], dtype=object)[positions]
                    if self.position is not None:
                        block.groups = labels.group_hashes(column, self.position + rows)
        return block

    def _fill(self, block: Block, read: list[int], columns: Sequence[Any], rows: np.ndarray) -> None:
        schema, width = (
            self.schema,
            len(self.features) and len(self.features) + self.schema.width - self.schema.stored_width,
        )
        out = block.features = (np.empty if len(read) == width else np.zeros)((len(rows), width), self.dtype)
        # Columns are gathered in strips and transposed in tiles, which stay in the cache.
        strip = np.empty((min(len(read), _STRIP_COLUMNS), len(rows) + 16), out.dtype)[:, : len(rows)]
        step, categorical, feature = _TILE_BYTES // (max(1, len(strip)) * out.itemsize), set(schema.categorical), 0
        with self._naming(lambda: self.features[feature], rows):
            for first in range(0, len(read), _STRIP_COLUMNS):
                some = read[first : first + _STRIP_COLUMNS]
                for line, feature in enumerate(some):
                    column = cells.without(columns[first + line], schema.missing)
                    if feature in categorical:
                        texts, positions = spelt(column, schema, feature, self.known.get(feature, ()))
                        strip[line] = category_codes(texts, positions, block.categories)
                    elif feature in self._dates:
                        strip[line] = dates.seconds(column, self._dates[feature])
                    else:
                        strip[line] = numbers(column, self.decimal, self._units.get(feature))
                places = slice(first, first + len(some)) if len(read) == len(self.features) else some
                for row in range(0, len(rows), step):
                    out[row : row + step, places] = strip[: len(some), row : row + step].T
        if width and categorical:
            out[:, list(categorical.difference(read))] = np.nan
            for date in schema.dates:
                dates.derive(block, date)

    def _from_matrix(self, matrix: Any) -> Any:
        is_dense, blank = isinstance(matrix, np.ndarray), np.flatnonzero(self.features < 0)
        if not np.array_equal(self.features, np.arange(matrix.shape[1])):
            matrix = matrix.take(self.features, axis=1) if is_dense else matrix[:, self.features]
        if is_dense:
            features = np.ascontiguousarray(matrix, dtype=self.dtype)
            if len(blank):
                features[:, blank] = 0
            return features
        from scipy.sparse import csr_array

        sparse = csr_array(matrix, dtype=np.float64)
        if len(blank) or self.schema.missing or not matrix.has_canonical_format:
            sparse = sparse.copy()
            sparse.sum_duplicates()
            sparse.data = np.where(
                np.isin(sparse.indices, blank), 0, numbers(cells.without(sparse.data, self.schema.missing))
            )
            sparse.eliminate_zeros()
        return sparse

    def _check(self, features: Any, rows: np.ndarray) -> None:
        is_dense = isinstance(features, np.ndarray)
        values = features.reshape(-1) if is_dense else features.data
        for first in range(0, len(values) if features.dtype.kind == "f" else 0, _TILE_BYTES):
            if self.refused and (bad := self.refused(values[first : first + _TILE_BYTES])).any():
                at = first + int(bad.argmax())
                row, feature = (
                    divmod(at, features.shape[1]) if is_dense else (features.tocoo().row[at], features.indices[at])
                )
                with self._naming(lambda: self.features[feature], rows):  # noqa: B023
                    if np.isnan(values[at]):
                        raise CellError(row, "is missing (NaN), but a precomputed matrix needs every distance")
                    raise CellError(
                        row, "holds an infinite value (infinity); replace it with a number or a missing value"
                    )
