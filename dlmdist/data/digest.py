"""A checksum of rows that adds across blocks, and is the same for any number type and for dense or sparse storage."""

from typing import Any

import numpy as np

from dlmdist.data.blocks import mix
from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import is_dense

DIGEST_MODULUS = 1 << 64


def digest_rows(features: Any, labels: np.ndarray, start: int) -> int:
    """`start` is the first row's position."""
    rows, width = features.shape
    keys = mix(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    if is_dense(features):
        per_row = _row_sums(features, keys)
    else:
        cells = _row_sums(features.data[:, None], np.ones(1, np.uint64)) * keys[features.indices]
        per_row = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[features.indptr])
    places = mix(np.arange(start + 1, start + rows + 1, dtype=np.uint64))
    return int(mix(mix(per_row + places) + labels.astype(np.uint64)).sum(dtype=np.uint64))


@kernel
def _row_sums(features: np.ndarray, keys: np.ndarray) -> np.ndarray:
    totals, values = np.empty(len(features), np.uint64), np.empty(len(keys))
    bits = values.view(np.uint64)
    for r in range(len(features)):
        row = features[r]
        for j in range(len(keys)):
            values[j] = row[j] + 0.0 if row[j] == row[j] else np.inf  # one pattern for both zeros, and for all NaNs
        total = np.uint64(0)
        for j in range(len(keys)):
            total += (bits[j] ^ (bits[j] >> np.uint64(32))) * keys[j]
        totals[r] = total
    return totals
