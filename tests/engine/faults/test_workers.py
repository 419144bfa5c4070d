"""Worker processes die, are replaced, come late and leave. The model is that of one undisturbed thread."""

import os
import signal

import psutil
import pytest
from engine.clusters.harness import TIMEOUT, wait_until
from engine.faults.jobs import AtRound, chunks

from dlmdist.engine.clusters import ClusterError, connect, worker_pool
from dlmdist.engine.runner import Runner


def pids(client):
    return list(client.run(os.getpid).values())


def kill(victims):
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(psutil.pid_exists, victims)))


def await_workers(client, size=2):
    def is_complete():
        answers = client.run(os.getpid, on_error="ignore")
        return len(answers) == len(client.nthreads()) == size

    wait_until(is_complete)


class TestOwnCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def started():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(worker_pool, "_STEADY_SECONDS", 0)  # or the pool would tire of so many deaths
            with connect(workers=2) as client:
                yield client

    @pytest.fixture
    def cluster(self, started):
        await_workers(started)
        return started

    def test_one_killed_while_it_builds_the_store(self, job, cluster, tmp_path):
        def arm(mark):
            from dlmdist.engine.workdir import Store

            def write_and_die(store, *arguments):
                write(store, *arguments)
                Store.write = write
                try:
                    mark.touch(exist_ok=False)
                except FileExistsError:  # the other worker came first
                    return
                os.kill(os.getpid(), signal.SIGKILL)

            write, Store.write = Store.write, write_and_die

        before = pids(cluster)
        cluster.run(arm, tmp_path / "killed")
        assert job.fit(tmp_path / "work") == job.expected
        assert sum(map(psutil.pid_exists, before)) == 1
        assert len(chunks(tmp_path / "work")) > 1

    def test_one_killed_in_mid_search(self, job, cluster, tmp_path):
        progress = AtRound({2: lambda: kill(pids(cluster)[:1])})
        assert job.fit(tmp_path, progress) == job.expected
        assert not progress.actions

    def test_all_replaced_when_the_rows_came_from_the_client(self, job, cluster):
        progress = AtRound({2: lambda: kill(pids(cluster))})
        assert job.fit(None, progress, data=job.frame()) == job.expected
        assert not progress.actions

    def test_a_folder_that_the_workers_cannot_see_is_named(self, job, cluster, tmp_path):
        with pytest.raises(ValueError, match="give a workdir that all workers share"):
            job.fit(f"memory:/{tmp_path}")

    def test_a_task_that_kills_every_worker_gives_an_error(self, cluster, monkeypatch):
        monkeypatch.setattr(cluster.cluster.scheduler, "allowed_failures", 1)
        with pytest.raises(ClusterError, match="2 workers died on one task"):
            Runner().call(signal.raise_signal, signal.SIGKILL)


def test_no_worker_comes_back_and_a_later_run_resumes(jobs, tmp_path, monkeypatch):
    job, later = jobs["refine"], AtRound()
    monkeypatch.setattr(worker_pool, "_MAX_EARLY_DEATHS", 1)
    with connect(workers=1) as client:
        client.cluster.scheduler.no_workers_timeout = 0.5
        with pytest.raises(ClusterError, match="every worker is gone"):
            job.fit(tmp_path, AtRound({2: lambda: kill(pids(client))}))
    assert job.fit(tmp_path, later) == job.expected
    assert later.rounds[0] > 0


def test_on_a_users_cluster_one_joins_late_and_the_first_retires(job, client):
    def tasks_done():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    def join():
        client.cluster.scale(2)
        client.wait_for_workers(2, timeout=TIMEOUT)

    client.cluster.scale(1)
    await_workers(client, 1)
    [first] = tasks_done()
    assert job.fit(None, AtRound({1: join, 3: lambda: client.retire_workers([first])})) == job.expected
    [(late, done)] = tasks_done().items()
    assert late != first
    assert done > 3
