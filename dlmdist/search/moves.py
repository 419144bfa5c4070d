"""The moves of refinement. Workers run these on a board: `propose` finds rules, and `apply` works them into a list."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dlmdist.bounds.code import (
    HALFSPACE,
    THRESHOLD,
    Clause,
    Codebook,
    Draft,
    Scaling,
    anchor_nats,
    early_nats,
    urn_nats,
)
from dlmdist.engine.board import Board
from dlmdist.scoring import gains
from dlmdist.scoring.anchors import FRESH, best_cut, find_anchors, uniform
from dlmdist.scoring.columns import best_border, find_column
from dlmdist.scoring.grid import GRID_NATS

_SMALLEST_STEP = 1e-6


@dataclass(frozen=True)
class Goal:
    """A list's cost is the worth of its errors plus a price for each nat."""

    book: Codebook
    class_weights: tuple[float, ...]
    max_rules: int
    only_output: int | None
    folds: int = 1
    held_out: int | None = None
    """Rows whose place leaves this remainder, divided by `folds`, are worth nothing."""

    def worth(self, labels: np.ndarray) -> np.ndarray:
        worth = np.array(self.class_weights, np.float32)[labels]
        if self.held_out is not None:
            worth[self.held_out :: self.folds] = 0
        return worth

    def empty_list(self, labels: np.ndarray, scaling: Scaling) -> Draft:
        likeliest = int(np.bincount(labels, self.worth(labels)).argmax())
        return Draft((), likeliest if self.only_output is None else 1 - self.only_output, scaling)


class Standing(NamedTuple):
    """A list, and how it treats the sample."""

    draft: Draft
    places: np.ndarray
    missed: np.ndarray
    """The worth of the errors of each rule and then the default, by class."""
    wrong: int
    """Their number."""


class Request(NamedTuple):
    """Where to look for a rule."""

    at: int
    replace: bool
    kind: int
    output: int
    start: int
    seed: int


@lru_cache(maxsize=4)
def _border_nats(sample: int) -> np.ndarray:
    return np.log(math.log(sample + 1) / np.log1p(1 / np.arange(1, sample + 1))).round(6)


def _outputs(clauses: Sequence[Clause], default: int) -> np.ndarray:
    return np.array([*(clause.output for clause in clauses), default], np.int32)


