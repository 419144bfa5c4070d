"""The parts of Dask that dlmdist uses although Dask does not promise them. A failure here names the part that changed.

test_local.py checks that no HTTP port is open, and test_own_scheduler.py that a lost worker's replica is made again.
"""

from operator import attrgetter

import pytest
from distributed import Scheduler, Worker

from dlmdist.engine.clusters import connect, worker_pool


@pytest.mark.parametrize("server", [Scheduler, Worker])
def test_the_method_that_opens_the_http_port_keeps_its_name(server):
    assert callable(server.start_http_server), "servers.WithoutHttp no longer overrides anything"


def test_the_attributes_are_there_and_a_dismissed_worker_leaves_by_itself(monkeypatch):
    started, spawn = [], worker_pool._spawn
    monkeypatch.setattr(worker_pool, "_spawn", lambda: started.append(spawn()) or started[-1])
    # The pool would kill a worker that is still on its way out.
    monkeypatch.setattr(worker_pool.subprocess.Popen, "kill", lambda process: process.wait(60))
    with connect(workers=1) as client:
        attrgetter("running", "unrunnable", "transitions", "worker_send")(client.cluster.scheduler)
        assert client.sync(client.scheduler.ncores_running) == client.nthreads()
        limits = client.run(lambda dask_worker: (dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit))
        assert all(threads > 0 and memory > 0 for threads, memory in limits.values())
    assert [process.returncode for process in started] == [worker_pool.DISMISSED], "the dismissal did not arrive"
