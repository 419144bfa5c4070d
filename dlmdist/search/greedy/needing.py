"""What the greedy search would take, from the data's shape."""

import math

from dlmdist.certificate.border_code import BALL, HALFSPACE, THRESHOLD, Codebook
from dlmdist.data.schema import Schema
from dlmdist.engine.greedy.layout import Layout, lay_out
from dlmdist.engine.resources import Resources, format_bytes
from dlmdist.engine.workdir import Workdir
from dlmdist.search.greedy.growing import plan_runs
from dlmdist.search.options import Options
from dlmdist.search.problem import Needs

_NAMES = {BALL: "centres", HALFSPACE: "pairs of anchors", THRESHOLD: "numeric columns"}
_PAIR_SCORES_PER_THREAD = 8e9
_SCORES_PER_THREAD = 2e14
"""A few days of work."""
_SCORES_PER_SECOND = 5e8


def layout_for(options: Options, book: Codebook, have: Resources, on_disk: bool | None = None) -> Layout:
    return lay_out(book, options.metric, options.candidates == "all", len(plan_runs(options)), have, on_disk)


def needs(options: Options, book: Codebook, schema: Schema, have: Resources, workdir: Workdir | None) -> Needs:
    """Raises ValueError if the job would take too long."""
    layout, runs = layout_for(options, book, have), len(plan_runs(options))
    stores = workdir is not None and workdir.fits(layout.store_bytes)
    lines, disk = [], stores * layout.store_bytes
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
        codes = f"{format_bytes(family.padded * book.sample)} of codes"
        where = "kept in memory" if family.resident else "computed as needed"
        stored = ", and stored" if stores and family.kind == BALL else ""
        lines.append(f"{family.sources:,} {_NAMES[family.kind]}: {codes}, {where}{stored}")
    if layout.matrix_on_disk:
        disk += 8 * book.sample * book.pool
        lines.append("the matrix is copied by columns to " + ("the workdir" if workdir else "a temporary folder"))
    lines.append(f"{runs:,} runs of the search, {layout.wave:,} at a time, in {layout.shards:,} tasks a round")
    return Needs(layout.memory, disk, lines)
