"""The distance D: the one definition that training, bounding and prediction share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dlmdist.scores import sums
from dlmdist.scores.sparse_sums import sparse_sums

_FORMS = {
    "euclidean": sums.SQUARES,
    "rbf": sums.SQUARES,
    "manhattan": sums.ABSOLUTES,
    "cosine": sums.PRODUCTS,
    "poly": sums.PRODUCTS,
    "precomputed": -1,
}
_CELLS_AT_ONCE = 1 << 21


def is_dense(features: Any) -> bool:
    return isinstance(features, np.ndarray)


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles a kernel apart for arrays that cannot be written, as pandas and Dask give. So all are made so."""
    view = array.view()
    view.flags.writeable = False
    return view


def dense_columns(features: Any, columns: Any, rows: np.ndarray | None = None) -> np.ndarray:
    """Some columns of a dense or sparse matrix, as an array of rows by columns."""
    if is_dense(features):
        return np.asarray(features[:, columns] if rows is None else features[np.ix_(rows, columns)])
    return np.asarray((features if rows is None else features[rows])[:, columns].toarray())


class Metric:
    def __init__(
        self,
        name: str,
        params: Mapping[str, float],
        width: int,
        categorical: Sequence[int] = (),
        scales: Sequence[float] | np.ndarray | None = None,
    ) -> None:
        self.name, self.params, self.form = name, dict(params), _FORMS[name]
        self.scales = np.ones(width) if scales is None else np.array(scales, dtype=np.float64)
        self.columns = np.flatnonzero(self.scales).astype(np.uint32)
        used = self.scales[self.columns]
        is_category = np.isin(self.columns, categorical)
        self.factors = np.where(is_category, 1.0, used)
        self.mismatch = np.where(is_category, used if self.form == sums.ABSOLUTES else used * used, 0.0)

    @property
    def precomputed(self) -> bool:
        return self.name == "precomputed"

    def scaled(self, features: Any) -> Any:
        """The columns that count, times their scales, in float64."""
        if is_dense(features):
            used = features if len(self.columns) == features.shape[1] else features[:, self.columns]
            return np.multiply(used, self.factors, order="C")
        values = features.data.astype(np.float64, copy=False)
        if (self.scales != 1).any():
            factors = self.scales[features.indices]
            values = np.where(factors == 0, 0.0, values * factors)  # a missing value there must not count either
        return type(features)((values, features.indices, features.indptr), features.shape)

    def between(
        self, anchors: Any, features: Any, rows: np.ndarray | None = None, *, rough: bool = False
    ) -> np.ndarray:
        """D for each anchor and each row, as anchors by rows.

        For a precomputed matrix an anchor is the column of `features` that holds the distances to it.
        With `rough`, which is only for steering a search, sparse rows get a much faster sum that rounds differently.
        """
        if self.precomputed:
            return np.ascontiguousarray(dense_columns(features, anchors, rows).T, dtype=np.float64)
        if is_dense(features):
            rows = np.arange(len(features)) if rows is None else rows.astype(np.int64, copy=False)
            scaled = self.scaled(anchors if is_dense(anchors) else anchors.toarray())
            features = read_only(features)
            total = sums.dense_sums(self.form, scaled, features, rows, self.columns, self.factors, self.mismatch)
        else:
            anchors = type(features)(anchors)
            chosen = features if rows is None else features[rows]
            total = sparse_sums(self.form, self.scaled(anchors), self.scaled(chosen), rough)
        if self.form == sums.PRODUCTS:
            return self.from_products(total, self.squared_norms(anchors), self.squared_norms(features, rows))
        return self.from_squares(total)

    def from_squares(self, total: np.ndarray) -> np.ndarray:
        if self.name == "rbf":
            sums.negated_gaussian(total, float(self.params["gamma"]))
        return total

    def from_products(self, products: np.ndarray, anchor_norms: np.ndarray, row_norms: np.ndarray) -> np.ndarray:
        if self.name == "cosine":
            lengths = np.sqrt(anchor_norms)[:, None] * np.sqrt(row_norms)
            return 1 - np.divide(products, lengths, out=np.zeros_like(products), where=lengths > 0)
        return self._poly(anchor_norms)[:, None] + self._poly(row_norms) - 2 * self._poly(products)

    def _poly(self, products: np.ndarray) -> np.ndarray:
        base = self.params["gamma"] * products + self.params["coef0"]
        power = base
        for _ in range(int(self.params["degree"]) - 1):  # pow() may round differently from one array to the next
            power = power * base
        return power

    def squared_norms(self, features: Any, rows: np.ndarray | None = None) -> np.ndarray:
        if not is_dense(features):
            scaled = self.scaled(features if rows is None else features[rows])
            return sums.self_products(scaled.indptr.astype(np.int64), scaled.data)
        rows = np.arange(len(features)) if rows is None else rows
        norms = np.empty(len(rows))
        step = max(1, _CELLS_AT_ONCE // features.shape[1])
        for start in range(0, len(rows), step):
            scaled = self.scaled(features[rows[start : start + step]])
            scaled[:, self.mismatch > 0] = np.sqrt(self.mismatch[self.mismatch > 0])
            starts = np.arange(len(scaled) + 1) * scaled.shape[1]
            norms[start : start + step] = sums.self_products(starts, scaled.ravel())
        return norms
