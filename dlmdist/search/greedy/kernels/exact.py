"""The best rule of one side of a score, from exact scores in the few bins that could hold its border."""

from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel, leaf
from dlmdist.scores.histogram import NO_CODE, TILE
from dlmdist.search.greedy.kernels.bounds import RunHistograms, count_and_bound
from dlmdist.search.greedy.kernels.rounds import (
    GAIN,
    OUTPUT,
    TIE,
    CandidateRules,
    Round,
    accept,
    allows,
    cost_of,
    to_beat,
    true_places,
    usefulness_of,
)

NO_TERM, SQUARED_DISTANCE = -1, -2
_BOUND_SHARES = (1.0, 0.9, 0.7, 0.0)
"""Sides are visited in passes, which stand in for a sort: each takes the bounds above this share of the highest."""


class ScoreTable(NamedTuple):
    """Exact scores that a kernel can look up: score s of a row is `values[a, row] - values[b, row]`."""

    values: np.ndarray
    terms: np.ndarray
    """The pair (a, b) of each score. If b is NO_TERM, nothing is subtracted. If it is SQUARED_DISTANCE, `values` holds
    the scaled rows, and the score is the squared distance from row a."""


class Side(NamedTuple):
    """One side of one score."""

    candidates: CandidateRules
    score: int
    high: int
    histogram: np.ndarray
    """The uncovered rows, as classes by bins."""
    codes: np.ndarray
    """The bin of each row."""


class RunState(NamedTuple):
    """One run of a round, with room for the work on one side at a time."""

    run: int
    uncovered: np.ndarray
    protected: np.ndarray
    """Like `uncovered`, a list of rows."""
    window: np.ndarray
    scores: np.ndarray
    """The rows whose exact scores are needed, and those scores."""
    bin_bounds: np.ndarray
    passed: np.ndarray
    """The number of rows of each class in the bins that the side has passed."""
    covered: np.ndarray
    last_step: np.ndarray
    """For each output, the most bins that the side may pass before its border, or -1 if it may have no border."""


@kernel
def run_state(round_: Round, run: int) -> RunState:
    uncovered, protected = true_places(round_.uncovered[run]), true_places(round_.protected[run])
    window, scores = np.empty_like(uncovered), np.empty(len(uncovered))
    passed, covered, last_step = np.empty((3, round_.weights.shape[2]), np.int64)
    return RunState(run, uncovered, protected, window, scores, np.empty(NO_CODE), passed, covered, last_step)


@leaf
def _step_of(side: Side, row: int) -> int:
    """Return how many bins the side passes before that of the row."""
    code = np.int64(side.codes[row])
    return int(side.histogram.shape[1] - 2 - code if side.high else code)


@leaf
def _protect(state: RunState, label: int, step: int) -> None:
    """Allow no border beyond this step to the outputs that would cover a row of this class wrongly."""
    for g in range(len(state.last_step)):
        if g != label:
            state.last_step[g] = min(state.last_step[g], step)


@leaf
def find_window(round_: Round, state: RunState, side: Side) -> int:
    """List in `state.window` the uncovered rows of the bins where a border could win, and return their number."""
    candidates, score, high, histogram, codes = side
    classes, bins, weights = histogram.shape[0], histogram.shape[1] - 1, round_.weights[state.run]
    bin_bounds, passed, last_step = state.bin_bounds, state.passed, state.last_step
    for g in range(classes):
        last_step[g] = bins - 1 if weights[GAIN, g] > 0 and allows(candidates.outputs[score, high], g) else -1
    for i in range(len(state.protected) + 2 if round_.constrained else 0):  # the rule's own anchors count too
        row = state.protected[i - 2] if i >= 2 else candidates.anchors[score, i]
        if row >= 0 and codes[row] < bins:
            _protect(state, round_.labels[row], _step_of(side, row))
    for step in range(bins + 1):
        bin_bounds[step] = 0
    highest, needed = 0.0, to_beat(round_, state.run, candidates.ties[score, high])
    for output in range(classes):
        for g in range(classes if last_step[output] >= 0 else 0):
            passed[g] = 0
        right, gain, cost = 0, weights[GAIN, output], 0.0
        for step in range(last_step[output] + 1):
            b = np.uint64(bins - 1 - step if high else step)
            good, bad = histogram[output, b], 0
            for g in range(classes):
                size = histogram[g, b] if g != output else 0
                bad += size
                passed[g] += size
            if bad:  # the bin holds a border, so the earlier bins' usefulness is sure to be reached
                bound = gain * (right if candidates.single_valued and b & 1 else right + good) - cost
                bin_bounds[b], highest = max(bin_bounds[b], bound), max(highest, bound)
                needed = max(needed, gain * right - cost)
                cost = cost_of(passed, weights, output)
            right += good
    size = 0
    for i in range(len(state.uncovered) if highest >= needed else 0):
        row = state.uncovered[i]
        if bin_bounds[codes[np.uint64(row)]] >= needed:
            state.window[size] = row
            size += 1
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
def try_borders(round_: Round, state: RunState, side: Side, scores: np.ndarray) -> None:
    """Try each row of the window as the border. `scores` are those of the window's rows, negated on a high side."""
    candidates, score, high, histogram, _ = side
    run, rows, passed, covered = state.run, state.window[: len(scores)], state.passed, state.covered
    classes, bins, labels, ranks = histogram.shape[0], histogram.shape[1] - 1, round_.labels, round_.ranks
    tie, best = candidates.ties[score, high], round_.rules[run]
    for g in range(classes):
        passed[g] = 0
    _sort(scores, rows)
    start, current = 0, -1
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and scores[stop] == scores[start]:
            stop += 1
        step = _step_of(side, rows[start])
        if step != current:
            for g in range(classes):
                for earlier in range(max(current, 0), step):
                    passed[g] += histogram[g, bins - 1 - earlier if high else earlier]
                covered[g] = passed[g]
            current = step
        for output in range(classes):
            if step > state.last_step[output]:
                continue
            useful = usefulness_of(covered, round_.weights[run], output)
            earlier_output = tie == best[TIE] and output < best[OUTPUT] and useful == round_.usefulness[run]
            if earlier_output or useful >= to_beat(round_, run, tie):
                border = -1
                for r in rows[start:stop]:
                    if labels[r] != output and (border < 0 or ranks[r] < ranks[border]):
                        border = r
                if border >= 0:
                    accept(round_, run, useful, (tie, output, border, high, score))
        for r in rows[start:stop]:
            covered[labels[r]] += 1
            is_anchor = r == candidates.anchors[score, 0] or r == candidates.anchors[score, 1]
            if round_.constrained and (is_anchor or round_.protected[run, r]):
                _protect(state, labels[r], -1)
        start = stop


