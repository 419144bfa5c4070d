"""Refinement on a table that is longer than the sample.

Each round has three steps. Workers propose rules on a sample, which is redrawn towards the list's errors and the rare
classes. Their tests are tuned on histograms that the shards add up over all rows. Then the coordinator edits the
list, on the patterns in which the best offers fire on all rows.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dlmdist.engine.runner import Held, Runner
from dlmdist.engine.workdir import Checkpoint
from dlmdist.rules.kinds.anchored import best_side
from dlmdist.rules.kinds.slot import Prices
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores.bins import Histograms
from dlmdist.scores.coded_rows import CutGrid
from dlmdist.scores.sample import CodedSample, Lines
from dlmdist.search.problem import Problem
from dlmdist.search.refine.editor import ListEditor, ScoredList
from dlmdist.search.refine.local_search import Schedule, gather_proposals, requests_for
from dlmdist.search.refine.objective import Objective, Tests, price_of
from dlmdist.search.refine.patterns import MOST_OFFERS, Patterns
from dlmdist.search.refine.proposals import Proposal
from dlmdist.search.refine.shards import DrawnRows, Query, Shard
from dlmdist.search.weighting import row_hashes, sampling_key, sampling_strides
from dlmdist.tune import T

_SCHEDULE = Schedule(insertions=int(T("all_insertions", 8)), polished=int(T("all_polished", 8)))
_ROUNDS, _PATIENCE, _NOTICEABLE = int(T("all_rounds", 40)), int(T("all_patience", 2)), T("all_noticeable", 0.0005)
"""It ends after this many rounds, or so many in a row that lower the cost by less than this share of it."""
_TERMS = T("all_terms", 4000)
"""It also ends once the proposed tests have read this many columns in all, which bounds the work for each row."""
_ROUNDS_PER_SAMPLE = 2
_GROWN_LINES = 1024
"""A round scores every line as a further test for so many rules that these are about this many histograms."""


def redrawn_rows(first_sample: int, lines: int) -> int:
    """The size of the samples that are drawn from the codes. Late rules gain little, so they need more rows to show."""
    return max(
        first_sample, min(int(T("redrawn", 8)) * first_sample, int(T("redrawn_cells", 1 << 23)) // max(1, lines))
    )


@dataclass(frozen=True)
class AllRowsState:
    """All that the search needs to go on, so that a checkpoint resumes it exactly."""

    best: ScoredList
    drawn_for: ScoredList
    """The list whose errors the present sample favours."""
    round: int = 0
    last_gain: int = 0
    terms: int = 0

    @property
    def is_done(self) -> bool:
        return self.round >= _ROUNDS or self.terms >= _TERMS or self.round - self.last_gain >= _PATIENCE


class AllRowsSearch:
    def __init__(
        self, problem: Problem, objective: Objective, on_sample: Objective, lines: Lines, shards: list[Held]
    ) -> None:
        self.problem, self.runner, self.objective = problem, problem.runner, objective
        self.on_sample, self._terms = on_sample, 0
        self.lines, self.shards, self.seed = lines, shards, problem.options.seed

    def run(self, rules: Sequence[Tests], checkpoint: Checkpoint) -> ScoredList:
        state = checkpoint.load(AllRowsState)
        if state is None:
            start = self._edited(rules, [])
            state = AllRowsState(start, start)
        sample = None
        while not state.is_done:
            self.problem.progress("refining on all rows", state.round, _ROUNDS)
            if state.round % _ROUNDS_PER_SAMPLE == 0:
                state, sample = replace(state, drawn_for=state.best), None
            sample = sample or self._draw(state.drawn_for, state.round // _ROUNDS_PER_SAMPLE)
            found = min(state.best, self._round(sample, state), key=ScoredList.rank)
            is_better = found.cost < state.best.cost - max(_NOTICEABLE * found.cost, found.unit_price / 2)
            state = AllRowsState(
                found,
                state.drawn_for,
                state.round + 1,
                state.round + 1 if is_better else state.last_gain,
                state.terms + self._terms,
            )
            checkpoint.save(state, final=state.is_done)
        return state.best  # type: ignore[no-any-return]

    def _round(self, sample: Held, state: AllRowsState) -> ScoredList:
        objective, rules, dice = self.objective, state.best.rules, random.Random(f"{self.seed} all {state.round}")
        totals = np.array(state.best.totals)
        outputs = objective.outputs(totals)
        losses, prices = (
            objective.losses(totals, outputs),
            objective.assess(rules, totals, self._row_weights(totals))[1],
        )
        requests = requests_for(state.best, objective, _SCHEDULE, dice)
        proposals = gather_proposals(self.runner, sample, self.on_sample, rules, requests)
        as_they_are = range(len(rules)) if state.round == 0 else dice.sample(range(len(rules)), len(rules) // 4)
        proposals += [Proposal(rules[at], at, True, int(outputs[at]), losses[at]) for at in as_they_are]
        proposals = list({proposal.tests: proposal for proposal in proposals}.values())

        self._terms = sum(len(test.named_columns) or 1 for proposal in proposals for test in proposal.tests)
        tuner = _Tuner(self.lines, objective, prices)
        for every_test in (True, False):
            grids = self.runner.call(_grids, sample, [proposal.tests for proposal in proposals])
            growing = set(
                dice.sample(range(len(proposals)), min(len(proposals), _GROWN_LINES // len(self.lines.is_column) + 1))
            )
            queries = [
                Query(proposal, own, every_test and at in growing and len(own) < objective.max_tests)
                for at, (proposal, own) in enumerate(zip(proposals, grids, strict=True))
            ]
            per_shard = self._reduce(Shard.histograms, rules, losses, queries)
            histograms = [[sum(each) for each in zip(*own, strict=True)] for own in zip(*per_shard, strict=True)]
            tuned = [tuner.tuned(query, own, every_test) for query, own in zip(queries, histograms, strict=True)]
            kept = [
                (proposal, value)
                for proposal, value in tuned
                if self._may_pay(proposal, value, state, prices, every_test)
            ]
            proposals = [proposal for proposal, _ in kept]
        offers = [tests for tests in dict.fromkeys(proposal.tests for proposal in proposals) if tests not in rules]
        scored = state.best
        for start in range(0, len(offers), MOST_OFFERS):
            scored = self._edited(scored.rules, offers[start : start + MOST_OFFERS])
        return scored if scored.rules == rules else self._edited(scored.rules, [])

    def _may_pay(
        self, proposal: Proposal, value: float, state: AllRowsState, prices: list[Prices], early: bool
    ) -> bool:
        """A new rule that is far from paying is not worth another pass over the rows."""
        return proposal.replace or value > (-0.9 * price_of(proposal.tests, prices[proposal.output]) if early else 0)

    def _edited(self, rules: Sequence[Tests], offers: Sequence[Tests]) -> ScoredList:
        """The list after the offers are judged on all rows. With none, it is counted exactly and left as it is."""
        patterns = Patterns.merged(self._reduce(Shard.patterns, rules, offers))
        rows = patterns.as_rows(rules, offers, np.ones(0))
        by_class = np.bincount(rows.labels, rows.weights, self.objective.classes)
        editor = ListEditor(rows._replace(row_weights=self._row_weights(by_class[None])), self.objective, rules)
        if offers:
            editor.take(offers)
        return editor.scored()

    def _row_weights(self, totals: np.ndarray) -> np.ndarray:
        means = totals.sum(axis=0) / np.maximum(self.problem.weighting.class_rows, 1)
        return np.where(means > 0, means, 1.0)

    def _draw(self, scored: ScoredList, number: int) -> Held:
        totals = np.array(scored.totals)
        outputs, rows = self.objective.outputs(totals), totals / self._row_weights(totals)
        is_wrong = outputs[:, None] != np.arange(self.objective.classes)
        counts = np.concatenate([(rows * ~is_wrong).sum(axis=0), (rows * is_wrong).sum(axis=0)])
        strides, key = (
            sampling_strides(counts, redrawn_rows(self.problem.book.sample, len(self.lines.is_column))),
            sampling_key(self.seed, f"round {number}"),
        )
        pieces = self.runner.hold_each(
            Shard.draw, [(shard, scored.rules, outputs, strides, key) for shard in self.shards]
        )
        return self.runner.replicate(_coded_sample, self.lines, sampling_key(self.seed, "order"), *pieces)

    def _reduce(self, method: Any, *arguments: Any) -> list[Any]:
        return self.runner.map(method, [(shard, *arguments) for shard in self.shards])


@dataclass
class _Tuner:
    """Improves a rule from its histograms over all rows."""

    lines: Lines
    objective: Objective
    prices: list[Prices]

    def tuned(self, query: Query, histograms: list[np.ndarray], every_test: bool) -> tuple[Proposal, float]:
        """Changes every test, or only the one that gains most. Also returns the rule's gain, less its price, after the
        best single change."""
        tests, prices = query.proposal.tests, self.prices[query.proposal.output]
        price = price_of(tests, prices)
        changes: list[tuple[float, int, tuple[Any, ...]]] = []
        for place, (test, grid, totals) in enumerate(zip(tests, query.grids, histograms, strict=False)):
            others = price - prices.of(test)
            options = [
                (offer.gain - prices.of(offer.test), (offer.test,))
                for offer in self._offers(test, grid, totals, prices)
            ]
            options += [(float(totals.sum()), ())] if len(tests) > 1 else []
            if options:
                value, instead = max(options, key=lambda option: option[0])
                changes.append((value - others, place, instead))
        if query.may_grow:
            for offer in self._column_offers(Histograms(0, histograms[-1]), prices):
                changes.append((offer.gain - prices.of(offer.test) - price, len(tests), (offer.test,)))
        if not changes:
            return query.proposal, -np.inf
        best = max(changes, key=lambda change: change[0])
        chosen = {place: instead for _, place, instead in changes if every_test and instead and place < len(tests)}
        chosen[best[1]] = best[2]
        changed = [test for at in range(len(tests) + 1) for test in chosen.get(at, tests[at : at + 1])]
        return query.proposal._replace(tests=tuple(dict.fromkeys(changed))), best[0]

    def _offers(self, test: Test, grid: CutGrid | None, totals: np.ndarray, prices: Prices) -> list[Offer]:
        if grid is not None:
            gain, _, number = best_side(totals, test.fires_below, np.ones(1, bool))
            return [Offer(test.cut_at(grid.cut(number)), gain)]
        assert test.column is not None
        return self._column_offers(Histograms(self.lines.line(test.column), totals), prices)

    def _column_offers(self, histograms: Histograms, prices: Prices) -> list[Offer]:
        offers = (kind.from_histograms(histograms, self.lines, prices) for kind in self.objective.kinds)
        return [offer for offer in offers if offer is not None]


def _grids(sample: CodedSample, rules: Sequence[Tests]) -> list[tuple[CutGrid | None, ...]]:
    def grid(test: Test) -> CutGrid | None:
        if test.column is not None or test.threshold is None:
            return None
        return CutGrid.around(test.threshold, test.scores(sample, sample.all_rows[:256]))

    return [tuple(map(grid, tests)) for tests in rules]


def _coded_sample(_: Runner, lines: Lines, key: np.uint64, *per_shard: list[DrawnRows]) -> CodedSample:
    pieces = [piece for pieces in per_shard for piece in pieces]
    positions, labels, weights = (np.concatenate([piece[at] for piece in pieces]) for at in (0, 2, 3))
    order = np.argsort(row_hashes(positions, key))
    codes = np.concatenate([piece.codes for piece in pieces], axis=1).take(order, axis=1)
    return CodedSample(lines, lines.bins.decode(codes), codes, labels[order], weights[order])
