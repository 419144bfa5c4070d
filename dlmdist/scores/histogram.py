"""The histogram kernel of both searches: per-row weights, summed by the one-byte code of each score."""

import numpy as np

from dlmdist.scores.compiled import kernel


@kernel
def add_histograms(codes: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Adds `weights[i]` to `out[code, s]`, for the code of row `rows[i]` under each score s.

    `codes` is one tile of a score matrix, as rows by scores, and `out` is codes by scores. Both are C-ordered.
    """
    width = np.uint64(codes.shape[1])
    totals = out.ravel()
    for i in range(len(rows)):
        line, weight = codes[np.uint64(rows[i])], weights[i]
        for s in range(width):
            totals[np.uint64(line[s]) * width + np.uint64(s)] += weight
