"""Chooses how columns are scaled, by a short search on a few rows under each scaling. The code pays for the choice."""

from dataclasses import replace

import numpy as np

from dlmdist.bounds.code import COLUMN_WEIGHTS, STANDARDISED, WEIGHTED, Scaling
from dlmdist.engine.board import small_board
from dlmdist.engine.sample import Sample
from dlmdist.scoring.metric import dense_columns
from dlmdist.scoring.relevance import column_weights
from dlmdist.search.judge import Judge
from dlmdist.search.moves import Goal
from dlmdist.search.problem import Geometry, Problem
from dlmdist.search.refine import walk_alone
from dlmdist.search.scaling import column_scales
from dlmdist.search.walk import T, Walk

_MAX_WEIGHTED_COLUMNS = 200
_NEIGHBOURS = 512


def choose_geometry(problem: Problem) -> Geometry:
    runner, options, book = problem.runner, problem.options, problem.book
    if not book.may_scale:
        return Geometry(Scaling(), problem.metric(None))
    problem.progress("choosing column scales", 0, None)
    rows = min(book.sample, max(book.reference, min(T("PROWS", 6000), (1 << 23) // book.columns)))
    sample = runner.hold(Sample.take, problem.sample, slice(rows))
    goal = Goal(book, options.class_weights, min(options.max_rules, 30), None)
    choices = [Geometry(each, problem.metric(scales)) for each, scales in runner.call(_scalings, sample, goal)]
    if len(choices) == 1:
        return choices[0]
    # Thresholds are left out, since they are the same under every scaling and would hide the difference.
    kinds = tuple(kind for kind in book.kinds if kind != 3)
    small = replace(
        book,
        sample=rows,
        pool=min(book.pool, rows, T("PPOOL", 256)),
        kinds=kinds,
        refined=True,
        constrained=False,
        one_output=False,
    )
    goal = replace(goal, book=small)
    judge = Judge.of(goal, problem.labels[:rows], problem.dataset.rows, options.delta, "bound")
    scores = runner.map(_try, [(sample, choice, goal, judge, options.seed) for choice in choices])
    if T("V", 0):
        print(
            [(c.scaling.mode, round(s, 4)) for c, s in zip(choices, scores)],
            "".join(map(str, choices[-1].scaling.weights)),
        )
    if (forced := T("MODE", -1)) >= 0:
        return next((c for c in choices if c.scaling.mode == forced), choices[0])
    return choices[int(np.argmin(scores))]


def _scalings(sample: Sample, goal: Goal) -> list[tuple[Scaling, np.ndarray | None]]:
    book = goal.book
    reference = sample.block.features[: book.reference]
    standard = column_scales(Scaling(STANDARDISED), book, reference)
    assert standard is not None
    scalings = [Scaling()]
    if standard.any():
        scalings.append(Scaling(STANDARDISED))
    if standard.any() and 1 < book.columns <= _MAX_WEIGHTED_COLUMNS:
        scalings.append(Scaling(WEIGHTED, _relevance(sample, goal, standard)))
    return [(scaling, column_scales(scaling, book, reference)) for scaling in scalings]


def _relevance(sample: Sample, goal: Goal, standard: np.ndarray) -> tuple[int, ...]:
    values = dense_columns(sample.features, np.arange(len(standard))).T.astype(np.float64)
    categorical = np.isin(np.arange(len(standard)), list(goal.book.categorical))
    for column in np.flatnonzero(categorical):
        values[column] = np.unique(values[column], return_inverse=True)[1]
    values = np.clip((values - np.nan_to_num(values[:, :1])) * standard[:, None], -1e9, 1e9).astype(
        np.float32, order="C"
    )
    rows = len(sample.labels)
    worth = goal.worth(sample.labels)
    steps = min(T("STEPS", 300), max(40, rows // 16))
    neighbours = min(rows, _NEIGHBOURS if rows > 2000 else _NEIGHBOURS // 2)
    weights = column_weights(
        values, categorical, sample.labels, worth / (worth.mean() or 1), neighbours, steps, T("DECAY", 0.003)
    )
    factors = np.sqrt(weights * (standard > 0))
    factors /= factors.max() * T("TOP", 0.8) or 1.0
    edges = np.array(COLUMN_WEIGHTS[1:]) / np.sqrt(2)
    return tuple(edges.searchsorted(factors).tolist())


def _try(sample: Sample, geometry: Geometry, goal: Goal, judge: Judge, seed: int) -> float:
    from dlmdist.engine.board import rank_columns

    board = small_board(sample, rank_columns(sample, goal.book), goal.book, geometry.metric)
    start = Walk(goal.empty_list(sample.labels, geometry.scaling))
    return walk_alone(board, goal, judge, start, T("PROUNDS", 8), seed).best.score
