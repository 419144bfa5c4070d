"""Hashes of whole rows that do not depend on the container, the number type or dense or sparse storage.

Values are rounded to float32 first, so that a table and its float32 copy hash alike.
"""

from typing import Any

import numpy as np

from dlmdist.data.blocks import Block, mix
from dlmdist.data.digest import keyed_sums
from dlmdist.data.schema import category_code
from dlmdist.scores.compiled import kernel


def hash_features(features: Any) -> np.ndarray:
    """A uint64 for each row, which tells rows apart but is not scrambled. It is 0 for a row of zeros."""
    return keyed_sums(features, _weighted_sums)


def hash_rows(block: Block) -> np.ndarray:
    """A uint64 for each row's features and label. It is 0 where the features are all zero."""
    features = hash_features(block.features)
    blank = features == 0
    features += label_numbers(block).view(np.uint32)
    features[blank] = 0
    return mix(features)


def label_numbers(block: Block) -> np.ndarray:
    """Each row's label as a float32. Text stands as its category code."""
    assert block.labels is not None
    if block.label_names is None and block.labels.dtype.kind in "biuf":
        numbers = block.labels
    else:
        found, inverse = block.distinct_labels()
        numbers = np.array([category_code(each) if isinstance(each, str) else each for each in found.tolist()])[inverse]
    with np.errstate(over="ignore"):
        return np.asarray(numbers.astype(np.float32) + np.float32(0))


@kernel
def _weighted_sums(features: np.ndarray, keys: np.ndarray) -> np.ndarray:
    totals = np.empty(len(features), np.uint64)
    for r in range(len(features)):
        total = np.uint64(0)
        for j in range(len(keys)):
            value = np.float32(features[r, j]) + np.float32(0)  # one pattern for both zeros, and below for all NaNs
            word = np.uint64(np.float32(value if value == value else np.float32(np.inf)).view(np.uint32))
            total += (word ^ (word >> np.uint64(19))) * keys[j]  # whole numbers have only zeros in their low bits
        totals[r] = total
    return totals
