"""Histograms of the uncovered rows, and the upper bound that they give on each side's usefulness."""

import numpy as np

from dlmdist.scores.compiled import fused_leaf, kernel, leaf
from dlmdist.scores.greedy.buckets import TILE
from dlmdist.scores.greedy.lanes import NO_TIE, Lanes, Sides, allows, true_places
from dlmdist.scores.histogram import add_histograms

Single = np.float32


@kernel
def count(
    codes: np.ndarray,
    tiles: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    step: int,
    live: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds `step` for some `rows` of `codes`, whose tiles are these `tiles` of `out`, if their sources are `live`."""
    classes, steps, alive = out.shape[1], np.full(len(rows), step, np.int32), np.empty(TILE, np.uint64)
    ends = np.zeros(classes + 1, np.int64)  # rows come in the order of their classes
    for r in rows:
        ends[labels[r] + 1] += 1
    for g in range(classes):
        ends[g + 1] += ends[g]
    for t in range(len(codes)):
        size = 0
        for s in range(TILE):
            alive[size] = s
            size += live[tiles[t] * TILE + s]
        for g in range(classes if size else 0):
            if ends[g] < ends[g + 1]:
                add_histograms(codes[t], rows[ends[g] : ends[g + 1]], steps, out[tiles[t], g], alive[:size])


@kernel
def live_sources(sides: Sides, uncovered: np.ndarray) -> np.ndarray:
    live = np.empty(len(sides.anchors), np.bool_)
    for s in range(len(live)):
        a, b = sides.anchors[s, 0], sides.anchors[s, 1]
        live[s] = (a < 0 or uncovered[a]) & (b < 0 or uncovered[b]) & (min(sides.ties[s, 0], sides.ties[s, 1]) < NO_TIE)
    return live


@kernel
def changes(counted: np.ndarray, uncovered: np.ndarray, first: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows to count, and the step, that take `out` from the `counted` rows to the `uncovered` ones.

    If rows have come back it starts from `first`, the histograms of all rows, and if most have gone, from nothing.
    """
    returned, gone, left = 0, 0, 0
    for r in range(len(counted)):
        returned += uncovered[r] > counted[r]
        gone += uncovered[r] < counted[r]
        left += uncovered[r]
    adding = left < (len(counted) - left if returned else gone)
    if adding or returned:
        target, source = out.ravel(), first.ravel()
        for i in range(len(target)):
            target[i] = 0 if adding else source[i]
    for r in range(len(counted)):
        counted[r] = uncovered[r] if adding else (counted[r] or returned > 0) and not uncovered[r]
    rows = true_places(counted)
    for r in range(len(counted)):
        counted[r] = uncovered[r]
    return rows, 1 if adding else -1


@fused_leaf
def _step(
    top: Single, total: Single, good: int, bad: int, inside: Single, gain: Single, cost: Single, allowed: bool
) -> tuple[Single, Single]:
    """One bucket. A border in it could have its good rows before it, each worth `inside`."""
    hope = total + inside * np.float32(good) if allowed else np.float32(0)
    return hope if hope > top else top, total + gain * np.float32(good) - cost * np.float32(bad)


@fused_leaf
def _run_two(
    good: np.ndarray, bad: np.ndarray, gain: Single, cost: Single, side: int, pure: bool, work: np.ndarray
) -> None:
    """The running sum for one output of two, four buckets to each load and store of `work`."""
    tops, totals, last, buckets = work[0], work[1], work[2], len(good) - 1
    in_odd = np.float32(0) if pure else gain
    in_first, in_second = (in_odd, gain) if side else (gain, in_odd)
    for step in range(0, buckets, 4):
        b, way = (buckets - 1 - step, -1) if side else (step, 1)
        g0, g1, g2, g3 = good[b], good[b + way], good[b + 2 * way], good[b + 3 * way]
        b0, b1, b2, b3 = bad[b], bad[b + way], bad[b + 2 * way], bad[b + 3 * way]
        for s in range(len(tops)):
            room = last[s] - np.float32(step)
            top, total = _step(tops[s], totals[s], g0[s], b0[s], in_first, gain, cost, room >= np.float32(0))
            top, total = _step(top, total, g1[s], b1[s], in_second, gain, cost, room >= np.float32(1))
            top, total = _step(top, total, g2[s], b2[s], in_first, gain, cost, room >= np.float32(2))
            tops[s], totals[s] = _step(top, total, g3[s], b3[s], in_second, gain, cost, room >= np.float32(3))


@leaf
def _run_many(
    counts: np.ndarray, weights: np.ndarray, side: int, pure: bool, work: np.ndarray, costs: np.ndarray
) -> None:
    """The same for every output at once. The other classes' cost is that of the earlier plus that of the later ones."""
    classes, buckets, width = counts.shape[0], counts.shape[1] - 1, counts.shape[2]
    earlier, later = costs[:-1], costs[-1]
    for step in range(buckets):
        b = buckets - 1 - step if side else step
        at, is_open = np.float32(step), not (pure and b & 1)
        for g in range(classes):
            rows, before, after, cost = counts[g, b], earlier[g], earlier[g + 1], weights[1, g]
            for s in range(width):
                after[s] = before[s] + cost * np.float32(rows[s])
        for s in range(width):
            later[s] = 0
        hopeful = False
        for g in range(classes - 1, -1, -1):
            rows, before, gain, cost = counts[g, b], earlier[g], weights[0, g], weights[1, g]
            top, total, last, hopeless = work[g, 0], work[g, 1], work[g, 2], -weights[2, g]
            for s in range(width):
                with_good = total[s] + gain * np.float32(rows[s])
                hope = with_good if is_open else total[s]
                top[s] = hope if (hope > top[s]) & (at <= last[s]) else top[s]
                total[s] = with_good - (before[s] + later[s])
                later[s] += cost * np.float32(rows[s])
                hopeful |= total[s] > hopeless
        if not hopeful:
            break


@leaf
def _prepare(
    work: np.ndarray, output: int, tile: np.ndarray, guards: np.ndarray, labels: np.ndarray, side: int, buckets: int
) -> None:
    """`work` holds the top of the running sum, the sum, and the last step that the guards allow."""
    tops, totals, last = work[0], work[1], work[2]
    for s in range(len(last)):
        tops[s], totals[s], last[s] = 0, 0, buckets
    for r in guards:
        if labels[r] != output:
            line = tile[r]
            for s in range(len(last)):
                step = np.float32(buckets - 1) - np.float32(line[s]) if side else np.float32(line[s])
                last[s] = step if (step >= 0) & (step < last[s]) else last[s]


@kernel
def bound(
    counts: np.ndarray,
    sides: Sides,
    live: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    guards: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    """Sources by sides: the best over buckets of the earlier buckets' usefulness plus this one's good rows.

    `guards` are rows of `codes`, with these `labels`, that no rule may cover wrongly.
    """
    classes, buckets, pure = counts.shape[1], counts.shape[2] - 1, sides.pure
    outputs, ties, bounds = sides.outputs, sides.ties, np.zeros((len(live), 2), np.float32)
    work, costs = np.empty((classes, 3, TILE), np.float32), np.zeros((classes + 2, TILE), np.float32)
    wanted = np.empty(TILE, np.uint64)
    for t in range(len(counts)):
        for side in range(2):
            started = False
            for output in range(classes):
                size = 0
                for s in range(TILE if weights[0, output] > 0 else 0):
                    source, wanted[size] = np.uint64(t * TILE + s), s
                    size += live[source] & (ties[source, side] != NO_TIE) & allows(outputs[source, side], output)
                if size and classes == 2:
                    gain, cost = weights[0, output], weights[1, 1 - output]
                    _prepare(work[output], output, codes[t], guards, labels, side, buckets)
                    _run_two(counts[t, output], counts[t, 1 - output], gain, cost, side, pure, work[output])
                elif size and not started:
                    for g in range(classes):
                        _prepare(work[g], g, codes[t], guards, labels, side, buckets)
                    _run_many(counts[t], weights, side, pure, work, costs)
                    started = True
                for i in range(size):
                    source = np.uint64(t * TILE) + wanted[i]
                    bounds[source, side] = max(bounds[source, side], work[output, 0, wanted[i]])
    return bounds


@kernel
def advance(
    codes: np.ndarray, sides: Sides, first: np.ndarray, counts: np.ndarray, counted: np.ndarray, lanes: Lanes, lane: int
) -> np.ndarray:
    """Brings one lane's histograms up to date from codes that are all in memory, and returns its bounds."""
    slot, live = lanes.slots[lane], live_sources(sides, lanes.uncovered[lane])
    rows, step = changes(counted[slot], lanes.uncovered[lane], first, counts[slot])
    count(codes, np.arange(len(codes)), rows, lanes.labels, step, live, counts[slot])
    return bound(counts[slot], sides, live, lanes.hopeful[lane], codes, true_places(lanes.guarded[lane]), lanes.labels)
