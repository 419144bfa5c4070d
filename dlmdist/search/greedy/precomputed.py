"""A precomputed matrix that is too large to hold: a table comes by rows, so it is copied to disk by columns."""

import numpy as np

from dlmdist.data.blocks import Block
from dlmdist.engine.workdir import Workdir, fingerprint
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.worker.rows import SearchOrder, StoredDistances
from dlmdist.search.problem import Problem

_STRIP_SHARE = 1 / 12
"""The share of a worker's memory for the strip of columns that one pass reads, which is copied a few times."""


def store_matrix(problem: Problem, order: SearchOrder, workdir: Workdir, key: str, memory: int) -> StoredDistances:
    """Copy the pool's columns, apart from the chunks that an earlier fit has left intact."""
    runner, rows, anchors = problem.runner, problem.positions[order.places], order.pool(problem.book.pool)
    height = min(len(anchors), max(1, tuning.CHUNK_BYTES // (8 * len(rows))))
    name, shape = fingerprint("distances", key, anchors, height), (len(anchors), len(rows))
    stored = StoredDistances(workdir.store(name, shape, (height, len(rows)), "float64", -np.inf), anchors, height)
    if stored.store.url is None:
        raise ValueError("the matrix fits neither in memory nor on the disk; give a workdir with room for a copy of it")
    intact = runner.stream(_is_intact, [(stored, chunk) for chunk in range(-(-len(anchors) // height))])
    missing = [chunk for chunk, there in enumerate(intact) if not there]
    step = max(1, int(_STRIP_SHARE * memory) // (8 * len(rows) * height))
    for start in range(0, len(missing), step):
        problem.progress("storing the matrix by columns", start, len(missing))
        chunks = missing[start : start + step]
        columns = np.concatenate([rows[anchors[stored.span(chunk)]] for chunk in chunks])
        runner.call(_write_strip, stored, chunks, problem.dataset.hold_rows(rows, columns))
    return stored


def _is_intact(stored: StoredDistances, chunk: int) -> bool:
    return stored.store.read((stored.span(chunk),)) is not None


def _write_strip(stored: StoredDistances, chunks: list[int], strip: Block) -> None:
    for place, chunk in enumerate(chunks):
        columns = strip.features[:, place * stored.height : (place + 1) * stored.height]
        stored.store.write((stored.span(chunk),), np.ascontiguousarray(columns.T, np.float64))
