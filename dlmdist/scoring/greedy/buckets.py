"""Monotone maps from a source's exact scores to bucket codes. A poor map costs time, and never changes a result."""

import numpy as np

from dlmdist.scoring.compiled import kernel

TILE = 64
UNWRITTEN = 255
"""No bucket has this code."""
_ONE = 0x3F800000


@kernel
def log_steps(height: np.float32, rate: np.float32, most: np.float32) -> np.int32:
    """About rate * 2^23 * log2(1 + height), from the float's bit pattern, so that it is the same on every machine."""
    bits = np.float32(np.float32(1) + height).view(np.int32)
    return np.int32(min(np.float32(np.int32(bits - _ONE)) * rate, most))


def distance_keys(probes: np.ndarray, own: np.ndarray, rows: int, buckets: int) -> np.ndarray:
    """Logarithmic from somewhat below the nearest probe to beyond the farthest. `own` is D(centre, centre)."""
    ordered = np.sort(probes, axis=1)
    count = ordered.shape[1]
    twins = (ordered <= own[:, None]).sum(axis=1).clip(max=count - 1)
    near, middle = np.take_along_axis(ordered, np.array([twins, (twins + count) // 2]).T, axis=1).T
    base = np.maximum(np.minimum(own, ordered[:, 0]), near - 2 * (middle - near))
    unit = (near - base) / np.sqrt(rows / count)
    return _keys(base, unit, (ordered[:, -1] - base) * (1.25 if count < rows else 1), buckets, 0)


def centred_keys(probes: np.ndarray, rows: int, buckets: int) -> np.ndarray:
    """Linear near the median and logarithmic in both tails, for half-spaces."""
    ordered = np.sort(probes, axis=1)
    count = ordered.shape[1]
    lowest, low, middle, high, highest = ordered[:, [0, count // 8, count // 2, -1 - count // 8, -1]].T
    reach = np.maximum(highest - middle, middle - lowest) * (1.5 if count < rows else 1)
    return _keys(middle, high - low, reach, buckets // 2, buckets // 2)


def _keys(base: np.ndarray, unit: np.ndarray, reach: np.ndarray, steps: int, middle: int) -> np.ndarray:
    """For each source: the base, the scale, the rate and the base's bucket."""
    reach = np.where(np.isfinite(reach) & (reach > 1e-280), reach, 1.0)
    scale = 0.9871 / np.fmin(np.fmax(unit, reach * 2.0**-24), reach)  # no round number, so whole scores miss the edges
    rate = steps / ((1 + reach * scale).astype(np.float32).view(np.int32) - _ONE)
    return np.column_stack([np.where(np.isfinite(base), base, 0.0), scale, rate, np.full(len(base), middle)])


def column_keys(probes: np.ndarray, buckets: int) -> np.ndarray:
    """Quantiles as edges. An odd bucket holds one edge's value alone, and an even one the values between two edges."""
    ordered = np.sort(probes, axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    count = (buckets - 1) // 2
    share = np.linspace(0, 1, count)
    share = share * share * (3 - 2 * share)  # denser in the tails, where late rules lie
    edges = np.full((len(ordered), 1 << count.bit_length()), np.inf)
    edges[:, :count] = np.take_along_axis(ordered, (share * (present - 1) + 0.5).astype(np.int64).clip(0), axis=1)
    edges[np.isnan(edges)] = np.inf
    return edges


@kernel
def log_codes(
    table: np.ndarray, lines: np.ndarray, rows: np.ndarray, keys: np.ndarray, buckets: int, out: np.ndarray
) -> None:
    """Source s scores table[lines[s, 0]] - table[lines[s, 1]], where line -1 is all zeros."""
    scores, codes = np.empty(len(rows)), np.empty(len(rows), np.uint8)
    for s in range(len(lines)):
        first, second = table[lines[s, 0]], table[lines[s, 1]]
        for i in range(len(rows)):
            scores[i] = first[np.uint32(rows[i])]
        if lines[s, 1] >= 0:
            for i in range(len(rows)):
                scores[i] -= second[np.uint32(rows[i])]
        base, scale, rate, middle = keys[s, 0], keys[s, 1], np.float32(keys[s, 2]), np.int32(keys[s, 3])
        most = np.float32(buckets - 1 - middle)
        for i in range(len(rows)):
            height = np.float32((scores[i] - base) * scale)
            steps = log_steps(abs(height), rate, most)
            code = middle + steps if height >= 0 else max(0, middle - 1 - steps)
            codes[i] = code if height == height else buckets
        tile = out[s // TILE]
        for i in range(len(rows)):
            tile[i, s % TILE] = codes[i]


@kernel
def edge_codes(values: np.ndarray, edges: np.ndarray, buckets: int, out: np.ndarray) -> None:
    """`values` is rows by sources. All sources take each step of the binary search together."""
    sources, size = edges.shape
    flat, places = edges.ravel(), np.empty(TILE, np.uint64)
    for first in range(0, sources, TILE):
        count, tile = min(TILE, sources - first), out[first // TILE]
        for r in range(len(values)):
            row = values[r, first:]
            for s in range(count):
                places[s] = (first + s) * size
            step = np.uint64(size >> 1)
            while step:
                for s in range(count):
                    places[s] += step * np.uint64(flat[places[s] + step - np.uint64(1)] < row[s])
                step >>= np.uint64(1)
            for s in range(count):
                code = 2 * (np.int64(places[s]) & (size - 1)) + (flat[places[s]] == row[s])
                tile[r, s] = code if row[s] == row[s] else buckets
