"""One pass of a fitted model over a table."""

from collections.abc import Callable, Iterator
from typing import Any

from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Result, Runner
from dlmdist.tables.blocks import Table


def each_block(table: Table, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
    """`function(block, *arguments)` for each block, in order, computed where the rows are."""
    runner = Runner()
    if table.in_memory:
        runner.client = None  # predicting a row costs less than sending it to a worker
    return Dataset(table, runner, passes=False).stream(function, *arguments)
