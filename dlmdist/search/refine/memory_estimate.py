"""What refinement would take, from the table's shape."""

from dataclasses import replace

from dlmdist.engine.resources import Resources, format_bytes
from dlmdist.scores.sample import cache_bytes
from dlmdist.search.problem import Needs, Problem
from dlmdist.search.refine.all_rows import redrawn_rows
from dlmdist.search.refine.coding import Coding
from dlmdist.search.refine.shard_recipe import chunk_rows, shard_bytes

_THREAD_BYTES_PER_ROW = 100
"""The gains and scores that each thread works on, for each row of a sample."""


def needs(problem: Problem, have: Resources) -> Needs:
    book, workdir = problem.book, problem.workdir
    coding = Coding.of(problem.options, book)
    memory = coding.nbytes(book.sample) + _working_bytes(book.sample, have)
    lines, disk = [f"each worker codes {coding.columns:,} columns of those rows"], 0
    if distances := coding.anchors * coding.anchor_rows:
        stored = workdir is not None and workdir.fits(distances)
        way = "stored for later runs" if stored else "computed by each worker"
        lines.append(f"and {distances:,} distances from {coding.anchors:,} anchors, which are {way}")
        disk += stored * distances
    if problem.uses_all_rows and problem.options.min_recall is None:
        rows, width = problem.split.readable, max(1, coding.columns)
        redrawn = redrawn_rows(book.sample, width, rows)
        memory += 13 * width * redrawn + _working_bytes(redrawn, have)
        shards, resident = shard_bytes(rows, width, problem.dataset.table.has_weights, _after(have, memory))
        where = (
            "kept in memory"
            if resident
            else "read from " + ("the workdir" if workdir else "each one's temporary folder")
        )
        lines.append(
            f"all {rows:,} rows then judge and tune the rules: {format_bytes(rows * width)} of codes, "
            f"in chunks of up to {chunk_rows(width):,} rows, shared among the workers and {where}"
        )
        memory += shards
        disk += rows * width * (not resident or workdir is not None)
        return Needs(memory, disk, lines, resident)
    return Needs(memory, disk, lines)


def _working_bytes(rows: int, have: Resources) -> int:
    return cache_bytes(rows) + _THREAD_BYTES_PER_ROW * have.threads_each * rows


def _after(have: Resources, used: int) -> Resources:
    return replace(have, memory=have.memory - used)
