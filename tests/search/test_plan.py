"""The plan: what a dry run prints, what is refused, and whether the estimates and the remedies are true."""

import os
import re
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask.utils import parse_bytes
from engine.clusters.harness import saved

from dlmdist import DecisionListMachine
from dlmdist.data.opening import open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.resources import resources
from dlmdist.engine.runner import Runner
from dlmdist.search.training import plan_training
from dlmdist.settings.lists import ListSettings

TRAIN = ["--label=label", "--max-rules=2", "--scale=none", "-o", "model.json"]
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "table.parquet"
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 3)), columns=list("xyz"))
    frame.assign(label=frame.x * frame.y > 0).to_parquet(path)
    return path


def plan(data, labels="label", workdir=None, **settings):
    dataset = Dataset(open_table(data, labels), Runner(2, local=True), passes=False)
    return plan_training(dataset, ListSettings(**settings), workdir=workdir)


def refusal(*arguments, **settings):
    with pytest.raises(ValueError, match="of memory on each worker") as refused:
        plan(*arguments, **settings)
    return str(refused.value)


def test_a_dry_run_prints_the_plan_and_writes_nothing(here, table):
    text = here.run("dlmdist", "train", table, *TRAIN, "--candidates=1024", "--workdir=work", "--dry-run").stdout
    for fact in ("30,000 rows, 3 columns, 2 classes", "distances from 1,024 anchors", "stored", "work/dlmdist-2"):
        assert fact in text
    assert list(here.folder.iterdir()) == []
    distances = int(re.search(r"([\d,]+) distances", text)[1].replace(",", ""))
    assert parse_bytes(re.search("Disk: +about (.*) in", text)[1]) == pytest.approx(distances, rel=0.01)
    assert "computed by each worker" in plan(table)


def test_the_suggested_pool_runs_within_the_limit_and_the_estimate(here, table):
    limit = {"SLURM_MEM_PER_NODE": "480", "DLMDIST_CORES": "2"}
    cause = here.run("dlmdist", "train", table, *TRAIN, "--candidates=all", status=2, **limit).stderr.splitlines()[-1]
    assert "one has 480.00 MiB" in cause
    command = ["dlmdist", "train", table, *TRAIN, "--" + re.search(r"candidates=\d+", cause)[0]]
    here.run(*command)  # with all the memory, which compiling may need
    unlimited = saved(here.folder / "model.json")
    estimate = parse_bytes(re.search("Memory: +about (.*) on", here.run(*command, "--dry-run", **limit).stdout)[1])
    peak = int(here.run(sys.executable, "-c", PEAK, *command, **limit).stdout)
    assert 0.7 * estimate < peak < 480 * 2**20
    assert saved(here.folder / "model.json") == unlimited


@pytest.mark.parametrize("search", ["refine", "greedy"])
def test_a_huge_job_is_refused_unread_and_each_remedy_fits(search, monkeypatch):
    rows = 400_000
    X, y = da.zeros((rows, 600), chunks=(20_000, -1), dtype="f4"), np.arange(rows) % 2
    dataset = Dataset(open_table(X, y), Runner(2, local=True), passes=False)

    def try_with(mebibytes, candidates):
        monkeypatch.setattr("dlmdist.engine.clusters.limits.memory", lambda: mebibytes << 20)
        return plan_training(dataset, ListSettings(kinds=("ball",), search=search, candidates=candidates))

    with pytest.raises(ValueError, match=r"with [\d,]+ anchors") as refused:
        try_with(2000, "all")
    candidates, memory = re.search(r"candidates=(\d+) or give each worker ([\d,]+) MiB", str(refused.value)).groups()
    assert f"{int(candidates):,} may be anchors" in try_with(2000, int(candidates))
    anchors = re.search(r"with ([\d,]+) anchors", str(refused.value))[1]
    assert int(anchors.replace(",", "")) > 0.9 * rows
    assert f"{anchors} may be anchors" in try_with(int(memory.replace(",", "")), "all")
    with pytest.raises(ValueError, match="set candidates"):
        try_with(2000, 2 * int(candidates))


