"""Monotone maps from a source's exact scores to bucket codes. A poor map costs time, and never changes a result."""

import numpy as np

from dlmdist.scoring.compiled import kernel

TILE = 64
UNWRITTEN = 255
"""No bucket has this code."""
_ONE = 0x3F800000


@kernel
def log_steps(height: np.float32, rate: np.float32) -> np.int32:
    """About rate * 2^23 * log2(1 + height), from the float's bit pattern, so that it is the same on every machine."""
    bits = np.float32(np.float32(1) + (height if height > np.float32(0) else np.float32(0))).view(np.int32)
    return np.int32(np.float32(np.int32(bits - _ONE)) * rate)


def distance_keys(probes: np.ndarray, own: np.ndarray, rows: int, buckets: int) -> np.ndarray:
    """Logarithmic from somewhat below the nearest probe to beyond the farthest. `own` is D(centre, centre).

    Each key is a base, a scale and a rate.
    """
    ordered = np.sort(probes, axis=1)
    count = ordered.shape[1]
    twins = (ordered <= own[:, None]).sum(axis=1).clip(max=count - 1)
    near, middle = np.take_along_axis(ordered, np.array([twins, (twins + count) // 2]).T, axis=1).T
    base = np.maximum(np.minimum(own, ordered[:, 0]), near - 2 * (middle - near))
    unit = (near - base) / np.sqrt(rows / count)
    reach = (ordered[:, -1] - base) * 1.25
    reach = np.where(np.isfinite(reach) & (reach > 1e-280), reach, 1.0)
    scale = 0.9871 / np.fmin(np.fmax(unit, reach * 2.0**-24), reach)  # no round number, so whole scores miss the edges
    rate = buckets / ((1 + reach * scale).astype(np.float32).view(np.int32) - _ONE)
    return np.column_stack([np.where(np.isfinite(base), base, 0.0), scale, rate])


@kernel
def log_code(distance: float, key: tuple[float, float, float], buckets: int) -> int:
    steps = log_steps(np.float32((distance - key[0]) * key[1]), np.float32(key[2]))
    return min(np.int64(steps), buckets - 1) if distance == distance else buckets


@kernel
def log_codes(distances: np.ndarray, keys: np.ndarray, buckets: int, out: np.ndarray) -> None:
    """`distances` is centres by rows."""
    codes = np.empty(distances.shape[1], np.uint8)
    for s in range(len(distances)):
        line, key, tile = distances[s], (keys[s, 0], keys[s, 1], keys[s, 2]), out[s // TILE]
        for r in range(len(codes)):
            codes[r] = log_code(line[r], key, buckets)
        for r in range(len(codes)):
            tile[r, s % TILE] = codes[r]


def edge_keys(probes: np.ndarray, buckets: int, pure: bool) -> np.ndarray:
    """Quantiles as edges. If `pure`, each edge's value has an odd bucket to itself, so ties cost the bound nothing."""
    ordered = np.sort(probes, axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    count = (buckets - 1) // (1 + pure)
    share = (np.arange(count) + 0.5) / count
    share += 0.8 * (share * share * (3 - 2 * share) - share)  # denser in the tails, where late rules lie
    edges = np.full((len(ordered), 1 << count.bit_length()), np.inf)
    edges[:, :count] = np.take_along_axis(ordered, (share * present).astype(np.int64), axis=1)
    edges[np.isnan(edges)] = np.inf
    return edges


@kernel
def edge_codes(
    table: np.ndarray, lines: np.ndarray, rows: np.ndarray, keys: np.ndarray, buckets: int, pure: bool, out: np.ndarray
) -> None:
    """Source s scores table[lines[s, 0]] - table[lines[s, 1]], where line -1 is all zeros.

    The rows take each step of the binary search together, so that none waits for the one before.
    """
    scores, places = np.empty(len(rows)), np.empty(len(rows), np.uint64)
    for s in range(len(lines)):
        first, second, edges, tile = table[lines[s, 0]], table[lines[s, 1]], keys[s], out[s // TILE]
        alone = lines[s, 1] < 0
        for i in range(len(rows)):
            scores[i], places[i] = first[np.uint64(rows[i])] - (0.0 if alone else second[np.uint64(rows[i])]), 0
        step = np.uint64(len(edges) >> 1)
        while step:
            probed = edges[step - np.uint64(1) :]
            for i in range(len(rows)):
                places[i] += step & -np.uint64(probed[places[i]] < scores[i])
            step >>= np.uint64(1)
        for i in range(len(rows)):
            code = 2 * np.int64(places[i]) + (edges[places[i]] == scores[i]) if pure else np.int64(places[i])
            tile[i, np.uint64(s % TILE)] = code if scores[i] == scores[i] else buckets
