"""Linear ridge in a few steps, without moving any row.

Ridge's weights depend on which rows have been learnt, and not on their order. So the random order is cut into steps,
one pass over the rows as they are stored sums the Gram matrix of each step, and the weights after each step follow.
A second pass measures the losses. A row's on-line loss is that of the weights before its step.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from dlmdist.data.blocks import Block, join
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner
from dlmdist.online import ridge_kernels as kernels
from dlmdist.online.features import slices
from dlmdist.online.order import KEY_BITS, RowOrder
from dlmdist.online.preparing import with_targets
from dlmdist.online.runs import HISTORY_POINTS, LearnerRun, LearningTask, best_checkpoint
from dlmdist.scores.metric import is_dense, read_only

_STEP_COUNTS = (HISTORY_POINTS, 20, 10)  # equal steps besides the checkpoints: the most that cost little
_FREE_SOLVING = 10_000_000  # steps times the cubed width may reach this, or else a share of the work of summing:
_SOLVING_SHARE = 1 / 16
_MOST_SUMS = 1 << 23  # steps times the squared width
_COLUMNS_PER_THREAD = 32  # a thread pays for itself only with so many columns to multiply
_CLIPPING_MATTERS = 0.95  # if clipping brings a bound below this share, unclipped losses are a poor guide to the best


class _Steps:
    """Which step each row belongs to, and the rows as the kernels take them."""

    def __init__(self, task: LearningTask, order: RowOrder) -> None:
        self.task, self.order, width = task, order, task.encoder.width
        work = max(_FREE_SOLVING / width**3, _SOLVING_SHARE * order.rows / width)
        count = next((count for count in _STEP_COUNTS if count <= min(work, _MOST_SUMS / width**2)), 1)
        stops = {order.set_aside, *order.checkpoints, *(order.rows * step // count for step in range(count))} - {0}
        self.stops = [*sorted(stops), order.rows]
        self._end_keys = np.append(order.keys_after(self.stops[:-1]), 1 << KEY_BITS)
        self._lookup = np.searchsorted(self._end_keys, np.arange(0, 1 << KEY_BITS, 1 << kernels.LOOKUP_SHIFT), "right")

    def tiles(self, block: Block, start: int) -> Iterator[tuple[slice, kernels.Rows]]:
        encoder, features = self.task.encoder, block.features
        steps = kernels.steps_of(self.order.keys(start, len(block)), self._lookup, self._end_keys)
        targets = self.task.targets(block.labels) - self.task.offset
        if is_dense(features) and not encoder.encoding.categories:  # the kernels standardise these as they go
            yield (
                slice(None),
                (read_only(np.ascontiguousarray(features)), encoder.centres, encoder.scales, targets, steps),
            )
            return
        unchanged = np.zeros(encoder.width), np.ones(encoder.width)
        for rows in slices(len(block), 8 * encoder.tile_rows(features)):
            yield rows, (read_only(encoder(features[rows])), *unchanged, targets[rows], steps[rows])


def first_rows(dataset: Dataset, order: RowOrder) -> Block:
    """The rows that are set aside, as they are stored, without shuffling the others."""
    return join(dataset.map(_rows_below, dataset.runner.hold(tuple, (order, order.keys_after([order.set_aside])))))


def _rows_below(block: Block, start: int, shared: tuple[RowOrder, np.ndarray]) -> Block:
    order, end = shared
    return with_targets(block.take(np.flatnonzero(order.keys(start, len(block)) < end[0])), None)


def learn_in_steps(
    dataset: Dataset, task: LearningTask, order: RowOrder, progress: Progress
) -> tuple[LearnerRun, int] | None:
    """The best run and its best candidate's index, or None if Gram matrices would lose too many digits."""
    steps = _Steps(task, order)
    counts, grams, clipped = _sum_products(dataset, steps, progress)
    runs = [LearnerRun(task, alpha) for alpha in task.settings.grid]
    paths = dict(
        zip(runs, Runner(local=True).map(_solve, [(run, steps.stops, counts, grams) for run in runs]), strict=True)
    )
    if any(path is None for path in paths.values()):
        return None
    progress("Certifying", 0, None)

    def measure(measured: Sequence[LearnerRun], indexes: Sequence[int]) -> None:
        """Gives these runs their on-line losses, and these of their candidates the clipped loss on later rows."""
        first_steps = [steps.stops.index(runs[0].candidates[index].hypothesis.rows) + 1 for index in indexes]
        tested = [np.vstack([run.candidates[index].hypothesis.weights.values for index in indexes]) for run in measured]
        shared = steps, [(paths[run], weights) for run, weights in zip(measured, tested, strict=True)]
        by_block = dataset.map(_block_losses, dataset.runner.hold(tuple, shared))
        counted = np.array(steps.stops) > task.set_aside
        for run, totals in zip(measured, np.sum(by_block, axis=0), strict=True):
            losses, rows = np.cumsum(totals[:, 0] * counted).tolist(), np.cumsum(counts * counted).tolist()
            run.loss, run.clipped = losses[-1], clipped
            run.mean_losses = {
                at: loss / n if n else None for at, loss, n in zip(steps.stops, losses, rows, strict=True)
            }
            for column, (index, first) in enumerate(zip(indexes, first_steps, strict=True), 2):
                later, loss = totals[first:, [1, column]].sum(axis=0).tolist()
                run.candidates[index] = replace(run.candidates[index], rows=later, loss=loss)

    # Every candidate is paid for, so anything may guide the choice among them. The Gram matrices cost no pass.
    if order.grouping is None:
        run, index = best_checkpoint(runs)
        measure([run], [index])
        if task.bound(run.candidates[index]) >= _CLIPPING_MATTERS * min(run.bounds.values()):
            return run, index
    measure(runs, range(len(runs[0].candidates)))
    return best_checkpoint(runs)


