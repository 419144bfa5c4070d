"""Linear ridge in a few steps, without moving any row.

Ridge's weights depend on which rows have been learnt, and not on their order. So the random order is cut into steps,
one pass over the rows as they are stored sums the Gram matrix of each step, and the weights after each step follow.
A row's on-line loss is that of the weights before its step.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dlmdist.data.blocks import Block
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner
from dlmdist.online import ridge_kernels as kernels
from dlmdist.online.features import slices
from dlmdist.online.model import HistoryPoint
from dlmdist.online.order import KEY_BITS, RowOrder
from dlmdist.online.preparing import targets_of
from dlmdist.online.runs import HISTORY_POINTS, LearnerRun, LearningTask
from dlmdist.scores.metric import is_dense, read_only

_STEP_COUNTS = (HISTORY_POINTS, 20, 10)  # equal steps besides the checkpoints: the most that cost little
_FREE_SOLVING = 10_000_000  # steps times the cubed width may reach this, or else a share of the work of summing:
_SOLVING_SHARE = 1 / 16
_MOST_SUMS = 1 << 23  # steps times the squared width
_COLUMNS_PER_THREAD = 32


@dataclass(frozen=True)
class _Steps:
    """Which step each row belongs to, and the rows as the kernels take them."""

    task: LearningTask
    order: RowOrder
    ends: np.ndarray
    """The key above each step."""

    def tiles(self, block: Block, start: int) -> Iterator[tuple[kernels.Rows, np.ndarray, np.ndarray]]:
        """Features with their centres and scales, targets less the offset, and steps."""
        encoder, features = self.task.encoder, block.features
        lookup = np.searchsorted(self.ends, np.arange(0, 1 << KEY_BITS, 1 << kernels.LOOKUP_SHIFT), side="right")
        steps = kernels.steps_of(self.order.keys(start, len(block)), lookup, self.ends)
        targets = self.task.targets(targets_of(block, None))
        targets -= self.task.offset
        if is_dense(features) and not encoder.encoding.categories:  # the kernels standardise these as they go
            yield (read_only(np.ascontiguousarray(features)), encoder.centres, encoder.scales), targets, steps
            return
        unchanged = np.zeros(encoder.width), np.ones(encoder.width)
        for rows in slices(len(block), 8 * encoder.tile_rows(features)):
            yield (read_only(encoder(features[rows])), *unchanged), targets[rows], steps[rows]


class SteppedRidge:
    """The runs of a grid of alphas, which share the Gram matrices."""

    def __init__(self, task: LearningTask, order: RowOrder) -> None:
        width = task.encoder.width
        work = max(_FREE_SOLVING / width**3, _SOLVING_SHARE * order.rows / width)
        count = next((count for count in _STEP_COUNTS if count <= min(work, _MOST_SUMS / width**2)), 1)
        stops = {order.set_aside, *order.checkpoints, *(order.rows * step // count for step in range(count))} - {0}
        self._stops = [*sorted(stops), order.rows]
        self._steps = _Steps(task, order, np.append(order.keys_after(self._stops[:-1]), 1 << KEY_BITS))
        self._counts, padded = np.zeros(len(self._stops), np.int64), -(-(width + 1) // 4) * 4
        self._grams = np.zeros((len(self._stops), padded, padded))
        self._paths: dict[float, np.ndarray] = {}

    def learn(self, dataset: Dataset, progress: Progress) -> list[LearnerRun] | None:
        """A run for each alpha, or None if the columns are too nearly dependent for Gram matrices."""
        task, runner = self._steps.task, Runner(local=True)
        width, steps = task.encoder.width, len(self._stops)
        waiting = np.zeros((steps, kernels.TILE_ROWS, self._grams.shape[1]))
        waiting[:, :, width - 1] = task.encoder.encoding.intercept
        sums, threads = (
            (self._counts, waiting, self._grams),
            min(runner.threads, steps, 1 + width // _COLUMNS_PER_THREAD),
        )
        shares = [np.arange(steps) % threads == thread for thread in range(threads)]
        start = clipped = 0
        for block in dataset.blocks():
            progress("Learning", start, dataset.rows)
            for tile in self._steps.tiles(block, start):
                runner.map(kernels.add_rows, [(*tile, share, sums, width) for share in shares])
            clipped += task.count_clipped(targets_of(block, None))
            start += len(block)
        kernels.finish(*sums)
        runs = runner.map(self._solved, [(alpha, clipped) for alpha in task.settings.grid])
        return None if None in runs else [run for run in runs if run]

    def _solved(self, alpha: float, clipped: int) -> LearnerRun | None:
        run = LearnerRun(self._steps.task, alpha)
        width = run.task.encoder.width
        lower, total = np.zeros((width + 1, width)), np.zeros(width)
        path = self._paths[alpha] = np.zeros((len(self._stops) + 1, width))
        for step, stop in enumerate(self._stops):
            weights = path[step + 1]
            if not kernels.solve(self._grams[step], alpha, lower, weights):
                return None
            total += self._counts[step] * weights
            if stop in self._steps.order.checkpoints:
                run.saved += [
                    run.hypothesis("iterate", stop, weights),
                    run.hypothesis("running average", stop, total / stop),
                ]
        run.learner.restore({"factor": lower.T, "sums": np.array([weights, total])}, None, self._stops[-1])
        run.clipped = clipped
        return run

    def unclipped_totals(self, run: LearnerRun) -> np.ndarray:
        """For each saved hypothesis, its later rows and their loss before clipping, which clipping can only lower."""
        totals = np.zeros((2, len(run.saved)))
        for index, hypothesis in enumerate(run.saved):
            weights, before = hypothesis.weights.values[0], self._grams[self._stops.index(hypothesis.rows)]
            loss = kernels.squared_error(self._grams[-1], weights) - kernels.squared_error(before, weights)
            totals[:, index] = self._stops[-1] - hypothesis.rows, max(loss, 0.0)
        return totals

    def measure(self, dataset: Dataset, run: LearnerRun, index: int) -> float:
        """Gives the run its on-line losses, and returns the loss of one saved hypothesis on its later rows."""
        hypothesis = run.saved[index]
        weights = np.vstack([self._paths[run.parameter][:-1], hypothesis.weights.values])
        online, chosen = np.sum(
            dataset.map(_block_losses, dataset.runner.hold(tuple, (self._steps, weights))), axis=0
        ).T
        counted = np.array(self._stops) > run.task.set_aside
        losses, rows = np.cumsum(online * counted).tolist(), np.cumsum(self._counts * counted).tolist()
        run.loss = losses[-1]
        for stop, loss, count in zip(self._stops, losses, rows, strict=True):
            run.history[stop] = HistoryPoint(stop, loss / count if count else None, None)
        return float(chosen[self._stops.index(hypothesis.rows) + 1 :].sum())


def _block_losses(block: Block, start: int, shared: tuple[_Steps, np.ndarray]) -> np.ndarray:
    steps, weights = shared
    assert steps.task.y_range
    low, high = (end - steps.task.offset for end in steps.task.y_range)
    losses = np.zeros((len(steps.ends), 2))
    for tile in steps.tiles(block, start):
        kernels.add_losses(*tile, weights, (low, high), losses)
    return losses
