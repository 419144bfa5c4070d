"""A list that is being edited, and what each edit does to its cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dlmdist.scores.gains import Gains
from dlmdist.search.refine.objective import Objective, Tests, price_of
from dlmdist.search.refine.tallies import DecidedRows

_SMALLEST_STEP = 1e-6


@dataclass(frozen=True)
class ScoredList:
    """A list, and how it treats the rows that it was scored on."""

    rules: tuple[Tests, ...]
    totals: tuple[tuple[float, ...], ...]
    """The weight that each rule and then the default decides, by class."""
    cost: float
    unit_price: float
    """About what a plain test costs in this list."""

    def rank(self) -> tuple[float, int]:
        return self.cost, len(self.rules)


class LabelledRows(NamedTuple):
    """The rows that an editor counts on: those of a sample, or one for each pattern in which rules fire on a table."""

    labels: np.ndarray
    weights: np.ndarray
    row_weights: np.ndarray
    """The typical weight of one of the table's rows, by class."""
    hits: Callable[[Tests], np.ndarray]
    """Gives the rows on which a rule fires."""


class Placement(NamedTuple):
    saving: float
    place: int
    replace: bool


class ListEditor:
    def __init__(self, rows: LabelledRows, objective: Objective, rules: Sequence[Tests]) -> None:
        self.rows, self.objective, self.rules = rows, objective, list(rules)
        self._recount()
        self.prices = objective.assess(self.rules, self.totals, rows.row_weights)[1]
        """They stay as they are, so that every edit lowers one and the same cost."""

    def _recount(self) -> None:
        hits = [self.rows.hits(tests) for tests in self.rules]
        self.decided = DecidedRows.of(hits, self.rows.labels, self.rows.weights)
        self.totals = self.decided.class_totals(len(self.rules), self.objective.classes)
        self.outputs = self.objective.outputs(self.totals)
        self.losses = self.objective.losses(self.totals, self.outputs)
        self.__dict__.pop("_deletion_savings", None)

    @cached_property
    def _deletion_savings(self) -> np.ndarray:
        prices = [price_of(tests, self.prices[output]) for tests, output in zip(self.rules, self.outputs, strict=False)]
        return np.asarray(prices - self.decided.deletion_losses(self.losses))

    def gains(self, place: int, replace: bool, own_losses: np.ndarray) -> Gains:
        every_row = np.arange(len(self.rows.labels), dtype=np.uint32)
        return self.decided.gains(self.losses, place, replace, own_losses, every_row)

    def best_placement(self, tests: Tests) -> Placement:
        """Where a new rule lowers the cost most: before one of the rules or the default, or instead of a rule."""
        totals, present, without = self.decided.taken_over(self.rows.hits(tests), self.losses)
        reaching, relieved = totals[::-1].cumsum(axis=0)[::-1], present[::-1].cumsum()[::-1]
        only = self.objective.only_output
        outputs = reaching.argmax(axis=1) if only is None else np.full(len(totals), only)
        prices = {output: price_of(tests, self.prices[output]) for output in set(outputs.tolist())}
        inserting = relieved - (reaching * self.objective.losses(reaching, outputs)).sum(axis=1)
        inserting -= [prices[output] for output in outputs.tolist()]
        refitting = self._refitting_gains(self.totals - totals)
        inserting += refitting[::-1].cumsum()[::-1]
        place = len(inserting) - 1 - int(inserting[::-1].argmax())
        best = Placement(inserting[place], place, False)
        if len(self.rules) >= self.objective.max_rules:  # the least useful rule would have to go
            best = best._replace(saving=best.saving + self._deletion_savings.max(initial=-np.inf))
        if self.rules:
            replacing = (inserting - refitting + without - present)[:-1] + self._deletion_savings
            if replacing[place := int(replacing.argmax())] >= best.saving:
                best = Placement(replacing[place], place, True)
        return best

    def _refitting_gains(self, left: np.ndarray) -> np.ndarray:
        """What each rule gains by fitting its output to the weights that are `left` to it."""
        refitted = self.objective.losses(left, self.objective.outputs(left))
        return np.asarray((left * (self.losses - refitted)).sum(axis=1))

    def take(self, offers: Sequence[Tests]) -> None:
        """Puts in each offered rule that lowers the cost, the best first, and deletes the rules that no longer pay."""
        savings = {tests: self.best_placement(tests).saving for tests in dict.fromkeys(offers)}
        for tests in sorted(savings, key=lambda tests: -savings[tests]):
            if savings[tests] > _SMALLEST_STEP:
                saving, place, replace = self.best_placement(tests)
                if saving > _SMALLEST_STEP:
                    self.put(place, replace, tests)
                    if len(self.rules) > self.objective.max_rules:
                        self.prune()
        self.prune()

    def put(self, place: int, replace: bool, tests: Tests) -> None:
        self.rules[place : place + replace] = [tests]
        self._recount()

    def prune(self) -> None:
        while self.rules and (self._deletion_savings.max() > 0 or len(self.rules) > self.objective.max_rules):
            del self.rules[int(self._deletion_savings.argmax())]
            self._recount()

    def scored(self) -> ScoredList:
        cost, prices = self.objective.assess(self.rules, self.totals, self.rows.row_weights)
        unit = float(np.mean([each.unit for each in prices]))
        return ScoredList(tuple(self.rules), tuple(map(tuple, self.totals.tolist())), cost, unit)
