"""The memory and the disk that the greedy search would take, judged from the data's shape."""

import math

from dlmdist.engine.resources import Resources, format_bytes
from dlmdist.search.greedy.growing_lists import plan_runs
from dlmdist.search.greedy.layout import CENTRES, COLUMNS, PAIRS, lay_out
from dlmdist.search.problem import Needs, Problem

_NAMES = {CENTRES: "centres", PAIRS: "pairs of anchors", COLUMNS: "numeric columns"}
_MOST_CODES_PER_THREAD = {CENTRES: 2e14, PAIRS: 8e9, COLUMNS: 2e14}
"""Larger exact searches are refused. The limit is a few days of work, and less for pairs, where a pool does as well."""
_CODES_PER_SECOND = 5e8


def needs(problem: Problem, have: Resources) -> Needs:
    """Estimate what the search would take, and raise ValueError if it cannot do the job or would take too long."""
    options, book, workdir = problem.options, problem.book, problem.workdir
    if problem.dataset.table.has_weights:  # it is exact because it counts whole rows
        raise ValueError("the greedy search cannot weight single rows; use class_weight, or search='refine'")
    runs = len(plan_runs(options))
    layout, lines, disk = lay_out(options, book, runs, have), [], 0
    for anchors, each in layout.types.items():
        codes, scores = each.padded * book.sample, f"{each.scores:,} {_NAMES[anchors]}"
        too_many = each.scores * book.sample > _MOST_CODES_PER_THREAD[anchors] * max(2, have.threads)
        if options.candidates == "all" and too_many:
            minutes = math.ceil(codes * (1 + runs) / _CODES_PER_SECOND / have.threads / 60)
            other = ", or leave 'halfspace' out of kinds" if anchors == PAIRS and len(book.kinds) > 1 else ""
            raise ValueError(
                f"candidates='all' would score up to {scores} on {book.sample:,} rows, "
                f"which takes about {minutes:,} minutes; use candidates='auto' or a pool such as candidates=1000{other}"
            )
        where = "kept in memory" if each.keeps_codes else "computed as needed"
        if anchors == CENTRES and workdir is not None and workdir.fits(codes):
            where, disk = f"{where}, and stored", codes
        lines.append(f"{scores}: {format_bytes(codes)} of codes, {where}")
    if layout.matrix_on_disk:
        disk += 8 * book.sample * book.pool
        lines.append("the matrix is copied by columns to " + ("the workdir" if workdir else "a temporary folder"))
    lines.append(f"{runs:,} runs of the search, {layout.slots:,} at a time, in {layout.partitions:,} tasks a round")
    return Needs(layout.memory, disk, lines)
