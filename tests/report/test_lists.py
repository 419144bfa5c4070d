"""How lists read on the terminal, on the page and in a figure."""

import io
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.datasets import load_digits

from dlmdist import DecisionListMachine
from dlmdist.data.schema import Schema, category_code
from dlmdist.report import lists, page
from dlmdist.report.lists import describe
from dlmdist.report.lists.figure import plot
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import RateInterval, Rule
from dlmdist.rules.influence import Influence
from dlmdist.rules.kinds import CategorySet, Threshold, WeightedSum

TOWNS = tuple(f"town-{number}" for number in range(60))


def flat(text):
    return " ".join(text.split())


@pytest.fixture
def wide(make_list):
    """A list of the given rules, on 30 numeric columns and a text column."""

    def make(*rules, names=None):
        model = make_list()
        rates = (RateInterval(9, 7 / 9, 0.40009, 0.95001),) * (len(rules) + 1)
        return replace(
            model,
            schema=Schema(31, names or (*(f"measure_{at}" for at in range(30)), "town"), (30,), "truth"),
            rules=tuple(Rule(tests, "no", 30, 10, (30, 10)) for tests in rules),
            named_rows=(),
            distance=replace(model.distance, scales=None),
            certificate=replace(model.certificate, rule_rates=rates),
            training=replace(model.training, spreads=tuple(np.random.default_rng(0).random(31).tolist())),
        )

    return make


def a_sum(terms):
    weights = (1.0, *np.random.default_rng(terms).normal(size=terms - 1).round(2).tolist())
    return WeightedSum(columns=tuple(range(terms)), coefficients=weights, below=False, threshold=-0.25)


@pytest.fixture(scope="module")
def rare():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["a", "b"])
    return frame.assign(y=np.where(rng.random(4000) < np.where(frame.a > 0.5, 0.3, 0.02), "ill", "well"))


def test_wrapped_rules_fit_the_terminal_and_are_those_that_predict(wide):
    towns = CategorySet(column=30, below=False, categories=TOWNS[:12])
    model = wide((a_sum(7), towns, Threshold(column=9, below=True, threshold=0.5)), (a_sum(2), towns))
    text = describe(model)
    assert text.isascii() and max(map(len, text.splitlines())) <= 100
    header, *lines = text.split("\n\n")[1].splitlines()
    assert len(lines) > 7 and "77.8%  40.0-95.1%" in lines[0]
    conditions = re.split(r"\d (?:else if|if|else)", flat(" ".join(line[: header.index("predict")] for line in lines)))
    rng = np.random.default_rng(0)
    values, names = rng.normal(size=(200, 30)), rng.choice([*TOWNS[9:15], "unseen"], 200).tolist()
    rows = [dict(zip(model.schema.names, [*row, name], strict=True)) for row, name in zip(values, names, strict=True)]
    expected = [[*(eval(condition, row) for condition in conditions[1:3]), True].index(True) for row in rows]
    assert set(expected) == {0, 1, 2}
    assert Decider(model).apply(np.column_stack([values, [*map(category_code, names)]])).tolist() == expected


def test_what_is_long_is_abridged_on_the_terminal_and_whole_in_json(wide):
    cell = "x" * 130_000
    model = wide(
        (a_sum(30),),
        (CategorySet(column=30, below=True, categories=TOWNS),),
        (Threshold(column=30, below=True, category=cell),),
    )
    text, tests = describe(model), [rule["test"] for rule in lists.fields(model)["rules"]]
    assert len(text) < 4000 and max(map(len, text.splitlines())) <= 100
    assert all(words in flat(text) for words in ("(26 smaller terms)", "(50 more)", "show --json"))
    assert "measure_29" in tests[0] and "town-59" in tests[1] and cell in tests[2]
    assert "12 of 30 terms" in page.notebook_view(model)


def test_a_long_sum_of_pixels_is_drawn_as_a_picture(wide, tmp_path):
    model = wide((a_sum(60),))
    spreads = tuple(load_digits().data.std(axis=0).tolist())
    model = replace(model, schema=Schema(64), training=replace(model.training, spreads=spreads))
    for shape, pictures in ((None, 1), ((4, 16), 1), ((), 0)):
        page.write_page(model, tmp_path / "page.html", image_shape=shape)
        assert (tmp_path / "page.html").read_text().count("data:image/png") == pictures


def test_a_risk_list_reads_as_strata_with_their_held_out_risk(rare):
    machine = DecisionListMachine(objective="risk").fit(rare, "y")
    held_out = rare.iloc[machine.counted_rows()]
    risks, frame, text = (
        (held_out.y == "ill").groupby(machine.apply(held_out)).mean(),
        machine.rules_frame(),
        machine.describe(),
    )
    assert len(risks) > 1 and all(f"{risk:.1%}" in text for risk in risks)
    assert "for the risk that y is ill" in text and "It never predicts ill." in flat(text.split("\n\n")[0])
    assert f"{len(held_out):,} of the 4,000 rows were held out" in flat(text)
    assert frame.rate[risks.index].tolist() == pytest.approx((1 - risks).tolist())
    assert frame.rows.tolist() == np.bincount(machine.apply(rare)).tolist()
    assert ((frame.low <= frame.rate) & (frame.rate <= frame.high))[risks.index].all()


