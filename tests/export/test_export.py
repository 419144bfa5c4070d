"""Exported programs are run, on SQLite, DuckDB and Python, and must give the answers of `predict`."""

import ast
import math
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from dlmdist import DecisionListMachine, load
from dlmdist.export import helpers
from dlmdist.export.sql import Sql
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import Distance, NamedRow, Rule
from dlmdist.rules.kinds import Ball, CategorySet, Halfspace, Hole, Threshold, WeightedSum

HOSTILE = ['a" OR 1=1; --', "it's\n*/ {x}", "größer \\", "subtotal"]
RNG = np.random.default_rng(5)


def answers(machine, frame):
    """From each of the three."""
    source, program = machine.to_python(), {}
    assert source.isascii()
    assert not any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(ast.parse(source)))
    exec(source, program)
    found = {"python": [program["predict"](row) for row in frame.to_dict("records")]}
    query = f"SELECT {machine.to_sql()} FROM t ORDER BY position"
    frame = frame.assign(position=range(len(frame)))
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database, index=False)
        found["sqlite"] = [label for (label,) in database.execute(query)]
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.register("t", frame)
        found["duckdb"] = [label for (label,) in database.execute(query).fetchall()]
    return found


def assert_exact(machine, frame):
    expected = machine.predict(frame).tolist()
    assert len(set(expected)) > 1
    assert answers(machine, frame) == dict.fromkeys(("python", "sqlite", "duckdb"), expected)


def with_rules(frame, rules, classes=("no", "yes"), parts=None, **reading):
    """A machine with the reader's own schema for the frame, whose rules output the classes in turn."""
    machine = DecisionListMachine(max_rules=0).fit(frame, np.resize(classes, len(frame)), **reading)
    model, counts = machine.model_, (1,) * len(classes)
    made = tuple(Rule(tests, classes[(at + 1) % len(classes)], 1, 1, counts) for at, tests in enumerate(rules))
    return machine._adopt(replace(model, rules=made, default=classes[0], **parts or {}))


def gaps(values, share=0.15):
    return pd.Series(values).mask(RNG.random(len(values)) < share)


def test_thresholds_sets_and_sums_with_missing_values_and_hostile_text():
    words = ["O'Brien", 'say "hi"', "Zürich", "a,b", "%s", "back\\slash"]
    columns = [
        gaps(RNG.integers(0, 9, 400) / 10),
        RNG.integers(0, 9, 400),
        gaps(RNG.choice(words, 400)),
        gaps(RNG.normal(size=400)),
    ]
    frame = pd.DataFrame(dict(zip(HOSTILE, columns, strict=True)))
    rules = [
        (WeightedSum(columns=(0, 1), coefficients=(1.0, 0.1), below=False, threshold=1.2),),
        (Threshold(column=2, below=True, category="Zürich"), Threshold(column=3, below=True, threshold=0.3)),
        (CategorySet(column=2, below=True, categories=("O'Brien", None)), Threshold(column=0, below=False)),
        (
            CategorySet(column=2, below=False, categories=('say "hi"', "back\\slash")),
            Threshold(column=1, below=False, threshold=5),
        ),
        (WeightedSum(columns=(0, 1), coefficients=(1.0, -0.1), below=True, threshold=0.0),),
        (Threshold(column=3, below=True),),
        (Threshold(column=0, below=False, threshold=0.4, border=1),),
    ]
    machine = with_rules(frame, rules, classes=tuple(sorted(f"{at}'); DROP TABLE t; --\"é" for at in range(8))))
    new = frame.copy()
    new.iloc[:120, 2] = ["unseen", " O'Brien\t", "Zu\u0308rich", "NA", "?", ""] * 20
    new.iloc[::7, 0] = float(np.float32(0.4))
    assert len(set(machine.predict(new))) == 8
    assert_exact(machine, new)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("euclidean", {}),
        ("manhattan", {}),
        ("cosine", {}),
        ("rbf", {"gamma": 0.3}),
        ("poly", {"gamma": 0.3, "coef0": 1.0, "degree": 3.0}),
    ],
)
def test_distances_agree_even_at_rows_that_lie_on_the_threshold(metric, params):
    frame = pd.DataFrame({name: gaps(RNG.normal(size=60).round(1)) for name in "abc"})
    frame["colour"] = gaps(RNG.choice(["red", "blue"], 60))
    frame.loc[0, ["a", "b", "c"]] = 0.0
    rows = (NamedRow(3, None, 1, (0.3, None, -1.1, "red")), NamedRow(7, None, 0, (-0.7, 0.2, 5.0, None)))
    parts = {"named_rows": rows, "distance": Distance(metric, params, (0.7, 1.3, 0.0, 0.6))}
    tests = [Ball(anchors=(3,), threshold=0), Halfspace(anchors=(7, 3), threshold=0), Hole(anchors=(7,), threshold=0)]
    machine = with_rules(frame, [(test,) for test in tests], (0, 1), parts)
    source = Decider(machine.model_).source(machine._map_features(np.asarray, frame))
    rules = []
    for test in tests:  # each cut is the very score of some row, as in the greedy search
        scores = np.sort(test.scores(source, np.arange(60)))
        rules += [(test.cut_at(cut),) for cut in (scores[2:20:4] if test.fires_below else scores[:-20:-4])]
    assert_exact(with_rules(frame, rules, tuple(range(16)), parts), frame)


