"""Lists that trade specificity for recall in small steps, for `min_recall` to choose among."""

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.setup import RECALL_LISTS
from dlmdist.rules.kinds import AnyTest
from dlmdist.scores.sample import CodedSample
from dlmdist.search.refine.local_search import refine, tidy
from dlmdist.search.refine.objective import Objective, Tests
from dlmdist.search.refine.proposals import editor_on
from dlmdist.search.refine.schedule import Schedule

_SEARCHES = ((0.06, 1.6), (0.06, 1.3), (0.06, 1.12), (0.2, 1.0))
"""Each search has this share of the default effort. Then the class's weight is multiplied or divided by this, to bring
the recall nearer to its target."""
_HIGHER_WEIGHTS, _HIGHER_EFFORT = (1.2, 1.5), 0.03
"""Two more searches, at these multiples of that weight, give lists in case the recall on new rows is much lower."""
_SHIFTS = (-0.08, -0.04, -0.02, -0.01, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12)
"""The last lists' cuts are all moved past these shares of the rows, in the class's favour or against it."""
_WIDE_SHIFTS = (0.4, 0.2, 0.1, 0.05, 0.02)
"""The most sensitive list is loosened by these too, since one that just recalls its own rows may miss new ones."""


class RecallList(NamedTuple):
    """A list, the weight of the class under which it was found, and how it does on the sample."""

    rules: tuple[Tests, ...]
    outputs: tuple[int, ...]
    weight: float
    recall: float
    false_alarms: float


def lists_by_recall(
    sample: CodedSample, objective: Objective, positive: int, share: float, held_out: float, seed: int
) -> list[RecallList]:
    """Lists from the most sensitive to the least. The first has no rule, and always predicts the class.

    `held_out` is the number of held-out rows that the class is expected to have. The fewer, the further a recall has
    to lie above `share` to be certified.
    """
    search, margin = _RecallSearch(sample, objective, positive), math.sqrt(share * (1 - share) / max(held_out, 1.0))
    target = min(share + 2 * margin + 0.01, 0.5 + share / 2 + 0.04)
    found = search.searched(target, seed)
    tried = [*found, *(near for candidate in found[-3:] for near in search.neighbours(candidate))]

    # Of lists with about the same recall, only the one with the fewest false alarms is worth a test.
    room, kept = RECALL_LISTS - len(_WIDE_SHIFTS) - 1, list[RecallList]()
    step = min(1 - share, 8 * margin + 0.04) / room
    for candidate in sorted(tried, key=lambda candidate: (candidate.false_alarms, -candidate.recall)):
        if candidate.recall >= (kept[-1].recall + step if kept else share) and len(kept) < room:
            kept.append(candidate)
    top = kept[-1] if kept else max(tried, key=lambda candidate: candidate.recall)
    loosened = (search.shifted(top, shift) for shift in _WIDE_SHIFTS)
    safest = [candidate for candidate in loosened if candidate.recall >= share]
    return [RecallList((), (positive,), math.inf, 1.0, 1.0), *safest, *reversed(kept)]


class _RecallSearch(NamedTuple):
    sample: CodedSample
    objective: Objective
    positive: int

    def searched(self, target: float, seed: int) -> list[RecallList]:
        """Lists under weights that close in on the target recall. Each search goes on from the one before."""
        sample, objective, positive = self
        by_class, seeds = np.bincount(sample.labels, sample.weights, 2), count(seed << 8)
        weight, found = float(by_class[1 - positive] / (by_class[positive] or 1.0)) or 1.0, list[RecallList]()

        def search(weight: float, effort: float) -> None:
            rows = sample.reweighted(sample.weights * np.where(sample.labels == positive, weight, 1.0))
            best = refine(rows, objective, Schedule().going_on(effort), found[-1].rules if found else (), next(seeds))
            best = tidy(rows, objective, best.rules)
            found.append(self.measured(best.rules, tuple(objective.outputs(np.array(best.totals)).tolist()), weight))

        for effort, factor in _SEARCHES:
            search(weight, effort)
            weight = weight * factor if found[-1].recall < target else weight / factor
        for factor in _HIGHER_WEIGHTS:
            search(weight * factor, _HIGHER_EFFORT)
        return found

    def neighbours(self, candidate: RecallList) -> list[RecallList]:
        """The list with its cuts moved, and without each of its rules."""
        rules, outputs, weight = candidate[:3]
        shorter = [(rules[:at] + rules[at + 1 :], outputs[:at] + outputs[at + 1 :]) for at in range(len(rules))]
        shifted = [self.shifted(candidate, shift) for shift in _SHIFTS]
        return shifted + [self.measured(*each, weight) for each in shorter]

    def shifted(self, candidate: RecallList, shift: float) -> RecallList:
        """Rules for the class fire on more rows, and the others on fewer; or the reverse for a negative shift."""
        rules = tuple(
            tuple(self._widened(test, shift if output == self.positive else -shift) for test in tests)
            for tests, output in zip(candidate.rules, candidate.outputs, strict=False)
        )
        return self.measured(rules, candidate.outputs, candidate.weight)

    def measured(self, rules: tuple[Tests, ...], outputs: tuple[int, ...], weight: float) -> RecallList:
        totals = editor_on(self.sample, self.objective, rules).totals
        caught = totals[np.array(outputs) == self.positive].sum(axis=0) / totals.sum(axis=0).clip(1e-300)
        return RecallList(rules, outputs, weight, float(caught[self.positive]), float(caught[1 - self.positive]))

    def _widened(self, test: AnyTest, share: float) -> AnyTest:
        """The test with its cut moved past about this share of the rows. Tied rows are never passed for less."""
        if test.threshold is None:
            return test
        sample = self.sample
        if (scores := sample.remembered.get(key := ("sorted", test))) is None:
            scores = sample.remembered.put(key, np.sort(test.scores(sample, sample.all_rows[:8192])))
        scores = scores[: scores.searchsorted(np.nan)]
        now = int(scores.searchsorted(test.threshold))
        moved = int(np.clip(now + share * len(scores) * (1 if test.fires_below else -1), 1, max(1, len(scores) - 1)))
        if moved >= len(scores):
            return test
        tied = scores[moved if moved > now else moved - 1]
        moved = int(scores.searchsorted(tied, "left" if moved > now else "right"))
        if moved == now or not 0 < moved < len(scores):
            return test
        return test.cut_at(sample.coded.cut_between(test.column, scores[moved - 1], scores[moved]))
