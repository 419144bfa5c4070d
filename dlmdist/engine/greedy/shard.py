"""What a worker does in a round. All that it remembers is a cache: a task's arguments decide its result."""

import threading
from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE
from dlmdist.engine.greedy.group import Categories, Group
from dlmdist.engine.greedy.layout import Family, Layout
from dlmdist.engine.greedy.sources import Centres, Columns, ManyCentres, Pairs, Sources
from dlmdist.engine.greedy.space import Lines, Order, Space
from dlmdist.engine.sample import Sample
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.scores.greedy.buckets import TILE, UNWRITTEN
from dlmdist.scores.greedy.lanes import FAMILY, NO_TIE, Lanes
from dlmdist.scores.greedy.prefixes import pack, unpack
from dlmdist.scores.greedy.products import transpose_tiles
from dlmdist.scores.metric import Metric


class Question(NamedTuple):
    """The lanes of a round, with sets of rows packed."""

    slots: np.ndarray
    uncovered: np.ndarray
    guarded: np.ndarray
    weights: np.ndarray
    hopeful: np.ndarray


class Answer(NamedTuple):
    """For each lane: the best usefulness, or 0 for no rule; the rule as in `Lanes.rules`; and where it fires."""

    best: np.ndarray
    rules: np.ndarray
    fires: np.ndarray


class Commons:
    """What one worker has: the rows, the sources, and the shards that it was lately asked about."""

    def __init__(
        self,
        order: Order,
        metric: Metric,
        source: Sample | Lines,
        layout: Layout,
        code_store: ScoreMatrix | None,
        pair_store: Lines | None,
    ) -> None:
        self._recipe = (order, metric, source, layout, code_store, pair_store)
        self.space, self.layout, self.code_store = Space(order, metric, source), layout, code_store
        self.sources = {family.kind: self._sources(family, pair_store) for family in layout.families}
        self._shards: dict[int, tuple[Shard, int]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Commons, self._recipe

    def __sizeof__(self) -> int:
        """Enough that Dask brings tasks here and does not move this, and too little for it to be spilled."""
        return self.layout.memory // 2 + (1 << 24)

    def _sources(self, family: Family, pair_store: Lines | None) -> Sources:
        if family.kind == HALFSPACE:
            return Pairs(self.space, family, self.layout.book, pair_store)
        kind = Columns if family.kind != BALL else Centres if family.table_lines else ManyCentres
        return kind(self.space, family, self.layout.book)

    def shard(self, number: int, turn: int) -> "Shard":
        """`turn` counts the coordinator's calls."""
        with self._lock:
            if number not in self._shards:  # the work was dealt again, so the others may have moved
                self._shards = {other: held for other, held in self._shards.items() if held[1] >= turn}
            shard = self._shards[number][0] if number in self._shards else Shard(self.layout, number)
            self._shards[number] = shard, turn
        return shard


class Shard:
    """Every so many panels of each family."""

    def __init__(self, layout: Layout, number: int) -> None:
        self.layout, self.number = layout, number
        self._groups: list[Group | Categories] | None = None
        self._lock = threading.RLock()

    def groups(self, commons: Commons) -> list[Group | Categories]:
        with self._lock:
            if self._groups is None:
                self._groups = self._make_groups(commons)
            return self._groups

    def _make_groups(self, commons: Commons) -> list[Group | Categories]:
        layout, start = self.layout, self.number
        groups: list[Group | Categories] = []
        for family in layout.families:
            sources = commons.sources[family.kind]
            count = -(-sources.count // family.side)
            if panels := range(start, count, layout.shards):
                groups.append(Group(sources, panels, layout, commons.code_store if family.kind == BALL else None))
            start = (start - count) % layout.shards
        if columns := sorted(layout.categorical)[start :: layout.shards]:
            groups.append(Categories(commons.space, np.array(columns), layout))
        return groups

    def build(self, commons: Commons, share: float) -> None:
        with self._lock:
            for group in self.groups(commons):
                group.build(share)

    def answer(self, commons: Commons, question: Question) -> Answer:
        order, size = commons.space.order, len(question.slots)
        uncovered, guarded = (unpack(rows, len(order.labels)) for rows in (question.uncovered, question.guarded))
        best, rules = np.zeros(size), np.full((size, FAMILY + 1), -1)
        rules[:, 0] = NO_TIE
        slots, weights, hopeful = question.slots.copy(), question.weights.copy(), question.hopeful.copy()  # writable
        room = np.empty(UNWRITTEN), np.empty((3, self.layout.book.classes), np.int64)
        constrained = self.layout.book.constrained
        lanes = Lanes(
            slots, uncovered, guarded, weights, hopeful, constrained, order.labels, order.ranks, best, rules, *room
        )
        fires = np.zeros_like(question.uncovered)
        with self._lock:
            groups, self._groups = self.groups(commons), None  # a failure must not leave half an update behind
            for number, group in enumerate(groups):
                group.improve(lanes, number)
            for number, group in enumerate(groups):
                if (won := rules[:, FAMILY] == number).any():
                    fires[won] = pack(group.fires(rules[won]))
            self._groups = groups
        return Answer(best, rules, fires)


def mirror(commons: Commons, first: int, seconds: list[int], targets: dict[int, np.ndarray] | None) -> None:
    """Codes a panel and each earlier one against each other's rows from one product, into `targets` or the store."""
    centres, products = commons.sources[BALL], commons.space.products
    assert products is not None
    rows, side = commons.space.all_rows, centres.family.side

    def block(panel: int) -> slice:
        return slice(panel * side, min((panel + 1) * side, len(rows)))

    def encode(panel: int, other: int, sheets: np.ndarray) -> None:
        ids = centres.panel(panel)
        codes = np.empty((len(ids) // TILE, sheets.shape[1], TILE), np.uint8)
        products.encode(sheets, ids, centres.keys(panel), rows[block(other)], centres.family.buckets, codes)
        if targets is not None:
            targets[panel][:, block(other)] = codes
        elif commons.code_store is not None:
            commons.code_store.write(panel, other, codes)

    ids = centres.panel(first)
    own = products.rows[ids if ids[-1] == ids[-2] else block(first)]  # with a view, NumPy halves a diagonal block
    product = np.empty((side, len(own)), np.float32)
    turned = np.empty((side // TILE, len(rows[block(first)]), TILE), np.float32)
    for second in seconds:
        others = products.rows[block(second)]
        encode(first, second, np.matmul(others, own.T, out=product[: len(others)])[None])
        if second != first:
            transpose_tiles(product, turned)
            encode(second, first, turned)
