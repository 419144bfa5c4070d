"""Chooses the bins and the chunks in which all the rows that the search may read are coded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dlmdist.certificate.split import among
from dlmdist.data.blocks import Block, join
from dlmdist.engine.resources import Resources
from dlmdist.engine.runner import Held
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.workdir import fingerprint
from dlmdist.scores.bins import Bins
from dlmdist.scores.metric import Metric
from dlmdist.scores.sample import CodedSample, CodedScores
from dlmdist.search.problem import Problem
from dlmdist.search.refine.coding import by_column, probe_rows
from dlmdist.search.refine.objective import Tests
from dlmdist.search.weighting import RowWeighting

_BINS, _PROBE_ROWS = 230, 1 << 15
"""A score gets about this many bins, placed by this many rows. The list's own cuts take the other codes."""
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 22, 1 << 17
_BYTES_PER_ROW = 16
"""Besides its codes: its label, its first two rules, and whether each of eighty tests fires on it."""
_RESIDENT_SHARE = 0.8
"""Codes stay in memory if they take no more than this share of what the plan leaves."""


BlockReader = Callable[[], Iterator[Block]]


@dataclass(frozen=True)
class ShardRecipe:
    """How any worker turns parts of the table into chunks of codes."""

    coded: CodedScores
    metric: Metric
    anchors: Any
    """The rows of `coded.anchors`."""
    classes: np.ndarray
    weighting: RowWeighting
    held_out: np.ndarray
    matrix: ScoreMatrix
    first_chunks: np.ndarray
    """The number of each part's first chunk."""
    resident: bool
    """Whether the codes stay in memory. If not, each reduction reads them from the matrix."""

    def pieces(self, read: BlockReader, start: int) -> Iterator[tuple[int, int, Block]]:
        """A part's rows, a chunk's height at a time: the first position, the rows spanned, and those not held out."""
        for block in _regrouped(read(), self.matrix.chunks[1]):
            yield start, len(block), block.take(np.flatnonzero(~among(self.held_out, start, len(block))))
            start += len(block)

    def encode(self, block: Block) -> np.ndarray:
        values = by_column(block.features, self.coded.columns)
        if self.coded.anchors:
            values = np.concatenate([values, self.metric.between(self.anchors, block.features)])
        return self.coded.bins.encode(values)


def chunk_rows(scores: int) -> int:
    return max(1024, min(_CHUNK_ROWS, _CHUNK_BYTES // max(1, scores)))


def shard_bytes(rows: int, scores: int, weighted: bool, have: Resources) -> tuple[int, bool]:
    """The memory that a worker's shards take, and whether their codes stay in it."""
    own = -(-rows // have.workers)
    in_hand = have.threads_each * min(own, chunk_rows(scores))  # the rows that are being coded or searched
    always = own * (_BYTES_PER_ROW + 8 * weighted) + in_hand * (14 * scores + 150)
    resident = always + own * scores <= _RESIDENT_SHARE * have.memory
    return always + resident * own * scores, resident


def shard_recipe(problem: Problem, sample: Held, metric: Metric, rules: Sequence[Tests], key: str) -> ShardRecipe:
    """The scores are the sample's columns and the distances to the list's anchors. `key` names the table's rows."""
    coded, anchors = problem.runner.call(_coded_for_all_rows, sample, rules)
    (tiles, width), sizes = coded.bins.tile_shape, np.diff(problem.dataset.starts)
    height = min(chunk_rows(tiles * width), int(sizes.max()))
    first_chunks = np.cumsum([0, *-(-sizes // height)])
    held_out = problem.split.held_out
    key = fingerprint(
        key, sizes, held_out, coded.columns, coded.anchors, coded.bins.edges, metric.name, metric.params, metric.scales
    )
    matrix = ScoreMatrix.open(
        problem.workdir, key, (tiles, int(first_chunks[-1]) * height, width), (tiles, height, width)
    )
    return ShardRecipe(
        coded, metric, anchors, problem.classes, problem.weighting, held_out, matrix, first_chunks, problem.codes_fit
    )


def _coded_for_all_rows(sample: CodedSample, rules: Sequence[Tests]) -> tuple[CodedScores, Any]:
    """Finer bins than the sample's, whose edges can be printed as cuts; and the anchors' rows."""
    old, tests = sample.coded, [test for tests in rules for test in tests]
    anchors = tuple(sorted({anchor for test in tests for anchor in test.anchors}))
    values = np.vstack([sample.values, *(sample.distance(anchor, sample.all_rows) for anchor in anchors)])
    categorical = np.append(old.bins.categorical, np.zeros(len(anchors), bool))
    bins = Bins.of(values[:, probe_rows(sample.labels, _PROBE_ROWS)], categorical, _BINS)
    for score in np.flatnonzero(categorical).tolist():
        bins.list_categories(score, values[score])
    coded = replace(old, anchors=anchors)
    cuts: dict[int, list[float]] = {}
    for test in tests:
        if test.threshold is not None and (test.column is not None or len(test.anchors) == 1):
            score = coded.score_of_anchor(test.anchors[0]) if test.column is None else coded.score_of(test.column)
            cuts.setdefault(score, []).append(test.threshold)

    def cut_between(score: int, low: float, high: float) -> float:
        return old.cut_between(int(old.columns[score]) if score < len(old.columns) else None, low, high)

    coded = replace(coded, bins=bins.with_short_edges(values, cuts, cut_between), cuts_on_edges=True)
    pool = sample.pool
    return coded, pool.as_anchors([pool.place(anchor) for anchor in anchors]) if pool and anchors else None


def _regrouped(blocks: Iterable[Block], height: int) -> Iterator[Block]:
    """The same rows in blocks of this height, and a last one that may be shorter."""
    waiting, size = [], 0
    for block in blocks:
        waiting.append(block)
        if (size := size + len(block)) >= height:
            whole, done = join(waiting), size - size % height
            yield from (whole.take(slice(start, start + height)) for start in range(0, done, height))
            waiting, size = [whole.take(slice(done, None))], size - done
    if size:
        yield join(waiting)
