"""Monotone maps from exact scores to the codes of their bins. A poor map costs time, and never changes a result."""

import numpy as np

from dlmdist.scores.compiled import kernel, leaf
from dlmdist.scores.histogram import TILE

_ONE = 0x3F800000
"""The bits of 1 as a float32."""
_BULK, _BULK_SHARE = (0.2, 0.9), 0.3
"""Between these quantiles of a centre's distances lies about this share of its bins, or more."""


@kernel
def log_steps(height: np.float32, rate: np.float32, slope: np.float32, start: np.float32, span: np.float32) -> np.int32:
    """Return about rate * 2^23 * log2(1 + height), plus a ramp that climbs `span` more bins from `start`.

    The logarithm is the float's bit pattern, so it is the same on every machine. Each operation is monotone.
    """
    zero = np.float32(0)
    bits = np.float32(np.float32(1) + (height if height > zero else zero)).view(np.int32)
    ramp = (height - start) * slope
    ramp = ramp if ramp > zero else zero
    return np.int32(np.float32(np.int32(bits - _ONE)) * rate + (ramp if ramp < span else span))


def log_maps(probes: np.ndarray, own: np.ndarray, rows: int, bins: int) -> np.ndarray:
    """Return each centre's base and scale, which turn a distance into a height, and its arguments for `log_steps`.

    The logarithm runs from somewhat below the nearest probe to beyond the farthest. The ramp divides the bulk of the
    rows more finely, where the logarithm would crowd them into a few bins. `probes` holds the distances from each
    centre to a few of the `rows`, and `own` its distance to itself.
    """
    ordered = np.sort(probes, axis=1)
    count = ordered.shape[1]
    twins = (ordered <= own[:, None]).sum(axis=1).clip(max=count - 1)
    near, middle = np.take_along_axis(ordered, np.array([twins, (twins + count) // 2]).T, axis=1).T
    base = np.maximum(np.minimum(own, ordered[:, 0]), near - 2 * (middle - near))
    base = np.where(np.isfinite(base), base, 0.0)
    unit, reach = (near - base) / np.sqrt(rows / count), (ordered[:, -1] - base) * 1.25
    reach = np.where(np.isfinite(reach) & (reach > 1e-280), reach, 1.0)
    scale = 0.9871 / np.fmin(np.fmax(unit, reach * 2.0**-24), reach)  # no round number, so whole scores miss the edges
    heights = np.nan_to_num([(ordered[:, int(count * share)] - base) * scale for share in _BULK]).clip(0, 2.0**24)
    low, high, top = (1 + np.array([*heights, reach * scale])).astype(np.float32).view(np.int32) - _ONE
    span = bins * (_BULK_SHARE - (high - low) / top).clip(0) * (high > low)
    slope = span / np.maximum(heights[1] - heights[0], 1e-9)
    return np.column_stack([base, scale, (bins - span) / top, slope, heights[0], span])


@leaf
def log_code(distance: float, log_map: np.ndarray, bins: int) -> int:
    height = np.float32((distance - log_map[0]) * log_map[1])
    rate, slope = np.float32(log_map[2]), np.float32(log_map[3])
    steps = log_steps(height, rate, slope, np.float32(log_map[4]), np.float32(log_map[5]))
    return min(int(steps), bins - 1) if distance == distance else bins


@kernel
def log_codes(distances: np.ndarray, first: int, maps: np.ndarray, bins: int, out: np.ndarray) -> None:
    """Write the codes of `distances`, which is centres by rows, for the centres from the `first` on."""
    codes = np.empty(distances.shape[1], np.uint8)
    for s in range(first, first + len(distances)):
        line, log_map, tile = distances[s - first], maps[s], out[s // TILE]
        for r in range(len(codes)):
            codes[r] = log_code(line[r], log_map, bins)
        for r in range(len(codes)):
            tile[r, s % TILE] = codes[r]


def quantile_edges(probes: np.ndarray, bins: int, single_valued: bool) -> np.ndarray:
    """Return the edges between each score's bins, padded with infinity to a power of two.

    If `single_valued`, each edge's value has an odd bin to itself, so that tied scores do not loosen the bound.
    """
    ordered = np.sort(probes, axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    count = (bins - 1) // (1 + single_valued)
    share = (np.arange(count) + 0.5) / count
    # Denser in the tails, where late rules lie, down to about one probe a bin.
    share += max(0.8, 1 - count / probes.shape[1]) * (share * share * (3 - 2 * share) - share)
    edges = np.full((len(ordered), 1 << count.bit_length()), np.inf)
    edges[:, :count] = np.take_along_axis(ordered, (share * present).astype(np.int64), axis=1)
    edges[np.isnan(edges)] = np.inf
    return edges


@kernel
def edge_codes(
    values: np.ndarray, first: int, maps: np.ndarray, bins: int, single_valued: bool, out: np.ndarray
) -> None:
    """Write the codes of `values`, as scores by rows, for the scores from the `first` on. `maps` holds their edges.

    The rows take each step of the binary search together, so that none waits for the one before.
    """
    places = np.empty(values.shape[1], np.uint64)
    for s in range(first, first + len(values)):
        scores, edges, tile = values[s - first], maps[s], out[s // TILE]
        places.fill(0)
        step = np.uint64(len(edges) >> 1)
        while step:
            probed = edges[step - np.uint64(1) :]
            for i in range(len(scores)):
                places[i] += step & -np.uint64(probed[places[i]] < scores[i])
            step >>= np.uint64(1)
        for i in range(len(scores)):
            code = 2 * np.int64(places[i]) + (edges[places[i]] == scores[i]) if single_valued else np.int64(places[i])
            tile[i, np.uint64(s % TILE)] = code if scores[i] == scores[i] else bins


@kernel
def sparse_edge_codes(columns: tuple[np.ndarray, ...], maps: np.ndarray, bins: int, out: np.ndarray) -> None:
    """Do the same for the columns of a CSC matrix, with single-valued bins. The code of zero is found only once."""
    starts, rows, values = columns
    for s in range(len(starts) - 1):
        out[s // TILE, 0, s % TILE] = _single_valued_code(0.0, maps[s], bins)
    for tile in out:
        for r in range(1, len(tile)):
            for s in range(tile.shape[1]):
                tile[r, s] = tile[0, s]
    for s in range(len(starts) - 1):
        for k in range(starts[s], starts[s + 1]):
            out[s // TILE, rows[k], s % TILE] = _single_valued_code(values[k], maps[s], bins)


@leaf
def _single_valued_code(value: float, edges: np.ndarray, bins: int) -> int:
    place, step = 0, len(edges) >> 1
    while step:
        place += step * (edges[place + step - 1] < value)
        step >>= 1
    return 2 * place + int(edges[place] == value) if value == value else bins
