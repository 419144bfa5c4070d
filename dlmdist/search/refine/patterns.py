"""A table boiled down to the patterns in which a list and some offered rules fire on it.

Rows with one pattern and one class are alike to the editor, so it can edit the list on a few thousand weighted
patterns as it would on all rows. Only the first two of the list's rules to fire are recorded. If the editor removes
both, it misjudges those rows, which the next count corrects.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.gains import flagged_rows
from dlmdist.search.refine.editor import LabelledRows
from dlmdist.search.refine.objective import Tests
from dlmdist.search.refine.tallies import DecidedRows

MOST_OFFERS = 16
_FIRST, _SECOND, _LABEL = 48, 32, 16
"""Where each 16-bit field of a key starts. The lowest field has a bit for each offer."""
_EMPTY = np.uint64(2**64 - 1)


class Patterns(NamedTuple):
    keys: np.ndarray
    """In ascending order."""
    weights: np.ndarray

    @classmethod
    def of(cls, decided: DecidedRows, offers: Sequence[np.ndarray]) -> Self:
        """`offers` has, for each offered rule, a flag for each row."""
        bits = np.zeros(len(decided.labels), np.uint16)
        for place, flags in enumerate(offers):
            bits |= flags * np.uint16(1 << place)
        return cls._summed(_keys(decided.first, decided.second, decided.labels, bits), decided.weights)

    @classmethod
    def merged(cls, parts: Sequence[Patterns]) -> Self:
        nothing = Patterns(np.empty(0, np.uint64), np.empty(0))
        return cls._summed(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    @classmethod
    def _summed(cls, keys: np.ndarray, weights: np.ndarray) -> Self:
        size = 1 << 12
        while (table := _sum_by_key(keys, weights, size))[2] * 2 > size:
            size *= 8
        used = np.flatnonzero(table[0] != _EMPTY)
        order = used[np.argsort(table[0][used])]
        return cls(table[0][order], table[1][order])

    def as_rows(self, rules: Sequence[Tests], offers: Sequence[Tests], row_weights: np.ndarray) -> LabelledRows:
        first, second, labels = ((self.keys >> np.uint64(at)).astype(np.uint16) for at in (_FIRST, _SECOND, _LABEL))
        flags = {tests: (first == place) | (second == place) for place, tests in enumerate(rules)}
        flags |= {tests: self.keys & np.uint64(1 << place) != 0 for place, tests in enumerate(offers)}
        hits = {tests: flagged_rows(each) for tests, each in flags.items()}
        return LabelledRows(labels, self.weights, row_weights, hits.__getitem__)


@kernel
def _keys(first: np.ndarray, second: np.ndarray, labels: np.ndarray, bits: np.ndarray) -> np.ndarray:
    keys = np.empty(len(first), np.uint64)
    for row in range(len(first)):
        keys[row] = (
            np.int64(first[row]) << _FIRST
            | np.int64(second[row]) << _SECOND
            | np.int64(labels[row]) << _LABEL
            | bits[row]
        )
    return keys


@kernel
def _sum_by_key(keys: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, int]:
    """A hash table of this size, a power of two, and the number of keys in it. It gives up when it is half full."""
    found, totals, count, mask = np.full(size, _EMPTY), np.zeros(size), 0, np.uint64(size - 1)
    for i in range(len(keys)):
        key = keys[i]
        slot = ((key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(36)) & mask
        while found[slot] != key and found[slot] != _EMPTY:
            slot = (slot + np.uint64(1)) & mask
        count += found[slot] == _EMPTY
        if 2 * count > size:
            break
        found[slot] = key
        totals[slot] += weights[i]
    return found, totals, count
