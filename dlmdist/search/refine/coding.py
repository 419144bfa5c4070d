"""Turns the sample's rows into the `CodedSample` that every worker proposes rules on."""

from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.border_code import Codebook
from dlmdist.certificate.options import Options
from dlmdist.data.schema import Schema
from dlmdist.engine.runner import Held, Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.workdir import fingerprint
from dlmdist.scores.bins import Bins, tile_shape
from dlmdist.scores.metric import Metric, dense_columns, is_dense
from dlmdist.scores.sample import AnchorPool, CodedSample, CodedScores
from dlmdist.scores.screening import column_merits
from dlmdist.search.problem import Problem

_BINS, _PROBE_ROWS = 64, 2048
"""A column of the sample gets about this many bins, placed by this many rows."""
_ALL_COLUMNS, _SCREENED_COLUMNS, _CODED_CELLS = 1024, 512, 1 << 26
"""Up to this many columns are all coded. Of more, or of more cells than the last, the best are chosen."""
_SCREENED_AT_ONCE, _SCREENED_CELLS = 1 << 13, 1 << 28
_POOL_BINS, _POOL_PROBES = 96, 512
_SIDE_POOL, _SIDE_POOL_ROWS, _SIDE_POOL_TERMS = 64, 2048, 1 << 27
"""Where distances are only one choice among others, this many anchors are coded on this many rows, if that takes no
more than this many terms."""
_MAIN_POOL = 512
_BYTES_PER_ANCHOR = 10_000
"""What an anchor takes besides its codes, as measured."""


