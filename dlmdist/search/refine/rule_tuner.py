"""Improves a rule's tests from histograms of the gains of all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dlmdist.rules.kinds.slot import Prices
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores.bins import Histograms
from dlmdist.scores.coded_rows import CutGrid
from dlmdist.scores.sample import CodedSample, CodedScores
from dlmdist.scores.splits import best_side
from dlmdist.search.refine.objective import Objective, Tests, price_of
from dlmdist.search.refine.proposals import Proposal
from dlmdist.search.refine.row_shard import Query

_PROBE_ROWS = 256


class _Change(NamedTuple):
    value: float
    """The rule's gain, less its price, after this change alone."""
    place: int
    instead: tuple[Any, ...]
    """The test for that place, or nothing to drop the one that is there."""


@dataclass
class RuleTuner:
    coded: CodedScores
    objective: Objective
    prices: list[Prices]

    def tuned(self, query: Query, histograms: list[Histograms], every_test: bool) -> tuple[Proposal, float]:
        """The rule with its best change, or with the best change to every test; and its value after the former."""
        tests, changes = query.proposal.tests, self._changes(query, histograms)
        if not changes:
            return query.proposal, -np.inf
        best = max(changes, key=lambda change: change.value)
        # Each of two tests may be needless while the other is there, so only the best change may drop one.
        chosen = {at: instead for _, at, instead in changes if every_test and instead and at < len(tests)}
        chosen[best.place] = best.instead
        changed = [test for at in range(len(tests) + 1) for test in chosen.get(at, tests[at : at + 1])]
        return query.proposal._replace(tests=tuple(dict.fromkeys(changed))), best.value

    def _changes(self, query: Query, histograms: list[Histograms]) -> list[_Change]:
        """The best change to each test, and the best further tests."""
        tests, prices = query.proposal.tests, self.prices[query.proposal.output]
        price, changes = price_of(tests, prices), []
        for place, (test, grid, own) in enumerate(zip(tests, query.grids, histograms, strict=False)):
            others = price - prices.of(test)
            offers = self._column_offers(own, prices) if grid is None else [_best_on_grid(test, grid, own)]
            options = [_Change(offer.gain - prices.of(offer.test) - others, place, (offer.test,)) for offer in offers]
            if len(tests) > 1:
                options.append(_Change(float(own.totals.sum()) - others, place, ()))
            if options:
                changes.append(max(options, key=lambda change: change.value))
        for offer in self._column_offers(histograms[-1], prices) if query.may_grow else ():
            changes.append(_Change(offer.gain - prices.of(offer.test) - price, len(tests), (offer.test,)))
        return changes

    def _column_offers(self, histograms: Histograms, prices: Prices) -> list[Offer]:
        offers = (kind.from_histograms(histograms, self.coded, prices) for kind in self.objective.kinds)
        return [offer for offer in offers if offer is not None]


def cut_grids(sample: CodedSample, rules: Sequence[Tests]) -> list[tuple[CutGrid | None, ...]]:
    """The cuts to try for each test of each rule. A test on one column needs none, since it has the bins' edges."""

    def grid(test: Test) -> CutGrid | None:
        if test.column is not None or test.threshold is None:
            return None
        return CutGrid.around(test.threshold, test.scores(sample, sample.all_rows[:_PROBE_ROWS]))

    return [tuple(map(grid, tests)) for tests in rules]


def _best_on_grid(test: Test, grid: CutGrid, histogram: Histograms) -> Offer:
    gain, _, number = best_side(histogram.totals, test.fires_below, np.ones(1, bool))
    return Offer(test.cut_at(grid.cut(number)), gain)
