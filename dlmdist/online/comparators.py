"""The Perceptron's mistake bound for a given comparator, or for the best one that a search finds.

The bound holds for every comparator at once, so the search costs nothing in delta. The comparator u and the margin
enter only as v = u / margin.
"""

import math
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize

from dlmdist.certificate.online import mistake_bound
from dlmdist.data.blocks import Block
from dlmdist.online.features import dense
from dlmdist.online.runs import LearnerRun
from dlmdist.settings.online import PerceptronSettings

_SEARCH_STEPS = 60


def least_mistake_bound(run: LearnerRun, rows: Block) -> float:
    """`rows` are all that the run has learnt."""
    settings = run.task.settings
    assert isinstance(settings, PerceptronSettings)
    objective = _Objective(run, rows)
    direction = run.learner.average() if settings.comparator is None else np.array(settings.comparator)
    length = math.sqrt(objective.squared_norm(direction)[0])
    if not 0 < length * objective.radius < math.inf:
        return float(len(rows))
    if settings.margin:
        return objective(direction / length / settings.margin)[0]
    unit = direction / length / objective.radius
    best = min((unit * 2 ** (step / 2) for step in range(-8, 40)), key=lambda v: objective(v)[0])
    if settings.comparator is None:
        size = np.abs(best).max()  # the search takes steps of about 1

        def scaled(v: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = objective(size * v)
            return value, size * gradient

        found = size * minimize(scaled, best / size, jac=True, method="L-BFGS-B", options={"maxfun": _SEARCH_STEPS}).x
        best = min(best, found, key=lambda v: objective(v)[0])
    return objective(best)[0]


class _Objective:
    """The bound as a function of v, with its gradient. With a kernel, v holds weights of the support rows."""

    def __init__(self, run: LearnerRun, rows: Block) -> None:
        encoder, support = run.task.encoder, run.learner.support
        self._p, self._signs = run.parameter, run.task.targets(rows.labels)
        self._design = dense(encoder(rows.features))
        self._gram = None
        if support is None:
            self.radius = max(_norm(row, self._p) for row in self._design)
        else:
            self.radius = math.sqrt(max(encoder.gram(row[None], row[None]).item() for row in self._design))
            self._design, self._gram = encoder.gram(self._design, support), encoder.gram(support, support)

    def squared_norm(self, v: np.ndarray) -> tuple[float, Any]:
        if self._gram is not None:
            product = self._gram @ v
            return max(0.0, float(v @ product)), 2 * product
        q = self._p / (self._p - 1)
        length = _norm(v, q)
        return length**2, 2 * length * np.sign(v) * (np.abs(v) / (length or 1.0)) ** (q - 1)

    def __call__(self, v: np.ndarray) -> tuple[float, np.ndarray]:
        shortfalls = np.maximum(0.0, 1 - self._signs * (self._design @ v))
        squared_norm, norm_gradient = self.squared_norm(v)
        factor = (self._p - 1) * self.radius**2
        hinge, complexity = float(shortfalls.sum()), factor * squared_norm
        ratio = math.sqrt((complexity + 1e-9) / (hinge + 1e-9))
        hinge_gradient = -(self._signs * (shortfalls > 0)) @ self._design
        gradient = (1 + ratio / 2) * hinge_gradient + (1 + 1 / (2 * ratio)) * factor * norm_gradient
        return mistake_bound(hinge, complexity), gradient


def _norm(vector: np.ndarray, power: float) -> float:
    sizes = np.abs(vector)
    top = sizes.max()
    return float(top * ((sizes / top) ** power).sum() ** (1 / power)) if top else 0.0
