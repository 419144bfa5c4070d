"""The best rule of one side of one source, from exact scores in the few buckets that could hold its border."""

import numpy as np

from dlmdist.scoring.compiled import kernel
from dlmdist.scoring.greedy.buckets import TILE
from dlmdist.scoring.greedy.histograms import advance
from dlmdist.scoring.greedy.lanes import (
    BORDER,
    FAMILY,
    OUTPUT,
    SIDE,
    SOURCE,
    TIE,
    Lanes,
    Sides,
    allows,
    to_beat,
    true_places,
    usefulness,
)


@kernel
def _guards(lanes: Lanes, lane: int, sides: Sides, source: int, row: int) -> bool:
    own = row == sides.anchors[source, 0] or row == sides.anchors[source, 1]
    return lanes.constrained and (own or lanes.guarded[lane, row])


@kernel
def window(
    lanes: Lanes,
    lane: int,
    sides: Sides,
    source: int,
    side: int,
    counts: np.ndarray,
    codes: np.ndarray,
    left: np.ndarray,
    guards: np.ndarray,
) -> np.ndarray:
    """The rows, among those `left`, in the buckets where a border could beat the lane's best rule.

    `counts` is the lane's histograms, and `codes` the source's tile or its one column.
    """
    t, s, column = source // TILE, source % TILE, source % codes.shape[1]
    classes, buckets, weights = counts.shape[1], counts.shape[2] - 1, lanes.weights[lane]
    floor = to_beat(lanes.best[lane], lanes.rules[lane, TIE], sides.ties[source, side])
    hopes, before = np.zeros(buckets + 1), np.zeros(classes, np.int64)
    for output in range(classes):
        if weights[0, output] <= 0 or not allows(sides.outputs[source, side], output):
            continue
        steps = buckets
        for i in range(len(guards) + 2 if lanes.constrained else 0):
            r = guards[i - 2] if i >= 2 else sides.anchors[source, i]
            if r >= 0 and lanes.labels[r] != output and codes[r, column] < buckets:
                steps = min(steps, buckets - codes[r, column] if side else codes[r, column] + 1)
        before[:] = 0
        for step in range(steps):
            b = buckets - 1 - step if side else step
            good, rows = counts[t, output, b, s], 0
            for g in range(classes):
                rows += counts[t, g, b, s]
            if rows > good:  # it holds a border
                inside = 0 if sides.pure and b & 1 else good
                hope = usefulness(before, weights, output, before[output] + inside)
                if hope >= floor:
                    hopes[b] = max(hopes[b], hope)
                    floor = max(floor, usefulness(before, weights, output, before[output]))
            for g in range(classes):
                before[g] += counts[t, g, b, s]
    wanted, size = np.empty(buckets + 1, np.uint8), 0
    for b in range(buckets + 1):
        wanted[b] = hopes[b] >= floor
        size += wanted[b]
    found, size, scanned = np.empty(len(left) + 1, np.int64), 0, len(left) if size else 0
    for i in range(scanned):
        found[size] = left[i]
        size += wanted[codes[np.uint64(left[i]), np.uint64(column)]]
    return found[:size]


@kernel
def _sort(scores: np.ndarray, rows: np.ndarray) -> None:
    """Shell's sort: most windows hold a few rows, and numba's own sort is slow to compile."""
    gap = 1
    while gap < len(rows) // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(rows)):
            score, row, j = scores[i], rows[i], i
            while j >= gap and scores[j - gap] > score:
                scores[j], rows[j] = scores[j - gap], rows[j - gap]
                j -= gap
            scores[j], rows[j] = score, row
        gap //= 3


