"""The three types of score: the rules that they make, their exact values, and the codes of their bins."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise

import numpy as np

from dlmdist.certificate.border_code import NUMBERED_KINDS, Codebook, outputs_anchor_class
from dlmdist.scores.histogram import TILE
from dlmdist.scores.metric import is_dense
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.kernels import bins
from dlmdist.search.greedy.kernels.exact import NO_TERM, SQUARED_DISTANCE, ScoreTable
from dlmdist.search.greedy.kernels.products import BinnedCentres
from dlmdist.search.greedy.kernels.rounds import NO_RULE, CandidateRules, tie_order
from dlmdist.search.greedy.layout import ANCHORS, CENTRES, COLUMNS, PAIRS, ScoreLayout
from dlmdist.search.greedy.worker.rows import SearchRows


class ScoreSet(ABC):
    """All the scores of one type, numbered from 0 to `count`. Their bins are the same on every worker."""

    count: int

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        self.rows, self.layout, self.book = rows, layout, book
        self.panel_maps: dict[int, np.ndarray] = {}

    @abstractmethod
    def candidates(self, ids: np.ndarray) -> CandidateRules:
        """Describe the rules that these scores make."""

    @abstractmethod
    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the exact values, as scores by rows."""

    @cached_property
    def table_values(self) -> np.ndarray:
        return self.exact(np.arange(self.count), self.rows.all)

    def table(self, ids: np.ndarray) -> ScoreTable | None:
        """Return a table of these scores, if one is in memory."""
        return ScoreTable(self.table_values, _alone(ids)) if self.layout.table_height else None

    @cached_property
    def single_valued(self) -> bool:
        """Whether values tie so often that it pays to give half of the bins to single values."""
        probes = np.sort(self._probes(np.linspace(0, self.count - 1, 16).astype(np.int64)), axis=1)
        return bool((np.diff(probes) != 0).sum() < len(probes) * self.layout.bins)

    def panel(self, panel: int) -> np.ndarray:
        """Return the scores of a panel, with the last repeated to fill a tile."""
        start, stop = panel * self.layout.panel_scores, min((panel + 1) * self.layout.panel_scores, self.count)
        return np.arange(start, stop + -stop % TILE).clip(max=stop - 1)

    def maps(self, panel: int) -> np.ndarray:
        """Return, for each score of a panel, the numbers that map its values to bins."""
        if (maps := self.panel_maps.get(panel)) is None:
            with np.errstate(all="ignore"):
                maps = self.panel_maps[panel] = self._make_maps(self.panel(panel))
        return maps

    def codes(self, panel: int, rows: np.ndarray, tiles: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the codes of these rows, for some `tiles` of a panel."""
        chosen = np.arange(len(self.maps(panel))).reshape(-1, TILE)[tiles].ravel()
        ids, maps = self.panel(panel)[chosen], self.maps(panel)[chosen]
        out = np.empty((len(ids) // TILE, len(rows), TILE), np.uint8)
        step = self._tiles_at_once(len(rows))
        for start in range(0, len(out), step):
            part = slice(start * TILE, (start + step) * TILE)
            self._encode(ids[part], maps[part], rows, out[start : start + step])
        return out

    def codes_of_one(self, score: int) -> np.ndarray:
        """Return one score's codes for all rows."""
        out = np.empty((1, len(self.rows.all), 1), np.uint8)
        self._encode(np.array([score]), self._map_of_one(score), self.rows.all, out)
        return out.ravel()

    def _map_of_one(self, score: int) -> np.ndarray:
        panel, place = divmod(score, self.layout.panel_scores)
        return self.maps(panel)[place : place + 1]

    def _tiles_at_once(self, rows: int) -> int:
        return max(1, tuning.CELLS_AT_ONCE // (TILE * max(1, rows)))

    def _make_maps(self, ids: np.ndarray) -> np.ndarray:
        return bins.quantile_edges(self._probes(ids), self.layout.bins, self.single_valued)

    def _encode(self, ids: np.ndarray, maps: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if (real := ids.searchsorted(ids[-1]) + 1) < len(ids):  # the padding makes no rules, so any code will do
            ids, out[-1] = ids[:real], 0
        if (table := self.table(ids)) is None:
            table, rows = ScoreTable(self.exact(ids, rows), _alone(np.arange(len(ids)))), np.arange(len(rows))
        bins.edge_codes(table, rows, maps, self.layout.bins, self.single_valued, out)

    @cached_property
    def _probe_rows(self) -> np.ndarray:
        return self._first_rows(tuning.PROBES_PER_BIN * self.layout.bins)

    def _first_rows(self, fewest: int) -> np.ndarray:
        """Few scores can afford many probes, which show where their tails lie."""
        cells = tuning.PROBE_CELLS * (8 if self.layout.table_height else 1)
        return self.rows.order.pool(max(fewest, min(self.book.sample // 8, cells // self.layout.scores)))

    @cached_property
    def _probe_values(self) -> np.ndarray:
        return self.table_values.take(self._probe_rows, axis=1)

    def _probes(self, ids: np.ndarray) -> np.ndarray:
        """Return the exact values on the first rows of the draw, which place the bins."""
        if self.layout.table_height and (table := self.table(ids)):
            return look_up(ScoreTable(self._probe_values, table.terms))
        return self.exact(ids, self._probe_rows)


def _kinds(book: Codebook, anchors: int) -> list[int]:
    """Return the allowed kinds of test that cut this type of score."""
    return [kind for kind in book.kinds if ANCHORS[kind] == anchors]


def _alone(first_terms: np.ndarray, marker: int = NO_TERM) -> np.ndarray:
    return np.column_stack([first_terms, np.full(len(first_terms), marker)])


def look_up(table: ScoreTable) -> np.ndarray:
    """Return all the values of a table of columns, distances or their differences, as scores by rows."""
    values, (first, second) = table.values, table.terms.T
    return np.asarray(values[first] if second[0] == NO_TERM else values[first] - values[second])


class CentreScores(ScoreSet):
    """The distance from each row of the pool."""

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        self.anchors = rows.order.pool(book.pool)
        self.count = len(self.anchors)

    def candidates(self, ids: np.ndarray) -> CandidateRules:
        centres = self.anchors[ids]
        labels, ranks = self.rows.order.labels[centres], self.rows.order.ranks[centres]
        ties = np.full((len(ids), 2), NO_RULE)
        for kind in _kinds(self.book, CENTRES):  # the low side is near the centre, and outputs its class
            ties[:, 0 if outputs_anchor_class(NUMBERED_KINDS[kind]) else 1] = tie_order(kind, ranks, 0)
        outputs = np.column_stack([labels, -1 - labels])
        return CandidateRules(_alone(centres).astype(np.int32), outputs, ties, self.single_valued)

    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.rows.distances(self.anchors[ids], rows)

    @cached_property
    def table_values(self) -> np.ndarray:
        return self.rows.distance_table(self.anchors)


class ManyCentreScores(CentreScores):
    """Centres that are too many for a table. Their bins are logarithmic, which is quicker than a search of edges."""

    single_valued = False

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        self._scaled_rows = None
        if book.columns <= tuning.NARROW_COLUMNS and rows.products:
            self._scaled_rows = rows.metric.scaled(rows.features[rows.order.places])
            self.anchors = _neighbours_together(self.anchors, rows.order.labels, self._scaled_rows)

    def table(self, ids: np.ndarray) -> ScoreTable | None:
        """Narrow rows serve as a table, since a kernel can sum their squares itself."""
        terms = _alone(self.anchors[ids], SQUARED_DISTANCE)
        return None if self._scaled_rows is None else ScoreTable(self._scaled_rows, terms)

    def binned(self, ids: np.ndarray, maps: np.ndarray) -> BinnedCentres:
        return BinnedCentres(self.anchors[ids], maps, self.layout.bins)

    def codes_of_one(self, score: int) -> np.ndarray:
        if not (products := self.rows.products):
            return super().codes_of_one(score)
        return products.codes_of_one(self.binned(np.array([score]), self._map_of_one(score)))

    @cached_property
    def _probe_rows(self) -> np.ndarray:
        by_distance = np.argsort(self.exact(np.zeros(1, np.int64), self.rows.all)[0], kind="stable")
        return np.union1d(self._first_rows(tuning.LOG_PROBES), by_distance[-tuning.FAR_PROBES :])

    def _make_maps(self, ids: np.ndarray) -> np.ndarray:
        if (products := self.rows.products) and products.whole:
            probes = products.whole_distances(self.anchors[ids], self._probe_rows)
        else:
            probes = self._probes(ids)
        own = {"rbf": -1.0, "precomputed": probes.min(axis=1).clip(max=0)}.get(self.rows.metric.name, 0.0)
        return bins.log_maps(probes, own + np.zeros(len(ids)), self.book.sample, self.layout.bins)

    def _tiles_at_once(self, rows: int) -> int:
        return self.layout.panel_scores // TILE if self.rows.products else super()._tiles_at_once(rows)

    def _encode(self, ids: np.ndarray, maps: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if products := self.rows.products:
            products.codes(self.binned(ids, maps), rows, out)
        else:
            bins.log_codes(self.exact(ids, rows), maps, self.layout.bins, out)


def _neighbours_together(centres: np.ndarray, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Order each class's centres as the leaves of a k-d tree, with a tile to each leaf.

    Near centres give a row like codes, whose counts share cache lines, and a rule covers them a whole tile at a time.
    """
    starts = np.flatnonzero(np.diff(labels[centres], prepend=-1)).tolist()
    centres, spans = centres.copy(), list(pairwise([*starts, len(centres)]))
    while spans:
        start, stop = spans.pop()
        if start < (middle := (start + stop + TILE) // (2 * TILE) * TILE) < stop and stop - start > TILE:
            part = centres[start:stop]
            probes = np.sort(features[part[:: len(part) // 32]], axis=0)
            part[:] = part[features[part, (probes[-5] - probes[4]).argmax()].argsort(kind="stable")]
            spans += [(start, middle), (middle, stop)]
    return centres


class PairScores(ScoreSet):
    """The difference of the distances from two anchors of different classes. The high side of (a, b) is (b, a)."""

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        # Anchors are taken from each class in turn, so that a rare one has its share.
        order, pool = rows.order, rows.order.pool(book.pool)
        pool = pool[np.lexsort((order.places[pool], order.labels[pool]))]
        turns = np.arange(len(pool)) - order.labels[pool].searchsorted(order.labels[pool])
        self.anchors = np.sort(pool[np.argsort(turns, kind="stable")[: layout.table_height]])
        labels = order.labels[self.anchors]
        later = labels.searchsorted(labels, side="right")  # the first anchor of a later class
        starts = np.concatenate([[0], np.cumsum(len(labels) - later)])
        self.count = min(int(starts[-1]), layout.scores)
        # One pair comes from each of `count` equal stretches of the list of all pairs. The anchors are random already.
        edges = np.arange(self.count + 1) * starts[-1] // max(1, self.count)
        picks = edges[:-1] + (np.random.PCG64(0).random_raw(self.count) >> 1).astype(np.int64) % np.diff(edges)
        first = starts.searchsorted(picks, side="right") - 1
        self._pairs = np.column_stack([first, later[first] + picks - starts[first]])

    def candidates(self, ids: np.ndarray) -> CandidateRules:
        anchors = self.anchors[self._pairs[ids]].astype(np.int32)
        ranks = self.rows.order.ranks[anchors]
        [kind] = _kinds(self.book, PAIRS)
        ties = np.ascontiguousarray(tie_order(kind, ranks, ranks[:, ::-1]))
        return CandidateRules(anchors, self.rows.order.labels[anchors], ties, self.single_valued)

    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        first, second = self._pairs[ids].T
        return np.asarray(self.table_values[first[:, None], rows] - self.table_values[second[:, None], rows])

    @cached_property
    def table_values(self) -> np.ndarray:
        return self.rows.distance_table(self.anchors)

    def table(self, ids: np.ndarray) -> ScoreTable:
        return ScoreTable(self.table_values, self._pairs[ids])


class ColumnScores(ScoreSet):
    """The value in each numeric column."""

    single_valued = True

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        self._columns = np.delete(np.arange(book.columns), list(book.categorical))
        self.count = len(self._columns)

    def candidates(self, ids: np.ndarray) -> CandidateRules:
        return column_candidates(self._columns[ids], self.book)

    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.rows.column_values(self._columns[ids], rows)

    def _encode(self, ids: np.ndarray, maps: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if is_dense(self.rows.features) or len(rows) < len(self.rows.all):
            super()._encode(ids, maps, rows, out)
        else:
            part = self.rows.by_column[:, self._columns[ids]]
            bins.sparse_edge_codes((part.indptr, part.indices, part.data), maps, self.layout.bins, out)


def column_candidates(columns: np.ndarray, book: Codebook) -> CandidateRules:
    """A rule on a column has no anchors, and may have any output."""
    [kind] = _kinds(book, COLUMNS)
    ties = tie_order(kind, columns[:, None], np.arange(2))
    anchors, outputs = np.full(ties.shape, -1, np.int32), np.full(ties.shape, -1 - book.classes, np.int32)
    return CandidateRules(anchors, outputs, ties, single_valued=True)
