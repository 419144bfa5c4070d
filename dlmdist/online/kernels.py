"""Kernels of the on-line learners. Each sum has one fixed order, so tiles and batches never change a result."""

from typing import Any

import numpy as np

from dlmdist.scores.compiled import kernel, summing_leaf

_LANES, _TILE_COLUMNS = 128, 256  # the rows and columns that `pair_sums` keeps in the cache at a time


def unpack(rows: Any) -> tuple[Any, Any]:
    """A dense matrix and None, or None and the arrays of a CSR matrix. numba compiles away the branch for None."""
    return (rows, None) if isinstance(rows, np.ndarray) else (None, (rows.data, rows.indices, rows.indptr))


@kernel
def standardise(features: np.ndarray, centres: np.ndarray, scales: np.ndarray, width: int, ones: int) -> np.ndarray:
    """Scaled rows with 0 where missing, padded to `width` with zeros and then `ones` ones."""
    rows, columns = features.shape
    encoded = np.empty((rows, width))
    for i in range(rows):
        for j in range(columns):
            value = (features[i, j] - centres[j]) * scales[j]
            encoded[i, j] = value if value == value else 0.0
        for j in range(columns, width):
            encoded[i, j] = j >= width - ones
    return encoded


@kernel
def pair_sums(left: np.ndarray, right: np.ndarray, distances: bool) -> np.ndarray:
    """Dot products or squared distances, left by right, over the columns of `left` in order."""
    count, width = left.shape
    sums = np.zeros((count, len(right)))
    # It is transposed, so that the sums vectorise across rows, and padded, so that columns use different cache sets.
    tile = np.empty((min(width, _TILE_COLUMNS), _LANES + 8))
    for first in range(0, len(right), _LANES):
        lanes = min(_LANES, len(right) - first)
        for start in range(0, width, _TILE_COLUMNS):
            columns = min(_TILE_COLUMNS, width - start)
            whole = 0 if distances else columns - columns % 4
            rows = right[first : first + lanes, start:]
            for j in range(columns):
                for i in range(lanes):
                    tile[j, i] = rows[i, j]
            for k in range(count):
                total, own = sums[k, first : first + lanes], left[k, start:]
                for j in range(0, whole, 4):
                    a, b, c, d = own[j], own[j + 1], own[j + 2], own[j + 3]
                    for i in range(lanes):
                        pair = total[i] + a * tile[j, i] + b * tile[j + 1, i]
                        total[i] = pair + c * tile[j + 2, i] + d * tile[j + 3, i]
                for j in range(whole, columns):
                    a = own[j]
                    if distances:
                        for i in range(lanes):
                            total[i] += (a - tile[j, i]) * (a - tile[j, i])
                    else:
                        for i in range(lanes):
                            total[i] += a * tile[j, i]
    return sums