def _sum_products(dataset: Dataset, steps: _Steps, progress: Progress) -> tuple[np.ndarray, np.ndarray, int]:
    """Each step's number of rows, the Gram matrix of all rows up to its end, and how many targets were clipped."""
    task, runner, count = steps.task, Runner(local=True), len(steps.stops)
    width = task.encoder.width
    padded = -(-(width + 1) // 4) * 4
    counts, grams = np.zeros(count, np.int64), np.zeros((count, padded, padded))
    waiting = np.zeros((count, kernels.TILE_ROWS, padded))
    waiting[:, :, width - 1] = task.encoder.encoding.intercept
    threads = min(runner.threads, count, 1 + width // _COLUMNS_PER_THREAD)
    shares = [np.arange(count) % threads == thread for thread in range(threads)]
    start = clipped = 0
    for block in (with_targets(block, None) for block in dataset.blocks()):
        progress("Learning", start, dataset.rows)
        for _, rows in steps.tiles(block, start):
            runner.map(kernels.add_rows, [(rows, share, counts, waiting, grams, width) for share in shares])
        clipped += task.count_clipped(block.labels)
        start += len(block)
    kernels.finish(counts, waiting, grams)
    return counts, grams, clipped


def _solve(run: LearnerRun, stops: list[int], counts: np.ndarray, grams: np.ndarray) -> np.ndarray | None:
    """The weights before each step. The run gets its candidates, with their losses before clipping."""
    width = run.task.encoder.width
    lower, path = np.zeros((width + 1, width)), np.zeros((len(stops) + 1, width))
    if not all(
        kernels.solve(gram, run.parameter, lower, weights) for gram, weights in zip(grams, path[1:], strict=True)
    ):
        return None
    totals = np.cumsum(counts[:, None] * path[1:], axis=0)
    run.learner.restore({"factor": lower.T, "sums": np.array([path[-1], totals[-1]])}, None, stops[-1])
    for rows in run.task.checkpoints:
        step = stops.index(rows)
        run.save(rows, path[step + 1], totals[step] / rows)
    for index, candidate in enumerate(run.candidates):
        rows, weights = candidate.hypothesis.rows, candidate.hypothesis.weights.values[0]
        loss = kernels.squared_error(grams[-1], weights) - kernels.squared_error(grams[stops.index(rows)], weights)
        run.candidates[index] = replace(candidate, rows=stops[-1] - rows, loss=max(loss, 0.0))
    return path


def _block_losses(block: Block, start: int, shared: tuple[_Steps, list[Any]]) -> np.ndarray:
    """For each run, the totals of `add_losses`."""
    steps, runs = shared
    assert steps.task.y_range
    low, high = (end - steps.task.offset for end in steps.task.y_range)
    block = with_targets(block, None, steps.order.weights(start, len(block)))
    shares = np.ones(len(block)) if block.weights is None else block.weights
    totals = np.zeros((len(runs), len(steps.stops), 2 + len(runs[0][1])))
    for part, rows in steps.tiles(block, start):
        for (path, tested), total in zip(runs, totals, strict=True):
            kernels.add_losses(rows, shares[part], path, tested, (low, high), total)
    return totals
