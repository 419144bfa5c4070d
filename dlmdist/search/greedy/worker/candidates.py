"""The search for the most useful rule among one partition's scores of one type."""

from functools import lru_cache, partial

import numpy as np

from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.scores.histogram import TILE
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.kernels import bounds, exact
from dlmdist.search.greedy.kernels.categories import best_category_rules
from dlmdist.search.greedy.kernels.rounds import BORDER, NO_RULE, SCORE, SIDE, TIE, Round
from dlmdist.search.greedy.layout import WorkLayout, counts_type
from dlmdist.search.greedy.worker.rows import SearchRows
from dlmdist.search.greedy.worker.scores import ScoreSet, column_candidates


class BinnedSearch:
    """Some panels of scores, with their codes and their histograms for each run in progress."""

    def __init__(self, scores: ScoreSet, panels: range, matrix: ScoreMatrix, slots: int) -> None:
        self.scores, self.panels, self.matrix, self.layout = scores, panels, matrix, scores.layout
        self.rows, self.labels, self.classes = scores.rows.all, scores.rows.order.labels, scores.book.classes
        self.ids = np.concatenate([scores.panel(panel) for panel in panels])
        self.candidates = scores.candidates(self.ids)
        self.candidates.ties[1:][np.diff(self.ids) == 0] = NO_RULE  # the padding
        self.table = scores.table and scores.table._replace(terms=scores.table.terms[self.ids])
        tiles = len(self.ids) // TILE
        kept, shape = tiles if self.layout.keeps_histograms else 0, (self.classes, self.layout.bins + 1, TILE)
        count_type = counts_type(len(self.rows))
        self.histograms = bounds.RunHistograms(
            codes=_aligned_zeros((tiles, len(self.rows) if self.layout.keeps_codes else 0, TILE), np.uint8),
            initial=_aligned_zeros((kept, *shape), count_type),
            counts=_aligned_zeros((slots, max(1, kept), *shape), count_type),
            counted=np.zeros((slots, len(self.rows)), bool),
        )
        self.has_codes = False
        """Whether other tasks have put the codes in place."""
        self._prepared = 0
        recent = lru_cache(1 + tuning.RECENT_CODE_BYTES // len(self.rows))
        self._codes = recent(partial(_codes_of_one, scores, self.ids, self.histograms.codes))

    def tiles(self, panel: int) -> slice:
        size = self.layout.panel_scores // TILE
        return slice(self.panels.index(panel) * size, (self.panels.index(panel) + 1) * size)

    def prepare(self, share: float) -> None:
        """Compute the codes and the histograms of all rows, for this share of the panels."""
        while self._prepared < share * len(self.panels):
            panel = self.panels[self._prepared]
            kept, initial = self.histograms.codes[self.tiles(panel)], self.histograms.initial[self.tiles(panel)]
            live = np.ones((len(kept), TILE), bool)
            for block in [slice(None)] if self.has_codes else self.layout.blocks(len(self.rows)):
                codes = kept if self.has_codes else self._chunk(panel, block)
                if self.layout.keeps_codes and not self.has_codes:
                    kept[:, block] = codes
                if self.layout.keeps_histograms:
                    update = bounds.update_of(self.rows[: codes.shape[1]], self.labels[block], self.classes, 1)
                    bounds.count(codes, update, live, np.arange(len(live)), initial)
            if self.layout.keeps_codes:
                self.scores.panel_maps.pop(panel, None)
            self._prepared += 1

    def _chunk(self, panel: int, block: slice) -> np.ndarray:
        compute = partial(self.scores.codes, panel, self.rows[block])
        if not self.matrix.stored:  # the pairs may prove to be fewer than the matrix has room for
            return compute()
        return self.matrix.chunk(panel, block.start // self.layout.block_rows, compute)

    def improve(self, round_: Round) -> None:
        """Replace each run's best rule, if these scores make a better one."""
        self.prepare(1)
        if self.layout.keeps_codes and self.layout.keeps_histograms and self.table:
            exact.best_rules(round_, self.histograms, self.candidates, self.table)
            return
        if not self.layout.keeps_codes:
            self._update_without_codes(round_)
        for run in range(len(round_.slots)):
            self._visit_sides(round_, run, bounds.count_and_bound(self.histograms, self.candidates, round_, run))

    def _update_without_codes(self, round_: Round) -> None:
        """Update the histograms from codes that are computed again, or read from the work folder if that is quicker."""
        live = [bounds.live_scores(self.candidates, uncovered) for uncovered in round_.uncovered]
        changes = [bounds.restart(self.histograms, *each) for each in zip(round_.slots, round_.uncovered, strict=True)]
        changed = np.unique(np.concatenate([rows for rows, _ in changes]))
        terms = len(changed) * self.scores.book.columns
        reads = self.matrix.stored and terms > tuning.COLUMNS_PER_READ * len(self.rows)
        changed = self.rows if reads else changed
        for block in self.layout.blocks(len(changed)):
            rows, labels = changed[block], self.labels[changed[block]]
            updates = [
                bounds.update_of(np.flatnonzero(np.isin(rows, own, kind="table")), labels, self.classes, step)
                for own, step in changes
            ]
            for panel in self.panels:
                tiles = self.tiles(panel)
                if len(needed := np.flatnonzero(np.any([flags[tiles] for flags in live], axis=(0, 2)))):
                    codes = self._chunk(panel, block)[needed] if reads else self.scores.codes(panel, rows, needed)
                    for slot, update, flags in zip(round_.slots, updates, live, strict=True):
                        bounds.count(codes, update, flags[tiles], needed, self.histograms.counts[slot, tiles])

    def _visit_sides(self, round_: Round, run: int, upper_bounds: np.ndarray) -> None:
        """Visit sides in the order of their bounds until none could win, computing exact scores as they are needed."""
        state, ties = exact.run_state(round_, run), self.candidates.ties.ravel()

        def could_win(place: int) -> bool:
            best = round_.usefulness[run], -round_.rules[run, TIE]
            return bool(upper_bounds[place] > 0 and (float(upper_bounds[place]), -ties[place]) > best)

        def visit(place: int) -> None:
            score, high = divmod(place, 2)
            side = exact.Side(self.candidates, score, high, self._histogram(round_, run, score), self._codes(score))
            if size := exact.find_window(round_, state, side):
                values = self.scores.exact(self.ids[score : score + 1], state.window[:size])[0]
                exact.try_borders(round_, state, side, -values if high else values)

        if could_win(highest := int(upper_bounds.argmax())):  # this leaves few rivals to sort
            visit(highest)
        rivals = np.flatnonzero((upper_bounds >= round_.usefulness[run]) & (upper_bounds > 0))
        for place in rivals[np.lexsort((ties[rivals], -upper_bounds[rivals]))].tolist():
            if not could_win(place):
                break
            if place != highest:
                visit(place)

    def _histogram(self, round_: Round, run: int, score: int) -> np.ndarray:
        """Return one score's histogram of the uncovered rows, as classes by bins."""
        if self.layout.keeps_histograms:
            return np.asarray(self.histograms.counts[round_.slots[run], score // TILE, :, :, score % TILE].copy())
        cells = (self.labels * (self.layout.bins + 1) + self._codes(score))[round_.uncovered[run]]
        counts = np.bincount(cells, minlength=self.classes * (self.layout.bins + 1))
        return counts.astype(self.histograms.counts.dtype).reshape(self.classes, -1)

    def fires(self, rules: np.ndarray) -> np.ndarray:
        """Return where these rules fire, as rules by all rows. Only rows in the border's bin need an exact score."""
        signs = 1 - 2 * rules[:, SIDE, None]
        if self.layout.table_height:
            values = signs * self.scores.exact(self.ids[rules[:, SCORE]], self.rows)
            return np.asarray(values < values[np.arange(len(rules)), rules[:, BORDER], None])
        fires = np.empty((len(rules), len(self.rows)), bool)
        for fired, sign, (score, border) in zip(fires, signs, rules[:, [SCORE, BORDER]].tolist(), strict=True):
            codes = self._codes(score)
            fired[:] = codes < codes[border] if sign > 0 else (codes > codes[border]) & (codes < self.layout.bins)
            beside = np.flatnonzero(codes == codes[border])
            values = sign * self.scores.exact(self.ids[score : score + 1], beside)[0]
            fired[beside] = values < values[beside.searchsorted(border)]
        return fires


def _codes_of_one(scores: ScoreSet, ids: np.ndarray, kept: np.ndarray, score: int) -> np.ndarray:
    """Return one score's codes for all rows."""
    return kept[score // TILE, :, score % TILE].copy() if kept.size else scores.codes_of_one(ids[score])


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """NumPy aligns to 16 bytes, which would spread each row's codes for a tile over two cache lines."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + TILE, np.uint8)
    return room[-room.ctypes.data % TILE :][:size].view(dtype).reshape(shape)


class CategorySearch:
    """Some categorical columns. They need no bins, and are counted by value in each round."""

    def __init__(self, rows: SearchRows, columns: np.ndarray, layout: WorkLayout) -> None:
        self.candidates = column_candidates(columns, layout.book)
        self.values = np.empty((len(columns), len(rows.all)), np.int32)
        for values, column in zip(self.values, columns[:, None], strict=True):
            values[:] = np.unique(rows.column_values(column, rows.all)[0], return_inverse=True)[1]
        self.distinct = self.values.max(axis=1) + 1

    def improve(self, round_: Round) -> None:
        best_category_rules(round_, self.candidates, self.values, self.distinct)

    def fires(self, rules: np.ndarray) -> np.ndarray:
        values = self.values[rules[:, SCORE]]
        return np.asarray((values == values[np.arange(len(rules)), rules[:, BORDER], None]) != rules[:, SIDE, None])
