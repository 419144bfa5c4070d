"""Chooses where the work runs. Dask's `distributed` is imported only by a process that needs it."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dlmdist.engine.clusters import limits
from dlmdist.engine.clusters.crew import Crew
from dlmdist.engine.clusters.launch import current_launch
from dlmdist.engine.clusters.ticket import ClusterError, collect

if TYPE_CHECKING:
    from distributed import Client

_LEAST_WORKER_BYTES = 200_000_000
_first_meeting = threading.Lock()


@contextmanager
def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    *,
    dashboard: bool = False,
) -> Iterator["Client | None"]:
    """Runs the fits and predictions inside the block on a cluster, and yields its client, or None for plain threads.

    Under srun or mpiexec, the tasks form the cluster. Only the first enters the block: the others serve as workers,
    and then exit. `workers` is the number of worker processes to start in each task; with 0, each task works alone.
    `scheduler` or `scheduler_file` names a cluster that already runs. `dashboard` serves Dask's pages on loopback.
    """
    launch = current_launch()
    _check(workers, scheduler, scheduler_file, launch.tasks)
    size = int(launch.tasks > 1) if workers is None else workers
    if dashboard and not size:
        raise ValueError("--dashboard needs a cluster that dlmdist starts: add --workers")
    with ExitStack() as stack:
        if scheduler is not None or scheduler_file is not None:
            from dlmdist.engine.clusters.joining import join, read_address

            yield stack.enter_context(join(read_address(Path(scheduler_file)) if scheduler_file else str(scheduler)))
        elif size:
            if launch.tasks > 1 and not _first_meeting.acquire(blocking=False):
                raise ClusterError("the other tasks left after the first `connect` block; do all the work in one")
            stack.enter_context(_tidy_on_sigterm())
            crew = stack.enter_context(closing(Crew(size, launch.tasks_here)))
            crew.hire()
            if launch.rank > 0:
                _serve(crew)
            from dlmdist.engine.clusters.hosting import host

            yield stack.enter_context(host(crew, launch, size * launch.tasks, dashboard))
        else:
            if limits.cores() != os.cpu_count():
                import dask

                stack.enter_context(dask.config.set(num_workers=dask.config.get("num_workers", None) or limits.cores()))
            yield None


def _check(workers: int | None, scheduler: str | None, scheduler_file: object, tasks: int) -> None:
    if sum(choice is not None for choice in (workers, scheduler, scheduler_file)) > 1:
        raise ValueError("give only one of --workers, --scheduler and --scheduler-file")
    if "" in (scheduler, scheduler_file):
        raise ValueError("the scheduler's address or file name is empty")
    if tasks > 1 and (scheduler or scheduler_file):
        raise ValueError(f"each of the {tasks} tasks would send the same job to the scheduler; start only one task")
    if workers is None:
        return
    if not hasattr(workers, "__index__") or workers < 0:
        raise ValueError(f"workers must be a whole number from 0, not {workers!r}")
    if workers > (most := max(1, limits.memory() // _LEAST_WORKER_BYTES)):
        raise ValueError(f"{workers} workers do not fit in {limits.memory() / 1e9:.1f} GB of memory; at most {most} do")


def _serve(crew: Crew) -> None:
    crew.start(collect())
    crew.wait()
    if crew.failure:
        raise ClusterError(crew.failure)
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
