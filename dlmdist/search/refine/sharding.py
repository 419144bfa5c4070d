"""Chooses the bins and the chunks in which all the rows that the search may read are coded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dlmdist.engine.resources import Resources
from dlmdist.engine.runner import Held
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.workdir import fingerprint
from dlmdist.scores.bins import Bins
from dlmdist.scores.metric import Metric
from dlmdist.scores.sample import CodedSample, Lines
from dlmdist.search.problem import Problem
from dlmdist.search.refine.coding import probe_rows
from dlmdist.search.refine.objective import Tests
from dlmdist.search.refine.row_shard import ShardRecipe

_BINS, _PROBE_ROWS = 230, 1 << 15
"""A line gets about this many bins, placed by this many rows. The list's own cuts take the other codes."""
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 22, 1 << 17
_BYTES_PER_ROW = 16
"""Besides its codes: its label, its first two rules, and whether each of eighty tests fires on it."""
_RESIDENT_SHARE = 0.8
"""Codes stay in memory if they take no more than this share of what the plan leaves."""


def chunk_rows(lines: int) -> int:
    return max(1024, min(_CHUNK_ROWS, _CHUNK_BYTES // max(1, lines)))


def shard_bytes(rows: int, lines: int, weighted: bool, have: Resources) -> tuple[int, bool]:
    """The memory that a worker's shards take, and whether their codes stay in it."""
    own = -(-rows // have.workers)
    always = own * (_BYTES_PER_ROW + 8 * weighted) + have.threads_each * min(own, chunk_rows(lines)) * (
        14 * lines + 150
    )
    resident = always + own * lines <= _RESIDENT_SHARE * have.memory
    return always + resident * own * lines, resident


def shard_recipe(problem: Problem, sample: Held, metric: Metric, rules: Sequence[Tests], key: str) -> ShardRecipe:
    """The lines are the sample's columns and the distances to the list's anchors. `key` names the table's rows."""
    lines, anchors = problem.runner.call(_lines_for_all_rows, sample, rules)
    (tiles, width), sizes = lines.bins.tile_shape, np.diff(problem.dataset.starts)
    height = min(chunk_rows(tiles * width), int(sizes.max()))
    first_chunks = np.cumsum([0, *-(-sizes // height)])
    held_out = problem.split.held_out
    key = fingerprint(
        key, sizes, held_out, lines.columns, lines.anchors, lines.bins.edges, metric.name, metric.params, metric.scales
    )
    matrix = ScoreMatrix.open(
        problem.workdir, key, (tiles, int(first_chunks[-1]) * height, width), (tiles, height, width)
    )
    return ShardRecipe(
        lines, metric, anchors, problem.classes, problem.weighting, held_out, matrix, first_chunks, problem.codes_fit
    )


def _lines_for_all_rows(sample: CodedSample, rules: Sequence[Tests]) -> tuple[Lines, Any]:
    """Finer bins than the sample's, whose edges can be printed as cuts; and the anchors' rows."""
    old, tests = sample.lines, [test for tests in rules for test in tests]
    anchors = tuple(sorted({anchor for test in tests for anchor in test.anchors}))
    values = np.vstack([sample.values, *(sample.distance(anchor, sample.all_rows) for anchor in anchors)])
    categorical = np.append(old.bins.categorical, np.zeros(len(anchors), bool))
    bins = Bins.of(values[:, probe_rows(sample.labels, _PROBE_ROWS)], categorical, _BINS)
    for line in np.flatnonzero(categorical).tolist():
        bins.list_categories(line, values[line])
    lines = replace(old, anchors=anchors)
    cuts: dict[int, list[float]] = {}
    for test in tests:
        if test.threshold is not None and (test.column is not None or len(test.anchors) == 1):
            line = lines.anchor_line(test.anchors[0]) if test.column is None else lines.line(test.column)
            cuts.setdefault(line, []).append(test.threshold)

    def cut_between(line: int, low: float, high: float) -> float:
        return old.cut_between(int(old.columns[line]) if line < len(old.columns) else None, low, high)

    lines = replace(lines, bins=bins.with_short_edges(values, cuts, cut_between), cuts_on_edges=True)
    pool = sample.pool
    return lines, pool.as_anchors([pool.place(anchor) for anchor in anchors]) if pool and anchors else None
