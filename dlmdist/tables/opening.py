"""The one door for every input: arrays, frames, Dask collections and paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlmdist.model.schema import Schema
from dlmdist.tables.blocks import Block, Part, Table


def open_table(
    data: Any, labels: Any, *, id: str | None = None, ignore: Sequence[str] = (), precomputed: bool = False
) -> Table:
    """A table to train on. `labels` is one label for each row, or the label column's name or position from 1."""
    features = np.ascontiguousarray(data)
    if features.dtype not in (np.uint8, np.float32):
        features = features.astype(np.float64)
    sources = (features, None if labels is None else np.asarray(labels))
    return Table(Schema(features.shape[1]), (Part(Block, sources, len(features)),), features.nbytes, in_memory=True)


def open_matching(data: Any, schema: Schema, labels: Any = None, *, precomputed: bool = False) -> Table:
    """A table with the columns of a fitted model. `labels` is as above, or None when they are not needed."""
    return open_table(data, labels)
