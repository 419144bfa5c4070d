"""The rows that a search works on: the first of one seeded, uniform draw over all row positions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from dask.sizeof import sizeof

from dlmdist.data.blocks import Block
from dlmdist.data.digest import digest_rows
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Held, weigh
from dlmdist.scores.metric import Metric, is_dense

_DENSE_WIDTH, _DENSE_CELLS = 4096, 1 << 25


def _is_small(rows: int, width: int) -> bool:
    """Whether sparse rows are searched faster as dense ones."""
    return width <= _DENSE_WIDTH and rows * width <= _DENSE_CELLS


@dataclass
class Sample:
    block: Block
    """In the order of the draw. Of a precomputed matrix it has only the pool's columns, in that order too."""
    labels: np.ndarray

    @cached_property
    def features(self) -> Any:
        features = self.block.features
        small = _is_small(*features.shape)
        return features.toarray() if small and not is_dense(features) else features

    @cached_property
    def digest(self) -> str:
        total = digest_rows(self.block.features, self.labels, 0)
        return xxhash.xxh3_128_hexdigest(repr((total, self.features.shape, is_dense(self.features))).encode())

    def anchors(self, metric: Metric, places: np.ndarray) -> Any:
        """These rows, as `Metric.between` takes its anchors."""
        return places if metric.precomputed else self.features[places]

    def take(self, places: np.ndarray | slice) -> Sample:
        return Sample(self.block.take(places), self.labels[places])


sizeof.register(Sample, weigh)


def sample_bytes(dataset: Dataset, rows: int, columns: int) -> int:
    """An estimate for a sample of this shape, with the dense copy that a small sparse one gets."""
    nbytes, cells = dataset.table.nbytes, rows * columns
    per_cell = 8 if nbytes is None else nbytes / (dataset.rows * dataset.schema.width)
    return int(cells * per_cell + 8 * cells * (per_cell < 1 and _is_small(rows, cells // rows)) + 32 * rows)


def hold_sample(dataset: Dataset, positions: np.ndarray, classes: np.ndarray, columns: np.ndarray | None) -> Held:
    return dataset.runner.hold(_sample, dataset.hold_rows(positions, columns), classes)


def _sample(block: Block, classes: np.ndarray) -> Sample:
    return Sample(block, block.class_indexes(classes))
