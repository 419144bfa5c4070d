"""The three families of sources: the rules that they make, their exact scores, and their bucket codes."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD, Codebook
from dlmdist.engine.greedy.layout import NARROW_COLUMNS, Family
from dlmdist.engine.greedy.space import Lines, Order, Space
from dlmdist.scores.greedy import buckets
from dlmdist.scores.greedy.buckets import TILE
from dlmdist.scores.greedy.exact import SQUARED_GAPS
from dlmdist.scores.greedy.lanes import NO_TIE, Sides, tie_order

_PROBES, _FAR_PROBES, _PROBES_PER_BUCKET = 256, 16, 8
_CELLS_AT_ONCE, _PROBE_CELLS = 1 << 20, 1 << 22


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

    @cached_property
    def pure(self) -> bool:
        """Whether scores tie so often that it pays to give half of the buckets to single values."""
        probes = np.sort(self._probes(np.linspace(0, self.count - 1, 16).astype(np.int64)), axis=1)
        return bool((np.diff(probes) != 0).sum() < 16 * self.family.buckets)

    @cached_property
    def table(self) -> np.ndarray:
        """Exact scores in memory, where the family has `table_lines`."""
        return self.scores(np.arange(self.count), self.space.all_rows)

    def lines(self, ids: np.ndarray) -> np.ndarray:
        """For each source, the line of the table to add and the one to subtract."""
        return np.column_stack([ids, np.full(len(ids), -1)])

    def compiled_scoring(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """A table and its lines, if a kernel can find exact scores by itself."""
        return (self.table, self.lines(ids)) if self.family.table_lines else None

    def panel(self, panel: int) -> np.ndarray:
        """Its sources, with the last repeated to fill a tile."""
        start, stop = panel * self.family.side, min((panel + 1) * self.family.side, self.count)
        return np.arange(start, stop + -stop % TILE).clip(max=stop - 1)

    def keys(self, panel: int) -> np.ndarray:
        """What maps each source's scores to buckets. They are the same on every worker."""
        if (keys := self._keys.get(panel)) is None:
            with np.errstate(all="ignore"):
                keys = self._keys[panel] = self._make_keys(self.panel(panel))
        return keys

    def forget_keys(self, panel: int) -> None:
        self._keys.pop(panel, None)

    def codes(self, panel: int, rows: np.ndarray, tiles: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For some `tiles` of the panel."""
        chosen = np.arange(len(self.keys(panel))).reshape(-1, TILE)[tiles].ravel()
        ids, keys = self.panel(panel)[chosen], self.keys(panel)[chosen]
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

    def _make_keys(self, ids: np.ndarray) -> np.ndarray:
        return buckets.edge_keys(self._probes(ids), self.family.buckets, self.pure)

    def _encode(self, ids: np.ndarray, keys: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if (real := ids.searchsorted(ids[-1]) + 1) < len(ids):  # the padding is never read for a rule
            ids, out[-1] = ids[:real], 0
        if self.family.table_lines:
            table, lines = self.table, self.lines(ids)
        else:
            table, lines, rows = self.scores(ids, rows), self.lines(np.arange(len(ids))), np.arange(len(rows))
        buckets.edge_codes(table, lines, rows, keys, self.family.buckets, self.pure, out)

    @cached_property
    def _probe_rows(self) -> np.ndarray:
        return self._first_rows(_PROBES_PER_BUCKET * self.family.buckets)

    def _first_rows(self, fewest: int) -> np.ndarray:
        """Few sources can afford many probes, which show where their tails lie."""
        cells = _PROBE_CELLS * (8 if self.family.table_lines else 1)
        return self.space.order.pool(max(fewest, min(self.book.sample // 8, cells // self.family.sources)))

    @cached_property
    def _probe_table(self) -> np.ndarray:
        return self.table.take(self._probe_rows, axis=1)

    def _probes(self, ids: np.ndarray) -> np.ndarray:
        """Scores on the first rows of the draw."""
        if not self.family.table_lines:
            return self.scores(ids, self._probe_rows)
        return table_scores(self._probe_table, self.lines(ids))


def table_scores(table: np.ndarray, lines: np.ndarray) -> np.ndarray:
    return np.asarray(table[lines[:, 0]] - table[lines[:, 1]] if lines[0, 1] >= 0 else table[lines[:, 0]])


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
            np.column_stack([rows, rows * 0 - 1]),
            np.column_stack([labels, -1 - labels]),
            np.column_stack(ties),
            self.pure,
        )

    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.space.distances(self.rows[ids], rows)

    @cached_property
    def table(self) -> np.ndarray:
        return self.space.table(self.rows)


class ManyCentres(Centres):
    """Too many for a table of their distances. Their keys are logarithmic, which is quicker than a search of edges."""

    pure = False

    def __init__(self, space: Space, family: Family, book: Codebook) -> None:
        super().__init__(space, family, book)
        self.scaled_rows = None
        if book.columns <= NARROW_COLUMNS and space.products:
            self.scaled_rows = space.metric.scaled(space.features[space.order.places])
            self.rows = _neighbours_together(self.rows, space.order.labels, self.scaled_rows)

    def compiled_scoring(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        lines = np.column_stack([self.rows[ids], np.full(len(ids), SQUARED_GAPS)])
        return None if self.scaled_rows is None else (self.scaled_rows, lines)

    @cached_property
    def _probe_rows(self) -> np.ndarray:
        """With the rows farthest from the first, so that the range reaches into a heavy tail."""
        far = np.argsort(self.scores(np.zeros(1, np.int64), self.space.all_rows)[0], kind="stable")[-_FAR_PROBES:]
        return np.union1d(self._first_rows(_PROBES), far)

    def _make_keys(self, ids: np.ndarray) -> np.ndarray:
        if (products := self.space.products) and products.whole:
            probes = products.whole_distances(self.rows[ids], self._probe_rows)
        else:
            probes = self._probes(ids)
        own = {"rbf": -1.0, "precomputed": probes.min(axis=1).clip(max=0)}.get(self.space.metric.name, 0.0)
        return buckets.distance_keys(probes, own + np.zeros(len(ids)), self.book.sample, self.family.buckets)

    def line(self, source: int) -> np.ndarray:
        if not (products := self.space.products):
            return super().line(source)
        panel, place = divmod(source, self.family.side)
        return products.line(self.rows[source], self.keys(panel)[place], self.family.buckets)

    def _tiles_at_once(self, rows: int) -> int:
        return self.family.side // TILE if self.space.products else super()._tiles_at_once(rows)

    def _encode(self, ids: np.ndarray, keys: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if products := self.space.products:
            products.codes(self.rows[ids], keys, rows, self.family.buckets, out)
        else:
            buckets.log_codes(self.scores(ids, rows), keys, self.family.buckets, out)


def _neighbours_together(rows: np.ndarray, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Near centres give a row like codes, which share cache lines, and a rule covers them a whole tile at a time."""
    starts = np.flatnonzero(np.diff(labels[rows], prepend=-1)).tolist()
    rows, spans = rows.copy(), list(pairwise([*starts, len(rows)]))
    while spans:
        start, stop = spans.pop()
        if start < (middle := (start + stop + TILE) // (2 * TILE) * TILE) < stop and stop - start > TILE:
            part = rows[start:stop]
            probes = np.sort(features[part[:: len(part) // 32]], axis=0)
            part[:] = part[features[part, (probes[-5] - probes[4]).argmax()].argsort(kind="stable")]
            spans += [(start, middle), (middle, stop)]
    return rows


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
            return self.space.table(self.rows)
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
        return Sides(rows, self.space.order.labels[rows].astype(np.int64), np.ascontiguousarray(ties), self.pure)

    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        first, second = self.pairs[ids].T
        return np.asarray(self.table[first[:, None], rows] - self.table[second[:, None], rows])


def column_sides(columns: np.ndarray, book: Codebook) -> Sides:
    ties = tie_order(THRESHOLD, columns[:, None], np.arange(2))
    return Sides(np.full(ties.shape, -1), np.full(ties.shape, -1 - book.classes), ties, True)


class Columns(Sources):
    pure = True

    def __init__(self, space: Space, family: Family, book: Codebook) -> None:
        super().__init__(space, family, book)
        self.columns = np.setdiff1d(np.arange(book.columns), list(book.categorical))
        self.count = len(self.columns)

    def sides(self, ids: np.ndarray) -> Sides:
        return column_sides(self.columns[ids], self.book)

    def scores(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.space.columns(self.columns[ids], rows)
