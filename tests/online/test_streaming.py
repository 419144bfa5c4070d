"""`partial_fit`, and going on from a saved model."""

from copy import copy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from online.oracles import binomial_limit, noisy_line, noisy_plane
from scipy import sparse
from sklearn.base import clone

from dlmdist import OnlineRidge, PNormPerceptron, load

LEARNERS = [
    PNormPerceptron(),
    PNormPerceptron(p=7, scale="none"),
    PNormPerceptron(kernel="rbf"),
    OnlineRidge(y_range=(0, 1)),
    OnlineRidge(y_range=(0, 1), kernel="poly"),
]


def feed(model, X, y):
    return model.partial_fit(X, y, **({"classes": [0, 1]} if isinstance(model, PNormPerceptron) else {}))


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("cuts", [(1, 2, 150, 199, 200, 201, 555), (130, 640)])
def test_any_split_and_any_saving_gives_the_same_last_iterate(learner, cuts, tmp_path):
    X, y = noisy_plane(700)
    X[::9, 1] = np.nan
    frame = (
        pd.DataFrame(X * [1, 100, 1e-3, 1]).add_prefix("c").assign(kind=[f"k{i % (70 + i // 20)}" for i in range(700)])
    )
    frame.loc[5::11, "kind"] = None
    model = clone(learner)
    for first, last in pairwise((0, *cuts, 700)):
        feed(model, frame[first:last], y[first:last]).save(tmp_path / "model.json")
        model = load(tmp_path / "model.json") if last >= 200 else model  # a file holds no rows to learn again
    found, expected = model.model_, feed(clone(learner), frame, y).model_
    rounding = 1e-8 if found.learner == "ridge" and found.kernel else 0
    np.testing.assert_allclose(found.hypothesis.weights.values, expected.hypothesis.weights.values, 0, rounding)
    assert (found.encoding, found.rows, found.certificate, found.state.first_rows) == (
        expected.encoding,
        700,
        None,
        None,
    )


def test_a_batch_that_is_long_enough_for_two_threads_gives_the_result_of_short_ones():
    X, y = noisy_plane(120_000, columns=2)
    whole = PNormPerceptron().partial_fit(X, y).model_
    halves = PNormPerceptron().partial_fit(X[:60_000], y[:60_000]).partial_fit(X[60_000:], y[60_000:]).model_
    assert whole == halves


def test_sparse_batches_give_the_dense_result():
    X, y = noisy_plane(500)
    model = PNormPerceptron().partial_fit(X[:50], y[:50]).partial_fit(sparse.csr_array(X[50:]), y[50:])
    np.testing.assert_array_equal(model.coef_, PNormPerceptron().partial_fit(X, y).coef_)


def test_partial_fit_goes_on_from_fits_last_iterate_and_drops_its_certificate():
    X, y = noisy_line(900)
    model = OnlineRidge(y_range=(-5, 5), scale="none").fit(X[:600], y[:600])
    assert model.certificate_.risk > 0
    model.partial_fit(X[600:], y[600:])
    assert model.certificate_ is None
    assert all(moment.bound is None for moment in model.model_.history)
    assert "no certificate" in model.describe()
    np.testing.assert_allclose(model.coef_, clone(model).partial_fit(X, y).coef_)


def test_a_stream_in_random_order_is_certified_and_pays_for_each_look():
    X, y = noisy_plane(4000)
    model = PNormPerceptron(random_order=True)
    assert model.partial_fit(X[:100], y[:100]).certificate_ is None
    for first in (100, 1400, 2700):
        model.partial_fit(X[first : first + 1300], y[first : first + 1300])
    t = model.model_.hypothesis.rows
    number = np.log2(t / 100)
    level = 0.05 / (4 * number * (number + 1)) / (3 * 4)
    errors = (model.predict(X[t:]) != y[t:]).sum()
    assert model.certificate_.risk == pytest.approx(binomial_limit(4000 - t, errors, level))
    assert "your statement" in model.describe()
    assert model.set_params(random_order=False).partial_fit(X[:1], y[:1]).certificate_ is None


