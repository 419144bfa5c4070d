"""Chooses where the work runs. Dask's `distributed` is imported only by a process that needs it."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

lazy from distributed import Client, Security

from dlmdist.engine.clusters import limits
from dlmdist.engine.clusters.credentials import await_credentials
from dlmdist.engine.clusters.launch import Launch, current_launch
from dlmdist.engine.clusters.waiting import ClusterError, wait_for_file, wait_seconds
from dlmdist.engine.clusters.worker_pool import WorkerPool
from dlmdist.engine.rehearsal import is_rehearsal
lazy from dlmdist.engine.clusters.hosting import host
lazy from dlmdist.engine.clusters.monitor import ClusterMonitor

_LEAST_WORKER_BYTES = 200_000_000
"""The memory below which a worker could not even load its libraries."""
_first_block = threading.Lock()
"""Taken for good by the first `connect` block under a launcher."""


@contextmanager
def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    *,
    dashboard: bool = False,
) -> Iterator[Client | None]:
    """Run the fits and predictions inside the block on a cluster.

    Under srun or mpiexec, the tasks form the cluster. Only the first enters the block: the others serve as workers,
    and then exit.

    Parameters
    ----------
    workers : int, optional
        The number of worker processes to start in each task. With 0, each task works alone, on threads.
    scheduler : str, optional
        The address of a Dask scheduler that already runs.
    scheduler_file : path, optional
        The file in which such a scheduler has written its address.
    dashboard : bool
        Whether a cluster that dlmdist starts serves Dask's pages on loopback.

    Yields
    ------
    distributed.Client or None
        The cluster's client, or None if the work runs on threads of this process.
    """
    _check_choice(workers, scheduler, scheduler_file)
    if is_rehearsal():
        yield None
        return
    launch = current_launch()
    tasks = 1 if workers == 0 else _count_tasks(launch)
    size = int(tasks > 1) if workers is None else workers
    if dashboard and not size:
        raise ValueError("--dashboard needs a cluster that dlmdist starts: add --workers")
    if scheduler or scheduler_file:
        if tasks > 1:
            raise ValueError(f"each of the {tasks} tasks would send the same job to the scheduler; start only one task")
        with _join(_read_address(Path(scheduler_file)) if scheduler_file else str(scheduler)) as client:
            yield client
    elif size:
        _check_memory(size)
        if tasks > 1 and not _first_block.acquire(blocking=False):
            raise ClusterError("the other tasks left after the first `connect` block; do all the work in one")
        with _tidy_on_sigterm(), closing(WorkerPool(size, launch.tasks_here)) as pool:
            pool.spawn()
            if launch.rank > 0:
                _serve(pool)
            with host(pool, tasks, dashboard=dashboard) as client:
                yield client
    else:
        yield None


def _check_choice(workers: int | None, scheduler: str | None, scheduler_file: object) -> None:
    if sum(choice is not None for choice in (workers, scheduler, scheduler_file)) > 1:
        raise ValueError("give only one of --workers, --scheduler and --scheduler-file")
    if "" in (scheduler, scheduler_file):
        raise ValueError("the scheduler's address or file name is empty")
    if workers is not None and (not hasattr(workers, "__index__") or workers < 0):
        raise ValueError(f"workers must be a whole number from 0, not {workers!r}")


def _count_tasks(launch: Launch) -> int:
    if launch.tasks is None:
        raise ClusterError(
            "this launcher does not say how many tasks it started; set DLMDIST_TASKS to their number, "
            "or give --workers 0 to let each task work alone"
        )
    if launch.rank >= launch.tasks:
        raise ClusterError(f"there are more than the {launch.tasks} tasks that DLMDIST_TASKS states")
    return launch.tasks


def _check_memory(workers: int) -> None:
    if workers > (most := max(1, limits.memory() // _LEAST_WORKER_BYTES)):
        raise ValueError(f"{workers} workers do not fit in {limits.memory() / 1e9:.1f} GB of memory; at most {most} do")


@contextmanager
def _join(address: str) -> Iterator[Client]:
    """Yields a client once the user's scheduler has a worker, and both have this dlmdist."""
    keys = Security().get_tls_config_for_role("client")  # from Dask's own settings, as the client takes them
    if address.startswith("tls://") and not (keys["ca_file"] and keys["cert"]):
        raise ValueError(
            f"{address} needs TLS keys: set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"
        )
    try:
        client = Client(address)
    except OSError as error:
        raise ClusterError(f"cannot connect to the scheduler at {address}: {error.__cause__ or error}") from None
    with client:
        monitor = ClusterMonitor(client)  # while it lives, an adaptive cluster keeps the worker that it started
        monitor.workers()
        yield client


def _read_address(path: Path) -> str:
    """Waits for the file, since a job script often starts the scheduler just before."""
    if not wait_for_file(path, seconds := wait_seconds()):
        raise ClusterError(f"no scheduler wrote {path} within {seconds:g} seconds; DLMDIST_WAIT sets the time")
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(path.read_bytes())["address"])
    raise ValueError(f"{path} is not a Dask scheduler file")


def _serve(pool: WorkerPool) -> None:
    pool.start(await_credentials())
    pool.wait()
    if pool.failure:
        raise ClusterError(pool.failure)
    sys.exit(0)


@contextmanager
def _tidy_on_sigterm() -> Iterator[None]:
    """SIGTERM skips `finally` blocks, unless it is turned into an exception. A program's own handler is left alone."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # the batch system and the launcher may each send one
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
