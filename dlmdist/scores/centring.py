"""The first step of every fast Euclidean product: rows that are scaled, centred and rounded to float32."""

import numpy as np

from dlmdist.scores.compiled import kernel


@kernel
def centre_rows(
    features: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    centre: np.ndarray,
    shrink: float,
    out: np.ndarray,
) -> None:
    """Write `(features[rows][:, columns] * factors - centre) * shrink` to `out`, with 0 where a factor is 0.

    Each value is scaled as in the exact sums, and rounded to float32 only once it is centred.
    """
    if len(columns) == features.shape[1]:
        for r in range(len(rows)):
            row = np.uint64(rows[r])
            for j in range(len(columns)):
                value = (features[row, j] * factors[j] - centre[j]) * shrink
                out[r, j] = value if factors[j] != 0 else 0.0
    else:
        for r in range(len(rows)):
            row = np.uint64(rows[r])
            for j in range(len(columns)):
                out[r, j] = (features[row, columns[j]] * factors[j] - centre[j]) * shrink
