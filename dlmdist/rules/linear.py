"""Euclidean balls, holes and half-spaces as one float32 matrix product, with a bound on its rounding.

Take the scaled row z and anchor b from a common centre, in a power-of-two unit in which no anchor is longer than 1.
Then D = |z|^2 - 2 z.b + |b|^2, so a score less its limit is  q |z|^2 + w.z + k,  where q is 1, -1 or 0.

Let e = 2^-24, n be the number of columns, and B the largest of the rule's |b|^2 and |limit|. In any order of addition,
w.z is off by about (n + 2) e |w| |z| and |z|^2 by (n + 3) e |z|^2. As |w| <= 4 sqrt(B) for a half-space, and half that
for the others, the sum is off by 2 (n + 3) e (|z|^2 + B). Rounding k and the last two additions costs under 12 e times
the same. The slack, 4 (n + 8) e (|z|^2 + B), leaves the rest for terms of higher order, underflow, and the float64
rounding of the exact score. A row is decided here only if every estimate is further than that from 0.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dlmdist.rules.kinds import Test
from dlmdist.scores.centring import centre_rows
from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import Metric, is_dense, read_only
from dlmdist.scores.sources import FeatureScores

_MOST_COLUMNS = 1 << 14
_TILE_CELLS = 1 << 16
_LEAST_SIZE = 2.0**-40  # so that the slack outweighs all underflow


class LinearTests:
    def __init__(self, tests: Sequence[Test], source: FeatureScores) -> None:
        """`usable` tells whether the anchors and limits are ones for which the bound holds."""
        metric = source.metric
        signs = np.array([1 if test.fires_below else -1 for test in tests])
        limits = signs * np.array([test.threshold for test in tests], np.float64)
        paired = np.array([len(test.anchors) == 2 for test in tests])
        anchors = [source.anchors[test.anchors[end]] for end in (0, -1) for test in tests]
        picked = np.concatenate([anchor if is_dense(anchor) else anchor.toarray() for anchor in anchors])
        width = len(metric.scales)
        # Reading whole rows, with zeros for the columns that do not count, is several times as fast as a gather.
        self._columns = np.arange(width, dtype=np.uint32) if width <= 3 * len(metric.columns) else metric.columns
        self._factors = metric.scales[self._columns]
        with np.errstate(all="ignore"):
            points = np.where(self._factors == 0, 0, picked[:, self._columns] * self._factors)
            self._centre = np.median(points, axis=0)
            near, far = np.split(points - self._centre, 2)
            near_norms, far_norms = np.square(near).sum(axis=1), np.square(far).sum(axis=1)
        sizes = np.max([near_norms, far_norms, np.abs(limits)], axis=0)
        self.usable = bool(1e-200 < sizes.max() < 1e200)  # false too if an anchor has a missing value
        if not self.usable:
            return
        self._shrink = 2.0 ** -math.ceil(math.log2(sizes.max()) / 2)
        area = self._shrink**2
        self._weights = (-2 * self._shrink * signs[:, None] * (near - paired[:, None] * far)).astype(np.float32)
        constants = (signs * (near_norms - paired * far_norms) - limits) * area
        self._terms = np.column_stack([signs * ~paired, constants, sizes * area + _LEAST_SIZE]).astype(np.float32)

    @staticmethod
    def suit(metric: Metric, features: Any) -> bool:
        plain = metric.name == "euclidean" and not metric.mismatch.any()
        return plain and is_dense(features) and 0 < len(metric.columns) <= _MOST_COLUMNS

    def fire(self, features: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Conditions by rows, and the places in `rows` for which that is not to be trusted."""
        width, features = len(self._centre), read_only(features)
        fired, unsure = np.empty((len(self._terms), len(rows)), bool), np.zeros(len(rows), bool)
        step = max(64, _TILE_CELLS // max(width, len(self._terms)))
        tile, ones = np.empty((min(step, len(rows)), width), np.float32), np.ones(width, np.float32)
        rate = np.float32(4 * (width + 8) * 2.0**-24)
        with np.errstate(all="ignore"):  # a row that overflows is marked unsure
            for start in range(0, len(rows), step):
                picked = rows[start : start + step]
                centred = tile[: len(picked)]
                centre_rows(features, picked, self._columns, self._factors, self._centre, self._shrink, centred)
                products = self._weights @ centred.T
                _compare(products, np.square(centred, out=centred) @ ones, self._terms, rate, start, fired, unsure)
        return fired, np.flatnonzero(unsure)


@kernel
def _compare(
    products: np.ndarray,
    norms: np.ndarray,
    terms: np.ndarray,
    rate: np.float32,
    start: int,
    fired: np.ndarray,
    unsure: np.ndarray,
) -> None:
    doubts = unsure[start:]
    for i in range(len(terms)):
        quadratic, constant, size = terms[i, 0], terms[i, 1], terms[i, 2]
        linear, verdicts = products[i], fired[i, start:]
        for r in range(len(norms)):
            estimate = quadratic * norms[r] + linear[r] + constant
            verdicts[r] = estimate < 0
            doubts[r] |= not abs(estimate) > rate * (norms[r] + size)  # NaN and infinity too
