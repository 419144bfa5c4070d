"""All that is fixed before a search starts, and the form in which any search's list goes to be certified."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dlmdist.certificate.border_code import Codebook
from dlmdist.certificate.groups import Groups
from dlmdist.certificate.options import Method, Options, codebook, draw_sizes
from dlmdist.certificate.split import Split, compression_split, held_out_rows, held_out_split
from dlmdist.data.blocks import Block
from dlmdist.engine.dataset import Dataset
from dlmdist.rules.decision_list import Distance, NamedRow
from dlmdist.rules.kinds import AnyTest
from dlmdist.scores.metric import Metric, is_dense

RowReader = Callable[[np.ndarray, np.ndarray], Block]
"""Gives the rows at some places of the draw. Of a precomputed matrix, only the columns of some other places."""

RECALL_LISTS = 24
"""With `min_recall`, at most this many lists are counted on the held-out rows."""


class Candidate(NamedTuple):
    """A finished list whose rows are not counted yet."""

    rules: tuple[tuple[AnyTest, ...], ...]
    outputs: tuple[int, ...]
    """Of each rule and then the default, as positions among the classes."""
    distance: Distance
    named_rows: tuple[NamedRow, ...]
    message: tuple[int, ...] = ()
    nats: float = 0.0
    """The message's length."""
    uncounted: np.ndarray = np.empty(0, np.int64)
    """The positions of the rows that the decoder read."""
    theorem1: Callable[[int, int], float | None] | None = None
    """Gives the paper's bound, from the counted rows and the errors on them."""


@dataclass
class Setup:
    dataset: Dataset
    options: Options
    method: Method
    book: Codebook
    classes: np.ndarray
    split: Split
    format: int = 2
    """The format in which the list was trained."""

    @classmethod
    def fixed(cls, dataset: Dataset, options: Options, method: Method, groups: Groups | None, **others: Any) -> Self:
        """It depends on the settings, the table's shape and types, the set of classes and the groups."""
        classes, rows, schema = dataset.class_counts[0], dataset.rows, dataset.schema
        if method == "held-out":
            held_out = held_out_rows(rows, groups, options.seed)
            sizes = draw_sizes(options, method, rows - len(held_out), schema.width)
            split = held_out_split(rows, groups, held_out, sizes[0], options.seed)
        else:
            sizes = draw_sizes(options, method, rows if groups is None else groups.count, schema.width)
            split = compression_split(rows, groups, sizes[0], options.seed)
        return cls(dataset, options, method, codebook(options, schema, len(classes), sizes), classes, split, **others)

    @property
    def positions(self) -> np.ndarray:
        """The table's row at each place of the draw: the sample, which starts with the pool and the reference rows."""
        return self.split.order

    @property
    def choice_nats(self) -> float:
        """The price of choosing, after counting, between the certificates or among the lists for a recall."""
        return math.log(len(self.options.methods) * (RECALL_LISTS if self.options.min_recall else 1))

    def metric(self, scales: Any) -> Metric:
        schema = self.dataset.schema
        return Metric(self.options.metric, self.options.metric_params, schema.width, schema.categorical, scales)

    def distance(self, scales: np.ndarray | None) -> Distance:
        stored = None if scales is None else tuple(scales.tolist())
        return Distance(self.options.metric, self.options.metric_params, stored)

    def read_table(self, places: np.ndarray, anchors: np.ndarray) -> Block:
        """A `RowReader` that passes over the table."""
        columns = self.positions[anchors] if self.options.metric == "precomputed" else None
        block: Block = self.dataset.runner.fetch([self.dataset.hold_rows(self.positions[places], columns)])[0]
        return block

    def rows_at(self, positions: np.ndarray) -> tuple[NamedRow, ...]:
        """The table's rows at these positions, as a model holds them."""
        if not len(positions):
            return ()
        columns = positions[:1] if self.options.metric == "precomputed" else None
        block = self.dataset.runner.fetch([self.dataset.hold_rows(positions, columns)])[0]
        labels = self.classes[block.class_indexes(self.classes)].tolist()
        return tuple(self._named_row(at, labels[line], block, line) for line, at in enumerate(positions.tolist()))

    def named_rows(self, block: Block, places: np.ndarray, named: Sequence[int]) -> tuple[NamedRow, ...]:
        """The rows at the `named` places, in the table's order. `block` holds the rows at `places`, which ascend."""
        labels = self.classes[block.class_indexes(self.classes)].tolist()
        lines = sorted(places.searchsorted(named).tolist(), key=lambda line: self.positions[places[line]])
        return tuple(self._named_row(int(self.positions[places[line]]), labels[line], block, line) for line in lines)

    def _named_row(self, position: int, label: Any, block: Block, line: int) -> NamedRow:
        name = None if block.ids is None else str(block.ids[line])
        if self.options.metric == "precomputed":
            return NamedRow(position, name, label, ())
        row = block.features[line : line + 1]
        numbers = (row[0] if is_dense(row) else row.data).astype(np.float64)
        values: list[Any] = numbers.tolist()
        for column in self.book.categorical:
            values[column] = block.categories.get(values[column])
        for column in np.flatnonzero(np.isnan(numbers)).tolist():
            values[column] = None
        return NamedRow(position, name, label, tuple(values), None if is_dense(row) else tuple(row.indices.tolist()))