@kernel
def sparse_products(weights: np.ndarray, values: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """What `pair_sums` gives for the same rows made dense."""
    sums = np.zeros((len(weights), len(starts) - 1))
    for k in range(len(weights)):
        for i in range(len(starts) - 1):
            total = 0.0
            for at in range(starts[i], starts[i + 1]):
                total += weights[k, columns[at]] * values[at]
            sums[k, i] = total
    return sums


@summing_leaf
def add_later_losses(
    scores: np.ndarray, targets: np.ndarray, shares: np.ndarray, firsts: Any, squared: bool, totals: np.ndarray
) -> None:
    """Adds to each hypothesis's total its loss on the rows (from its first on, if given), each times its share."""
    for k in range(len(scores)):
        first, total = 0 if firsts is None else firsts[k], 0.0
        for i in range(len(targets)):
            loss = (scores[k, i] - targets[i]) ** 2 if squared else (scores[k, i] > 0) != (targets[i] > 0)
            total += shares[i] * loss if i >= first else 0.0
        totals[k] += total


@kernel
def link(theta: np.ndarray, p: float) -> np.ndarray:
    """g(theta), divided for p > 2 by its largest entry: that keeps every sign and cannot overflow."""
    top = np.abs(theta).max()
    if p == 2 or top == 0:
        return theta.copy()
    return np.sign(theta) * (np.abs(theta) / top) ** (p - 1)


@summing_leaf
def _quick_dot(weights: np.ndarray, rows: np.ndarray, i: int) -> float:
    """Summed in vector lanes, in an order that the width fixes. It steers learning; no prediction uses it."""
    total = 0.0
    for j in range(len(weights)):
        total += weights[j] * rows[i, j]
    return total


@kernel
def perceptron_pass(dense: Any, sparse: Any, signs: np.ndarray, sums: np.ndarray, seen: int, p: float) -> np.ndarray:
    """Learns the rows and returns 1 for each mistake.

    `sums` holds theta, the updates weighted by their time (from which the mean of theta follows), and link(theta).
    """
    theta, timed, weights = sums[0], sums[1], sums[0] if p == 2 else sums[2]
    mistakes = np.zeros(len(signs))
    width = len(theta)
    top = 0.0 if p == 2 else np.abs(theta).max()
    for i in range(len(signs)):
        score = 0.0
        if dense is not None:
            score = _quick_dot(weights, dense, i)
        if sparse is not None:
            values, columns, starts = sparse
            for at in range(starts[i], starts[i + 1]):
                score += weights[columns[at]] * values[at]
        sign = signs[i]
        if sign * score > 0:
            continue
        mistakes[i] = 1.0
        time = sign * (seen + i)
        top_moved = sparse is None
        if dense is not None:
            for j in range(width):
                theta[j] += sign * dense[i, j]
            for j in range(width):
                timed[j] += time * dense[i, j]
        if sparse is not None:
            for at in range(starts[i], starts[i + 1]):
                column = columns[at]
                before = abs(theta[column])
                theta[column] += sign * values[at]
                timed[column] += time * values[at]
                if p != 2:
                    top_moved |= max(before, abs(theta[column])) >= top
                    weights[column] = np.sign(theta[column]) * (abs(theta[column]) / top) ** (p - 1)
        if p != 2 and top_moved:
            top = np.abs(theta).max()
            weights[:] = link(theta, p)
    return mistakes


@kernel
def kernel_perceptron_pass(scores: np.ndarray, gram: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Returns 1 for each mistake. `scores` come from the earlier support rows, and `gram` is among these rows."""
    mistakes = np.zeros(len(signs))
    for i in range(len(signs)):
        if not signs[i] * scores[i] > 0:
            mistakes[i] = 1.0
            for j in range(i + 1, len(signs)):
                scores[j] += signs[i] * gram[i, j]
    return mistakes


@kernel
def ridge_pass(
    rows: np.ndarray, targets: np.ndarray, factor: np.ndarray, sums: np.ndarray, path: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Learns the rows. Returns each one's error before it was learnt, and 1 / sqrt(1 + its leverage).

    `factor` is [R | z] of the QR decomposition of the regularised rows. Givens rotations keep it, so no inverse or
    Gram matrix is formed and rounding errors do not grow. `sums` holds the weights and their total over time.
    If `path` has rows, it receives the weights after each row.
    """
    count, width = rows.shape
    errors, shrinkages = np.empty(count), np.empty(count)
    weights, total = sums[0], sums[1]
    row = np.empty(width + 1)
    for i in range(count):
        row[:width] = rows[i]
        row[width] = error = targets[i]
        for j in range(width):
            error -= weights[j] * row[j]
        shrinkage = 1.0
        for j in range(width):
            if row[j] == 0:
                continue
            length = np.sqrt(factor[j, j] ** 2 + row[j] ** 2)
            cosine, sine = factor[j, j] / length, row[j] / length
            shrinkage *= cosine
            upper, lower = factor[j, j:], row[j:]
            for k in range(len(upper)):
                upper[k], lower[k] = cosine * upper[k] + sine * lower[k], cosine * lower[k] - sine * upper[k]
        errors[i], shrinkages[i] = error, shrinkage
        for j in range(width - 1, -1, -1):
            upper, known = factor[j, j + 1 : width], weights[j + 1 :]
            rest = factor[j, width]
            for k in range(len(known)):
                rest -= upper[k] * known[k]
            weights[j] = rest / factor[j, j]
            total[j] += weights[j]
        if len(path):
            path[i] = weights
    return errors, shrinkages
