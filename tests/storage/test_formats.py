"""Model files: those stored by earlier versions still open, and their fields mean what docs/formats.md says.

The files under stored/ are never written again once their format is released. To add those of a new format, run this
file with Python.
"""

import json
import math
import random
from functools import reduce
from itertools import product
from operator import add, mul
from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace

from dlmdist import DecisionListMachine, OnlineRidge, PNormPerceptron, SetCoveringMachine, load
from dlmdist.certificate.verification import VerificationError
from dlmdist.rules.kinds import KINDS
from dlmdist.storage.model_file import FORMAT, write_model

STORED = Path(__file__).parent / "stored"
LISTS = {
    "default": DecisionListMachine(),
    "greedy": DecisionListMachine(kinds=("ball", "hole"), constrained=True, select="none", max_rules=4),
    "conjunction": SetCoveringMachine(form="conjunction", kinds=("threshold",), penalty=[1, math.inf], max_rules=3),
    "coded": DecisionListMachine(certify="compression"),
    "anchored": DecisionListMachine(certify="compression", kinds=("hole", "halfspace")),
    "recall": DecisionListMachine(min_recall={"yes": 0.8}),
    "grouped": DecisionListMachine(objective="risk"),
}
STORED_LISTS = [*product("1", ["default", "greedy", "conjunction"]), *product("2", LISTS)]
ONLINE = {"perceptron": PNormPerceptron(), "ridge": OnlineRidge()}


def table(seed, rows=400):
    """Columns in different units, text, and missing values. `random()` gives the same numbers in every Python."""
    draw, records = random.Random(seed).random, []
    for _ in range(rows):
        size, mass, colour = (
            round(10 * draw(), 2),
            round(5000 * draw()),
            ("red", "green", "blue", None)[int(4 * draw())],
        )
        label = "yes" if (size + mass / 500 > 11 or colour == "red") != (draw() < 0.03) else "no"
        records.append((size if draw() > 0.05 else None, mass, colour, round(draw(), 3), label))
    return pd.DataFrame(records, columns=["size", "mass", "colour", "noise", "label"])


