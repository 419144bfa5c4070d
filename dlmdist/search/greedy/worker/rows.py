"""The sample's rows in the order of the search, with their exact distances and column values."""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dlmdist.engine.runner import Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.workdir import Store
from dlmdist.scores.metric import Metric, is_dense, read_only
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.kernels.exact import gather_columns


class SearchOrder(NamedTuple):
    """Rows by class, so that a count stays in one class's histogram, and within a class as the user has them."""

    places: np.ndarray
    """Each row's place in the draw."""
    labels: np.ndarray
    ranks: np.ndarray
    """Each row's place in the user's order, which breaks ties."""

    @classmethod
    def of(cls, labels: np.ndarray, positions: np.ndarray) -> SearchOrder:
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
    def __init__(self, runner: Runner, order: SearchOrder, metric: Metric, source: Sample | StoredDistances) -> None:
        # Arrays that came over the network may be read-only, which would have numba compile every kernel again.
        self.order, self.metric, self.source = SearchOrder(*map(np.array, order)), metric, source
        self.features: Any = source.features if isinstance(source, Sample) else None
        self.all = rows = np.arange(len(order.places))
        self._runner, self._tables = runner, dict[bytes, np.ndarray]()
        if isinstance(source, StoredDistances):  # a centre is asked about several times running
            recent = lru_cache(1 + tuning.RECENT_DISTANCE_CELLS // len(rows))
            self._read_one = recent(lambda anchor: source.read(np.array([anchor]), rows))

    def distances(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the exact distances, as anchors by rows."""
        source, places = self.source, self.order.places
        if isinstance(source, StoredDistances):
            return source.read(anchors, rows) if len(anchors) > 1 else self._read_one(anchors[0]).take(rows, axis=1)
        return self.metric.between(source.anchors(self.metric, places[anchors]), self.features, places[rows])

    def distance_table(self, anchors: np.ndarray) -> np.ndarray:
        """Return the distances to all rows. Centres and pairs share the table if their anchors are the same."""
        if anchors.tobytes() not in self._tables:
            self._tables[anchors.tobytes()] = self._compute_table(anchors)
        return self._tables[anchors.tobytes()]

    def _compute_table(self, anchors: np.ndarray) -> np.ndarray:
        size, width = len(self.all), len(self.metric.columns)
        if self.metric.precomputed or len(anchors) * size * width < tuning.THREADED_TERMS:
            return self.distances(anchors, self.all)
        copied = len(anchors) * width if is_dense(self.features) else 0
        symmetric = len(anchors) == size  # then a part needs only the rows up to its own
        parts = min(len(anchors), max(self._runner.threads, 4 * symmetric, -(-copied // tuning.ANCHOR_CELLS)))
        spans = list(pairwise(np.linspace(0, len(anchors), parts + 1).astype(int).tolist()))[::-1]
        jobs = [(anchors[start:stop], self.all[: stop if symmetric else size]) for start, stop in spans]
        table = np.empty((len(anchors), size))
        for (start, stop), part in zip(spans, self._runner.map(self.distances, jobs), strict=True):
            table[start:stop, : part.shape[1]] = part
            if symmetric:
                table[:stop, start:stop] = part.T
        return table

    def column_values(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the values in `columns`, as columns by rows."""
        if not is_dense(self.features):
            return np.asarray(self.sparse_columns(columns, rows).T.toarray(), np.float64)
        return gather_columns(read_only(self.features), self.order.places[rows], columns)

    def sparse_columns(self, columns: np.ndarray, rows: np.ndarray) -> Any:
        """Return some sparse values as a CSC matrix of rows by columns."""
        places = self.order.places[rows]
        if len(columns) * len(self.all) < len(rows) * self.features.shape[1]:  # the columns are the smaller part
            return self._by_column[:, columns][places]
        return self.features[places][:, columns].tocsc()

    @cached_property
    def _by_column(self) -> Any:
        return self.features.tocsc()
