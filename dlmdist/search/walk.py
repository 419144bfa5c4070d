"""Refinement: rounds of proposed insertions and replacements, kept when they improve the certificate."""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dlmdist.bounds.code import BALL, HALFSPACE, HOLE, THRESHOLD, Draft
from dlmdist.engine.runner import Held, Runner
from dlmdist.scoring.anchors import FRESH, POLISH, SHAKE
from dlmdist.search import moves
from dlmdist.search.editor import Goal, Standing
from dlmdist.search.judge import Judge
from dlmdist.search.moves import Request


def T(name: str, default: Any) -> Any:
    return type(default)(os.environ.get(name, default))


_CHEAP = 0.5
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


@dataclass
class Walk:
    """All that a search needs to go on, so that a checkpoint resumes it exactly."""

    current: Draft
    round: int = 0
    proposals: int = 0
    best_by_size: dict[int, Found] = field(default_factory=dict)

    @property
    def best(self) -> Found:
        return min(self.best_by_size.values(), key=Found.rank)


class Effort(NamedTuple):
    """A walk ends with the cycle in which it reaches either limit."""

    rounds: int
    proposals: int

    def share(self, walk: Walk) -> float:
        return min(1.0, max(walk.round / self.rounds, walk.proposals / self.proposals))


def walk_on(
    runner: Runner,
    board: Held,
    goal: Goal,
    judge: Judge,
    walk: Walk,
    effort: Effort,
    seed: int,
    report: Callable[[Walk], None],
) -> Walk:
    """In each cycle the list is kicked, grows while nats are cheap, and then shrinks at their true price."""
    walk = Walk(walk.current, walk.round, walk.proposals, dict(walk.best_by_size))
    standing = runner.call(moves.stand, board, goal, walk.current)
    score, price = _record(walk, standing, judge)
    cycle = T("CYCLE", 4)
    while walk.round % cycle or effort.share(walk) < 1:
        dice = random.Random(f"{seed} {walk.round}")
        phase = walk.round % cycle
        if phase == 0 and walk.round:
            best = walk.best
            base = standing.draft if score < best.score * (1 + T("SLACK", 0.02)) else best.draft
            standing = runner.call(moves.stand, board, goal, _kicked(base, dice))
        price *= _CHEAP if walk.round // cycle % 3 == 2 and phase < cycle / 2 else 1.0
        requests = _requests(standing, goal, dice)
        tasks = min(runner.threads, len(requests))
        jobs = [(board, goal, price, standing.draft, requests[task::tasks]) for task in range(tasks)]
        answers = runner.map(moves.propose, jobs)
        offers = [answers[place % tasks][place // tasks] for place in range(len(requests))]
        standing = runner.call(moves.apply, board, goal, price, standing.draft, [offer for offer in offers if offer])
        walk.current, walk.round, walk.proposals = standing.draft, walk.round + 1, walk.proposals + len(requests)
        score, price = _record(walk, standing, judge)
        report(walk)
    return walk


def _kicked(draft: Draft, dice: random.Random) -> Draft:
    clauses = list(draft.clauses)
    for _ in range(min(len(clauses), dice.randint(0, T("KICK", 4)))):
        del clauses[dice.randrange(len(clauses))]
    return draft._replace(clauses=tuple(clauses))


def _record(walk: Walk, standing: Standing, judge: Judge) -> tuple[float, float]:
    """Returns the list's score and the price of a nat."""
    errors, size = float(standing.missed.sum()), len(standing.draft.clauses)
    score, price = judge.assess(standing.draft, errors)
    if size not in walk.best_by_size or score < walk.best_by_size[size].score:
        walk.best_by_size[size] = Found(standing.draft, errors, standing.wrong, score)
    return score, price


def _requests(standing: Standing, goal: Goal, dice: random.Random) -> list[Request]:
    clauses, kinds = standing.draft.clauses, goal.book.kinds
    odds = [_KIND_ODDS[kind] + T("FOLLOW", 1.0) * sum(clause.kind == kind for clause in clauses) for kind in kinds]
    requests = []

    def ask(at: int, replace: bool, kind: int, output: int, start: int) -> None:
        requests.append(Request(at, replace, kind, output, start, dice.getrandbits(63)))

    missed = standing.missed if goal.only_output is None else standing.missed[:, [goal.only_output]]
    if missed.any():
        count = T("INSERTS", 3) + len(clauses) // 4 + goal.book.classes // 2
        for spot in dice.choices(range(missed.size), missed.ravel().tolist(), k=count):
            place, output = divmod(spot, missed.shape[1])
            at = dice.choice((place, dice.randint(0, place)))
            ask(
                at, False, dice.choices(kinds, odds)[0], output if goal.only_output is None else goal.only_output, FRESH
            )
    for at in range(len(clauses)):
        for _ in range(max(1, T("REPL", 6) // len(clauses))):
            clause = clauses[at]
            start = dice.choices((POLISH, SHAKE, FRESH), (T("PO", 1.0), T("SH", 4.0), T("FR", 1.0)))[0]
            if start == FRESH or clause.kind == THRESHOLD:
                ask(at, True, dice.choices(kinds, odds)[0], clause.output, FRESH)
            else:
                ask(at, True, clause.kind, clause.output, start)
    return requests
