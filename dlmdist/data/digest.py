"""A checksum of rows that adds across blocks, and is the same for any number type and for dense or sparse storage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dlmdist.data.blocks import mix
from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import is_dense, read_only

DIGEST_MODULUS = 1 << 64


def digest_rows(features: Any, labels: np.ndarray, start: int) -> int:
    """`start` is the first row's position."""
    places = mix(np.arange(start + 1, start + len(labels) + 1, dtype=np.uint64))
    return int(mix(mix(keyed_sums(features, _row_sums) + places) + labels.astype(np.uint64)).sum(dtype=np.uint64))


def keyed_sums(features: Any, dense_sums: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """For each row, the sum of a word for each value times a key for its column, modulo 2^64.

    `dense_sums(features, keys)` does that for dense rows, and must give a zero the word 0.
    """
    keys = mix(np.arange(1, features.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    if is_dense(features):
        return dense_sums(read_only(np.ascontiguousarray(features)), keys)
    words = dense_sums(read_only(features.data[:, None]), np.ones(1, np.uint64))
    return np.asarray(type(features)((words, features.indices, features.indptr), features.shape) @ keys)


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
