"""One learner on its way through the rows, and the model that it leaves."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from dlmdist.certificate.online import later_rows_bound
from dlmdist.data.blocks import Block
from dlmdist.data.schema import Schema
from dlmdist.online.features import Encoder, Scorer
from dlmdist.online.model import (
    Array,
    Candidate,
    Grouping,
    HistoryPoint,
    Hypothesis,
    LearnerState,
    OnlineCertificate,
    OnlineModel,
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

    @property
    def offset(self) -> float:
        """The intercept is regularised like any weight, so it is measured from the middle of the range."""
        return sum(self.y_range) / 2 if self.y_range and self.encoder.encoding.intercept else 0.0

    @property
    def max_loss(self) -> float:
        return (self.y_range[1] - self.y_range[0]) ** 2 if self.y_range else 1.0

    def targets(self, labels: Any) -> np.ndarray:
        """Clipped numbers, or -1 and +1, from what `targets_of` gives."""
        return np.clip(labels, *self.y_range) if self.y_range else 2.0 * labels - 1.0

    def count_clipped(self, labels: Any) -> int:
        return int(np.count_nonzero((labels < self.y_range[0]) | (labels > self.y_range[1]))) if self.y_range else 0

    def bound(self, tested: Candidate) -> float:
        max_loss = None if self.y_range is None and has_whole_losses(self.grouping) else self.max_loss
        return later_rows_bound(round(tested.rows), tested.loss, tested.nats, self.settings.delta, max_loss)


def has_whole_losses(grouping: Grouping | None) -> bool:
    """Whether a classifier is wholly right or wholly wrong on each independent draw."""
    return grouping in (None, "copies")


def stretches(seen: int, rows: int, stops: Sequence[int], step: int) -> Iterator[slice]:
    """Slices of the next rows, of at most `step` each, that end wherever the total reaches one of the sorted stops."""
    inside = stops[bisect_right(stops, seen) : bisect_right(stops, seen + rows)]
    cuts = sorted({*range(0, rows, step), *(stop - seen for stop in inside), rows})
    return (slice(*ends) for ends in pairwise(cuts))


class LearnerRun:
    def __init__(self, task: LearningTask, parameter: float, *, traced: bool = False) -> None:
        self.task, self.parameter = task, parameter
        learner = _LEARNERS[task.settings.learner][task.encoder.kernel is not None]
        self.learner: Any = learner(task.encoder, parameter, traced)
        self.loss, self.clipped = 0.0, 0
        self.history: dict[int, HistoryPoint] = {}
        self.saved: list[Hypothesis] = []

    @property
    def counted(self) -> int:
        return max(0, self.learner.seen - self.task.set_aside)

    def scorer(self, categories: int | None = None) -> Scorer:
        """For hypotheses that know so many categories; by default all."""
        encoder = self.task.encoder
        if categories is not None and categories < len(encoder.encoding.categories):
            encoder = Encoder(encoder.encoding.with_first(categories), encoder.kernel)
        return Scorer(encoder, self.learner.support, self.task.offset, self.task.y_range)

    def admit_categories(self, block: Block) -> None:
        """Gives a weight of 0 to the categories that first occur in this block, so that they can be learnt."""
        older = self.task.encoder
        new = new_categories(block, older.encoding, self.task.schema)
        if isinstance(self.learner, Ridge):
            del new[MAX_RIDGE_WIDTH - older.width :]
        if new:
            encoding = msgspec.structs.replace(older.encoding, categories=(*older.encoding.categories, *new))
            self.task = replace(self.task, encoder=Encoder(encoding, older.kernel))
            self.learner.widen(older, self.task.encoder)

    def learn(self, block: Block, points: Sequence[int] = (), checkpoints: Sequence[int] = ()) -> None:
        """Notes the loss when the rows reach one of the `points`, and saves hypotheses at the `checkpoints`."""
        task, learner = self.task, self.learner
        targets = task.targets(block.labels)
        self.clipped += task.count_clipped(block.labels)
        stops = sorted({task.set_aside, *points, *checkpoints})
        for rows in stretches(learner.seen, len(block), stops, task.encoder.tile_rows(block.features)):
            encoded = task.encoder(block.features[rows])
            if task.y_range:
                errors = learner.learn(encoded, targets[rows] - task.offset)
                losses = (np.clip(targets[rows] - errors, *task.y_range) - targets[rows]) ** 2
            else:
                losses = learner.learn(encoded, targets[rows])
            if self.counted:
                self.loss += float(losses.sum())
            if learner.seen in points or learner.seen in checkpoints:
                self.history[learner.seen] = HistoryPoint(learner.seen, self.mean_loss, None)
            if learner.seen in checkpoints:
                self.saved += [self.iterate(), self.hypothesis("running average", learner.seen, learner.average())]

    @property
    def mean_loss(self) -> float | None:
        return self.loss / self.counted if self.counted else None

    def iterate(self) -> Hypothesis:
        return self.hypothesis("iterate", self.learner.seen, self.learner.current())

    def hypothesis(self, kind: Any, rows: int, weights: np.ndarray) -> Hypothesis:
        if not (np.isfinite(weights).all() and math.isfinite(self.loss)):
            raise ValueError('the columns are so large that the weights overflow; use scale="auto", or smaller units')
        return Hypothesis(kind, rows, Array.of(np.atleast_2d(weights)), len(self.task.encoder.encoding.categories))

    def note_bound(self, rows: int, bound: float) -> None:
        point = self.history.get(rows, HistoryPoint(rows, None, None))
        self.history[rows] = HistoryPoint(rows, point.loss, bound if point.bound is None else min(bound, point.bound))

    def certificate(self, tested: Candidate, *, risk: float | None = None, **paper: Any) -> OnlineCertificate:
        return OnlineCertificate(
            risk=self.task.bound(tested) if risk is None else risk,
            delta=self.task.settings.delta,
            paper=paper.pop("paper", None),
            cumulative_loss=self.loss,
            online_rows=self.counted,
            rows=round(tested.rows),
            loss=tested.loss,
            nats=tested.nats,
            max_loss=self.task.max_loss,
            grouping=self.task.grouping,
            **paper,
        )

    def model(self, hypothesis: Hypothesis, certificate: OnlineCertificate | None, **state: Any) -> OnlineModel:
        task, support = self.task, self.learner.support
        classes = np.empty(0) if task.classes is None else task.classes
        arrays = {name: Array.of(values) for name, values in self.learner.state().items()}
        return OnlineModel(
            learner="ridge" if task.y_range else "perceptron",
            schema=task.schema,
            classes=tuple(classes.tolist()),
            label_dtype=str(classes.dtype),
            y_range=task.y_range,
            offset=task.offset,
            parameter=self.parameter,
            encoding=task.encoder.encoding,
            kernel=task.encoder.kernel,
            support=None if support is None else Array.of(support),
            hypothesis=hypothesis,
            certificate=certificate,
            history=tuple(point for _, point in sorted(self.history.items())),
            rows=self.learner.seen,
            set_aside=min(task.set_aside, self.learner.seen),
            clipped=self.clipped,
            settings=task.settings.parameters(),
            state=LearnerState(arrays, self.loss, **state),
            grouping=task.grouping,
        )
