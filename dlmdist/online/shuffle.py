"""Brings the rows into the order in which they are learnt.

A range of keys is a stretch of the order, so input larger than memory is dealt into buckets of keys on disk and sorted
one bucket at a time.
"""

import os
import pickle
import tempfile
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dlmdist.data.blocks import Block, join
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, silent
from dlmdist.online.order import KEY_BITS, RowOrder
from dlmdist.online.preparing import with_targets

SPILL_ABOVE_BYTES = 300_000_000  # a larger table that is not in memory already is shuffled on disk
BUCKET_BYTES_ON_DISK = 64_000_000  # one such bucket is in memory at a time
BUCKET_BYTES_IN_MEMORY = 4_000_000  # so that a bucket is sorted within the cache
_MAX_BUCKETS_IN_MEMORY = 256  # each bucket takes a piece of every block
_MAX_BUCKETS = 65_535  # a bucket's number has 16 bits

Keyed = tuple[np.ndarray, Block]
"""Rows with their keys."""


def in_order(
    dataset: Dataset,
    classes: np.ndarray | None,
    order: RowOrder,
    *,
    at_once: bool = False,
    workdir: Any = None,
    progress: Progress = silent,
) -> Generator[Block]:
    """The rows in order of key, as `with_targets` gives them. Closing it deletes any spilled rows."""
    stored = _stored(dataset, classes, order)
    size = dataset.table.nbytes or 8 * dataset.rows * dataset.schema.width
    is_here = dataset.table.in_memory or (dataset.is_held and dataset.runner.client is None)
    if at_once or is_here or size <= SPILL_ABOVE_BYTES:
        buckets = 1 if at_once else min(1 + size // BUCKET_BYTES_IN_MEMORY, _MAX_BUCKETS_IN_MEMORY)
        dealt = [_deal(keyed, buckets) for keyed in stored]
        for _ in range(buckets):
            yield _merge([next(pieces) for pieces in dealt])
        return
    buckets = min(1 + size // BUCKET_BYTES_ON_DISK, _MAX_BUCKETS)
    if workdir is not None:
        os.makedirs(workdir, exist_ok=True)
    # Only its owner can enter the folder, so the pickles that come back are those written here.
    with tempfile.TemporaryDirectory(prefix="dlmdist-shuffle-", dir=workdir) as folder:
        paths = [Path(folder, str(bucket)) for bucket in range(buckets)]
        categories: dict[float, str] = {}
        rounds = done = 0
        for keys, block in _gathered(stored, dataset.rows // buckets):
            progress("Shuffling", done, dataset.rows)
            rounds, done = rounds + 1, done + len(keys)
            categories.update(block.categories)
            for path, piece in zip(paths, _deal((keys, replace(block, categories={})), buckets), strict=True):
                with path.open("ab") as file:
                    pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
        for path in paths:
            with path.open("rb") as file:
                block = _merge([pickle.load(file) for _ in range(rounds)])
            path.unlink()
            yield replace(block, categories=categories)


def split_head(ordered: Iterator[Block], rows: int) -> tuple[Block, Iterator[Block]]:
    """The first rows, and an iterator that still gives all rows."""
    taken = [next(ordered)]
    while sum(map(len, taken)) < rows:
        taken.append(next(ordered))
    return join([block.take(slice(rows)) for block in taken]).take(slice(rows)), chain(iter(taken), ordered)


def _stored(dataset: Dataset, classes: np.ndarray | None, order: RowOrder) -> Iterator[Keyed]:
    start = 0
    for block in dataset.blocks():
        keys = order.keys(start, len(block))
        rows = with_targets(block, classes, order.weights(start, len(block)))
        yield (keys, rows) if order.rows == dataset.rows else (keys[keys >= 0], rows.take(np.flatnonzero(keys >= 0)))
        start += len(block)


def _gathered(stored: Iterable[Keyed], rows: int) -> Iterator[Keyed]:
    """Joins short blocks up to about this many rows, since dealing a block opens every bucket's file."""
    pending: list[Keyed] = []
    for keyed in stored:
        if pending and sum(len(keys) for keys, _ in pending) + len(keyed[0]) > rows:
            yield _joined(pending)
            pending = []
        pending.append(keyed)
    yield _joined(pending)


def _joined(pieces: Iterable[Keyed]) -> Keyed:
    keys, blocks = zip(*pieces, strict=True)
    return np.concatenate(keys), join(blocks)


def _deal(keyed: Keyed, buckets: int) -> Iterator[Keyed]:
    """The rows of each bucket in turn."""
    keys, block = keyed
    numbers = (((keys >> KEY_BITS - 32) * buckets) >> 32).astype(np.uint16)
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(numbers, minlength=buckets))[:-1]):
        yield keys[rows], _take(block, rows)


def _merge(pieces: Iterable[Keyed]) -> Block:
    keys, block = _joined(pieces)
    order = np.argsort(keys)
    if not np.diff(keys[order]).all():  # equal keys are too rare to pay for the slower, stable sort every time
        order = np.argsort(keys, kind="stable")
    return _take(block, order)


def _take(block: Block, rows: np.ndarray) -> Block:
    """On narrow rows, NumPy's take is several times as fast as indexing."""
    if not isinstance(block.features, np.ndarray) or block.labels is None:
        return block.take(rows)
    weights = None if block.weights is None else block.weights[rows]
    return Block(block.features.take(rows, axis=0), block.labels[rows], categories=block.categories, weights=weights)
