"""The exact sums over columns behind every distance: float64, in column order, with no fused multiply-add."""

import numpy as np

from dlmdist.scores.compiled import kernel

SQUARES, ABSOLUTES, PRODUCTS = range(3)
_LANES = 64


@kernel
def term(form: int, x: float, c: float) -> float:
    """One numeric column's share. A value that is missing on one side is one unit away, and 0 in a product."""
    if form == PRODUCTS:
        product = x * c
        return product if product == product else 0.0
    gap = abs(x - c)
    if gap != gap:
        return 1.0 if (x == x or c == c) else 0.0
    return gap * gap if form == SQUARES else gap


@kernel
def _add_squares(lanes: np.ndarray, anchor: np.ndarray, span: int, count: int, sums: np.ndarray) -> None:
    """The common case, four columns to each load and store of the sums."""
    whole = span - span % 4
    for j in range(0, whole, 4):
        c0, c1, c2, c3 = anchor[j], anchor[j + 1], anchor[j + 2], anchor[j + 3]
        x0, x1, x2, x3 = lanes[j], lanes[j + 1], lanes[j + 2], lanes[j + 3]
        for r in range(count):
            g0, g1, g2, g3 = x0[r] - c0, x1[r] - c1, x2[r] - c2, x3[r] - c3
            sums[r] = sums[r] + g0 * g0 + g1 * g1 + g2 * g2 + g3 * g3
    for j in range(whole, span):
        c0, x0 = anchor[j], lanes[j]
        for r in range(count):
            sums[r] += (x0[r] - c0) * (x0[r] - c0)


@kernel
def _add_terms(
    form: int, lanes: np.ndarray, anchor: np.ndarray, mismatch: np.ndarray, span: int, count: int, sums: np.ndarray
) -> None:
    for j in range(span):
        c, x, weight = anchor[j], lanes[j], mismatch[j]
        if weight == 0:
            for r in range(count):
                sums[r] += term(form, x[r], c)
        else:
            for r in range(count):
                same = (x[r] == c) | ((x[r] != x[r]) & (c != c))
                sums[r] += weight if same == (form == PRODUCTS) else 0.0


@kernel
def dense_sums(
    form: int,
    anchors: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    mismatch: np.ndarray,
) -> np.ndarray:
    """Sums between each anchor and each of `rows`, over `columns` multiplied by `factors`.

    `anchors` already has those columns and factors. A column with a `mismatch` weight is categorical.
    Rows are transposed a few at a time, so that vector lanes run across rows and each sum keeps its order.
    """
    out = np.empty((len(anchors), len(rows)))
    lanes = np.empty((_LANES, _LANES))
    sums = np.empty((len(anchors), _LANES))
    plain = form == SQUARES and mismatch.sum() == 0 and not np.isnan(anchors.sum())
    for start in range(0, len(rows), _LANES):
        count = min(_LANES, len(rows) - start)
        sums[:] = 0.0
        for first in range(0, len(columns), _LANES):
            span = min(_LANES, len(columns) - first)
            picked, scale = columns[first:], factors[first:]
            missing = False
            for r in range(count):
                row = features[rows[start + r]]
                for j in range(span):
                    value = row[picked[j]] * scale[j]
                    lanes[j, r] = value
                    missing |= value != value
            for a in range(len(anchors)):
                if plain and not missing:
                    _add_squares(lanes, anchors[a, first:], span, count, sums[a])
                else:
                    _add_terms(form, lanes, anchors[a, first:], mismatch[first:], span, count, sums[a])
        for a in range(len(anchors)):
            target, source = out[a, start:], sums[a]
            for r in range(count):
                target[r] = source[r]
    return out


@kernel
def self_products(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each row's product with itself, for rows laid end to end."""
    out = np.zeros(len(starts) - 1)
    for r in range(len(out)):
        for i in range(starts[r], starts[r + 1]):
            out[r] += term(PRODUCTS, values[i], values[i])
    return out


@kernel
def negated_gaussian(squares: np.ndarray, gamma: float) -> None:
    """In place. One scalar routine for every element, so that a value never depends on its place in a tile."""
    for a in range(squares.shape[0]):
        for r in range(squares.shape[1]):
            squares[a, r] = -np.exp(-gamma * squares[a, r])
