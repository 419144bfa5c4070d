"""Columns by which a table is sorted. Where the classes come in runs, such a column may be a cause or only a clock."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dlmdist.data.blocks import Block, Table, join, mix
from dlmdist.data.column_types import FEW_ROWS, is_sorted
from dlmdist.data.source import columns_of, compute_each

_PARTS = 8
"""So many parts, from across the table, are read."""


def sorted_with_runs(table: Table, features: list[int]) -> dict[int, float]:
    """Those of the features by which the table is sorted, with their least values, if its classes come in runs."""
    parts = [table.parts[at] for at in np.unique(np.linspace(0, len(table.parts) - 1, _PARTS).astype(int))]
    rows = join(compute_each(_narrow, [(features, part.read, *part.sources) for part in parts]))
    found, classes = rows.distinct_labels()
    if found.dtype.kind in "iuf" and len(found) > FEW_ROWS:  # a quantity
        classes = classes > np.median(classes)
    scrambled, least = mix(np.arange(1, len(rows) + 1, dtype=np.uint64)), {}
    for feature, values in zip(features, rows.features.T, strict=True):
        # Rows with equal values are shuffled: if they are sorted by class, that says nothing of the column.
        if is_sorted(values[~np.isnan(values)]) and _come_in_runs(classes[np.lexsort((scrambled, values))]):
            least[feature] = np.nanmin(values)
    return least


def _narrow(features: list[int], read: Callable[..., Iterator[Block]], *sources: Any) -> Block:
    return join(
        [replace(each, features=np.array(columns_of(each.features, features), float).T) for each in read(*sources)]
    )


def _come_in_runs(classes: np.ndarray) -> bool:
    """Whether the class changes from row to row far less often than in a shuffled table."""
    chance = 1 - np.square(np.bincount(classes) / len(classes)).sum()
    changes, expected = np.count_nonzero(np.diff(classes)), chance * len(classes)
    return bool(expected - changes > max(0.2 * expected, 3.5 * np.sqrt(expected * min(chance, 1 - chance))))
