"""From a file to a model, through the command line."""

import inspect
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dlmdist import DecisionListMachine, SetCoveringMachine, load
from dlmdist.cli.train import train
from dlmdist.settings.lists import ListSettings

TRAIN = ("train", "train.csv", "--label", "diagnosis", "-o", "model.json")


@pytest.fixture(autouse=True)
def files(tumours, tmp_path):
    tumours[:400].to_csv(tmp_path / "train.csv", index=False)
    tumours[400:].to_csv(tmp_path / "test.csv", index=False)


def test_python_and_the_shell_have_the_same_settings_and_defaults():
    flags = inspect.signature(train).parameters
    for name in ListSettings.__struct_fields__:
        default = getattr(ListSettings(), name)
        assert flags[name].default == (None if name == "penalty" else default)
        for estimator in (DecisionListMachine(), SetCoveringMachine(form=None)):
            assert getattr(estimator, name, None) == default


def test_train_show_predict_evaluate_and_verify(cli, tumours):
    trained = cli(*TRAIN)
    assert trained.status == 0 and "It holds" in trained.err
    assert trained.out == cli("show", "model.json").out
    assert trained.out.splitlines()[-1].startswith("With 95% confidence")

    model = DecisionListMachine().fit(tumours[:400], "diagnosis")
    assert load("model.json").rules_ == model.rules_
    predicted = model.predict(tumours[400:])
    assert cli("predict", "model.json", "test.csv").out.split()[1:] == predicted.tolist()
    tested = json.loads(cli("evaluate", "model.json", "test.csv", "--json").out)
    assert tested["errors"] == (predicted != tumours.diagnosis[400:]).sum()
    assert tested["error_rate"] < model.certificate_.risk < 0.25
    assert json.loads(cli("evaluate", "model.json", "train.csv", "--json").out)["bound"] is None

    assert cli("verify", "model.json", "train.csv").out.startswith("Verified")
    assert cli("verify", "model.json", "test.csv").refused("not verified", status=1)
    Path("model.json").write_text(Path("model.json").read_text().replace('"risk":0.', '"risk":0.0'))
    assert cli("verify", "model.json", "train.csv").refused("not verified", status=1)


def test_every_flag_reaches_its_setting(cli):
    flags = (
        "--form conjunction --kinds ball,hole --search greedy --penalty benign=2,malignant=inf --max-rules 3 "
        "--select none --candidates 50 --constrained --metric rbf --metric-params gamma=1e-5 --scale none "
        "--class-weight benign=1,malignant=2 --delta 0.01 --random-state 4 --workdir store --json --quiet"
    )
    outcome = cli(*TRAIN, *flags.split())
    assert json.loads(outcome.out)["certificate"]["delta"] == 0.01
    assert outcome.err.count("\n") == 1 and os.listdir("store")
    expected = SetCoveringMachine(
        form="conjunction",
        kinds=("ball", "hole"),
        search="greedy",
        penalty={"benign": 2, "malignant": float("inf")},
        max_rules=3,
        select="none",
        candidates=50,
        constrained=True,
        metric="rbf",
        metric_params={"gamma": 1e-5},
        scale="none",
        class_weight={"benign": 1, "malignant": 2},
        delta=0.01,
        random_state=4,
    )
    assert load("model.json").get_params() == expected.get_params()


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (
            "--max-tests 2 --certify held-out --kinds sum,set",
            {"max_tests": 2, "certify": "held-out", "kinds": ("sum", "set")},
        ),
        ("--objective risk --class-weight balanced", {"objective": "risk", "class_weight": "balanced"}),
        ("--min-recall malignant=0.8", {"min_recall": {"malignant": 0.8}}),
    ],
)
def test_the_default_searchs_flags_give_pythons_model(cli, tumours, flags, settings):
    frame = tumours.assign(patient=np.arange(len(tumours)) // 2, weight=1 + np.arange(len(tumours)) % 3)
    frame.to_csv("train.csv", index=False)
    assert cli(*TRAIN, *flags.split(), "--groups", "patient", "--weight", "weight").status == 0
    model, expected = (
        load("model.json"),
        DecisionListMachine(**settings).fit(frame, "diagnosis", "weight", groups="patient"),
    )
    assert (model.get_params(), model.rules_) == (expected.get_params(), expected.rules_)
    assert model.certificate_ == expected.certificate_ and model.certificate_.groups == 57
    assert model.verify("train.csv", "diagnosis", repeat_search=True) == model.certificate_
    assert cli("verify", "model.json", "train.csv").out.startswith("Verified")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--max-tests many", "max_tests must be"),
        ("--max-tests 2 --search greedy", "needs search='refine'"),
        ("--certify yes", "certify must be"),
        ("--min-recall 0.8", "--min-recall"),
        ("--min-recall malignant=80", "between 0 and 1"),
        ("--min-recall ill=0.8", "not one of the classes"),
        ("--min-recall malignant=0.99", "299 held-out rows"),
        ("--min-recall malignant=0.8 --certify compression", "held-out rows"),
        ("--groups patient", "patient"),
    ],
)
def test_a_bad_flag_is_refused_in_one_line(cli, flags, cause):
    assert cli(*TRAIN, *flags.split(), "--quiet").refused(cause) and not os.path.exists("model.json")


def test_row_names_reach_the_rules_and_ignored_columns_are_not_needed(cli, tumours):
    tumours.assign(case=[f"{row:04}" for row in range(len(tumours))]).to_csv("train.csv", index=False)
    outcome = cli(*TRAIN, "--id", "case", "--ignore", "worst area,worst radius", "--kinds", "ball")
    model = load("model.json")
    assert f'D("{model.rules_[0].anchors[0]:04}") < ' in outcome.out
    assert len(model.predict(tumours.drop(columns=["worst area", "worst radius"]))) == len(tumours)


def test_a_dry_run_writes_nothing(cli):
    outcome = cli(*TRAIN, "--dry-run")
    assert outcome.status == 0 and "400" in outcome.out
    assert sorted(os.listdir()) == ["test.csv", "train.csv"]


@pytest.mark.parametrize(("learner", "label"), [("perceptron", "diagnosis"), ("ridge", "worst radius")])
def test_on_line_models_are_shown_applied_and_reported(cli, tumours, learner, label):
    assert cli("online", "train.csv", "--label", label, "--learner", learner, "-o", "model.json").status == 0
    model = load("model.json")
    predicted, truth = model.predict(tumours[400:]), tumours[label][400:]
    assert cli("show", "model.json").out.strip() == model.describe()
    assert json.loads(cli("show", "model.json", "--json").out)["certificate"]["risk"] == model.certificate_.risk
    cli("predict", "model.json", "test.csv", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").prediction.tolist() == predicted.tolist()
    tested = json.loads(cli("evaluate", "model.json", "test.csv", "--json").out)
    if learner == "ridge":
        assert tested["mean_squared_error"] == pytest.approx(((predicted - truth) ** 2).mean())
        assert tested["clipped_mean_squared_error"] < tested["bound"]
    else:
        assert tested["errors"] == (predicted != truth).sum()
    assert cli("report", "model.json", "test.csv", "-o", "page.html").status == 0
    assert "Loss and bound over time" in Path("page.html").read_text()
    assert cli("predict", "model.json", "test.csv", "--explain").refused("no rules")
    assert cli("verify", "model.json", "train.csv").refused("on-line")
