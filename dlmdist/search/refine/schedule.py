"""How hard refinement tries."""

from dataclasses import dataclass, replace

from dlmdist.search.problem import Problem

_FIRST_ROUNDS = 14
"""On a long table, the first sample gets at most this many rounds."""
_MANY_ROWS, _LESS_PATIENCE = 4000, 0.6
"""On this many rows a round is seldom fruitless by bad luck, so the search is less patient. So is the search for the
second of two certificates."""
_DISTANCE_PATIENCE = 2.0
"""Anchors are harder to place than cuts, so the search is this much more patient if it has no other tests."""


@dataclass(frozen=True)
class Schedule:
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
    first_penalties: tuple[float, ...] = (4.0, 4.0, 2.0)
    """In the first rounds, a row that loses counts this many times. Small pure rules leave room for each other, where
    one broad rule would hide them all."""
    penalised_share: float = 0.25
    later_penalty: float = 4.0
    """This share of the later rounds has this penalty, for new rules alone."""

    def with_patience(self, factor: float) -> Schedule:
        return replace(self, patience=max(2, round(self.patience * factor)))

    def going_on(self, effort: float) -> Schedule:
        """For a short search that goes on from a list, with this share of the effort."""
        return replace(self.with_patience(effort), rounds=max(3, round(self.rounds * effort)), first_penalties=())


def first_schedule(problem: Problem) -> Schedule:
    """The schedule for the first sample."""
    options, schedule = problem.options, Schedule()
    if not options.uses_columns:
        schedule = schedule.with_patience(_DISTANCE_PATIENCE)
    elif problem.book.sample >= _MANY_ROWS or problem.method != options.methods[0]:
        schedule = schedule.with_patience(_LESS_PATIENCE)
    if options.risk:  # most of the log loss is beyond any list's reach, so a share of it says little
        schedule = Schedule(noticeable_share=0.0)
    return replace(schedule, rounds=_FIRST_ROUNDS) if problem.uses_all_rows else schedule
