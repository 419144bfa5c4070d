"""The order in which rows are learnt.

Row i's key is the i-th number of a seeded random stream, and rows go in order of key. That is a uniform permutation
that depends on the seed alone; any worker can compute its rows' keys; and a range of keys is a stretch of the order,
so input larger than memory is dealt into buckets of keys on disk and sorted one bucket at a time.
"""

import os
import pickle
import tempfile
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dlmdist.data.blocks import Block, join
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, silent
from dlmdist.online.preparing import targets_of

SPILL_ABOVE_BYTES = 300_000_000
BUCKET_BYTES_ON_DISK = 64_000_000
BUCKET_BYTES_IN_MEMORY = 4_000_000
_MAX_BUCKETS_IN_MEMORY = 256
_MAX_BUCKETS = 65_535

Keyed = tuple[np.ndarray, Block]
"""Rows with their keys. The block's labels are `targets_of` the rows."""


def keys_of(seed: int | None, start: int, rows: int) -> np.ndarray:
    """The keys of consecutive rows. Without a seed they keep the stored order."""
    if seed is None:
        return np.arange(start, start + rows, dtype=np.int64)
    # A stream of its own, because users permute and generate their data with default_rng(seed).
    stream = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(0x6F6E6C69,)))
    return (stream.advance(start).random_raw(rows) >> np.uint64(2)).view(np.int64)


def in_order(
    dataset: Dataset,
    classes: np.ndarray | None,
    seed: int | None,
    *,
    at_once: bool = False,
    workdir: Any = None,
    progress: Progress = silent,
) -> Generator[Keyed, None, None]:
    """All rows, in order of key. Close the iterator to be sure that spilled rows are deleted."""
    stored = _stored(dataset, classes, seed)
    if seed is None:
        yield from stored
        return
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
            for path, piece in zip(paths, _deal((keys, Block(block.features, block.labels)), buckets), strict=True):
                with path.open("ab") as file:
                    pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
        for path in paths:
            with path.open("rb") as file:
                keys, block = _merge([pickle.load(file) for _ in range(rounds)])
            path.unlink()
            yield keys, Block(block.features, block.labels, categories=categories)


def split_head(ordered: Iterator[Keyed], rows: int) -> tuple[Block, Iterator[Keyed]]:
    """The first rows, and an iterator that still gives all rows."""
    taken = [next(ordered)]
    while sum(len(keys) for keys, _ in taken) < rows:
        taken.append(next(ordered))
    head = join([block.take(slice(rows)) for _, block in taken]).take(slice(rows))

    def again() -> Iterator[Keyed]:
        while taken:
            yield taken.pop(0)
        yield from ordered

    return head, again()


def _stored(dataset: Dataset, classes: np.ndarray | None, seed: int | None) -> Iterator[Keyed]:
    start = 0
    for block in dataset.blocks():
        targets = targets_of(block, classes)
        yield keys_of(seed, start, len(block)), Block(block.features, targets, categories=block.categories)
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
    numbers = (((keys >> 30) * buckets) >> 32).astype(np.uint16)
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(numbers, minlength=buckets))[:-1]):
        yield keys[rows], _take(block, rows)


def _merge(pieces: Iterable[Keyed]) -> Keyed:
    keys, block = _joined(pieces)
    order = np.argsort(keys)
    if not np.diff(keys[order]).all():  # equal keys are too rare to pay for the slower, stable sort every time
        order = np.argsort(keys, kind="stable")
    return keys[order], _take(block, order)


def _take(block: Block, rows: np.ndarray) -> Block:
    if not isinstance(block.features, np.ndarray) or block.labels is None:
        return block.take(rows)
    # On narrow rows, take is several times as fast as indexing.
    return Block(block.features.take(rows, axis=0), block.labels[rows], categories=block.categories)
