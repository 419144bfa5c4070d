"""The moves of refinement. Workers run these on a board: `propose` finds rules, and `apply` works them into a list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.border_code import (
    HALFSPACE,
    THRESHOLD,
    Clause,
    Draft,
    anchor_nats,
)
from dlmdist.engine.board import Board
from dlmdist.scores.refine.anchors import FRESH, find_anchors, uniform
from dlmdist.scores.refine.columns import find_column
from dlmdist.search.refine.editor import Editor, Goal, Standing

_SMALLEST_STEP = 1e-6


class Request(NamedTuple):
    """Where to look for a rule."""

    at: int
    replace: bool
    kind: int
    output: int
    start: int
    seed: int


def propose(board: Board, goal: Goal, price: float, draft: Draft, requests: Sequence[Request]) -> list[Clause | None]:
    book, labels, lines, clauses = goal.book, board.labels, board.lines, draft.clauses
    editor = Editor(board, goal, price, draft)
    pool_labels = labels[board.sketch.anchors]
    columns = board.all_rows[: len(pool_labels)]
    found: list[Clause | None] = []
    for at, replace, kind, output, start, seed in requests:
        state = np.array([seed], np.uint64)
        rows, row_gains = editor.row_gains(at, replace, output)
        is_own = pool_labels == output
        own, others = columns[is_own], columns[~is_own]
        if len(rows) == 0 or row_gains.max() <= 0 or (kind != THRESHOLD and not (len(own) and len(others))):
            found.append(None)
        elif kind == THRESHOLD:
            line, side, border = find_column(
                lines.ranks,
                lines.distinct,
                lines.categorical,
                labels,
                output,
                rows,
                row_gains,
                editor.border_prices,
                state,
            )
            found.append(Clause(kind, int(lines.columns[line]), side, output, border) if border >= 0 else None)
        else:
            named = {
                row for place, clause in enumerate(clauses) if not (replace and place == at) for row in clause.anchors
            }
            prices = np.full(book.pool, price * anchor_nats(book, len(named), False), np.float32)
            prices[list(named)] = price * anchor_nats(book, len(named), True)
            first, second = (-1, -1) if start == FRESH else clauses[at][1:3]
            if start == FRESH and kind == HALFSPACE:
                in_pool = rows.searchsorted(book.pool)
                needy = rows[:in_pool][row_gains[:in_pool] > 0]
                seeds = needy if len(needy) else board.sketch.anchors[own]
                first = int(seeds[int(uniform(state) * len(seeds))])
            first, second, cut = find_anchors(
                *(board.table, board.sketch, board.reference, rows, row_gains, own, others, prices, editor.cut_prices),
                *(kind, first, second, start, state),
            )
            found.append(Clause(kind, first, max(second, 0), output, cut))
    return found


def apply(board: Board, goal: Goal, price: float, draft: Draft, offers: Sequence[Clause]) -> Standing:
    """Takes each offered rule that lowers the cost, the best first, then tunes the cuts and drops what does not pay."""
    editor = Editor(board, goal, price, draft)
    hits = {
        clause: np.flatnonzero(board.fires(clause)) for clause in dict.fromkeys(offers) if clause not in draft.clauses
    }
    benefits = {clause: editor.best_placement(clause, rows)[0] for clause, rows in hits.items()}
    for clause in sorted(hits, key=lambda clause: -benefits[clause]):
        if benefits[clause] > _SMALLEST_STEP:
            benefit, at, replace = editor.best_placement(clause, hits[clause])
            if benefit > _SMALLEST_STEP:
                editor.put(at, replace, clause)
    editor.tune()
    editor.shrink()
    return editor.standing()


def stand(board: Board, goal: Goal, draft: Draft) -> Standing:
    return Editor(board, goal, 0.0, draft).standing()
