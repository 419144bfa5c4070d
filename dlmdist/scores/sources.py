"""Where a test gets its score from: a column, a distance to an anchor, or a weighted sum of columns."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import Metric, is_dense, read_only


class ScoreSource(Protocol):
    """Each method gives one float64 for each of `rows`, which ascend. A missing number gives NaN."""

    def column(self, column: int, rows: np.ndarray) -> np.ndarray: ...

    def distance(self, anchor: int, rows: np.ndarray) -> np.ndarray:
        """`anchor` is a training row's position."""

    def weighted_sum(self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The terms are added in the order given, with no fused multiply-add, as SQL and Python would add them."""


class FeatureScores:
    """The exact scores of a dense or sparse matrix. Prediction and the certificate use these."""

    def __init__(self, features: Any, metric: Metric, anchors: Mapping[int, Any]) -> None:
        """Each anchor is a matrix of one row or, for precomputed distances, an array with its column's number."""
        self.features, self.metric, self.anchors = features, metric, anchors

    def column(self, column: int, rows: np.ndarray) -> np.ndarray:
        if not is_dense(self.features):
            return self.weighted_sum(np.array([column]), np.ones(1), rows)
        return np.asarray(self.features[:, column][rows], np.float64)

    def distance(self, anchor: int, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.metric.between(self.anchors[anchor], self.features, rows)[0])

    def weighted_sum(self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if is_dense(self.features):
            return sum_by_rows(read_only(self.features), columns, weights, rows.astype(np.int64, copy=False))
        matrix, sums = self._by_column, np.zeros(self.features.shape[0])
        for column, weight in zip(columns, weights, strict=True):
            stored = slice(matrix.indptr[column], matrix.indptr[column + 1])
            sums[matrix.indices[stored]] += weight * matrix.data[stored]
        return sums[rows]

    @cached_property
    def _by_column(self) -> Any:
        return self.features.tocsc()


@kernel
def sum_by_rows(features: np.ndarray, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Four rows advance together, so that no addition waits for the one before it."""
    sums, last = np.empty(len(rows) + 3), len(rows) - 1
    for i in range(0, len(rows), 4):
        x0, x1 = features[rows[i]], features[rows[min(i + 1, last)]]
        x2, x3 = features[rows[min(i + 2, last)]], features[rows[min(i + 3, last)]]
        s0 = s1 = s2 = s3 = 0.0
        for term in range(len(columns)):
            j, weight = np.uint64(columns[term]), weights[term]
            s0, s1, s2, s3 = s0 + weight * x0[j], s1 + weight * x1[j], s2 + weight * x2[j], s3 + weight * x3[j]
        sums[i], sums[i + 1], sums[i + 2], sums[i + 3] = s0, s1, s2, s3
    return sums[: len(rows)]
