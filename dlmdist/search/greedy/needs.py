"""What the greedy search would take, from the data's shape."""

import math

from dlmdist.bounds.code import BALL, HALFSPACE, THRESHOLD, Codebook
from dlmdist.engine.greedy.layout import Layout, lay_out
from dlmdist.engine.resources import Resources
from dlmdist.engine.workdir import Workdir
from dlmdist.model.schema import Schema
from dlmdist.search.greedy.growing import plan_runs
from dlmdist.search.options import Options
from dlmdist.search.problem import Needs

_NAMES = {BALL: "centres", HALFSPACE: "pairs of anchors", THRESHOLD: "numeric columns"}
_PAIR_SCORES_PER_THREAD = 8e9
_SCORES_PER_THREAD = 2e14
"""A few days of work."""
_SCORES_PER_SECOND = 5e8


def layout_for(
    options: Options, book: Codebook, have: Resources, workdir: Workdir | None, on_disk: bool | None = None
) -> Layout:
    free_disk = None if workdir is None else workdir.free_bytes()
    exact, runs = options.candidates == "all", len(plan_runs(options))
    return lay_out(book, options.metric, exact, runs, have, free_disk, on_disk)


def needs(options: Options, book: Codebook, schema: Schema, have: Resources, workdir: Workdir | None) -> Needs:
    """Raises ValueError if the job is not feasible."""
    layout, runs = layout_for(options, book, have, workdir), len(plan_runs(options))
    lines = []
    for family in layout.families:
        scores = family.sources * book.sample
        each = _PAIR_SCORES_PER_THREAD if family.kind == HALFSPACE else _SCORES_PER_THREAD
        if options.candidates == "all" and scores > each * max(2, have.threads):
            minutes = math.ceil(scores * (1 + runs) / _SCORES_PER_SECOND / have.threads / 60)
            other = ", or leave 'halfspace' out of kinds" if family.kind == HALFSPACE and len(book.kinds) > 1 else ""
            raise ValueError(
                f"candidates='all' would score up to {family.sources:,} {_NAMES[family.kind]} on {book.sample:,} rows, "
                f"which takes about {minutes:,} minutes; use candidates='auto' or a pool such as candidates=1000{other}"
            )
        stored = layout.stores_codes and family.kind == BALL
        where = "kept in memory" if family.resident else "computed as needed"
        lines.append(
            f"{family.sources:,} {_NAMES[family.kind]}, in panels of {family.side:,}; {_size(family.padded * book.sample)} "
            f"of codes, {where}{' and stored' if stored else ''}"
        )
    if layout.memory > 0.8 * have.memory:
        fewer = max(1, int(min(book.pool * 0.3 * have.memory / layout.memory, 1000)))
        raise ValueError(
            f"the search needs about {_size(layout.memory)} on each worker, and one has {_size(have.memory)}; "
            f"use candidates={fewer}, more workers, or more memory for each"
        )
    if layout.matrix_on_disk:
        if workdir is not None and layout.disk > workdir.free_bytes():
            raise ValueError(
                f"the matrix does not fit in memory, and its copy needs {_size(layout.disk)} in {workdir.url}; "
                "use a workdir with more room, or candidates='auto'"
            )
        lines.append("the matrix is copied by columns to " + ("the workdir" if workdir else "a temporary folder"))
    lines.append(f"{runs:,} runs of the search, {layout.wave:,} at a time, in {layout.shards:,} tasks a round")
    return Needs(layout.memory, layout.disk, lines)


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:.1f} MB"