def test_a_precomputed_list_reads_the_columns_of_its_anchors():
    points = RNG.normal(size=80)
    distances = pd.DataFrame(np.abs(points[:, None] - points)).add_prefix("x")
    assert_exact(DecisionListMachine(metric="precomputed").fit(distances, points > 0), distances)


def test_a_sum_deeper_than_the_databases_allow_keeps_its_order():
    """Both rows add up to 4 exactly, but in the first a large term swamps the small ones that follow it."""
    values = np.zeros((2, 1010))
    values[0, [0, 500, 501, 502, 503, 1009]] = values[1, [1008, 500, 501, 502, 503, 1009]] = 1e16, 1, 1, 1, 1, -1e16
    frame = pd.DataFrame(values).add_prefix("c").rename(columns={"c501": "Subtotal"})
    test = WeightedSum(columns=tuple(range(1010)), coefficients=(1.0,) * 1010, below=True, threshold=2.0)
    assert_exact(with_rules(frame, [(test,)]), frame)


@pytest.mark.parametrize("as_text", [False, True])
def test_kept_dates(as_text):
    times = gaps(pd.to_datetime(RNG.integers(-2 * 10**9, 4 * 10**9, 400), unit="s"))
    times[:4] = pd.to_datetime(["2000-02-29", "2000-03-01", "2000-03-01 00:00:01", "1900-03-01"], format="ISO8601")
    frame = pd.DataFrame({"seen": times.astype(str).mask(times.isna()) if as_text else times, "v": RNG.random(400)})
    leap_day = pd.Timestamp("2000-02-29").timestamp()
    rules = [
        (
            Threshold(column=0, below=False, threshold=leap_day),
            Threshold(column=0, below=True, threshold=leap_day + 86_401),
        ),
        (CategorySet(column=3, below=True, categories=("Monday", "Saturday")),),
        (CategorySet(column=4, below=True, categories=("December", "February", None)),),
        (Threshold(column=2, below=False, threshold=17.5),),
        (WeightedSum(columns=(0, 1), coefficients=(1.0, 1e9), below=True, threshold=1e9),),
    ]
    machine = with_rules(frame, rules, tuple(range(6)), keep=["seen"])
    assert len(set(machine.predict(frame))) == 6
    assert_exact(machine, frame)


