"""With `select="cv"`, folds of the sample choose the price of a test."""

from dataclasses import replace

import numpy as np

from dlmdist.certificate.options import FOLDS
from dlmdist.engine.runner import Held, Runner
from dlmdist.scores.sample import CodedSample
from dlmdist.search.refine.local_search import refine
from dlmdist.search.refine.objective import Objective, Tests
from dlmdist.search.refine.proposals import editor_on
from dlmdist.search.refine.schedule import Schedule

_PRICES, _EFFORT = (2.0, 1.0, 0.5), 0.08
"""Each fold refines a list at each of these shares of the price in turn, with this effort."""


def best_price_factor(runner: Runner, sample: Held, objective: Objective, schedule: Schedule, seed: int) -> float:
    jobs = [(sample, objective, schedule.going_on(_EFFORT), fold, seed) for fold in range(FOLDS)]
    return _PRICES[int(np.sum(runner.map(_fold_losses, jobs), axis=0).argmin())]


def _fold_losses(sample: CodedSample, objective: Objective, schedule: Schedule, fold: int, seed: int) -> list[float]:
    """The loss on one fold, of lists that the other folds give at each price."""
    in_fold = sample.all_rows % FOLDS == fold
    training, testing = (sample.reweighted(sample.weights * flags) for flags in (~in_fold, in_fold))
    rules: tuple[Tests, ...] = ()
    losses = []
    for factor in _PRICES:
        rules = refine(training, replace(objective, price_factor=factor), schedule, rules, seed + fold).rules
        fitted, tested = (editor_on(rows, objective, rules) for rows in (training, testing))
        losses.append(float((tested.totals * fitted.losses).sum()))
    return losses
