"""The best "is" or "is not" rule on categorical columns, from a count of the uncovered rows by value and class."""

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.greedy.lanes import (
    BORDER,
    FAMILY,
    OUTPUT,
    SIDE,
    SOURCE,
    TIE,
    Lanes,
    cost_of,
    to_beat,
    true_places,
)


@kernel
def choose_category(values: np.ndarray, distinct: np.ndarray, ties: np.ndarray, lanes: Lanes, family: int) -> None:
    """`values` is columns by rows, and numbers each column's `distinct` values from 0."""
    classes, labels, ranks = lanes.weights.shape[2], lanes.labels, lanes.ranks
    covered = np.empty(classes, np.int64)
    for lane in range(len(lanes.slots)):
        left, guards = true_places(lanes.uncovered[lane]), true_places(lanes.guarded[lane])
        weights, rule = lanes.weights[lane], lanes.rules[lane]
        for column in range(len(values)):
            line, size = values[column], distinct[column]
            # The last line of each count holds the totals.
            counts, guarded = np.zeros((size + 1, classes), np.int64), np.zeros((size + 1, classes), np.int64)
            lowest = np.full((size, classes), -1)
            for r in left:
                if counts[line[r], labels[r]] == 0:  # within a class, rows come in the user's order
                    lowest[line[r], labels[r]] = r
                counts[line[r], labels[r]] += 1
            for r in guards:
                guarded[line[r], labels[r]] += 1
            for value in range(size):
                for g in range(classes):
                    counts[size, g] += counts[value, g]
                    guarded[size, g] += guarded[value, g]
            for side in range(2):
                tie, best_cover = ties[column, side], 0
                for output in range(classes):
                    for value in range(size if weights[0, output] > 0 else 0):
                        border, cover, barred = -1, 0, 0
                        for g in range(classes):
                            covered[g] = counts[size, g] - counts[value, g] if side else counts[value, g]
                            cover += covered[g]
                            if g != output:
                                barred += guarded[size, g] - guarded[value, g] if side else guarded[value, g]
                            # "Is" covers its own border, which a constrained list may not do wrongly.
                            r = lowest[value, g] if side or g == output or not lanes.constrained else -1
                            if r >= 0 and (border < 0 or ranks[r] < ranks[border]):
                                border = r
                        if border < 0 or barred:
                            continue
                        useful = weights[0, output] * covered[output] - cost_of(covered, weights, output)
                        level = tie == rule[TIE] and output == rule[OUTPUT] and useful == lanes.best[lane]
                        wins_tie = level and (cover, ranks[border]) < (best_cover, ranks[rule[BORDER]])
                        if wins_tie or useful >= to_beat(lanes.best[lane], rule[TIE], tie):
                            lanes.best[lane], rule[TIE], rule[OUTPUT], rule[BORDER] = useful, tie, output, border
                            rule[SIDE], rule[SOURCE], rule[FAMILY], best_cover = side, column, family, cover
