"""The estimators and the command, as users meet them."""

import json
import pickle
import subprocess
import sys
import tracemalloc

import msgspec
import numpy as np
import pandas as pd
import pytest
from online.oracles import noisy_line, noisy_plane
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from dlmdist import OnlineRidge, PNormPerceptron, load
from dlmdist.certificate.overlap import find_overlap, sketch_block
from dlmdist.cli.main import run
from dlmdist.data.blocks import Block
from dlmdist.online.model import Array


@parametrize_with_checks([PNormPerceptron(), OnlineRidge(), OnlineRidge(y_range=(-500, 500))])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_pickle():
    X, y = noisy_plane(600)
    pipeline = make_pipeline(PolynomialFeatures(), PNormPerceptron())
    search = GridSearchCV(pipeline, {"pnormperceptron__p": [2, 4]}, scoring="roc_auc", cv=2).fit(X, y)
    assert search.best_score_ > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("labels", [np.array(["no", "yes"]), np.array([False, True]), np.array([3, 200], np.uint8)])
def test_labels_come_back_as_given(labels, tmp_path):
    X, y = noisy_plane(400, noise=0)
    PNormPerceptron().fit(X, labels[y]).save(tmp_path / "model.json")
    predicted = load(tmp_path / "model.json").predict(X)
    assert predicted.dtype == labels.dtype
    assert (predicted == labels[y]).mean() > 0.9


def test_units_do_not_matter_and_coefficients_are_in_the_users():
    X, y = noisy_line(2000)
    other = X * [1e6, 1, 1e-6] + [0, 1e5, 0]
    model = OnlineRidge().fit(other, y)
    assert model.certificate_.risk == pytest.approx(OnlineRidge().fit(X, y).certificate_.risk)
    np.testing.assert_allclose(
        (other @ model.coef_ + model.intercept_).clip(*model.y_range_), model.predict(other), 1e-6
    )


def test_text_columns_and_missing_values():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"colour": random.choice(["red", "\x1b[2Jblue", None], 900), "size": random.normal(5, 1, 900)})
    y = frame["size"] + 3 * (frame["colour"] == "red") - 2 * frame["colour"].isna()
    model = OnlineRidge(1e-3).fit(frame, y)
    new = pd.DataFrame({"colour": ["red", None, "unseen", "red"], "size": [5, 5, 5, np.nan]})
    np.testing.assert_allclose(model.predict(new), [8, 3, 16 / 3, 8], atol=0.2)
    words = model.describe()
    assert "if colour is red" in words and "if colour is missing" in words and "targets clipped to [" in words
    assert "\x1b" not in words


@pytest.mark.parametrize(
    ("estimator", "shape", "message"),
    [
        (PNormPerceptron(p=1.5), (9, 2), "p must be finite and at least 2"),
        (PNormPerceptron(p=np.inf), (9, 2), "p must be finite"),
        (PNormPerceptron(p=3, kernel="rbf"), (9, 2), "kernel needs p=2"),
        (PNormPerceptron(select="average"), (9, 2), "select"),
        (PNormPerceptron([2, 3], shuffle=False), (9, 2), "grid needs shuffle"),
        (PNormPerceptron(select="penalized", comparator=[1, 0]), (9, 2), "needs 3"),
        (PNormPerceptron(delta=1), (9, 2), "delta"),
        (OnlineRidge(alpha=0), (9, 2), "alpha"),
        (OnlineRidge(y_range=(1, 1)), (9, 2), "y_range"),
        (PNormPerceptron(kernel="rbf"), (100_001, 1), "limit here is 100,000 rows"),
        (PNormPerceptron(select="penalized"), (100_001, 1), "limit here is 100,000 rows"),
        (OnlineRidge(kernel="rbf"), (10_001, 1), "limit here is 10,000 rows"),
        (OnlineRidge(select="average"), (50_001, 1), "limit here is 50,000 rows"),
        (OnlineRidge(), (9, 4096), "limit is 4,096 columns"),
    ],
)
def test_bad_settings_and_sizes_past_a_limit_are_refused(estimator, shape, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.random.default_rng(0).random(shape), np.arange(shape[0]) % 2)


def test_wrong_kinds_of_target_are_refused():
    X, y = noisy_plane(60)
    with pytest.raises(ValueError, match="two-class learner"):
        PNormPerceptron().fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="needs numbers"):
        OnlineRidge().fit(X, np.array(["a", "b"])[y])


def test_a_model_whose_parts_do_not_fit_cannot_be_built():
    model = PNormPerceptron().fit(*noisy_plane(60)).model_
    fields = msgspec.to_builtins(model)
    assert msgspec.convert(fields, type(model)) == model
    fields["hypothesis"]["weights"] = msgspec.to_builtins(Array.of(np.ones((1, 99))))
    with pytest.raises(msgspec.ValidationError, match="do not fit together"):
        msgspec.convert(fields, type(model))