def long_table(rows, columns=32):
    """Planning reads only its labels."""
    X = da.zeros((rows, columns), chunks=(250_000, -1), dtype="f4")
    return Dataset(open_table(X, np.arange(rows, dtype=np.uint8) % 2), Runner(2, local=True), passes=False)


def test_a_long_tables_codes_stay_in_memory_only_if_they_fit(monkeypatch, tmp_path):
    dataset = long_table(4_000_000, 200)

    def try_with(mebibytes, workdir=None):
        monkeypatch.setattr("dlmdist.engine.clusters.limits.memory", lambda: mebibytes << 20)
        return plan_training(dataset, ListSettings(), workdir=workdir)

    ample, tight = try_with(16_000), try_with(1000)
    held_out, searched = (
        int(re.search(words, ample)[1].replace(",", ""))
        for words in (r"([\d,]+) rows are held out", r"all ([\d,]+) rows")
    )
    assert held_out + searched == 4_000_000 and held_out < 200_000
    assert "workers and kept in memory" in ample and "Disk:    none" in ample
    assert "read from each one's temporary folder" in tight and "read from the workdir" in try_with(1000, tmp_path)
    assert parse_bytes(re.search("Disk: +about (.*) in a temp", tight)[1]) == pytest.approx(200 * searched, rel=0.01)
    with pytest.raises(ValueError, match=f"{searched:,} rows") as refused:
        try_with(400)
    assert try_with(int(re.search(r"give each worker ([\d,]+) MiB", str(refused.value))[1].replace(",", "")))


def test_where_no_pool_fits_only_memory_is_suggested(table, monkeypatch):
    monkeypatch.setenv("DLMDIST_MEMORY_MB", "100")
    assert re.search(r"has 100.00 MiB; give each worker \d+ MiB$", refusal(table))


def test_a_collection_larger_than_memory_is_never_loaded_whole(client, tmp_path):
    def load(number):
        from distributed import get_worker

        held = sum(isinstance(value, np.ndarray) for value in list(get_worker().data.values()))
        (tmp_path / f"{held}.held").touch()
        return np.full((10, 2), float(number))

    X = da.concatenate([da.from_delayed(dask.delayed(load)(number), (10, 2), float) for number in range(60)])
    dataset = Dataset(open_table(X, np.arange(600) % 2), Runner(), passes=False)
    for path in tmp_path.glob("*.held"):  # from the first rows, which are read together to judge the columns
        path.unlink()
    assert dataset.map(lambda block, start: block.features[0, 0]) == list(range(60))
    assert max(int(path.stem) for path in tmp_path.glob("*.held")) < 10


def test_wide_rows_give_one_model_on_workers_and_on_threads(client, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 300)).astype(np.float32)
    y = X[:, :100].sum(axis=1) > 0
    settings = {"kinds": ("halfspace",), "max_rules": 1, "scale": "none", "candidates": 200}
    sent = DecisionListMachine(**settings).fit(X, y)
    monkeypatch.setattr("dlmdist.engine.runner.active_client", lambda: None)
    assert sent.rules_
    assert sent.model_ == DecisionListMachine(**settings).fit(X, y).model_


def test_a_plan_stays_below_the_share_at_which_a_users_workers_spill(client):
    [spill] = set(client.run(lambda dask_worker: dask_worker.memory_manager.memory_spill_fraction).values())
    assert resources(Runner()).usable_share == spill < 0.9


def test_each_worker_makes_its_own_replica_and_gets_its_turn(client):
    runner = Runner()
    held = runner.replicate(lambda _: os.getpid())
    assert sorted(runner.map(int, [(held,)] * 4)) == sorted(2 * list(client.run(os.getpid).values()))