def propose(
    board: Board, goal: Goal, price: float, standing: Standing, requests: Sequence[Request]
) -> list[Clause | None]:
    book, labels, lines = goal.book, board.labels, board.lines
    clauses = standing.draft.clauses
    outputs, worth = _outputs(clauses, standing.draft.default), goal.worth(labels)
    cut_prices, border_prices = price * GRID_NATS, price * _border_nats(book.sample)
    pool = board.all_rows[: book.pool]
    found: list[Clause | None] = []
    for at, replace, kind, output, start, seed in requests:
        state = np.array([seed], np.uint64)
        rows, row_gains = gains.row_gains(standing.places, outputs, labels, worth, at, replace, output)
        is_own = labels[: book.pool] == output
        own, others = pool[is_own], pool[~is_own]
        if len(rows) == 0 or row_gains.max() <= 0 or (kind != THRESHOLD and not (len(own) and len(others))):
            found.append(None)
        elif kind == THRESHOLD:
            line, side, border = find_column(
                lines.ranks, lines.distinct, lines.categorical, labels, output, rows, row_gains, border_prices, state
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
                seeds = needy if len(needy) else own
                first = int(seeds[int(uniform(state) * len(seeds))])
            first, second, cut = find_anchors(
                *(board.table, board.sketch, board.reference, rows, row_gains, own, others, prices, cut_prices),
                *(kind, first, second, start, state),
            )
            found.append(Clause(kind, first, max(second, 0), output, cut))
    return found


def apply(
    board: Board, goal: Goal, price: float, draft: Draft, offers: Sequence[Clause], tune: bool = True
) -> Standing:
    """Takes each offered rule that lowers the cost, the best first, then tunes the cuts and drops what does not pay."""
    editor = _Editor(board, goal, price, draft)
    hits = {
        clause: np.flatnonzero(board.fires(clause)) for clause in dict.fromkeys(offers) if clause not in draft.clauses
    }
    benefits = {clause: editor.best_placement(clause, rows)[0] for clause, rows in hits.items()}
    for clause in sorted(hits, key=lambda clause: -benefits[clause]):
        if benefits[clause] > _SMALLEST_STEP:
            benefit, at, replace = editor.best_placement(clause, hits[clause])
            if benefit > _SMALLEST_STEP:
                editor.put(at, replace, clause)
    if tune:
        editor.tune()
    editor.shrink()
    return editor.standing()


def stand(board: Board, goal: Goal, draft: Draft) -> Standing:
    return _Editor(board, goal, 0.0, draft).standing()


class _Editor:
    def __init__(self, board: Board, goal: Goal, price: float, draft: Draft) -> None:
        self.board, self.goal, self.price, self.draft = board, goal, price, draft
        self.labels, self.worth = board.labels, goal.worth(board.labels)
        self.clauses, self.default = list(draft.clauses), draft.default
        self.fired = np.empty((len(self.clauses) + 8, len(self.labels)), bool)
        self.lines = list(range(len(self.clauses)))
        for line, clause in enumerate(self.clauses):
            self.fired[line] = board.fires(clause)
        self._refresh()

    def _refresh(self) -> None:
        self.places = gains.first_two(self.fired, np.array(self.lines, np.int64))
        self.outputs = _outputs(self.clauses, self.default)
        self.kinds = Counter(clause.kind for clause in self.clauses)
        self.anchors = Counter(row for clause in self.clauses for row in clause.anchors)
        self._savings: np.ndarray | None = None

    @property
    def savings(self) -> np.ndarray:
        """What deleting each rule saves."""
        if self._savings is None:
            self._savings = gains.removal_gains(self.places, self.outputs, self.labels, self.worth)
            self._savings += self.price * np.array([self._nats(clause, 1) for clause in self.clauses])
        return self._savings

    def _nats(self, clause: Clause, present: int) -> float:
        """What a rule adds to the message. `present` is 1 if the list has it, and 0 if it is new."""
        book, others = self.goal.book, len(self.clauses) - present
        nats = urn_nats(self.kinds[clause.kind] - present, others, len(book.kinds))
        nats += 2 * math.log((others + 2) / (others + 1))
        if clause.kind == THRESHOLD:
            choices = 2 * book.columns * (1 if book.one_output else book.classes)
            return nats + math.log(choices) + early_nats(clause.cut, book.sample)
        named = len(self.anchors) - present * sum(self.anchors[row] == 1 for row in clause.anchors)
        nats += sum(anchor_nats(book, named, self.anchors[row] > present) for row in clause.anchors)
        return nats + float(GRID_NATS[clause.cut])

    def best_placement(self, clause: Clause, hits: np.ndarray) -> tuple[float, int, bool]:
        """The largest fall in cost that a new rule gives, its place, and whether it replaces the rule there."""
        inserted, replacing = gains.placement_gains(
            hits, clause.output, self.places, self.outputs, self.labels, self.worth
        )
        cost = self.price * self._nats(clause, 0)
        at = len(inserted) - 1 - int(inserted[::-1].argmax())
        best = (inserted[at] - cost if len(self.clauses) < self.goal.max_rules else -np.inf, at, False)
        if self.clauses:
            replacing += self.savings - cost
            for at, old in enumerate(self.clauses):
                # A discount for repeating an anchor is lost if the only rule with that anchor goes.
                for row in clause.anchors:
                    if row in old.anchors and self.anchors[row] == 1:
                        book, named = self.goal.book, len(self.anchors)
                        replacing[at] -= self.price * (anchor_nats(book, named, False) - anchor_nats(book, named, True))
            at = int(replacing.argmax())
            if replacing[at] >= best[0]:
                best = (replacing[at], at, True)
        return best

    def put(self, at: int, replace: bool, clause: Clause) -> None:
        if replace:
            self.clauses[at] = clause
        else:
            if len(self.lines) == len(self.fired):
                self.fired = np.concatenate([self.fired, self.fired])
            self.clauses.insert(at, clause)
            self.lines.insert(at, min(set(range(len(self.fired))) - set(self.lines)))
        self.fired[self.lines[at]] = self.board.fires(clause)
        self._refresh()

    def tune(self) -> None:
        board, lines = self.board, self.board.lines
        cut_prices, border_prices = self.price * GRID_NATS, self.price * _border_nats(self.goal.book.sample)
        for at, clause in enumerate(self.clauses):
            rows, row_gains = gains.row_gains(
                self.places, self.outputs, self.labels, self.worth, at, True, clause.output
            )
            if clause.kind == THRESHOLD:
                line = board.line(clause.first)
                column = lines.ranks[line], lines.distinct[line], lines.categorical[line]
                _, side, cut = best_border(*column, self.labels, clause.output, rows, row_gains, border_prices)
            else:
                side, cut = clause.second, best_cut(board.cells(clause, rows), row_gains, cut_prices)[1]
            if (side, cut) != (clause.second, clause.cut):
                self.put(at, True, clause._replace(second=side, cut=cut))

    def _decided(self) -> np.ndarray:
        return gains.decided_worth(self.places, self.labels, self.worth, len(self.clauses), self.goal.book.classes)

    def shrink(self) -> None:
        while True:
            left = self._decided()[-1]
            if self.goal.only_output is None and left.max() > left[self.default]:
                self.default = int(left.argmax())
            elif self.clauses and self.savings.max() > 0:
                at = int(self.savings.argmax())
                del self.clauses[at], self.lines[at]
            else:
                return
            self._refresh()

    def standing(self) -> Standing:
        missed, wrong = self._decided(), int((self.outputs[self.places[0]] != self.labels).sum())
        missed[np.arange(len(missed)), self.outputs] = 0
        return Standing(
            self.draft._replace(clauses=tuple(self.clauses), default=self.default), self.places, missed, wrong
        )
