"""The weights of the rows that a search may read, and samples that favour the rare among them."""

import math
from dataclasses import dataclass

import numpy as np

from dlmdist.certificate.draw import random_stream
from dlmdist.certificate.options import Options
from dlmdist.certificate.setup import Setup
from dlmdist.certificate.split import among
from dlmdist.data.blocks import Block, mix

_ADDED_ROWS = 5
"""Balanced weights add this many rows to each class. Otherwise a class's one row would weigh as much as all the rows of
the largest class, and the list might give up that class for it."""
_WEIGHT_GRID = 1024
"""Weights are multiples of 1 / this, so that their sums are exact and do not depend on how the rows are sharded."""


@dataclass(frozen=True)
class RowWeighting:
    class_rows: tuple[int, ...]
    class_weights: tuple[float, ...]
    scale: float
    """A power of two that brings the mean weight near 1."""

    @classmethod
    def of(cls, options: Options, class_rows: np.ndarray, class_totals: np.ndarray) -> RowWeighting:
        """From the number of rows of each class, and the sum of their sample weights."""
        if not class_totals.any():
            raise ValueError("the sample weights of all the rows that the search may read are zero")
        weights = np.array(options.class_weights)
        if options.balanced:
            weights = class_rows.sum() / (np.count_nonzero(class_rows) * (class_rows + _ADDED_ROWS))
        mean = float(weights @ class_totals) / class_rows.sum() or 1.0
        if not 1e-300 < mean < 1e300:
            raise ValueError(f"the weights average {mean:.3g}; rescale them")
        return cls(tuple(class_rows.tolist()), tuple(weights.tolist()), 2.0 ** -round(math.log2(mean)))

    @classmethod
    def on_rows(cls, options: Options, labels: np.ndarray, sample_weights: np.ndarray | None) -> RowWeighting:
        classes = len(options.class_weights)
        return cls.of(options, np.bincount(labels, None, classes), np.bincount(labels, sample_weights, classes))

    def weights(self, labels: np.ndarray, sample_weights: np.ndarray | None) -> np.ndarray:
        by_class = np.array(self.class_weights) * self.scale
        if sample_weights is None:
            return on_grid(by_class).take(labels)
        return on_grid(by_class.take(labels) * sample_weights)


def on_grid(weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(np.rint(weights * _WEIGHT_GRID), weights > 0) / _WEIGHT_GRID)


def count_classes(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows that are not held out: how many each class has, and the sum of their sample weights."""
    rows, totals = np.sum(setup.dataset.map_labels(_count, setup.classes, setup.split.held_out), axis=0)
    return rows.astype(np.int64), totals


def stratified_rows(setup: Setup, class_rows: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a sample in which a rare class has more than its share, and how many rows each stands for."""
    strides = sampling_strides(np.array(class_rows), setup.book.sample)
    key = sampling_key(setup.options.seed, "first")
    found = setup.dataset.map_labels(_pick, setup.classes, setup.split.held_out, strides, key)
    positions, multiplicities = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(row_hashes(positions, sampling_key(setup.options.seed, "order")))
    return positions[order], multiplicities[order].astype(np.float64)


def sampling_strides(counts: np.ndarray, size: int) -> np.ndarray:
    """For strata with these numbers of rows, one row in how many of each to take, for a sample of about `size`.

    A stratum's share grows with the root of its rows, and a small one is taken whole.
    """
    low, high = 0.0, float(size)
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if np.minimum(counts, middle * np.sqrt(counts)).sum() < size else (low, middle)
    return np.asarray(np.maximum(1, np.ceil(np.sqrt(counts) / high - 1e-6)).astype(np.uint64))


def sampling_key(seed: int, purpose: str) -> np.uint64:
    return np.uint64(random_stream(seed, f"{purpose} sample").random_raw())


def row_hashes(positions: np.ndarray, key: np.uint64) -> np.ndarray:
    """Random bits for each position, which are the same however the rows are chunked."""
    return mix(mix(positions.astype(np.uint64) + key))


def is_picked(positions: np.ndarray, key: np.uint64, strides: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return np.asarray(row_hashes(positions, key) <= (np.uint64(2**64 - 1) // strides).take(strata))


def _count(block: Block, start: int, classes: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    readable = ~among(held_out, start, len(block))
    labels, weights = block.class_indexes(classes)[readable], None if block.weights is None else block.weights[readable]
    return np.array([np.bincount(labels, each, max(2, len(classes))) for each in (None, weights)], np.float64)


def _pick(
    block: Block, start: int, classes: np.ndarray, held_out: np.ndarray, strides: np.ndarray, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    labels, positions = block.class_indexes(classes), np.arange(start, start + len(block))
    picked = is_picked(positions, key, strides, labels) & ~among(held_out, start, len(block))
    return positions[picked], strides[labels[picked]]