def test_a_stream_after_fit_goes_on_testing_the_fitted_hypothesis():
    X, y = noisy_plane(3010)
    model = PNormPerceptron(random_order=True).fit(X[:3000], y[:3000])
    before, errors = model.certificate_, (model.predict(X[3000:]) != y[3000:]).sum()
    after = model.partial_fit(X[3000:], y[3000:]).certificate_
    assert (after.rows, after.loss) == (before.rows + 10, before.loss + errors)
    assert after.nats == pytest.approx(before.nats + np.log(4))


def test_a_refused_batch_leaves_the_model_as_it_was():
    X, y = noisy_plane(300)
    model = PNormPerceptron().fit(X, y)
    before = model.model_
    with pytest.raises(ValueError, match="label 2 is not one of the classes"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="differs from the model's classes"):
        model.partial_fit(X, y, classes=[0, 2])
    with pytest.raises(TypeError, match="sample_weight"):
        model.partial_fit(X, y, sample_weight=y)
    with pytest.raises(ValueError, match="p has changed"):
        model.set_params(p=3).partial_fit(X, y)
    assert model.model_ is before


def test_what_a_stream_needs_is_named(tmp_path):
    X, y = noisy_plane(50)
    with pytest.raises(ValueError, match="needs y_range"):
        OnlineRidge().partial_fit(X, y)
    with pytest.raises(ValueError, match="classes="):
        PNormPerceptron().partial_fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="one value of p"):
        PNormPerceptron([2, 3]).partial_fit(X, y)
    fitted = OnlineRidge().fit(X, y)
    fitted.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").partial_fit(X, y).model_.rows == 100
    with pytest.raises(ValueError, match="set_params"):
        fitted.partial_fit(X, y)
    assert fitted.set_params(y_range=fitted.y_range_).partial_fit(X, y).model_.rows == 100


def test_kernel_ridge_keeps_its_factor_between_batches_and_branches_do_not_share_it(monkeypatch):
    X, y = noisy_line(400)
    ridge = OnlineRidge(y_range=(0, 1), kernel="rbf", scale="none")
    expected = clone(ridge).partial_fit(X[:300], y[:300]).predict(X)
    monkeypatch.delattr("dlmdist.online.ridge.KernelRidge.restore")
    branch = copy(ridge.partial_fit(X[:250], y[:250]))
    ridge.partial_fit(X[300:], y[300:])
    assert branch.partial_fit(X[250:300], y[250:300]).predict(X) == pytest.approx(expected)


def coloured(rows, late=300):
    """The target is set by the colour, and only two colours occur before row `late`."""
    random = np.random.default_rng(0)
    colour = random.integers(np.where(np.arange(rows) < late, 2, 5))
    names = np.array(["red", "green", "blue", None, "grey"])[colour]
    return pd.DataFrame({"size": random.normal(size=rows), "colour": names}), np.array([0, 1, 5, -4, 3.0])[colour]


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}, {"random_order": True}], ids=str)
def test_late_categories_are_learnt(options):
    frame, y = coloured(1200)
    ridge, perceptron = OnlineRidge(y_range=(-5, 5), **options), PNormPerceptron(**options)
    for rows in np.split(np.arange(1200), 12):
        ridge.partial_fit(frame.iloc[rows], y[rows])
        perceptron.partial_fit(frame.iloc[rows], y[rows] % 5 > 0)
    assert ridge.score(frame, y) > 0.99
    assert perceptron.score(frame, y % 5 > 0) > 0.98


