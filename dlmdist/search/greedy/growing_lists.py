"""The lists that the greedy search grows, one for each run, with the rows that each leaves uncovered."""

from typing import NamedTuple

import msgspec
import numpy as np

from dlmdist.certificate.border_code import NUMBERED_KINDS, Clause
from dlmdist.certificate.options import FOLDS, Options
from dlmdist.search.greedy.kernels.prefixes import pack
from dlmdist.search.greedy.kernels.rounds import BORDER, OUTPUT, TIE, bound_weights, from_tie_order
from dlmdist.search.greedy.layout import ANCHORS
from dlmdist.search.greedy.worker.partition import BestRules, RuleRequest
from dlmdist.search.greedy.worker.rows import SearchOrder

ALL_ROWS = -1
"""The fold of a run that holds no rows out."""


class GreedyRun(NamedTuple):
    penalty: tuple[float, ...]
    """The cost of wrongly covering a row of each class."""
    only_output: int | None
    """The output of all the rules of a set covering machine."""
    fold: int
    """The fold that is held out, or ALL_ROWS."""


def plan_runs(options: Options) -> list[GreedyRun]:
    """List the runs in the order that breaks ties. A run on all rows is followed by its folds."""
    folds, forms = range(ALL_ROWS, FOLDS if options.select == "cv" else 0), options.only_outputs
    return [GreedyRun(penalty, only, fold) for penalty in options.penalties for only in forms for fold in folds]


class RoundRecord(msgspec.Struct):
    """What one round found. A checkpoint is the list of these."""

    runs: list[int]
    rules: bytes
    """For each run, the tie order, the output and the border. The output is -1 where no rule was useful."""
    fires: bytes
    """For each run, the set of rows on which its rule fires."""

    @classmethod
    def of(cls, runs: np.ndarray, best: BestRules) -> RoundRecord:
        return cls(runs.tolist(), best.rules[:, [TIE, OUTPUT, BORDER]].astype("<i8").tobytes(), best.fires.tobytes())


class GrowingLists:
    """The list of every run so far. Arrays have a line for each run, and sets of rows are packed into bits."""

    def __init__(self, options: Options, order: SearchOrder, classes: int) -> None:
        self.options, self.order, self.runs = options, order, plan_runs(options)
        self.records: list[RoundRecord] = []
        self.by_class = pack(order.labels == np.arange(classes)[:, None])
        folds = pack(order.places % FOLDS != np.arange(ALL_ROWS, FOLDS)[:, None])
        self.train = folds[[run.fold - ALL_ROWS for run in self.runs]]
        self.uncovered, self.named = self.train.copy(), np.zeros_like(self.train)
        self.sizes = np.zeros(len(self.runs), np.int64)
        self._only_outputs = np.array([-1 if run.only_output is None else run.only_output for run in self.runs])
        self.growing = self._can_grow(np.arange(len(self.runs)))
        self._weights = self._gains_and_costs(classes)
        self._bound_weights = bound_weights(self._weights, np.bincount(order.labels, minlength=classes))
        self._row_of_rank = np.argsort(order.ranks)

    def _gains_and_costs(self, classes: int) -> np.ndarray:
        """A rule's usefulness is the gain of the rows that it covers rightly, less the cost of the others."""
        # A power of two changes no comparison, and keeps the weights in the range of a float32.
        gains = np.ldexp(self.options.class_weights, -np.frexp(max(self.options.class_weights))[1])
        costs = np.where(gains > 0, [run.penalty for run in self.runs], 0.0) * gains
        only = self._only_outputs[:, None]
        return np.stack([np.where((only < 0) | (only == np.arange(classes)), gains, -1.0), costs], axis=1)

    def _can_grow(self, runs: np.ndarray) -> np.ndarray:
        """A decision list needs two classes among its uncovered rows, and a set covering machine its one output."""
        left, only = (self.uncovered[runs, None] & self.by_class).any(axis=2), self._only_outputs[runs]
        unfinished = np.where(only < 0, left.sum(axis=1) > 1, left[np.arange(len(runs)), only])
        return np.asarray(unfinished & (self.sizes[runs] < self.options.max_rules))

    def rounds_done(self) -> int:
        """Return the mean number of rules, with a finished list counted as a full one."""
        return int(np.where(self.growing, self.sizes, self.options.max_rules).sum()) // len(self.runs)

    def request(self, runs: np.ndarray) -> RuleRequest:
        uncovered, weights = self.uncovered[runs], self._weights[runs]
        return RuleRequest(runs, uncovered, uncovered & self.named[runs], weights, self._bound_weights[runs])

    def append_and_cover(self, record: RoundRecord) -> None:
        """Append each run's rule, and remove the rows that it covers."""
        self.records.append(record)
        runs, rules, fires = self._unpacked([record])
        found = rules[:, OUTPUT] >= 0
        self.uncovered[runs] &= ~fires
        self.sizes[runs] += found
        self.growing[runs] = found & self._can_grow(runs)
        if self.options.constrained:
            for rows in self.named_rows(rules[found]).T:
                self.named[runs[found], rows >> 6] |= (rows >= 0).astype(np.uint64) << (rows & 63).astype(np.uint64)

    def _unpacked(self, records: list[RoundRecord]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        runs = np.array([run for record in records for run in record.runs], np.int64)
        rules = np.frombuffer(b"".join(record.rules for record in records), "<i8").reshape(-1, 3)
        fires = np.frombuffer(b"".join(record.fires for record in records), "<u8").reshape(-1, self.train.shape[1])
        return runs, rules, fires

    def by_run(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each run's rules, and the rows on which each fires."""
        runs, rules, fires = self._unpacked(self.records)
        found = np.flatnonzero(rules[:, OUTPUT] >= 0)
        pieces = np.split(found[np.argsort(runs[found], kind="stable")], np.cumsum(self.sizes)[:-1])
        return [(rules[piece], fires[piece]) for piece in pieces]

    def named_rows(self, rules: np.ndarray) -> np.ndarray:
        """Return each rule's border and two anchors, with -1 for each that it lacks."""
        kinds, *ranks = from_tie_order(rules[:, TIE])
        anchors = self._row_of_rank.take(ranks, mode="clip")
        return np.stack([rules[:, BORDER], *np.where(np.take(ANCHORS, kinds) > [[0], [1]], anchors, -1)], axis=1)

    def clauses(self, rules: np.ndarray) -> tuple[Clause, ...]:
        """Name the rules as the code does, by the places of their rows in the draw."""
        places, clauses = self.order.places[self.named_rows(rules)], []
        fields = np.column_stack([*from_tie_order(rules[:, TIE]), rules[:, OUTPUT], places])
        for kind, column, side, output, border, *anchors in fields.tolist():
            if ANCHORS[kind]:
                clauses.append(Clause(NUMBERED_KINDS[kind], output, border, tuple(anchors[: ANCHORS[kind]])))
            else:
                clauses.append(Clause(NUMBERED_KINDS[kind], output, border, column=column, above=bool(side)))
        return tuple(clauses)
