"""The learners and the three ways to choose a hypothesis, against naive versions and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from online import oracles
from online.oracles import noisy_line, noisy_plane
from scipy import sparse
from sklearn.linear_model import Perceptron, Ridge
from sklearn.metrics.pairwise import pairwise_kernels

from dlmdist import OnlineRidge, PNormPerceptron
from dlmdist.certificate.online import mistake_bound

AS_GIVEN = {"scale": "none", "shuffle": False}
CERTIFIED = {**AS_GIVEN, "random_order": True}
KERNELS = [{"kernel": "rbf", "gamma": 0.3}, {"kernel": "poly", "gamma": 0.5, "degree": 2, "coef0": 2.0}]
SHARES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def gram(X, Z, kernel=None, **parameters):
    return pairwise_kernels(X, Z, metric=kernel or "linear", **parameters) + 1


def weights(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_last_iterate_is_scikit_learns_perceptron(fit_intercept):
    X, y = noisy_plane(9000, columns=37)
    theirs = Perceptron(max_iter=1, tol=None, shuffle=False, fit_intercept=fit_intercept).fit(X, y)
    ours = PNormPerceptron(fit_intercept=fit_intercept, **AS_GIVEN).fit(X, y)
    np.testing.assert_array_equal(weights(ours), weights(theirs))
    assert ours.certificate_ is None


@pytest.mark.parametrize("p", [2.5, 4, 30])
def test_p_norm_iterate_is_the_naive_one(p):
    X, y = noisy_plane(500)
    expected = oracles.perceptron(with_ones(X), 2 * y - 1, p)[0][-1]
    found = weights(PNormPerceptron(p, **AS_GIVEN).fit(X, y))
    np.testing.assert_allclose(found, expected / np.abs(expected).max(), rtol=1e-9)


def test_huge_p_and_huge_values_do_not_overflow():
    X, y = noisy_plane(2000, noise=0)
    assert PNormPerceptron(p=1e6, scale="none").fit(X * 1e150, y).certificate_.risk < 0.02
    assert PNormPerceptron().fit(X * 1e300, y).certificate_.risk < 0.05
    with pytest.raises(ValueError, match="overflow"):
        OnlineRidge(scale="none").fit(X * 1e300, y)


@pytest.mark.parametrize("p", [2, 5])
def test_wide_sparse_rows_learn_and_predict_as_dense_ones(p):
    X = sparse.random_array((300, 5000), density=0.01, rng=0, format="csr")
    y = X[:, :2500].sum(axis=1) > X[:, 2500:].sum(axis=1)
    from_sparse, from_dense = (PNormPerceptron(p).fit(rows, y) for rows in (X, X.toarray()))
    assert from_sparse.certificate_ == from_dense.certificate_
    np.testing.assert_allclose(
        from_sparse.model_.state.arrays["sums"].values, from_dense.model_.state.arrays["sums"].values
    )
    np.testing.assert_array_equal(from_sparse.decision_function(X), from_sparse.decision_function(X.toarray()))


def test_last_iterate_is_the_batch_ridge_solution():
    X, y = noisy_line(3000)
    ours = OnlineRidge(7.0, (-9, 9), **AS_GIVEN).fit(X, y)
    np.testing.assert_allclose(weights(ours), Ridge(7.0, fit_intercept=False).fit(with_ones(X), y).coef_, rtol=1e-11)
    ours = OnlineRidge(7.0, (-9, 30), fit_intercept=False, **AS_GIVEN).fit(X, y)
    np.testing.assert_allclose(ours.coef_, Ridge(7.0, fit_intercept=False).fit(X, y).coef_, rtol=1e-11)


def test_ridge_stays_exact_on_many_nearly_collinear_rows():
    random = np.random.default_rng(0)
    base = 1e3 * random.standard_normal(2_000_000)
    X = np.column_stack([base, base + 1e-5 * random.standard_normal(len(base))])  # squared, its condition is 1e16
    y = 1e5 * (X[:, 1] - X[:, 0]) + 0.1 * random.standard_normal(len(base))
    ours = OnlineRidge(1e-12, (-99, 99), fit_intercept=False, **AS_GIVEN).fit(X, y)
    np.testing.assert_allclose(ours.coef_, np.linalg.lstsq(X, y, rcond=0)[0], rtol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_iterates_are_the_naive_ones(kernel):
    X, y = noisy_plane(700)
    Z, K = noisy_plane(50, seed=1)[0], gram(X, X, **kernel)
    expected = gram(Z, X, **kernel) @ oracles.kernel_perceptron(K, 2 * y - 1)[0][-1]
    np.testing.assert_allclose(PNormPerceptron(**kernel, **AS_GIVEN).fit(X, y).decision_function(Z), expected)
    expected = gram(Z, X, **kernel) @ np.linalg.solve(K + 0.5 * np.eye(700), y)
    np.testing.assert_allclose(OnlineRidge(0.5, (-9, 9), **kernel, **AS_GIVEN).fit(X, y).predict(Z), expected)


@pytest.mark.parametrize("kernel", [{}, KERNELS[0]])
def test_perceptron_choices_are_the_naive_ones(kernel):
    X, y = noisy_plane(300, seed=3)
    K = gram(X, X, **kernel)
    duals, mistakes = oracles.kernel_perceptron(K, 2 * y - 1)

    model = PNormPerceptron(select="penalized", **kernel, **CERTIFIED).fit(X, y)
    t = oracles.penalized_choice(((duals @ K > 0) != y)[:-1], 0.05, 1)
    np.testing.assert_allclose(model.decision_function(X), duals[t] @ K)
    certificate = model.certificate_
    assert certificate.cumulative_loss == mistakes.sum()
    assert certificate.risk == pytest.approx(
        oracles.binomial_limit(300 - t, ((duals[t] @ K > 0) != y)[t:].sum(), 0.05 / 300)
    )

    saved = [
        (t, each @ K) for t in (int(s * 300) for s in SHARES) for each in (duals[t], duals[1 : t + 1].mean(axis=0))
    ]
    risks = [oracles.binomial_limit(300 - t, ((scores > 0) != y)[t:].sum(), 0.05 / 16) for t, scores in saved]
    model = PNormPerceptron(**kernel, **CERTIFIED).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), saved[np.argmin(risks)][1])
    assert (model.certificate_.risk, model.certificate_.paper) == (pytest.approx(min(risks)), None)
    bounds = [moment.bound for moment in model.model_.history if moment.bound is not None]
    np.testing.assert_allclose(bounds, np.reshape(risks, (8, 2)).min(axis=1))


@pytest.mark.parametrize("kernel", [{}, KERNELS[0]])
def test_ridge_choices_are_the_naive_ones(kernel):
    X, y = noisy_line(150)
    targets, K, L = y.clip(-1, 2), gram(X, X, **kernel), 9
    unclipped = oracles.kernel_ridge(K, targets - 0.5, 2.0) @ K + 0.5
    predictions = unclipped.clip(-1, 2)[:-1]
    losses = (predictions - targets) ** 2

    def fit(select):
        return OnlineRidge(2.0, (-1, 2), select=select, **kernel, **CERTIFIED).fit(X, y)

    model, slack = fit("average"), L * np.sqrt(2 * np.log(20) / 150)
    np.testing.assert_allclose(model.predict(X), predictions.mean(axis=0))
    assert model.certificate_.risk == model.certificate_.paper == pytest.approx(losses.trace() / 150 + slack)
    least = 2.0 * (targets - 0.5) @ np.linalg.solve(K + 2.0 * np.eye(150), targets - 0.5)
    most = least + L * np.log1p(np.linalg.eigvalsh(K) / 2.0).sum()
    assert model.certificate_.eigenvalue_bound == pytest.approx(most / 150 + slack)
    assert model.model_.clipped == (targets != y).sum() > 0

    np.testing.assert_allclose(fit("penalized").predict(X), predictions[oracles.penalized_choice(losses, 0.05, L)])

    times = [int(share * 150) for share in SHARES]
    saved = [(t, each.clip(-1, 2)) for t in times for each in (unclipped[t], unclipped[1 : t + 1].mean(axis=0))]
    risks = [L * oracles.kl_limit(150 - t, ((each - targets)[t:] ** 2).mean() / L, 0.05 / 16) for t, each in saved]
    model = fit("checkpoint")
    np.testing.assert_allclose(model.predict(X), saved[np.argmin(risks)][1])
    bounds = [moment.bound for moment in model.model_.history if moment.bound is not None]
    np.testing.assert_allclose(bounds, np.reshape(risks, (8, 2)).min(axis=1))


@pytest.mark.parametrize("p", [2, 3])
def test_theorem_3_and_the_margin_bound_follow_their_formulas(p):
    X, y = noisy_plane(6000, noise=0.01)
    u, margin, rows = np.array([3.0, 0.2, 0, 0, 0]), 0.3, with_ones(X)

    def fit(**comparator):
        return PNormPerceptron(p, select="penalized", **comparator, **CERTIFIED).fit(X, y).certificate_

    stated, slack = fit(comparator=u, margin=margin), 6 * np.sqrt(np.log(2 * 6001 / 0.05) / 6000)
    S = np.maximum(0, 1 - (2 * y - 1) * (rows @ u) / np.linalg.norm(u, p / (p - 1)) / margin).sum()
    C = (p - 1) * np.linalg.norm(rows, p, axis=1).max() ** 2 / margin**2
    assert stated.paper == pytest.approx(oracles.perceptron(rows, 2 * y - 1, p)[2].mean() + slack)
    assert stated.margin_bound == pytest.approx((S + C + np.sqrt(C * S)) / 6000 + slack)
    assert stated.paper < fit().margin_bound < fit(comparator=u).margin_bound < stated.margin_bound < 1


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([2, 3, 9]), st.floats(0.01, 2), st.sampled_from([0, 0.02, 0.3]))
def test_mistakes_never_pass_their_bound(seed, p, margin, noise):
    X, y = noisy_plane(400, seed, noise=noise)
    X[:, 0] += np.sign(X[:, 0])
    u = np.eye(4)[0] + 0.1 * np.random.default_rng(seed).standard_normal(4)
    S = np.maximum(0, 1 - (2 * y - 1) * (X @ u) / np.linalg.norm(u, p / (p - 1)) / margin).sum()
    C = (p - 1) * np.linalg.norm(X, p, axis=1).max() ** 2 / margin**2
    model = PNormPerceptron(p, fit_intercept=False, **CERTIFIED).fit(X, y)
    assert 0 < model.certificate_.cumulative_loss <= mistake_bound(S, C)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(1e-3, 1e3), st.floats(-3, 1), st.booleans(), st.sampled_from([None, "rbf"]))
def test_ridge_loss_never_passes_its_bound(seed, alpha, low, fit_intercept, kernel):
    X, y = noisy_line(200, seed)
    model = OnlineRidge(alpha, (low, 2), kernel, fit_intercept=fit_intercept, select="average").fit(X, y)
    assert model.certificate_.paper <= model.certificate_.eigenvalue_bound


@pytest.mark.parametrize("rows", [1, 10, 1000, 10**6])
@pytest.mark.parametrize("delta", [1e-9, 0.05, 0.99])
def test_theorem_3s_constant_covers_its_proof(rows, delta):
    """The choice loses at most twice the mean penalty against the mean risk, which Lemma 1 bounds at delta / 2."""
    later = np.arange(1, rows + 1)
    penalties = np.sqrt(np.log(2 * rows * (rows + 1) / delta) / (2 * later))
    needed = 2 * penalties.mean() + np.sqrt(2 * np.log(2 / delta) / rows)
    assert needed <= 6 * np.sqrt(np.log(2 * (rows + 1) / delta) / rows)