class Coding(NamedTuple):
    """The shape of a coded sample. It follows from the table's shape and the settings."""

    columns: int
    anchors: int
    anchor_rows: int
    """The distances from the first `anchors` rows to the first `anchor_rows` rows are coded."""

    @classmethod
    def of(cls, options: Options, book: Codebook) -> Coding:
        columns = book.columns if options.uses_columns else 0
        if columns > _ALL_COLUMNS or columns * book.sample > _CODED_CELLS:
            columns = min(columns, _SCREENED_COLUMNS, max(64, _CODED_CELLS // book.sample))
        if not options.uses_anchors:
            return cls(columns, 0, 0)
        if options.candidates != "auto":
            return cls(columns, book.pool, book.sample)
        if asks_for_distances(options):
            return cls(columns, min(book.pool, _MAIN_POOL), book.sample)
        rows = min(book.sample, _SIDE_POOL_ROWS)
        anchors = min(book.pool, _SIDE_POOL)
        return cls(columns, anchors, rows) if anchors * rows * book.columns <= _SIDE_POOL_TERMS else cls(columns, 0, 0)

    def nbytes(self, rows: int) -> int:
        """On each worker: a value, a code and a standardised value for each cell, and the anchors' codes."""
        return 11 * self.columns * rows + self.anchors * (self.anchor_rows + _BYTES_PER_ANCHOR)


def asks_for_distances(options: Options) -> bool:
    return options.metric != "euclidean" or options.candidates != "auto" or not options.uses_columns


def choose_columns(problem: Problem, count: int, decided: np.ndarray, kept: set[int]) -> np.ndarray:
    """The columns to code: those in `kept`, and the best at telling the classes apart within each rule's rows.

    `decided` is the deciding rule of each row of the sample. The workers share the columns out.
    """
    width = problem.book.columns
    if count in (0, width):
        return np.arange(count)
    present = problem.labels[:, None] == np.unique(problem.labels)[1:]
    weighted, residuals = problem.weights[:, None] * present, np.zeros(present.shape)
    for rule in np.unique(decided):
        own = decided == rule
        share = weighted[own].sum(axis=0) / (problem.weights[own].sum() or 1.0)
        residuals[own] = weighted[own] - problem.weights[own, None] * share
    step = max(_SCREENED_AT_ONCE, -(-width // (16 * problem.runner.threads)))
    spans = [slice(start, min(start + step, width)) for start in range(0, width, step)]
    merits = np.concatenate(problem.runner.map(_merits, [(problem.sample, span, residuals) for span in spans]))
    if len(problem.book.categorical) <= count // 2:
        merits[list(problem.book.categorical)] = np.inf
    merits[list(kept)] = np.inf
    return np.sort(np.argsort(-merits, kind="stable")[: max(count, len(kept))])


def hold_coded_sample(problem: Problem, metric: Metric, coding: Coding, columns: np.ndarray) -> Held:
    """Every worker gets it whole. With a work folder, they share the anchors' distances out and store them."""
    runner, book, matrix = problem.runner, problem.book, None
    if coding.anchors:
        (tiles, width), key = tile_shape(coding.anchors), ""
        if problem.workdir is not None:
            distance = metric.name, metric.params, metric.scales, metric.mismatch
            key = fingerprint("pool", runner.call(getattr, problem.sample, "digest"), *distance, coding.anchors)
        shape = (tiles, coding.anchor_rows, width)
        matrix = ScoreMatrix.open(problem.workdir, key, shape, (1, *shape[1:]))
        if matrix.stored and runner.client:
            runner.map(_store_tile, [(problem.sample, metric, coding, matrix, tile) for tile in range(tiles)])
    return runner.replicate(
        _coded_sample,
        problem.sample,
        problem.dataset.schema,
        columns,
        problem.weights,
        (metric, coding, matrix, problem.positions[: book.pool]),
    )


def probe_rows(labels: np.ndarray, count: int) -> np.ndarray:
    """The first rows of each class, so that the bins also resolve a rare one."""
    classes = np.unique(labels)
    firsts = [np.flatnonzero(labels == label)[: count // (2 * len(classes)) + 1] for label in classes]
    return np.union1d(np.arange(min(len(labels), count // 2)), np.concatenate(firsts))


def _merits(sample: Sample, span: slice, residuals: np.ndarray) -> np.ndarray:
    features = sample.block.features
    rows = max(2000, _SCREENED_CELLS // features.shape[1]) if is_dense(features) else len(residuals)
    return column_merits(features[:rows], span, residuals[:rows] - residuals[:rows].mean(axis=0))


def _coded_sample(
    runner: Runner, sample: Sample, schema: Schema, columns: np.ndarray, weights: np.ndarray, pool: tuple[Any, ...]
) -> CodedSample:
    values = by_column(sample.block.features, columns)
    categorical = np.isin(columns, schema.categorical)
    bins = Bins.of(values[:, probe_rows(sample.labels, _PROBE_ROWS)], categorical, _BINS)
    for score in np.flatnonzero(categorical).tolist():
        bins.list_categories(score, values[score])
    coded = CodedScores(columns, (), bins, sample.block.categories, schema.round_cuts)
    labels, anchors = sample.labels.astype(np.uint16), _anchor_pool(runner, sample, *pool)
    return CodedSample(coded, values, bins.encode(values), labels, np.array(weights), anchors)


def by_column(features: Any, columns: np.ndarray) -> np.ndarray:
    """Some columns by all rows: bytes if the features are, and else float64."""
    if not is_dense(features):
        return np.asarray(features[:, columns].T.toarray(order="C"))
    values = np.empty((len(columns), features.shape[0]), np.uint8 if features.dtype == np.uint8 else np.float64)
    for start in range(0, values.shape[1], 512):  # so that the transposition stays in the cache
        rows = features[start : start + 512]
        values[:, start : start + 512] = (rows if len(columns) == rows.shape[1] else dense_columns(rows, columns)).T
    return values


def _anchor_pool(
    runner: Runner, sample: Sample, metric: Metric, coding: Coding, matrix: ScoreMatrix | None, positions: np.ndarray
) -> AnchorPool | None:
    if matrix is None:
        return None
    codes = np.empty(matrix.shape, np.uint8)

    def fill(tile: int) -> Bins:
        bins, codes[tile : tile + 1] = _pool_tile(sample, metric, coding, matrix, tile)
        return bins

    bins = Bins.joined(runner.map(fill, [(tile,) for tile in range(len(codes))]))
    return AnchorPool(sample.features, metric, positions, codes, bins)


def _pool_tile(
    sample: Sample, metric: Metric, coding: Coding, matrix: ScoreMatrix, tile: int
) -> tuple[Bins, np.ndarray]:
    width = matrix.shape[2]
    places = np.arange(tile * width, min((tile + 1) * width, coding.anchors))
    anchors, rows = sample.anchors(metric, places), np.arange(coding.anchor_rows)
    probes = metric.between(anchors, sample.features, rows[:_POOL_PROBES], rough=True)
    bins = Bins.of(probes, np.zeros(len(places), bool), _POOL_BINS)

    def compute() -> np.ndarray:
        codes = np.zeros((1, len(rows), width), np.uint8)
        for part in np.array_split(rows, len(rows) // 8192 + 1):
            distances = (
                probes if len(rows) <= _POOL_PROBES else metric.between(anchors, sample.features, part, rough=True)
            )
            codes[:, part, : len(places)] = bins.encode(distances)
        return codes

    return bins, matrix.chunk(tile, 0, compute)


def _store_tile(*arguments: Any) -> None:
    _pool_tile(*arguments)
