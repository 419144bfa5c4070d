"""What the kernels know about lanes and sources, and the one formula for usefulness."""

from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel, leaf

NO_TIE = np.iinfo(np.int64).max
TIE, OUTPUT, BORDER, SIDE, SOURCE, FAMILY = range(6)
"""The columns of `Lanes.rules`."""
_TIE_BITS = 30


class Lanes(NamedTuple):
    """The lanes of one round. The kernels raise `best` and `rules` as they find better rules."""

    slots: np.ndarray
    """Which histograms each lane uses."""
    uncovered: np.ndarray
    """Lanes by rows."""
    guarded: np.ndarray
    """Lanes by rows: those that a constrained list may not cover wrongly."""
    weights: np.ndarray
    """By lane: the gain of rightly covering a row of each class (-1 if barred), and the cost of a wrong cover."""
    hopeful: np.ndarray
    """The same in float32, rounded so that sums are never too low, and then the most that each class could gain."""
    constrained: bool
    labels: np.ndarray
    ranks: np.ndarray
    """Each row's place in the user's order."""
    best: np.ndarray
    rules: np.ndarray
    hopes: np.ndarray
    """Room for a number for each bucket."""
    sums: np.ndarray
    """Room for three counts for each class."""


class Sides(NamedTuple):
    """The rules that some sources make. Arrays are sources by sides."""

    anchors: np.ndarray
    """Rows, or -1."""
    outputs: np.ndarray
    """A class, or -1 - c for any class but c."""
    ties: np.ndarray
    """The lower wins a tie. NO_TIE marks a side that makes no rules."""
    pure: bool
    """Whether all scores in an odd bucket are equal."""


def tie_order(kind: int, first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """From the ranks of the anchors, or a column and a side."""
    return (kind << 2 * _TIE_BITS) | (first.astype(np.int64) << _TIE_BITS) | second


def from_tie_order(tie: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return tie >> 2 * _TIE_BITS, (tie >> _TIE_BITS) % (1 << _TIE_BITS), tie % (1 << _TIE_BITS)


def hopeful_weights(weights: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """Weights on a coarse binary grid add exactly in float32, so ties need no visit. Others get a margin."""
    gains, costs = weights[:, 0], np.minimum(weights[:, 1], 1e25)
    grid = 2.0 ** (np.frexp(gains.clip(0) @ class_rows)[1] - 23)[:, None]
    exact = ((gains % grid == 0) & (costs % grid == 0)).all(axis=1, keepdims=True)
    margin = np.where(exact, 0.0, 2.0**-12)
    raised = np.where(gains > 0, np.maximum(gains * (1 + margin), 1e-30), gains)
    lowered = np.where(costs < 1e-30, 0.0, costs * (1 - margin))
    return np.stack([raised, lowered, 1.01 * raised * class_rows], axis=1).astype(np.float32)


@kernel
def allows(outputs: int, output: int) -> bool:
    return (outputs == output) | ((outputs < 0) & (outputs != -1 - output))


@leaf
def cost_of(counts: np.ndarray, weights: np.ndarray, output: int) -> float:
    """What a rule that covers these counts of rows loses. Usefulness is the gain of its right rows, less this."""
    cost = 0.0
    for g in range(len(counts)):
        if g != output and counts[g]:
            cost += weights[1, g] * counts[g]
    return cost


@kernel
def to_beat(best: float, best_tie: int, tie: int) -> float:
    """The least usefulness with which a side would displace the best rule so far."""
    return best if tie < best_tie and best > 0 else np.nextafter(best, np.inf)


@kernel
def true_places(flags: np.ndarray) -> np.ndarray:
    places, count = np.empty(len(flags) + 1, np.int64), 0
    for r in range(len(flags)):
        places[count] = r
        count += flags[r]
    return places[:count]
