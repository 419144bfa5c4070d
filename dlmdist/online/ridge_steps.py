"""Linear ridge in a few steps, without moving any row.

Ridge's weights depend on which rows have been learnt, and not on their order. So the random order is cut into steps,
one pass over the rows as they are stored sums the Gram matrix of each step, and the weights after each step follow.
A second pass measures the losses. A row's on-line loss is that of the weights before its step.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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


class _GramSums(NamedTuple):
    counts: np.ndarray
    """Each step's number of rows."""
    grams: np.ndarray
    """For each step, the Gram matrix of all rows up to its end."""
    clipped: int


class _SteppedRun(LearnerRun):
    def __init__(self, steps: _Steps, sums: _GramSums, alpha: float) -> None:
        super().__init__(steps.task, alpha)
        self._stops, self._sums, self.clipped = steps.stops, sums, sums.clipped
        self.path = np.zeros((len(steps.stops), steps.task.encoder.width))
        """The weights before each step."""

    def solve(self) -> bool:
        """Finds the weights, and the candidates' losses before clipping. Returns False if rounding would spoil them."""
        stops, grams, width = self._stops, self._sums.grams, self.task.encoder.width
        lower, after = np.zeros((width + 1, width)), np.zeros_like(self.path)
        if not all(kernels.solve(grams[step], self.parameter, lower, after[step]) for step in range(len(stops))):
            return False
        self.path[1:], totals = after[:-1], np.cumsum(self._sums.counts[:, None] * after, axis=0)
        self.learner.restore({"factor": lower.T, "sums": np.array([after[-1], totals[-1]])}, None, stops[-1])
        for rows in self.task.checkpoints:
            self.save(rows, after[stops.index(rows)], totals[stops.index(rows)] / rows)
        for index, candidate in enumerate(self.candidates):
            rows, weights = candidate.hypothesis.rows, candidate.hypothesis.weights.values[0]
            loss = kernels.squared_error(grams[-1], weights) - kernels.squared_error(grams[stops.index(rows)], weights)
            self.candidates[index] = replace(candidate, rows=stops[-1] - rows, loss=max(loss, 0.0))
        return True

    def note_losses(self, indexes: Sequence[int], totals: np.ndarray) -> None:
        """`totals` are those of `kernels.losses` for these candidates."""
        counted = np.array(self._stops) > self.task.set_aside
        losses, counts = np.cumsum(totals[:, 0] * counted).tolist(), np.cumsum(self._sums.counts * counted).tolist()
        self.loss = losses[-1]
        for stop, loss, count in zip(self._stops, losses, counts, strict=True):
            self.mean_losses[stop] = loss / count if count else None
        for column, index in enumerate(indexes, 2):
            later = totals[self._stops.index(self.candidates[index].hypothesis.rows) + 1 :].sum(axis=0).tolist()
            self.candidates[index] = replace(self.candidates[index], rows=later[1], loss=later[column])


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
    sums = _sum_products(dataset, steps, progress)
    runs = [_SteppedRun(steps, sums, alpha) for alpha in task.settings.grid]
    if not all(Runner(local=True).map(_SteppedRun.solve, [(run,) for run in runs])):
        return None
    progress("Certifying", 0, None)
    # Every candidate is paid for, so anything may guide the choice among them. The Gram matrices cost no pass.
    if order.grouping is None:
        run, index = best_checkpoint(runs)
        _measure(dataset, steps, [run], [index])
        if task.bound(run.candidates[index]) >= _CLIPPING_MATTERS * min(run.bounds.values()):
            return run, index
    _measure(dataset, steps, runs, range(len(runs[0].candidates)))
    return best_checkpoint(runs)


def _sum_products(dataset: Dataset, steps: _Steps, progress: Progress) -> _GramSums:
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
    return _GramSums(counts, grams, clipped)


def _measure(dataset: Dataset, steps: _Steps, runs: list[_SteppedRun], indexes: Sequence[int]) -> None:
    """One pass gives the runs their on-line losses, and these of their candidates the clipped loss on later rows."""
    weights = [(run.path, np.vstack([run.candidates[at].hypothesis.weights.values for at in indexes])) for run in runs]
    by_block = dataset.map(_block_losses, dataset.runner.hold(tuple, (steps, weights)))
    for run, totals in zip(runs, np.sum(by_block, axis=0), strict=True):
        run.note_losses(indexes, totals)


def _block_losses(block: Block, start: int, shared: tuple[_Steps, list[Any]]) -> np.ndarray:
    steps, weights = shared
    assert steps.task.y_range
    low, high = (end - steps.task.offset for end in steps.task.y_range)
    group_weights = steps.order.weights(start, len(block))
    shares = np.ones(len(block)) if group_weights is None else group_weights
    totals = np.zeros((len(weights), len(steps.stops), 2 + len(weights[0][1])))
    for part, rows in steps.tiles(with_targets(block, None), start):
        totals += [kernels.losses(rows, shares[part], path, tested, (low, high)) for path, tested in weights]
    return totals
