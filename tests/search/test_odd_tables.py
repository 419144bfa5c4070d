"""Tables at the edges give a model that verifies, and bad settings an error that names them."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from search.tables import error, sample_of, slanted

from dlmdist import DecisionListMachine, SetCoveringMachine, load

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MODES = {
    "default": {},
    "held-out": {"certify": "held-out"},
    "compression": {"certify": "compression"},
    "cv": {"select": "cv"},
    "none": {"select": "none", "max_rules": 3},
    "risk": {"objective": "risk"},
    "balanced": {"class_weight": "balanced", "certify": "held-out"},
    "balls": {"kinds": ("ball", "hole", "halfspace")},
    "greedy": {"search": "greedy"},
    "greedy held-out": {"search": "greedy", "certify": "held-out"},
}


def checked_fit(folder, settings, X, y, **keywords):
    """The fitted model, after it has been saved, loaded, verified and described."""
    DecisionListMachine(**settings).fit(X, y, **keywords).save(folder / "model.json")
    model = load(folder / "model.json")
    assert model.verify(X, y, **keywords) == model.certificate_
    counted = model.counted_rows()
    assert (len(counted), (model.predict(X) != y)[counted].sum()) == (
        model.certificate_.rows,
        model.certificate_.errors,
    )
    assert np.allclose(model.predict_proba(X).sum(axis=1), 1) and model.describe()
    return model


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 9, 17])
@pytest.mark.parametrize("mode", MODES)
def test_a_handful_of_rows(rows, mode, tmp_path):
    X, y = np.random.default_rng(rows).normal(size=(rows, 6)), np.arange(rows) % 3
    assert checked_fit(tmp_path, MODES[mode], X, y).certificate_.risk > 0.15


NOISE = np.sin(np.arange(1300.0))[:, None]
MOSTLY_A = np.where(np.arange(1300) * 7 % 11 < 2, "b", "a")
NOTHING_TO_LEARN = {
    "one class": (NOISE, np.full(1300, "a")),
    "constant columns": (np.ones((1300, 3)), MOSTLY_A),
    "missing columns": (np.full((1300, 2), np.nan), MOSTLY_A),
    "one category": (pd.DataFrame({"site": ["lung"] * 1300}), MOSTLY_A),
    "no stored value": (random_array((1300, 9), density=0, format="csr"), MOSTLY_A),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("mode", "sample"),
    [*((mode, None) for mode in ("compression", "risk", "cv", "greedy")), ("default", 300), ("balls", 300)],
)
@pytest.mark.parametrize("table", NOTHING_TO_LEARN)
def test_nothing_to_learn_gives_a_constant_model(table, mode, sample, tmp_path):
    with sample_of(sample):
        model = checked_fit(tmp_path, MODES[mode], *NOTHING_TO_LEARN[table])
    assert (model.rules_, model.default_) == ([], "a")


@pytest.mark.parametrize("sample", [None, 100])
@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"objective": "risk"}, {"search": "greedy"}])
@pytest.mark.parametrize("other_classes", [1, 2])
def test_a_class_that_only_held_out_rows_have_is_never_predicted(other_classes, settings, sample, tmp_path):
    X, y = slanted(300)
    y = 1 + y * (other_classes - 1)
    y[DecisionListMachine(certify="held-out", max_rules=0).fit(X, y).counted_rows()[:3]] = 0
    with sample_of(sample):
        model = checked_fit(tmp_path, settings | {"certify": "held-out"}, X, y)
    assert 0 not in model.predict(X) and model.certificate_.per_class[0] == 1


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("mode", ["default", "compression", "greedy"])
def test_too_few_groups_give_a_weak_bound(mode, count, tmp_path):
    model = checked_fit(tmp_path, MODES[mode], *slanted(200), groups=np.arange(200) % count)
    assert model.certificate_.risk > 0.6


@pytest.mark.parametrize(("mode", "sample"), [("default", None), ("default", 200), ("balls", None), ("balls", 200)])
@pytest.mark.parametrize("factor", [1e-320, 1e-120, 1e-9, 1e90])
def test_extreme_magnitudes(factor, mode, sample, tmp_path):
    X, y = slanted(400)
    with sample_of(sample):
        model = checked_fit(tmp_path, MODES[mode] | ({"certify": "held-out"} if sample else {}), X * factor, y)
    assert error(model, X * factor, y) < (0.2 if factor > 1e-200 else 0.5)


@pytest.mark.parametrize("sample", [None, 200])
def test_neighbouring_floats_and_mixed_magnitudes(sample, tmp_path):
    random = np.random.default_rng(0)
    X = np.column_stack(
        [
            1 + random.integers(4, size=400) * 2.0**-52,
            random.normal(size=400) * 10.0 ** random.integers(-99, 99, 400),
            1.7e18 + 1024 * random.integers(50, size=400),
            1e-250 * random.normal(size=400),
        ]
    )
    for y in (X[:, 0] > 1, X[:, 1] > 0, X[:, 2] > 1.7e18 + 20_000, X[:, 3] > 0):
        with sample_of(sample):
            assert error(checked_fit(tmp_path, {"certify": "held-out"}, X, y), X, y) < 0.3


def test_a_kernel_that_overflows_gives_a_model_or_asks_for_rescaling(tmp_path):
    X, y = slanted(200)
    settings = {"metric": "poly", "metric_params": {"degree": 9}, "scale": "none"}
    with np.errstate(all="ignore"):
        assert error(checked_fit(tmp_path, settings, X * 1e50, y), X * 1e50, y) < 0.2


@pytest.mark.parametrize("sample", [None, 200])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_unit_of_the_weights_does_not_matter(factor, sample):
    X, y = slanted(400)
    with sample_of(sample):
        model = DecisionListMachine(certify="held-out").fit(X, y, (1 + np.arange(400) % 3) * factor)
    assert error(model, X, y) < 0.12


@pytest.mark.parametrize("sample", [None, 2000])
def test_300_categories(sample, tmp_path):
    towns = np.random.default_rng(0).integers(300, size=6000)
    frame, y = pd.DataFrame({"town": [f"t{at}" for at in towns], "x": np.sin(np.arange(6000))}), towns % 15 == 0
    with sample_of(sample):
        assert error(checked_fit(tmp_path, {}, frame, y), frame, y) < 0.02


@pytest.mark.parametrize("sample", [None, 500])
def test_40_classes(sample, tmp_path):
    X = np.random.default_rng(0).integers(40, size=(1500, 2)).astype(float)
    X[:, 1] += np.sin(np.arange(1500))
    with sample_of(sample):
        assert error(checked_fit(tmp_path, {}, X, X[:, 0].astype(int)), X, X[:, 0]) < 0.03


@pytest.mark.parametrize(("mode", "sample"), [("default", None), ("default", 500), ("compression", None)])
def test_a_wide_sparse_table(mode, sample, tmp_path):
    X = random_array((1200, 6000), density=0.002, format="lil", rng=0)
    X[::3, 5000], X[::7, 11] = 1.0, 2.0
    X, y = X.tocsr(), (np.arange(1200) % 3 == 0) | (np.arange(1200) % 7 == 0)
    with sample_of(sample):
        assert error(checked_fit(tmp_path, MODES[mode], X, y), X, y) < 0.01


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kinds": ("cube",)}, "each of kinds must be one of 'ball'"),
        ({"kinds": ()}, "at least one"),
        ({"kinds": "sum", "search": "greedy"}, "sum tests need search='refine'"),
        ({"max_tests": 0}, "max_tests must be 'auto' or a whole number|max_tests must be a whole number"),
        ({"max_tests": 17}, "from 1 to 16"),
        ({"max_tests": 2, "search": "greedy"}, "more than one test in a rule needs search='refine'"),
        ({"max_rules": -1}, "max_rules"),
        ({"certify": "holdout"}, "certify must be one of"),
        ({"certify": "held-out", "select": "theorem1"}, "cannot have certify='held-out'"),
        ({"objective": "auc"}, "objective must be one of"),
        ({"objective": "risk", "penalty": 2}, "objective='risk' needs search='refine'"),
        ({"min_recall": 0.8}, "min_recall must be a dict by class"),
        ({"min_recall": {}}, "names one of them"),
        ({"min_recall": {True: 0.5, False: 0.5}}, "names one of them"),
        ({"min_recall": {True: 1}}, "between 0 and 1"),
        ({"min_recall": {"yes": 0.5}}, "not one of the classes"),
        ({"min_recall": {True: 0.9}}, "only on 29 held-out rows of the class or more, which takes about 145"),
        ({"min_recall": {True: 0.5}, "certify": "compression"}, "cannot have certify='compression'"),
        ({"min_recall": {True: 0.5}, "class_weight": "balanced"}, "leave out class_weight"),
        ({"min_recall": {True: 0.5}, "search": "greedy"}, "min_recall needs search='refine'"),
        ({"search": "refine", "penalty": 2}, "needs search='greedy'"),
        ({"search": "refine", "constrained": True}, "needs search='greedy'"),
        ({"select": "theorem1", "kinds": "threshold"}, "prior"),
        ({"metric": "precomputed", "kinds": "threshold"}, "columns of features"),
        ({"metric": "precomputed"}, "square"),
        ({"metric": "rbf", "metric_params": {"sigma": 1}}, "takes gamma"),
        ({"delta": 1}, "delta"),
        ({"candidates": 0}, "candidates"),
        ({"penalty": float("nan")}, "penalty"),
        ({"class_weight": {"maybe": 2}}, "not one of the classes"),
        ({"class_weight": {True: 0, False: 0}}, "not all 0"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionListMachine(**settings).fit(*slanted(50))


@pytest.mark.parametrize(
    ("weight", "cause"),
    [(0, "zero"), (-1, "weight"), (np.nan, "weight"), (np.inf, "weight"), (1e-310, "rescale"), (1e307, "rescale")],
)
def test_bad_weights_are_refused(weight, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionListMachine().fit(*slanted(50), np.full(50, float(weight)))


def test_a_covering_machine_refuses_three_classes():
    with pytest.raises(ValueError, match="3 classes"):
        SetCoveringMachine().fit(slanted(50)[0], np.arange(50) % 3)


def test_values_whose_squares_overflow_are_refused():
    X, y = slanted(50)
    with pytest.raises(ValueError, match="rescale"):
        DecisionListMachine().fit(X * 1e200, y)
