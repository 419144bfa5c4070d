"""What users can expect of the default search."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from search.tables import SITES, error, patients, sample_of, slanted
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from dlmdist import DecisionListMachine, SetCoveringMachine

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def conjunction(random, rows):
    X = random.random((rows, 10))
    return X, (X[:, 1] > 0.5) & (X[:, 4] < 0.6) & (X[:, 7] > 0.3)


def vote(random, rows):
    X = random.integers(2, size=(rows, 15))
    return X, X[:, [2, 5, 11]].sum(axis=1) >= 2


def markers(random, rows):
    X = random.integers(2, size=(rows, 3000), dtype=np.uint8)
    return X, (X[:, 17] & X[:, 2100] | X[:, 2999]).astype(bool)


def difference(random, rows):
    X = random.normal(100, 15, (rows, 8))
    return X, X[:, 2] - X[:, 6] > 5


def category_set(random, rows):
    frame = pd.DataFrame({"x": random.random(rows), "town": [f"t{at}" for at in random.integers(20, size=rows)]})
    return frame, frame.town.isin([f"t{at}" for at in range(0, 20, 3)]).to_numpy()


def ring(random, rows):
    y = random.random(rows) < 0.5
    return random.normal(size=(rows, 12)) * np.where(y, 2.5, 1)[:, None], y


def missing(random, rows):
    X = random.normal(size=(rows, 5))
    X[random.random(X.shape) < 0.3] = np.nan
    return X, np.isnan(X[:, 3])


CONCEPTS = {
    conjunction: (0.02, 4),
    vote: (0, 6),
    markers: (0, 4),
    difference: (0.02, 2),
    category_set: (0, 2),
    ring: (0.07, 15),
    missing: (0, 1),
}
"""The largest error on new rows, and the most tests."""


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rows", [600, 2000])
@pytest.mark.parametrize("concept", CONCEPTS, ids=lambda concept: concept.__name__)
def test_a_planted_concept_is_found(concept, rows, seed):
    random, (most_error, most_tests) = np.random.default_rng(seed), CONCEPTS[concept]
    model = DecisionListMachine(random_state=seed).fit(*concept(random, rows))
    assert error(model, *concept(random, 2000)) <= most_error * (1.5 if rows < 1000 else 1)
    assert len(model.model_.tests) <= most_tests


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("patterns", "width", "cut"), [(8, 3, 0.86), (4, 4, 0.75)])
def test_rare_patterns_are_all_found(patterns, width, cut, seed):
    X = np.random.default_rng(seed).random((20_000, patterns * width))
    y = (X.reshape(-1, patterns, width) > cut).all(axis=2).any(axis=1)  # 50 to 80 rows show each pattern
    assert DecisionListMachine(random_state=seed).fit(X, y).predict(X[y]).mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_balanced_weights_do_not_give_up_a_large_class_for_single_rows(seed):
    X = np.random.default_rng(seed).random((5000, 6))
    y = (4 * X[:, 0]).astype(int)
    y[:8] = np.arange(4, 12)
    assert error(DecisionListMachine(class_weight="balanced", random_state=seed).fit(X, y), X, y) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_17_rows_is_found_in_a_long_table(seed):
    X = np.random.default_rng(seed).normal(size=(40_000, 4))
    y = (X[:, 0] > 0).astype(int)
    y[:17], X[:17, 2] = 2, X[:17, 2] + 20
    with sample_of(2000):
        model = DecisionListMachine(random_state=seed).fit(X, y)
    assert np.flatnonzero(model.predict(X) == 2).tolist() == list(range(17))


def test_all_rows_of_a_long_table_place_the_cuts_better_than_its_sample():
    X = np.random.default_rng(0).random((30_000, 4))
    y = (X[:, 0] > 0.37) & (X[:, 1] < 0.81)
    order = np.argsort(y)
    with sample_of(1000):
        model = DecisionListMachine().fit(X[order], y[order])
    assert error(model, X, y) < 0.004
    chosen = next(trial for trial in model.history_ if trial.size == len(model.rules_))
    assert (chosen.errors, chosen.bound) == ((model.predict(X) != y).sum(), model.certificate_.risk)


def test_it_beats_a_tree_of_its_size_on_ten_classes():
    X, y = load_digits(return_X_y=True)
    model = DecisionListMachine().fit(X[::3], y[::3])
    tree = DecisionTreeClassifier(max_leaf_nodes=len(model.rules_) + 1, random_state=0).fit(X[::3], y[::3])
    assert error(model, X[1::3], y[1::3]) < 0.8 * error(tree, X[1::3], y[1::3])
    assert len(model.certificate_.per_class) == 10


def test_a_plain_threshold_is_found_alone_at_a_short_cut():
    X = np.random.default_rng(0).integers(10, size=(500, 6))
    (rule,) = DecisionListMachine().fit(X, X[:, 4] > 6).rules_
    assert (rule.kind, rule.column, rule.threshold, rule.wrong) == ("threshold", 4, 6.5, 0)


def test_units_and_noise_columns_do_not_spoil_a_sum():
    (X, y), (X_new, y_new) = slanted(2000, width=20), slanted(4000, 1, 20)
    units = 10.0 ** np.arange(-4, 6, 0.5)
    model = DecisionListMachine().fit(X * units + 1e3, y)
    assert error(model, X_new * units + 1e3, y_new) < 0.06 and len(model.rules_) <= 3


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "rbf", "poly", "precomputed"])
def test_every_metric_learns_and_verifies(metric):
    X, y = slanted(400)
    data = cdist(X, X, "sqeuclidean") if metric == "precomputed" else X
    model = DecisionListMachine(metric=metric, kinds=("ball", "hole", "halfspace")).fit(data, y)
    assert error(model, data, y) < 0.16 and model.verify(data, y) == model.certificate_


@pytest.mark.parametrize("sample", [None, 500])
@pytest.mark.parametrize("kind", ["threshold", "set", "sum", "ball", "hole", "halfspace"])
def test_the_kinds_and_the_sizes_are_kept_to(kind, sample):
    frame, y = patients(1500)
    with sample_of(sample):
        model = DecisionListMachine(kinds=kind, max_rules=2, max_tests=2).fit(frame, y)
    assert {test.kind for test in model.model_.tests} == {kind}
    assert len(model.rules_) <= 2 and all(len(rule.tests) <= 2 for rule in model.rules_)


def test_the_selections_differ_as_stated():
    X, y = slanted(400, noise=0.1)
    by_bound, by_cv, by_errors = (DecisionListMachine(select=s, max_rules=8).fit(X, y) for s in ("bound", "cv", "none"))
    assert len(by_errors.model_.tests) > len(by_bound.model_.tests) and error(by_errors, X, y) < error(by_bound, X, y)
    assert error(by_cv, *slanted(5000, 1, noise=0)) < 0.12


def overlapping(rows, share):
    random = np.random.default_rng(0)
    y = random.random(rows) < share
    return random.normal(size=(rows, 2)) + y[:, None], y


@pytest.mark.parametrize("sample", [None, 1000])
def test_class_weights_and_row_weights_rescue_a_rare_class(sample):
    X, y = overlapping(6000, 0.04)
    with sample_of(sample):
        plain, balanced = (DecisionListMachine(class_weight=w).fit(X, y) for w in (None, "balanced"))
        by_row = DecisionListMachine().fit(X, y, np.where(y, 24, 1))
    assert plain.predict(X)[y].mean() < 0.3 < 0.6 < min(balanced.predict(X)[y].mean(), by_row.predict(X)[y].mean())
    counted = by_row.counted_rows()
    assert by_row.certificate_.errors == (by_row.predict(X) != y)[counted].sum()


@pytest.mark.parametrize("sample", [None, 500])
@pytest.mark.parametrize("estimator", [DecisionListMachine(), SetCoveringMachine()], ids=repr)
def test_rows_of_weight_zero_do_not_steer(estimator, sample):
    X = np.random.default_rng(0).random((1500, 3))
    trusted = np.arange(1500) % 3 == 0
    with sample_of(sample):
        estimator.fit(X, np.where(trusted, X[:, 0] > 0.5, X[:, 1] > 0.5), trusted * 1.0)
    assert error(estimator, X, X[:, 0] > 0.5) < 0.03


def test_row_weights_choose_the_class_of_an_empty_list():
    X, y = overlapping(200, 0.2)
    assert DecisionListMachine(max_rules=0).fit(X, y, np.where(y, 50, 1)).default_ is True


@pytest.mark.parametrize("sample", [None, 1000])
def test_a_risk_list_ranks_rows_that_an_error_list_cannot(sample):
    X, y = overlapping(5000, 0.04)
    with sample_of(sample):
        model = DecisionListMachine(objective="risk").fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, chances) > 0.78 and chances.mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("sample", [None, 1500])
@pytest.mark.parametrize("label", [True, False])
def test_a_required_recall_is_reached_with_fair_specificity(label, sample):
    X, y = overlapping(4000, 0.3)
    with sample_of(sample):
        model = DecisionListMachine(min_recall={label: 0.8}).fit(X, y)
    predicted = model.predict(X)
    assert model.certificate_.recall == (label, 0.8) and (predicted == label)[y == label].mean() > 0.8
    assert (predicted != label)[y != label].mean() > 0.3
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == predicted).all()


def test_a_required_recall_on_a_small_table_seldom_leaves_no_rule():
    X, y = overlapping(600, 0.5)
    models = [DecisionListMachine(min_recall={True: 0.8}, random_state=seed).fit(X, y) for seed in range(12)]
    assert sum(not model.rules_ for model in models) <= 3


@pytest.mark.parametrize(("form", "output"), [("conjunction", False), ("disjunction", True), ("auto", False)])
def test_a_covering_machine_keeps_one_output(form, output):
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = SetCoveringMachine(form=form).fit(X, (X > -0.8).all(axis=1))
    assert {rule.output for rule in model.rules_} == {output} and model.default_ != output
    assert all(len(rule.tests) == 1 for rule in model.rules_)


def test_an_unseen_category_is_in_no_set():
    frame, _ = patients(1500)
    model = DecisionListMachine().fit(frame, frame.site.isin(SITES[:3]))
    (test,) = model.model_.tests
    assert test.kind == "set" and model.apply(frame[:1].assign(site="never seen")).tolist() == [test.below]
