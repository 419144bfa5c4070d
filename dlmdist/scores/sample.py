"""The rows on which the default search proposes tests, laid out for speed."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dlmdist.scores.bins import OTHER_CATEGORY, Bins
from dlmdist.scores.compiled import kernel
from dlmdist.scores.decimals import decimal_parts, shortest_between
from dlmdist.scores.metric import Metric
from dlmdist.scores.regression import standardise
from dlmdist.scores.sources import sum_by_rows

_PROBE_ROWS = 4096
_MOST_CLASSES = 1000
_CACHE_BYTES, _CACHE_BYTES_PER_ROW = 1 << 27, 1000
_ROWS_AT_ONCE = 2048


@dataclass
class CodedScores:
    """What the scores in a matrix of codes stand for: first some columns, and then the distances to some anchors."""

    columns: np.ndarray
    """In ascending order. Of a wide table, only those that tell the classes apart best."""
    anchors: tuple[int, ...]
    bins: Bins
    categories: Mapping[float, str]
    """The text of each category."""
    round_cuts: Callable[[int, float, float], Iterable[float]]
    """The cuts on a column between two values that read better than any decimal, such as midnights."""
    cuts_on_edges: bool = False
    """Whether the rows are known by their codes alone, so that a cut on a column has to be an edge of its bins."""

    def score_of(self, column: int) -> int:
        return int(self.columns.searchsorted(column))

    def score_of_anchor(self, anchor: int) -> int:
        return len(self.columns) + self.anchors.index(anchor)

    @cached_property
    def is_column(self) -> np.ndarray:
        return np.arange(len(self.bins.sizes)) < len(self.columns)

    @cached_property
    def unordered(self) -> np.ndarray:
        """Whether each score is anything but a numeric column."""
        return self.bins.categorical | ~self.is_column

    def category(self, score: int, code: int) -> str | None:
        """The text behind a code, or None for a missing value."""
        value = self.bins.values[score, code]
        assert value != OTHER_CATEGORY
        return None if np.isnan(value) else self.categories[value]

    def cut_between(self, column: int | None, low: float, high: float) -> float:
        """A short cut between two neighbouring scores. `column` is None for any other score."""
        if column is None:
            return shortest_between(low, high, computed=True)
        if not self.cuts_on_edges:
            return next(iter(self.round_cuts(column, low, high)), None) or shortest_between(low, high)
        edges = self.bins.edges[self.score_of(column)]
        between = edges[edges.searchsorted(low) : edges.searchsorted(high)].tolist()
        return float(min(between, key=lambda edge: len(decimal_parts(edge)[1]), default=low))


class AnchorPool(NamedTuple):
    """The sample's first rows, which may be anchors, and their coded distances to its first rows."""

    features: Any
    metric: Metric
    positions: np.ndarray
    """Of the rows that may be anchors. The codes may cover only the first of them."""
    codes: np.ndarray
    """Tiles by rows by anchors."""
    bins: Bins

    def as_anchors(self, places: Any) -> Any:
        """These rows of the sample, as `Metric.between` takes its anchors."""
        return np.asarray(places) if self.metric.precomputed else self.features[places]

    def place(self, anchor: int) -> int:
        return int((self.positions == anchor).argmax())


class Standardised(NamedTuple):
    """The numeric columns that vary, in comparable units."""

    columns: np.ndarray
    scales: np.ndarray
    matrix: np.ndarray
    """Rows by columns, as `scores.regression` takes them."""
    share_a_unit: bool


class ArrayCache(dict[Any, np.ndarray]):
    """It starts afresh whenever it is full."""

    def __init__(self, limit: int) -> None:
        self.limit, self.nbytes = limit, 0

    def put(self, key: Any, value: np.ndarray) -> np.ndarray:
        if self.nbytes > self.limit:
            self.clear()
            self.nbytes = 0
        self[key] = value
        self.nbytes += value.nbytes
        return value


