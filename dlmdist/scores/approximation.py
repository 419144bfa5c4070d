"""Fast approximate distances for steering a search. They are the same for any BLAS, tiling and number of threads."""

from typing import Any

import numpy as np

from dlmdist.scores import sums
from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import Metric, is_dense

_PRODUCT_COLUMNS = 24
_PROBE_ROWS, _PROBE_CELLS = 256, 1 << 22
_LARGEST = 1e15
_MAX_NORM = 1 << 24


class Approximation:
    """D between the first rows of `features` and all of them, in float32, up to a shift and a positive factor.

    Wide rows are rounded to whole numbers with a norm under 2^12. Every partial sum of their products is then a whole
    number under 2^24, so a float32 matrix product is exact in whatever order it adds. The few longer rows get exact
    distances.
    """

    def __init__(self, metric: Metric, features: Any) -> None:
        self.metric, self.features = metric, features
        self.rounded: np.ndarray | None = None
        if len(metric.columns) > _PRODUCT_COLUMNS and has_plain_products(metric, features):
            self._round()
        probe = self._distances(np.arange(min(8, *features.shape)), min(_PROBE_ROWS, features.shape[0]))
        self.shift = float(probe.min())
        self.factor = 1 / (float(np.median(probe)) - self.shift or float(probe.max()) - self.shift or 1.0)

    def _round(self) -> None:
        metric, features = self.metric, self.features
        probe = metric.scaled(features[: min(_PROBE_ROWS, 16 + _PROBE_CELLS // len(metric.columns))])
        centre = probe.mean(axis=0) * (metric.form == sums.SQUARES)
        lengths = np.sqrt(np.square(probe - centre).sum(axis=1))
        longest = max(1.0, 4090 - np.sqrt(len(centre)) / 2)
        self.unit = float(min(2 * lengths.max(), 8 * (np.median(lengths) or np.inf)) or 1.0) / longest
        self.rounded = np.empty((len(features), len(centre)), np.float32)
        self.norms = _round_rows(features, metric.columns, metric.factors, centre, self.unit, self.rounded)
        self.outlying = self.norms >= _MAX_NORM

    def _exact(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.metric.between(
            anchors if self.metric.precomputed else self.features[anchors], self.features, rows, rough=True
        )

    def _distances(self, anchors: np.ndarray, rows: int) -> np.ndarray:
        if self.rounded is None:
            return self._exact(anchors, np.arange(rows))
        metric, area = self.metric, np.float64(self.unit**2)
        products = self.rounded[anchors] @ self.rounded[:rows].T
        if metric.form == sums.PRODUCTS:
            distances = metric.from_products(products * area, self.norms[anchors] * area, self.norms[:rows] * area)
        else:
            _to_squares(products, self.norms[anchors], self.norms)
            distances = metric.from_squares(products * area) if metric.name == "rbf" else products
        unit = area if distances is products else 1.0
        with np.errstate(over="ignore"):
            if len(far := np.flatnonzero(self.outlying[:rows])):
                distances[:, far] = self._exact(anchors, far) / unit
            if len(far := np.flatnonzero(self.outlying[anchors])):
                distances[far] = self._exact(anchors[far], np.arange(rows)) / unit
        return distances

    def fill(self, anchors: np.ndarray, out: np.ndarray) -> None:
        """Writes anchors by rows."""
        step = len(anchors) if self.metric.name == "euclidean" and self.rounded is not None else 64
        for start in range(0, len(anchors), step):
            piece = slice(start, start + step)
            _normalise(self._distances(anchors[piece], out.shape[1]), self.shift, self.factor, out[piece])


def has_plain_products(metric: Metric, features: Any) -> bool:
    """Whether a matrix product gives this metric on these rows."""
    if metric.form not in (sums.SQUARES, sums.PRODUCTS) or not is_dense(features) or metric.mismatch.any():
        return False
    return bool(features.dtype == np.uint8 or not np.isnan(features.min()))


@kernel
def _round_rows(
    features: np.ndarray, columns: np.ndarray, factors: np.ndarray, centre: np.ndarray, unit: float, out: np.ndarray
) -> np.ndarray:
    """Returns the squared norms."""
    norms = np.empty(len(features))
    for r in range(len(features)):
        row, target = features[r], out[r]
        for j in range(len(columns)):
            target[j] = np.rint(max(-1e4, min(1e4, (row[columns[j]] * factors[j] - centre[j]) * (1 / unit))))
        norm = np.int64(0)
        for j in range(len(columns)):
            norm += np.int64(np.int32(target[j])) ** 2
        norms[r] = norm
    return norms


@kernel
def _to_squares(products: np.ndarray, anchor_norms: np.ndarray, row_norms: np.ndarray) -> None:
    for a in range(len(products)):
        line = products[a]
        for r in range(len(line)):
            line[r] = anchor_norms[a] + row_norms[r] - 2.0 * line[r]


@kernel
def _normalise(distances: np.ndarray, shift: float, factor: float, out: np.ndarray) -> None:
    for a in range(len(distances)):
        line, target = distances[a], out[a]
        for r in range(len(line)):
            value = (line[r] - shift) * factor
            target[r] = max(value, -_LARGEST) if value < _LARGEST else _LARGEST
