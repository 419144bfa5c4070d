"""A scheduler that the user runs, and the examples that need no launcher."""

import copy
import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from engine.clusters.harness import FIT, ROOT, saved, wait_until

from dlmdist import DecisionListMachine
from dlmdist.engine.clusters import ClusterError, connect
from dlmdist.engine.resources import Resources, resources
from dlmdist.engine.runner import Runner


def local_cluster(workers):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"processes": False, "protocol": "tcp", "threads_per_worker": 1, "memory_limit": "8GB"}
    return LocalCluster(n_workers=workers, **options, **loopback)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(7) as cluster:
        yield cluster


@pytest.fixture
def scheduler_file(cluster, tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"type": "Scheduler", "address": cluster.scheduler_address}))
    return tmp_path / "scheduler.json"


def test_all_workers_are_counted_and_left_running(cluster, scheduler_file):
    for choice in ({"scheduler": cluster.scheduler_address}, {"scheduler_file": scheduler_file}):
        with connect(**choice):
            assert resources(Runner()) == Resources(7, 7, 8 * 10**9, usable_share=0.7)


def test_train_with_a_scheduler_file(here, scheduler_file, data, expected):
    here.run("dlmdist", "train", data, *FIT, "--scheduler-file", scheduler_file, "-o", "model.json")
    assert saved(here.folder / "model.json") == expected


def test_the_example_with_its_own_client(here, scheduler_file, data):
    here.run(sys.executable, ROOT / "examples/own_client.py", scheduler_file, data, "label", "model.json")
    assert saved(here.folder / "model.json")["certificate"]["risk"] < 0.3


def test_the_sweep_example_divides_delta(here, data):
    here.run(sys.executable, ROOT / "examples/sweep.py", data, "label", "model.json")
    assert saved(here.folder / "model.json")["certificate"]["delta"] == 0.025


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setenv("DLMDIST_WAIT", "0.2")
    with pytest.raises(ClusterError, match="no scheduler wrote"), connect(scheduler_file=tmp_path / "none.json"):
        pass
    with socket.socket() as reserved, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"cannot connect to .* {address}"), connect(scheduler=address):
            pass


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setenv("DLMDIST_WAIT", "0.2")
    with local_cluster(0) as empty:
        with (
            pytest.raises(ClusterError, match=r"no worker within 0\.2 seconds"),
            connect(scheduler=empty.scheduler_address),
        ):
            pass
        assert wait_until(lambda: not empty.scheduler.tasks)


def test_an_adaptive_cluster_is_asked_for_its_first_worker(monkeypatch):
    monkeypatch.setenv("DLMDIST_WAIT", "60")
    with local_cluster(0) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="50ms")
        with connect(scheduler=adaptive.scheduler_address):
            assert Runner().call(pow, 2, 3) == 8


def test_losing_every_worker_ends_the_wait(monkeypatch):
    monkeypatch.setenv("DLMDIST_WAIT", "0.2")
    with local_cluster(1) as cluster, Client(cluster):
        (runner := Runner()).call(int)
        cluster.scale(0)
        wait_until(lambda: not cluster.scheduler.workers)
        with pytest.raises(ClusterError, match="got no worker"):
            runner.call(int)


def test_a_new_worker_makes_the_replica_of_a_lost_one():
    """It fails if Dask changes the parts of its scheduler that the monitor uses."""
    with local_cluster(1) as cluster, Client(cluster), ThreadPoolExecutor() as pool:
        runner = Runner()
        held = runner.hold(str.upper, runner.replicate(lambda _: "made"))
        assert runner.fetch([held]) == ["MADE"]
        cluster.scale(0)
        wait_until(lambda: cluster.scheduler.unrunnable and not cluster.workers)
        cluster.scale(1)
        assert pool.submit(runner.fetch, [held]).result(60) == ["MADE"]


def test_fits_from_several_threads_leave_no_trace(cluster, data):
    def state():
        workers = {
            worker.address: (set(worker.plugins), worker.memory_manager.memory_spill_fraction, len(worker.data))
            for worker in cluster.workers.values()
        }
        return copy.deepcopy(dask.config.config), set(cluster.scheduler.plugins), len(cluster.scheduler.tasks), workers

    def fit(_):
        return DecisionListMachine(max_rules=2).fit(frame, "label").describe()

    frame = pd.read_parquet(data)
    with Client(cluster), ThreadPoolExecutor(4) as pool:
        wait_until(lambda: not cluster.scheduler.tasks and not any(each.data for each in cluster.workers.values()))
        before = state()
        assert len(set(pool.map(fit, range(4)))) == 1
        assert state()[:2] == before[:2]
        assert wait_until(lambda: state() == before)


@pytest.mark.parametrize(
    ("change", "cause"),
    [("raise ModuleNotFoundError(name='dlmdist')", "has no dlmdist"), ("# a later commit", r"has dlmdist.* \(source")],
)
def test_a_worker_without_this_dlmdist_is_named_and_left_running(here, data, change, cause):
    package = shutil.copytree(ROOT / "dlmdist", here.folder / "dlmdist", ignore=lambda *_: ["__pycache__"])
    with (package / "__init__.py").open("a") as file:
        print(change, file=file)
    options = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-nanny", "--no-dashboard")
    with (
        local_cluster(0) as cluster,
        Client(cluster) as client,
        here.start("dask", "worker", cluster.scheduler_address, *options, PYTHONPATH=str(here.folder)),
    ):
        with pytest.raises(ClusterError, match=f"the worker tcp://127.0.0.1:[0-9]+ {cause}"):
            DecisionListMachine().fit(data, "label")
        assert client.submit(pow, 2, 3).result(60) == 8
