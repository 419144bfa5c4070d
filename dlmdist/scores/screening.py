"""Which columns of a wide table are worth coding: those that go most with what a list has yet to explain."""

from typing import Any

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.metric import is_dense, read_only


def column_merits(features: Any, span: slice, residuals: np.ndarray) -> np.ndarray:
    """For each column in `span`, its squared correlations with the columns of `residuals`, summed.

    `residuals` is rows by classes, and each of its columns sums to 0. A missing value counts as 0.
    """
    if is_dense(features):
        sums, squares, products = _dense_sums(read_only(features), span.start, span.stop, residuals)
    else:
        values = features[:, span]
        values.data = np.nan_to_num(values.data)
        sums, squares, products = values.sum(axis=0), values.power(2).sum(axis=0), (values.T @ residuals).T
    variances = squares - sums * sums / len(residuals)
    return np.asarray(np.square(products).sum(axis=0) / np.where(variances > 1e-9 * squares, variances, np.inf))


@kernel
def _dense_sums(
    features: np.ndarray, start: int, stop: int, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sums, squares = np.zeros(stop - start), np.zeros(stop - start)
    products, values = np.zeros((residuals.shape[1], stop - start)), np.empty(stop - start)
    for row in range(len(features)):
        given = features[row, start:stop]
        for j in range(len(values)):
            value = np.float64(given[j]) if given[j] == given[j] else 0.0
            values[j], sums[j], squares[j] = value, sums[j] + value, squares[j] + value * value
        for target in range(len(products)):
            residual, totals = residuals[row, target], products[target]
            for j in range(len(values)):
                totals[j] += residual * values[j]
    return sums, squares, products
