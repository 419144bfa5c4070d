"""Refinement on a sample: rounds of proposed rules, with a random kick whenever they stop paying."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dlmdist.engine.runner import Held, Runner
from dlmdist.scores.sample import CodedSample
from dlmdist.search.refine.editor import ScoredList
from dlmdist.search.refine.objective import Objective, Tests
from dlmdist.search.refine.proposals import Proposal, Request, editor_on, propose, tidied
from dlmdist.search.refine.schedule import Schedule


@dataclass(frozen=True)
class SearchState:
    """All that the search needs to go on, so that a checkpoint resumes it exactly."""

    current: ScoredList
    best_by_size: dict[int, ScoredList]
    round: int = 0
    last_gain: int = 0
    """The number of rounds after which the best list last got noticeably better."""
    stalled: bool = False
    """Whether the last round left the current list about as it was."""

    @classmethod
    def at(cls, start: ScoredList) -> SearchState:
        return cls(start, {len(start.rules): start})

    @property
    def best(self) -> ScoredList:
        return min(self.best_by_size.values(), key=ScoredList.rank)

    def is_done(self, schedule: Schedule) -> bool:
        return (
            self.round >= schedule.rounds
            or self.round - max(self.last_gain, len(schedule.first_penalties)) >= schedule.patience
        )

    def after(self, before: ScoredList, found: ScoredList, schedule: Schedule) -> SearchState:
        """The state after a round that turned the list `before` into `found`."""
        size = len(found.rules)
        step = max(schedule.noticeable * found.unit_price, schedule.noticeable_share * found.cost)
        best_by_size = self.best_by_size | {size: min(self.best_by_size.get(size, found), found, key=ScoredList.rank)}
        last_gain = self.round + 1 if found.cost < self.best.cost - step else self.last_gain
        return SearchState(found, best_by_size, self.round + 1, last_gain, found.cost > before.cost - step)


def refine_round(
    sample: Held, objective: Objective, schedule: Schedule, state: SearchState, seed: int, runner: Runner | None = None
) -> SearchState:
    """One round. Without a runner it all runs on the spot, with the same result."""
    runner = runner or Runner(threads=1, local=True)
    rng, start = random.Random(f"{seed} {state.round}"), state.current
    if state.stalled and state.round > len(schedule.first_penalties):
        start = start if start.cost < state.best.cost + schedule.slack * start.unit_price else state.best
        start = runner.call(score, sample, objective, _kicked(start.rules, schedule, rng))
    requests = _with_penalties(requests_for(start, objective, schedule, rng), schedule, state.round, rng)
    offers = [proposal.tests for proposal in gather_proposals(runner, sample, objective, start.rules, requests)]
    return state.after(start, runner.call(_take, sample, objective, start.rules, offers), schedule)


def refine(
    sample: CodedSample, objective: Objective, schedule: Schedule, rules: Sequence[Tests], seed: int
) -> ScoredList:
    """A whole search from these rules, on the spot."""
    state = SearchState.at(score(sample, objective, rules))
    while not state.is_done(schedule):
        state = refine_round(sample, objective, schedule, state, seed)
    return state.best


def score(sample: CodedSample, objective: Objective, rules: Sequence[Tests]) -> ScoredList:
    return editor_on(sample, objective, rules).scored()


def tidy(sample: CodedSample, objective: Objective, rules: Sequence[Tests]) -> ScoredList:
    return tidied(sample, objective, rules).scored()


def requests_for(scored: ScoredList, objective: Objective, schedule: Schedule, rng: random.Random) -> list[Request]:
    """New rules where the loss is, and a polish for some of the rules that are there."""
    totals, size = np.array(scored.totals), len(scored.rules)
    outputs = objective.outputs(totals)
    missed = totals * objective.losses(totals, outputs)
    if objective.only_output is not None:
        missed[:, 1 - objective.only_output] = 0
    # The root gives a rare class, and a rule with few errors, more than their share of the tries.
    odds, requests = np.sqrt(missed).ravel().tolist(), []
    count = schedule.insertions + objective.classes // 2 + size // 8
    for cell in rng.choices(range(missed.size), odds, k=count) if missed.any() else ():
        place, output = divmod(cell, objective.classes)
        requests.append(Request(rng.choice((place, rng.randint(0, place))), False, output, rng.getrandbits(63)))
    for place in rng.sample(range(size), min(size, max(schedule.polished, size // 3))):
        requests.append(Request(place, True, int(outputs[place]), rng.getrandbits(63)))
    return requests


def _with_penalties(requests: list[Request], schedule: Schedule, round_: int, rng: random.Random) -> list[Request]:
    if round_ < len(schedule.first_penalties):
        return [request._replace(penalty=schedule.first_penalties[round_]) for request in requests]
    penalty = schedule.later_penalty if rng.random() < schedule.penalised_share else 1.0
    return [request if request.replace else request._replace(penalty=penalty) for request in requests]


def gather_proposals(
    runner: Runner, sample: Held, objective: Objective, rules: Sequence[Tests], requests: Sequence[Request]
) -> list[Proposal]:
    """The answers, in the order of the requests. Each has its own seed, so it does not matter which worker takes it."""
    tasks = min(runner.threads, len(requests))
    answers = runner.map(_propose, [(sample, objective, rules, requests[task::tasks]) for task in range(tasks)])
    return [answer for place in range(len(requests)) if (answer := answers[place % tasks][place // tasks])]


def _propose(
    sample: CodedSample, objective: Objective, rules: Sequence[Tests], requests: Sequence[Request]
) -> list[Proposal | None]:
    editor = editor_on(sample, objective, rules)
    return [propose(sample, editor, request) for request in requests]


def _take(sample: CodedSample, objective: Objective, rules: Sequence[Tests], offers: Sequence[Tests]) -> ScoredList:
    editor = editor_on(sample, objective, rules)
    editor.take(offers)
    if objective.compression is None or editor.rules == list(rules):
        return editor.scored()
    return tidy(sample, objective, editor.rules)  # the compression certificate pays for every digit


def _kicked(rules: Sequence[Tests], schedule: Schedule, rng: random.Random) -> list[Tests]:
    kept = list(rules)
    for _ in range(min(len(kept), rng.randint(1, min(schedule.most_kicked, 1 + len(kept) // 4)))):
        del kept[rng.randrange(len(kept))]
    return kept
