"""Tasks that a real mpiexec starts. It listens on every interface, so it runs in a network namespace."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from engine.clusters.harness import (
    FIT,
    PROBE,
    ROOT,
    Place,
    alive,
    family,
    first_report,
    inside,
    namespaces,
    require,
    saved,
    wait_until,
)

from dlmdist.engine.clusters import ClusterError, ticket


@pytest.fixture
def mpiexec(tmp_path):
    require("mpiexec")
    with namespaces(tmp_path) as pid:
        yield Place(tmp_path, *inside(pid), "mpiexec", "-launcher", "fork", "-iface", "lo", TMPDIR=str(tmp_path))


def test_only_one_task_trains_and_prints(mpiexec, data, expected):
    result = mpiexec.run("-n", 2, "dlmdist", "train", data, *FIT, "-o", "model.json", "--json")
    assert len(json.loads(result.stdout)["rules"]) == len(expected["rules"])
    assert saved(mpiexec.folder / "model.json") == expected
    assert mpiexec.leftovers() == []


def test_the_example_script_runs_under_mpiexec(mpiexec, data):
    result = mpiexec.run("-n", 2, sys.executable, ROOT / "examples/any_launcher.py", data, "label", "model.json")
    assert saved(mpiexec.folder / "model.json")["certificate"]["risk"] < 0.3
    lines = result.stdout.splitlines()
    assert lines.count(lines[0]) == 1


def test_two_launches_in_one_folder_keep_apart_and_keep_their_status(mpiexec):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(mpiexec.run, "-n", 2, *PROBE, "fail", status=2) for _ in range(2)]
    first, second = (json.loads(run.result().stdout) for run in runs)
    assert first["relayed"] == second["relayed"] == 2
    assert first["scheduler"] != second["scheduler"]


def test_a_single_task_just_uses_its_cores(mpiexec):
    assert json.loads(mpiexec.run("-n", 1, *PROBE, "finish").stdout)["scheduler"] is None


def test_an_interrupted_launch_fails_and_leaves_nothing(mpiexec):
    with mpiexec.start("-n", 2, *PROBE, "stay") as process:
        first_report(process)
        members = family(process.pid)
        process.terminate()
        assert process.wait(60) != 0
        wait_until(lambda: not any(map(alive, members)))
    assert mpiexec.leftovers() == []


def test_workers_that_never_arrive_give_an_error(mpiexec):
    result = mpiexec.run("-n", 1, *PROBE, "finish", ":", "-n", 1, "true", status=1, DLMDIST_WAIT="1.5")
    assert "of 2 workers reached tls://127.0.0.1" in result.stderr
    assert "within 1.5 seconds" in result.stderr
    assert (result.stdout, mpiexec.leftovers()) == ("", [])


def test_a_first_task_that_never_arrives_gives_an_error(mpiexec):
    result = mpiexec.run("-n", 1, "true", ":", "-n", 1, *PROBE, "finish", status=1, DLMDIST_WAIT="0.5")
    assert "keys did not appear" in result.stderr


def test_the_keys_are_private_and_go_on_sigterm(mpiexec):
    with mpiexec.start("-n", 1, *PROBE, "finish", ":", "-n", 1, "true") as process:
        [keys] = wait_until(lambda: list(mpiexec.folder.glob(".dlmdist-*.key")))
        assert keys.stat().st_mode & 0o777 == 0o600
        [first] = [task for task in psutil.Process(process.pid).children()[0].children() if alive(task)]
        first.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    assert mpiexec.leftovers() == []


class TestKeyFile:
    TICKET = ticket.Ticket("tls://127.0.0.1:1", "certificate", "key")

    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("DLMDIST_KEY_DIR", str(tmp_path))

    def test_one_that_others_can_read_is_refused(self):
        with ticket.posted(self.TICKET):
            assert ticket.collect() == self.TICKET
            ticket.ticket_path().chmod(0o644)
            with pytest.raises(ClusterError, match="not private"):
                ticket.collect()

    def test_another_users_is_refused(self, monkeypatch):
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        with ticket.posted(self.TICKET), pytest.raises(ClusterError, match="not private"):
            ticket.collect()

    def test_a_task_with_its_own_job_is_not_made_a_worker(self, monkeypatch):
        with ticket.posted(self.TICKET), pytest.raises(ClusterError, match="different arguments"):
            monkeypatch.setattr(sys, "argv", ["dlmdist", "train", "other.csv"])
            ticket.collect()

    def test_a_folder_that_cannot_hold_it_is_named(self, tmp_path):
        tmp_path.rmdir()
        with pytest.raises(ClusterError, match="set DLMDIST_KEY_DIR"), ticket.posted(self.TICKET):
            pass
