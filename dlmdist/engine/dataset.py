"""A table on the workers: passes over its blocks, and rows by their global position."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import xxhash
from dask.base import is_dask_collection

from dlmdist.data.blocks import Block, Part, Table, join
from dlmdist.data.source import PART_BYTES
from dlmdist.engine.resources import resources
from dlmdist.engine.runner import Held, Job, Runner
from dlmdist.engine.shards import Shards
from dlmdist.scores.metric import dense_columns

MAX_CLASSES = 1000
_LONG_PART_BYTES = 2 * PART_BYTES
_COPIED_BYTES = 1 << 20
"""Rows are gathered in portions of this size, since NumPy copies each portion twice."""


class Dataset:
    def __init__(self, table: Table, runner: Runner, *, passes: bool = True) -> None:
        """With `passes`, blocks stay in the workers' memory if they are small; otherwise each pass reads them."""
        self.table, self.schema, self.runner = table, table.schema, runner
        self._readers: list[Job] = [(part.read, *part.sources) for part in table.parts]
        self._label_readers: list[Job] = [(part.read_labels, *part.sources) for part in table.parts]
        self._is_lazy = any(is_dask_collection(source) for part in table.parts for source in part.sources)
        self._may_vary = passes and (self._is_lazy or table.may_change)
        self._has_told_unlabelled = False
        self.is_held = passes and (table.in_memory or self._is_small())
        if self.is_held:
            self._held = runner.hold_each(_whole, self._readers)
            self._readers = self._label_readers = [(_alone, held) for held in self._held]

    def _is_small(self) -> bool:
        nbytes, count = self.table.nbytes, len(self._readers)
        if nbytes is None:  # judged by the first, the middle and the last part
            jobs = [_job(_nbytes, (), self._readers[at]) for at in {0, count // 2, count - 1}]
            nbytes = count * max(sum(sizes) for sizes, _ in self.runner.map(_on_blocks, jobs))
        return nbytes <= resources(self.runner).room_for_blocks

    def stream[Result](self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        """`function(block, *arguments)` for each block, in order."""
        jobs = [_job(function, arguments, reader) for reader in self._readers]
        return chain.from_iterable(self._noting_unlabelled(self.runner.stream(_on_blocks, jobs)))

    def _noting_unlabelled[Result](self, parts: Iterable[tuple[list[Result], int]]) -> Iterator[list[Result]]:
        """Each part's results. The first complete pass warns of rows without a label."""
        skipped = 0
        for results, unlabelled in parts:
            skipped += unlabelled
            yield results
        if skipped and not self._has_told_unlabelled:
            rows = "1 row has no label, and is" if skipped == 1 else f"{skipped:,} rows have no label, and are"
            warnings.warn(f"{rows} skipped", UserWarning, stacklevel=2)
        self._has_told_unlabelled = True

    def map[Result](self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """`function(block, start, *arguments)` for each block, where `start` is its first row's position."""
        starts = self.starts.tolist()
        jobs = [_job(function, (starts[i], *arguments), reader) for i, reader in enumerate(self._readers)]
        return list(chain.from_iterable(self.runner.map(_on_placed_blocks, jobs)))

    def map_labels[Result](self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Like `map`, but the blocks' features may be left out."""
        starts = self.starts.tolist()
        jobs = [_job(function, (starts[i], *arguments), reader) for i, reader in enumerate(self._label_readers)]
        return list(chain.from_iterable(self.runner.map(_on_placed_blocks, jobs)))

    def blocks(self) -> Iterator[Block]:
        """All rows, brought to this process in order, a few blocks at a time."""
        pairs = zip(self.table.parts, self._readers, strict=True)
        for is_long, run in groupby(pairs, lambda pair: self._is_long(pair[0])):
            readers = [reader for _, reader in run]
            if is_long:  # a task would return the whole part at once
                yield from (block for read, *sources in readers for block in read(*sources))
            else:
                yield from self.runner.stream(_whole, readers)

    def _is_long(self, part: Part) -> bool:
        """Whether it may be a large row group or compressed file."""
        if self._is_lazy or self.is_held or self.table.in_memory:
            return False
        usual = (self.table.nbytes or 0) / len(self._readers)
        return max(usual, (part.stored_rows or 0) * self.schema.width * 4) > _LONG_PART_BYTES

    def hold_rows(self, positions: np.ndarray, columns: np.ndarray | None = None) -> Held:
        """The block of the rows at these positions, in this order, with the workers."""
        if self.is_held and columns is None and not self.runner.client:  # nothing travels, so one copy will do
            return _gather(positions, *self._held)
        order = np.argsort(positions, kind="stable")
        ascending = positions[order]
        cuts = np.searchsorted(ascending, self.starts)
        wanted = np.flatnonzero(np.diff(cuts)).tolist() or [0]
        jobs = [(ascending[cuts[i] : cuts[i + 1]] - self.starts[i], columns, *self._readers[i]) for i in wanted]
        return self.runner.hold(_gather, np.argsort(order), *self.runner.hold_each(_pick_from_part, jobs))

    def hold_shards(self, count: int, function: Callable[..., Any], *arguments: Any) -> Shards:
        """`function(parts, *arguments)` for each of at most `count` runs of consecutive parts, of about equal rows.

        `parts` holds a `(part_number, start_position, read)` for each part of the run. Nothing is read until `read()`
        is called, which yields the part's blocks. The results stay with the workers.
        """
        starts = self.starts
        middles = (starts[:-1] + starts[1:]) // 2
        shards = np.minimum(middles * count // max(1, self.rows), count - 1)
        jobs = []
        for shard in np.unique(shards):
            numbers = np.flatnonzero(shards == shard).tolist()
            places = tuple((number, int(starts[number]), len(self._readers[number])) for number in numbers)
            jobs.append((function, places, *chain.from_iterable(self._readers[at] for at in numbers), *arguments))
        return Shards(self.runner, _on_shard, jobs)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each part's first position, and then the number of rows."""
        sizes: list[Any] = [part.rows for part in self.table.parts]
        if None in sizes or self._may_vary:
            sizes = [sum(lengths) for lengths in self._survey(len)]
        return np.cumsum([0, *sizes])

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def class_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes, and the rows of each. Refuses a continuous target."""
        parts = self._survey(_count_labels)
        self.starts = np.cumsum([0, *(sum(counts.sum() for _, counts in part) for part in parts)])  # saves a pass
        if self.rows == 0:
            raise ValueError("the table has no rows with a label")
        found, counts = zip(*(survey for part in parts for survey in part if len(survey[0])), strict=True)
        classes, inverse = np.unique(np.concatenate(found), return_inverse=True)
        _check_classes(classes)
        return classes, np.bincount(inverse, np.concatenate(counts)).astype(np.int64)

    def _survey[Result](self, function: Callable[[Block], Result]) -> list[list[Result]]:
        """`function` of each part's blocks, whose features may be left out.

        A certificate tells counted rows from others by their positions, and a Dask join or shuffle may put them in
        another order each time. A zarr array may be written to. So the first pass over these takes fingerprints, which
        later ones must match. Files need none: each read checks their sizes and dates.
        """
        if not self._may_vary:
            jobs = [_job(function, (), reader) for reader in self._label_readers]
            return list(self._noting_unlabelled(self.runner.map(_on_blocks, jobs)))
        jobs = [_job(_with_fingerprint, (function,), reader) for reader in self._readers]
        parts = list(self._noting_unlabelled(self.runner.map(_on_blocks, jobs)))
        self._readers = self._label_readers = [
            (_unchanged, np.array([mark for mark, _ in part], np.uint64), *reader)
            for part, reader in zip(parts, self._readers, strict=True)
        ]
        self._may_vary = False
        return [[result for _, result in part] for part in parts]


def _job(function: Callable[..., Any], arguments: Job, reader: Job) -> Job:
    # Flat, because Dask finds held values and delayed objects only at the top of a job.
    return (function, len(arguments), *arguments, *reader)


def _on_blocks[Result](function: Callable[..., Result], count: int, *rest: Any) -> tuple[list[Result], int]:
    """The results, and how many rows were skipped for want of a label."""
    results, unlabelled = [], 0
    for block in rest[count](*rest[count + 1 :]):
        results.append(function(block, *rest[:count]))
        unlabelled += block.unlabelled
    return results, unlabelled


def _on_placed_blocks[Result](function: Callable[..., Result], count: int, *rest: Any) -> list[Result]:
    start, results = rest[0], []
    for block in rest[count](*rest[count + 1 :]):
        results.append(function(block, start, *rest[1:count]))
        start += len(block)
    return results


def _on_shard[Result](function: Callable[..., Result], places: tuple[tuple[int, int, int], ...], *rest: Any) -> Result:
    items = iter(rest)
    parts = [(number, start, partial(next(items), *islice(items, length - 1))) for number, start, length in places]
    return function(parts, *items)


def _whole(read: Callable[..., Iterator[Block]], *sources: Any) -> Block:
    return join(list(read(*sources)))


def _alone(block: Block) -> Iterator[Block]:
    yield block


def _nbytes(block: Block) -> int:
    return int(block.features.size * block.features.dtype.itemsize)


def _fingerprint(block: Block) -> int:
    rows, names = block.features, None if block.label_names is None else block.label_names.tolist()
    values = [rows] if isinstance(rows, np.ndarray) else [rows.data, rows.indices, rows.indptr]
    digest = xxhash.xxh3_64(repr((len(block), names)).encode())
    for array in (*values, block.labels, block.groups, block.weights):
        digest.update(b"" if array is None else np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.intdigest()


def _with_fingerprint[Result](block: Block, function: Callable[[Block], Result]) -> tuple[int, Result]:
    return _fingerprint(block), function(block)


def _unchanged(fingerprints: np.ndarray, read: Callable[..., Iterator[Block]], *sources: Any) -> Iterator[Block]:
    for block, fingerprint in zip(read(*sources), fingerprints.tolist(), strict=True):
        if _fingerprint(block) != fingerprint:
            raise ValueError(
                "the rows, or their order, changed between two passes, so no certificate would hold. A Dask collection "
                "may do so after a merge or a shuffle; call persist() on it, or write it to Parquet"
            )
        yield block


def _pick_from_part(
    rows: np.ndarray, columns: np.ndarray | None, read: Callable[..., Iterator[Block]], *sources: Any
) -> Block:
    """`rows` are ascending."""
    start, picked = 0, []
    for block in read(*sources):
        first, last = np.searchsorted(rows, [start, start + len(block)])
        picked.append(_pick(block, rows[first:last] - start, columns))
        start += len(block)
        if last == len(rows):
            break
    return join(picked)


def _pick(block: Block, rows: np.ndarray, columns: np.ndarray | None = None) -> Block:
    if columns is not None:
        block = replace(block, features=np.ascontiguousarray(dense_columns(block.features, columns)))
    return block if len(rows) == len(block) and np.array_equal(rows, np.arange(len(block))) else block.take(rows)


def _gather(rows: np.ndarray, *blocks: Block) -> Block:
    """`join(blocks).take(rows)`, with only one copy of dense features."""
    first = blocks[0].features
    if len(blocks) == 1:
        return _pick(blocks[0], rows)
    starts, order = np.cumsum([0, *map(len, blocks)]), np.argsort(rows)
    places = np.split(order, np.searchsorted(rows[order], starts[1:-1]))
    shares = list(zip(blocks, starts[:-1], places, strict=True))
    if not isinstance(first, np.ndarray):
        return join([_pick(block, rows[own] - start) for block, start, own in shares]).take(np.argsort(order))
    features, others = np.empty((len(rows), first.shape[1]), first.dtype), []
    for block, start, own in shares:
        for portion in np.array_split(own, len(own) * features[:1].nbytes // _COPIED_BYTES + 1):
            features[portion] = block.features.take(rows[portion] - start, axis=0)
        others.append(replace(block, features=block.features[:, :0]).take(rows[own] - start))
    return replace(join(others).take(np.argsort(order)), features=features)


def _count_labels(block: Block) -> tuple[np.ndarray, np.ndarray]:
    found, inverse = block.distinct_labels()
    _check_classes(found)
    return found, np.bincount(inverse, minlength=len(found))


def _check_classes(classes: np.ndarray) -> None:
    if classes.dtype.kind == "f" and (fractions := classes[classes != np.floor(classes)]).size:
        raise ValueError(
            f"Unknown label type: the labels are continuous (one is {fractions[0]}), and a classifier needs classes"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"the labels have more than {MAX_CLASSES} classes; is the target continuous, or a row name?")
