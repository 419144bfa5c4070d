"""The histogram kernel of both searches: per-row weights, summed by the one-byte code of each score."""

import numpy as np

from dlmdist.scores.compiled import kernel

TILE = 64
"""The most scores in a tile. Their codes for one row fill a cache line."""
NO_CODE = 255
"""No score has this code. It marks codes that are not computed yet."""
_BATCH = 32
"""The rows of a full tile that are fetched before any is added, so that their cache misses overlap."""


@kernel
def add_histograms(
    codes: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray, only: np.ndarray | None = None
) -> None:
    """Add `weights[i]` to `out[code, s]`, for the code of row `rows[i]` under each score s, in the order of `rows`.

    `codes` is one tile of a score matrix, as rows by scores, and `out` is codes by scores. Both are C-ordered.
    If `only` lists some of the tile's scores, the histograms of the others may be left as they are.
    """
    width, totals = np.uint64(codes.shape[1]), out.ravel()
    if width != TILE:
        for i in range(len(rows)):
            own, weight = codes[np.uint64(rows[i])], weights[i]
            for score in range(width):
                totals[np.uint64(own[score]) * width + np.uint64(score)] += weight
        return
    batch = np.empty((_BATCH, TILE), np.uint8)
    words, batch_words = codes.view(np.uint64), batch.view(np.uint64)
    for start in range(0, len(rows), _BATCH):
        size = min(_BATCH, len(rows) - start)
        for i in range(size):
            for w in range(TILE // 8):
                batch_words[i, w] = words[np.uint64(rows[start + i]), w]
        for i in range(size):
            weight = weights[start + i]
            if only is not None and 4 * len(only) <= 3 * TILE:  # beyond that, the unrolled loop over all is quicker
                for k in range(len(only)):
                    s = np.uint64(only[k])
                    totals[np.uint64(batch[i, s]) * np.uint64(TILE) + s] += weight
            else:
                for k in range(TILE):
                    totals[np.uint64(batch[i, k]) * np.uint64(TILE) + np.uint64(k)] += weight
