"""Refinement on a sample: rounds of proposed rules, with a random kick whenever they stop paying."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dlmdist.engine.runner import Held, Runner
from dlmdist.scores.sample import CodedSample
from dlmdist.search.refine.editor import ScoredList
from dlmdist.search.refine.objective import Objective, Tests
from dlmdist.search.refine.proposals import Proposal, Request, editor_on, propose, tidied


@dataclass(frozen=True)
class Schedule:
    """How hard the search tries."""

    insertions: int = 3
    """New rules that a round proposes, besides one for every two classes and one for every eight rules."""
    polished: int = 12
    """A round polishes this many rules, or a third of a longer list."""
    most_kicked: int = 3
    """A kick deletes up to this many rules."""
    slack: float = 1.0
    """The search goes back to the best list if the present one costs this many plain tests more."""
    patience: int = 8
    """It ends after this many rounds in which the best cost did not fall noticeably."""
    noticeable: float = 0.5
    noticeable_share: float = 0.002
    """A fall is noticeable if it is worth this many plain tests, and is this share of the cost."""
    rounds: int = 60
    """Or after this many rounds in all."""
    first_cautions: tuple[float, ...] = (4.0, 4.0, 2.0)
    """In the first rounds, a row that loses counts this many times. Small pure rules leave room for each other, where
    one broad rule would hide them all."""
    cautious_share: float = 0.25
    later_caution: float = 4.0
    """This share of the later rounds is this cautious, with new rules alone."""

    def with_caution(self, requests: list[Request], state: "SearchState", dice: random.Random) -> list[Request]:
        if state.round < len(self.first_cautions):
            return [request._replace(caution=self.first_cautions[state.round]) for request in requests]
        caution = self.later_caution if dice.random() < self.cautious_share else 1.0
        return [request if request.replace else request._replace(caution=caution) for request in requests]

    def with_patience(self, factor: float) -> "Schedule":
        return replace(self, patience=max(2, round(self.patience * factor)))

    def going_on(self, effort: float) -> "Schedule":
        """For a short search that goes on from a list, with this share of the effort."""
        return replace(self.with_patience(effort), rounds=max(3, round(self.rounds * effort)), first_cautions=())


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
    def at(cls, start: ScoredList) -> "SearchState":
        return cls(start, {len(start.rules): start})

    @property
    def best(self) -> ScoredList:
        return min(self.best_by_size.values(), key=ScoredList.rank)

    def is_done(self, schedule: Schedule) -> bool:
        return (
            self.round >= schedule.rounds
            or self.round - max(self.last_gain, len(schedule.first_cautions)) >= schedule.patience
        )

    def after(self, before: ScoredList, found: ScoredList, schedule: Schedule) -> "SearchState":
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
    dice, start = random.Random(f"{seed} {state.round}"), state.current
    if state.stalled and state.round > len(schedule.first_cautions):
        start = start if start.cost < state.best.cost + schedule.slack * start.unit_price else state.best
        start = runner.call(score, sample, objective, _kicked(start.rules, schedule, dice))
    requests = schedule.with_caution(requests_for(start, objective, schedule, dice), state, dice)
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


def requests_for(scored: ScoredList, objective: Objective, schedule: Schedule, dice: random.Random) -> list[Request]:
    """New rules where the loss is, and a polish for some of the rules that are there."""
    totals, size = np.array(scored.totals), len(scored.rules)
    outputs = objective.outputs(totals)
    missed = totals * objective.losses(totals, outputs)
    if objective.only_output is not None:
        missed[:, 1 - objective.only_output] = 0
    # The root gives a rare class, and a rule with few errors, more than their share of the tries.
    odds, requests = np.sqrt(missed).ravel().tolist(), []
    count = schedule.insertions + objective.classes // 2 + size // 8
    for cell in dice.choices(range(missed.size), odds, k=count) if missed.any() else ():
        place, output = divmod(cell, objective.classes)
        requests.append(Request(dice.choice((place, dice.randint(0, place))), False, output, dice.getrandbits(63)))
    for place in dice.sample(range(size), min(size, max(schedule.polished, size // 3))):
        requests.append(Request(place, True, int(outputs[place]), dice.getrandbits(63)))
    return requests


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


def _kicked(rules: Sequence[Tests], schedule: Schedule, dice: random.Random) -> list[Tests]:
    kept = list(rules)
    for _ in range(min(len(kept), dice.randint(1, min(schedule.most_kicked, 1 + len(kept) // 4)))):
        del kept[dice.randrange(len(kept))]
    return kept
