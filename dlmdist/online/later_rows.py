"""The loss of saved hypotheses on the rows that came after them: a reduction over the blocks as they are stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dlmdist.data.blocks import Block
from dlmdist.engine.dataset import Dataset
from dlmdist.online.features import Scorer
from dlmdist.online.kernels import later_losses
from dlmdist.online.model import Hypothesis
from dlmdist.online.preparing import targets_of
from dlmdist.online.runs import Problem
from dlmdist.online.shuffle import Keyed, keys_of

Tester = Callable[[Block, np.ndarray], np.ndarray]
"""From rows and their keys to two rows of totals: how many tested each hypothesis, and its loss on them."""

CHECKPOINT_SHARES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96)
_MANY = 64


def checkpoints_for(rows: int, set_aside: int) -> list[int]:
    """They depend on the number of rows alone, and none comes before the last row that is set aside."""
    return sorted({max(1, set_aside, int(share * rows)) for share in CHECKPOINT_SHARES})


class Frontier:
    """For given numbers of rows learnt, a key above all of theirs. Rows from that key on were not learnt by then."""

    def __init__(self, times: Sequence[int]) -> None:
        self._times = np.asarray(times)
        self._keys = np.zeros(len(times), dtype=np.int64)

    def watch(self, ordered: Iterable[Keyed]) -> Iterator[Block]:
        seen = 0
        for keys, block in ordered:
            inside = slice(*np.searchsorted(self._times, [seen, seen + len(keys)], side="right"))
            self._keys[inside] = keys[self._times[inside] - seen - 1] + 1
            seen += len(keys)
            yield block

    def first_keys(self, times: Sequence[int] | np.ndarray) -> np.ndarray:
        return self._keys[np.searchsorted(self._times, times)]


def stacked(hypotheses: Sequence[Hypothesis]) -> np.ndarray:
    """Their weights as one matrix. Support rows that came later get 0."""
    weights = np.zeros((len(hypotheses), max(each.weights.shape[1] for each in hypotheses)))
    for row, each in zip(weights, hypotheses, strict=True):
        row[: each.weights.shape[1]] = each.weights.values[0]
    return weights


@dataclass(frozen=True)
class WeightsTester:
    problem: Problem
    scorer: Scorer
    weights: np.ndarray
    first_keys: np.ndarray
    """Ascending."""

    def __call__(self, block: Block, keys: np.ndarray) -> np.ndarray:
        if len(self.weights) > _MANY:  # in order of key, a tile skips the hypotheses that have learnt all of it
            order = np.argsort(keys)
            block, keys = block.take(order), keys[order]
        targets, squared = self.problem.targets(block.labels), self.problem.y_range is not None
        totals = np.zeros((2, len(self.weights)))
        for rows in self.scorer.tiles(block.features, self.weights):
            if due := np.searchsorted(self.first_keys, keys[rows].max(), side="right"):
                scores = self.scorer.scores(block.features[rows], self.weights[:due])
                totals[:, :due] += later_losses(scores, targets[rows], keys[rows], self.first_keys, squared)
        return totals


def later_totals(
    dataset: Dataset, classes: np.ndarray | None, seed: int | None, testers: Sequence[Tester]
) -> list[np.ndarray]:
    """Each tester's totals over all rows."""
    by_block = dataset.map(_test_block, classes, seed, dataset.runner.hold(list, testers))
    return [np.sum(totals, axis=0) for totals in zip(*by_block, strict=True)]


def _test_block(
    block: Block, start: int, classes: np.ndarray | None, seed: int | None, testers: Sequence[Tester]
) -> list[np.ndarray]:
    rows, keys = Block(block.features, targets_of(block, classes)), keys_of(seed, start, len(block))
    return [tester(rows, keys) for tester in testers]
