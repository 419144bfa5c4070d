"""The three families of sources: the rules that they make, their exact scores, and their bucket codes."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from dlmdist.bounds.code import BALL, HALFSPACE, HOLE, THRESHOLD, Codebook
from dlmdist.engine.greedy.layout import Family
from dlmdist.engine.greedy.space import Lines, Order, Space
from dlmdist.scoring.greedy import buckets
from dlmdist.scoring.greedy.buckets import TILE
from dlmdist.scoring.greedy.lanes import NO_TIE, Sides, tie_order

_PROBES, _FAR_PROBES = 256, 16
_CELLS_AT_ONCE = 1 << 20


class Sources(ABC):
    """Sources are named by numbers from 0 to `count`. Those that are coded together fill whole tiles."""

    count: int

    def __init__(self, space: Space, family: Family, book: Codebook) -> None:
        self.space, self.family, self.book = space, family, book
        self._keys: dict[int, np.ndarray] = {}

    @abstractmethod
    def sides(self, ids: np.ndarray) -> Sides: ...

    @abstractmethod
    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Exact, as sources by rows."""

    @abstractmethod
    def _make_keys(self, ids: np.ndarray) -> np.ndarray: ...

    @cached_property
    def table(self) -> np.ndarray:
        """Exact scores in memory, where the family has `table_lines`."""
        return self.scores(np.arange(self.count), self.space.all_rows)

    def lines(self, ids: np.ndarray) -> np.ndarray:
        """For each source, the line of the table to add and the one to subtract."""
        return np.column_stack([ids, np.full(len(ids), -1)])

    def panel(self, panel: int) -> np.ndarray:
        """Its sources, with the last repeated to fill a tile."""
        start, stop = panel * self.family.side, min((panel + 1) * self.family.side, self.count)
        return np.arange(start, stop + -stop % TILE).clip(max=stop - 1)

    def keys(self, panel: int) -> np.ndarray:
        """What maps each source's scores to buckets. They are the same on every worker."""
        if panel not in self._keys:
            with np.errstate(all="ignore"):
                self._keys[panel] = self._make_keys(self.panel(panel))
        return self._keys[panel]

    def codes(self, panel: int, rows: np.ndarray) -> np.ndarray:
        ids, keys = self.panel(panel), self.keys(panel)
        out = np.empty((len(ids) // TILE, len(rows), TILE), np.uint8)
        step = self._tiles_at_once(len(rows))
        for start in range(0, len(out), step):
            part = slice(start * TILE, (start + step) * TILE)
            self._encode(ids[part], keys[part], rows, out[start : start + step])
        return out

    def line(self, source: int) -> np.ndarray:
        """One source's codes for all rows, as a column."""
        out = np.empty((1, len(self.space.all_rows), 1), np.uint8)
        panel, place = divmod(source, self.family.side)
        self._encode(np.array([source]), self.keys(panel)[place : place + 1], self.space.all_rows, out)
        return out[0]

    def _tiles_at_once(self, rows: int) -> int:
        return max(1, _CELLS_AT_ONCE // (TILE * max(1, rows)))

    def _encode(self, ids: np.ndarray, keys: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if self.family.table_lines:
            buckets.log_codes(self.table, self.lines(ids), rows, keys, self.family.buckets, out)
        else:
            lines = self.lines(np.arange(len(ids)))
            buckets.log_codes(self.scores(ids, rows), lines, np.arange(len(rows)), keys, self.family.buckets, out)

    def _probes(self, count: int) -> np.ndarray:
        """The first rows of the draw, or all rows where they are few."""
        return self.space.order.pool(count if self.book.sample > 4 * count else self.book.sample)


class Centres(Sources):
    def __init__(self, space: Space, family: Family, book: Codebook) -> None:
        super().__init__(space, family, book)
        self.rows = space.order.pool(book.pool)
        self.count = len(self.rows)

    def sides(self, ids: np.ndarray) -> Sides:
        rows = self.rows[ids]
        labels, ranks = self.space.order.labels[rows].astype(np.int64), self.space.order.ranks[rows]
        ties = [tie_order(kind, ranks, 0) if kind in self.book.kinds else ranks * 0 + NO_TIE for kind in (BALL, HOLE)]
        return Sides(
            np.column_stack([rows, rows * 0 - 1]), np.column_stack([labels, -1 - labels]), np.column_stack(ties), False
        )

    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.space.distances(self.rows[ids], rows)

    @cached_property
    def _probe_rows(self) -> np.ndarray:
        """With the rows farthest from the first, so that the range reaches into a heavy tail."""
        far = np.argsort(self.scores(np.zeros(1, np.int64), self.space.all_rows)[0], kind="stable")[-_FAR_PROBES:]
        return np.union1d(self._probes(_PROBES), far)

    def _make_keys(self, ids: np.ndarray) -> np.ndarray:
        if self.family.table_lines:
            probes = self.table[ids].take(self._probe_rows, axis=1)
        elif (products := self.space.products) and products.whole:
            probes = products.whole_distances(self.rows[ids], self._probe_rows)
        else:
            probes = self.scores(ids, self._probe_rows)
        own = {"rbf": -1.0, "precomputed": probes.min(axis=1).clip(max=0)}.get(self.space.metric.name, 0.0)
        return buckets.distance_keys(probes, own + np.zeros(len(ids)), self.book.sample, self.family.buckets)

    def _encode(self, ids: np.ndarray, keys: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if not self.family.table_lines and (products := self.space.products):
            products.codes(self.rows[ids], keys, rows, self.family.buckets, out)
        else:
            super()._encode(ids, keys, rows, out)


def pair_anchors(order: Order, book: Codebook, count: int) -> np.ndarray:
    """Rows of the pool, taken from each class in turn so that a rare one has its share."""
    pool = order.pool(book.pool)
    pool = pool[np.lexsort((order.places[pool], order.labels[pool]))]
    turns = np.arange(len(pool)) - order.labels[pool].searchsorted(order.labels[pool])
    return np.sort(pool[np.argsort(turns, kind="stable")[:count]])


class Pairs(Sources):
    """The high side of the pair (a, b) is the low side of (b, a)."""

    def __init__(self, space: Space, family: Family, book: Codebook, stored: Lines | None) -> None:
        super().__init__(space, family, book)
        self.stored, self.rows = stored, pair_anchors(space.order, book, family.table_lines)
        labels = space.order.labels[self.rows]
        later = labels.searchsorted(labels, side="right")  # the first anchor of a later class
        starts = np.concatenate([[0], np.cumsum(len(labels) - later)])
        self.count = min(int(starts[-1]), family.sources)
        # One pair from each of `count` equal stretches of the list of all pairs. The anchors are random already.
        edges = np.arange(self.count + 1) * starts[-1] // max(1, self.count)
        picks = edges[:-1] + (np.random.PCG64(0).random_raw(self.count) >> 1).astype(np.int64) % np.diff(edges)
        first = starts.searchsorted(picks, side="right") - 1
        self.pairs = np.column_stack([first, later[first] + picks - starts[first]])

    @cached_property
    def table(self) -> np.ndarray:
        if self.stored is None:
            return self.space.distances(self.rows, self.space.all_rows)
        table = np.empty((len(self.rows), self.book.sample))
        for span in map(self.stored.span, range(self.stored.chunks)):
            if (lines := self.stored.store.read((span,))) is None:
                lines = self.space.distances(self.rows[span], self.space.all_rows)
                self.stored.store.write((span,), lines)
            table[span] = lines
        return table

    def lines(self, ids: np.ndarray) -> np.ndarray:
        return np.asarray(self.pairs[ids])

    def sides(self, ids: np.ndarray) -> Sides:
        rows = self.rows[self.pairs[ids]]
        ranks = self.space.order.ranks[rows]
        ties = tie_order(HALFSPACE, ranks, ranks[:, ::-1])
        return Sides(rows, self.space.order.labels[rows].astype(np.int64), np.ascontiguousarray(ties), False)

    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        first, second = self.pairs[ids].T
        return np.asarray(self.table[first[:, None], rows] - self.table[second[:, None], rows])

    @cached_property
    def _probe_table(self) -> np.ndarray:
        far = np.argsort(self.table[0], kind="stable")[-_FAR_PROBES // 2 :]
        return np.asarray(self.table.take(np.union1d(self.space.order.pool(_PROBES // 4), far), axis=1))

    def _make_keys(self, ids: np.ndarray) -> np.ndarray:
        first, second = self.pairs[ids].T
        probes = self._probe_table[first] - self._probe_table[second]
        return buckets.centred_keys(probes, self.book.sample, self.family.buckets)


def column_sides(columns: np.ndarray, book: Codebook) -> Sides:
    ties = tie_order(THRESHOLD, columns[:, None], np.arange(2))
    return Sides(np.full(ties.shape, -1), np.full(ties.shape, -1 - book.classes), ties, True)


class Columns(Sources):
    def __init__(self, space: Space, family: Family, book: Codebook) -> None:
        super().__init__(space, family, book)
        self.columns = np.setdiff1d(np.arange(book.columns), list(book.categorical))
        self.count = len(self.columns)

    def sides(self, ids: np.ndarray) -> Sides:
        return column_sides(self.columns[ids], self.book)

    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.space.columns(self.columns[ids], rows).T)

    def _make_keys(self, ids: np.ndarray) -> np.ndarray:
        probes = self.scores(ids, self._probes(8 * self.family.buckets))
        return buckets.column_keys(probes, self.family.buckets)

    def _encode(self, ids: np.ndarray, keys: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        real = ids[-1] - ids[0] + 1
        out[-1] = 0
        values = self.space.columns(self.columns[ids[:real]], rows)
        buckets.edge_codes(values, keys[:real], self.family.buckets, out)
