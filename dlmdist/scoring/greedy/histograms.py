"""Histograms of the uncovered rows, and the upper bound that they give on each side's usefulness."""

import numpy as np

from dlmdist.scoring.compiled import kernel
from dlmdist.scoring.greedy.buckets import TILE
from dlmdist.scoring.greedy.lanes import NO_TIE, Lanes, Sides, allows, true_places


@kernel
def count(
    codes: np.ndarray, rows: np.ndarray, labels: np.ndarray, step: int, live: np.ndarray, out: np.ndarray
) -> None:
    """Adds `step` for each of the `rows` of the tiles, to the histograms of the `live` sources."""
    size, columns = np.uint64(out.shape[2] * TILE), np.empty(TILE, np.uint64)
    for t in range(len(codes)):
        alive = 0
        for s in range(TILE):
            columns[alive] = s
            alive += live[t * TILE + s]
        tile, counts = codes[t].ravel(), out[t].ravel()
        for r in rows if alive else rows[:0]:
            line, origin = np.uint64(r * TILE), np.uint64(labels[r]) * size
            if 4 * alive > 3 * TILE:
                for s in range(TILE):
                    counts[origin + np.uint64(tile[line + np.uint64(s)]) * np.uint64(TILE) + np.uint64(s)] += step
            else:
                for i in range(alive):
                    counts[origin + np.uint64(tile[line + columns[i]]) * np.uint64(TILE) + columns[i]] += step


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


@kernel
def _run_two(
    good: np.ndarray, bad: np.ndarray, gain: np.float32, cost: np.float32, side: int, pure: bool, work: np.ndarray
) -> None:
    """The running sum for one output of two. `work` holds its top, the sum, and the last step allowed."""
    top, total, last, buckets = work[0], work[1], work[2], len(good) - 1
    for step in range(buckets):
        b = buckets - 1 - step if side else step
        rights, wrongs, at, is_open = good[b], bad[b], np.float32(step), not (pure and b & 1)
        for s in range(len(top)):
            with_good = total[s] + gain * np.float32(rights[s])
            hope = with_good if is_open else total[s]
            top[s] = hope if (hope > top[s]) & (at <= last[s]) else top[s]
            total[s] = with_good - cost * np.float32(wrongs[s])


@kernel
def _run_many(counts: np.ndarray, weights: np.ndarray, side: int, pure: bool, work: np.ndarray) -> None:
    """The same for every output at once. The other classes' cost is that of the earlier plus that of the later ones."""
    classes, buckets, width = counts.shape[0], counts.shape[1] - 1, counts.shape[2]
    earlier, later = np.zeros((classes + 1, width), np.float32), np.zeros(width, np.float32)
    for step in range(buckets):
        b = buckets - 1 - step if side else step
        at, is_open = np.float32(step), not (pure and b & 1)
        for g in range(classes):
            rows, before, after, cost = counts[g, b], earlier[g], earlier[g + 1], weights[1, g]
            for s in range(width):
                after[s] = before[s] + cost * np.float32(rows[s])
        later[:] = 0
        for g in range(classes - 1, -1, -1):
            rows, before, gain, cost = counts[g, b], earlier[g], weights[0, g], weights[1, g]
            top, total, last = work[g, 0], work[g, 1], work[g, 2]
            for s in range(width):
                with_good = total[s] + gain * np.float32(rows[s])
                hope = with_good if is_open else total[s]
                top[s] = hope if (hope > top[s]) & (at <= last[s]) else top[s]
                total[s] = with_good - (before[s] + later[s])
                later[s] += cost * np.float32(rows[s])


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
    classes, buckets = counts.shape[1], counts.shape[2] - 1
    bounds = np.zeros((len(live), 2), np.float32)
    work, wanted = np.empty((classes, 3, counts.shape[3]), np.float32), np.empty((classes, TILE), np.bool_)
    for t in range(len(counts)):
        for side in range(2):
            started = False
            for output in range(classes):
                needed = False
                for s in range(TILE if weights[0, output] > 0 else 0):
                    source = t * TILE + s
                    makes_rules = live[source] & (sides.ties[source, side] != NO_TIE)
                    wanted[output, s] = makes_rules & allows(sides.outputs[source, side], output)
                    needed |= wanted[output, s]
                if not needed:
                    continue
                for g in range(output, output + 1) if classes == 2 else range(0 if started else classes):
                    _prepare(work[g], g, codes[t], guards, labels, side, buckets)
                if classes == 2:
                    gain, cost = weights[0, output], weights[1, 1 - output]
                    _run_two(counts[t, output], counts[t, 1 - output], gain, cost, side, sides.pure, work[output])
                elif not started:
                    _run_many(counts[t], weights, side, sides.pure, work)
                started = True
                for s in range(TILE):
                    top = work[output, 0, s] if wanted[output, s] else np.float32(0)
                    bounds[t * TILE + s, side] = max(bounds[t * TILE + s, side], top)
    return bounds


@kernel
def _prepare(
    work: np.ndarray, output: int, tile: np.ndarray, guards: np.ndarray, labels: np.ndarray, side: int, buckets: int
) -> None:
    last = work[2]
    for s in range(len(last)):
        work[0, s], work[1, s], last[s] = 0, 0, buckets
    for r in guards:
        if labels[r] != output:
            line = tile[r]
            for s in range(len(last)):
                step = np.float32(buckets - 1) - np.float32(line[s]) if side else np.float32(line[s])
                last[s] = step if (step >= 0) & (step < last[s]) else last[s]


@kernel
def advance(
    codes: np.ndarray, sides: Sides, first: np.ndarray, counts: np.ndarray, counted: np.ndarray, lanes: Lanes, lane: int
) -> np.ndarray:
    """Brings one lane's histograms up to date from codes that are all in memory, and returns its bounds."""
    slot, live = lanes.slots[lane], live_sources(sides, lanes.uncovered[lane])
    rows, step = changes(counted[slot], lanes.uncovered[lane], first, counts[slot])
    count(codes, rows, lanes.labels, step, live, counts[slot])
    return bound(counts[slot], sides, live, lanes.hopeful[lane], codes, true_places(lanes.guarded[lane]), lanes.labels)
