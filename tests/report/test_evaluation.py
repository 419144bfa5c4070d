import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import beta
from sklearn.metrics import accuracy_score, precision_score, recall_score, roc_auc_score

from dlmdist import DecisionListMachine, OnlineRidge, PNormPerceptron, load


def noisy(rows, seed, classes=2):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return frame.assign(y=np.digitize(frame.a + rng.normal(0, 0.6, rows), [0.3, 1][: classes - 1]))


def visits(patients, seed):
    """Five rows for each patient, with one label."""
    frame = (
        noisy(patients, seed)
        .assign(patient=[f"p{seed}-{at}" for at in range(patients)])
        .loc[np.arange(5 * patients) // 5]
    )
    return frame.assign(c=np.random.default_rng(seed).normal(size=len(frame))).reset_index(drop=True)


@pytest.fixture
def evaluated(cli):
    def run(estimator, frame, *flags):
        estimator.save("model.json")
        frame.to_csv("test.csv", index=False)
        words = cli("evaluate", "model.json", "test.csv", *flags)
        assert words.status == 0 and words.out.isascii() and max(map(len, words.out.splitlines())) <= 100, words
        return json.loads(cli("evaluate", "model.json", "test.csv", "--json", *flags).out)

    return run


def test_rates_by_class_agree_with_scikit_learn(evaluated):
    machine, test = DecisionListMachine(objective="risk").fit(noisy(1500, 0, 3), "y"), noisy(700, 1, 3)
    result, predicted = evaluated(machine, test), machine.predict(test)
    rates = pd.DataFrame(result["by_class"])
    assert rates.sensitivity.tolist() == pytest.approx(recall_score(test.y, predicted, average=None))
    assert rates.precision.fillna(0).tolist() == pytest.approx(
        precision_score(test.y, predicted, average=None, zero_division=0)
    )
    assert rates.specificity.tolist() == pytest.approx([recall_score(test.y != at, predicted != at) for at in range(3)])
    assert result["auc"] == pytest.approx(roc_auc_score(test.y, machine.predict_proba(test), multi_class="ovr"))
    assert (result["baseline_class"], result["baseline_error"]) == (0, pytest.approx((test.y != 0).mean()))
    found, own = ((test.y == 0) & (predicted == 0)).sum(), (test.y == 0).sum()
    assert rates.sensitivity_bound[0] == pytest.approx(beta.ppf(0.05 / 9, found, own - found + 1))


def test_a_perceptrons_auc_is_that_of_its_scores(evaluated):
    learner, test = PNormPerceptron().fit(noisy(600, 0), "y"), noisy(300, 1)
    assert evaluated(learner, test)["auc"] == pytest.approx(roc_auc_score(test.y, learner.decision_function(test)))


@pytest.mark.parametrize("estimator", [DecisionListMachine(), PNormPerceptron(), OnlineRidge()], ids=repr)
def test_training_rows_get_no_bound(evaluated, estimator):
    training, new = noisy(600, 0), noisy(300, 1)
    estimator.fit(training, "y")
    assert evaluated(estimator, new)["bound"] > 0
    for rows in (training, training[1:], pd.concat([new, training[:60]])):
        result = evaluated(estimator, rows)
        assert result["bound"] is None and "training rows" in result["withheld"]
        assert all(rates["sensitivity_bound"] is None for rates in result.get("by_class", ()))


def test_unused_columns_may_be_absent_and_training_rows_are_still_known(evaluated):
    machine = DecisionListMachine(kinds=("threshold",), max_rules=1, max_tests=1).fit(noisy(600, 0), "y")
    assert evaluated(machine, noisy(600, 0)[1:][["a", "y"]])["bound"] is None
    assert evaluated(machine, noisy(600, 1)[["a", "y"]])["bound"] > 0


def test_a_list_of_format_1_knows_its_training_rows_by_their_counts(cli, make_list, saved):
    rows = pd.read_csv("rows.csv")
    counts = np.array([*(rule.counts for rule in make_list().rules), make_list().default_counts])
    pd.concat(
        [rows.loc[rows.index.repeat(counts[:, at])].assign(truth=label) for at, label in enumerate(["no", "yes"])]
    ).to_csv("old.csv", index=False)
    assert json.loads(cli("evaluate", saved, "old.csv", "--json").out)["bound"] is None
    assert "too old to recognise" in " ".join(cli("evaluate", saved, "rows.csv").out.split())


@pytest.mark.parametrize("role", ["groups", "id"])
@pytest.mark.parametrize("make", [DecisionListMachine, PNormPerceptron])
def test_grouped_rows_are_bounded_by_groups(evaluated, make, role):
    training, test = visits(200, 0), visits(80, 1)
    estimator = make().fit(training, "y", **{role: "patient"})
    mean = (test.y != estimator.predict(test)).groupby(test.patient).mean().mean()
    bound = brentq(lambda risk: rel_entr(mean, risk) + rel_entr(1 - mean, 1 - risk) - np.log(20) / 80, mean, 0.999)
    renamed = test.rename(columns={"patient": "who"})
    for result in (evaluated(estimator, test), evaluated(estimator, renamed, "--groups", "who")):
        assert (result["groups"], result["bound"]) == (80, pytest.approx(bound))
    assert "--groups" in evaluated(estimator, renamed)["withheld"]
    assert "same groups" in evaluated(estimator, test.assign(patient=training.patient[:400]))["withheld"]


def test_copies_among_test_rows_count_once(evaluated):
    machine, test = DecisionListMachine().fit(noisy(600, 0), "y"), noisy(150, 1)
    assert evaluated(machine, pd.concat([test] * 4))["bound"] == pytest.approx(evaluated(machine, test)["bound"])


def test_ridge_is_bounded_by_groups_too(evaluated):
    ridge, test = OnlineRidge().fit(noisy(600, 0), "y"), visits(80, 1)
    by_rows, by_groups = evaluated(ridge, test), evaluated(ridge, test, "--groups", "patient")
    assert by_groups["groups"] == 80 and by_groups["bound"] > by_rows["bound"] > by_rows["clipped_mean_squared_error"]


def test_the_report_takes_groups_from_python(tmp_path):
    training, test = visits(200, 0), visits(80, 1)
    machine = DecisionListMachine().fit(training[list("abc")], training.y, groups=training.patient)
    for groups, words in ((None, "no hold-out bound"), (test.patient, "rest on 80 groups")):
        machine.report(tmp_path / "page.html", test[list("abc")], test.y, groups=groups)
        assert words in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "path", sorted(set(Path(__file__).parents[1].glob("storage/stored/1/[cdgr]*.json"))), ids=lambda path: path.stem
)
def test_models_of_format_1_are_shown_and_reported(path, tmp_path):
    estimator = load(path)
    estimator.report(tmp_path / "page.html")
    assert "confidence" in (tmp_path / "page.html").read_text() and "confidence" in estimator._repr_html_()
    if hasattr(estimator, "rules_"):
        assert estimator.rules_frame().low.isna().all() and estimator.plot().axes
        assert estimator.feature_importances_.sum() == pytest.approx(1)


