"""A scheduler that the user runs, and the examples that need no launcher."""

import json
import socket
import sys

import dask
import pytest
from engine.clusters.harness import FIT, ROOT, saved

from dlmdist.engine.clusters import ClusterError, connect
from dlmdist.engine.resources import Resources, resources
from dlmdist.engine.runner import Runner


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"processes": False, "protocol": "tcp", "threads_per_worker": 1, "memory_limit": "8GB"}
    with LocalCluster(n_workers=7, **options, **loopback) as cluster:
        yield cluster


@pytest.fixture
def scheduler_file(cluster, tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"type": "Scheduler", "address": cluster.scheduler_address}))
    return tmp_path / "scheduler.json"


def test_all_workers_are_counted_and_left_running(cluster, scheduler_file):
    for choice in ({"scheduler": cluster.scheduler_address}, {"scheduler_file": scheduler_file}):
        with connect(**choice):
            assert resources(Runner()) == Resources(7, 7, 8 * 10**9)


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
    from distributed import LocalCluster

    monkeypatch.setenv("DLMDIST_WAIT", "0.2")
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        pytest.raises(ClusterError, match=r"no worker within 0\.2 seconds"),
        connect(scheduler=empty.scheduler_address),
    ):
        pass