@dataclass
class CodedSample:
    """Rows in random order. It is a `ScoreSource`, with the same arithmetic as prediction."""

    coded: CodedScores
    values: np.ndarray
    """Scores by rows."""
    codes: np.ndarray
    """Tiles by rows by scores."""
    labels: np.ndarray
    weights: np.ndarray
    """The user's weight of each row, times the number of rows that it stands for."""
    pool: AnchorPool | None = None

    def __post_init__(self) -> None:
        room = cache_bytes(len(self.labels))
        self.remembered = ArrayCache(room - room // 4)
        """Results that are asked for again and again, such as where a test fires."""
        self._recent_scores = ArrayCache(room // 4)

    @cached_property
    def all_rows(self) -> np.ndarray:
        return np.arange(len(self.labels), dtype=np.uint32)

    @cached_property
    def row_weights(self) -> np.ndarray:
        """For each class, the weight of a row that is picked in proportion to its weight."""
        totals, squares = (np.bincount(self.labels, self.weights**power, _MOST_CLASSES) for power in (1, 2))
        return np.where(totals > 0, squares / totals.clip(1e-300), 1.0)

    def reweighted(self, weights: np.ndarray) -> CodedSample:
        """The same rows with other weights. The two share all that does not depend on those."""
        other = copy(self)
        other.weights = weights
        vars(other).pop("row_weights", None)
        return other

    def column(self, column: int, rows: np.ndarray) -> np.ndarray:
        return self._pick(self.values[self.coded.score_of(column)], rows)

    def distance(self, anchor: int, rows: np.ndarray) -> np.ndarray:
        if self.pool is None:
            return self._pick(self.values[self.coded.score_of_anchor(anchor)], rows)
        if (distances := self._recent_scores.get(anchor)) is None:
            centre = self.pool.as_anchors([self.pool.place(anchor)])
            if 4 * len(rows) < len(self.labels):
                return np.asarray(self.pool.metric.between(centre, self.pool.features, rows)[0])
            distances = self._recent_scores.put(anchor, self.pool.metric.between(centre, self.pool.features)[0])
        return self._pick(distances, rows)

    def weighted_sum(self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        chosen, key = self.coded.columns.searchsorted(columns), (columns.tobytes(), weights.tobytes())
        if (sums := self._recent_scores.get(key)) is None:
            if 6 * len(rows) < len(self.labels):
                return sum_by_rows(self.values.T, chosen, weights, rows)
            sums = self._recent_scores.put(key, _sum_by_columns(self.values, chosen, weights))
        return self._pick(sums, rows)

    def _pick(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (scores if len(rows) == len(scores) else scores.take(rows)).astype(np.float64, copy=False)

    @cached_property
    def standardised(self) -> Standardised:
        chosen = np.flatnonzero(~self.coded.unordered)
        centres, deviations, ranges = _score_moments(self.values, chosen, min(len(self.labels), _PROBE_ROWS))
        varied = ranges > np.maximum(1e-12 * np.abs(centres), 1e-150)  # or a ratio of two scales could overflow
        deviations = deviations[varied]
        if alike := share_a_unit(ranges[varied]):  # a pixel that is seldom lit must not be blown up
            deviations = np.hypot(deviations, np.quantile(deviations, 0.9) / 2)
        matrix = standardise(self.values, chosen[varied], centres[varied], 1 / deviations)
        return Standardised(self.coded.columns[chosen[varied]], 1 / deviations, matrix, alike)


def cache_bytes(rows: int) -> int:
    """How much a sample of so many rows may remember."""
    return min(_CACHE_BYTES, _CACHE_BYTES_PER_ROW * rows)


def share_a_unit(ranges: np.ndarray) -> bool:
    """Whether columns with these ranges look like pixels, or the coordinates of an embedding."""
    ranges = ranges[ranges > 0]
    return len(ranges) > 0 and bool(ranges.max() <= 3 * np.median(ranges))


@kernel
def _score_moments(values: np.ndarray, chosen: np.ndarray, rows: int) -> np.ndarray:
    """Each score's mean, standard deviation and range on the first rows, without its missing values."""
    moments = np.zeros((3, len(chosen)))
    for place in range(len(chosen)):
        count, origin, total, squares, low, high = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for value in values[chosen[place], :rows]:
            if value == value:
                origin = origin if count else value  # so that a large offset does not cancel
                gap, count = value - origin, count + 1
                total, squares, low, high = total + gap, squares + gap * gap, min(low, gap), max(high, gap)
        mean = total / max(1, count)
        moments[0, place], moments[2, place] = origin + mean, high - low
        moments[1, place] = np.sqrt(squares / max(1, count) - mean * mean)
    return moments


@kernel
def _sum_by_columns(values: np.ndarray, chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Four terms to each load and store of the sums, still added one after the other."""
    sums, whole = np.zeros(values.shape[1]), len(chosen) - len(chosen) % 4
    for start in range(0, len(sums), _ROWS_AT_ONCE):
        part = sums[start : start + _ROWS_AT_ONCE]
        for t in range(0, whole, 4):
            x0, x1 = values[chosen[t], start:], values[chosen[t + 1], start:]
            x2, x3 = values[chosen[t + 2], start:], values[chosen[t + 3], start:]
            w0, w1, w2, w3 = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
            for i in range(len(part)):
                part[i] = part[i] + w0 * x0[i] + w1 * x1[i] + w2 * x2[i] + w3 * x3[i]
        for t in range(whole, len(chosen)):
            x0, w0 = values[chosen[t], start:], weights[t]
            for i in range(len(part)):
                part[i] += w0 * x0[i]
    return sums
