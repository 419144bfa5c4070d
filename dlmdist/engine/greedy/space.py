"""The sample's rows in the order of the search, and the exact distances between them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dlmdist.engine.runner import Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.workdir import Store
from dlmdist.scores.greedy.products import Products
from dlmdist.scores.metric import Metric, dense_columns, is_dense

_THREADED_TERMS = 1 << 26
_STRIP_ROWS = 2048
_KEPT_CELLS = 1 << 21


class Order(NamedTuple):
    """Rows by class, so that a count stays in one class's histogram, and within a class as the user has them."""

    places: np.ndarray
    """Each row's place in the draw."""
    labels: np.ndarray
    ranks: np.ndarray
    """Each row's place in the user's order, which breaks ties."""

    @classmethod
    def of(cls, labels: np.ndarray, positions: np.ndarray) -> "Order":
        by_rank = np.argsort(positions)
        ranks = np.argsort(labels[by_rank].astype(np.int16), kind="stable")
        return cls(by_rank[ranks], labels[by_rank[ranks]].astype(np.int32), ranks)

    def pool(self, size: int) -> np.ndarray:
        return np.flatnonzero(self.places < size)


class Lines(NamedTuple):
    """Exact distances from some anchors to all rows, on disk, `height` anchors to a chunk."""

    store: Store
    anchors: np.ndarray
    height: int

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.height, min((chunk + 1) * self.height, len(self.anchors)))

    @property
    def chunks(self) -> int:
        return -(-len(self.anchors) // self.height)

    def read(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        chunks, lines = np.divmod(self.anchors.searchsorted(anchors), self.height)
        out = np.empty((len(anchors), len(rows)))
        for chunk in np.unique(chunks).tolist():
            stored = self.store.read((self.span(chunk),))
            if stored is None:
                raise OSError(f"{self.store.url} lost a chunk, or its disk is full; run again to rebuild it")
            out[chunks == chunk] = stored[np.ix_(lines[chunks == chunk], rows)]
        return out


class Space:
    def __init__(self, order: Order, metric: Metric, source: Sample | Lines) -> None:
        # Arrays that came over the network may be read-only, which would have numba compile every kernel again.
        self.order, self.metric, self.source = Order(*map(np.array, order)), metric, source
        self.all_rows = np.arange(len(order.places))
        self._lines: dict[int, np.ndarray] = {}
        self._tables: dict[bytes, np.ndarray] = {}

    @property
    def features(self) -> Any:
        assert isinstance(self.source, Sample)
        return self.source.features

    def distances(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.source, Lines):
            return (
                self._line(int(anchors[0])).take(rows, axis=1) if len(anchors) == 1 else self.source.read(anchors, rows)
            )
        places = self.order.places
        return self.metric.between(self.source.anchors(self.metric, places[anchors]), self.features, places[rows])

    def _line(self, anchor: int) -> np.ndarray:
        """A centre is asked about several times running, and each read takes a whole chunk."""
        assert isinstance(self.source, Lines)
        if (line := self._lines.get(anchor)) is None:
            if len(self._lines) * len(self.all_rows) > _KEPT_CELLS:
                self._lines.clear()
            line = self._lines[anchor] = self.source.read(np.array([anchor]), self.all_rows)
        return line

    def table(self, anchors: np.ndarray, runner: Runner | None = None) -> np.ndarray:
        """Distances to all rows, which centres and pairs share if their anchors are the same."""
        if (table := self._tables.get(anchors.tobytes())) is None:
            if runner is None or len(anchors) * len(self.all_rows) * len(self.metric.columns) < _THREADED_TERMS:
                table = self.distances(anchors, self.all_rows)
            else:
                parts = [(part, self.all_rows) for part in np.array_split(anchors, runner.threads) if len(part)]
                table = np.concatenate(runner.map(self.distances, parts))
            self._tables[anchors.tobytes()] = table
        return table

    def columns(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`columns`, which ascend, by rows."""
        places, span = self.order.places[rows], slice(columns[0], columns[-1] + 1)
        if is_dense(self.features):
            values = self.features[places, span].take(columns - columns[0], axis=1)
        elif len(columns) == 1:
            values = dense_columns(self._by_column, span)[places]
        else:
            values = dense_columns(self.features, columns, places)
        out = np.empty((len(columns), len(rows)))
        for start in range(0, len(rows), _STRIP_ROWS):  # so that the transposition stays in the cache
            out[:, start : start + _STRIP_ROWS] = values[start : start + _STRIP_ROWS].T
        return out

    @cached_property
    def _by_column(self) -> Any:
        return self.features.tocsc()

    @cached_property
    def products(self) -> Products | None:
        if isinstance(self.source, Lines) or not Products.applies(self.metric, self.features):
            return None
        products = Products(self.metric, self.features, self.order.places)
        return products if products.usable else None