def training_rows(name):
    rows = table(0)
    return rows.assign(subject=rows.index // 2, weight=1 + rows.index % 3) if name == "grouped" else rows


@pytest.mark.parametrize(("folder", "name"), [*STORED_LISTS, *product("12", ONLINE)])
def test_a_stored_model_still_opens_and_predicts(folder, name):
    model = load(STORED / folder / f"{name}.json")
    expected = json.loads((STORED / folder / "predictions.json").read_text())
    assert model.predict(table(1, 40)).tolist() == pytest.approx(expected[name])
    assert "confidence" in model.describe()


@pytest.mark.parametrize(("folder", "name"), STORED_LISTS)
def test_a_stored_list_still_verifies_and_names_its_counted_rows(folder, name, tmp_path):
    load(STORED / folder / f"{name}.json").save(tmp_path / "again.json")
    for model in map(load, (STORED / folder / f"{name}.json", tmp_path / "again.json")):
        rows, certificate = training_rows(name), model.certificate_
        assert model.rules_ and model.verify(rows, "label").risk == pytest.approx(certificate.risk)
        wrong = (model.predict(rows) != rows.label).to_numpy()[model.counted_rows()]
        assert (len(wrong), wrong.sum()) == (certificate.rows, certificate.errors)


@pytest.mark.parametrize(("folder", "name"), [pair for pair in STORED_LISTS if pair[1] != "greedy"])
def test_a_stored_list_gives_float32_the_same_predictions(folder, name):
    """The greedy search's balls are left out: their radius is a row's exact distance, which any rounding moves."""
    model, rows = load(STORED / folder / f"{name}.json"), training_rows(name)
    assert (model.apply(rows.astype({"size": "f4", "mass": "f4", "noise": "f4"})) == model.apply(rows)).all()


@pytest.mark.parametrize(("folder", "name"), [*product("12", ["default", "greedy", "conjunction"])])
def test_an_edit_with_a_new_checksum_does_not_verify(folder, name, tmp_path):
    model = load(STORED / folder / f"{name}.json").model_
    for edited in (
        replace(model, label_dtype="<U1"),
        replace(model, rules=model.rules[:-1]),
        replace(model, certificate=replace(model.certificate, risk=model.certificate.risk * 0.99)),
    ):
        write_model(edited, tmp_path / "edited.json")
        with pytest.raises(VerificationError):
            load(tmp_path / "edited.json").verify(table(0), "label")


def test_the_stored_lists_have_every_kind_of_test():
    models = {name: load(STORED / "2" / f"{name}.json").model_ for name in LISTS}
    assert {"set", "sum"} <= {test.kind for test in models["default"].tests}
    assert {test.kind for model in models.values() for test in model.tests} == set(KINDS)


def test_the_search_of_format_1_cannot_be_repeated():
    with pytest.raises(ValueError, match="earlier search"):
        load(STORED / "1" / "default.json").verify(table(0), "label", repeat_search=True)


def documented_distance(distance, a, x):
    def total(term, u, v):
        result = 0.0
        for scale, first, second in zip(distance["scales"] or [1] * len(x), u, v, strict=True):
            if scale == 0:
                continue
            if isinstance(first, str) or isinstance(second, str):
                result += (scale if term == "absolute" else scale**2) * ((first == second) == (term == "product"))
            elif None in (first, second):
                result += term != "product" and first != second
            else:
                first, second = scale * first, scale * second
                gap = abs(first - second)
                result += {"square": gap * gap, "absolute": gap, "product": first * second}[term]
        return result

    params = distance["params"]
    own, other, both = (total("product", *pair) for pair in ((a, a), (x, x), (a, x)))
    match distance["metric"]:
        case "euclidean":
            return total("square", a, x)
        case "manhattan":
            return total("absolute", a, x)
        case "rbf":
            return -math.exp(-params["gamma"] * total("square", a, x))
        case "cosine":
            return 1 - both / (math.sqrt(own) * math.sqrt(other) or 1)
    own, other, both = ((params["gamma"] * p + params["coef0"]) ** params["degree"] for p in (own, other, both))
    return own + other - 2 * both


def documented_rule(model, x):
    """Missing texts are given as "", since the file does not tell them from missing numbers by their value."""
    texts = model["schema"]["categorical"]

    def row(values):
        return [(value or "") if column in texts else value for column, value in enumerate(values)]

    anchors, x = {each["position"]: row(each["values"]) for each in model["named_rows"]}, row(x)

    def fires(test):
        if test["kind"] == "set":
            return ((x[test["column"]] or None) in test["categories"]) == test["below"]
        if test["kind"] == "sum":
            values = [x[column] for column in test["columns"]]
            score = None if None in values else reduce(add, map(mul, test["coefficients"], values, strict=False))
        else:
            distances = [documented_distance(model["distance"], anchors[at], x) for at in test["anchors"]]
            score = distances[0] - sum(distances[1:]) if distances else x[test["column"]]
        if test["threshold"] is None:
            return (score == ((test["category"] or "") if test["column"] in texts else None)) == test["below"]
        if test["kind"] == "hole" or test["below"] is False:
            return score is not None and score > test["threshold"]
        return score is not None and score < test["threshold"]

    return [*(all(map(fires, rule["tests"])) for rule in model["rules"]), True].index(True)


def predicts_as_documented(path):
    fields, new = json.loads(path.read_text()), table(2).drop(columns="label")
    new.loc[::7, "colour"] = "never seen"
    rows = new.astype(object).where(new.notna(), None).to_numpy().tolist()
    return load(path).apply(new).tolist() == [documented_rule(fields, row) for row in rows]


@pytest.mark.parametrize("name", LISTS)
def test_a_stored_list_predicts_as_its_file_is_documented(name):
    assert predicts_as_documented(STORED / "2" / f"{name}.json")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "rbf", "cosine", "poly"])
def test_a_trained_list_predicts_as_its_file_is_documented(metric, tmp_path):
    model = DecisionListMachine(metric=metric, kinds=("ball", "hole", "halfspace"), select="none", max_rules=3)
    model.fit(table(0, 150), "label").save(tmp_path / "model.json")
    assert model.rules_ and predicts_as_documented(tmp_path / "model.json")


if __name__ == "__main__":
    (folder := STORED / str(FORMAT)).mkdir(parents=True, exist_ok=True)
    predictions = {}
    for name, estimator in (LISTS | ONLINE).items():
        roles = {"groups": "subject", "sample_weight": "weight"} if name == "grouped" else {}
        estimator.fit(training_rows(name), "mass" if name == "ridge" else "label", **roles).save(
            folder / f"{name}.json"
        )
        predictions[name] = estimator.predict(table(1, 40)).tolist()
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")
