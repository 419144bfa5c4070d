"""One shard's sources of one family: their codes, their histograms for each lane, and the search for the best rule."""

import numpy as np

from dlmdist.engine.greedy.layout import LINE_CACHE_BYTES, Layout
from dlmdist.engine.greedy.sources import Sources, column_sides, table_scores
from dlmdist.engine.greedy.space import Space
from dlmdist.engine.greedy.storing import COLUMNS_PER_READ, row_blocks
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.scores.greedy import exact, histograms
from dlmdist.scores.greedy.buckets import TILE
from dlmdist.scores.greedy.categories import choose_category
from dlmdist.scores.greedy.lanes import BORDER, NO_TIE, SIDE, SOURCE, TIE, Lanes, true_places


class Group:
    def __init__(self, sources: Sources, panels: range, layout: Layout, store: ScoreMatrix | None) -> None:
        self.sources, self.panels, self.store, self.family = sources, panels, store, sources.family
        self.rows, self.labels = sources.space.all_rows, sources.space.order.labels
        self.ids = np.concatenate([sources.panel(panel) for panel in panels])
        self.sides = sources.sides(self.ids)
        self.sides.ties[1:][np.diff(self.ids) == 0] = NO_TIE
        self.scoring = sources.compiled_scoring(self.ids)
        tiles, rows = len(self.ids) // TILE, len(self.rows)
        self.codes = np.empty((tiles, rows if self.family.resident else 0, TILE), np.uint8)
        self.filled = False
        """Whether other tasks have put the codes in place."""
        self.first = np.zeros((tiles, layout.book.classes, self.family.buckets + 1, TILE), np.int32)
        self.built = 0
        self.counts = np.zeros((layout.wave, *self.first.shape), np.int32)
        self.counted = np.zeros((layout.wave, rows), bool)
        self._lines: dict[int, np.ndarray] = {}

    def tiles(self, panel: int) -> slice:
        size = self.family.side // TILE
        return slice(self.panels.index(panel) * size, (self.panels.index(panel) + 1) * size)

    def build(self, share: float) -> None:
        """Codes and first histograms, for this share of the panels."""
        while self.built < share * len(self.panels):
            panel = self.panels[self.built]
            tiles, live = self.tiles(panel), np.ones(self.family.side, bool)
            self.first[tiles], places = 0, np.arange(len(self.first[tiles]))
            for block in [] if self.filled else row_blocks(self.family, len(self.rows)):
                codes = self._block(panel, block)
                if self.family.resident:
                    self.codes[tiles, block] = codes
                histograms.count(
                    codes, places, self.rows[: codes.shape[1]], self.labels[block], 1, live, self.first[tiles]
                )
            if self.filled:
                histograms.count(self.codes[tiles], places, self.rows, self.labels, 1, live, self.first[tiles])
            if self.family.resident:
                self.sources.forget_keys(panel)
            self.built += 1

    def _block(self, panel: int, block: slice) -> np.ndarray:
        def compute() -> np.ndarray:
            return self.sources.codes(panel, self.rows[block])

        return self.store.chunk(panel, block.start // self.family.height, compute) if self.store else compute()

    def improve(self, lanes: Lanes, number: int) -> None:
        """Raises each lane's best rule where this group has a better one, and marks it with the group's `number`."""
        self.build(1)
        state = (self.codes, self.sides, self.first, self.counts, self.counted, lanes)
        if self.family.resident and self.scoring:
            exact.choose(*state, *self.scoring, number)
            return
        if not self.family.resident:
            live = [histograms.live_sources(self.sides, uncovered) for uncovered in lanes.uncovered]
            self._recount(lanes, live)
        for lane, slot in enumerate(lanes.slots):
            if self.family.resident:
                bounds = histograms.advance(*state, lane)
            else:
                guards = np.flatnonzero(lanes.guarded[lane])
                codes = [self.sources.codes(panel, guards) for panel in self.panels] if len(guards) else [self.codes]
                guarding = (np.concatenate(codes), np.arange(len(guards)), self.labels[guards])
                bounds = histograms.bound(self.counts[slot], self.sides, live[lane], lanes.hopeful[lane], *guarding)
            self._verify(lanes, lane, bounds.ravel(), number)

    def _recount(self, lanes: Lanes, live: list[np.ndarray]) -> None:
        """Updates the histograms from codes that are computed again, or read if that is quicker."""
        moves = [
            histograms.changes(self.counted[slot], uncovered, self.first, self.counts[slot])
            for slot, uncovered in zip(lanes.slots, lanes.uncovered, strict=True)
        ]
        moved = np.unique(np.concatenate([rows for rows, _ in moves]))
        reads = self.store is not None and len(moved) * self.sources.book.columns > COLUMNS_PER_READ * len(self.rows)
        moved = self.rows if reads else moved
        blocks = row_blocks(self.family, len(moved))
        picks = [[np.flatnonzero(np.isin(moved[block], rows, kind="table")) for rows, _ in moves] for block in blocks]
        for panel in self.panels:
            tiles = self.tiles(panel)
            alive = [flags.reshape(-1, TILE)[tiles] for flags in live]
            needed = np.flatnonzero(np.any(alive, axis=(0, 2)))
            for block, picked in zip(blocks, picks, strict=True) if len(needed) else ():
                codes = self._block(panel, block)[needed] if reads else self.sources.codes(panel, moved[block], needed)
                labels = self.labels[moved[block]]
                for slot, rows, (_, step), flags in zip(lanes.slots, picked, moves, alive, strict=True):
                    histograms.count(codes, needed, rows, labels, step, flags.ravel(), self.counts[slot, tiles])

    def _verify(self, lanes: Lanes, lane: int, bounds: np.ndarray, number: int) -> None:
        """Visits sides in order of their bounds until none could win. Exact scores are computed as they are needed."""
        left, guards = true_places(lanes.uncovered[lane]), true_places(lanes.guarded[lane])
        room = np.empty(len(left) + 1, np.int64)
        counts, ties, rule = self.counts[lanes.slots[lane]], self.sides.ties.ravel(), lanes.rules[lane]

        def visit(place: int) -> None:
            source, side = divmod(place, 2)
            common = (lanes, lane, self.sides, source, side, counts, self._line(source))
            if len(rows := room[: exact.window(*common, left, guards, room)]):
                scores = self.sources.scores(self.ids[source : source + 1], rows)[0]
                exact.sweep(*common, rows, -scores if side else scores, number)

        def could_win(place: int) -> bool:
            return bool(bounds[place] > 0 and (float(bounds[place]), -ties[place]) > (lanes.best[lane], -rule[TIE]))

        if could_win(highest := int(bounds.argmax())):
            visit(highest)
        rivals = np.flatnonzero((bounds >= lanes.best[lane]) & (bounds > 0))
        for place in rivals[np.lexsort((ties[rivals], -bounds[rivals]))].tolist():
            if not could_win(place):
                break
            if place != highest:
                visit(place)

    def _line(self, source: int) -> np.ndarray:
        """One source's codes. The same few sources come up in round after round, so the latest are kept."""
        line = self._lines.pop(source, None)
        if line is None and self.family.resident:
            line = self.codes[source // TILE, :, source % TILE, None].copy()
        self._lines[source] = line = self.sources.line(self.ids[source]) if line is None else line
        if len(self._lines) * len(self.rows) > LINE_CACHE_BYTES:
            del self._lines[next(iter(self._lines))]
        return line

    def fires(self, rules: np.ndarray) -> np.ndarray:
        """Rules by rows, covered or not."""
        signs = 1 - 2 * rules[:, SIDE, None]
        if self.family.table_lines:
            scores = signs * table_scores(self.sources.table, self.sources.lines(self.ids[rules[:, SOURCE]]))
            return np.asarray(scores < scores[np.arange(len(rules)), rules[:, BORDER], None])
        fires = np.empty((len(rules), len(self.rows)), bool)
        for fired, sign, (source, border) in zip(fires, signs, rules[:, [SOURCE, BORDER]].tolist(), strict=True):
            codes = self._line(source)[:, 0]
            fired[:] = codes < codes[border] if sign > 0 else (codes > codes[border]) & (codes < self.family.buckets)
            beside = np.flatnonzero(codes == codes[border])
            scores = sign * self.sources.scores(self.ids[source : source + 1], beside)[0]
            fired[beside] = scores < scores[beside.searchsorted(border)]
        return fires


class Categories:
    """One shard's categorical columns. They are counted afresh in each round."""

    def __init__(self, space: Space, columns: np.ndarray, layout: Layout) -> None:
        self.ties = column_sides(columns, layout.book).ties
        self.values = np.empty((len(columns), len(space.all_rows)), np.int32)
        for line, column in zip(self.values, columns[:, None], strict=True):
            line[:] = np.unique(space.columns(column, space.all_rows)[0], return_inverse=True)[1]
        self.distinct = self.values.max(axis=1) + 1

    def build(self, share: float) -> None:
        """There is nothing to build."""

    def improve(self, lanes: Lanes, number: int) -> None:
        choose_category(self.values, self.distinct, self.ties, lanes, number)

    def fires(self, rules: np.ndarray) -> np.ndarray:
        values = self.values[rules[:, SOURCE]]
        return np.asarray((values == values[np.arange(len(rules)), rules[:, BORDER], None]) != rules[:, SIDE, None])
