"""Tasks that a real mpiexec starts. It listens on every interface, so it runs in a network namespace."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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

from dlmdist.engine.clusters import ClusterError, credentials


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


def test_tasks_that_are_told_only_their_rank_form_one_cluster(here):
    """As under HPE's PALS, in a script from `submit`."""
    pals = {"PALS_APID": "1", "PALS_LOCAL_SIZE": "2", "DLMDIST_TASKS": "2"}
    with here.start(*PROBE, "finish", PALS_RANKID="1", **pals) as second:
        assert json.loads(here.run(*PROBE, "finish", PALS_RANKID="0", **pals).stdout)["relayed"] == 2
        assert (second.communicate(timeout=60), second.returncode) == (("", ""), 0)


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
    CREDENTIALS = credentials.ClusterCredentials("tls://127.0.0.1:1", "certificate", "key")

    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("DLMDIST_KEY_DIR", str(tmp_path))

    def test_one_that_others_can_read_is_refused(self):
        with credentials.published(self.CREDENTIALS):
            assert credentials.await_credentials() == self.CREDENTIALS
            credentials.key_file().chmod(0o644)
            with pytest.raises(ClusterError, match="not private"):
                credentials.await_credentials()

    def test_it_is_seen_although_nfs_remembers_that_it_was_missing(self, tmp_path, monkeypatch):
        """As in nfs(5): once a lookup has failed, it fails until the folder is opened again."""
        missing, real_open, real_listing = set(), Path.open, os.listdir

        def look_up(path, *arguments):
            if path in missing or not os.path.exists(path):
                missing.add(path)
                raise FileNotFoundError
            return real_open(path, *arguments)

        monkeypatch.setattr(Path, "open", look_up)
        monkeypatch.setattr(os, "listdir", lambda folder: missing.clear() or real_listing(folder))
        monkeypatch.setenv("DLMDIST_WAIT", "20")
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(credentials.await_credentials)
            time.sleep(0.2)
            with credentials.published(self.CREDENTIALS):
                assert waiting.result() == self.CREDENTIALS

    def test_a_link_in_its_place_is_not_followed(self, tmp_path):
        (other := tmp_path / "other").touch()
        credentials.key_file().symlink_to(other)
        with credentials.published(self.CREDENTIALS):
            assert (other.read_text(), credentials.await_credentials()) == ("", self.CREDENTIALS)

    def test_another_users_is_refused(self, monkeypatch):
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        with credentials.published(self.CREDENTIALS), pytest.raises(ClusterError, match="not private"):
            credentials.await_credentials()

    def test_a_task_with_its_own_job_is_not_made_a_worker(self, monkeypatch):
        with credentials.published(self.CREDENTIALS), pytest.raises(ClusterError, match="different arguments"):
            monkeypatch.setattr(sys, "argv", ["dlmdist", "train", "other.csv"])
            credentials.await_credentials()

    def test_a_folder_that_cannot_hold_it_is_named(self, tmp_path):
        tmp_path.rmdir()
        with pytest.raises(ClusterError, match="set DLMDIST_KEY_DIR"), credentials.published(self.CREDENTIALS):
            pass
