"""Finds the columns that could stand in for those that a list names. Predictions never depend on them.

A column is equivalent for a test on one column if some test on it splits the training rows in the same way, or the
opposite way. It is equivalent for a term of a sum if it is a linear function of that term's column, as a copy or a
complemented marker is. A few rows of the search's sample rule out nearly all columns, and the counting pass tries the
rest on all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.setup import Candidate
from dlmdist.data.blocks import Block
from dlmdist.engine.sample import Sample
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.kinds import Test
from dlmdist.scores.metric import Metric, dense_columns, is_dense
from dlmdist.scores.sources import FeatureScores
from dlmdist.search.problem import Problem

_ROWS_PER_SIDE = (3, 8, 32, 256, 4096)
"""Each round tries the columns that are left on so many rows from each side of a test."""
_ROWS_FOR_TERMS = (24, 256, 4096)
_CELLS_AT_ONCE = 1 << 22
_MOST_CATEGORIES = 32
"""A column with more categories on one side of a test is like a row name, which can reproduce any split."""
_ANGLE_TOLERANCE, _LINE_TOLERANCE = 1e-7, 1e-9
"""How far rounding may move a column's direction on the sample, and a value as a share of the column's range."""


class _Side(NamedTuple):
    """The values that each of some columns takes on one side of a test."""

    low: np.ndarray
    high: np.ndarray
    has_missing: np.ndarray
    categories: list[frozenset[float] | None]
    """For the categorical columns alone, and None where there are too many."""

    @classmethod
    def of(cls, values: np.ndarray, is_category: np.ndarray) -> _Side:
        values = values if len(values) else np.empty((0, len(is_category)))
        if values.dtype.kind != "f":  # several times as fast, and nothing is missing
            return cls(values.min(axis=0), values.max(axis=0), np.zeros(len(is_category), bool), [])
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        codes = (np.unique(column[~np.isnan(column)]) for column in values.T[is_category])
        return cls(low, high, np.asarray(np.isnan(values).any(axis=0)), [_few(each.tolist()) for each in codes])

    def joined(self, other: _Side) -> _Side:
        pairs = zip(self.categories, other.categories, strict=True)
        categories = [None if ours is None or theirs is None else _few(ours | theirs) for ours, theirs in pairs]
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Side(low, high, self.has_missing | other.has_missing, categories)

    def is_apart(self, other: _Side, is_category: np.ndarray) -> np.ndarray:
        """For each column, whether a cut or a set of categories tells the two sides apart."""
        apart = (self.high < other.low) | (other.high < self.low)
        pairs = zip(self.categories, other.categories, strict=True)
        apart[is_category] = [ours is not None and theirs is not None and not ours & theirs for ours, theirs in pairs]
        return np.asarray(apart & ~(self.has_missing & other.has_missing))


@dataclass(frozen=True)
class _SplitCandidates:
    """The columns that may split the rows as a test does."""

    test: Test
    others: np.ndarray
    is_category: np.ndarray

    def summarise(self, source: FeatureScores) -> tuple[_Side, _Side]:
        fired = self.test.fires(source, np.arange(source.features.shape[0]))
        values = dense_columns(source.features, self.others)
        return _Side.of(values[fired], self.is_category), _Side.of(values[~fired], self.is_category)

    def confirmed(self, summaries: list[tuple[_Side, _Side]]) -> np.ndarray:
        inside, outside = (reduce(_Side.joined, sides) for sides in zip(*summaries, strict=True))
        return np.asarray(self.others[inside.is_apart(outside, self.is_category)])


@dataclass(frozen=True)
class _TermCandidates:
    """The columns that may lie on a line with a column of a sum. Two rows of the sample fix each line."""

    column: int
    others: np.ndarray
    own_ends: np.ndarray
    other_ends: np.ndarray

    def summarise(self, source: FeatureScores) -> np.ndarray:
        values = dense_columns(source.features, np.append(self.column, self.others)).astype(np.float64)
        spans = self.other_ends[1] - self.other_ends[0]
        expected = self.other_ends[0] + (values[:, :1] - self.own_ends[0]) / np.ptp(self.own_ends) * spans
        on_line = np.isclose(values[:, 1:], expected, rtol=0, atol=_LINE_TOLERANCE * np.abs(spans), equal_nan=True)
        return np.asarray(on_line.all(axis=0))

    def confirmed(self, summaries: list[np.ndarray]) -> np.ndarray:
        return np.asarray(self.others[np.all(summaries, axis=0)])


class EquivalentColumns:
    """A `BlockReduction`. Its candidates are keyed by a test on one column, or by the column of a term."""

    def __init__(self, lists: Sequence[Candidate], problem: Problem) -> None:
        uses = {use for each in lists for tests in each.rules for test in tests for use, _ in _uses(test)}
        self._candidates: dict[Test | int, Any] = {}
        if uses:
            categorical = problem.dataset.schema.categorical
            self._candidates = problem.runner.call(_narrow, problem.sample, list(uses), categorical)
        self._summaries: dict[Test | int, list[Any]] = {use: [] for use in self._candidates}

    def of_block(self, block: Block) -> list[Any]:
        source = _column_scores(block.features)
        return [candidates.summarise(source) for candidates in self._candidates.values()]

    def add(self, result: list[Any]) -> None:
        for summaries, summary in zip(self._summaries.values(), result, strict=True):
            summaries.append(summary)

    def of(self, model: DecisionList) -> tuple[tuple[int, tuple[int, ...]], ...]:
        """Each column that has equivalents, with them. They can replace it in every test that names it."""
        found: dict[int, set[int]] = {}
        for use, column in {pair for test in model.tests for pair in _uses(test)}:
            others = self._candidates[use].confirmed(self._summaries[use]).tolist() if use in self._candidates else ()
            found[column] = found.get(column, set(others)).intersection(others)
        return tuple((column, tuple(sorted(found[column]))) for column in sorted(found) if found[column])


def _uses(test: Test) -> list[tuple[Test | int, int]]:
    return [(column if test.weights else test, column) for column in test.named_columns]


def _few(codes: Any) -> frozenset[float] | None:
    return frozenset(codes) if len(codes) <= _MOST_CATEGORIES else None


def _column_scores(features: Any) -> FeatureScores:
    return FeatureScores(features, Metric("euclidean", {}, 0), {})


def _narrow(sample: Sample, uses: list[Test | int], categorical: tuple[int, ...]) -> dict[Test | int, Any]:
    """The candidates for those uses that have any."""
    source = _column_scores(sample.features)
    is_category = np.zeros(sample.features.shape[1], bool)
    is_category[list(categorical)] = True
    found: dict[Test | int, Any] = {
        use: _narrow_split(source, use, is_category) for use in uses if isinstance(use, Test)
    }
    if terms := [use for use in uses if not isinstance(use, Test)]:
        found |= {each.column: each for each in _narrow_terms(sample.features, np.array(terms), is_category)}
    return {use: candidates for use, candidates in found.items() if len(candidates.others)}


def _narrow_split(source: FeatureScores, test: Test, is_category: np.ndarray) -> _SplitCandidates:
    fired = test.fires(source, np.arange(source.features.shape[0]))
    sides = np.flatnonzero(fired), np.flatnonzero(~fired)
    if not min(map(len, sides)):
        return _SplitCandidates(test, np.empty(0, np.int64), is_category[:0])
    others = np.arange(len(is_category))
    for count in _ROWS_PER_SIDE:
        inside, outside = (_cells(source.features, rows[:count], others) for rows in sides)
        as_numbers, by_category = np.zeros(len(others), bool), is_category[others]
        kept = _Side.of(inside, as_numbers).is_apart(_Side.of(outside, as_numbers), as_numbers)
        if by_category.any():
            kept[by_category] = ~_share_a_value(inside[:, by_category], outside[:, by_category])
        others = others[kept]
        if not (others != test.column).any():
            break
    others = others[others != test.column]
    return _SplitCandidates(test, others, is_category[others])


def _share_a_value(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column. The two together then have fewer distinct values than they have apart."""

    def distinct(values: np.ndarray) -> np.ndarray:
        return np.asarray(1 + np.count_nonzero(np.diff(np.sort(np.nan_to_num(values, nan=-1), axis=0), axis=0), axis=0))

    return np.asarray(distinct(np.concatenate([first, second])) < distinct(first) + distinct(second))