def test_workers_give_the_same_equivalents_and_bounds(client, tmp_path):
    training, test = visits(200, 0).eval("twin = -a"), visits(80, 1).eval("twin = -a")
    machine = DecisionListMachine(kinds=("threshold",), max_rules=1, max_tests=1).fit(training, "y", id="patient")
    assert machine.equivalent_columns_ in ({0: [3]}, {3: [0]})
    test.to_parquet(tmp_path / "test.parquet")
    for name, rows in (("here.html", test), ("there.html", tmp_path / "test.parquet")):
        machine.report(tmp_path / name, rows, "y")
    assert "rest on 80 groups" in (tmp_path / "there.html").read_text() == (tmp_path / "here.html").read_text()


def test_unknown_labels_are_counted_in_words_and_unlabelled_rows_are_not(cli, saved):
    with open("rows.csv", "a") as file:
        file.write("9,0,blue,maybe\n9,1,blue,\n")
    words = " ".join(cli("evaluate", saved, "rows.csv").out.split())
    assert "2 errors in 7 rows" in words and "include 1 row whose label is none of the model's classes" in words


def test_score_takes_weights_beside_a_label_column():
    machine, test, weights = DecisionListMachine().fit(noisy(600, 0), "y"), noisy(300, 1), np.arange(300)
    assert machine.score(test, "y", weights) == pytest.approx(
        accuracy_score(test.y, machine.predict(test), sample_weight=weights)
    )
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        machine.score(test, "y", weights[1:])


@pytest.mark.parametrize("given", [{"X": noisy(9, 1)}, {"y": "y"}], ids=["X", "y"])
def test_a_report_needs_both_the_test_rows_and_their_labels(saved, tmp_path, given):
    with pytest.raises(ValueError, match="as X and y"):
        load(saved).report(tmp_path / "page.html", **given)
