"""What refinement would take, from the table's shape."""

from dataclasses import replace

from dlmdist.engine.resources import Resources, format_bytes
from dlmdist.search.problem import Needs, Problem
from dlmdist.search.refine.coding import Coding
from dlmdist.search.refine.sharding import chunk_rows, shard_bytes

_BYTES_PER_SAMPLE_ROW = 400
"""Remembered scores, and each thread's gains."""


def needs(problem: Problem, have: Resources) -> Needs:
    book, workdir = problem.book, problem.workdir
    coding = Coding.of(problem.options, book)
    memory = coding.nbytes(book.sample) + (_BYTES_PER_SAMPLE_ROW + 100 * have.threads_each) * book.sample
    lines, disk = [f"each worker codes {coding.columns:,} columns of those rows"], 0
    if distances := coding.anchors * coding.anchor_rows:
        stored = workdir is not None and workdir.fits(distances)
        way = "stored for later runs" if stored else "computed by each worker"
        lines.append(f"and {distances:,} distances from {coding.anchors:,} anchors, which are {way}")
        disk += stored * distances
    if problem.uses_all_rows:
        rows, width = problem.split.readable, max(1, coding.columns)
        shards, resident = shard_bytes(rows, width, problem.dataset.table.has_weights, _after(have, memory))
        where = "kept in memory" if resident else "read from " + ("the workdir" if workdir else "a temporary folder")
        lines.append(
            f"all {rows:,} rows then judge and tune the rules: {format_bytes(rows * width)} of codes, "
            f"in chunks of up to {chunk_rows(width):,} rows, shared among the workers and {where}"
        )
        memory += shards
        disk += rows * width * (not resident or workdir is not None)
        return Needs(memory, disk, lines, resident)
    return Needs(memory, disk, lines)


def _after(have: Resources, used: int) -> Resources:
    return replace(have, memory=have.memory - used)