def _cells(features: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if is_dense(features) and len(columns) == features.shape[1]:  # whole rows are copied far faster
        return np.asarray(features[rows])
    return dense_columns(features, columns, rows)


def _narrow_terms(features: Any, terms: np.ndarray, is_category: np.ndarray) -> list[_TermCandidates]:
    columns = np.flatnonzero(~is_category)
    for rows in _ROWS_FOR_TERMS if is_dense(features) else (features.shape[0],):
        angles = _directions(features[:rows], columns)
        order = np.argsort(angles, kind="stable")
        own = angles[columns.searchsorted(terms)]
        starts, ends = (angles[order].searchsorted(own + sign * _ANGLE_TOLERANCE) for sign in (-1, 1))
        runs = {run: columns[order[slice(*run)]] for run in set(zip(starts.tolist(), ends.tolist(), strict=True))}
        columns = np.unique(np.concatenate(list(runs.values())))
    found = []
    for column, start, end in zip(terms.tolist(), starts.tolist(), ends.tolist(), strict=True):
        if end - start > 1:
            values = dense_columns(features, [column])[:, 0].astype(np.float64)
            extremes = np.array([np.nan_to_num(sign * values, nan=np.inf).argmin() for sign in (1, -1)])
            others = np.setdiff1d(runs[start, end], column)
            other_ends = dense_columns(features, others, extremes).astype(np.float64)
            varies = (np.ptp(other_ends, axis=0) > 0) & (np.ptp(values[extremes]) > 0)
            found.append(_TermCandidates(column, others[varies], values[extremes], other_ends[:, varies]))
    return found


def _directions(features: Any, columns: np.ndarray) -> np.ndarray:
    """An angle for each column, from two random contrasts of its rows. A linear function of a column has the same."""
    contrasts = np.random.default_rng(0).normal(size=(2, features.shape[0]))
    contrasts -= contrasts.mean(axis=1, keepdims=True)
    if is_dense(features):
        pieces = np.array_split(columns, 1 + len(columns) * len(features) // _CELLS_AT_ONCE)
        first, second = np.hstack([contrasts @ _shifted(features.take(piece, axis=1)) for piece in pieces])
    else:
        first, second = (contrasts @ features)[:, columns]
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.arctan(first / second), nan=np.pi))  # constant columns all get pi


def _shifted(values: np.ndarray) -> np.ndarray:
    """A constant column becomes exactly zero, and a missing value takes the middle of its column's range."""
    shifted = np.subtract(values, np.fmin.reduce(values), dtype=np.float64)
    if values.dtype.kind != "f":
        return np.asarray(shifted)
    return np.where(np.isnan(shifted), np.fmax.reduce(shifted, initial=0) / 2, shifted)
