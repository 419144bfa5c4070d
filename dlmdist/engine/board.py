"""What refinement reads on a worker: distances from the pool to the sample, and the ranks in each column."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, pairwise, zip_longest

import numpy as np

from dlmdist.certificate.border_code import THRESHOLD, Clause, Codebook
from dlmdist.certificate.grid import GRID_ROWS
from dlmdist.engine.resources import Resources, resources
from dlmdist.engine.runner import Held, Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.workdir import Store, Workdir, fingerprint
from dlmdist.scores.approximation import Approximation
from dlmdist.scores.metric import Metric, dense_columns, is_dense
from dlmdist.scores.moments import column_moments
from dlmdist.scores.refine.anchors import rule_cells
from dlmdist.scores.refine.screening import Sketch, transpose_top_bits

_TILE_CELLS = 1 << 23
_RANK_CELLS = 1 << 23
_SMALL_CELLS = 1 << 21
_PROBE_CELLS = 1 << 22
_MAX_LINES = 1024
_REMEMBERED_BYTES = 1 << 25


@dataclass
class Ranks:
    columns: np.ndarray
    """The column behind each line, ascending."""
    ranks: np.ndarray
    distinct: np.ndarray
    categorical: np.ndarray


@dataclass
class Board:
    labels: np.ndarray
    reference: int
    table: np.ndarray
    sketch: Sketch
    lines: Ranks
    _remembered: dict[Clause, np.ndarray] = field(default_factory=dict)

    @cached_property
    def all_rows(self) -> np.ndarray:
        return np.arange(len(self.labels), dtype=np.uint32)

    def line(self, column: int) -> int:
        return int(self.lines.columns.searchsorted(column))

    def cells(self, clause: Clause, rows: np.ndarray) -> np.ndarray:
        cells = np.empty(len(rows), np.uint32)
        rule_cells(self.table, self.reference, clause.kind, clause.first, clause.second, rows, cells)
        return cells

    def fires(self, clause: Clause) -> np.ndarray:
        """Where the search believes that a rule fires. Lists are counted exactly before one is selected."""
        if (fired := self._remembered.get(clause)) is None:
            if len(self._remembered) * len(self.labels) > _REMEMBERED_BYTES:
                self._remembered.clear()
            fired = self._remembered[clause] = self._fires(clause)
        return fired

    def _fires(self, clause: Clause) -> np.ndarray:
        if clause.kind != THRESHOLD:
            return self.cells(clause, self.all_rows) < clause.cut
        line = self.line(clause.first)
        ranks = self.lines.ranks[line]
        border = ranks[clause.cut]
        if self.lines.categorical[line]:
            return np.asarray(ranks != border if clause.second else ranks == border)
        return np.asarray((ranks > border) & (ranks < self.lines.distinct[line]) if clause.second else ranks < border)


def board_bytes(book: Codebook) -> int:
    pool = book.pool if book.kinds != (THRESHOLD,) else 0
    lines = min(book.columns, _MAX_LINES, max(64, _RANK_CELLS // book.sample)) if THRESHOLD in book.kinds else 0
    return (6 * pool + 4 * lines) * book.sample + _REMEMBERED_BYTES


def rank_columns(sample: Sample, book: Codebook) -> Ranks:
    """Of a wide table, only the columns that tell the classes apart best."""
    limit = min(_MAX_LINES, max(64, _RANK_CELLS // book.sample)) if THRESHOLD in book.kinds else 0
    columns = np.arange(min(book.columns, limit))
    if 0 < limit < book.columns:
        merit = _separation(sample, book)
        merit[list(book.categorical)] = np.inf
        columns = np.sort(np.argsort(-merit, kind="stable")[:limit])
    values = np.ascontiguousarray(dense_columns(sample.features, columns).T)
    categorical = np.isin(columns, list(book.categorical))
    ranks, distinct = np.empty(values.shape, np.uint32), np.full(len(columns), 256)
    for line, column in enumerate(values):
        if column.dtype == np.uint8:
            found = np.bincount(column, minlength=256) > 0
            ranks[line], distinct[line] = (np.cumsum(found) - 1)[column], found.sum()
        else:
            found, ranks[line] = np.unique(column, return_inverse=True)
            distinct[line] = len(found) - (np.isnan(found[-1]) and not categorical[line])
    return Ranks(columns, ranks, distinct, categorical)


def _separation(sample: Sample, book: Codebook) -> np.ndarray:
    """How far apart the classes lie in each column, against its spread."""
    rows = max(2000, _PROBE_CELLS // book.columns) if is_dense(sample.features) else book.sample
    moments = column_moments(sample.features[:rows], sample.labels[:rows])
    return np.asarray(moments.contrasts / np.maximum(moments.deviations, 1e-300))


def small_board(sample: Sample, lines: Ranks, book: Codebook, metric: Metric) -> Board:
    """A board on the first `book.sample` rows, made by one task."""
    sample = sample.take(slice(book.sample))
    ranks = np.ascontiguousarray(lines.ranks[:, : book.sample])
    pool = book.pool if book.kinds != (THRESHOLD,) else 0
    board = _empty_board(sample, Ranks(lines.columns, ranks, lines.distinct, lines.categorical), book, pool)
    if pool:
        Approximation(metric, sample.features).fill(np.arange(pool), board.table)
        _sketch_rows(board, 0, book.sample)
    return board


def hold_board(
    runner: Runner, sample: Held, lines: Held, book: Codebook, metric: Metric, workdir: Workdir | None
) -> Held:
    """Every worker gets the whole board. Its tiles are read from the store, sent, or computed on the spot."""
    if book.kinds == (THRESHOLD,) or (workdir is None and book.pool * book.sample <= _SMALL_CELLS):
        return runner.replicate(_without_tiles, sample, lines, book, metric)
    have, store, tiles = resources(runner), Store(None), []
    spans = [slice(*ends) for ends in pairwise([*range(0, book.pool, tile_height(book)), book.pool])]
    if workdir is not None:
        shape, chunks = (book.pool, book.sample), (tile_height(book), book.sample)
        distance = metric.name, metric.params, metric.scales, metric.mismatch
        key = fingerprint("pool", runner.call(getattr, sample, "digest"), *distance, shape, chunks)
        store = workdir.store(key, shape, chunks, "float32", -np.inf)
    if have.workers > 1 and (store.url or sends_tiles(book, have)):
        source = runner.replicate(_approximation, sample, metric)
        jobs = [(source, span, store) for span in spans]
        if store.url:
            runner.map(_store_tile, jobs)
        else:
            tiles = runner.hold_each(_tile, jobs)
    return runner.replicate(_assemble, sample, lines, book, metric, store, spans, tiles_at_once(book, have), *tiles)


def tile_height(book: Codebook) -> int:
    """It depends on the shape alone, so that a store serves runs with any memory."""
    return min(book.pool, max(64, _TILE_CELLS // book.sample // 64 * 64))


def tile_bytes(book: Codebook) -> int:
    """With the copies that are made on the way."""
    return 12 * tile_height(book) * book.sample


def tiles_at_once(book: Codebook, have: Resources) -> int:
    tiles = -(-book.pool // tile_height(book))
    return max(1, min(have.threads_each, tiles, (have.memory + have.reserved) // 10 // tile_bytes(book)))


def sends_tiles(book: Codebook, have: Resources) -> bool:
    """Whether sending a distance is cheaper than computing it on each worker, and there is room for a second copy."""
    is_dear = book.columns > 256 * have.threads_each
    return have.workers > 1 and is_dear and 4 * board_bytes(book) < have.memory + have.reserved


def _without_tiles(_: Runner, sample: Sample, lines: Ranks, book: Codebook, metric: Metric) -> Board:
    return small_board(sample, lines, book, metric)


def _approximation(_: Runner, sample: Sample, metric: Metric) -> Approximation:
    return Approximation(metric, sample.features)


def _tile(source: Approximation, span: slice, store: Store, out: np.ndarray | None = None) -> np.ndarray:
    if out is None:
        out = np.empty((span.stop - span.start, source.features.shape[0]), np.float32)
    source.fill(np.arange(span.start, span.stop), out)
    store.write((span,), out)
    return out


def _store_tile(source: Approximation, span: slice, store: Store) -> None:
    if store.read((span,)) is None:
        _tile(source, span, store)


def _assemble(
    runner: Runner,
    sample: Sample,
    lines: Ranks,
    book: Codebook,
    metric: Metric,
    store: Store,
    spans: list[slice],
    at_once: int,
    *tiles: np.ndarray,
) -> Board:
    board = _empty_board(sample, lines, book, book.pool)

    def copy(span: slice, tile: np.ndarray | None) -> bool:
        if (tile := store.read((span,)) if tile is None else tile) is not None:
            board.table[span] = tile
        return tile is not None

    builder = Runner(at_once, local=True)
    copied = builder.map(copy, zip_longest(spans, tiles))
    if not all(copied):
        source, missing = Approximation(metric, sample.features), compress(spans, np.logical_not(copied))
        builder.map(_tile, [(source, span, store, board.table[span]) for span in missing])
    cuts = np.linspace(0, book.sample, 4 * runner.threads + 1).astype(int).tolist()
    runner.map(_sketch_rows, [(board, start, stop) for start, stop in pairwise(cuts)])
    return board


def _empty_board(sample: Sample, lines: Ranks, book: Codebook, pool: int) -> Board:
    table, sketch = np.empty((pool, book.sample), np.float32), Sketch.empty(sample.labels[:pool], book.sample)
    return Board(sample.labels, min(book.reference, GRID_ROWS), table, sketch, lines)


def _sketch_rows(board: Board, start: int, stop: int) -> None:
    bits, sketch = board.table.view(np.uint32), board.sketch
    for first in range(start, stop, 512):
        transpose_top_bits(bits, sketch.anchors, sketch.bits, first, min(first + 512, stop))
