"""A list that is being edited on a board, and what each edit does to its cost."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.border_code import (
    THRESHOLD,
    Clause,
    Codebook,
    Draft,
    Scaling,
    anchor_nats,
    early_nats,
    urn_nats,
)
from dlmdist.certificate.grid import GRID_NATS
from dlmdist.engine.board import Board
from dlmdist.scores.refine import gains
from dlmdist.scores.refine.anchors import best_cut
from dlmdist.scores.refine.columns import best_border


@dataclass(frozen=True)
class Goal:
    """A list's cost is the worth of its errors plus a price for each nat."""

    book: Codebook
    class_weights: tuple[float, ...]
    max_rules: int
    only_output: int | None
    scaling: Scaling
    skipped: int
    """This many first rows are worth nothing."""
    folds: int = 1
    held_out: int | None = None
    """Rows whose place leaves this remainder, divided by `folds`, are worth nothing."""

    def worth(self, labels: np.ndarray) -> np.ndarray:
        worth = np.array(self.class_weights, np.float32).take(labels)
        worth[: self.skipped] = 0
        if self.held_out is not None:
            worth[self.held_out :: self.folds] = 0
        return worth


class Standing(NamedTuple):
    """A list, and how it treats the sample."""

    draft: Draft
    missed: np.ndarray
    """The worth of the errors of each rule and then the default, by class."""
    wrong: int
    """Their number."""


@lru_cache(maxsize=4)
def _border_nats(sample: int) -> np.ndarray:
    return np.log(math.log(sample + 1) / np.log1p(1 / np.arange(1, sample + 1))).round(6)


class Editor:
    def __init__(self, board: Board, goal: Goal, price: float, draft: Draft) -> None:
        self.board, self.goal, self.price, self.draft = board, goal, price, draft
        self.labels, self.worth = board.labels, goal.worth(board.labels)
        self.clauses, self.default = list(draft.clauses), draft.default
        self.fired = np.empty((len(self.clauses) + 8, len(self.labels)), bool)
        self.lines = list(range(len(self.clauses)))
        for line, clause in enumerate(self.clauses):
            self.fired[line] = board.fires(clause)
        self.cut_prices, self.border_prices = price * GRID_NATS, price * _border_nats(goal.book.sample)
        self.marks = gains.first_two(self.fired, *self._take_stock())

    def _take_stock(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each rule's line of `fired`, and its mark."""
        self.outputs = [*(clause.output for clause in self.clauses), self.default]
        self.kinds = Counter(clause.kind for clause in self.clauses)
        self.anchors = Counter(row for clause in self.clauses for row in clause.anchors)
        self.__dict__.pop("_tally", None)
        return np.array(self.lines, np.int64), gains.rule_marks(self.outputs)

    @cached_property
    def _tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The worth that each rule decides, by class, and the cost that deleting it saves."""
        decided, savings = gains.tally(self.marks, self.labels, self.worth, len(self.clauses), self.goal.book.classes)
        return decided, savings + self.price * np.array([self._nats(clause, 1) for clause in self.clauses])

    def row_gains(self, at: int, replace: bool, output: int) -> tuple[np.ndarray, np.ndarray]:
        return gains.row_gains(self.marks, self.labels, self.worth, at, replace, output)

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
            hits, clause.output, self.marks, self.labels, self.worth, len(self.clauses)
        )
        cost = self.price * self._nats(clause, 0)
        at = len(inserted) - 1 - int(inserted[::-1].argmax())
        best = (inserted[at] - cost if len(self.clauses) < self.goal.max_rules else -np.inf, at, False)
        if self.clauses:
            replacing += self._tally[1] - cost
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
        gains.edit_marks(self.marks, self.fired, *self._take_stock(), at, int(not replace))

    def tune(self) -> None:
        board, lines = self.board, self.board.lines
        for at, clause in enumerate(self.clauses):
            rows, row_gains = self.row_gains(at, True, clause.output)
            if clause.kind == THRESHOLD:
                line = board.line(clause.first)
                column = lines.ranks[line], lines.distinct[line], lines.categorical[line]
                _, side, cut = best_border(*column, self.labels, clause.output, rows, row_gains, self.border_prices)
            else:
                side, cut = clause.second, best_cut(board.cells(clause, rows), row_gains, self.cut_prices)[1]
            if (side, cut) != (clause.second, clause.cut):
                self.put(at, True, clause._replace(second=side, cut=cut))

    def shrink(self) -> None:
        while True:
            decided, savings = self._tally
            if self.goal.only_output is None and decided[-1].max() > decided[-1, self.default]:
                self.default = int(decided[-1].argmax())
                self.marks = gains.first_two(self.fired, *self._take_stock())
            elif self.clauses and savings.max() > 0:
                at = int(savings.argmax())
                del self.clauses[at], self.lines[at]
                gains.edit_marks(self.marks, self.fired, *self._take_stock(), at, -1)
            else:
                return

    def standing(self) -> Standing:
        missed = self._tally[0].copy()
        missed[np.arange(len(missed)), self.outputs] = 0
        wrong = np.count_nonzero(self.marks[0] & 0xFFFF != self.labels)
        return Standing(self.draft._replace(clauses=tuple(self.clauses), default=self.default), missed, int(wrong))
