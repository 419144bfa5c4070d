"""One pass of a fitted model over a table."""

from collections.abc import Callable, Iterator
from typing import Any

from dlmdist.data.blocks import Block, Table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner

_FEWEST_ROWS = 8192


def each_block[Result](table: Table, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
    """`function(block, *arguments)` for each block, in order, computed where the rows are."""
    runner = Runner(local=table.in_memory)  # predicting a row costs less than sending it to a worker
    dataset = Dataset(table, runner, passes=False)
    shares = runner.threads // len(table.parts)
    if not table.in_memory or shares < 2:
        return dataset.stream(function, *arguments)
    pieces = [piece for pieces in dataset.stream(_split, shares) for piece in pieces]
    return runner.stream(function, [(piece, *arguments) for piece in pieces])


def _split(block: Block, shares: int) -> list[Block]:
    """So that every core has work, however few parts the table has."""
    step = max(_FEWEST_ROWS, -(-len(block) // shares))
    return [block] if len(block) <= step else [block.take(slice(at, at + step)) for at in range(0, len(block), step)]
