"""Local search for the anchors of one rule, given what each row gains if the rule fires on it.

`table` holds distances as anchors by rows. All anchors are screened on a few rows, the best of them on more, and only
the finalists on every row. Rows near the present boundary are sampled most, since those are the ones that a better rule
treats differently.
"""

import numpy as np

from dlmdist.certificate.border_code import GRID_CELLS, HALFSPACE, HOLE
from dlmdist.certificate.grid import grid_cell, grid_span
from dlmdist.scores.compiled import kernel
from dlmdist.scores.refine.screening import Sketch, screen

POLISH, SHAKE, FRESH = range(3)
"""How a search starts: from a rule, from a rule with one anchor forcibly changed, or from nothing."""

_CHANCE_AT_CUT = 4096
_FIRST_ROWS, _SECOND_ROWS = 192, 1536
_FINALISTS, _MAX_STEPS = 4, 6


@kernel
def uniform(state: np.ndarray) -> float:
    """The next number of a 64-bit linear congruential stream."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(11)) / (1 << 53)


@kernel
def rule_cells(
    table: np.ndarray, reference: int, kind: int, first: int, second: int, rows: np.ndarray, cells: np.ndarray
) -> None:
    """Each row's cell of the rule's grid. The rule fires on the cells below its cut."""
    near, far = table[first], table[max(second, 0)]
    sign = np.float32(-1 if kind == HOLE else 1)
    share = np.float32(1 if kind == HALFSPACE and second >= 0 else 0)
    scores = np.empty(reference)
    for i in range(reference):
        scores[i] = sign * near[i] - share * far[i]
    centre, width = grid_span(scores)
    gathered = cells.view(np.float32)
    for i in range(len(rows)):
        gathered[i] = sign * near[rows[i]] - share * far[rows[i]]
    middle, inverse = np.float32(centre), np.float32(1 / width)
    for i in range(len(rows)):
        cells[i] = grid_cell(gathered[i], middle, inverse, GRID_CELLS)


@kernel
def best_cut(cells: np.ndarray, gains: np.ndarray, cut_prices: np.ndarray) -> tuple[float, int]:
    """The grid point of largest gain less price, and that value."""
    sums = np.zeros(GRID_CELLS, np.float32)
    for i in range(len(gains)):
        sums[cells[i]] += gains[i]
    best, cut, total = -np.inf, 1, 0.0
    for point in range(1, GRID_CELLS):
        total += sums[point - 1]
        if total - cut_prices[point] > best:
            best, cut = total - cut_prices[point], point
    return best, cut


@kernel
def importance(cells: np.ndarray, cut: int | np.int64, gains: np.ndarray) -> np.ndarray:
    """How much each row deserves to be sampled: the nearer to the cut in rank the more, and more for the rarer sign."""
    counts = np.zeros(GRID_CELLS + 1, np.float32)
    positives = 1
    for i in range(len(gains)):
        counts[cells[i] + 1] += 1
        positives += gains[i] > 0
    for cell in range(GRID_CELLS):
        counts[cell + 1] += counts[cell]
    at_cut = counts[cut]
    floor = np.float32(0.3 * min(at_cut, len(gains) - at_cut) + 0.01 * len(gains) + 1)
    plain = np.float32(_CHANCE_AT_CUT) * floor
    boosted = plain * np.float32(np.sqrt((len(gains) + 2 - positives) / positives))
    chances = np.empty(len(gains), np.int32)  # whole numbers add up fastest
    for i in range(len(gains)):
        chances[i] = np.float32(1) + (boosted if gains[i] > 0 else plain) / (abs(counts[cells[i]] - at_cut) + floor)
    return chances


@kernel
def draw_rows(
    rows: np.ndarray, gains: np.ndarray, chances: np.ndarray, count: int | np.int64, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample of at most `count` rows, and gains that make its sums unbiased."""
    if len(rows) <= count:
        return rows, gains
    total = 0
    for i in range(len(chances)):
        total += chances[i]
    step = int(total // count) + 1
    drawn, weights = np.empty(count + 1, np.uint32), np.empty(count + 1, np.float32)
    size, until = 0, int(step * uniform(state))
    for i in range(len(rows)):
        until -= min(chances[i], step)
        if until < 0:
            until += step
            drawn[size], weights[size] = rows[i], gains[i] * max(1.0, step / chances[i])
            size += 1
    return drawn[:size], weights[:size]


@kernel
def largest(values: np.ndarray, count: int | np.int64) -> np.ndarray:
    """The places of the `count` largest values, in order."""
    places = np.empty(min(count, len(values)), np.uint32)
    size = 0
    for i in range(len(values)):
        if size == len(places) and values[i] <= values[places[size - 1]]:
            continue
        size = min(size + 1, len(places))
        at = size - 1
        while at > 0 and values[places[at - 1]] < values[i]:
            places[at] = places[at - 1]
            at -= 1
        places[at] = i
    return places


@kernel
def _survivors(
    sketch: Sketch,
    drawn: tuple[np.ndarray, np.ndarray],
    fixed: int,
    sign: float,
    columns: np.ndarray,
    prices: np.ndarray,
    keep: int | np.int64,
) -> np.ndarray:
    """The `keep` best of these columns of the sketch, ascending."""
    values = screen(sketch.bits, drawn[0], drawn[1], sketch.columns[fixed] if fixed >= 0 else -1, sign, columns)
    for c in range(len(columns)):
        values[c] -= prices[sketch.anchors[columns[c]]]
    kept, size = np.zeros(len(columns), np.bool_), 0
    places = largest(values, keep)
    for place in places:
        kept[place] = True
    for c in range(len(columns)):
        if kept[c]:
            places[size] = columns[c]
            size += 1
    return places


@kernel
def find_anchors(
    table: np.ndarray,
    sketch: Sketch,
    reference: int,
    rows: np.ndarray,
    gains: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    prices: np.ndarray,
    cut_prices: np.ndarray,
    kind: int,
    first: int,
    second: int,
    start: int,
    state: np.ndarray,
) -> tuple[int, int, int]:
    """A good rule's anchors and cut. `own` lists the sketch's columns of the output's class, and `others` the rest.

    A fresh half-space starts from `first` alone, and a fresh ball or hole from no anchor; those are -1.
    """
    cells, trial = np.zeros(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    value, cut = -np.inf, 1
    if first >= 0:
        rule_cells(table, reference, kind, first, second, rows, cells)
        value, cut = best_cut(cells, gains, cut_prices)
        value -= prices[first] + (prices[second] if kind == HALFSPACE else 0.0)
    if start != POLISH:
        value = -np.inf
    move_second = kind == HALFSPACE and (second < 0 or uniform(state) < 0.5)
    failures = 0
    for step in range(_MAX_STEPS):
        away = move_second or kind == HOLE
        fixed = -1 if kind != HALFSPACE else first if move_second else second
        sign = -1.0 if away else 1.0
        candidates = others if away else own
        chances = importance(cells, cut, gains)
        few = min(_FIRST_ROWS, 32 + len(rows) // 8)
        if len(candidates) > 32:
            drawn = draw_rows(rows, gains, chances, few, state)
            candidates = _survivors(sketch, drawn, fixed, sign, candidates, prices, 12 + len(candidates) // 12)
        shake = start == SHAKE and step == 0
        drawn = draw_rows(rows, gains, chances, min(_SECOND_ROWS, 8 * few), state)
        finalists = _survivors(sketch, drawn, fixed, sign, candidates, prices, 16 if shake else _FINALISTS)
        if shake:
            lucky = int(uniform(state) * len(finalists))
            finalists = finalists[lucky : lucky + 1]
        failures += 1
        for column in finalists:
            finalist = sketch.anchors[column]
            a, b = (first, finalist) if move_second else (finalist, second)
            if a == first and b == second and value > -np.inf:
                continue
            rule_cells(table, reference, kind, a, b, rows, trial)
            found, found_cut = best_cut(trial, gains, cut_prices)
            found -= prices[a] + (prices[b] if kind == HALFSPACE else 0.0)
            if found > value:
                value, cut, first, second, failures = found, found_cut, a, b, 0
                cells, trial = trial, cells
        if failures >= (2 if kind == HALFSPACE and start == POLISH and step < 2 else 1):
            break
        move_second = kind == HALFSPACE and not move_second
    return first, second, cut
