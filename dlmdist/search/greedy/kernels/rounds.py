"""The arrays that the kernels share in a round, and the one formula for usefulness."""

from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel, leaf

NO_RULE = np.iinfo(np.int64).max
"""The tie order of a side that makes no rules, and of a run that has found none."""
TIE, OUTPUT, BORDER, SIDE, SCORE = RULE_FIELDS = range(5)
"""The columns of `Round.rules`: the tie order, the output, the border row, the side, and the score's place in its
`CandidateRules`."""
GAIN, COST, MOST_GAIN = range(3)
"""The lines of a run's weights, each with an entry for every class."""
_TIE_BITS = 30


class Round(NamedTuple):
    """The runs that advance in one round. The kernels raise `usefulness` and `rules` as they find better rules."""

    slots: np.ndarray
    """The set of histograms that each run uses."""
    uncovered: np.ndarray
    """Flags, as runs by rows."""
    protected: np.ndarray
    """Flags for the uncovered rows that a constrained list has named, and so may not cover wrongly."""
    weights: np.ndarray
    """For each run, the GAIN of covering a row rightly (-1 if no rule may have that output), and the COST otherwise."""
    bound_weights: np.ndarray
    """The result of `bound_weights`."""
    constrained: bool
    labels: np.ndarray
    ranks: np.ndarray
    """Each row's place in the user's order, which breaks ties."""
    usefulness: np.ndarray
    """The usefulness of each run's best rule so far, or 0 if it has none."""
    rules: np.ndarray


class CandidateRules(NamedTuple):
    """The rules that some scores make. Each array has a line for each score, with the low side first."""

    anchors: np.ndarray
    """The two rows that the score is built from, with -1 for each that it lacks."""
    outputs: np.ndarray
    """The class that each side must output, or -1 - c for any class but c."""
    ties: np.ndarray
    """Each side's `tie_order`. The lower wins among equally useful rules."""
    single_valued: bool
    """Whether all the scores in an odd bin are equal."""


def tie_order(kind: int, first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """Pack a kind with the ranks of its anchors, or with a column and a side, into one number that sorts like them."""
    return (kind << 2 * _TIE_BITS) | (first.astype(np.int64) << _TIE_BITS) | second


def from_tie_order(tie: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return tie >> 2 * _TIE_BITS, (tie >> _TIE_BITS) % (1 << _TIE_BITS), tie % (1 << _TIE_BITS)


def bound_weights(weights: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """Return the weights in float32, such that no sum of them is too low, and the MOST_GAIN from each whole class.

    Weights on a coarse binary grid add exactly, so that a tie with the best rule needs no exact scores. Others are
    moved by a margin that outweighs the rounding.
    """
    gains, costs = weights[:, GAIN], np.minimum(weights[:, COST], 1e25)
    grid = 2.0 ** (np.frexp(gains.clip(0) @ class_rows)[1] - 23)[:, None]
    exact = ((gains % grid == 0) & (costs % grid == 0)).all(axis=1, keepdims=True)
    margin = np.where(exact, 0.0, 2.0**-12)
    raised = np.where(gains > 0, np.maximum(gains * (1 + margin), 1e-30), gains)
    lowered = np.where(costs < 1e-30, 0.0, costs * (1 - margin))
    return np.stack([raised, lowered, 1.01 * raised * class_rows], axis=1).astype(np.float32)


@kernel
def allows(outputs: int, output: int) -> bool:
    """Whether a side with this entry of `CandidateRules.outputs` may have this output."""
    return (outputs == output) | ((outputs < 0) & (outputs != -1 - output))


@leaf
def cost_of(covered: np.ndarray, weights: np.ndarray, output: int) -> float:
    """Return what a rule loses on the rows of other classes, given the number that it covers of each class."""
    cost = 0.0
    for g in range(len(covered)):
        if g != output and covered[g]:  # an infinite penalty times no rows is no cost
            cost += weights[COST, g] * covered[g]
    return cost


@leaf
def usefulness_of(covered: np.ndarray, weights: np.ndarray, output: int) -> float:
    return float(weights[GAIN, output] * covered[output] - cost_of(covered, weights, output))


@leaf
def to_beat(round_: Round, run: int, tie: int) -> float:
    """Return the least usefulness with which a side of this tie order would displace the run's best rule."""
    best = round_.usefulness[run]
    return float(best if tie < round_.rules[run, TIE] and best > 0 else np.nextafter(best, np.inf))


@leaf
def accept(round_: Round, run: int, usefulness: float, rule: tuple[int, ...]) -> None:
    """Make this the run's best rule. Its fields are in the order of RULE_FIELDS."""
    round_.usefulness[run] = usefulness
    for field in range(len(rule)):
        round_.rules[run, field] = rule[field]


@kernel
def true_places(flags: np.ndarray) -> np.ndarray:
    """Do what `np.flatnonzero` does, without its branches."""
    places, count = np.empty(len(flags) + 1, np.int64), 0
    for r in range(len(flags)):
        places[count] = r
        count += flags[r]
    return places[:count]
