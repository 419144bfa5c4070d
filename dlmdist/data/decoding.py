"""From what a piece loads to a block. This runs on the workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy from scipy.sparse import csr_array

from dlmdist.data import cells, dates, labels
from dlmdist.data.blocks import Block
from dlmdist.data.categories import category_codes, spelt
from dlmdist.data.cells import CellError
from dlmdist.data.numbers import numbers
from dlmdist.data.schema import DATE_PARTS, Schema
from dlmdist.data.source import Source, columns_of

_STRIP_COLUMNS = 256
"""So many columns are transposed at a time, which keeps the work in the cache."""


@dataclass(frozen=True)
class BlockReader:
    """`Part.read` and `Part.read_labels` for one piece of a source."""

    schema: Schema
    dtype: np.dtype
    label_type: labels.LabelType
    known: dict[int, list[str]]
    """The categories that the model tells apart."""
    training: bool
    precomputed: bool
    source: Source
    """Without its pieces, so that it is cheap to send."""
    features: np.ndarray
    """Each stored feature's column in the source, or -1 if it is not read. Empty when only the labels are wanted."""
    roles: dict[str, int]
    """The columns of "labels", "id", "groups" and "weights", as far as they are read."""
    load: Callable[..., Iterator[Any]]
    rows: int | None
    rows_before: Callable[[], int] | int | str
    """Where the piece starts in its source, or else what to call it."""
    position: int | None
    """Where the piece starts in the whole table, if ids are groups."""

    def read(self, given: dict[str, Any], *arguments: Any) -> Iterator[Block]:
        """`given` holds the fields of a block that came beside the table."""
        schema, roles, start = self.schema, list(self.roles.values()), 0
        # A matrix comes whole, and may have millions of columns.
        columns = [] if self.source.is_matrix else [*self.features[self.features >= 0].tolist(), *roles]
        parsed_later = [*schema.categorical, *dict(schema.units), *(date.time for date in schema.dates)]
        textual = [*roles, *(self.features[at] for at in parsed_later if at < len(self.features))]
        for loaded in self.load(columns or [0], textual if columns else [0], *arguments):
            if rows := len(loaded[0]) if isinstance(loaded, list) else loaded.shape[0]:
                yield self._block(loaded, np.arange(start, start + rows), given)
            start += rows
        if self.rows not in (None, start):
            raise ValueError(f"{self.source.prefix}the rows changed while they were being read")
        if start == 0:
            width = np.count_nonzero(self.features >= 0) + len(roles)
            yield self._block([pa.nulls(0, pa.uint8())] * int(width), np.arange(0), given)

    def read_labels(self, given: dict[str, Any], *arguments: Any) -> Iterator[Block]:
        roles = {role: at for role, at in self.roles.items() if role != "id" or self.position is not None}
        if "labels" in given and not roles:
            return iter([Block(np.empty((len(given["labels"]), 0)), **given)])
        return replace(self, features=self.features[:0], roles=roles).read(given, *arguments)

    def _error(self, error: CellError, column: int, rows: np.ndarray) -> ValueError:
        """The error for a bad cell, with its file, row and column."""
        before = self.rows_before() if callable(self.rows_before) else self.rows_before
        row = int(rows[error.row]) + 1
        place = f"{row} of {before}" if isinstance(before, str) else row + before
        title = repr(self.source.names[column]) if self.source.names else column + 1
        advice = error.training_advice if self.training else ""
        return ValueError(f"{self.source.prefix}row {place}, column {title} {error.problem}{advice}")

    def _block(self, loaded: Any, rows: np.ndarray, given: dict[str, Any]) -> Block:
        """`rows` are the positions in the piece of the rows that were loaded."""
        block, markers, is_matrix = Block(None), self.schema.missing, not isinstance(loaded, list)
        others = columns_of(loaded, list(self.roles.values())) if is_matrix else loaded[len(loaded) - len(self.roles) :]
        roles = {role: cells.whole(cells.without(each, markers)) for role, each in zip(self.roles, others, strict=True)}
        if "labels" in roles:
            try:
                found = labels.from_column(roles.pop("labels"), self.label_type, self.source.decimal)
            except CellError as error:
                raise self._error(error, self.roles["labels"], rows) from None
            has_label, block.labels, block.label_names = found
            if not has_label.all():
                rows, block.unlabelled = rows[has_label], int(np.sum(~has_label))
                loaded = loaded[has_label] if is_matrix else [cells.select(column, has_label) for column in loaded]
                roles = {role: cells.select(column, has_label) for role, column in roles.items()}
        if is_matrix and not self.schema.categorical and (not markers or not isinstance(loaded, np.ndarray)):
            block.features = self._from_matrix(loaded)
        else:
            block.features = self._from_columns(loaded, rows, block.categories)
        if block.features.dtype.kind == "f" and (self.training or not self.precomputed):
            self._check_finite(block.features, rows)
        for name, values in given.items():
            setattr(block, name, values if name == "label_names" else values[rows])
        for role, column in roles.items():
            try:
                if role == "id":
                    names, positions = cells.distinct(column)
                    block.ids = np.array([*names, ""], dtype=object)[positions]
                if role == "weights":
                    block.weights = labels.checked_weights(column, self.source.decimal)
                elif role == "groups":
                    block.groups = labels.group_hashes(column)
                elif self.position is not None:
                    block.groups = labels.group_hashes(column, self.position + rows)
            except CellError as error:
                raise self._error(error, self.roles[role], rows) from None
        return block

    def _from_columns(self, loaded: Any, rows: np.ndarray, categories: dict[float, str]) -> np.ndarray:
        """The features. The texts of their categories are added to `categories`."""
        schema, read = self.schema, np.flatnonzero(self.features >= 0)
        if not len(self.features):
            return np.empty((len(rows), 0), self.dtype)
        columns = columns_of(loaded, self.features[read])
        width = len(self.features) + len(DATE_PARTS) * len(schema.dates)
        categorical, units = set(schema.categorical), dict(schema.units)
        day_first = {date.time: date.day_first for date in schema.dates}
        out = (np.empty if len(read) == width else np.zeros)((len(rows), width), self.dtype)
        # The padding keeps the strip's lines from competing for one place in the cache.
        strip = np.empty((min(len(read), _STRIP_COLUMNS), len(rows) + 16), self.dtype)[:, : len(rows)]
        for first in range(0, len(read), _STRIP_COLUMNS):
            some = read[first : first + _STRIP_COLUMNS].tolist()
            for line, feature in enumerate(some):
                column = cells.without(columns[first + line], schema.missing)
                try:
                    if feature in categorical:
                        texts, positions = spelt(column, schema, feature, self.known.get(feature, ()))
                        strip[line] = category_codes(texts, positions, categories)
                    elif feature in day_first:
                        strip[line] = dates.seconds(column, day_first[feature])
                    else:
                        strip[line] = numbers(column, self.source.decimal, units.get(feature))
                except CellError as error:
                    raise self._error(error, self.features[feature], rows) from None
            out[:, slice(first, first + len(some)) if len(read) == len(self.features) else some] = strip[: len(some)].T
        if categorical:
            out[:, list(categorical.difference(read.tolist()))] = np.nan
        for date in schema.dates:
            out[:, date.hour], out[:, date.weekday], out[:, date.month] = dates.parts(out[:, date.time], categories)
        return out

    def _from_matrix(self, matrix: Any) -> Any:
        is_dense, blank = isinstance(matrix, np.ndarray), np.flatnonzero(self.features < 0)
        if len(blank) or len(self.features) != matrix.shape[1] or (self.features[1:] <= self.features[:-1]).any():
            matrix = matrix.take(self.features, axis=1) if is_dense else matrix[:, self.features]
        if is_dense:
            features = np.ascontiguousarray(matrix, dtype=self.dtype)
            if len(blank):
                features[:, blank] = 0
            return features
        sparse = csr_array(matrix, dtype=np.float64)
        if len(blank) or self.schema.missing or not matrix.has_canonical_format:
            sparse = sparse.copy()
            sparse.sum_duplicates()
            values = numbers(cells.without(sparse.data, self.schema.missing))
            sparse.data = np.where(np.isin(sparse.indices, blank), 0, values)
            sparse.eliminate_zeros()
        return sparse

    def _check_finite(self, features: Any, rows: np.ndarray) -> None:
        """A missing value passes, unless it is a precomputed distance."""
        is_dense = isinstance(features, np.ndarray)
        values = features.reshape(-1) if is_dense else features.data
        if not (bad := ~np.isfinite(values) if self.precomputed else np.isinf(values)).any():
            return
        at = int(bad.argmax())
        row, feature = divmod(at, features.shape[1]) if is_dense else (features.tocoo().row[at], features.indices[at])
        problem = "holds an infinite value (infinity); replace it with a number or a missing value"
        if np.isnan(values[at]):
            problem = "is missing (NaN), but a precomputed matrix needs every distance"
        raise self._error(CellError(row, problem), self.features[feature], rows)
