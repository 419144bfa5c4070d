"""A table on the workers: passes over its blocks, and rows by their global position."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dlmdist.engine.resources import resources
from dlmdist.engine.runner import Held, Job, Result, Runner
from dlmdist.scoring.metric import dense_columns
from dlmdist.tables.blocks import Block, Table, join

MAX_CLASSES = 1000
_KEPT_SHARE = 0.2
_MAX_KEPT_BYTES_PER_WORKER = 300_000_000


class Dataset:
    def __init__(self, table: Table, runner: Runner, *, passes: bool = True) -> None:
        """With `passes`, blocks stay in the workers' memory if they are small; otherwise each pass reads them."""
        self.table, self.schema, self.runner = table, table.schema, runner
        self._readers: list[Job] = [(part.read, *part.sources) for part in table.parts]
        if passes and (table.in_memory or self._is_small()):
            self._readers = [(_same, block) for block in runner.hold_each(_read, self._readers)]

    def _is_small(self) -> bool:
        have = resources(self.runner)
        room = have.workers * min(_KEPT_SHARE * have.memory, _MAX_KEPT_BYTES_PER_WORKER)
        return self.table.nbytes is not None and self.table.nbytes <= room

    def stream(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        """`function(block, *arguments)` for each block, in order."""
        return self.runner.stream(_on_block, [_job(function, arguments, reader) for reader in self._readers])

    def map(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """`function(block, start, *arguments)` for each block, where `start` is its first row's position."""
        starts = self.starts.tolist()
        jobs = [_job(function, (starts[i], *arguments), reader) for i, reader in enumerate(self._readers)]
        return self.runner.map(_on_block, jobs)

    def hold_rows(self, positions: np.ndarray, columns: np.ndarray | None = None) -> Held:
        """The block of the rows at these positions, in this order, with the workers."""
        order = np.argsort(positions, kind="stable")
        ascending = positions[order]
        cuts = np.searchsorted(ascending, self.starts)
        wanted = np.flatnonzero(np.diff(cuts)).tolist() or [0]
        jobs = [
            _job(_pick, (ascending[cuts[i] : cuts[i + 1]] - self.starts[i], columns), self._readers[i]) for i in wanted
        ]
        return self.runner.hold(_arrange, order, *self.runner.hold_each(_on_block, jobs))

    def take(self, positions: np.ndarray) -> Block:
        block: Block = self.runner.fetch([self.hold_rows(positions)])[0]
        return block

    @cached_property
    def starts(self) -> np.ndarray:
        """Each block's first position, and then the number of rows."""
        sizes = [part.rows for part in self.table.parts]
        return np.cumsum([0, *(self.stream(len) if None in sizes else sizes)])

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def class_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes, and the rows of each. Refuses a continuous target."""
        surveys = self.runner.map(_on_block, [_job(_count_labels, (), reader) for reader in self._readers])
        self.__dict__["starts"] = np.cumsum([0, *(counts.sum() for _, counts in surveys)])  # saves a pass
        if self.rows == 0:
            raise ValueError("the table has no rows")
        classes, inverse = np.unique(np.concatenate([found for found, _ in surveys if len(found)]), return_inverse=True)
        _check_classes(classes)
        return classes, np.bincount(inverse, np.concatenate([counts for _, counts in surveys])).astype(np.int64)


def _job(function: Callable[..., Any], arguments: Job, reader: Job) -> Job:
    # Flat, because Dask finds held values and delayed objects only at the top of a job.
    return (function, len(arguments), *arguments, *reader)


def _on_block(function: Callable[..., Result], count: int, *rest: Any) -> Result:
    return function(_read(*rest[count:]), *rest[:count])


def _read(read: Callable[..., Block], *sources: Any) -> Block:
    return read(*sources)


def _same(block: Block) -> Block:
    return block


def _pick(block: Block, rows: np.ndarray, columns: np.ndarray | None = None) -> Block:
    if columns is not None:
        block = replace(block, features=np.ascontiguousarray(dense_columns(block.features, columns)))
    return block if np.array_equal(rows, np.arange(len(block))) else block.take(rows)


def _arrange(order: np.ndarray, *pieces: Block) -> Block:
    return _pick(join(pieces), np.argsort(order))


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
