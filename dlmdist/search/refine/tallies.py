"""Kernels that tell what an edit does to a list's loss.

A row's `first` is the rule that decides it, and its `second` the one that would if the first were gone. The default
counts as one more rule. `losses[rule, class]` is the loss of a row of that class when that rule decides it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.gains import Gains


class DecidedRows(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, hits: Sequence[np.ndarray], labels: np.ndarray, weights: np.ndarray) -> DecidedRows:
        """`hits` holds, for each rule, the rows on which it fires."""
        first, second = np.full((2, len(labels)), len(hits), np.uint16)
        for place in reversed(range(len(hits))):
            _put_first(hits[place], place, first, second)
        return cls(first, second, labels, weights)

    def class_totals(self, rules: int, classes: int) -> np.ndarray:
        """The weight that each rule and then the default decides, by class."""
        return _class_totals(self.first, self.labels, self.weights, np.zeros((rules + 1, classes)))

    def deletion_losses(self, losses: np.ndarray) -> np.ndarray:
        """For each rule, the loss that deleting it would add."""
        return _deletion_losses(*self, losses)[:-1]

    def gains(self, losses: np.ndarray, place: int, replace: bool, own_losses: np.ndarray, among: np.ndarray) -> Gains:
        """What these rows gain if a rule with `own_losses` fires on them, before the rule at `place` or instead."""
        savings = losses - own_losses
        savings[:place] = 0  # those rules' rows never get so far
        return Gains(*_gains(*self, savings, place if replace else -1, among))

    def taken_over(self, hits: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of these rows, by their deciding rule: their weight by class, their loss, and their loss without it."""
        return _taken_over(hits, *self, losses)


@kernel
def _put_first(hits: np.ndarray, place: int, first: np.ndarray, second: np.ndarray) -> None:
    for row in hits:
        second[row], first[row] = first[row], place


@kernel
def _class_totals(first: np.ndarray, labels: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    for row in range(len(first)):
        totals[first[row], labels[row]] += weights[row]
    return totals


@kernel
def _deletion_losses(
    first: np.ndarray, second: np.ndarray, labels: np.ndarray, weights: np.ndarray, losses: np.ndarray
) -> np.ndarray:
    added = np.zeros(len(losses))
    for row in range(len(first)):
        added[first[row]] += weights[row] * (losses[second[row], labels[row]] - losses[first[row], labels[row]])
    return added


@kernel
def _gains(
    first: np.ndarray,
    second: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    savings: np.ndarray,
    replaced: int,
    among: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rows, values, count = np.empty(len(among), np.uint32), np.empty(len(among)), np.uint64(0)
    for row in among:
        own = np.int64(first[row])
        later = np.uint64(own + ((second[row] - own) & -np.int64(own == replaced)))  # a branch would often be missed
        rows[count], values[count] = row, weights[row] * savings[later, labels[row]]
        count += np.uint64(values[count] != 0)
    return rows[:count], values[:count]


@kernel
def _taken_over(
    hits: np.ndarray, first: np.ndarray, second: np.ndarray, labels: np.ndarray, weights: np.ndarray, losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    totals, present, without = np.zeros(losses.shape), np.zeros(len(losses)), np.zeros(len(losses))
    for row in hits:
        place, label, weight = first[row], labels[row], weights[row]
        totals[place, label] += weight
        present[place] += weight * losses[place, label]
        without[place] += weight * losses[second[row], label]
    return totals, present, without
