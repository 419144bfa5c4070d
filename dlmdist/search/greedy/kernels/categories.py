"""The best "is" or "is not" rule on categorical columns, from a count of the uncovered rows by value and class."""

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.search.greedy.kernels.rounds import (
    BORDER,
    GAIN,
    OUTPUT,
    TIE,
    CandidateRules,
    Round,
    accept,
    to_beat,
    true_places,
    usefulness_of,
)


@kernel
def _tally(values: np.ndarray, distinct: int, rows: np.ndarray, round_: Round) -> tuple[np.ndarray, np.ndarray]:
    """Count rows by value and class, with the totals as one more value, and find the first row of each count."""
    classes, labels = round_.weights.shape[2], round_.labels
    counts, first = np.zeros((distinct + 1, classes), np.int64), np.full((distinct, classes), -1)
    for r in rows:
        if counts[values[r], labels[r]] == 0:  # within a class, rows come in the user's order
            first[values[r], labels[r]] = r
        counts[values[r], labels[r]] += 1
    for value in range(distinct):
        for g in range(classes):
            counts[distinct, g] += counts[value, g]
    return counts, first


@kernel
def best_category_rules(round_: Round, candidates: CandidateRules, values: np.ndarray, distinct: np.ndarray) -> None:
    """`values` is columns by rows, and numbers each column's `distinct` values from 0. The high side is "is not"."""
    classes, ranks = round_.weights.shape[2], round_.ranks
    covered = np.empty(classes, np.int64)
    for run in range(len(round_.slots)):
        uncovered_rows, protected_rows = true_places(round_.uncovered[run]), true_places(round_.protected[run])
        weights, best = round_.weights[run], round_.rules[run]
        for column in range(len(values)):
            counts, first = _tally(values[column], distinct[column], uncovered_rows, round_)
            protected, _ = _tally(values[column], distinct[column], protected_rows, round_)
            for negated in range(2):
                tie, best_cover = candidates.ties[column, negated], 0
                for output in range(classes):
                    for value in range(distinct[column] if weights[GAIN, output] > 0 else 0):
                        border, cover, violations = -1, 0, 0
                        for g in range(classes):
                            covered[g] = counts[-1, g] - counts[value, g] if negated else counts[value, g]
                            cover += covered[g]
                            if g != output:
                                violations += protected[-1, g] - protected[value, g] if negated else protected[value, g]
                            # "Is" covers its own border, which a constrained list may not do wrongly.
                            r = first[value, g] if negated or g == output or not round_.constrained else -1
                            if r >= 0 and (border < 0 or ranks[r] < ranks[border]):
                                border = r
                        if border < 0 or violations:
                            continue
                        useful = usefulness_of(covered, weights, output)
                        ties = tie == best[TIE] and output == best[OUTPUT] and useful == round_.usefulness[run]
                        wins_tie = ties and (cover, ranks[border]) < (best_cover, ranks[best[BORDER]])
                        if wins_tie or useful >= to_beat(round_, run, tie):
                            accept(round_, run, useful, (tie, output, border, negated, column))
                            best_cover = cover