def test_weights_groups_and_a_certified_recall_are_stated(rare):
    machine = DecisionListMachine(min_recall={"ill": 0.6}).fit(rare, "y", np.ones(4000), groups=np.arange(4000) // 2)
    for text in (flat(machine.describe()), flat(machine._repr_html_())):
        assert all(words in text for words in ("Sample weights steered", "at least 60%", "whole groups", "over groups"))


def test_a_label_that_looks_like_a_quantity_gets_a_short_summary():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    text = DecisionListMachine(max_rules=6).fit(X, (X[:, 0] * 50).astype(int)).describe()
    assert "looks like a quantity" in text and len(text.splitlines()) < 40


def test_the_figure_holds_its_text_and_draws_each_interval(wide):
    model = wide((a_sum(7),), (Threshold(column=30, below=True, category=r"$\frac{ costs $5"),))
    figure = plot(model)
    figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    texts, rates = figure.axes
    assert any(r"$\frac{ costs $5" in text.get_text() for text in texts.texts)
    assert all(text.get_window_extent().x1 <= figure.bbox.x1 for text in texts.texts)
    assert [list(line.get_xdata()) for line in rates.lines[::2]] == [[0.40009, 0.95001]] * 3


def test_the_printed_rules_are_those_that_predict(make_list):
    model = make_list()
    tests = [re.split(" {2,}", line)[2] for line in describe(model).splitlines() if re.match(r"[0-4]  ", line)]
    anchors = {3: (1, 2, "blue"), 7: (-4, 2.25, "red")}
    edge = 0.1 + 8.2
    rows = list(product([*range(-8, 9), edge, np.nextafter(edge, 9), 8.3], range(-8, 17, 2), ["red", "blue", "green"]))

    def read_off(a, b, colour):
        def distance(row):
            return (a - anchors[row][0]) ** 2 + (0.5 * (b - anchors[row][1])) ** 2 + (colour != anchors[row][2])

        names = {"a": a, "colour": colour, "D": distance}
        fired = [eval(test.replace("row ", "").replace(" is ", " == "), names) for test in tests]
        return [*fired, True].index(True)

    expected = [read_off(*row) for row in rows]
    assert set(expected) == set(range(6))
    assert Decider(model).apply(np.array([(a, b, category_code(c)) for a, b, c in rows])).tolist() == expected


def test_the_description_ends_with_the_guarantee(make_list):
    text = describe(make_list())
    assert re.fullmatch(r"With 95% confidence, .* at most 12.4% .*independent.*", text.splitlines()[-1])
    table = [line.split() for line in text.splitlines() if line.startswith(("scale", "row "))]
    assert table == [["scale", "1", "0.5", "1"], ["row", "3", "1", "2", '"blue"'], ["row", "7", "-4", "2.25", '"red"']]


def test_the_columns_that_matter_follow_the_scales(make_list):
    model = make_list()
    halfspace = model.tests[3]
    assert Influence(model).strongest(halfspace, 3)[0] == 0
    assert "(like row 7, unlike row 3; led by low a" in describe(model)
    without_a = replace(model, distance=replace(model.distance, scales=(0.0, 8.0, 0.0)))
    assert [Influence(without_a).strongest(test, 3) for test in model.tests[2:4]] == [[1], [1]]


@pytest.mark.parametrize("anchors", [(7, 3), (3, 7)])
def test_a_half_space_on_few_columns_is_spelt_out_as_a_sum(make_list, anchors):
    model = make_list()
    rule = replace(model.rules[3], tests=(replace(model.tests[3], anchors=anchors),))
    model = replace(model, rules=(rule,), distance=replace(model.distance, scales=(1.0, 4.0, 0.0)))
    formula = re.search(r"that is about (.*?)\)", " ".join(describe(model).split()))[1]
    rows = np.random.default_rng(0).uniform(-9, 9, (300, 3))
    fired = Decider(model).apply(rows) == 0
    assert 0 < fired.sum() < 300 and (eval(formula, {"a": rows[:, 0], "b": rows[:, 1]}) == fired).all()


def test_an_empty_list_says_why_unless_it_was_asked_for():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 10 == 0
    assert "No rule saved enough" in DecisionListMachine().fit(X, y).describe()
    assert "No rule saved enough" not in DecisionListMachine(max_rules=0).fit(X, y).describe()


def test_a_bound_on_groups_fits_the_terminal(make_list):
    model = make_list()
    text = describe(replace(model, training=replace(model.training, grouping="groups")))
    assert max(map(len, text.splitlines())) <= 100 and flat(text).endswith("if groups are independent draws.")


def test_classes_that_are_never_predicted_are_listed(make_list):
    model = replace(make_list(), classes=("a", "b", "c", "yes"), rules=(), default_counts=(1, 3, 2, 9))
    assert "It never predicts b, c or a." in describe(model)
