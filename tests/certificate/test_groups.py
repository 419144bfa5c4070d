import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from dlmdist.certificate import groups
from dlmdist.data.opening import open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner


def found(X, y, **columns):
    return groups.find_groups(Dataset(open_table(X, y, **columns), Runner()))


def first_seen(keys):
    numbers = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def measurements(rows, columns=3):
    X = np.random.default_rng(1).normal(size=(rows, columns))
    return X, X[:, 0] > 1


def patients(rows):
    random = np.random.default_rng(2)
    return pd.DataFrame(
        {
            "age": random.integers(30, 80, rows),
            "sex": random.choice(["f", "m"], rows),
            "pressure": random.normal(130, 15, rows).round(),
            "cholesterol": random.normal(240, 50, rows).round(),
            "pulse": random.normal(150, 20, rows).round(),
            "y": random.choice(["ill", "well"], rows),
        }
    )


def test_distinct_rows_have_no_groups():
    assert found(*measurements(500)) is None


@pytest.mark.parametrize("columns", [1, 3, 300])
def test_an_oversampled_class_is_grouped_by_its_originals(columns):
    X, y = measurements(400, columns)
    random = np.random.default_rng(3)
    rows = random.permutation(np.r_[np.arange(400), random.choice(np.flatnonzero(y), 300)])
    result = found(X[rows], y[rows])
    assert (result.index.tolist(), result.count, result.source) == (first_seen(rows), 400, "copies")


def test_a_few_copies_in_a_small_mixed_table_are_found():
    rows = np.r_[np.arange(150), np.arange(30)]
    assert found(patients(150).iloc[rows].reset_index(drop=True), "y").index.tolist() == rows.tolist()


def natural_tables():
    random = np.random.default_rng(4)
    age = random.integers(18, 90, 1000)
    yield "toy", np.array([[0.5], [2.5], [1.5]] * 9)
    yield "design", np.array(list(itertools.product(range(3), repeat=3)) * 10)
    yield "one count", random.integers(300, size=(1000, 1))
    yield "small numbers", random.integers(5, size=(800, 4))
    yield "markers", random.integers(2, size=(2000, 12))
    yield "rare markers", (random.random((1500, 200)) < 0.01).astype(np.uint8)
    yield "linked markers", np.repeat(random.integers(2, size=(500, 9)), 10, axis=1)
    yield "one-hot", np.eye(8)[random.integers(8, size=(1500, 4))].reshape(1500, -1)
    yield "derived columns", np.c_[age, age**2, np.log(age), random.integers(2, size=1000)]
    yield "colours", random.integers(250, size=(30_000, 1)) + random.integers(6, size=(30_000, 3))
    yield "rounded", random.normal(size=(3000, 2)).round(2)
    yield "zero rows", random.normal(size=(600, 5)) * (random.random((600, 1)) < 0.98)
    yield "a usual row", 7 + random.normal(size=(600, 5)) * (random.random((600, 1)) < 0.6)


@pytest.mark.parametrize("X", [pytest.param(X, id=name) for name, X in natural_tables()])
def test_natural_repeats_stay_independent(X):
    assert len(np.unique(X, axis=0)) < len(X)
    assert found(X, X[:, 0] > X[:, 0].mean()) is None


def test_a_discrete_table_stacked_on_itself_keeps_its_natural_repeats_apart():
    X = np.tile(np.random.default_rng(5).integers(5, size=(800, 4)), (2, 1))
    result = found(X, X[:, 0] > 2)
    assert np.bincount(result.index).tolist() == [2] * 800
    assert len(np.unique(np.c_[result.index, X], axis=0)) == 800


def test_zero_rows_stay_independent_among_copies():
    X, y = measurements(100)
    rows = np.r_[np.arange(100), np.arange(50)]
    result = found(np.r_[X[rows], np.zeros((5, 3))], np.r_[y[rows], [False] * 5])
    assert result.index.tolist() == [*rows, *range(100, 105)]


def test_the_container_changes_nothing(tmp_path):
    X, y = measurements(300)
    rows = np.random.default_rng(6).integers(300, size=700)
    X, y = X[rows], y[rows]
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    inputs = [
        (X.astype(np.float32), y),
        (csr_array(X), y),
        (da.from_array(X, (97, 3)), y),
        (tmp_path / "table.csv", "y"),
    ]
    for data, labels in inputs:
        assert found(data, labels).index.tolist() == first_seen(rows)


def test_a_long_table_is_judged_by_a_range_of_hashes(monkeypatch):
    monkeypatch.setattr(groups, "_SURVEYED_ROWS", 500)
    X, y = measurements(20_000)
    survey = groups.survey_block(next(Dataset(open_table(X, y), Runner()).blocks()), len(X))
    assert 400 < len(survey.row_hashes) < 600
    rows = np.r_[np.arange(20_000), np.arange(2000)]
    assert found(da.from_array(X[rows], (3000, 3)), y[rows]).index.tolist() == rows.tolist()


def test_ids_and_copies_link_rows_and_given_groups_overrule_both():
    table = patients(200).iloc[np.r_[np.arange(200), np.arange(50)]].reset_index(drop=True)
    table["name"] = [f"p{row // 2}" for row in range(250)]
    table["site"] = [f"s{row % 7}" for row in range(250)]
    by_id = found(table, "y", id="name", ignore=["site"])
    assert (by_id.index.tolist(), by_id.source) == ([row % 200 // 2 for row in range(250)], "id")
    given = found(table, "y", id="name", groups="site")
    assert (given.index.tolist(), given.count, given.source) == ([row % 7 for row in range(250)], 7, "groups")
    assert found(table, "y", ignore=["name", "site"], groups=np.arange(250)) is None
