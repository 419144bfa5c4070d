"""The sample's rows in the order of the search, with their exact distances and column values."""

from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dlmdist.engine.runner import Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.workdir import Store
from dlmdist.scores import overlaps
from dlmdist.scores.metric import Metric, dense_columns, is_dense
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.kernels.products import EuclideanProducts, has_plain_products
from dlmdist.search.greedy.kernels.sparse import sums_by_column


class SearchOrder(NamedTuple):
    """Rows by class, so that a count stays in one class's histogram, and within a class as the user has them."""

    places: np.ndarray
    """Each row's place in the draw."""
    labels: np.ndarray
    ranks: np.ndarray
    """Each row's place in the user's order, which breaks ties."""

    @classmethod
    def of(cls, labels: np.ndarray, positions: np.ndarray) -> "SearchOrder":
        by_rank = np.argsort(positions)
        ranks = np.argsort(labels[by_rank].astype(np.int16), kind="stable")
        return cls(by_rank[ranks], labels[by_rank[ranks]].astype(np.int32), ranks)

    def pool(self, size: int) -> np.ndarray:
        """Return the rows that are among the first `size` of the draw."""
        return np.flatnonzero(self.places < size)


class StoredDistances(NamedTuple):
    """Precomputed distances from some anchors to all rows, on disk, with `height` anchors in a chunk."""

    store: Store
    anchors: np.ndarray
    height: int

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.height, min((chunk + 1) * self.height, len(self.anchors)))

    def read(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        chunks, places = np.divmod(self.anchors.searchsorted(anchors), self.height)
        out = np.empty((len(anchors), len(rows)))
        for chunk in np.unique(chunks).tolist():
            stored = self.store.read((self.span(chunk),))
            if stored is None:
                raise OSError(f"{self.store.url} lost a chunk, or its disk is full; run again to rebuild it")
            out[chunks == chunk] = stored[np.ix_(places[chunks == chunk], rows)]
        return out


class SearchRows:
    def __init__(self, order: SearchOrder, metric: Metric, source: Sample | StoredDistances) -> None:
        # Arrays that came over the network may be read-only, which would have numba compile every kernel again.
        self.order, self.metric, self.source = SearchOrder(*map(np.array, order)), metric, source
        self.features: Any = source.features if isinstance(source, Sample) else None
        self.all = np.arange(len(order.places))
        self._recently_read: dict[int, np.ndarray] = {}
        self._tables: dict[bytes, np.ndarray] = {}

    def distances(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the exact distances, as anchors by rows."""
        if isinstance(self.source, StoredDistances):
            return self._read(self.source, anchors, rows)
        metric, places, reach = self.metric, self.order.places, int(rows.max(initial=0)) + 1
        if len(anchors) >= tuning.BY_COLUMN_ANCHORS and 4 * len(rows) > reach and self._scaled_by_column is not None:
            sums = sums_by_column(metric.form, self._scaled_by_column, anchors, reach)
            return metric.from_squares(sums.take(rows, axis=1))
        return metric.between(self.source.anchors(metric, places[anchors]), self.features, places[rows])

    def _read(self, stored: StoredDistances, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A centre is asked about several times running, and each read takes a whole chunk, so it is kept."""
        if len(anchors) > 1:
            return stored.read(anchors, rows)
        if (distances := self._recently_read.get(anchors[0])) is None:
            if len(self._recently_read) * len(self.all) > tuning.RECENT_DISTANCE_CELLS:
                self._recently_read.clear()
            distances = self._recently_read[anchors[0]] = stored.read(anchors, self.all)
        return distances.take(rows, axis=1)

    def distance_table(self, anchors: np.ndarray, runner: Runner | None = None) -> np.ndarray:
        """Return the distances to all rows. Centres and pairs share the table if their anchors are the same."""
        if anchors.tobytes() not in self._tables:
            self._tables[anchors.tobytes()] = self._compute_table(anchors, runner or Runner(1, local=True))
        return self._tables[anchors.tobytes()]

    def _compute_table(self, anchors: np.ndarray, runner: Runner) -> np.ndarray:
        size, width = len(self.all), len(self.metric.columns)
        if self.metric.precomputed or len(anchors) * size * width < tuning.THREADED_TERMS:
            return self.distances(anchors, self.all)
        copied = len(anchors) * width if is_dense(self.features) else 0
        symmetric = len(anchors) == size  # then a part needs only the rows up to its own
        parts = min(len(anchors), max(runner.threads, 4 * symmetric, -(-copied // tuning.ANCHOR_CELLS)))
        spans = list(pairwise(np.linspace(0, len(anchors), parts + 1).astype(int).tolist()))[::-1]
        jobs = [(anchors[start:stop], self.all[: stop if symmetric else size]) for start, stop in spans]
        table = np.empty((len(anchors), size))
        for (start, stop), part in zip(spans, runner.map(self.distances, jobs), strict=True):
            table[start:stop, : part.shape[1]] = part
            if symmetric:
                table[:stop, start:stop] = part.T
        return table

    def column_values(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the values in `columns`, which ascend, as columns by rows."""
        places, span = self.order.places[rows], slice(columns[0], columns[-1] + 1)
        if is_dense(self.features):
            values = self.features[places, span].take(columns - columns[0], axis=1)
        elif len(columns) * len(self.all) < len(rows) * self.features.shape[1]:  # the columns are the smaller part
            return np.asarray(self.by_column[:, columns].T.toarray().take(rows, axis=1), np.float64)
        else:
            values = dense_columns(self.features, columns, places)
        out = np.empty((len(columns), len(rows)))
        for start in range(0, len(rows), tuning.STRIP_ROWS):
            out[:, start : start + tuning.STRIP_ROWS] = values[start : start + tuning.STRIP_ROWS].T
        return out

    @cached_property
    def by_column(self) -> Any:
        """The sparse rows, in the order of the search, as a CSC matrix."""
        return self.features[self.order.places].tocsc()

    @cached_property
    def _scaled_by_column(self) -> Any:
        """The scaled sparse rows as a CSC matrix, or None unless their distances are quickest to sum by columns."""
        if is_dense(self.features) or self.metric.precomputed:
            return None
        scaled = self.by_column.astype(np.float64)
        scaled.data *= np.repeat(self.metric.scales, np.diff(scaled.indptr))
        return None if np.isnan(scaled.data).any() or overlaps.is_exact(self.metric.form, scaled.data) else scaled

    @cached_property
    def products(self) -> EuclideanProducts | None:
        if not has_plain_products(self.metric, self.features):
            return None
        products = EuclideanProducts(self.metric, self.features, self.order.places)
        return products if products.usable else None
