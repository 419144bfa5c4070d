"""One table and one seed give one model, and one row gives one prediction, however they arrive."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.sparse import csr_array
from search.tables import disc, patients, predictive_parts, sample_of, shrink_sample, slanted

from dlmdist import DecisionListMachine
from dlmdist.engine.workdir import Store
from dlmdist.rules.kinds import Threshold

SETTINGS = {"error": {}, "weighted risk": {"objective": "risk", "class_weight": "balanced"}, "balls": {"kinds": "ball"}}


def outcome(model):
    return predictive_parts(model)[:3], model.certificate_, model.history_


@pytest.mark.parametrize("sample", [None, 1000])
@pytest.mark.parametrize("name", SETTINGS)
def test_threads_chunks_and_containers_change_nothing(name, sample):
    X, y = slanted(4000, width=8)
    X[X < -0.5] = 0
    weights = np.random.default_rng(0).lognormal(size=len(y)) if "weighted" in name else None
    outcomes = []
    for threads, data in [(1, X), (3, da.from_array(X, chunks=((1, 0, 2999, 1000), 8))), (2, csr_array(X))]:
        with dask.config.set(num_workers=threads), sample_of(sample):
            outcomes.append(outcome(DecisionListMachine(max_rules=4, **SETTINGS[name]).fit(data, y, weights)))
    assert outcomes[0][0][0] and outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.parametrize("sample", [None, 300])
@pytest.mark.parametrize("width", [20, 1200])
def test_whole_numbers_give_one_model_in_any_type(width, sample):
    X, y = slanted(900, width=width)
    X = np.rint(4 * X).clip(0)
    with sample_of(sample):
        tables = (X, X.astype(np.uint8), X.astype(np.float32), csr_array(X))
        first, *others = (outcome(DecisionListMachine(max_rules=2, certify="held-out").fit(data, y)) for data in tables)
    assert [other == first for other in others] == [True] * 3


@pytest.mark.parametrize("sample", [None, 500])
def test_a_frame_and_its_files_give_one_model(sample, tmp_path):
    frame, y = patients(1500)
    frame = frame.assign(y=y, weight=1 + np.arange(1500) % 3, subject=np.arange(1500) // 2)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=400)
    with sample_of(sample):
        first, *others = (
            outcome(DecisionListMachine(max_rules=3).fit(data, "y", "weight", groups="subject"))
            for data in (frame, tmp_path / "rows.csv", tmp_path / "rows.parquet", dd.from_pandas(frame, npartitions=3))
        )
    assert [other == first for other in others] == [True] * 3


def test_another_seed_holds_out_other_rows():
    first, second = (DecisionListMachine(max_rules=1, random_state=seed).fit(*slanted(2000)) for seed in (0, 1))
    assert 40 < len(np.intersect1d(first.counted_rows(), second.counted_rows())) < 120


@pytest.mark.parametrize("workdir", [False, True])
def test_codes_that_do_not_fit_are_read_from_zarr(workdir, monkeypatch, tmp_path):
    X, y = disc(5000)
    shrink_sample(monkeypatch, 1000)
    expected, reads, read = DecisionListMachine(max_rules=4).fit(X, y), [], Store.read
    monkeypatch.setattr("dlmdist.search.refine.shard_recipe._RESIDENT_SHARE", 0)
    monkeypatch.setattr("dlmdist.search.refine.shard_recipe._CHUNK_ROWS", 2500)
    monkeypatch.setattr(Store, "read", lambda *arguments: reads.append(chunk := read(*arguments)) or chunk)
    assert DecisionListMachine(max_rules=4, workdir=tmp_path if workdir else None).fit(X, y).model_ == expected.model_
    assert sum(chunk is not None for chunk in reads) > 10


def test_workers_give_the_model_of_threads(client, monkeypatch):
    frame, y = patients(4000)
    data, weights = dd.from_pandas(frame, npartitions=5), np.random.default_rng(0).lognormal(size=len(y))
    shrink_sample(monkeypatch, 1000)
    monkeypatch.setattr("dlmdist.search.refine.searching._SHARED_ROWS_ON_WORKERS", 0)
    on_workers = DecisionListMachine(max_rules=3).fit(data, y, weights)
    monkeypatch.setattr("dlmdist.engine.runner.active_client", lambda: None)
    assert outcome(on_workers) == outcome(DecisionListMachine(max_rules=3).fit(frame, y, weights))


def tenths(rows, seed=0):
    """Values from 0.1 to 0.9, none of which but 0.5 is the same in float32 and float64."""
    return np.random.default_rng(seed).integers(1, 10, size=(rows, 3)) / 10


def in_every_form(model, X, folder):
    pd.DataFrame(X).to_csv(folder / "rows.csv", index=False, header=False)
    return [model.apply(rows).tolist() for rows in (X, X.astype(np.float32), folder / "rows.csv")]


@pytest.mark.parametrize("trained_on", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("settings", "sample"),
    [
        ({}, None),
        ({"certify": "held-out"}, 200),
        ({"kinds": "ball", "scale": "none"}, None),
        ({"search": "greedy", "kinds": "threshold", "select": "none", "penalty": 1}, None),
    ],
    ids=["default", "long", "balls", "greedy"],
)
def test_float32_float64_and_text_get_the_same_predictions(settings, sample, trained_on, tmp_path):
    X = tenths(600)
    y = (np.rint(10 * (X[:, 0] + X[:, 1])) > 11) | (X[:, 2] == 0.4) | (X[:, 2] == 0.7)
    with sample_of(sample):
        model = DecisionListMachine(max_rules=12, **settings).fit(X.astype(trained_on), y)
    as_float64, *others = in_every_form(model, tenths(3000, 1), tmp_path)
    assert len(set(as_float64)) > 2 and [other == as_float64 for other in others] == [True] * 2
    assert max(len(repr(test.threshold)) for test in model.model_.tests) < 9


@pytest.mark.parametrize("below", [True, False])
@pytest.mark.parametrize("border", [0.4, 0.7, float(np.float32(0.4)), float(np.float32(0.7))])
def test_a_border_of_either_type_as_format_1_stored_it_fires_on_neither(border, below, tmp_path):
    X = tenths(300)
    model = DecisionListMachine(search="greedy", kinds="threshold").fit(X, X[:, 0] > 0.5).model_
    rule = replace(model.rules[0], tests=(Threshold(column=0, below=below, threshold=border, border=0),))
    machine = DecisionListMachine()._adopt(replace(model, rules=(rule,)))
    expected = X[:, 0] < round(border, 1) if below else X[:, 0] > round(border, 1)
    assert in_every_form(machine, X, tmp_path) == [(~expected).astype(int).tolist()] * 3
