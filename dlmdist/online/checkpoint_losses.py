"""The loss of saved hypotheses on the rows that came after them: a reduction over the blocks as they are stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dlmdist.data.blocks import Block
from dlmdist.engine.dataset import Dataset
from dlmdist.online.features import Scorer
from dlmdist.online.kernels import later_losses
from dlmdist.online.model import Hypothesis
from dlmdist.online.order import RowOrder
from dlmdist.online.preparing import targets_of
from dlmdist.online.runs import LearningTask

Tester = Callable[[Block, np.ndarray], np.ndarray]
"""From rows and their keys to totals: how many rows tested each hypothesis, and its loss on them.

If the block has weights, each row counts with its weight, so that a whole group counts as one row with its mean loss.
"""

_MANY = 64


def stacked(hypotheses: Sequence[Hypothesis]) -> np.ndarray:
    """Their weights as one matrix. Support rows that came later get 0."""
    weights = np.zeros((len(hypotheses), max(each.weights.shape[1] for each in hypotheses)))
    for row, each in zip(weights, hypotheses, strict=True):
        row[: each.weights.shape[1]] = each.weights.values[0]
    return weights


@dataclass(frozen=True)
class WeightsTester:
    task: LearningTask
    scorer: Scorer
    weights: np.ndarray
    first_keys: np.ndarray
    """Ascending."""

    def __call__(self, block: Block, keys: np.ndarray) -> np.ndarray:
        if len(self.weights) > _MANY:  # in order of key, a tile skips the hypotheses that have learnt all of it
            order = np.argsort(keys)
            block, keys = block.take(order), keys[order]
        targets, squared = self.task.targets(block.labels), self.task.y_range is not None
        totals = np.zeros((2, len(self.weights)))
        for rows in self.scorer.tiles(block.features, self.weights):
            if not (due := np.searchsorted(self.first_keys, keys[rows].max(), side="right")):
                continue
            scores = self.scorer.scores(block.features[rows], self.weights[:due])
            if block.weights is None:
                totals[:, :due] += later_losses(scores, targets[rows], keys[rows], self.first_keys, squared)
            else:
                counted = (keys[rows] >= self.first_keys[:due, None]) * block.weights[rows]
                losses = (scores - targets[rows]) ** 2 if squared else (scores > 0) != (targets[rows] > 0)
                totals[:, :due] += counted.sum(axis=1), (counted * losses).sum(axis=1)
        return totals


def later_totals(
    dataset: Dataset, classes: np.ndarray | None, order: RowOrder, testers: Sequence[Tester]
) -> list[np.ndarray]:
    """Each tester's totals over all rows."""
    by_block = dataset.map(_test_block, classes, dataset.runner.hold(tuple, (order, testers)))
    return [np.sum(totals, axis=0) for totals in zip(*by_block, strict=True)]


def _test_block(
    block: Block, start: int, classes: np.ndarray | None, shared: tuple[RowOrder, Sequence[Tester]]
) -> list[np.ndarray]:
    order, testers = shared
    rows = Block(block.features, targets_of(block, classes), weights=order.weights(start, len(block)))
    keys = order.keys(start, len(block))
    return [tester(rows, keys) for tester in testers]