@pytest.mark.parametrize("select", ["checkpoint", "penalized"])
def test_an_uncertified_fit_in_stored_order_learns_late_categories(select):
    frame, y = coloured(1200)
    assert OnlineRidge(y_range=(-5, 5), select=select, shuffle=False).fit(frame, y).score(frame, y) > 0.99


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_checkpoint_from_before_a_category_is_certified_as_it_predicts(kernel):
    frame, y = coloured(390)
    model = OnlineRidge(y_range=(-5, 5), kernel=kernel, random_order=True).partial_fit(frame, y)
    assert (model.model_.hypothesis.categories, len(model.model_.encoding.categories)) == (2, 5)
    assert model.certificate_.loss == pytest.approx(((model.predict(frame[200:]) - y[200:]) ** 2).sum())
    assert "confidence" in model.describe()


def test_a_column_with_too_many_values_is_named():
    frame = pd.DataFrame({"word": [f"w{row // 3}" for row in range(900)], "size": np.arange(900) % 7})
    model = PNormPerceptron().partial_fit(frame[:200], np.arange(200) % 2, keep=["word"])
    assert "first 256 values of word" in model.partial_fit(frame[200:], np.arange(700) % 2).describe()


@pytest.mark.parametrize("announced", [True, False])
def test_fit_and_the_stream_after_it_share_one_delta(announced):
    X, y = noisy_plane(1100)
    model = PNormPerceptron(random_order=announced).fit(X[:1000], y[:1000])
    hypotheses = 14
    spent_by_fit = hypotheses * np.exp(-model.certificate_.nats)
    model.set_params(random_order=True).partial_fit(X[1000:], y[1000:])
    # The first look takes half of the stream's share, and the hypotheses of fit take half of that.
    assert spent_by_fit + 4 * hypotheses * np.exp(-model.certificate_.nats) == pytest.approx(1, abs=1e-12)


def test_a_certified_stream_refuses_rows_that_it_has_learnt():
    X, y = noisy_plane(1000)
    model = PNormPerceptron(random_order=True).partial_fit(X, y)
    with pytest.raises(ValueError, match="training rows"):
        model.partial_fit(X[:100], y[:100])
    assert model.set_params(random_order=False).partial_fit(X, y).model_.sketch.rows == 2000


def test_a_short_streams_file_holds_no_rows_and_goes_on_with_its_scaling(tmp_path):
    X, y = noisy_plane(1000, noise=0)
    PNormPerceptron().partial_fit(X[:50], y[:50]).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.model_.state.first_rows is None
    assert model.partial_fit(X[50:], y[50:]).score(X, y) > 0.9
    np.testing.assert_allclose(model.model_.encoding.centres.values, X[:50].mean(axis=0))


@pytest.mark.parametrize("select", ["checkpoint", "penalized"])
@pytest.mark.parametrize("learner", [PNormPerceptron, OnlineRidge])
def test_a_kernel_models_file_holds_only_the_rows_that_it_predicts_with(learner, select, tmp_path):
    X, y = noisy_plane(900)
    fitted = learner(kernel="rbf", select=select).fit(X[:600], y[:600])
    fitted.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    weights = loaded.model_.hypothesis.weights.values
    assert weights.all() and weights.shape[1] == loaded.model_.support.shape[0] < fitted.model_.support.shape[0]
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    loaded.set_params(random_order=True, select="checkpoint").partial_fit(X[600:], y[600:])
    assert loaded.model_.rows == 900 and loaded.certificate_.risk < 0.5


@pytest.mark.parametrize(("name", "label"), [("perceptron", "label"), ("ridge", "mass")])
def test_a_model_of_format_1_goes_on_learning(name, label):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": 10 * random.random(500), "mass": 5000 * random.random(500), "colour": "violet"})
    frame = frame.assign(
        noise=random.random(500), label=np.where(frame["size"] + frame["mass"] / 500 > 11, "yes", "no")
    )
    model = load(Path(__file__).parents[1] / "storage" / "stored" / "1" / f"{name}.json")
    before = model.score(frame, label)
    assert model.set_params(random_order=True).partial_fit(frame[:450], label).certificate_.nats > 16
    assert model.set_params(random_order=False).partial_fit(frame[450:], label).model_.rows == 900
    assert model.model_.encoding.categories[-1][1] == "violet"
    assert model.score(frame, label) > before - 0.1
