"""Weights for a sum of columns that tells the rows of positive gain from those of negative gain.

The columns come standardised, as whole numbers in units of 1 / `UNIT`. No BLAS routine and no logarithm is used, and
every sum has a fixed order, so the weights are the same on every machine. Constants go from kernel to kernel as NumPy
scalars, since numba would compile a kernel anew for each literal.
"""

import numpy as np

from dlmdist.scores.compiled import kernel, leaf
from dlmdist.scores.cuts import _best_cut

UNIT = 2048
_RIDGE = 1e-4
"""Against the rows' total weight. It keeps the weights finite when the rows can be separated."""
_LEAST_CURVATURE = 0.01
"""Against a row's weight. It keeps a Newton step short where the loss is flat."""
_SELECTIONS, _NEWTON_STEPS = 2, 2
_PROBE_ROWS, _MARGINS, _RATE, _BIAS_RATE = 512, 2.0, 0.5, 0.02
"""A long sum's start is scaled so that so many rows lie this many margins from its cut on average. Then come the sizes
of its weights' steps, against a row's squared length, and of its constant's."""
_DOT_SCALE, _SUM_SCALE = 2.0**14, 2.0**40
"""Products are rounded to whole numbers in these units, since only those can be added in any order."""


@kernel
def standardise(values: np.ndarray, chosen: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Rows by the `chosen` scores of `values`. Outliers are clipped, and a missing value is put at the centre."""
    out = np.empty((values.shape[1], len(chosen)), np.int16)
    for start in range(0, len(out), 256):
        for j in range(len(chosen)):
            scores, target, centre, scale = values[chosen[j], start : start + 256], out[start:], centres[j], scales[j]
            for i in range(len(scores)):
                value = (scores[i] - centre) * (scale * UNIT)
                target[i, j] = np.int16(max(-8.0 * UNIT, min(8.0 * UNIT, value))) if value == value else 0
    return out


@kernel
def correlations(standard: np.ndarray, rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """For each column, the size of its correlation with the sign of the gain, up to a common factor."""
    width = standard.shape[1]
    with_gain, sums, squares = np.zeros(width, np.float32), np.zeros(width, np.float32), np.zeros(width, np.float32)
    net = total = 0.0
    for i in range(len(rows)):
        row, gain, weight = standard[rows[i]], np.float32(gains[i]), np.float32(abs(gains[i]))
        net, total = net + gains[i], total + abs(gains[i])
        for j in range(width):
            value = np.float32(row[j])
            with_gain[j] += gain * value
            sums[j] += weight * value
            squares[j] += weight * value * value
    out = np.empty(width)
    for j in range(width):
        mean = sums[j] / total
        out[j] = abs(with_gain[j] - net * mean) / np.sqrt(max(squares[j] - total * mean * mean, 0.0) + total * UNIT)
    return out


@kernel
def towards_row(standard: np.ndarray, rows: np.ndarray, gains: np.ndarray, seed: int) -> np.ndarray:
    """The direction from the rows that lose to the mean of the gaining rows that lie furthest towards the seed row."""
    width = standard.shape[1]
    losing, total = np.zeros(width), 0.0
    for i in range(len(rows)):
        if gains[i] < 0:
            row, total = standard[rows[i]], total - gains[i]
            for j in range(width):
                losing[j] -= gains[i] * row[j]
    direction, sums, count = np.empty(width, np.float32), np.zeros(width), 0
    for j in range(width):
        losing[j] /= total
        direction[j] = (standard[seed, j] - losing[j]) / UNIT
    own = _dot(standard[seed], direction)
    centre = 0.0
    for j in range(width):
        centre += losing[j] / UNIT * direction[j]
    for i in range(len(rows)):
        if gains[i] > 0 and _dot(standard[rows[i]], direction) >= centre + 0.4 * (own - centre) - 1e-3:
            row, count = standard[rows[i]], count + 1
            for j in range(width):
                sums[j] += row[j]
    for j in range(width):
        sums[j] = sums[j] / max(1, count) - losing[j]
    return sums


@kernel
def short_sum(
    standard: np.ndarray,
    rows: np.ndarray,
    gains: np.ndarray,
    columns: np.ndarray,
    start: np.ndarray,
    term_prices: np.ndarray,
) -> np.ndarray:
    """A weight for each of `columns`, most of them 0, by logistic regression with forward selection.

    `start` holds the weights of an earlier sum, or zeros. Of the sums with 2, 3, ... terms it returns the one whose
    best cut gains most, less `term_prices[terms]`.
    """
    size, width, most = len(rows), len(columns), min(len(term_prices) - 1, len(columns))
    design = _design(standard, rows, gains, columns)
    weights = np.zeros(width + 1)
    order, chosen = np.empty(width + 1, np.int64), 1
    order[0] = 0
    for j in range(width):
        if start[j] != 0:
            weights[j + 1], order[chosen] = start[j], j + 1
            chosen += 1
    scores = np.zeros(size)
    if chosen > 1:
        _rescale(design, gains, order[:chosen], weights, scores)
        _newton(design, gains, order[:chosen], weights, scores, np.int64(1))
    nested = np.zeros((most + 1, width + 1))
    for _ in range(_SELECTIONS if chosen == 1 else 1):
        chosen = _select(design, gains, scores, most, order, nested)
        for j in range(width + 1):
            weights[j] = nested[chosen - 1, j]
        _predict(design, order[:chosen], weights, scores)

    best, terms = -np.inf, 0
    for tried in range(2, chosen):
        _predict(design, order[: tried + 1], nested[tried], scores)
        value = _best_cut(scores, gains, np.bool_(False), 0.0)[0] - term_prices[tried]
        if value > best:
            best, terms = value, tried
        elif tried > terms + 1:
            break
    _newton(design, gains, order[: terms + 1], nested[terms], scores, np.int64(_NEWTON_STEPS))
    return nested[terms, 1:]


@kernel
def _design(standard: np.ndarray, rows: np.ndarray, gains: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Terms by rows: a constant 1, and then the columns, centred on these rows."""
    design, shares = np.empty((len(columns) + 1, len(rows)), np.float32), np.empty(len(rows), np.float32)
    total = _total_weight(gains)
    for i in range(len(rows)):
        design[0, i], shares[i] = 1, abs(gains[i]) * (_SUM_SCALE / total)
    for j in range(len(columns)):
        values, column = design[j + 1], np.uint64(columns[j])
        for i in range(len(rows)):
            values[i] = standard[rows[i], column] * np.float32(1 / UNIT)
        mean = np.float32(_sum_of_products(shares, values))
        for i in range(len(rows)):
            values[i] -= mean
    return design


@kernel
def _total_weight(gains: np.ndarray) -> float:
    total = 0.0
    for gain in gains:
        total += abs(gain)
    return total


@leaf
def _sum_of_products(shares: np.ndarray, values: np.ndarray) -> float:
    """`shares` are in units of 1 / `_SUM_SCALE`. Whole numbers can be added in any order, and so many at once.

    Rounding is the slow part, so it takes four products together.
    """
    total, quarter = 0, len(shares) // 4
    s1, s2, s3 = shares[quarter:], shares[2 * quarter :], shares[3 * quarter :]
    v1, v2, v3 = values[quarter:], values[2 * quarter :], values[3 * quarter :]
    for i in range(quarter):
        total += int(shares[i] * values[i] + s1[i] * v1[i] + s2[i] * v2[i] + s3[i] * v3[i])
    for i in range(np.uint64(quarter), np.uint64(len(s3))):
        total += int(s3[i] * v3[i])
    return total / _SUM_SCALE


@kernel
def _predict(design: np.ndarray, terms: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    for i in range(len(scores)):
        scores[i] = 0
    for j in terms:
        weight, values = weights[j], design[j]
        for i in range(len(scores)):
            scores[i] += weight * values[i]


@kernel
def _newton_equations(design: np.ndarray, gains: np.ndarray, scores: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The equations for these terms' weights after a Newton step from `scores`, with the right side as a last column.

    The loss is smooth, and nearly the logistic one.
    """
    room = np.empty((3, len(scores)), np.float32)
    curvatures, targets, weighted = room[0], room[1], room[2]
    scale = _SUM_SCALE / _total_weight(gains)
    for i in range(len(scores)):
        size, inverse = abs(gains[i]), 1 / np.sqrt(1 + scores[i] * scores[i])
        slope, curvature = (
            0.5 * (gains[i] - size * scores[i] * inverse),
            size * (0.5 * inverse * inverse * inverse + _LEAST_CURVATURE),
        )
        curvatures[i], targets[i] = scale * curvature, scale * (curvature * scores[i] + slope)
    matrix = np.empty((len(terms), len(terms) + 1))
    for j in range(len(terms)):
        values = design[terms[j]]
        for i in range(len(scores)):
            weighted[i] = curvatures[i] * values[i]
        for k in range(j + 1):
            matrix[j, k] = matrix[k, j] = _sum_of_products(weighted, design[terms[k]]) + (j == k) * _RIDGE
        matrix[j, len(terms)] = _sum_of_products(targets, values)
    return matrix


@kernel
def _sweep(matrix: np.ndarray, pivot: int) -> None:
    """One step of Gauss-Jordan elimination."""
    own, inverse = matrix[pivot], 1 / matrix[pivot, pivot]
    for k in range(len(own)):
        own[k] *= inverse
    for j in range(len(matrix)):
        factor, other = matrix[j, pivot] * (j != pivot), matrix[j]
        for k in range(len(own)):
            other[k] -= factor * own[k]


@kernel
def _select(
    design: np.ndarray, gains: np.ndarray, scores: np.ndarray, most: int, order: np.ndarray, nested: np.ndarray
) -> int:
    """One Newton step from `scores`, adding the column that helps most each time. `nested[k]` gets k terms' weights.

    Returns the number of places that it filled in `order`, which starts with the constant.
    """
    width = len(design)
    matrix = _newton_equations(design, gains, scores, np.arange(width))
    used = np.zeros(width, np.bool_)
    for chosen in range(most + 1):
        best, pivot = 1e-9, -1 if chosen else 0
        for j in range(width if chosen else 0):
            if not used[j] and matrix[j, j] > 0 and matrix[j, width] ** 2 / matrix[j, j] > best:
                best, pivot = matrix[j, width] ** 2 / matrix[j, j], j
        if pivot < 0:
            return chosen
        _sweep(matrix, pivot)
        used[pivot], order[chosen] = True, pivot
        for j in range(width):
            nested[chosen, j] = matrix[j, width] * used[j]
    return most + 1


@kernel
def _rescale(design: np.ndarray, gains: np.ndarray, terms: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    """Gives weights of which only the direction is known the best constant, and scores of about unit size."""
    _predict(design, terms, weights, scores)
    cut, spread = _cut_and_spread(scores, gains)
    weights[0] = -cut
    for j in terms:
        weights[j] /= spread


@kernel
def _cut_and_spread(scores: np.ndarray, gains: np.ndarray) -> tuple[float, float]:
    """The best cut, and the scores' mean distance from it."""
    _, low, high = _best_cut(scores, gains, np.bool_(False), 0.0)
    spread = 1e-9
    for score in scores:
        spread += abs(score - (low + high) / 2) / len(scores)
    return (low + high) / 2, spread


@kernel
def _newton(
    design: np.ndarray, gains: np.ndarray, terms: np.ndarray, weights: np.ndarray, scores: np.ndarray, steps: np.int64
) -> None:
    """Improves the weights of these terms in place."""
    _predict(design, terms, weights, scores)
    for _ in range(steps):
        matrix = _newton_equations(design, gains, scores, terms)
        for j in range(len(terms)):
            _sweep(matrix, j)
        for j in range(len(terms)):
            weights[terms[j]] = matrix[j, len(terms)]
        _predict(design, terms, weights, scores)


@kernel
def _dot(row: np.ndarray, weights: np.ndarray) -> float:
    total = np.int32(0)
    for j in range(len(row)):
        total = np.int32(total + np.int32(np.float32(row[j]) * weights[j] * np.float32(_DOT_SCALE / UNIT)))
    return total / _DOT_SCALE


@kernel
def _centre(standard: np.ndarray, rows: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, float]:
    """The weighted mean of the rows, and their mean weight."""
    sums, total = np.zeros(standard.shape[1], np.float32), 0.0
    for i in range(len(rows)):
        row, weight = standard[rows[i]], np.float32(abs(gains[i]))
        total += abs(gains[i])
        for j in range(len(sums)):
            sums[j] += weight * np.float32(row[j])
    centre = np.empty(len(sums), np.int16)
    for j in range(len(sums)):
        centre[j] = np.int16(sums[j] / total)
    return centre, total / len(rows)


@kernel
def _centred(row: np.ndarray, centre: np.ndarray, allowed: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(row)):
        out[j] = (row[j] - centre[j]) * allowed[j]


@kernel
def long_sum(
    standard: np.ndarray,
    rows: np.ndarray,
    gains: np.ndarray,
    start: np.ndarray,
    allowed: np.ndarray,
    steps: int,
    decay: float,
) -> np.ndarray:
    """A weight for each column, by averaged stochastic gradient descent on a hinge loss, from the weights `start`.

    Only `allowed` columns count. Left alone, the weights would shrink by exp(-decay) over all the steps.
    """
    width, probes = standard.shape[1], np.arange(0, len(rows), len(rows) // _PROBE_ROWS + 1)
    probed_rows, probed_gains = np.empty(len(probes), np.uint32), np.empty(len(probes))
    for i in range(len(probes)):
        probed_rows[i], probed_gains[i] = rows[probes[i]], gains[probes[i]]
    centre, mean_gain = _centre(standard, probed_rows, probed_gains)
    row, weights, average = np.empty(width, np.int16), np.empty(width, np.float32), np.zeros(width)
    for j in range(width):
        weights[j] = start[j]

    scores, norm = np.empty(len(probes)), 1e-9
    for i in range(len(probes)):
        _centred(standard[probed_rows[i]], centre, allowed, row)
        scores[i], squares = _dot(row, weights), 0
        for j in range(width):
            squares += int(row[j]) * int(row[j])
        norm += squares / UNIT**2 / len(probes)
    cut, spread = _cut_and_spread(scores, probed_gains)
    bias, rate = -_MARGINS * cut / spread, _RATE * max(1.0, decay / 2) / norm / UNIT
    for j in range(width):
        weights[j] *= _MARGINS / spread

    for step in range(steps):
        _centred(standard[rows[step % len(rows)]], centre, allowed, row)
        score, gain = _dot(row, weights) + bias, gains[step % len(rows)] / mean_gain
        if (margin := score if gain > 0 else -score) < 1:
            # Steps shrink with time, and a row far on the wrong side is taken for noise and pulls less.
            push = max(-4.0, min(4.0, gain)) * (1 - 0.7 * step / steps) * (1.0 if margin > -2 else 0.3)
            bias, move = bias + _BIAS_RATE * push, np.float32(push * rate)
            for j in range(width):
                weights[j] += move * np.float32(row[j])
        if step % 64 == 63 or step == steps - 1:
            kept, is_late = np.float32(max(0.5, 1 - 64 * decay / steps)), 3 * step >= steps - 1
            for j in range(width):
                weights[j] *= kept
                average[j] += is_late * weights[j] * allowed[j]
    return average
