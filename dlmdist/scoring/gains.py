"""What a change to a list gains, from the first and second rule that fires on each row.

`outputs` lists each rule's class and then the default's. `worth` is each row's weight.
"""

import numpy as np

from dlmdist.scoring.compiled import kernel


@kernel
def first_two(fired: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each row, the places in the list of its first and second firing rule. `order` picks lines of `fired`."""
    places = np.empty((2, fired.shape[1]), np.uint16)
    places[:] = len(order)
    first, second = places[0], places[1]
    for place in range(len(order) - 1, -1, -1):
        line, mark = fired[order[place]], np.uint16(place)
        for row in range(len(line)):
            before, hit = first[row], line[row]
            second[row] = before if hit else second[row]
            first[row] = mark if hit else before
    return places


@kernel
def row_gains(
    places: np.ndarray, outputs: np.ndarray, labels: np.ndarray, worth: np.ndarray, at: int, replace: bool, output: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that gain or lose if a rule for `output`, inserted at or replacing place `at`, fires on them."""
    rows, gains = np.empty(len(labels), np.uint32), np.empty(len(labels), np.float32)
    size = np.uint64(0)
    for row in range(len(labels)):
        first, label = places[0, row], labels[row]
        later = places[1, row] if replace & (first == at) else first
        gain = worth[row] * (np.float32(label == output) - np.float32(label == outputs[later]))
        rows[size], gains[size] = row, gain
        size += np.uint64((first >= at) & (gain != 0))
    return rows[:size], gains[:size]


@kernel
def decided_worth(places: np.ndarray, labels: np.ndarray, worth: np.ndarray, size: int, classes: int) -> np.ndarray:
    """The worth of the rows that each rule decides, and then the default, by class."""
    totals = np.zeros((size + 1, classes))
    for row in range(len(labels)):
        totals[places[0, row], labels[row]] += worth[row]
    return totals


@kernel
def removal_gains(places: np.ndarray, outputs: np.ndarray, labels: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """What deleting each rule gains."""
    gains = np.zeros(len(outputs))
    for row in range(len(labels)):
        first, label = places[0, row], labels[row]
        gains[first] += worth[row] * (
            np.float32(label == outputs[places[1, row]]) - np.float32(label == outputs[first])
        )
    return gains[:-1]


@kernel
def placement_gains(
    hits: np.ndarray, output: int, places: np.ndarray, outputs: np.ndarray, labels: np.ndarray, worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a rule that fires on the rows `hits`: its gain if inserted at each place, and if the rule there is gone."""
    inserted, replacing = np.zeros(len(outputs)), np.zeros(len(outputs))
    for row in hits:
        first, label = places[0, row], labels[row]
        right = np.float32(label == output)
        inserted[first] += worth[row] * (right - np.float32(label == outputs[first]))
        replacing[first] += worth[row] * (right - np.float32(label == outputs[places[1, row]]))
    for place in range(len(outputs) - 2, -1, -1):
        replacing[place] += inserted[place + 1]
        inserted[place] += inserted[place + 1]
    return inserted, replacing[:-1]
