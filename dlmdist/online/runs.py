"""One learner on its way through the rows, and the model that it leaves."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dlmdist.certificate.online import later_rows_bound
from dlmdist.data.blocks import Block
from dlmdist.data.schema import Schema
from dlmdist.online.features import Encoder, Scorer
from dlmdist.online.model import Array, Contender, Hypothesis, Moment, OnlineCertificate, OnlineModel, State
from dlmdist.online.perceptron import KernelPerceptron, Perceptron
from dlmdist.online.ridge import KernelRidge, Ridge
from dlmdist.online.settings import Settings

_LEARNERS = {"perceptron": (Perceptron, KernelPerceptron), "ridge": (Ridge, KernelRidge)}


@dataclass(frozen=True)
class Problem:
    """What all runs of a grid share."""

    settings: Settings
    schema: Schema
    classes: np.ndarray | None
    y_range: tuple[float, float] | None
    encoder: Encoder
    set_aside: int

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

    def bound(self, rows: int, loss: float, nats: float) -> float:
        return later_rows_bound(rows, loss, nats, self.settings.delta, self.max_loss if self.y_range else None)


def stretches(seen: int, rows: int, stops: Sequence[int], step: int) -> Iterator[slice]:
    """Slices of the next rows, of at most `step` each, that end wherever the total reaches one of the sorted stops."""
    inside = stops[bisect_right(stops, seen) : bisect_right(stops, seen + rows)]
    cuts = sorted({*range(0, rows, step), *(stop - seen for stop in inside), rows})
    return (slice(*ends) for ends in pairwise(cuts))


class Run:
    def __init__(self, problem: Problem, parameter: float, *, traced: bool = False) -> None:
        self.problem, self.parameter = problem, parameter
        learner = _LEARNERS[problem.settings.learner][problem.encoder.kernel is not None]
        self.learner: Any = learner(problem.encoder, parameter, traced)
        self.loss, self.clipped = 0.0, 0
        self.history: dict[int, Moment] = {}
        self.saved: list[Hypothesis] = []

    @property
    def counted(self) -> int:
        return max(0, self.learner.seen - self.problem.set_aside)

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.problem.encoder, self.learner.support, self.problem.offset, self.problem.y_range)

    def learn(self, block: Block, moments: Sequence[int] = (), checkpoints: Sequence[int] = ()) -> None:
        """Notes the loss when the rows reach one of the `moments`, and saves hypotheses at the `checkpoints`."""
        problem, learner = self.problem, self.learner
        targets = problem.targets(block.labels)
        self.clipped += int((targets != block.labels).sum()) if problem.y_range else 0
        stops = sorted({problem.set_aside, *moments, *checkpoints})
        for rows in stretches(learner.seen, len(block), stops, problem.encoder.tile_rows(block.features)):
            encoded = problem.encoder(block.features[rows])
            if problem.y_range:
                errors = learner.learn(encoded, targets[rows] - problem.offset)
                losses = (np.clip(targets[rows] - errors, *problem.y_range) - targets[rows]) ** 2
            else:
                losses = learner.learn(encoded, targets[rows])
            if self.counted:
                self.loss += float(losses.sum())
            if learner.seen in moments or learner.seen in checkpoints:
                self.history[learner.seen] = Moment(learner.seen, self.mean_loss, None)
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
        return Hypothesis(kind, rows, Array.of(np.atleast_2d(weights)))

    def note_bound(self, rows: int, bound: float) -> None:
        moment = self.history.get(rows, Moment(rows, None, None))
        self.history[rows] = Moment(rows, moment.loss, bound if moment.bound is None else min(bound, moment.bound))

    def certificate(self, tested: Contender, *, risk: float | None = None, **paper: Any) -> OnlineCertificate:
        return OnlineCertificate(
            risk=self.problem.bound(tested.rows, tested.loss, tested.nats) if risk is None else risk,
            delta=self.problem.settings.delta,
            paper=paper.pop("paper", None),
            cumulative_loss=self.loss,
            online_rows=self.counted,
            rows=tested.rows,
            loss=tested.loss,
            nats=tested.nats,
            max_loss=self.problem.max_loss,
            **paper,
        )

    def model(self, hypothesis: Hypothesis, certificate: OnlineCertificate | None, **state: Any) -> OnlineModel:
        problem, support = self.problem, self.learner.support
        classes = np.empty(0) if problem.classes is None else problem.classes
        arrays = {name: Array.of(values) for name, values in self.learner.state().items()}
        return OnlineModel(
            learner="ridge" if problem.y_range else "perceptron",
            schema=problem.schema,
            classes=tuple(classes.tolist()),
            label_dtype=str(classes.dtype),
            y_range=problem.y_range,
            offset=problem.offset,
            parameter=self.parameter,
            encoding=problem.encoder.encoding,
            kernel=problem.encoder.kernel,
            support=None if support is None else Array.of(support),
            hypothesis=hypothesis,
            certificate=certificate,
            history=tuple(moment for _, moment in sorted(self.history.items())),
            rows=self.learner.seen,
            set_aside=min(problem.set_aside, self.learner.seen),
            clipped=self.clipped,
            settings=problem.settings.parameters(),
            state=State(arrays, self.loss, **state),
        )
