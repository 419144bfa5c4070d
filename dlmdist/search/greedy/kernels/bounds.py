"""Histograms of the uncovered rows, and the upper bound that they give on the usefulness of each side of a score."""

from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import fused_leaf, kernel, leaf
from dlmdist.scores.histogram import TILE, add_histograms
from dlmdist.search.greedy.kernels.rounds import (
    COST,
    GAIN,
    MOST_GAIN,
    NO_RULE,
    CandidateRules,
    Round,
    allows,
    true_places,
)

Single = np.float32


class RunHistograms(NamedTuple):
    """The codes of some scores, and their histograms for each run in progress."""

    codes: np.ndarray
    """They have no rows if they are not kept in memory."""
    initial: np.ndarray
    """The histograms of all rows. They have no tiles if every round counts afresh."""
    counts: np.ndarray
    """The histograms in each slot."""
    counted: np.ndarray
    """Flags, as slots by rows, for the rows that are in `counts`."""


class Update(NamedTuple):
    """Rows to add to histograms, or to subtract from them."""

    rows: np.ndarray
    starts: np.ndarray
    """Where each class starts in `rows`, and then their number."""
    steps: np.ndarray
    """All 1 or all -1."""


class _Sums(NamedTuple):
    """Room for the running sums over the bins of one tile. The first two are outputs by scores."""

    best: np.ndarray
    total: np.ndarray
    costs: np.ndarray
    in_bin: np.ndarray


@kernel
def update_of(rows: np.ndarray, labels: np.ndarray, classes: int, step: int) -> Update:
    """`rows` must ascend, which puts them in the order of their classes."""
    starts = np.zeros(classes + 1, np.int64)
    for r in rows:
        starts[labels[r] + 1] += 1
    for g in range(classes):
        starts[g + 1] += starts[g]
    return Update(rows, starts, np.full(len(rows), step, np.int32))


@kernel
def live_scores(candidates: CandidateRules, uncovered: np.ndarray) -> np.ndarray:
    """Flag the scores that still make rules, because their anchors are uncovered."""
    anchors, ties, live = candidates.anchors, candidates.ties, np.empty(len(candidates.ties), np.bool_)
    for s in range(len(live)):
        a, b = anchors[s, 0], anchors[s, 1]
        live[s] = (a < 0 or uncovered[a]) & (b < 0 or uncovered[b]) & (min(ties[s, 0], ties[s, 1]) < NO_RULE)
    return live.reshape(-1, TILE)


