"""What users can expect of the default search."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

from dlmdist import DecisionListMachine, SetCoveringMachine

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def slanted(rows, seed=0, width=5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return X, (X[:, :3].sum(axis=1) > 0.5) ^ (random.random(rows) < 0.03)


def error(model, X, y):
    return (model.predict(X) != y).mean()


def test_it_beats_a_tree_of_its_size_on_ten_classes():
    X, y = load_digits(return_X_y=True)
    model = DecisionListMachine().fit(X[::2], y[::2])
    tree = DecisionTreeClassifier(max_leaf_nodes=len(model.rules_) + 1, random_state=0).fit(X[::2], y[::2])
    assert error(model, X[1::2], y[1::2]) < 0.7 * error(tree, X[1::2], y[1::2])
    assert len(model.rules_) < 20 and len(model.certificate_.per_class) == 10


def test_a_plain_threshold_is_found_alone():
    X = np.random.default_rng(0).integers(10, size=(500, 6))
    (rule,) = DecisionListMachine().fit(X, X[:, 4] > 6).rules_
    assert (rule.kind, rule.column, rule.wrong) == ("threshold", 4, 0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_float32_threshold_is_short_and_splits_where_its_border_does(sign):
    X = np.random.default_rng(0).normal(size=(500, 1)).astype(np.float32)
    model = DecisionListMachine(kinds="threshold").fit(X, sign * X[:, 0] > 0.7)
    (rule,) = model.rules_
    border = X[rule.border, 0]
    assert len(repr(rule.threshold)) < 14
    assert model.apply(np.nextafter(border, np.float32([[-9], [9]]))).tolist() == [not rule.below, rule.below]
    assert model.apply(np.array([[border]])) == 1


def test_units_and_noise_columns_do_not_spoil_distances():
    (X, y), (X_new, y_new) = slanted(4000, width=20), slanted(4000, 1, 20)
    units = 10.0 ** np.arange(-4, 6, 0.5)
    model = DecisionListMachine().fit(X * units + 1e3, y)
    assert error(model, X_new * units + 1e3, y_new) < 0.06 and len(model.rules_) <= 3
    assert error(DecisionListMachine(scale="none").fit(X * units, y), X_new * units, y_new) > 0.1


def test_a_few_telling_columns_are_found_among_thousands():
    random = np.random.default_rng(0)
    y = random.integers(2, size=1400)
    X = random.normal(size=(1400, 3000)) + np.outer(y, np.arange(3000) >= 2960)
    assert error(DecisionListMachine().fit(X[:900], y[:900]), X[900:], y[900:]) < 0.15


def test_threads_chunks_and_containers_change_nothing():
    X, y = slanted(3500, width=30)
    X[X < -1] = 0
    models = []
    for threads, data in [(1, X), (3, da.from_array(X, chunks=((1, 0, 2999, 500), 30))), (2, csr_array(X))]:
        with dask.config.set(num_workers=threads):
            models.append(DecisionListMachine(max_rules=4).fit(data, y))
    assert all((m.rules_, m.certificate_) == (models[0].rules_, models[0].certificate_) for m in models)
    assert DecisionListMachine(max_rules=4, random_state=1).fit(X, y).rules_ != models[0].rules_


def test_a_table_larger_than_the_sample_is_counted_in_full(monkeypatch):
    monkeypatch.setattr("dlmdist.search.options._SAMPLE_ROWS", 2000)
    X, y = slanted(30_000)
    order = np.argsort(y)
    model = DecisionListMachine().fit(X[order], y[order])
    assert model.model_.training.draw[0] == 2000 and model.certificate_.rows > 29_700
    assert error(model, X, y) < model.certificate_.risk < 0.07
    chosen = next(trial for trial in model.history_ if trial.size == len(model.rules_))
    assert (chosen.errors, chosen.bound) == ((model.predict(X) != y).sum(), model.certificate_.risk)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "rbf", "poly", "precomputed"])
def test_every_metric_learns_and_verifies(metric):
    X, y = slanted(600)
    data = cdist(X, X, "sqeuclidean") if metric == "precomputed" else X
    model = DecisionListMachine(metric=metric, kinds=("ball", "hole", "halfspace")).fit(data, y)
    assert error(model, data, y) < 0.13 and model.verify(data, y) == model.certificate_


def test_categories_and_missing_values_carry_the_signal():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"site": random.choice(["lung", "skin", "bone", None], 900), "age": random.normal(size=900)})
    frame.loc[::5, "age"] = np.nan
    y = frame.site.isna() | ((frame.site == "lung") & (frame.age > 0))
    model = DecisionListMachine().fit(frame, y)
    assert error(model, frame, y) < 0.02 and model.verify(frame, y) == model.certificate_


def test_the_selections_differ_as_stated():
    X, y = slanted(800)
    by_bound, by_cv, by_errors = (DecisionListMachine(select=s, max_rules=8).fit(X, y) for s in ("bound", "cv", "none"))
    assert len(by_errors.rules_) == 8 and error(by_errors, X, y) < error(by_bound, X, y)
    assert by_bound.certificate_.risk < by_errors.certificate_.risk
    assert error(by_cv, *slanted(5000, 1)) < 0.08


def test_class_weights_rescue_a_rare_class():
    random = np.random.default_rng(0)
    y = random.random(20_000) < 0.04
    X = random.normal(size=(20_000, 2)) + y[:, None]
    plain, balanced = (DecisionListMachine(class_weight=w).fit(X, y).certificate_ for w in (None, "balanced"))
    assert plain.per_class[True] > 0.9 > 0.5 > balanced.per_class[True] and plain.risk < balanced.risk


@pytest.mark.parametrize(("form", "output"), [("conjunction", False), ("disjunction", True), ("auto", False)])
def test_a_covering_machine_keeps_one_output(form, output):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    model = SetCoveringMachine(form=form).fit(X, (X > -0.8).all(axis=1))
    assert {rule.output for rule in model.rules_} == {output} and model.default_ != output


@pytest.mark.parametrize(
    ("X", "y", "settings"),
    [
        (np.sin(np.arange(40.0))[:, None], ["a"] * 40, {}),
        (np.ones((40, 3)), ["a"] * 30 + ["b"] * 10, {}),
        (np.full((40, 2), np.nan), ["a"] * 30 + ["b"] * 10, {}),
        (np.sin(np.arange(40.0))[:, None], ["a"] * 30 + ["b"] * 10, {"max_rules": 0}),
        ([[1.5]], ["a"], {}),
    ],
)
def test_nothing_to_learn_gives_a_constant_model(X, y, settings):
    model = DecisionListMachine(**settings).fit(X, y)
    assert (model.rules_, model.default_, model.certificate_.rows) == ([], "a", len(y))
    assert model.verify(X, y).errors == y.count("b")


@pytest.mark.parametrize("rows", [2, 3, 5, 9, 17])
@pytest.mark.parametrize("select", ["bound", "cv", "none"])
def test_a_handful_of_rows_gives_a_valid_model(rows, select):
    X, y = np.random.default_rng(rows).normal(size=(rows, 60)), np.arange(rows) % 3
    model = DecisionListMachine(select=select).fit(X, y)
    assert model.verify(X, y) == model.certificate_


@pytest.mark.parametrize("factor", [1e-120, 1e-9, 1e90])
def test_extreme_magnitudes_are_learnt(factor):
    X, y = slanted(600)
    for scale in ("auto", "none"):
        assert error(DecisionListMachine(scale=scale).fit(X * factor, y), X * factor, y) < 0.1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kinds": ("cube",)}, "kinds"),
        ({"kinds": ()}, "at least one"),
        ({"search": "refine", "penalty": 2}, "needs search='greedy'"),
        ({"select": "theorem1", "kinds": "threshold"}, "prior"),
        ({"metric": "precomputed", "kinds": "threshold"}, "columns of features"),
        ({"metric": "precomputed"}, "square"),
        ({"metric": "rbf", "metric_params": {"sigma": 1}}, "takes gamma"),
        ({"delta": 1}, "delta"),
        ({"max_rules": -1}, "max_rules"),
        ({"candidates": 0}, "candidates"),
        ({"penalty": float("nan")}, "penalty"),
        ({"class_weight": {"maybe": 2}}, "not one of the classes"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionListMachine(**settings).fit(*slanted(50))


def test_values_whose_squares_overflow_are_refused():
    X, y = slanted(50)
    with pytest.raises(ValueError, match="rescale"):
        DecisionListMachine().fit(X * 1e200, y)
