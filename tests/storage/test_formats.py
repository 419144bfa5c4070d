"""Model files: those stored by earlier versions still open, and their fields mean what docs/formats.md says.

The files under stored/ are never written again once their format is released. To add those of a new format, run this
file with Python.
"""

import json
import math
import random
from pathlib import Path

import pandas as pd
import pytest

from dlmdist import DecisionListMachine, OnlineRidge, PNormPerceptron, SetCoveringMachine, load
from dlmdist.storage.model_file import FORMAT

STORED = Path(__file__).parent / "stored"
LISTS = {
    "default": DecisionListMachine(),
    "greedy": DecisionListMachine(kinds=("ball", "hole"), constrained=True, select="none", max_rules=4),
    "conjunction": SetCoveringMachine(form="conjunction", kinds=("threshold",), penalty=[1, math.inf], max_rules=3),
}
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


@pytest.mark.parametrize("name", [*LISTS, *ONLINE])
def test_format_1_still_opens_and_predicts(name):
    model, expected = load(STORED / "1" / f"{name}.json"), json.loads((STORED / "1" / "predictions.json").read_text())
    assert model.predict(table(1, 40)).tolist() == pytest.approx(expected[name])
    assert "confidence" in model.describe()


@pytest.mark.parametrize("name", LISTS)
def test_format_1_still_verifies(name):
    model = load(STORED / "1" / f"{name}.json")
    assert model.rules_ and model.verify(table(0), "label").risk == pytest.approx(model.certificate_.risk)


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
    for place, rule in enumerate(model["rules"]):
        distances = [documented_distance(model["distance"], anchors[at], x) for at in rule["anchors"]]
        score = distances[0] - sum(distances[1:]) if distances else x[rule["column"]]
        if rule["threshold"] is None:
            fires = (score == (rule["category"] or "")) == rule["below"]
        elif rule["kind"] == "hole" or rule["below"] is False:
            fires = score is not None and score > rule["threshold"]
        else:
            fires = score is not None and score < rule["threshold"]
        if fires:
            return place
    return len(model["rules"])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "rbf", "cosine", "poly"])
def test_a_trained_list_predicts_as_its_file_is_documented(metric, tmp_path):
    model = DecisionListMachine(metric=metric, select="none", max_rules=6).fit(table(0, 150), "label")
    model.save(tmp_path / "model.json")
    fields, new = json.loads((tmp_path / "model.json").read_text()), table(2).drop(columns="label")
    new.loc[::7, "colour"] = "never seen"
    rows = new.astype(object).where(new.notna(), None).to_numpy().tolist()
    assert any(rule.anchors for rule in model.rules_)
    assert model.apply(new).tolist() == [documented_rule(fields, row) for row in rows]


if __name__ == "__main__":
    (folder := STORED / str(FORMAT)).mkdir(parents=True, exist_ok=True)
    predictions = {}
    for name, estimator in (LISTS | ONLINE).items():
        estimator.fit(table(0), "mass" if name == "ridge" else "label").save(folder / f"{name}.json")
        predictions[name] = estimator.predict(table(1, 40)).tolist()
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")
