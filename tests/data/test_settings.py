"""Sorted columns, kept dates, codes and markers, and one answer from every container."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel

from dlmdist import DecisionListMachine, OnlineRidge, load
from dlmdist.data.opening import open_matching, open_table

RANDOM = np.random.default_rng(3)
ROWS = 400
NOISE = RANDOM.normal(size=ROWS).round(3)
RUNS = np.repeat([0, 1], ROWS // 2)
CLOCK = (1.7e9 + RANDOM.exponential(30, ROWS).cumsum()).round(2)
INCOME = np.sort(RANDOM.choice(90_000, ROWS, replace=False)) + 10_000


@pytest.fixture
def containers(tmp_path):
    def each(frame):
        frame.to_csv(tmp_path / "t.csv", index=False)
        frame.to_parquet(tmp_path / "t.parquet", row_group_size=50)
        return frame, tmp_path / "t.csv", tmp_path / "t.parquet", pd.read_csv(tmp_path / "t.csv")

    return each


@pytest.mark.parametrize("labels", [RUNS, RUNS ^ (NOISE > 1), np.arange(ROWS) > 389, np.sort(NOISE)])
@pytest.mark.parametrize("values", [CLOCK, CLOCK[::-1], INCOME, INCOME // 2000])
def test_a_sorted_column_is_ambiguous_where_labels_come_in_runs(values, labels, containers, small_parts):
    frame = pd.DataFrame({"w": NOISE, "order": values, "y": labels})
    for data in containers(frame)[:3]:
        with pytest.raises(ValueError, match=r"sorted by column 'order'.*--ignore.*--keep"):
            open_table(data, "y")
    assert open_table(frame, "y", ignore="order").schema.names == ("w",)
    for table in (open_table(frame, "y", keep="order"), open_table(frame.assign(y=NOISE > 0), "y")):
        assert (table.schema.names, table.notes) == (("w", "order"), ())


def test_classes_that_are_sorted_only_among_equal_values_are_no_runs():
    frame = pd.DataFrame({"age": INCOME // 2000, "w": NOISE, "y": NOISE > 0}).sort_values(["age", "y"])
    assert not open_table(frame, "y").notes


def test_runs_are_found_beyond_the_sample():
    frame = pd.DataFrame({"w": RANDOM.random(30_000), "t": RANDOM.random(30_000).cumsum()})
    with pytest.raises(ValueError, match="sorted by column 't'"):
        open_table(frame, np.arange(30_000) > 20_000)


def test_simulated_arrays_still_train_but_a_clock_in_one_does_not(read):
    for X in (np.c_[np.sort(NOISE), NOISE], pd.DataFrame({"x": np.linspace(0, 1, ROWS)})):
        table = open_table(X, RUNS)
        assert np.array_equal(read(table).features, X)
        assert "kept as a feature" in table.notes[0]
    with pytest.raises(ValueError, match="sorted by column 2"):
        open_table(np.c_[NOISE, CLOCK], RUNS)


def test_a_kept_sorted_column_gives_its_rule():
    frame = pd.DataFrame({"w": NOISE, "income": INCOME, "y": INCOME > 50_000})
    model = DecisionListMachine(kinds=("threshold",)).fit(frame, "y", keep=["income"])
    assert model.predict([{"income": 20_000}, {"income": 80_000, "w": "text"}]).tolist() == [False, True]


def test_keep_overrules_names_and_counters(decoded):
    frame = pd.DataFrame({"row": range(ROWS), "name": [f"P{row}" for row in range(ROWS)], "w": NOISE})
    table = open_table(frame, RUNS, keep=["row", "name"])
    assert (decoded(table)[3], table.notes) == ([3, "P3", NOISE[3]], ())
    with pytest.raises(ValueError, match="cannot be a feature and also be ignored"):
        open_table(frame, RUNS, keep="row", ignore="row")


TIMES = pd.Series(pd.to_datetime(RANDOM.integers(0, 2**25, ROWS) * 60, unit="s")).mask(np.arange(ROWS) == 5)


@pytest.mark.parametrize(
    "written",
    [
        TIMES,
        TIMES.dt.tz_localize("Etc/GMT-3"),
        *(
            TIMES.dt.strftime(form)
            for form in (
                "%d.%m.%Y %H:%M",
                "%m/%d/%y %I:%M %p",
                "%d %b %Y, %H:%M:%S",
                "%B %d, %Y %H:%M",
                "%Y-%m-%dT%H:%M:%S.%fZ",
            )
        ),
    ],
)
def test_a_kept_date_gives_four_features(written, containers, decoded):
    expected = [
        [None, w, None, None, None]
        if pd.isna(time)
        else [time.timestamp(), w, time.hour, time.day_name(), time.month_name()]
        for time, w in zip(TIMES, NOISE, strict=True)
    ]
    for data in containers(pd.DataFrame({"at": written, "w": NOISE, "y": RUNS})):
        table = open_table(data, "y", keep="at")
        assert table.schema.names == ("at", "w", "at (hour)", "at (weekday)", "at (month)")
        assert decoded(table) == decoded(open_matching(data, table.schema)) == expected
    assert pd.Timestamp(table.schema.format_value(0, expected[0][0])) == TIMES[0]
    assert table.schema.format_value(0, next(table.schema.round_cuts(0, 86_000, 90_000))) == "1970-01-02"


def test_day_and_month_are_never_guessed(write, decoded, read, small_parts):
    unclear = "at,y\n" + "01/02/2024,a\n" * 900
    with pytest.raises(ValueError, match=r"row .* day and month could be swapped"):
        read(open_table(write(unclear), "y", keep="at"))
    table = open_table(write(unclear + "13/02/2024,b\n"), "y", keep="at")
    assert decoded(table)[0][-1] == decoded(open_matching(write(unclear), table.schema))[0][-1] == "February"
    assert decoded(open_matching(write("at\n01/02/2024\n01/13/2024\n"), table.schema))[0][-1] == "January"
    with pytest.raises(ValueError, match="should hold dates, but holds '2024-02-30'"):
        read(open_matching(write("at\n2024-02-30\n"), table.schema))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (pd.Categorical([1, 2, 3, None] * 100), {}),
        ([1, 2, 3, None] * 100, {"categorical": "site"}),
        (["None", "Mild", "Severe", "Mild"] * 100, {}),
        (["02", "10", "007", "02"] * 100, {}),
    ],
)
def test_one_table_gives_one_answer(values, options, containers):
    frame = pd.DataFrame({"site": values, "w": NOISE, "y": [1, 0, 0, 0] * 100})
    frame["y"] = frame["site"].astype(str) == str(frame["site"].astype(str)[0])
    everywhere = (*containers(frame), frame.astype({"site": object}))
    for training in everywhere[:3]:
        model = DecisionListMachine(kinds=("threshold",)).fit(training, "y", **options)
        for data in everywhere:
            assert model.predict(data).tolist() == frame["y"].tolist()


def test_parquet_remembers_that_numbers_are_codes(containers, write, decoded):
    schema = open_table(containers(pd.DataFrame({"code": pd.Categorical([1, 2]), "y": 0}))[2], "y").schema
    assert decoded(open_matching(write("code,y\n,0\n2.0,0\n02,0\n"), schema)) == [[None], ["2"], ["2"]]


def test_further_markers_in_every_container(containers, decoded, read):
    frame = pd.DataFrame({"a": np.float32([1.5, -99.9]), "b": [-9, 4], "c": ["ND", "2.5"], "d": ["u", "ND"], "y": 0})
    for data in containers(frame):
        table = open_table(data, "y", missing=["ND", -9, -99.9])
        assert (
            decoded(table)
            == decoded(open_matching(data, table.schema))
            == [[1.5, None, None, "u"], [None, 4, 2.5, None]]
        )
    for X in (np.uint8([[1, 9]]), sparse.csr_array([[1, 9]])):
        features = sparse.csr_array(read(open_table(X, [0], missing=9)).features).toarray()
        assert np.array_equal(features, [[1, np.nan]], equal_nan=True)


def test_prediction_needs_only_the_columns_that_the_model_uses(containers, decoded):
    schema = open_table(pd.DataFrame({"empty": np.nan, "w": NOISE, "site": "a"}), RUNS).schema
    model = SimpleNamespace(used_columns=lambda: [1], tests=(), named_rows=())
    for data in (*containers(pd.DataFrame({"w": [2.5], "empty": "text"})), pd.DataFrame({"w": [2.5], "empty": np.inf})):
        assert decoded(open_matching(data, schema, model=model)) == [[0, 2.5, None]]
    with pytest.raises(ValueError, match="missing 1 of the model's columns: 'w'"):
        open_matching([{"site": "a"}], schema, model=model)


def test_scikit_learn_sees_every_column_of_a_frame():
    X = pd.DataFrame({"id": range(ROWS), "noise": RANDOM.random(ROWS), "w": NOISE})
    with pytest.warns(UserWarning, match="'id' is left out"):
        selector = SelectFromModel(OnlineRidge()).fit(X, NOISE)
    assert selector.transform(X).ravel().tolist() == NOISE.tolist()
    assert selector.estimator_.predict(X.drop(columns="id")).tolist() == selector.estimator_.predict(X).tolist()


def test_a_saved_model_reads_as_it_was_trained_to(tmp_path):
    weights = RANDOM.integers(40, 99, ROWS)
    frame = pd.DataFrame({"at": TIMES, "mass": [f"{kg} kg" for kg in weights], "site": weights % 3, "y": weights > 70})
    model = DecisionListMachine().fit(frame, "y", keep="at", categorical="site", missing="ND", encoding="cp1250")
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.model_.schema == model.model_.schema
    assert loaded.predict(frame).tolist() == frame["y"].tolist()
    assert loaded.verify(frame, "y") == model.certificate_