@pytest.mark.parametrize("learner", [PNormPerceptron, OnlineRidge])
def test_score_takes_a_column_and_the_seed_may_be_a_random_state(learner):
    X, y = noisy_plane(300)
    frame = pd.DataFrame(X).add_prefix("c").assign(y=y)
    first, second = (learner(random_state=np.random.RandomState(0)).fit(frame, "y") for _ in range(2))
    assert first.model_ == second.model_
    assert first.score(frame, "y") == first.score(frame.drop(columns="y"), y) > 0.3


@pytest.mark.parametrize("estimator", [PNormPerceptron(), OnlineRidge(), OnlineRidge(shuffle=False)], ids=repr)
def test_the_model_knows_its_columns_and_recognises_its_training_rows(estimator):
    X, y = noisy_plane(800)
    X[:, 2] = 7
    model = estimator.fit(pd.DataFrame(X[:400]).add_prefix("c"), y[:400]).model_
    assert model.used_columns() == [0, 1, 3]
    X[:, 2] = np.nan
    old, new = (sketch_block(Block(X[rows], y[rows]), [0, 1, 3]) for rows in (slice(399), slice(400, None)))
    assert find_overlap(model.sketch, old) and not find_overlap(model.sketch, new)


def test_wide_bytes_are_not_copied_as_floats():
    X = np.random.default_rng(0).integers(3, size=(200, 300_000), dtype=np.uint8)
    PNormPerceptron().fit(X[:, :5000], X[:, 0] > 0)  # compiles
    tracemalloc.start()
    try:
        PNormPerceptron().fit(X, X[:, 0] > 0)
        assert tracemalloc.get_traced_memory()[1] < 6 * X.nbytes  # as float64 they would take 8 times
    finally:
        tracemalloc.stop()


@pytest.fixture
def dlmdist(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        found, printed = run(arguments), capfd.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return command


@pytest.fixture
def frame(tmp_path):
    X, y = noisy_plane(500)
    frame = pd.DataFrame(X.round(3)).add_prefix("c").assign(label=np.array(["no", "yes"])[y])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


def test_the_command_trains_what_python_does_and_goes_on_from_it(dlmdist, frame):
    learn = ("online", "rows.csv", "--label", "label", "-o", "model.json", "--json")
    printed = json.loads(dlmdist(*learn, "--learner", "perceptron", "--p", "2,4", "--delta", "0.1"))
    expected = PNormPerceptron([2, 4], delta=0.1).fit(frame, "label")
    assert printed["certificate"]["risk"] == expected.certificate_.risk
    assert dlmdist("predict", "model.json", "rows.csv").split()[1:] == expected.predict(frame).tolist()
    printed = json.loads(dlmdist(*learn, "--resume", "model.json"))
    assert printed["certificate"] is None
    assert printed["coefficients"] == expected.partial_fit(frame, "label").coef_[0].tolist()


def test_the_command_takes_groups(dlmdist, frame):
    frame["patient"] = np.arange(500) // 5
    frame.to_csv("visits.csv", index=False)
    words = dlmdist("online", "visits.csv", "--label", "label", "--groups", "patient", "-o", "model.json")
    assert "of a new group's rows" in words
    assert load("model.json").certificate_ == PNormPerceptron().fit(frame, "label", groups="patient").certificate_
    frame.assign(c0=-frame.c0, patient=frame.patient + 100).to_csv("more.csv", index=False)
    dlmdist("online", "more.csv", "--resume", "model.json", "--random-order", "-o", "later.json")
    assert load("later.json").certificate_.grouping == "groups"


def test_the_command_for_ridge(dlmdist, frame):
    learn = ("online", "rows.csv", "--label", "c0", "--learner", "ridge", "-o", "model.json")
    words = dlmdist(*learn, "--y-range", "-2,2")
    assert "against targets clipped to [-2, 2]" in words
    assert dlmdist("show", "model.json") == words
    assert json.loads(dlmdist("evaluate", "model.json", "rows.csv", "--json"))["rows"] == 500
    assert "--p is for --learner perceptron" in dlmdist(*learn, "--p", "3", status=2)


def test_the_command_does_without_scikit_learn(tmp_path, frame):
    program = "import sys; sys.modules['sklearn'] = None; from dlmdist.cli.main import main; main()"
    arguments = ["online", "-", "--label", "label", "-o", "model.json"]
    with open(tmp_path / "rows.csv") as rows:
        subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, stdin=rows, check=True)
    assert load(tmp_path / "model.json").certificate_ == PNormPerceptron().fit(frame, "label").certificate_