@leaf
def _score_of(table: ScoreTable, score: int, row: int) -> float:
    values, first, second = table.values, table.terms[score, 0], table.terms[score, 1]
    if second != SQUARED_DISTANCE:
        return float(values[first, row] - (0.0 if second == NO_TERM else values[second, row]))
    total = 0.0
    for j in range(values.shape[1]):
        total += (values[row, j] - values[first, j]) * (values[row, j] - values[first, j])
    return total


@kernel
def look_up(table: ScoreTable, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return some scores of a table, as scores by rows. They may not be of the SQUARED_DISTANCE form."""
    out = np.empty((len(scores), len(rows)))
    for s in range(len(scores)):
        a, b = table.terms[scores[s]]
        first, second, values = table.values[a], table.values[b], out[s]
        for i in range(len(rows)):
            values[i] = first[np.uint64(rows[i])] - (0.0 if b == NO_TERM else second[np.uint64(rows[i])])
    return out


@kernel
def gather_columns(features: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return some cells as columns by rows. A few rows are transposed at a time, so that they stay in the cache."""
    out = np.empty((len(columns), len(rows)))
    for start in range(0, len(rows), TILE):
        some = rows[start : start + TILE]
        for j in range(len(columns)):
            column, values = np.uint64(columns[j]), out[j, start:]
            for i in range(len(some)):
                values[i] = features[np.uint64(some[i]), column]
    return out


@leaf
def _visit_sides(
    round_: Round,
    state: RunState,
    histograms: RunHistograms,
    candidates: CandidateRules,
    table: ScoreTable,
    bounds: np.ndarray,
) -> None:
    run, counts, highest = state.run, histograms.counts[round_.slots[state.run]], np.float32(0)
    for place in range(len(bounds)):
        highest = bounds[place] if bounds[place] > highest else highest
    for share in _BOUND_SHARES:
        lowest = max(share * highest, round_.usefulness[run], 1e-37)
        for place in range(len(bounds)):
            if bounds[place] < lowest:
                continue
            score, high = place >> 1, place & 1
            if bounds[place] >= to_beat(round_, run, candidates.ties[score, high]):
                tile, s = score // TILE, score % TILE
                side = Side(candidates, score, high, counts[tile, :, :, s], histograms.codes[tile, :, s])
                size = find_window(round_, state, side)
                for i in range(size):
                    state.scores[i] = (1 - 2 * high) * _score_of(table, score, state.window[i])
                try_borders(round_, state, side, state.scores[:size])
            bounds[place] = 0
        if round_.usefulness[run] >= lowest:
            break


@kernel
def best_rules(round_: Round, histograms: RunHistograms, candidates: CandidateRules, table: ScoreTable) -> None:
    """Do a whole round for all its runs, where the codes, the histograms and the exact scores are all in memory."""
    for run in range(len(round_.slots)):
        bounds = count_and_bound(histograms, candidates, round_, run)
        _visit_sides(round_, run_state(round_, run), histograms, candidates, table, bounds)
