"""The three types of score: the rules that they make, their exact values, and the codes of their bins."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise

import numpy as np

from dlmdist.certificate.border_code import NUMBERED_KINDS, Codebook, outputs_anchor_class
from dlmdist.scores.histogram import TILE
from dlmdist.scores.metric import is_dense
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.kernels import bins, products
from dlmdist.search.greedy.kernels.exact import NO_TERM, SQUARED_DISTANCE, ScoreTable, look_up
from dlmdist.search.greedy.kernels.rounds import NO_RULE, CandidateRules, tie_order
from dlmdist.search.greedy.layout import ANCHORS, CENTRES, COLUMNS, PAIRS, ScoreLayout
from dlmdist.search.greedy.worker.rows import SearchRows


class ScoreSet(ABC):
    """All the scores of one type, numbered from 0 to `count`. Their bins are the same on every worker."""

    count: int
    table: ScoreTable | None = None
    """The exact scores, if they are in memory."""

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        self.rows, self.layout, self.book = rows, layout, book
        self.panel_maps: dict[int, np.ndarray] = {}
        self._probe_rows = rows.order.pool(tuning.PROBES_PER_BIN * layout.bins)
        """The first rows of the draw, whose values place the bins."""

    @abstractmethod
    def candidates(self, ids: np.ndarray) -> CandidateRules:
        """Describe the rules that these scores make."""

    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the exact values, as scores by rows."""
        assert self.table is not None
        return look_up(self.table, ids, rows)

    @cached_property
    def single_valued(self) -> bool:
        """Whether values tie so often that it pays to give half of the bins to single values."""
        probes = np.sort(self.exact(np.linspace(0, self.count - 1, 16).astype(np.int64), self._probe_rows), axis=1)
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
        return self._encode(self.panel(panel)[chosen], self.maps(panel)[chosen], rows)

    def codes_of_one(self, score: int) -> np.ndarray:
        """Return one score's codes for all rows."""
        panel, place = divmod(score, self.layout.panel_scores)
        return self._encode(np.array([score]), self.maps(panel)[place : place + 1], self.rows.all).ravel()

    def _make_maps(self, ids: np.ndarray) -> np.ndarray:
        return bins.quantile_edges(self.exact(ids, self._probe_rows), self.layout.bins, self.single_valued)

    def _encode(self, ids: np.ndarray, maps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out, real = _blank_codes(ids, rows), ids[: ids.searchsorted(ids[-1]) + 1]  # the padding makes no rules
        step = max(1 if self.table else TILE, tuning.CELLS_AT_ONCE // len(rows))
        for start in range(0, len(real), step):
            self._code_values(self.exact(real[start : start + step], rows), start, maps, out)
        return out

    def _code_values(self, values: np.ndarray, first: int, maps: np.ndarray, out: np.ndarray) -> None:
        bins.edge_codes(values, first, maps, self.layout.bins, self.single_valued, out)


def _blank_codes(ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.zeros((-(-len(ids) // TILE), len(rows), min(TILE, len(ids))), np.uint8)


def _kinds(book: Codebook, anchors: int) -> list[int]:
    """Return the allowed kinds of test that cut this type of score."""
    return [kind for kind in book.kinds if ANCHORS[kind] == anchors]


def _alone(first_terms: np.ndarray, marker: int = NO_TERM) -> np.ndarray:
    return np.column_stack([first_terms, np.full(len(first_terms), marker)])


class CentreScores(ScoreSet):
    """The distance from each row of the pool."""

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        self.anchors = rows.order.pool(book.pool)
        self.count = len(self.anchors)
        if layout.table_height:
            self.table = ScoreTable(rows.distance_table(self.anchors), _alone(np.arange(self.count)))

    def candidates(self, ids: np.ndarray) -> CandidateRules:
        centres = self.anchors[ids]
        labels, ranks = self.rows.order.labels[centres], self.rows.order.ranks[centres]
        ties = np.full((len(ids), 2), NO_RULE)
        for kind in _kinds(self.book, CENTRES):  # the low side is near the centre, and outputs its class
            ties[:, 0 if outputs_anchor_class(NUMBERED_KINDS[kind]) else 1] = tie_order(kind, ranks, 0)
        outputs = np.column_stack([labels, -1 - labels])
        return CandidateRules(_alone(centres).astype(np.int32), outputs, ties, self.single_valued)


class ManyCentreScores(CentreScores):
    """Centres that are too many for a table. Their bins are logarithmic, which is quicker than a search of edges."""

    single_valued = False

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        self.product_rows = products.product_rows(rows.metric, rows.features, rows.order.places)
        if self.product_rows and book.columns <= tuning.NARROW_COLUMNS:  # a kernel can sum so few squares itself
            scaled = rows.metric.scaled(rows.features[rows.order.places])
            self.anchors = _neighbours_together(self.anchors, rows.order.labels, scaled)
            self.table = ScoreTable(scaled, _alone(self.anchors, SQUARED_DISTANCE))
        by_distance = np.argsort(self.exact(np.zeros(1, np.int64), rows.all)[0], kind="stable")
        self._probe_rows = np.union1d(rows.order.pool(tuning.LOG_PROBES), by_distance[-tuning.FAR_PROBES :])

    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.rows.distances(self.anchors[ids], rows)

    def _make_maps(self, ids: np.ndarray) -> np.ndarray:
        if self.product_rows and self.product_rows.whole:
            probes = products.whole_distances(self.product_rows, self.anchors[ids], self._probe_rows)
        else:
            probes = self.exact(ids, self._probe_rows)
        if self.rows.metric.name == "precomputed":
            own = probes.min(axis=1).clip(max=0).astype(np.float64)
        else:
            own = np.full(len(ids), -1.0 if self.rows.metric.name == "rbf" else 0.0)
        return bins.log_maps(probes, own, self.book.sample, self.layout.bins)

    def _encode(self, ids: np.ndarray, maps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if (data := self.product_rows) is None:
            return super()._encode(ids, maps, rows)
        return products.product_codes(
            data, products.binned_centres(data, self.anchors[ids], maps, self.layout.bins), rows
        )

    def _code_values(self, values: np.ndarray, first: int, maps: np.ndarray, out: np.ndarray) -> None:
        bins.log_codes(values, first, maps, self.layout.bins, out)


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
        self.table = ScoreTable(rows.distance_table(self.anchors), self._pairs)

    def candidates(self, ids: np.ndarray) -> CandidateRules:
        anchors = self.anchors[self._pairs[ids]].astype(np.int32)
        ranks = self.rows.order.ranks[anchors]
        [kind] = _kinds(self.book, PAIRS)
        ties = np.ascontiguousarray(tie_order(kind, ranks, ranks[:, ::-1]))
        return CandidateRules(anchors, self.rows.order.labels[anchors], ties, self.single_valued)


class ColumnScores(ScoreSet):
    """The value in each numeric column."""

    single_valued = True

    def __init__(self, rows: SearchRows, layout: ScoreLayout, book: Codebook) -> None:
        super().__init__(rows, layout, book)
        self._columns = np.delete(np.arange(book.columns), list(book.categorical))
        self.count = len(self._columns)
        if layout.table_height:
            self.table = ScoreTable(rows.column_values(self._columns, rows.all), _alone(np.arange(self.count)))

    def candidates(self, ids: np.ndarray) -> CandidateRules:
        return column_candidates(self._columns[ids], self.book)

    def exact(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return super().exact(ids, rows) if self.table else self.rows.column_values(self._columns[ids], rows)

    def _encode(self, ids: np.ndarray, maps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if is_dense(self.rows.features):
            return super()._encode(ids, maps, rows)
        part, out = self.rows.sparse_columns(self._columns[ids], rows), _blank_codes(ids, rows)
        bins.sparse_edge_codes((part.indptr, part.indices, part.data), maps, self.layout.bins, out)
        return out


def column_candidates(columns: np.ndarray, book: Codebook) -> CandidateRules:
    """A rule on a column has no anchors, and may have any output."""
    [kind] = _kinds(book, COLUMNS)
    ties = tie_order(kind, columns[:, None], np.arange(2))
    anchors, outputs = np.full(ties.shape, -1, np.int32), np.full(ties.shape, -1 - book.classes, np.int32)
    return CandidateRules(anchors, outputs, ties, single_valued=True)
