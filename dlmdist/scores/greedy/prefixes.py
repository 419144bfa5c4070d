"""Every prefix of a list with its default, pruned and counted on sets of rows that are packed into 64-bit words."""

import numpy as np

from dlmdist.scores.compiled import kernel

ERRORS, COUNTED_ERRORS, COUNTED, NAMED = range(4)
"""The tallies of `prefixes`."""


def pack(flags: np.ndarray) -> np.ndarray:
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8")


def unpack(words: np.ndarray, rows: int) -> np.ndarray:
    return np.unpackbits(words.view(np.uint8), axis=-1, count=rows, bitorder="little").view(bool)


@kernel
def _shared(first: np.ndarray, second: np.ndarray) -> int:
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
    """The class of most weight among the rows, or -1 if there are none."""
    best, most, total = 0, -1.0, 0
    for g in range(len(members)):
        size = _shared(rows, members[g])
        total += size
        if size * weights[g] > most:
            best, most = g, size * weights[g]
    return best if total else -1


@kernel
def prefixes(
    fires: np.ndarray,
    outputs: np.ndarray,
    names: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    train: np.ndarray,
    judged: np.ndarray,
    aside: np.ndarray,
    fixed_default: int,
    prune: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each length from 0: the default, the rules kept, and tallies by class on the `judged` rows.

    `names` holds each rule's border and anchors, with -1 for none. `members` is the rows of each class. A list with an
    anchor does not count the rows `aside`. Without `prune`, only the trailing rules that output the default go.
    """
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
