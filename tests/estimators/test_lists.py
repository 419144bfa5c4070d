import inspect
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dlmdist
from dlmdist import DecisionListMachine, SetCoveringMachine, load


@pytest.fixture(scope="module")
def data(tumours):
    return tumours.drop(columns="diagnosis").to_numpy(), tumours.diagnosis.to_numpy()


@pytest.fixture(scope="module")
def fitted(data):
    return DecisionListMachine(max_rules=6, select="none").fit(*data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [DecisionListMachine(), SetCoveringMachine()], ids=repr)
def test_scikit_learns_checks(estimator):
    reason = "weights steer the search, but repeating a row would change which rows are held out"
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    results = check_estimator(estimator, expected_failed_checks=expected, on_fail=None)
    assert len(results) > 40
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


def test_pipelines_searches_and_scores(data):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SetCoveringMachine()), {"setcoveringmachine__max_rules": [0, 2]}, cv=2
    )
    assert search.fit(*data).best_params_ == {"setcoveringmachine__max_rules": 2}
    assert cross_val_score(DecisionListMachine(), *data, scoring="roc_auc", cv=2).min() > 0.8


def test_a_precomputed_matrix_is_cut_both_ways_in_cross_validation(data):
    X, y = data
    assert cross_val_score(DecisionListMachine(metric="precomputed"), cdist(X, X), y, cv=2).min() > 0.8


def test_a_precomputed_list_needs_only_the_distances_to_its_named_rows(data):
    distances = cdist(data[0], data[0])
    model = DecisionListMachine(metric="precomputed", max_rules=4, select="none").fit(distances, data[1])
    named, expected = [row.position for row in model.model_.named_rows], model.apply(distances)
    assert len(set(expected)) > 2 and (model.apply(distances[:, named]) == expected).all()
    distances[:, np.setdiff1d(np.arange(len(distances)), named)] = np.nan
    assert (model.apply(distances) == expected).all()
    with pytest.raises(ValueError, match="NaN"):
        model.predict(distances * np.nan)


def test_the_methods_agree(fitted, data):
    X, y = data
    predicted, decided, fired = fitted.predict(X), fitted.apply(X), fitted.rule_matrix(X)
    assert decided.tolist() == [[*row, True].index(True) for row in fired.tolist()]
    assert [rule.right for rule in fitted.rules_] == np.bincount(decided, predicted == y)[: len(fitted.rules_)].tolist()
    assert (fitted.classes_[fitted.predict_proba(X).argmax(axis=1)] == predicted).all()
    weights, bias = fitted.linear_threshold()
    assert ((fired @ weights + bias > 0) == (predicted == fitted.classes_[1])).all()
    explained = fitted.explain(X)
    assert (explained.rule == decided).all() and (explained.margin[decided < len(fitted.rules_)] > 0).all()
    assert fitted.verify(X, y) == fitted.certificate_


def test_saving_and_pickling_keep_the_model(fitted, data, tmp_path):
    fitted.save(tmp_path / "model.json")
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert (copy.rules_, copy.certificate_) == (fitted.rules_, fitted.certificate_)
        assert copy.get_params() == fitted.get_params()
        assert (copy.predict(data[0]) == fitted.predict(data[0])).all()


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 1]),
        np.array([3, 200], np.uint8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([0, 1], np.float32),
        np.array(["007", "7"]),
        np.array(["a", "b"], object),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_come_back_as_given(classes, tmp_path):
    X = np.random.default_rng(0).choice([0.0, 5.0], (80, 1))
    y = classes[(X[:, 0] > 0).astype(int)]
    DecisionListMachine(class_weight={classes[0]: 2}).fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.predict(X).dtype == y.dtype and (model.predict(X) == y).all()
    assert model.class_weight == {classes[0]: 2}


def test_paths_names_and_notes(tumours, tmp_path):
    path = tmp_path / "rows.parquet"
    tumours.assign(case=[f"c{row}" for row in range(len(tumours))]).to_parquet(path)
    model = DecisionListMachine().fit(path, "diagnosis", id="case", ignore="worst area")
    assert set(model.feature_names_in_) == set(tumours) - {"diagnosis", "worst area"}
    assert model.explain(path).case[3] == "c3"
    assert model.explain(tumours[5:8]).index.tolist() == [5, 6, 7]
    assert model.score(path, "diagnosis") == pytest.approx((model.predict(tumours) == tumours.diagnosis).mean())
    with pytest.warns(UserWarning, match="case"):
        DecisionListMachine().fit(path, "diagnosis")


def test_blocks_and_workers_change_no_prediction(fitted, data, client):
    X, expected = np.tile(data[0], (400, 1)), np.tile(fitted.predict(data[0]), 400)
    with dask.config.set(num_workers=16):
        assert (fitted.predict(X) == expected).all()
    here = os.getpid()
    remote = da.from_array(X, chunks=(60_000, -1)).map_blocks(lambda rows: rows * (os.getpid() != here), dtype=float)
    assert (fitted.predict(remote) == expected).all()


def test_images_get_pictures_and_models_a_notebook_view(tmp_path):
    X, y = load_digits(n_class=3, return_X_y=True)
    model = DecisionListMachine(kinds=("halfspace",))
    assert "dlmdist" not in model._repr_mimebundle_()["text/html"]
    model.fit(X, y).report(tmp_path / "page.html", X[:50], y[:50])
    assert (tmp_path / "page.html").read_text().count("data:image/png") >= 3
    assert f"D(row {model.rules_[0].anchors[0]})" in model._repr_mimebundle_()["text/html"] == model._repr_html_()
    with pytest.raises(ValueError, match="two classes"):
        model.linear_threshold()


def test_a_constant_model_is_described(tmp_path):
    X, y = load_iris(return_X_y=True)
    model = DecisionListMachine(max_rules=0).fit(pd.DataFrame(X[:50]), y[:50])
    assert "always" in model.describe() and model.predict_proba(X[:2]).tolist() == [[1], [1]]
    model.report(tmp_path / "page.html")
    assert "no training row" in (tmp_path / "page.html").read_text()


def test_a_fit_needs_no_writable_package_or_home(tmp_path):
    """A file stands where each cache folder would be made, which stops root too. An empty list compiles least."""
    package = shutil.copytree(Path(dlmdist.__file__).parent, tmp_path / "dlmdist", ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    code = (
        "import dlmdist, dlmdist.search.greedy\n"
        "model = dlmdist.DecisionListMachine(max_rules=0)\n"
        "print(dlmdist.__file__, model.fit([[0.5], [2.5], [1.5]] * 9, [0, 1, 0] * 9).predict([[0], [3]]))"
    )
    environment = {"HOME": os.devnull, "PATH": os.environ["PATH"]}
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.stdout == f"{package / '__init__.py'} [0 0]\n", result.stderr
    assert result.stderr == "Compiling for this machine. To keep the result, set NUMBA_CACHE_DIR to a folder.\n"


def test_importing_is_lazy():
    code = "import sys, dlmdist; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_public_methods_document_their_parameters_and_results():
    members = inspect.getmembers(DecisionListMachine, inspect.isfunction)
    methods = [method for name, method in members if name[0] != "_" and method.__module__.startswith("dlmdist")]
    assert len(methods) > 10
    for method in methods:
        signature = inspect.signature(method)
        documented = re.findall(r"\w+", " ".join(re.findall(r"(?m)^(\w[\w, ]*?)(?: :.*)?$", inspect.getdoc(method))))
        assert set(signature.parameters) - {"self"} <= set(documented), method
        assert ("Returns" in documented) == (signature.return_annotation is not None), method
