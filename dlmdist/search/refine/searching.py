"""The default search from end to end: code the sample, refine a list on it, and go on to all rows if there are more."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.list_code import list_code
from dlmdist.certificate.tails import binomial_bound
from dlmdist.engine.runner import Held, Runner
from dlmdist.engine.workdir import Checkpoint, fingerprint
from dlmdist.rules.decision_list import Trial
from dlmdist.rules.kinds import KINDS
from dlmdist.rules.kinds.slot import Choices
from dlmdist.scores.sample import CodedSample
from dlmdist.search.geometry import choose_geometry
from dlmdist.search.problem import FoundList, Geometry, Problem, Shortlist
from dlmdist.search.refine.all_rows import SAMPLE_PRICE, AllRowsSearch
from dlmdist.search.refine.coding import Coding, asks_for_distances, choose_columns, hold_coded_sample
from dlmdist.search.refine.cross_validation import best_price_factor
from dlmdist.search.refine.editor import ScoredList
from dlmdist.search.refine.local_search import SearchState, refine_round, score, tidy
from dlmdist.search.refine.objective import CompressionTerms, Objective, Tests
from dlmdist.search.refine.proposals import editor_on
from dlmdist.search.refine.recall import lists_by_recall
from dlmdist.search.refine.schedule import Schedule, first_schedule
from dlmdist.search.refine.shard_recipe import shard_recipe

_SHARED_ROWS_ON_THREADS, _SHARED_ROWS_ON_WORKERS = 40_000, 20_000
"""On a smaller sample, a round takes less time than sharing it out, and threads only wait for each other.
Rows count once for every 16 columns."""
_SCREENINGS, _RESCREENED_EFFORT = 3, 0.4
"""The columns of a wide table are chosen at most this often, each time for what the list has yet to explain.
The search then goes on with this share of its effort."""
_DIFFUSE_COLUMNS, _DIFFUSE_EFFORT = 32, 0.6
"""If one test needs this many of those columns to tell two classes apart, as on text, more search only fits noise.
The columns are not chosen again, and the search goes on with this share of its effort."""
_FULL_LENGTH_PRICE = 0.02
"""With `select="none"`, tests cost this share of their price."""
_SMALL_TABLE_NAT_PRICE = 0.5
"""Where both certificates are tried, a nat costs this share of what it adds to the compression bound. At the full price
the list stops short and errs more on new rows, for a bound that is hardly lower."""


def search(problem: Problem) -> Shortlist:
    options = problem.options
    coding = Coding.of(options, problem.book)
    geometry = Geometry.unscaled(problem)
    if coding.anchors:
        geometry = choose_geometry(problem, thoroughly=asks_for_distances(options))
    refinement = _Refinement(problem, geometry, coding)
    if options.min_recall is not None:
        return refinement.lists_by_recall(*options.min_recall)
    results = [refinement.run(objective) for objective in refinement.objectives()]
    best = min(results, key=lambda result: result.found.rank())
    outputs = best.objective.outputs(np.array(best.found.totals))
    history = [refinement.trial(best.objective, scored) for scored in best.seen]
    return Shortlist([FoundList(best.found.rules, tuple(outputs.tolist()), geometry.scaling)], history)


def _price_factor(problem: Problem) -> float:
    options = problem.options
    if options.select == "none":
        return _FULL_LENGTH_PRICE
    is_one_of_two = problem.method == "compression" and len(options.methods) > 1
    return _SMALL_TABLE_NAT_PRICE if is_one_of_two and not options.risk else 1.0


class _Result(NamedTuple):
    objective: Objective
    found: ScoredList
    seen: list[ScoredList]
    """The best list of each size."""


class _Refinement:
    def __init__(self, problem: Problem, geometry: Geometry, coding: Coding) -> None:
        self.problem, self.geometry, self.coding, self.runner = problem, geometry, coding, problem.runner
        self.schedule, self._is_screened = first_schedule(problem), 0 < coding.columns < problem.book.columns
        rows = problem.book.sample * max(1, coding.columns // 16)
        self._is_shared = rows >= (_SHARED_ROWS_ON_WORKERS if self.runner.client else _SHARED_ROWS_ON_THREADS)
        problem.progress("coding the sample", 0, None)
        self.sample = self._first_sample = self._coded(np.zeros(len(problem.labels), int), ())

    def _coded(self, decided: np.ndarray, rules: tuple[Tests, ...]) -> Held:
        kept = {column for tests in rules for test in tests for column in test.named_columns}
        columns = choose_columns(self.problem, self.coding.columns, decided, kept)
        return hold_coded_sample(self.problem, self.geometry.metric, self.coding, columns)

    def _choices(self) -> Choices:
        return Choices(self.problem.book.columns, self.problem.book.pool, self.runner.call(_levels, self.sample))

    def objectives(self) -> list[Objective]:
        """One for a decision list, and one for each form of a set covering machine."""
        problem, options, book, compression = self.problem, self.problem.options, self.problem.book, None
        if problem.method == "compression":
            code = list_code(problem, problem.read)
            compression = CompressionTerms(code, self.geometry.scaling, book.sample, options.delta)
        objective = Objective(
            classes=book.classes,
            kinds=tuple(KINDS[name] for name in options.kind_names),
            max_rules=options.max_rules,
            max_tests=options.max_tests,
            choices=self._choices(),
            risk=options.risk,
            price_factor=_price_factor(problem),
            tries_distances=asks_for_distances(options),
            compression=compression,
        )
        return [replace(objective, only_output=output) for output in options.only_outputs]

    def run(self, objective: Objective) -> _Result:
        self.sample = self._first_sample
        if self.problem.options.select == "cv":
            self.problem.progress("cross-validating", 0, None)
            runner = self.runner if self.runner.client or self._is_shared else Runner(1, local=True)
            factor = best_price_factor(runner, self.sample, objective, self.schedule, self.problem.options.seed)
            objective = replace(objective, price_factor=factor)
        if not self.problem.uses_all_rows:
            return self._on_sample(objective)
        on_sample = replace(objective, price_factor=SAMPLE_PRICE * objective.price_factor)
        first = self._on_sample(on_sample)
        if not (self.coding.columns or first.found.rules):  # there is neither a column nor an anchor to code
            return first
        return _Result(objective, self._on_all_rows(objective, first.found), first.seen)

    def _on_sample(self, objective: Objective) -> _Result:
        state = self._refine(objective, (), 0)
        for screening in range(1, _SCREENINGS if self._is_screened else 1):
            before = state.best
            if self._is_diffuse(before) or not self.runner.call(_has_errors, self.sample, objective, before.rules):
                break
            self.sample = self._coded(
                self.runner.call(_deciding_rules, self.sample, objective, before.rules), before.rules
            )
            objective = replace(objective, choices=self._choices())
            state = self._refine(objective, before.rules, screening)
            if state.best.cost > before.cost - before.unit_price:
                break
        found = self.runner.call(tidy, self.sample, objective, state.best.rules)
        return _Result(objective, found, list((state.best_by_size | {len(found.rules): found}).values()))

    def _refine(self, objective: Objective, rules: tuple[Tests, ...], screening: int) -> SearchState:
        problem, runner, seed = self.problem, self.runner, self.problem.options.seed + (screening << 32)
        schedule = self.schedule.going_on(_RESCREENED_EFFORT) if screening else self.schedule
        checkpoint = self._checkpoint("sample", objective, screening)
        state: SearchState = checkpoint.load(SearchState) or SearchState.at(
            runner.call(score, self.sample, objective, rules)
        )

        def schedule_at(state: SearchState) -> Schedule:
            return schedule.going_on(_DIFFUSE_EFFORT) if self._is_diffuse(state.best) else schedule

        while not state.is_done(schedule_at(state)):
            problem.progress("refining", state.round, schedule.rounds)
            arguments = (self.sample, objective, schedule_at(state), state, seed)
            state = refine_round(*arguments, runner) if self._is_shared else runner.call(refine_round, *arguments)
            checkpoint.save(state, final=state.is_done(schedule_at(state)))
        return state

    def _is_diffuse(self, scored: ScoredList) -> bool:
        longest = max((len(test.named_columns) for tests in scored.rules for test in tests), default=0)
        return self._is_screened and self.problem.book.classes == 2 and longest >= _DIFFUSE_COLUMNS

    def _on_all_rows(self, objective: Objective, start: ScoredList) -> ScoredList:
        problem = self.problem
        problem.progress("coding all rows", 0, None)
        table = "" if problem.workdir is None else problem.table_digest()
        recipe = shard_recipe(problem, self.sample, self.geometry.metric, start.rules, table)
        checkpoint = self._checkpoint("all rows", objective, table, problem.split.held_out)
        return AllRowsSearch(problem, objective, recipe).run(start.rules, checkpoint)

    def _checkpoint(self, stage: str, objective: Objective, *more: object) -> Checkpoint:
        problem, key = self.problem, ""
        if problem.workdir is not None:
            rows = self.runner.call(getattr, problem.sample, "digest"), problem.positions, problem.weights
            schema = sorted(problem.book.categorical), problem.dataset.schema.dates
            settings = problem.options, problem.method, problem.book.pool, objective.only_output, objective.price_factor
            key = fingerprint(stage, *rows, schema, settings, self.geometry.scaling, self.schedule, *more)
        return Checkpoint(problem.workdir, key)

    def lists_by_recall(self, positive: int, share: float) -> Shortlist:
        problem, objective = self.problem, self.objectives()[0]
        problem.progress("refining", 0, None)
        expected = problem.weighting.class_rows[positive] * len(problem.split.held_out) / problem.split.readable
        lists = self.runner.call(
            lists_by_recall, self.sample, objective, positive, share, expected, problem.options.seed
        )
        found = []
        for rules, outputs, weight, *_ in lists:
            weights = (1.0, weight) if positive else (weight, 1.0)
            found.append(FoundList(rules, outputs, self.geometry.scaling, weights if rules else ()))
        return Shortlist(found, [])

    def trial(self, objective: Objective, scored: ScoredList) -> Trial:
        """A list's errors on all rows and its certificate, as its errors in the search suggest."""
        problem, totals = self.problem, np.array(scored.totals)
        outputs = objective.outputs(totals)
        rows = totals / totals.sum(axis=0).clip(1e-300) * problem.weighting.class_rows
        rate = 1 - rows[np.arange(len(rows)), outputs].sum() / sum(problem.weighting.class_rows)
        counted, nats = len(problem.split.held_out), problem.choice_nats
        if (terms := objective.compression) is not None:
            counted = problem.split.readable
            nats += terms.code.list_nats(scored.rules, outputs.tolist(), terms.scaling)
        bound = binomial_bound(counted, round(rate * counted), nats, problem.options.delta)
        return Trial(len(scored.rules), round(rate * problem.dataset.rows), bound)


def _levels(sample: CodedSample) -> dict[int, int]:
    bins = sample.coded.bins
    return dict(zip(sample.coded.columns.tolist(), (bins.sizes - 1 - bins.categorical).tolist(), strict=True))


def _deciding_rules(sample: CodedSample, objective: Objective, rules: tuple[Tests, ...]) -> np.ndarray:
    return editor_on(sample, objective, rules).decided.first


def _has_errors(sample: CodedSample, objective: Objective, rules: tuple[Tests, ...]) -> bool:
    editor = editor_on(sample, objective, rules)
    return bool((editor.totals * editor.losses).sum() > editor.scored().unit_price)
