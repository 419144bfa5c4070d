"""What a change to a list gains, from the first and second rule that fires on each row.

A rule's mark is its place in the list times 2^16, plus its output. The default has a mark too, after the last rule.
`marks` holds each row's first and second, and `worth` each row's weight.
"""

from collections.abc import Sequence

import numpy as np

from dlmdist.scores.compiled import kernel

_TILE = 2048


def rule_marks(outputs: Sequence[int]) -> np.ndarray:
    """`outputs` ends with the default's."""
    return np.array([place << 16 | output for place, output in enumerate(outputs)], np.int32)


@kernel
def _admit(first: np.ndarray, second: np.ndarray, hits: np.ndarray, mark: np.int32) -> None:
    for row in range(len(hits)):
        offered = mark if hits[row] else np.int32(0x7FFFFFFF)
        second[row] = min(second[row], max(first[row], offered))
        first[row] = min(first[row], offered)


@kernel
def first_two(fired: np.ndarray, order: np.ndarray, rules: np.ndarray) -> np.ndarray:
    """The rows' marks. `order` picks a line of `fired` for each rule, and `rules` holds the rules' marks."""
    marks = np.empty((2, fired.shape[1]), np.int32)
    for start in range(0, fired.shape[1], _TILE):
        first, second = marks[0, start : start + _TILE], marks[1, start : start + _TILE]
        first[:], second[:] = rules[-1], rules[-1]
        for place in range(len(order)):
            _admit(first, second, fired[order[place], start : start + _TILE], rules[place])
    return marks


@kernel
def edit_marks(
    marks: np.ndarray, fired: np.ndarray, order: np.ndarray, rules: np.ndarray, at: int, growth: int
) -> None:
    """Brings `marks` up to date after the rule at place `at` was inserted (growth 1), replaced (0) or deleted (-1)."""
    first, second = marks[0], marks[1]
    hits, mark = fired[order[at] if growth >= 0 else 0], rules[at]
    low, high, step = np.int32(at << 16), np.int32((at + (growth <= 0)) << 16), np.int32(growth << 16)
    lost = np.empty(len(first), np.bool_)
    for row in range(len(first)):
        one, two, hit = first[row], second[row], hits[row] & (growth >= 0)
        was_one, was_two = (one >= low) & (one < high), (two >= low) & (two < high)
        one = mark if was_one else np.int32(one + step) if one >= low else one
        two = mark if was_two else np.int32(two + step) if two >= low else two
        offered = mark if hit & ~(was_one | was_two) else np.int32(0x7FFFFFFF)
        first[row], second[row] = min(one, offered), min(two, max(one, offered))
        lost[row] = (was_one | was_two) & ~hit
    for row in range(len(first)):
        if lost[row]:
            found = np.int64(first[row] < low)
            marks[found, row] = second[row] = rules[-1]
            for place in range(at, len(order)):
                if fired[order[place], row]:
                    marks[found, row] = rules[place]
                    found += 1
                    if found == 2:
                        break


@kernel
def _is_right(label: np.int32, mark: np.int32) -> np.int32:
    return np.int32(label == np.int32(mark & 0xFFFF))


@kernel
def row_gains(
    marks: np.ndarray, labels: np.ndarray, worth: np.ndarray, at: int, replace: bool, output: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that gain or lose if a rule for `output`, inserted at or replacing place `at`, fires on them."""
    rows, gains = np.empty(len(labels), np.uint32), np.empty(len(labels), np.float32)
    first, second, own = marks[0], marks[1], np.int32(output)
    low, high = np.int32(at << 16), np.int32((at + replace) << 16)
    for row in range(len(labels)):
        one, two, label = first[row], second[row], labels[row]
        gain = worth[row] * np.float32(np.int32(np.int32(label == own) - _is_right(label, two if one < high else one)))
        gains[row] = gain if one >= low else np.float32(0)
    bits, size = gains.view(np.uint32), np.uint64(0)
    for row in range(len(labels)):
        pattern = bits[row]
        rows[size], bits[size] = row, pattern
        size += np.uint64(pattern & np.uint32(0x7FFFFFFF) != 0)
    return rows[:size], gains[:size]


@kernel
def tally(
    marks: np.ndarray, labels: np.ndarray, worth: np.ndarray, size: int, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each rule and the default: the worth of the rows that it decides, by class, and what deleting it gains."""
    decided, gains = np.zeros((size + 1, classes)), np.zeros(size + 1)
    for row in range(len(labels)):
        first, label = marks[0, row], labels[row]
        place = np.uint32(first >> 16)
        decided[place, np.uint32(label)] += worth[row]
        gains[place] += worth[row] * (_is_right(label, marks[1, row]) - _is_right(label, first))
    return decided, gains[:-1]


@kernel
def placement_gains(
    hits: np.ndarray, output: int, marks: np.ndarray, labels: np.ndarray, worth: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """For a rule that fires on the rows `hits`: its gain if inserted at each place, and if the rule there is gone."""
    inserted, replacing = np.zeros(size + 1), np.zeros(size + 1)
    for hit in hits:
        row = np.uint64(hit)
        first, label = marks[0, row], labels[row]
        place, right = np.uint32(first >> 16), np.int32(label == output)
        inserted[place] += worth[row] * (right - _is_right(label, first))
        replacing[place] += worth[row] * (right - _is_right(label, marks[1, row]))
    for at in range(size - 1, -1, -1):
        replacing[at] += inserted[at + 1]
        inserted[at] += inserted[at + 1]
    return inserted, replacing[:-1]
