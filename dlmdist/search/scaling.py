"""Column scales, as the decoder reads them from the message and the reference rows."""

from typing import Any

import numpy as np

from dlmdist.bounds.code import COLUMN_WEIGHTS, UNSCALED, WEIGHTED, Codebook, Scaling
from dlmdist.scoring.metric import is_dense


def column_scales(scaling: Scaling, book: Codebook, reference: Any) -> np.ndarray | None:
    """What each column is multiplied by. `reference` holds the features of the reference rows, and no others."""
    if scaling.mode == UNSCALED:
        return None
    deviations, ranges = spreads(reference)
    # The range keeps a rare flag from outweighing the other columns. A column that did not vary is left out.
    units = np.maximum(deviations, ranges / 4)
    units[list(book.categorical)] = 1.0
    scales = np.divide(1.0, units, out=np.zeros_like(units), where=units > 1e-300)
    if scaling.mode == WEIGHTED:
        scales *= np.array(COLUMN_WEIGHTS)[list(scaling.weights)]
    # Two digits are easy to read, and the same on every machine.
    return np.array([float(f"{scale:.1e}") for scale in scales.tolist()])


def spreads(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's standard deviation and range, missing values aside."""
    step = max(1, (1 << 22) // max(1, features.shape[0]))
    columns = features if is_dense(features) else features.tocsc()
    deviations, ranges = np.zeros((2, features.shape[1]))
    used = np.arange(features.shape[1]) if is_dense(features) else np.flatnonzero(np.diff(columns.indptr))
    for start in range(0, len(used), step):
        chosen = used[start : start + step]
        values = np.ascontiguousarray(
            columns[:, chosen] if is_dense(features) else columns[:, chosen].toarray(), np.float64
        )
        values -= np.fmin.reduce(values, axis=0)
        present = ~np.isnan(values)
        values[~present] = 0
        counts = np.maximum(present.sum(axis=0), 1)
        ranges[chosen] = values.max(axis=0)
        values -= values.sum(axis=0) / counts
        deviations[chosen] = np.sqrt(np.square(values * present).sum(axis=0) / counts)
    return deviations, ranges
