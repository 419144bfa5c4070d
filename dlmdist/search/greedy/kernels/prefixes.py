"""Every prefix of a list with its default, pruned and counted on sets of rows that are packed into 64-bit words."""

from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel

ERRORS, COUNTED_ERRORS, COUNTED, NAMED = range(4)
"""The tallies of `prefixes`: all errors, the errors on counted rows, the counted rows and the named rows."""


class GrownList(NamedTuple):
    """The rules that one run appended."""

    fires: np.ndarray
    """The set of rows on which each rule fires."""
    outputs: np.ndarray
    names: np.ndarray
    """Each rule's border and two anchors, with -1 for each that it lacks."""
    default: int
    """The default that a set covering machine must have, or -1."""


class RowSets(NamedTuple):
    by_class: np.ndarray
    train: np.ndarray
    """The rows that the list was grown on."""
    judged: np.ndarray
    """The rows that it is tallied on."""
    aside: np.ndarray
    """The rows that scaled the columns, which a list with an anchor does not count."""


def pack(flags: np.ndarray) -> np.ndarray:
    """Turn flags, with the rows on the last axis, into sets."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8")


def unpack(words: np.ndarray, rows: int) -> np.ndarray:
    return np.unpackbits(words.view(np.uint8), axis=-1, count=rows, bitorder="little").view(bool)


@kernel
def _shared(first: np.ndarray, second: np.ndarray) -> int:
    """Count the rows that are in both sets."""
    total = np.int64(0)
    for i in range(len(first)):
        word = first[i] & second[i]
        word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
        word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
        word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        total += np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
    return int(total)


@kernel
def _commonest(rows: np.ndarray, members: np.ndarray, weights: np.ndarray) -> int:
    """Return the class of most weight among the rows, or -1 if there are none."""
    best, most, total = 0, -1.0, 0
    for g in range(len(members)):
        size = _shared(rows, members[g])
        total += size
        if size * weights[g] > most:
            best, most = g, size * weights[g]
    return best if total else -1


@kernel
def prefixes(
    grown: GrownList, row_sets: RowSets, weights: np.ndarray, prune: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the default, the rules kept and the tallies by class, for each length of prefix from 0.

    This is PruneDLM: a rule that outputs the default stays only if it shields a training row of that class from a
    later rule of another output. Without `prune`, only the trailing rules that output the default go.
    """
    fires, outputs, names, fixed_default = grown
    members, train, judged, aside = row_sets
    size, classes, words = len(fires), len(members), len(train)
    defaults, kept = np.empty(size + 1, np.int64), np.zeros((size + 1, size), np.bool_)
    tallies = np.empty((size + 1, 4, classes), np.int64)
    uncovered, sets = train.copy(), np.empty((5, words), np.uint64)
    later, left, wrong, named, counted = sets[0], sets[1], sets[2], sets[3], sets[4]
    for length in range(size + 1):
        for w in range(words if length else 0):
            uncovered[w] &= ~fires[length - 1, w]
        default = fixed_default if fixed_default >= 0 else _commonest(uncovered, members, weights)
        defaults[length] = default = default if default >= 0 else _commonest(train, members, weights)
        for w in range(words):
            later[w], left[w], wrong[w], named[w] = 0, judged[w], 0, 0
        trailing, anchored = True, False
        for i in range(length - 1, -1, -1):
            trailing &= outputs[i] == default
            for w in range(words if outputs[i] != default else 0):
                later[w] |= fires[i, w] & members[default, w] & train[w]
            kept[length, i] = not trailing and (outputs[i] != default or not prune or _shared(fires[i], later) > 0)
        for i in range(length):
            if kept[length, i]:
                for w in range(words):
                    wrong[w] |= fires[i, w] & left[w] & ~members[outputs[i], w]
                    left[w] &= ~fires[i, w]
                for r in names[i]:
                    if r >= 0:
                        named[r >> 6] |= np.uint64(1) << np.uint64(r & 63)
                anchored |= names[i, 1] >= 0
        for w in range(words):
            wrong[w] |= left[w] & ~members[default, w]
            counted[w] = judged[w] & ~(named[w] | aside[w] if anchored else named[w])
            left[w] = wrong[w] & counted[w]
        for g in range(classes):
            tally, rows = tallies[length], members[g]
            tally[ERRORS, g], tally[COUNTED_ERRORS, g] = _shared(wrong, rows), _shared(left, rows)
            tally[COUNTED, g], tally[NAMED, g] = _shared(counted, rows), _shared(named, rows)
    return defaults, kept, tallies