@kernel
def sweep(
    lanes: Lanes,
    lane: int,
    sides: Sides,
    source: int,
    side: int,
    counts: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    family: int,
) -> None:
    """Tries every border among a window's `rows`, whose `scores` are negated on the high side."""
    t, s, column = source // TILE, source % TILE, source % codes.shape[1]
    classes, buckets, weights, labels = counts.shape[1], counts.shape[2] - 1, lanes.weights[lane], lanes.labels
    tie, rule = sides.ties[source, side], lanes.rules[lane]
    covered, before = np.zeros(classes, np.int64), np.zeros(classes, np.int64)
    # A guarded row in a bucket that is passed over still bars the borders after it.
    barred = np.full(classes, buckets)
    guards = true_places(lanes.guarded[lane]) if lanes.constrained else rows[:0]
    for i in range(len(guards) + 2 if lanes.constrained else 0):
        r = guards[i - 2] if i >= 2 else sides.anchors[source, i]
        if r >= 0 and codes[r, column] < buckets:
            for g in range(classes):
                if g != labels[r]:
                    barred[g] = min(barred[g], buckets - 1 - codes[r, column] if side else codes[r, column])
    _sort(scores, rows)
    start, summed, current = 0, 0, -1
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and scores[stop] == scores[start]:
            stop += 1
        step = buckets - 1 - codes[rows[start], column] if side else np.int64(codes[rows[start], column])
        if step != current:
            for g in range(classes):
                for passed in range(summed, step):
                    before[g] += counts[t, g, buckets - 1 - passed if side else passed, s]
                covered[g] = before[g]
            summed = current = step
        for output in range(classes):
            if step > barred[output] or weights[0, output] <= 0 or not allows(sides.outputs[source, side], output):
                continue
            useful = usefulness(covered, weights, output, covered[output])
            earlier_output = tie == rule[TIE] and output < rule[OUTPUT] and useful == lanes.best[lane]
            if earlier_output or useful >= to_beat(lanes.best[lane], rule[TIE], tie):
                border = -1
                for r in rows[start:stop]:
                    if labels[r] != output and (border < 0 or lanes.ranks[r] < lanes.ranks[border]):
                        border = r
                if border >= 0:
                    lanes.best[lane], rule[TIE], rule[OUTPUT], rule[BORDER] = useful, tie, output, border
                    rule[SIDE], rule[SOURCE], rule[FAMILY] = side, source, family
        for r in rows[start:stop]:
            covered[labels[r]] += 1
            for g in range(classes if _guards(lanes, lane, sides, source, r) else 0):
                barred[g] = barred[g] if g == labels[r] else -1
        start = stop


@kernel
def choose(
    codes: np.ndarray,
    sides: Sides,
    first: np.ndarray,
    counts: np.ndarray,
    counted: np.ndarray,
    lanes: Lanes,
    table: np.ndarray,
    lines: np.ndarray,
    family: int,
) -> None:
    """A whole round for all lanes, where the codes and a `table` of exact scores, as in `log_codes`, are in memory."""
    for lane in range(len(lanes.slots)):
        bounds = advance(codes, sides, first, counts, counted, lanes, lane).ravel()
        own, left, guards = (
            counts[lanes.slots[lane]],
            true_places(lanes.uncovered[lane]),
            true_places(lanes.guarded[lane]),
        )
        highest = np.float32(0)
        for hope in bounds:
            highest = max(highest, hope)
        # The highest bounds first, in a few passes that stand in for a sort.
        for share in (1.0, 0.8, 0.5, 0.0):
            cut = np.float32(max(share * highest, 1e-37))
            for place in range(len(bounds) if highest > 0 else 0):
                if bounds[place] < cut or bounds[place] < lanes.best[lane]:
                    continue
                source, side = place >> 1, place & 1
                if bounds[place] >= to_beat(lanes.best[lane], lanes.rules[lane, TIE], sides.ties[source, side]):
                    rows = window(lanes, lane, sides, source, side, own, codes[source // TILE], left, guards)
                    scores = np.empty(len(rows))
                    for i, r in enumerate(rows):
                        score = table[lines[source, 0], r] - (
                            table[lines[source, 1], r] if lines[source, 1] >= 0 else 0
                        )
                        scores[i] = -score if side else score
                    if len(rows):
                        sweep(lanes, lane, sides, source, side, own, codes[source // TILE], rows, scores, family)
                bounds[place] = 0
            if lanes.best[lane] > cut:
                break
