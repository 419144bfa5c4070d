"""Watches the cluster that a `Runner` uses, from the client's side, so that nothing is installed or changed on it."""

import asyncio
import logging
import time
from concurrent import futures
from dataclasses import dataclass
from typing import Any, cast

import dask
from distributed import Client, Future, Scheduler, Worker
from distributed.scheduler import KilledWorker, NoWorkerError

from dlmdist.engine.clusters.installation import check_installations, make_probe
from dlmdist.engine.clusters.limits import USABLE_MEMORY
from dlmdist.engine.clusters.waiting import QUEUE_SECONDS, ClusterError, wait_seconds

REPLICA_PREFIX = "dlmdist-replica"
"""Begins the key of each task that prefers one worker."""
_CHECK_SECONDS = 0.5
"""How often the cluster is looked at while results are awaited."""

_log = logging.getLogger("dlmdist")


@dataclass(frozen=True)
class WorkerInfo:
    threads: int
    memory: int
    """Its limit in bytes, or 0 if it has none."""
    usable_share: float
    """Above this share of the limit, it would spill or pause."""


class ClusterMonitor:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._known: dict[str, WorkerInfo] = {}
        self._is_scheduler_checked = False
        self._rescheduled_for: set[str] = set()
        self._demand: Future | None = None

    def workers(self) -> dict[str, WorkerInfo]:
        """The running workers by address, each with the right dlmdist. If there is none, it waits for one."""
        while not (running := self._running_workers()):
            _log.info("Waiting for a worker of %s", self.client.scheduler.address)
            # An adaptive cluster starts a worker only for a task, and keeps it while it holds a result.
            self._demand = self.client.submit(int, pure=False)
            self.gather([self._demand])
        return running

    def gather(self, held: list[Future]) -> list[Any]:
        """Like `Client.gather`, but it ends with an error if the cluster has no worker for too long."""
        loop = cast(Any, self.client.loop).asyncio_loop
        gathering = asyncio.run_coroutine_threadsafe(self.client.gather(held, asynchronous=True), loop)
        try:
            self._supervise(gathering)
            return list(gathering.result())
        except KilledWorker as error:
            cause = f"{error.allowed_failures + 1} workers died on one task, perhaps for lack of memory"
        except NoWorkerError as error:
            cause = f"every worker is gone, and none came within {error.timeout:g} seconds"
        except futures.CancelledError as error:
            cause = f"the cluster gave up the work: {error}"
        finally:
            # After Ctrl-C, this stops the tasks. It also ends the gathering, or asyncio would print a traceback.
            if not gathering.done() and self.client.status == "running":
                self.client.cancel(held)
                futures.wait([gathering], timeout=_CHECK_SECONDS)
        raise ClusterError(cause)

    def _supervise(self, gathering: futures.Future[Any]) -> None:
        last_worker_seen = time.monotonic()
        while not futures.wait([gathering], timeout=_CHECK_SECONDS).done:
            if running := set(self._running_workers()):
                last_worker_seen = time.monotonic()
                if running not in (set(self._known), self._rescheduled_for):
                    self.client.run_on_scheduler(_reschedule_replicas)
                    self._rescheduled_for = running
            elif time.monotonic() > last_worker_seen + (seconds := wait_seconds(QUEUE_SECONDS)):
                raise ClusterError(
                    f"the scheduler at {self.client.scheduler.address} got no worker within {seconds:g} seconds; "
                    "DLMDIST_WAIT sets the time"
                )

    def _running_workers(self) -> dict[str, WorkerInfo]:
        client = self.client
        if client.status != "running":
            raise ClusterError("the connection to the scheduler is closed")
        if not self._is_scheduler_checked:
            check_installations({f"the scheduler {client.scheduler.address}": client.run_on_scheduler(make_probe())})
            self._is_scheduler_checked = True
        try:
            running = client.sync(client.scheduler.ncores_running)
        except OSError as error:
            raise ClusterError(f"the connection to the scheduler is lost: {error}") from None
        if new := [address for address in running if address not in self._known]:
            found = client.run(make_probe(), workers=new, on_error="ignore")  # one may just have died
            check_installations({f"the worker {address}": answer for address, answer in found.items()})
            self._known |= client.run(_worker_info, workers=list(found), on_error="ignore")
        return {address: self._known[address] for address in running if address in self._known}


def _worker_info(dask_worker: Worker) -> WorkerInfo:
    # A spilled value that every task reads would be written and read in each round, and a pause may never end.
    shares = (dask.config.get(f"distributed.worker.memory.{action}") for action in ("spill", "pause"))
    memory = dask_worker.memory_manager.memory_limit or 0
    return WorkerInfo(dask_worker.state.nthreads, memory, min([USABLE_MEMORY, *filter(None, shares)]))


def _reschedule_replicas(dask_scheduler: Scheduler) -> None:
    """If all workers are lost at once, Dask waits for ever for the one that a task merely prefers."""
    stuck = [task.key for task in dask_scheduler.unrunnable if str(task.key).startswith(REPLICA_PREFIX)]
    dask_scheduler.transitions(dict.fromkeys(stuck, "processing"), stimulus_id=f"{REPLICA_PREFIX}-{time.time()}")
