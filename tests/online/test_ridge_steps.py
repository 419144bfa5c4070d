"""The shuffled fit of linear ridge, which works on Gram matrices, against least squares on the rows."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from online.oracles import noisy_line
from scipy import sparse

from dlmdist import OnlineRidge
from dlmdist.online.order import keys_of


def solved(X, y, alpha):
    width = X.shape[1]
    return np.linalg.lstsq(np.vstack([X, alpha**0.5 * np.eye(width)]), np.append(y, np.zeros(width)), rcond=0)[0]


@pytest.mark.parametrize("limit", [9, 1], ids=["unclipped", "clipped"])
def test_hypothesis_and_losses_follow_from_the_weights_after_each_step(limit):
    X, y = noisy_line(20_000, columns=6)
    model = OnlineRidge(3.0, (-limit, limit), scale="none").fit(X, y)
    order = np.argsort(keys_of(0, 0, len(y)))
    rows, targets = np.c_[X, np.ones(len(y))][order], y.clip(-limit, limit)[order]
    stops = [0, *(point.rows for point in model.model_.history)]
    path = np.array([solved(rows[:stop], targets[:stop], 3.0) for stop in stops])

    def loss(weights, start, end=None):
        return (((rows[start:end] @ weights).clip(-limit, limit) - targets[start:end]) ** 2).sum()

    hypothesis, certificate = model.model_.hypothesis, model.certificate_
    step = stops.index(hypothesis.rows)
    mean = np.average(path[1 : step + 1], axis=0, weights=np.diff(stops[: step + 1]))
    expected = path[step] if hypothesis.kind == "iterate" else mean
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), expected)
    assert (certificate.rows, certificate.loss) == (len(y) - stops[step], pytest.approx(loss(expected, stops[step])))
    assert certificate.cumulative_loss == pytest.approx(sum(map(loss, path, stops, stops[1:], strict=False)))
    assert certificate.risk == min(point.bound for point in model.model_.history if point.bound)
    assert model.model_.clipped == (np.abs(y) > limit).sum()


def test_chunks_threads_and_storage_do_not_change_a_bit_of_the_weights():
    X, y = noisy_line(5000, columns=70)
    with dask.config.set(num_workers=1):
        expected = OnlineRidge().fit(X, y).model_
    with dask.config.set(num_workers=3):
        found = OnlineRidge().fit(da.from_array(X, (777, 70)), y).model_
    assert (found.hypothesis, found.state.arrays) == (expected.hypothesis, expected.state.arrays)
    assert OnlineRidge().fit(sparse.csr_array(X), y).model_.hypothesis == expected.hypothesis


def test_the_loss_with_categories_and_gaps_is_that_of_predict():
    X, y = noisy_line(3000)
    X[::7, 1] = np.nan
    for frame in (pd.DataFrame(X).add_prefix("c"), pd.DataFrame({"c": X[:, 1], "side": np.where(y > 0, "a", "b")})):
        model = OnlineRidge().fit(frame, y)
        later = np.argsort(keys_of(0, 0, 3000))[model.model_.hypothesis.rows :]
        errors = model.predict(frame.iloc[later]) - y[later].clip(*model.y_range_)
        assert model.certificate_.loss == pytest.approx((errors**2).sum())


def test_nearly_dependent_columns_are_learnt_by_rotations():
    random = np.random.default_rng(0)
    base = 1e3 * random.standard_normal(5000)
    X = np.column_stack([base, base + 1e-5 * random.standard_normal(5000)])
    model = OnlineRidge(1e-14, (-9, 9), fit_intercept=False, scale="none").fit(X, 1e5 * (X[:, 1] - X[:, 0]))
    np.testing.assert_allclose(model.coef_, [-1e5, 1e5], rtol=1e-3)
