"""Kernels of `ridge_steps`. No BLAS takes part, and the order of each sum depends on the rows' order alone."""

import numpy as np

from dlmdist.scores.compiled import kernel, summing_leaf

Rows = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Features, the centres and scales that standardise them, and each row's target and step."""

LOOKUP_SHIFT = 52
"""A key's bits above these index the table from which the search for its step starts."""
TILE_ROWS = 128
_LEAST_PIVOT = 1e-10  # of its diagonal entry; below that, a Gram matrix has lost too many digits


@summing_leaf
def _add_products(rows: np.ndarray, count: int, columns: np.ndarray, gram: np.ndarray) -> None:
    """Adds the products of the first `count` rows' columns to the upper triangle. The width is a multiple of 4."""
    width = len(gram)
    for first in range(0, count, 8):
        for j in range(width):
            for r in range(8):
                columns[j, first + r] = rows[first + r, j]
    for i in range(0, width, 4):
        for j in range(i, width, 4):
            aw = ax = ay = az = bw = bx = by = bz = cw = cx = cy = cz = dw = dx = dy = dz = 0.0
            for r in range(count):
                a, b, c, d = columns[i, r], columns[i + 1, r], columns[i + 2, r], columns[i + 3, r]
                w, x, y, z = columns[j, r], columns[j + 1, r], columns[j + 2, r], columns[j + 3, r]
                aw, ax, ay, az = aw + a * w, ax + a * x, ay + a * y, az + a * z
                bw, bx, by, bz = bw + b * w, bx + b * x, by + b * y, bz + b * z
                cw, cx, cy, cz = cw + c * w, cx + c * x, cy + c * y, cz + c * z
                dw, dx, dy, dz = dw + d * w, dx + d * x, dy + d * y, dz + d * z
            sums = ((aw, ax, ay, az), (bw, bx, by, bz), (cw, cx, cy, cz), (dw, dx, dy, dz))
            for down in range(4):
                for across in range(4):
                    gram[i + down, j + across] += sums[down][across]


@kernel
def steps_of(keys: np.ndarray, lookup: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each key, the first step whose end is above it."""
    steps = np.empty(len(keys), np.uint8)
    for i in range(len(keys)):
        step = lookup[keys[i] >> LOOKUP_SHIFT]
        while keys[i] >= ends[step]:
            step += 1
        steps[i] = step
    return steps


@kernel
def add_rows(
    rows: Rows, is_mine: np.ndarray, counts: np.ndarray, waiting: np.ndarray, grams: np.ndarray, target_column: int
) -> None:
    """Adds the rows of the steps that are marked to their Gram matrices. They wait until a tile is full."""
    features, centres, scales, targets, steps = rows
    columns = np.empty((grams.shape[1], TILE_ROWS + 8))  # the padding keeps the columns in different cache sets
    for i in range(len(features)):
        step = steps[i]
        if is_mine[step]:
            place = counts[step] & (TILE_ROWS - 1)
            for j in range(len(centres)):
                value = (features[i, j] - centres[j]) * scales[j]
                waiting[step, place, j] = value if value == value else 0.0
            waiting[step, place, target_column] = targets[i]
            counts[step] += 1
            if place == TILE_ROWS - 1:
                _add_products(waiting[step], place + 1, columns, grams[step])


@kernel
def finish(counts: np.ndarray, waiting: np.ndarray, grams: np.ndarray) -> None:
    """Adds the rows that still wait, and then makes each step's matrix that of all rows up to its end."""
    width = grams.shape[1]
    columns = np.empty((width, TILE_ROWS + 8))
    for step in range(len(counts)):
        _add_products(waiting[step], counts[step] & (TILE_ROWS - 1), columns, grams[step])
        if step:
            for i in range(width):
                for j in range(i, width):
                    grams[step, i, j] += grams[step - 1, i, j]


@summing_leaf
def solve(gram: np.ndarray, alpha: float, lower: np.ndarray, weights: np.ndarray) -> bool:
    """Ridge's weights by Cholesky's method, from the upper triangle of a Gram matrix whose last column is the target.

    `lower` receives the transpose of [R | z]. Returns False if rounding would spoil the result.
    """
    width = len(weights)
    for j in range(width):
        for i in range(j, width + 1):
            rest = gram[j, i]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if i > j:
                lower[i, j] = rest / lower[j, j]
            elif rest + alpha > _LEAST_PIVOT * gram[j, j]:
                lower[j, j] = np.sqrt(rest + alpha)
            else:
                return False
    for j in range(width):
        weights[j] = lower[width, j]
    for j in range(width - 1, -1, -1):
        weights[j] /= lower[j, j]
        for k in range(j):
            weights[k] -= lower[j, k] * weights[j]
    return True


@summing_leaf
def squared_error(gram: np.ndarray, weights: np.ndarray) -> float:
    """The total on the rows of a Gram matrix as in `solve`, with no prediction clipped."""
    width = len(weights)
    total = gram[width, width]
    for i in range(width):
        across = weights[i] * gram[i, i] / 2 - gram[i, width]
        for j in range(i + 1, width):
            across += gram[i, j] * weights[j]
        total += 2 * weights[i] * across
    return total


@summing_leaf
def _clipped_loss(rows: Rows, i: int, weights: np.ndarray, limits: tuple[float, float]) -> float:
    """A weight after those of the features is an intercept."""
    features, centres, scales, targets, _ = rows
    score = weights[-1] if len(weights) > len(centres) else 0.0
    for j in range(len(centres)):
        value = (features[i, j] - centres[j]) * scales[j]
        score += weights[j] * (value if value == value else 0.0)
    return (min(max(score, limits[0]), limits[1]) - targets[i]) ** 2


@kernel
def losses(
    rows: Rows, shares: np.ndarray, path: np.ndarray, tested: np.ndarray, limits: tuple[float, float]
) -> np.ndarray:
    """For each step, the on-line loss, the rows' total share, and the loss of each row of `tested` by those shares."""
    steps, totals = rows[-1], np.zeros((len(path), 2 + len(tested)))
    for i in range(len(steps)):
        totals[steps[i], 0] += _clipped_loss(rows, i, path[steps[i]], limits)
        totals[steps[i], 1] += shares[i]
        for k in range(len(tested)):
            totals[steps[i], 2 + k] += shares[i] * _clipped_loss(rows, i, tested[k], limits)
    return totals
