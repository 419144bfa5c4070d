"""Refinement: rounds of proposed insertions and replacements, kept when they improve the certificate."""

import random
from dataclasses import dataclass

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD, Draft
from dlmdist.engine.runner import Held, Runner
from dlmdist.scores.refine.anchors import FRESH, POLISH, SHAKE
from dlmdist.search.refine import moves
from dlmdist.search.refine.editor import Goal, Standing
from dlmdist.search.refine.judge import Judge
from dlmdist.search.refine.moves import Request

CYCLE = 4
_CHEAP_PRICE = 0.4
_SLACK = 1.02
"""A cycle starts from the last list if its score is within this factor of the best, and else from the best."""
_MOST_KICKED, _INSERTIONS = 4, 7
_PATIENCE, _NOTICEABLE = 64, 1e-4
_PLAIN_ROUNDS = 8
"""A walk starts with thresholds alone. They read best, and an early half-space would hide a run of them."""
_START_ODDS = {POLISH: 1.0, SHAKE: 4.0, FRESH: 1.0}
_KIND_ODDS = {BALL: 1.0, HOLE: 0.5, HALFSPACE: 3.0, THRESHOLD: 1.0}


@dataclass(frozen=True)
class Found:
    draft: Draft
    errors: float
    """Their worth."""
    wrong: int
    """Their number."""
    score: float

    def rank(self) -> tuple[float, int]:
        return self.score, len(self.draft.clauses)


@dataclass(frozen=True)
class Walk:
    """All that a search needs to go on, so that a checkpoint resumes it exactly."""

    current: Found
    best_by_size: dict[int, Found]
    round: int = 0
    proposals: int = 0
    improved: int = 0
    """The last round that bettered the best list noticeably."""

    @property
    def best(self) -> Found:
        return min(self.best_by_size.values(), key=Found.rank)

    def share_done(self, rounds: int, proposals: int) -> float:
        """A walk ends at either limit, or when it has stopped improving."""
        return 1.0 if self.round - self.improved >= _PATIENCE else max(self.round / rounds, self.proposals / proposals)


def start_walk(goal: Goal, judge: Judge, labels: np.ndarray) -> Walk:
    worth = goal.worth(labels)
    default = int(np.bincount(labels, worth).argmax()) if goal.only_output is None else 1 - goal.only_output
    draft, errors = Draft((), default, goal.scaling), float(worth[labels != default].sum(dtype=np.float64))
    found = Found(draft, errors, int((labels != default).sum()), judge.assess(draft, errors)[0])
    return Walk(found, {0: found})


def cycle(board: Held, goal: Goal, judge: Judge, walk: Walk, seed: int, runner: Runner | None = None) -> Walk:
    """Deletes a few rules at random, and mends the list. Every third cycle first lets it grow on cheap nats.

    Without a runner, it all runs on the spot. The result is the same.
    """
    runner = runner or Runner(threads=1, local=True)
    dice = random.Random(f"{seed} {walk.round}")
    base = walk.current if walk.current.score < _SLACK * walk.best.score else walk.best
    plain = THRESHOLD in goal.book.kinds and walk.round < _PLAIN_ROUNDS
    standing = runner.call(moves.stand, board, goal, _kicked(base.draft, dice))
    price = judge.assess(standing.draft, float(standing.missed.sum()))[1]
    for phase in range(CYCLE):
        price *= _CHEAP_PRICE if walk.round // CYCLE % 3 == 2 and phase < CYCLE / 2 else 1.0
        requests = _requests(standing, goal, (THRESHOLD,) if plain else goal.book.kinds, dice)
        tasks = min(runner.threads, len(requests))
        jobs = [(board, goal, price, standing.draft, requests[task::tasks]) for task in range(tasks)]
        answers = runner.map(moves.propose, jobs)
        offers = [answers[place % tasks][place // tasks] for place in range(len(requests))]
        standing = runner.call(moves.apply, board, goal, price, standing.draft, [offer for offer in offers if offer])
        errors = float(standing.missed.sum())
        score, price = judge.assess(standing.draft, errors)
        walk = _after_round(walk, Found(standing.draft, errors, standing.wrong, score), len(requests))
    return walk


def _kicked(draft: Draft, dice: random.Random) -> Draft:
    clauses = list(draft.clauses)
    for _ in range(min(len(clauses), dice.randint(0, _MOST_KICKED))):
        del clauses[dice.randrange(len(clauses))]
    return draft._replace(clauses=tuple(clauses))


def _after_round(walk: Walk, found: Found, proposals: int) -> Walk:
    size = len(found.draft.clauses)
    best_by_size = walk.best_by_size | {size: min(walk.best_by_size.get(size, found), found, key=Found.rank)}
    improved = walk.round + 1 if found.score < walk.best.score - _NOTICEABLE else walk.improved
    return Walk(found, best_by_size, walk.round + 1, walk.proposals + proposals, improved)


def _requests(standing: Standing, goal: Goal, kinds: tuple[int, ...], dice: random.Random) -> list[Request]:
    """Insertions where the errors are, and a replacement for every rule. Kinds that the list uses are tried more."""
    clauses = standing.draft.clauses
    odds = [_KIND_ODDS[kind] + sum(clause.kind == kind for clause in clauses) for kind in kinds]
    requests = []

    def ask(at: int, replace: bool, kind: int, output: int, start: int) -> None:
        requests.append(Request(at, replace, kind, output, start, dice.getrandbits(63)))

    missed = standing.missed if goal.only_output is None else standing.missed[:, [goal.only_output]]
    if missed.any():
        count = _INSERTIONS + len(clauses) // 4 + goal.book.classes // 2
        for spot in dice.choices(range(missed.size), missed.ravel().tolist(), k=count):
            place, output = divmod(spot, missed.shape[1])
            at = dice.choice((place, dice.randint(0, place)))
            ask(
                at, False, dice.choices(kinds, odds)[0], output if goal.only_output is None else goal.only_output, FRESH
            )
    for at in range(len(clauses)):
        for _ in range(max(1, 6 // len(clauses))):
            clause = clauses[at]
            start = dice.choices(list(_START_ODDS), list(_START_ODDS.values()))[0]
            if start == FRESH or clause.kind == THRESHOLD:
                ask(at, True, dice.choices(kinds, odds)[0], clause.output, FRESH)
            else:
                ask(at, True, clause.kind, clause.output, start)
    return requests
