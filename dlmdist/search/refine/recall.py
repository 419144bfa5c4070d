"""Lists that trade specificity for recall in small steps, for `min_recall` to choose among."""

import math
from functools import cache
from itertools import count

import numpy as np

from dlmdist.certificate.setup import RECALL_LISTS
from dlmdist.scores.sample import CodedSample
from dlmdist.search.refine.editor import ScoredList
from dlmdist.search.refine.local_search import Schedule, SearchState, refine, refine_round, score, tidy
from dlmdist.search.refine.objective import Objective, Tests

_WEIGHT_FACTORS = (1.7, 1.35, 1.15)
"""The class's weight is multiplied or divided by each of these in turn, to bring the recall near its target."""
_STEP, _STEPS_UP, _STEPS_DOWN = 1.04, 10, 4
"""From there it goes up and down by growing powers of this, for at most so many lists each way. If the most sensitive
list fails on the held-out rows, no rule is left, so the way up is longer."""


class _Point:
    """A list found under some weight of the class, with its recall and its false alarms on the sample."""

    def __init__(self, scored: ScoredList, objective: Objective, positive: int, weight: float) -> None:
        totals = np.array(scored.totals)
        self.rules, self.outputs = scored.rules, tuple(objective.outputs(totals).tolist())
        caught = totals[np.array(self.outputs) == positive].sum(axis=0) / totals.sum(axis=0).clip(1e-300)
        self.recall, self.false_alarms, self.weight = float(caught[positive]), float(caught[1 - positive]), weight


def recall_ladder(
    sample: CodedSample, objective: Objective, positive: int, share: float, held_out: float, seed: int
) -> list[tuple[tuple[Tests, ...], tuple[int, ...], float]]:
    """Lists with their outputs and the class's weight, from the most sensitive to the least. The first has no rule.

    `held_out` is the number of held-out rows that the class is expected to have. The fewer, the further a recall has
    to lie above `share` to be certified.
    """
    margin = math.sqrt(share * (1 - share) / max(held_out, 1.0))
    target, highest = (min(share + margins * margin + 0.01, 0.5 + share / 2 + margins * 0.02) for margins in (2, 6))
    by_class, schedule = np.bincount(sample.labels, sample.weights, 2), Schedule()
    weight, seeds = by_class[1 - positive] / (by_class[positive] or 1.0) or 1.0, count(seed << 8)
    rules: tuple[Tests, ...] = ()

    @cache
    def weighted(weight: float) -> CodedSample:
        return sample.reweighted(sample.weights * np.where(sample.labels == positive, weight, 1.0))

    def search(weight: float, rules: tuple[Tests, ...], effort: float | None) -> _Point:
        rows = weighted(weight)
        if effort is None:
            start = SearchState.at(score(rows, objective, rules))
            found = refine_round(rows, objective, schedule, start, next(seeds)).current
        else:
            found = refine(rows, objective, schedule.going_on(effort), rules, next(seeds))
        return _Point(tidy(rows, objective, found.rules), objective, positive, weight)

    points = []
    for factor in _WEIGHT_FACTORS:
        points.append(point := search(weight, rules, 0.06))
        weight, rules = weight * factor if point.recall < target else weight / factor, point.rules
    points.append(middle := search(weight, rules, 0.2))
    for direction, steps in ((1, _STEPS_UP), (-1, _STEPS_DOWN)):
        point = middle
        for step in range(1, steps + 1):
            if not (point.recall < highest if direction > 0 else point.recall > share):
                break
            points.append(point := search(point.weight * _STEP ** (direction * step), point.rules, None))

    points += [
        _Point(
            score(weighted(point.weight), objective, point.rules[:at] + point.rules[at + 1 :]),
            objective,
            positive,
            point.weight,
        )
        for point in points[len(_WEIGHT_FACTORS) :]
        for at in range(len(point.rules))
    ]
    ladder, fewest, last = [], 1.0, math.inf
    for point in sorted(points, key=lambda point: (-point.recall, point.false_alarms)):
        is_apart = point.recall < last - (highest - share) / RECALL_LISTS
        if point.recall >= share and point.false_alarms < fewest and is_apart:
            ladder.append((point.rules, point.outputs, point.weight))
            fewest, last = point.false_alarms, point.recall
    return [((), (positive,), math.inf), *ladder[1 - RECALL_LISTS :]]
