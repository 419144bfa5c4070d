"""Chooses how columns are scaled, by a short search on a few rows under each scaling. The code pays for the choice."""

from dataclasses import replace

import numpy as np

from dlmdist.certificate.border_code import (
    COLUMN_WEIGHTS,
    CONTRASTED,
    STANDARDISED,
    THRESHOLD,
    UNSCALED,
    WEIGHTED,
    Scaling,
)
from dlmdist.certificate.scaling import column_scales, fitted_rows, share_a_unit
from dlmdist.engine.board import rank_columns, small_board
from dlmdist.engine.sample import Sample
from dlmdist.scores.metric import Metric, dense_columns
from dlmdist.scores.moments import column_moments
from dlmdist.scores.relevance import column_weights
from dlmdist.search.problem import Geometry, Problem
from dlmdist.search.refine.editor import Goal
from dlmdist.search.refine.judge import Judge
from dlmdist.search.refine.walk import cycle, start_walk

_MAX_WEIGHTED_COLUMNS = 200
_MIN_CONTRASTED_COLUMNS = 50
_ROWS, _CELLS, _POOL, _CYCLES, _NEIGHBOURS = 6000, 1 << 23, 256, 2, 512
_HANDICAPS = {UNSCALED: 1.0, STANDARDISED: 1.0, WEIGHTED: 1.02, CONTRASTED: 0.98}
"""Weights are fitted to the trial's rows, which flatters them. Contrasts pay off more in a longer search."""


def choose_geometry(problem: Problem) -> Geometry:
    runner, options, book = problem.runner, problem.options, problem.book
    if not book.may_scale:
        return Geometry(Scaling(), problem.metric(None))
    problem.progress("choosing column scales", 0, None)
    rows = min(book.sample, max(8 * book.reference, min(_ROWS, _CELLS // book.columns)))
    # Thresholds are left out, since they are the same under every scaling and would hide the difference.
    kinds = tuple(kind for kind in book.kinds if kind != THRESHOLD)
    pool = min(book.pool, rows, _POOL)
    book = replace(book, sample=rows, pool=pool, kinds=kinds, refined=True, constrained=False, one_output=False)
    sample = runner.hold(Sample.take, problem.sample, slice(rows))
    goal = Goal(book, options.class_weights, min(options.max_rules, 30), None, Scaling(), 0)
    choices = [Geometry(each, problem.metric(scales)) for each, scales in runner.call(_scalings, sample, goal)]
    if len(choices) == 1:
        return choices[0]
    goal = replace(goal, skipped=max(fitted_rows(scaling, book) for scaling, _ in choices))
    jobs = [
        (sample, metric, replace(goal, scaling=scaling), problem.dataset.rows, options.delta, options.seed)
        for scaling, metric in choices
    ]
    scores = runner.map(_try, jobs)
    handicaps = [_HANDICAPS[scaling.mode] for scaling, _ in choices]
    return choices[int(np.multiply(scores, handicaps).argmin())]


def _scalings(sample: Sample, goal: Goal) -> list[tuple[Scaling, np.ndarray | None]]:
    """The scalings that are worth a trial, with their scales."""
    book, features, labels = goal.book, sample.block.features, sample.labels
    standard = column_scales(Scaling(STANDARDISED), book, features, labels)
    assert standard is not None
    scalings = [Scaling()]
    if standard.any():
        reference = slice(book.reference)
        if book.categorical or not share_a_unit(column_moments(features[reference], labels[reference]).ranges):
            scalings.append(Scaling(STANDARDISED))
        if book.columns >= _MIN_CONTRASTED_COLUMNS and book.sample >= 8 * book.reference:
            scalings.append(Scaling(CONTRASTED))
        if 1 < book.columns <= _MAX_WEIGHTED_COLUMNS:
            scalings.append(Scaling(WEIGHTED, _relevance(sample, goal, standard)))
    return [(scaling, column_scales(scaling, book, features, labels)) for scaling in scalings]


def _relevance(sample: Sample, goal: Goal, standard: np.ndarray) -> tuple[int, ...]:
    """Each column's place in COLUMN_WEIGHTS."""
    values = dense_columns(sample.features, np.arange(len(standard))).T.astype(np.float64)
    categorical = np.isin(np.arange(len(standard)), list(goal.book.categorical))
    for column in np.flatnonzero(categorical):
        values[column] = np.unique(values[column], return_inverse=True)[1]
    values -= np.nan_to_num(values[:, :1])
    values = np.clip(values * standard[:, None], -1e9, 1e9).astype(np.float32, order="C")
    rows, worth = len(sample.labels), goal.worth(sample.labels)
    steps = min(300, max(40, rows // 16))
    neighbours = min(rows, _NEIGHBOURS if rows > 2000 else _NEIGHBOURS // 2)
    worth /= worth.mean() or 1
    weights = column_weights(values, categorical, sample.labels, worth, neighbours, steps)
    factors = np.sqrt(weights * (standard > 0))
    factors /= factors.max() * 0.8 or 1.0
    edges = np.array(COLUMN_WEIGHTS[1:]) / np.sqrt(2)
    return tuple(edges.searchsorted(factors).tolist())


def _try(sample: Sample, metric: Metric, goal: Goal, rows: int, delta: float, seed: int) -> float:
    board = small_board(sample, rank_columns(sample, goal.book), goal.book, metric)
    judge = Judge.of(goal, sample.labels, rows, delta, "bound")
    walk = start_walk(goal, judge, sample.labels)
    for _ in range(_CYCLES):
        walk = cycle(board, goal, judge, walk, seed)
    return walk.best.score
