"""One learner on its way through the rows, and the model that it leaves. `fit` and `partial_fit` both use it.

At each checkpoint the run saves two hypotheses as candidates. Every later row tests them before it is learnt.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any, Self

import msgspec
import numpy as np

from dlmdist.certificate.online import has_whole_losses, later_rows_bound
from dlmdist.data.blocks import Block
from dlmdist.data.schema import Schema
from dlmdist.online.features import Encoder, Scorer
from dlmdist.online.kernels import add_later_losses
from dlmdist.online.model import (
    Array,
    Grouping,
    HistoryPoint,
    Hypothesis,
    LearnerState,
    OnlineCertificate,
    OnlineModel,
    TestedHypothesis,
)
from dlmdist.online.perceptron import KernelPerceptron, Perceptron
from dlmdist.online.preparing import new_categories
from dlmdist.online.ridge import KernelRidge, Ridge
from dlmdist.settings.online import MAX_RIDGE_WIDTH, OnlineSettings

HISTORY_POINTS = 50
_LEARNERS = {"perceptron": (Perceptron, KernelPerceptron), "ridge": (Ridge, KernelRidge)}


@dataclass(frozen=True)
class LearningTask:
    """What all runs of a grid share."""

    settings: OnlineSettings
    schema: Schema
    classes: np.ndarray | None
    y_range: tuple[float, float] | None
    encoder: Encoder
    set_aside: int
    grouping: Grouping | None = None
    history: Collection[int] = ()
    """The numbers of rows learnt at which the mean on-line loss is noted."""
    checkpoints: Mapping[int, float] = field(default_factory=dict)
    """For each number of rows learnt at which hypotheses are saved, the nats that each of them pays."""
    recent_candidates: int | None = None
    """If it is set, only so many of the latest candidates stay, with the best of the earlier ones."""
    admits_categories: bool = False
    """Whether a category gets a weight although the first rows lacked it."""

    @property
    def offset(self) -> float:
        """The intercept is regularised like any weight, so it is measured from the middle of the range."""
        return sum(self.y_range) / 2 if self.y_range and self.encoder.encoding.intercept else 0.0

    @property
    def max_loss(self) -> float:
        return (self.y_range[1] - self.y_range[0]) ** 2 if self.y_range else 1.0

    def targets(self, labels: Any) -> np.ndarray:
        """Clipped numbers, or -1 and +1, from the labels that `with_targets` gives."""
        return np.clip(labels, *self.y_range) if self.y_range else 2.0 * labels - 1.0

    def count_clipped(self, labels: Any) -> int:
        return int(np.count_nonzero((labels < self.y_range[0]) | (labels > self.y_range[1]))) if self.y_range else 0

    def bound(self, tested: TestedHypothesis) -> float:
        max_loss = None if self.y_range is None and has_whole_losses(self.grouping) else self.max_loss
        return later_rows_bound(round(tested.rows), tested.loss, tested.nats, self.settings.delta, max_loss)


def stretches(seen: int, rows: int, stops: Iterable[int]) -> Iterator[slice]:
    """Slices of the rows that follow `seen` others. One ends wherever the total reaches a stop."""
    cuts = sorted({0, rows, *(stop - seen for stop in stops if seen < stop < seen + rows)})
    return (slice(*ends) for ends in pairwise(cuts))


class LearnerRun:
    def __init__(self, task: LearningTask, parameter: float, *, traced: bool = False) -> None:
        """`parameter` is p or alpha. A `traced` learner keeps its hypothesis after every row."""
        self.task, self.parameter = task, parameter
        learner = _LEARNERS[task.settings.learner][task.encoder.kernel is not None]
        self.learner: Any = learner(task.encoder, parameter, traced)
        self.loss, self.clipped = 0.0, 0
        self.candidates: list[TestedHypothesis] = []
        # The model's history, by the number of rows learnt.
        self.mean_losses: dict[int, float | None] = {}
        self.bounds: dict[int, float] = {}
        self._candidate_weights: list[tuple[int, np.ndarray]] = []

    @property
    def counted(self) -> int:
        return max(0, self.learner.seen - self.task.set_aside)

    def learn(self, block: Block) -> Self:
        for stretch in stretches(self.learner.seen, len(block), self.task.checkpoints):
            rows = block.take(stretch)
            if self.task.admits_categories:
                self._admit_categories(rows)
            self._test_and_learn(rows)
            if self.learner.seen in self.task.checkpoints:
                self.save(self.learner.seen, self.learner.current(), self.learner.average())
        return self

    def save(self, rows: int, iterate: np.ndarray, average: np.ndarray) -> None:
        """Adds the two candidates of the checkpoint after so many rows."""
        saved = self.hypothesis("iterate", rows, iterate), self.hypothesis("running average", rows, average)
        self.candidates += [TestedHypothesis(each, self.task.checkpoints[rows], 0.0, 0.0) for each in saved]
        if recent := self.task.recent_candidates:
            self.candidates[:-recent] = sorted(self.candidates[:-recent], key=self.task.bound)[:1]
        self._candidate_weights = []

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.task.encoder, self.learner.support, self.task.offset, self.task.y_range)

    def _admit_categories(self, rows: Block) -> None:
        """Gives a weight of 0 to the categories that first occur in these rows, so that they can be learnt."""
        older = self.task.encoder
        new = new_categories(rows, older.encoding, self.task.schema)
        if isinstance(self.learner, Ridge):
            del new[MAX_RIDGE_WIDTH - older.width :]
        if new:
            encoding = msgspec.structs.replace(older.encoding, categories=(*older.encoding.categories, *new))
            self.task = replace(self.task, encoder=Encoder(encoding, older.kernel))
            self.learner.widen(older, self.task.encoder)

    def _test_and_learn(self, block: Block) -> None:
        """No checkpoint lies within the block. Where it has weights, a whole group counts as one row."""
        task, learner, scorer = self.task, self.learner, self.scorer
        self._candidate_weights = self._candidate_weights or _stacked(self.candidates)
        tests = [(categories, weights, np.zeros(len(weights))) for categories, weights in self._candidate_weights]
        targets, shares = task.targets(block.labels), np.ones(len(block)) if block.weights is None else block.weights
        noted = {*task.history, *task.checkpoints}
        tile_ends = range(learner.seen, learner.seen + len(block), task.encoder.tile_rows(block.features))
        for rows in stretches(learner.seen, len(block), [task.set_aside, *noted, *tile_ends]):
            encoded = task.encoder(block.features[rows])
            for categories, weights, totals in tests:
                scores = scorer.scores(encoded, weights, categories)
                add_later_losses(scores, targets[rows], shares[rows], None, task.y_range is not None, totals)
            if task.y_range:
                errors = learner.learn(encoded, targets[rows] - task.offset)
                losses = (np.clip(targets[rows] - errors, *task.y_range) - targets[rows]) ** 2
            else:
                losses = learner.learn(encoded, targets[rows])
            if self.counted:
                self.loss += float(losses.sum())
            if learner.seen in noted:
                self.mean_losses[learner.seen] = self.loss / self.counted if self.counted else None
        self.clipped += task.count_clipped(block.labels)
        count, later_losses = float(shares.sum()), (loss for *_, totals in tests for loss in totals.tolist())
        self.candidates = [
            TestedHypothesis(each.hypothesis, each.nats, each.rows + count, each.loss + loss)
            for each, loss in zip(self.candidates, later_losses, strict=True)
        ]

    def hypothesis(self, kind: Any, rows: int, weights: np.ndarray) -> Hypothesis:
        if not (np.isfinite(weights).all() and math.isfinite(self.loss)):
            raise ValueError('the columns are so large that the weights overflow; use scale="auto", or smaller units')
        return Hypothesis(kind, rows, Array.of(np.atleast_2d(weights)), len(self.task.encoder.encoding.categories))

    def certificate(self, tested: TestedHypothesis) -> OnlineCertificate:
        return OnlineCertificate(
            risk=self.task.bound(tested),
            delta=self.task.settings.delta,
            paper=None,
            cumulative_loss=self.loss,
            online_rows=self.counted,
            rows=round(tested.rows),
            loss=tested.loss,
            nats=tested.nats,
            max_loss=self.task.max_loss,
            grouping=self.task.grouping,
        )

    def model(self, certified: tuple[Hypothesis, OnlineCertificate] | None, **state: Any) -> OnlineModel:
        """Without a certified hypothesis, it predicts with the last iterate. `state` has fields of `LearnerState`."""
        task, learner = self.task, self.learner
        hypothesis, certificate = certified or (self.hypothesis("iterate", learner.seen, learner.current()), None)
        bounds = self.bounds | ({hypothesis.rows: certificate.risk} if certificate else {})
        noted = sorted({*self.mean_losses, *bounds})
        classes = np.empty(0) if task.classes is None else task.classes
        arrays = {name: Array.of(values) for name, values in learner.state().items()}
        return OnlineModel(
            learner=task.settings.learner,
            schema=task.schema,
            classes=tuple(classes.tolist()),
            label_dtype=str(classes.dtype),
            y_range=task.y_range,
            offset=task.offset,
            parameter=self.parameter,
            encoding=task.encoder.encoding,
            kernel=task.encoder.kernel,
            support=None if learner.support is None else Array.of(learner.support),
            hypothesis=hypothesis,
            certificate=certificate,
            history=tuple(HistoryPoint(rows, self.mean_losses.get(rows), bounds.get(rows)) for rows in noted),
            rows=learner.seen,
            set_aside=min(task.set_aside, learner.seen),
            clipped=self.clipped,
            settings=task.settings.parameters(),
            state=LearnerState(arrays, self.loss, **state),
            grouping=task.grouping,
        )


def best_checkpoint[Run: LearnerRun](runs: Sequence[Run]) -> tuple[Run, int]:
    """The run whose candidate has the least bound, and that candidate's index. The run notes its bounds."""
    risks = [[run.task.bound(each) for each in run.candidates] for run in runs]
    best, index = divmod(int(np.argmin(risks)), len(risks[0]))
    in_pairs = np.reshape(risks[best], (-1, 2))  # each checkpoint has two candidates
    runs[best].bounds = dict(zip(runs[best].task.checkpoints, in_pairs.min(axis=1).tolist(), strict=True))
    return runs[best], index


def _stacked(candidates: Sequence[TestedHypothesis]) -> list[tuple[int, np.ndarray]]:
    """Their weights, as one matrix for each number of categories known. Support rows that came later get 0."""
    stacks = []
    for categories, alike in groupby((each.hypothesis for each in candidates), lambda each: each.categories):
        arrays = [each.weights for each in alike]
        weights = np.zeros((len(arrays), max(each.shape[1] for each in arrays)))
        for row, each in zip(weights, arrays, strict=True):
            row[: each.shape[1]] = each.values[0]
        stacks.append((categories, weights))
    return stacks