@kernel
def restart(histograms: RunHistograms, slot: int, uncovered: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the rows, and the step for each, that bring a slot's histograms to the `uncovered` rows.

    Usually these are the rows that the last rule covered. If most rows have gone, the histograms are first emptied, and
    if some have come back, as when another run takes the slot, they are first reset to those of all rows.
    """
    counted, returned, gone, left = histograms.counted[slot], 0, 0, 0
    for r in range(len(counted)):
        returned += uncovered[r] > counted[r]
        gone += uncovered[r] < counted[r]
        left += uncovered[r]
    adding = len(histograms.initial) == 0 or left < (len(counted) - left if returned else gone)
    if adding or returned:
        counts, initial = histograms.counts[slot].ravel(), histograms.initial.ravel()
        for i in range(len(counts)):
            counts[i] = 0 if adding else initial[i]
    for r in range(len(counted)):
        counted[r] = uncovered[r] if adding else (counted[r] or returned > 0) and not uncovered[r]
    rows = true_places(counted)
    for r in range(len(counted)):
        counted[r] = uncovered[r]
    return rows, 1 if adding else -1


@kernel
def _count_tile(codes: np.ndarray, update: Update, live: np.ndarray, out: np.ndarray) -> None:
    only = true_places(live)
    for g in range(len(out) if len(only) else 0):
        if update.starts[g] < update.starts[g + 1]:
            add_histograms(codes, update.rows[update.starts[g] : update.starts[g + 1]], update.steps, out[g], only)


@kernel
def count(codes: np.ndarray, update: Update, live: np.ndarray, tiles: np.ndarray, out: np.ndarray) -> None:
    """Apply an update to the histograms `out`. `codes` has only these `tiles` of `out` and of `live`."""
    for t in range(len(codes)):
        _count_tile(codes[t], update, live[tiles[t]], out[tiles[t]])


@fused_leaf
def _add_bin(
    sums: tuple[Single, Single], good: int, bad: int, weights: tuple[Single, Single, Single]
) -> tuple[Single, Single]:
    """Advance the best and the total by one bin. Any bad row in it could be a border with the good rows before it."""
    (best, total), (gain_inside, gain, cost) = sums, weights
    bound = total + gain_inside * Single(good) if bad > 0 else Single(0)
    return bound if bound > best else best, total + gain * Single(good) - cost * Single(bad)


@fused_leaf
def _sum_two_classes(
    counts: np.ndarray, weights: np.ndarray, output: int, high: int, single_valued: bool, sums: _Sums
) -> None:
    """Run the sum for one output, with four bins to each load and store of the sums."""
    good, bad, bins = counts[output], counts[1 - output], counts.shape[1] - 1
    best, total = sums.best[output], sums.total[output]
    gain, cost = weights[GAIN, output], weights[COST, 1 - output]
    even, odd = (gain, gain, cost), (Single(0) if single_valued else gain, gain, cost)
    first, second = (odd, even) if high else (even, odd)
    for step in range(0, bins, 4):
        b, way = (bins - 1 - step, -1) if high else (step, 1)
        g0, g1, g2, g3 = good[b], good[b + way], good[b + 2 * way], good[b + 3 * way]
        b0, b1, b2, b3 = bad[b], bad[b + way], bad[b + 2 * way], bad[b + 3 * way]
        for s in range(len(best)):
            pair = _add_bin((best[s], total[s]), g0[s], b0[s], first)
            pair = _add_bin(pair, g1[s], b1[s], second)
            pair = _add_bin(pair, g2[s], b2[s], first)
            best[s], total[s] = _add_bin(pair, g3[s], b3[s], second)


@leaf
def _sum_many_classes(counts: np.ndarray, weights: np.ndarray, high: int, single_valued: bool, sums: _Sums) -> None:
    """Run the sums for all outputs at once. An output's cost is that of the earlier classes plus that of the later."""
    classes, bins, width = counts.shape[0], counts.shape[1] - 1, counts.shape[2]
    earlier, later, in_bin = sums.costs[:-1], sums.costs[-1], sums.in_bin
    for step in range(bins):
        b = bins - 1 - step if high else step
        has_inside = not (single_valued and b & 1)
        for s in range(width):
            later[s], in_bin[s] = 0, 0
        for g in range(classes):
            rows, before, after, cost = counts[g, b], earlier[g], earlier[g + 1], weights[COST, g]
            for s in range(width):
                after[s] = before[s] + cost * Single(rows[s])
                in_bin[s] += rows[s]
        may_recover = False
        for g in range(classes - 1, -1, -1):
            rows, before, gain, cost = counts[g, b], earlier[g], weights[GAIN, g], weights[COST, g]
            best, total, lost = sums.best[g], sums.total[g], -weights[MOST_GAIN, g]
            for s in range(width):
                with_good = total[s] + gain * Single(rows[s])
                bound = with_good if has_inside else total[s]
                best[s] = bound if (bound > best[s]) & (rows[s] < in_bin[s]) else best[s]
                total[s] = with_good - (before[s] + later[s])
                later[s] += cost * Single(rows[s])
                may_recover |= total[s] > lost
        if not may_recover:
            break


@kernel
def count_and_bound(histograms: RunHistograms, candidates: CandidateRules, round_: Round, run: int) -> np.ndarray:
    """Update a run's histograms, and return a bound on the usefulness of each score's two sides.

    A side's bound is the best, over its bins, of the earlier bins' usefulness plus the gain of this bin's rows. It
    ignores the constraint, which can only lower the usefulness. Each tile is summed while it is still in the cache.
    """
    slot, uncovered, weights = round_.slots[run], round_.uncovered[run], round_.bound_weights[run]
    classes, live, kept = weights.shape[1], live_scores(candidates, uncovered), len(histograms.initial) > 0
    rows, step = restart(histograms, slot, uncovered)
    update = update_of(rows, round_.labels, classes, step)
    room, bounds = np.empty((2, classes, TILE), Single), np.zeros((live.size, 2), Single)
    sums = _Sums(room[0], room[1], np.zeros((classes + 2, TILE), Single), np.empty(TILE, np.int32))
    wanted = np.empty(TILE, np.uint64)
    for tile in range(len(live)):
        if not live[tile].any():
            continue
        counts = histograms.counts[slot, tile if kept else 0]
        if not kept:
            counts.fill(0)
        _count_tile(histograms.codes[tile], update, live[tile], counts)
        for high in range(2):
            room.fill(0)
            summed = False
            for output in range(classes):
                size = 0
                for s in range(TILE if weights[GAIN, output] > 0 else 0):
                    score, wanted[size] = np.uint64(tile * TILE + s), s
                    has_rules = live[tile, s] & (candidates.ties[score, high] != NO_RULE)
                    size += has_rules & allows(candidates.outputs[score, high], output)
                if size and classes == 2:
                    _sum_two_classes(counts, weights, output, high, candidates.single_valued, sums)
                elif size and not summed:
                    _sum_many_classes(counts, weights, high, candidates.single_valued, sums)
                    summed = True
                for i in range(size):
                    score = np.uint64(tile * TILE) + wanted[i]
                    bounds[score, high] = max(bounds[score, high], sums.best[output, wanted[i]])
    return bounds.ravel()
