"""BuildDLM: for every penalty, form and fold, append the most useful rule until none is left."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from dlmdist.certificate.border_code import HALFSPACE, THRESHOLD, Clause
from dlmdist.engine.greedy.crew import Crew
from dlmdist.engine.greedy.shard import Question
from dlmdist.engine.greedy.space import Order
from dlmdist.engine.runner import Progress
from dlmdist.engine.workdir import Checkpoint
from dlmdist.scores.greedy.lanes import BORDER, OUTPUT, TIE, from_tie_order, hopeful_weights
from dlmdist.scores.greedy.prefixes import pack
from dlmdist.search.options import FOLDS, Options

ALL_ROWS = -1


class Run(NamedTuple):
    penalty: tuple[float, ...]
    only_output: int | None
    fold: int
    """The fold that is held out, or ALL_ROWS."""


def plan_runs(options: Options) -> list[Run]:
    """In the order that breaks ties. A run on all rows is followed by its folds."""
    folds = range(ALL_ROWS, FOLDS if options.select == "cv" else 0)
    return [
        Run(penalty, only, fold) for penalty in options.penalties for only in options.only_outputs for fold in folds
    ]


class Round(msgspec.Struct):
    """A checkpoint is the list of these."""

    runs: list[int]
    rules: bytes
    """For each run, the tie order, the output and the border. The output is -1 where no rule was found."""
    fires: bytes


class Growth:
    """The lists so far. Sets of rows are packed, in the search's order."""

    def __init__(self, options: Options, order: Order, classes: int) -> None:
        self.options, self.order, self.runs = options, order, plan_runs(options)
        self.members = pack(order.labels == np.arange(classes)[:, None])
        self.train = pack(order.places % FOLDS != np.arange(ALL_ROWS, FOLDS)[:, None])
        """For ALL_ROWS and then each fold."""
        self.uncovered = self.train[[run.fold + 1 for run in self.runs]]
        self.named = np.zeros_like(self.uncovered)
        self.only = np.array([-1 if run.only_output is None else run.only_output for run in self.runs])
        self.sizes, self.log = np.zeros(len(self.runs), np.int64), list[Round]()
        self.going = self._can_grow(np.arange(len(self.runs)))
        self.weights = self._weights(classes)
        self.hopeful = hopeful_weights(self.weights, np.bincount(order.labels, minlength=classes))
        self._row_of_rank = np.empty_like(order.ranks)
        self._row_of_rank[order.ranks] = np.arange(len(order.ranks))

    def _weights(self, classes: int) -> np.ndarray:
        # A power of two changes no comparison, and keeps the weights in the range of a float32.
        gains = np.ldexp(self.options.class_weights, -np.frexp(max(self.options.class_weights))[1])
        costs = np.where(gains > 0, [run.penalty for run in self.runs], 0.0) * gains
        allowed = (self.only[:, None] < 0) | (self.only[:, None] == np.arange(classes))
        return np.stack([np.where(allowed, gains, -1.0), costs], axis=1)

    def _can_grow(self, runs: np.ndarray) -> np.ndarray:
        left, only = (self.uncovered[runs, None] & self.members).any(axis=2), self.only[runs]
        worthwhile = np.where(only < 0, left.sum(axis=1) > 1, left[np.arange(len(runs)), only])
        return np.asarray(worthwhile & (self.sizes[runs] < self.options.max_rules))

    def grow(self, start_crew: Callable[[], Crew], checkpoint: Checkpoint, progress: Progress) -> None:
        for saved in checkpoint.load(list[Round]) or ():
            self._append(saved)
        if not self.going.any():
            return
        crew, slots, most = start_crew(), np.empty(0, np.int64), self.options.max_rules
        while self.going.any():
            progress("growing lists", int(np.where(self.going, self.sizes, most).sum()) // len(self.runs), most)
            crew.follow_workers()
            slots = self._seated(slots, crew.layout.wave)
            busy = np.flatnonzero(slots >= 0)
            runs = slots[busy]
            uncovered = self.uncovered[runs]
            answer = crew.ask(
                Question(busy, uncovered, uncovered & self.named[runs], self.weights[runs], self.hopeful[runs])
            )
            rules = answer.rules[:, [TIE, OUTPUT, BORDER]].astype("<i8")
            self._append(Round(runs.tolist(), rules.tobytes(), answer.fires.tobytes()))
            checkpoint.save(self.log, final=not self.going.any())

    def _seated(self, slots: np.ndarray, count: int) -> np.ndarray:
        """The run in each of the workers' slots, or -1. A run keeps its slot, since its histograms are there."""
        slots = np.where((slots >= 0) & self.going[slots], slots, -1) if len(slots) == count else np.full(count, -1)
        if len(free := np.flatnonzero(slots < 0)):
            waiting = self.going.copy()
            waiting[slots[slots >= 0]] = False
            runs = np.flatnonzero(waiting)[: len(free)]
            slots[free[: len(runs)]] = runs
        return slots

    def _append(self, entry: Round) -> None:
        self.log.append(entry)
        runs, (rules, fires) = np.array(entry.runs), self._unpacked(entry.rules, entry.fires)
        found = rules[:, OUTPUT] >= 0
        self.uncovered[runs] &= ~fires
        self.sizes[runs] += found
        self.going[runs] = found & self._can_grow(runs)
        if self.options.constrained:
            for rows in self.names(rules[found]).T:
                self.named[runs[found], rows >> 6] |= (rows >= 0).astype(np.uint64) << (rows & 63).astype(np.uint64)

    def _unpacked(self, rules: bytes, fires: bytes) -> tuple[np.ndarray, np.ndarray]:
        return np.frombuffer(rules, "<i8").reshape(-1, 3), np.frombuffer(fires, "<u8").reshape(-1, self.train.shape[1])

    def lists(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each run, its rules and where each fires."""
        runs = np.array([run for entry in self.log for run in entry.runs], np.int64)
        rules, fires = self._unpacked(b"".join(e.rules for e in self.log), b"".join(e.fires for e in self.log))
        found = np.flatnonzero(rules[:, OUTPUT] >= 0)
        pieces = np.split(found[np.argsort(runs[found], kind="stable")], np.cumsum(self.sizes)[:-1])
        return [(rules[piece], fires[piece]) for piece in pieces]

    def names(self, rules: np.ndarray) -> np.ndarray:
        """Each rule's border and two anchors, with -1 for none."""
        kinds, first, second = from_tie_order(rules[:, TIE])
        names = np.empty((len(rules), 3), np.int64)
        names[:, 0] = rules[:, BORDER]
        names[:, 1] = np.where(kinds == THRESHOLD, -1, self._row_of_rank.take(first, mode="clip"))
        names[:, 2] = np.where(kinds == HALFSPACE, self._row_of_rank.take(second, mode="clip"), -1)
        return names

    def clauses(self, rules: np.ndarray) -> tuple[Clause, ...]:
        kinds, first, second = from_tie_order(rules[:, TIE])
        cuts, one, other = self.order.places[self.names(rules)].T
        first, second = np.where(kinds == THRESHOLD, first, one), np.where(kinds == HALFSPACE, other, second)
        return tuple(Clause(*fields) for fields in np.array([kinds, first, second, rules[:, OUTPUT], cuts]).T.tolist())
