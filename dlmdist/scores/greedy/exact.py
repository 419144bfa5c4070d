"""The best rule of one side of one source, from exact scores in the few buckets that could hold its border."""

import numpy as np

from dlmdist.scores.compiled import kernel, leaf
from dlmdist.scores.greedy.buckets import TILE
from dlmdist.scores.greedy.histograms import advance
from dlmdist.scores.greedy.lanes import (
    BORDER,
    FAMILY,
    OUTPUT,
    SIDE,
    SOURCE,
    TIE,
    Lanes,
    Sides,
    allows,
    cost_of,
    to_beat,
    true_places,
)

SQUARED_GAPS = -2
"""As a source's second line: the table holds scaled rows, and the first line is a Euclidean centre."""
_BEFORE, _COVERED, _LAST_STEP = range(3)
"""The lines of `Lanes.sums`."""


@leaf
def _step_of(code: int, side: int, buckets: int) -> int:
    """How many buckets a side passes before this one."""
    return buckets - 1 - code if side else code


@leaf
def _bar(lanes: Lanes, row: int, step: int) -> None:
    """No border may lie beyond this step, for the outputs that would cover the row wrongly."""
    for g in range(lanes.sums.shape[1]):
        if g != lanes.labels[row]:
            lanes.sums[_LAST_STEP, g] = min(lanes.sums[_LAST_STEP, g], step)


@leaf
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
    out: np.ndarray,
) -> int:
    """Writes the rows, among those `left`, in the buckets where a border could beat the lane's best rule.

    `counts` is the lane's histograms, and `codes` the source's tile or its one column. Returns the number of rows.
    """
    tile, s, column = counts[source // TILE], np.uint64(source % TILE), np.uint64(source % codes.shape[1])
    classes, buckets, weights = counts.shape[1], counts.shape[2] - 1, lanes.weights[lane]
    floor = to_beat(lanes.best[lane], lanes.rules[lane, TIE], sides.ties[source, side])
    hopes, before, last_step = lanes.hopes, lanes.sums[_BEFORE], lanes.sums[_LAST_STEP]
    for g in range(classes):
        last_step[g] = buckets - 1 if weights[0, g] > 0 and allows(sides.outputs[source, side], g) else -1
    for i in range(len(guards) + 2 if lanes.constrained else 0):
        r = guards[i - 2] if i >= 2 else sides.anchors[source, i]
        if r >= 0 and codes[r, column] < buckets:
            _bar(lanes, r, _step_of(codes[r, column], side, buckets))
    for step in range(buckets + 1):
        hopes[step] = 0
    highest = 0.0
    for output in range(classes):
        for g in range(classes if last_step[output] >= 0 else 0):
            before[g] = 0
        right, gain, cost = 0, weights[0, output], 0.0
        for step in range(last_step[output] + 1):
            b = np.uint64(buckets - 1 - step if side else step)
            good, bad = tile[output, b, s], 0
            for g in range(classes):
                size = tile[g, b, s] if g != output else 0
                bad += size
                before[g] += size
            if bad:  # it holds a border
                hope = gain * (right if sides.pure and b & 1 else right + good) - cost
                hopes[b], highest, floor = max(hopes[b], hope), max(highest, hope), max(floor, gain * right - cost)
                cost = cost_of(before, weights, output)
            right += good
    size = 0
    for i in range(len(left) if highest >= floor else 0):
        out[size] = left[i]
        size += hopes[codes[np.uint64(left[i]), column]] >= floor
    return size


@leaf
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


@leaf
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
    """Tries every border among the last window's `rows`, whose `scores` are negated on the high side."""
    t, s, column = source // TILE, source % TILE, source % codes.shape[1]
    classes, buckets, weights, labels = counts.shape[1], counts.shape[2] - 1, lanes.weights[lane], lanes.labels
    tie, rule = sides.ties[source, side], lanes.rules[lane]
    before, covered, last_step = lanes.sums[_BEFORE], lanes.sums[_COVERED], lanes.sums[_LAST_STEP]
    for g in range(classes):
        before[g] = 0
    _sort(scores, rows)
    start, summed, current = 0, 0, -1
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and scores[stop] == scores[start]:
            stop += 1
        step = _step_of(codes[rows[start], column], side, buckets)
        if step != current:
            for g in range(classes):
                for passed in range(summed, step):
                    before[g] += counts[t, g, buckets - 1 - passed if side else passed, s]
                covered[g] = before[g]
            summed = current = step
        for output in range(classes):
            if step > last_step[output]:
                continue
            useful = weights[0, output] * covered[output] - cost_of(covered, weights, output)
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
            own = r == sides.anchors[source, 0] or r == sides.anchors[source, 1]
            if lanes.constrained and (own or lanes.guarded[lane, r]):
                _bar(lanes, r, -1)
        start = stop


@leaf
def _score(table: np.ndarray, first: int, second: int, row: int) -> float:
    if second != SQUARED_GAPS:
        return float(table[first, row] - (table[second, row] if second >= 0 else 0.0))
    total = 0.0
    for j in range(table.shape[1]):
        total += (table[row, j] - table[first, j]) * (table[row, j] - table[first, j])
    return total


@leaf
def _verify(
    lanes: Lanes,
    lane: int,
    sides: Sides,
    counts: np.ndarray,
    codes: np.ndarray,
    bounds: np.ndarray,
    sets: tuple[np.ndarray, np.ndarray],
    scoring: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    family: int,
) -> None:
    """Visits the highest bounds first, in a few passes that stand in for a sort."""
    (left, guards), (table, lines, rows, scores), highest = sets, scoring, np.float32(0)
    for place in range(len(bounds)):
        highest = bounds[place] if bounds[place] > highest else highest
    for share in (1.0, 0.9, 0.7, 0.0):
        cut = max(share * highest, lanes.best[lane], 1e-37)
        for place in range(len(bounds)):
            if bounds[place] < cut:
                continue
            source, side = place >> 1, place & 1
            if bounds[place] >= to_beat(lanes.best[lane], lanes.rules[lane, TIE], sides.ties[source, side]):
                tile, first, second = codes[source // TILE], lines[source, 0], lines[source, 1]
                size = window(lanes, lane, sides, source, side, counts, tile, left, guards, rows)
                for i in range(size):
                    score = _score(table, first, second, rows[i])
                    scores[i] = -score if side else score
                if size:
                    sweep(lanes, lane, sides, source, side, counts, tile, rows[:size], scores[:size], family)
            bounds[place] = 0
        if lanes.best[lane] >= cut:
            break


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
    """A whole round for all lanes, where the codes and a `table` of exact scores, as in `edge_codes`, are in memory."""
    scoring = (table, lines, np.empty(len(lanes.labels) + 1, np.int64), np.empty(len(lanes.labels)))
    for lane in range(len(lanes.slots)):
        bounds = advance(codes, sides, first, counts, counted, lanes, lane).ravel()
        sets = true_places(lanes.uncovered[lane]), true_places(lanes.guarded[lane])
        _verify(lanes, lane, sides, counts[lanes.slots[lane]], codes, bounds, sets, scoring, family)
