"""Refinement on a table that is longer than the sample.

Each round has three steps. Workers propose rules on a sample, which is redrawn towards the list's errors and the rare
classes. Their tests are tuned on histograms that the shards add up over all rows. Then the coordinator edits the
list, on the patterns in which the offers fire on all rows.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dlmdist.engine.runner import Held, Runner
from dlmdist.engine.workdir import Checkpoint
from dlmdist.scores.sample import CodedSample, CodedScores
from dlmdist.search.problem import Problem
from dlmdist.search.refine.editor import ListEditor, ScoredList
from dlmdist.search.refine.local_search import gather_proposals, requests_for
from dlmdist.search.refine.objective import Objective, Tests, price_of
from dlmdist.search.refine.patterns import MOST_OFFERS, Patterns
from dlmdist.search.refine.proposals import Proposal
from dlmdist.search.refine.row_shard import DrawnRows, Query, RowShard, added
from dlmdist.search.refine.rule_tuner import RuleTuner, cut_grids
from dlmdist.search.refine.schedule import Schedule
from dlmdist.search.refine.shard_recipe import ShardRecipe
from dlmdist.search.weighting import row_hashes, sampling_key, sampling_strides

SAMPLE_PRICE = 0.6
"""A test that does not quite pay on a sample may pay on all rows, so there it costs this share of its price."""
_SCHEDULE = Schedule(insertions=8, polished=8)
_ROUNDS, _PATIENCE, _NOTICEABLE = 40, 2, 0.003
"""It ends after this many rounds, or so many in a row that lower the cost by less than this share of it."""
_TERMS = 4000
"""It also ends once the proposed tests have read this many columns in all, which bounds the work for each row."""
_ROUNDS_PER_SAMPLE = 2
_SAMPLE_GROWTH, _SAMPLE_CELLS, _SAMPLE_SHARE = 8, 1 << 23, 0.4
"""Late rules gain little, so these samples are this many times as long as the first, within so many cells and this
share of the table."""
_GROWN_SCORES = 1024
"""A round scores every score as a further test for so many rules that these are about this many histograms."""
_MOST_SHORTFALL = 0.9
"""A new rule that falls short of its price by this share of it is not worth a second pass over the rows."""


def redrawn_rows(first_sample: int, scores: int, readable: int) -> int:
    """The size of the samples that are drawn from the codes."""
    most = min(_SAMPLE_GROWTH * first_sample, _SAMPLE_CELLS // max(1, scores), int(_SAMPLE_SHARE * readable))
    return max(first_sample, most)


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

    def after(self, found: ScoredList, proposals: Sequence[Proposal]) -> AllRowsState:
        best = min(self.best, found, key=ScoredList.rank)
        is_better = best.cost < self.best.cost - max(_NOTICEABLE * best.cost, best.unit_price / 2)
        terms = sum(len(test.named_columns) or 1 for proposal in proposals for test in proposal.tests)
        done = self.round + 1
        drawn_for = self.drawn_for if done % _ROUNDS_PER_SAMPLE else best
        return AllRowsState(best, drawn_for, done, done if is_better else self.last_gain, self.terms + terms)


class AllRowsSearch:
    def __init__(self, problem: Problem, objective: Objective, recipe: ShardRecipe) -> None:
        self.problem, self.runner, self.objective = problem, problem.runner, objective
        self.recipe, self.coded, self.seed = recipe, recipe.coded, problem.options.seed
        self._deal()

    def _deal(self) -> None:
        self.shards = self.problem.dataset.hold_shards(self.runner.threads, RowShard, self.recipe)

    def run(self, rules: Sequence[Tests], checkpoint: Checkpoint) -> ScoredList:
        state: AllRowsState | None = checkpoint.load(AllRowsState)
        if state is None:
            start = self._edited(rules, [])
            state = AllRowsState(start, start)
        sample = None
        while not state.is_done:
            self.problem.progress("refining on all rows", state.round, _ROUNDS)
            if self.shards.need_dealing():
                del self.shards  # so that the workers need no room for two sets
                self._deal()
            if sample is None or state.round % _ROUNDS_PER_SAMPLE == 0:
                sample = None  # so that the workers need no room for two
                sample = self._draw(state.drawn_for, state.round // _ROUNDS_PER_SAMPLE)
            rng = random.Random(f"{self.seed} all {state.round}")
            proposals = self._proposals(sample, state, rng)
            offers = self._tuned(sample, state.best, proposals, rng)
            state = state.after(self._judged(state.best, offers), proposals)
            checkpoint.save(state, final=state.is_done)
        return state.best

    def _proposals(self, sample: Held, state: AllRowsState, rng: random.Random) -> list[Proposal]:
        """Rules from the sample, and some of the list's own as they are. In the first round, all of those."""
        objective, rules, totals = self.objective, state.best.rules, np.array(state.best.totals)
        on_sample = replace(objective, price_factor=SAMPLE_PRICE * objective.price_factor)
        requests = requests_for(state.best, objective, _SCHEDULE, rng)
        proposals = gather_proposals(self.runner, sample, on_sample, rules, requests)
        outputs = objective.outputs(totals)
        losses = objective.losses(totals, outputs)
        for place in rng.sample(range(len(rules)), len(rules) // (4 if state.round else 1)):
            proposals.append(Proposal(rules[place], place, True, int(outputs[place]), losses[place]))
        return list({proposal.tests: proposal for proposal in proposals}.values())

    def _tuned(self, sample: Held, scored: ScoredList, proposals: list[Proposal], rng: random.Random) -> list[Tests]:
        """Two passes over all rows. The first tunes every test at once, and the second makes the best single change."""
        objective, totals = self.objective, np.array(scored.totals)
        losses = objective.losses(totals, objective.outputs(totals))
        tuner = RuleTuner(self.coded, objective, objective.assess(scored.rules, totals, self._row_weights(totals))[1])
        for is_first in (True, False):
            grids = self.runner.call(cut_grids, sample, [proposal.tests for proposal in proposals])
            most_grown = min(len(proposals), _GROWN_SCORES // len(self.coded.is_column) + 1)
            grown = set(rng.sample(range(len(proposals)), most_grown * is_first))
            queries = [
                Query(proposal, own, at in grown and len(own) < objective.max_tests)
                for at, (proposal, own) in enumerate(zip(proposals, grids, strict=True))
            ]
            histograms = reduce(added, self.shards.ask(RowShard.histograms, scored.rules, losses, queries))
            proposals = []
            for query, own in zip(queries, histograms, strict=True):
                proposal, value = tuner.tuned(query, own, every_test=is_first)
                shortfall = _MOST_SHORTFALL * price_of(proposal.tests, tuner.prices[proposal.output]) * is_first
                if proposal.replace or value + shortfall > 0:
                    proposals.append(proposal)
        return [tests for tests in dict.fromkeys(each.tests for each in proposals) if tests not in scored.rules]

    def _judged(self, scored: ScoredList, offers: Sequence[Tests]) -> ScoredList:
        rules = scored.rules
        for start in range(0, len(offers), MOST_OFFERS):
            rules = self._edited(rules, offers[start : start + MOST_OFFERS]).rules
        return scored if rules == scored.rules else self._edited(rules, [])

    def _edited(self, rules: Sequence[Tests], offers: Sequence[Tests]) -> ScoredList:
        """The list after the offers are judged on all rows. With none, it is counted exactly and left as it is."""
        rows = Patterns.merged(self.shards.ask(RowShard.patterns, rules, offers)).as_rows(rules, offers, np.ones(0))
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
        size = redrawn_rows(self.problem.book.sample, len(self.coded.is_column), self.problem.split.readable)
        strides = sampling_strides(counts, size)
        arguments = scored.rules, outputs, strides, sampling_key(self.seed, f"round {number}")
        pieces = self.shards.hold(RowShard.draw, *arguments)
        return self.runner.replicate(_coded_sample, self.coded, sampling_key(self.seed, "order"), *pieces)


def _coded_sample(_: Runner, coded: CodedScores, key: np.uint64, *per_shard: list[DrawnRows]) -> CodedSample:
    positions, codes, labels, weights = zip(*(piece for pieces in per_shard for piece in pieces), strict=True)
    order = np.argsort(row_hashes(np.concatenate(positions), key))
    shuffled = np.concatenate(codes, axis=1).take(order, axis=1)
    values = coded.bins.decode(shuffled)
    return CodedSample(coded, values, shuffled, np.concatenate(labels)[order], np.concatenate(weights)[order])