def test_booleans_codes_and_markers_however_they_are_stored():
    frame = pd.DataFrame(
        {"flag": RNG.random(300) < 0.5, "site": RNG.choice([0, 2, 10, 20], 300), "v": RNG.choice([-999, 1, 2], 300)}
    )
    rules = [
        (Threshold(column=0, below=True, category="True"), Threshold(column=2, below=True, threshold=1.5)),
        (CategorySet(column=1, below=True, categories=("0", "2")),),
        (Threshold(column=1, below=True, category=None),),
    ]
    machine = with_rules(frame, rules, (-1.0, 1.0, 2.0, 3.0), categorical=["site"], missing=[-999])
    assert_exact(machine, frame)
    assert_exact(machine, frame.assign(flag=frame.flag * 1, site=gaps(frame.site)))
    assert_exact(
        machine,
        frame.assign(flag=frame.flag.map({True: "TRUE", False: "false"}), site=gaps(frame.site.map("{:03}".format))),
    )


def test_python_knows_every_text_that_stands_for_a_missing_number():
    rules = [(Threshold(column=0, below=False, threshold=0.0),), (Threshold(column=0, below=True),)]
    machine, program = with_rules(pd.DataFrame({"v": RNG.normal(size=40)}), rules, (0, 1, 2)), {}
    exec(machine.to_python(), program)
    frame = pd.DataFrame({"v": ["1.5", "-2", "#DIV/0!", "\\N", "\u2013", "n.a.", "None"]})
    assert [program["predict"](row) for row in frame.to_dict("records")] == machine.predict(frame).tolist()


def test_duckdbs_nan_is_missing():
    frame = pd.DataFrame({"v": RNG.normal(size=40)})
    machine = with_rules(frame, [(Threshold(column=0, below=False, threshold=0.0),)], (False, True))
    assert duckdb.connect().execute(f"SELECT {machine.to_sql()} FROM (SELECT 'NaN'::DOUBLE AS v)").fetchall() == [
        (False,)
    ]


@pytest.mark.parametrize("settings", [{}, {"search": "greedy"}, {"max_rules": 0}], ids=str)
def test_trained_lists(tumours, settings):
    machine = DecisionListMachine(**settings).fit(tumours, "diagnosis")
    assert all(found == machine.predict(tumours).tolist() for found in answers(machine, tumours).values())


@pytest.mark.parametrize("name", ["default", "greedy", "conjunction"])
def test_lists_of_format_1_are_exported(name):
    machine = load(Path(__file__).parents[1] / f"storage/stored/1/{name}.json")
    schema, rows = machine.model_.schema, [row.values for row in machine.model_.named_rows]
    frame = pd.DataFrame(rows, columns=list(map(schema.name, range(schema.width))))
    assert all(found == machine.predict(frame).tolist() for found in answers(machine, frame).values())


def test_sqlite_reads_back_every_number(make_list):
    numbers = [*RNG.normal(size=4000).tolist(), *RNG.normal(size=20_000).round(6).tolist()]
    language = Sql(make_list())
    with closing(sqlite3.connect(":memory:")) as database:
        assert [database.execute(f"SELECT {language.number(each)}").fetchone()[0] for each in numbers] == numbers


def test_the_helpers_for_roots_and_powers_agree_with_exact_arithmetic():

    for value in (RNG.random(300) * 50).tolist():
        assert helpers.cosine(1.0, 1.0, value) == 1 / math.sqrt(value)
        assert helpers.exp(-value) == float(Decimal(-value).exp())


@pytest.mark.parametrize(
    ("columns", "reading", "reason"),
    [
        ({"dose": [1.0, 2.5], "Dose": [3.0, 1.0]}, {}, "only in case"),
        ({"a\0b": [1.0, 2.5]}, {}, "NUL"),
        ({"price": ["$1,200.50", "$30.00"]}, {}, "unit"),
        ({"day": ["31/12/2020", "01/02/2021"]}, {"keep": ["day"]}, "2020-12-31"),
    ],
)
def test_sql_is_refused_with_the_reason(columns, reading, reason):
    frame = pd.DataFrame({name: values * 20 for name, values in columns.items()})
    machine = with_rules(frame, [(Threshold(column=0, below=True, threshold=2.0),)], **reading)
    with pytest.raises(ValueError, match=reason):
        machine.to_sql()


def test_distances_with_too_many_terms_are_refused(make_list, monkeypatch):
    monkeypatch.setattr(Sql, "most_distance_terms", 11)
    with pytest.raises(ValueError, match="12 terms"):
        Sql(make_list())
