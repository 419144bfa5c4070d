"""How the greedy search divides its work, and what it keeps in memory. Only `pair_budget` affects the model."""

from dataclasses import dataclass, replace

import numpy as np

from dlmdist.certificate.border_code import NUMBERED_KINDS, Codebook
from dlmdist.certificate.options import Options
from dlmdist.engine.resources import Resources
from dlmdist.scores.histogram import TILE
from dlmdist.search.greedy import tuning

COLUMNS, CENTRES, PAIRS = range(3)
"""The three types of score, by their number of anchors."""
ANCHORS = tuple(len(kind.anchor_signs) for kind in NUMBERED_KINDS)
"""The type of score that each kind of test cuts."""

_PAIRS, _PAIRS_PER_ANCHOR = 4096, 4
"""Unless all candidates are wanted, the larger of these numbers of pairs is tried."""
_PAIR_ANCHORS, _PAIR_TABLE_CELLS = 256, 1 << 24
"""Their anchors are this many rows of the pool, or more if their distances to all rows fit in this many cells."""


@dataclass(frozen=True)
class ScoreLayout:
    """How the scores of one type are binned and divided."""

    anchors: int
    """COLUMNS, CENTRES or PAIRS."""
    scores: int
    """Their number, or for pairs a bound on it."""
    bins: int
    panel_scores: int
    """The scores in a panel, all of which belong to one partition."""
    block_rows: int
    """The rows of a panel that are coded at once, and stored as one chunk."""
    table_height: int
    """The columns or anchors whose exact scores each worker keeps for all rows, or 0."""
    keeps_codes: bool = False
    keeps_histograms: bool = True

    @property
    def panels(self) -> int:
        return -(-self.scores // self.panel_scores)

    @property
    def padded(self) -> int:
        """The number of scores, rounded up to whole tiles."""
        return -(-self.scores // TILE) * TILE

    def blocks(self, rows: int) -> list[slice]:
        return [slice(start, min(start + self.block_rows, rows)) for start in range(0, rows, self.block_rows)]


@dataclass(frozen=True)
class WorkLayout:
    book: Codebook
    types: dict[int, ScoreLayout]
    """The types of score that are searched, by their number of anchors."""
    categorical: tuple[int, ...]
    """The categorical columns that rules may test."""
    partitions: int
    slots: int
    """The number of runs that advance together, each with histograms of its own."""
    matrix_on_disk: bool
    """Whether a precomputed matrix is too large to hold."""
    memory: int
    """The bytes that each worker needs, besides the sample's features."""


def counts_type(rows: int) -> type:
    """Return the type of a histogram's counts. A round's time goes mostly on fetching them, so small ones pay."""
    return np.uint16 if rows < 1 << 16 else np.int32


def pair_budget(book: Codebook, exact: bool) -> tuple[int, int]:
    """Return how many rows of the pool may anchor half-spaces, and how many of their pairs are tried."""
    anchors = book.pool if exact else min(book.pool, max(_PAIR_ANCHORS, _PAIR_TABLE_CELLS // book.sample))
    possible = anchors * anchors * (book.classes - 1) // (2 * book.classes)
    return anchors, max(1, possible if exact else min(possible, max(_PAIRS, _PAIRS_PER_ANCHOR * book.pool)))


def lay_out(
    options: Options, book: Codebook, runs: int, have: Resources, matrix_on_disk: bool | None = None
) -> WorkLayout:
    """Fit the work to the workers. `matrix_on_disk` is given if an earlier layout has settled it."""
    rows, precomputed, narrow = book.sample, options.metric == "precomputed", book.columns <= tuning.NARROW_COLUMNS
    room = tuning.MEMORY_SHARE * (have.memory + have.reserved) - tuning.PROCESS_BYTES
    # The table, the sample and a copy in float32 take about this much: more in float64, and less in uint8.
    room -= 0 if precomputed else 10 * rows * min(book.columns, 4096)
    if matrix_on_disk is None:
        matrix_on_disk = precomputed and 8 * rows * book.pool > max(room / 3, 8 * tuning.TABLE_CELLS)
    types = _score_layouts(book, options.candidates == "all", matrix_on_disk)
    categorical = tuple(sorted(book.categorical)) if any(ANCHORS[kind] == COLUMNS for kind in book.kinds) else ()

    codes = sum(each.padded for each in types) * rows
    small = codes * (runs + book.columns // tuning.NARROW_COLUMNS) < tuning.SMALL_WORK
    partitions = 1 if small else min(have.threads, sum(each.panels for each in types) + len(categorical))
    workers = min(have.workers, partitions)

    # Every worker has all the exact scores and scaled rows, and its share of the rest.
    counts = sum(each.padded * book.classes * (each.bins + 1) for each in types if each.keeps_histograms)
    slot_bytes = counts * np.dtype(counts_type(rows)).itemsize // workers + 4 * rows
    memory = slot_bytes + 4 * rows * len(categorical) + sum(8 * rows * each.table_height for each in types)
    memory += 8 * rows * (book.pool * (not matrix_on_disk) if precomputed else book.columns * narrow)
    memory += -(-partitions // workers) * min(tuning.RECENT_CODE_BYTES + 16 * tuning.CHUNK_BYTES, codes)
    cheap = options.metric == "euclidean" and narrow and not book.categorical
    for place, each in sorted(enumerate(types), key=lambda item: item[1].scores):
        memory += tuning.SCORE_BYTES * each.padded // workers
        size = each.padded * rows // workers
        wanted = not (cheap and each.anchors == CENTRES) or size <= tuning.NARROW_CODE_BYTES
        if not each.keeps_histograms or (wanted and memory + slot_bytes + size <= room):
            types[place], memory = replace(each, keeps_codes=True), memory + size
        elif each.anchors != CENTRES:  # the bins' edges are kept instead
            memory += 8 * each.bins * each.padded // workers

    most = min(room - memory, tuning.HISTOGRAM_BYTES)
    if have.workers == 1 and rows <= tuning.CACHED_ROWS:
        most = min(most, max(8 * slot_bytes, tuning.CACHED_HISTOGRAM_BYTES))
    slots = int(max(1, min(runs, most // slot_bytes)))
    by_anchors = {each.anchors: each for each in types}
    return WorkLayout(book, by_anchors, categorical, partitions, slots, matrix_on_disk, memory + slots * slot_bytes)


def _score_layouts(book: Codebook, exact: bool, matrix_on_disk: bool) -> list[ScoreLayout]:
    rows, layouts = book.sample, []
    for anchors in dict.fromkeys(ANCHORS[kind] for kind in book.kinds):
        if anchors == PAIRS:
            table_height, scores = pair_budget(book, exact)
        else:
            scores = book.pool if anchors == CENTRES else book.columns - len(book.categorical)
            table_height = scores if scores * rows <= tuning.TABLE_CELLS else 0
        if scores == 0:
            continue
        panel_scores = min(tuning.PANEL_SCORES, -(-scores // (16 * TILE)) * TILE)
        square = 2 * panel_scores >= tuning.PANEL_SCORES  # so that one product can code two chunks
        block_rows = min(rows, panel_scores if square else tuning.CHUNK_BYTES // panel_scores)
        if anchors == CENTRES and matrix_on_disk:  # its columns are read whole
            panel_scores, block_rows = TILE, rows
        bins, keeps = _bins(anchors, scores, book), table_height > 0 or rows > tuning.RECOUNTED_ROWS
        layouts.append(ScoreLayout(anchors, scores, bins, panel_scores, block_rows, table_height, False, keeps))
    return layouts


def _bins(anchors: int, scores: int, book: Codebook) -> int:
    """More bins give tighter bounds, and cost more in each round. The kernels need a multiple of 4."""
    rows = book.sample
    bins = next(bins for most_rows, bins in tuning.BINS_BY_ROWS if rows <= most_rows)
    if anchors == PAIRS and rows <= 4096:  # there are many more pairs than rows
        bins = max(32, bins // 2)
    if book.classes > 8:  # a bin has few rows of any one class
        bins = min(bins, 64)
    while bins > 32 and scores * book.classes * bins > tuning.HISTOGRAM_COUNTS:
        bins = 1 << (bins - 1).bit_length() - 1
    return bins
