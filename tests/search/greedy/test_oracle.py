"""The search against the naive oracle, through the estimators."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from search.greedy.comparing import Case, blobs
from search.greedy.oracle import KINDS

PENALTIES = st.sampled_from([0.0, 0.3, 0.5, 1.0, 1.0, 2.0, 4.0, math.inf])
SHAPES = {
    "grid": lambda X: np.rint(X),
    "coarse": lambda X: (X > 0).astype(np.float64),
    "uint8": lambda X: np.rint(X * 50 + 128).clip(0, 255).astype(np.uint8),
    "offset": lambda X: np.rint(X * 2) + 1e8,
    "tiny": lambda X: np.rint(X * 2) * 1e-9,
    "float32": lambda X: X.astype(np.float32),
    "heavy": lambda X: X**7,
}


@st.composite
def cases(draw, most_rows=30):
    classes = draw(st.sampled_from([2, 2, 2, 3, 4]))
    random = np.random.default_rng(seed := draw(st.integers(0, 1 << 30)))
    rows, columns = int(random.integers(classes, most_rows + 1)), draw(st.integers(1, 4))
    X, y = blobs(rows, columns, classes, seed, noise=draw(st.sampled_from([0.0, 0.2, 1.0])))
    X = SHAPES[draw(st.sampled_from(list(SHAPES)))](X)
    X[random.integers(rows, size=rows // 5)] = X[random.integers(rows, size=rows // 5)]  # twins, some contradictory
    case = Case(X, y, constrained=draw(st.booleans()), max_rules=draw(st.sampled_from([2, 6, 100])))
    case.metric = draw(st.sampled_from(["euclidean"] * 4 + ["manhattan", "cosine", "rbf", "poly", "precomputed"]))
    case.select = draw(st.sampled_from(["none", "none", "bound", "cv", *["theorem1"] * (classes == 2)]))
    if case.select == "theorem1":
        case.kinds = draw(st.sampled_from([("ball",), ("ball", "hole"), ("halfspace",)]))
    else:
        case.kinds = tuple(draw(st.sets(st.sampled_from(KINDS[: 3 + (case.metric != "precomputed")]), min_size=1)))
    if case.metric == "precomputed":  # neither symmetric nor positive
        case.X = random.integers(-2, 6, size=(rows, rows)) + 4.0 * (y[:, None] != y)
    elif X.dtype == np.float64 and draw(st.booleans()):
        case.categorical = tuple(draw(st.sets(st.integers(0, columns - 1))))
        X[:, case.categorical] = np.rint(X[:, case.categorical]) % 4
        X[1:][random.random((rows - 1, columns)) < 0.15] = np.nan
    case.penalties = tuple(draw(st.lists(st.tuples(*[PENALTIES] * classes), min_size=1, max_size=2)))
    if classes == 2:
        case.form = draw(st.sampled_from([None, None, None, "auto", "conjunction", "disjunction"]))
    if draw(st.integers(0, 3)) == 3:
        case.weights = [1.0, *(draw(st.sampled_from([0.0, 0.7, 1.0, 3.0])) for _ in range(classes - 1))]
    return case


@settings(max_examples=200)
@given(cases())
def test_small_cases(case):
    case.check()


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("select", ["bound", "theorem1", "cv"])
@pytest.mark.parametrize("form", [None, "auto"])
def test_selection_among_long_lists(select, form, constrained):
    X, y = blobs(60 if select == "cv" else 220, 2, noise=0.05, seed=4)
    case = Case(X, y, penalties=(1.0, (4.0, math.inf)), select=select, form=form, constrained=constrained, max_rules=8)
    assert len(case.check().rules_) > 0


@pytest.mark.parametrize("kinds", [("ball",), ("halfspace",), ("threshold",), KINDS])
def test_constrained_lists_decode_to_the_thresholds_that_were_found(kinds):
    X, y = blobs(50, 3, noise=0.4, seed=1)
    model = Case(X, y, kinds, constrained=True).check()
    assert len(model.rules_) >= 3
    assert model.verify(X, y) == model.certificate_


def test_sparse_rows_give_the_dense_list():
    X, y = blobs(60, 6, classes=3)
    case = Case(np.where(X > 0.5, np.rint(X), 0), y, ("ball", "hole", "threshold"))
    case.check(case.machine().fit(csr_array(case.X), y))


def test_the_history_has_the_most_accurate_list_of_each_size():
    X, y = blobs(200, 2)
    history = Case(X, y, penalties=(math.inf,), select="bound").fit().history_
    assert history[0].size == 0
    assert history[0].errors == np.bincount(y).min()
    assert history[-1].errors == 0
    assert [trial.size for trial in history] == sorted(trial.size for trial in history)


@pytest.mark.parametrize("constrained", [False, True])
def test_the_search_leaves_out_the_rows_that_scaled_the_columns(constrained):
    X, y = blobs(400, 3, noise=0.02)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=400) * 1000])
    model = Case(X, y, penalties=(1.0, 4.0), select="bound", constrained=constrained).fit(scale="auto")
    assert model.model_.training.set_aside > 0
    assert min(trial.bound for trial in model.history_) == model.certificate_.risk


def test_row_weights_are_refused_rather_than_ignored():
    X, y = blobs(30, 2)
    with pytest.raises(ValueError, match="cannot weight single rows"):
        Case(X, y).machine().fit(X, y, sample_weight=np.arange(30.0))
