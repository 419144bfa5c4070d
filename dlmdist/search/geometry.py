"""Chooses how columns are scaled in distances. The compression code pays for the choice."""

import numpy as np

from dlmdist.certificate.border_code import (
    COLUMN_WEIGHTS,
    CONTRASTED,
    STANDARDISED,
    UNSCALED,
    WEIGHTED,
    Codebook,
    Scaling,
)
from dlmdist.certificate.scaling import column_scales, fitted_rows
from dlmdist.engine.sample import Sample
from dlmdist.scores.metric import Metric, dense_columns, is_dense
from dlmdist.scores.moments import column_moments
from dlmdist.scores.relevance import column_weights
from dlmdist.scores.sample import share_a_unit
from dlmdist.search.problem import Geometry, Problem

_MAX_WEIGHTED_COLUMNS = 200
_MIN_CONTRASTED_COLUMNS = 50
_ROWS, _CELLS, _ANCHORS, _VOTERS = 4000, 1 << 22, 256, 5
"""A scaling is judged by how well the nearest few of some anchors tell the class of at most so many rows and cells."""
_ANCHOR_CELLS = 1 << 24
"""The cells of wide anchor rows that are copied to float64 at once."""
_NEIGHBOURS = 512
_HANDICAPS = {UNSCALED: 1.0, STANDARDISED: 1.0, WEIGHTED: 1.05, CONTRASTED: 0.98}
"""Weights are fitted to the trial's rows, which flatters them. Contrasts pay off more in a long search."""


def choose_geometry(problem: Problem, thoroughly: bool) -> Geometry:
    """Unless it is done `thoroughly`, columns in different units are standardised and no other scaling is tried."""
    runner, book = problem.runner, problem.book
    if not book.may_scale:
        return Geometry.unscaled(problem)
    problem.progress("choosing column scales", 0, None)
    rows = (
        min(book.sample, max(8 * book.reference, min(_ROWS, _CELLS // book.columns))) if thoroughly else book.reference
    )
    sample, weights = runner.hold(Sample.take, problem.sample, slice(rows)), problem.weights[:rows]
    scalings = runner.call(_scalings, sample, book, weights, thoroughly)
    choices = [Geometry(scaling, problem.metric(scales)) for scaling, scales in scalings]
    first_judged = max(min(_ANCHORS, rows // 2), *(fitted_rows(scaling, book) for scaling, _ in choices))
    if not thoroughly or len(choices) == 1 or not 0 < first_judged < rows:
        return choices[:2][-1]
    losses = runner.map(_disagreement, [(sample, metric, weights, first_judged) for _, metric in choices])
    return choices[int(np.multiply(losses, [_HANDICAPS[scaling.mode] for scaling, _ in choices]).argmin())]


def _scalings(
    sample: Sample, book: Codebook, weights: np.ndarray, thoroughly: bool
) -> list[tuple[Scaling, np.ndarray | None]]:
    """Return the scalings that are worth a trial, with their scales."""
    features, labels = sample.block.features, sample.labels
    standard = column_scales(Scaling(STANDARDISED), book, features, labels)
    assert standard is not None
    scalings = [Scaling()]
    if standard.any():
        reference = slice(book.reference)
        if book.categorical or not share_a_unit(column_moments(features[reference], labels[reference]).ranges):
            scalings.append(Scaling(STANDARDISED))
        if thoroughly and book.columns >= _MIN_CONTRASTED_COLUMNS and book.sample >= 8 * book.reference:
            scalings.append(Scaling(CONTRASTED))
        if thoroughly and 1 < book.columns <= _MAX_WEIGHTED_COLUMNS:
            scalings.append(Scaling(WEIGHTED, _relevance(sample, book, weights, standard)))
    return [(scaling, column_scales(scaling, book, features, labels)) for scaling in scalings]


def _relevance(sample: Sample, book: Codebook, row_weights: np.ndarray, standard: np.ndarray) -> tuple[int, ...]:
    """Return each column's place in COLUMN_WEIGHTS."""
    values = dense_columns(sample.features, np.arange(len(standard))).T.astype(np.float64)
    categorical = np.isin(np.arange(len(standard)), list(book.categorical))
    for column in np.flatnonzero(categorical):
        values[column] = np.unique(values[column], return_inverse=True)[1]
    values -= np.nan_to_num(values[:, :1])
    values = np.clip(values * standard[:, None], -1e9, 1e9).astype(np.float32, order="C")
    rows = len(sample.labels)
    steps = min(300, max(40, rows // 16))
    neighbours = min(rows, _NEIGHBOURS if rows > 2000 else _NEIGHBOURS // 2)
    row_weights = (row_weights / (row_weights.mean() or 1)).astype(np.float32)
    weights = column_weights(values, categorical, sample.labels, row_weights, neighbours, steps)
    factors = np.sqrt(weights * (standard > 0))
    factors /= factors.max() * 0.8 or 1.0
    edges = np.array(COLUMN_WEIGHTS[1:]) / np.sqrt(2)
    return tuple(edges.searchsorted(factors).tolist())


def _disagreement(sample: Sample, metric: Metric, weights: np.ndarray, first_judged: int) -> float:
    """Return the weighted mean square of the share of a row's nearest anchors that have another class."""
    anchors, rows = np.arange(min(_ANCHORS, first_judged)), np.arange(first_judged, len(sample.labels))
    copied = len(anchors) * len(metric.columns) * is_dense(sample.features)
    parts = np.array_split(anchors, min(len(anchors), 1 + copied // _ANCHOR_CELLS))
    distances = np.vstack(
        [metric.between(sample.anchors(metric, part), sample.features, rows, rough=True) for part in parts]
    )
    nearest = np.argsort(distances.T, axis=1, kind="stable")[:, :_VOTERS]
    shares = (sample.labels[nearest] != sample.labels[rows, None]).mean(axis=1)
    return float((np.square(shares) * weights[rows]).sum())
