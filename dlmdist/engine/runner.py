"""Runs tasks on Dask: on the active `distributed.Client`, or else on threads of this process, with no socket."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from itertools import cycle
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import dask.threaded
from dask.base import is_dask_collection
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef
lazy from distributed import get_worker

from dlmdist.data.blocks import Block
from dlmdist.engine.blas import serial_blas
from dlmdist.engine.clusters import limits
from dlmdist.engine.rehearsal import end_rehearsal
lazy from dlmdist.engine.clusters.monitor import REPLICA_PREFIX, ClusterMonitor, WorkerInfo

Job = tuple[Any, ...]
Held = Any
"""A value that stays with the workers. Passed as a task's argument, it arrives as the value itself."""

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the steps done, and their total if it is known."""

_changing_config = threading.Lock()
"""Dask's configuration is global, so two threads that changed it at once would restore each other's values."""


def silent(stage: str, done: int, total: int | None) -> None:
    """The progress callback that shows nothing."""


class Runner:
    def __init__(self, threads: int | None = None, *, local: bool = False) -> None:
        end_rehearsal()
        self.client: Any = None if local else active_client()
        self._given_threads = threads or dask.config.get("num_workers", None)

    @cached_property
    def _local_threads(self) -> int:
        return int(self._given_threads or limits.threads())

    @cached_property
    def _monitor(self) -> ClusterMonitor:
        """Made on first use, which checks the cluster before it is sent any work."""
        monitor = ClusterMonitor(self.client)
        monitor.workers()
        return monitor

    def workers(self) -> dict[str, WorkerInfo]:
        """The cluster's workers by address. If it has none, this waits for the first."""
        return self._monitor.workers()

    @property
    def threads(self) -> int:
        """How many tasks can run at once."""
        return sum(worker.threads for worker in self.workers().values()) if self.client else self._local_threads

    def map[Result](self, function: Callable[..., Result], jobs: Iterable[Job]) -> list[Result]:
        """`function(*job)` for each job, side by side. A job may hold `Held` values and Dask delayed objects."""
        return self.fetch(self.hold_each(function, jobs))

    def stream[Result](self, function: Callable[..., Result], jobs: Sequence[Job]) -> Iterator[Result]:
        """Like `map`, but only a few results exist at a time."""
        batch = 2 * self.threads
        for start in range(0, len(jobs), batch):
            yield from self.map(function, jobs[start : start + batch])

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.map(function, [arguments])[0]

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Held:
        return self.hold_each(function, [arguments])[0]

    def hold_each(self, function: Callable[..., Any], jobs: Iterable[Job]) -> list[Held]:
        """Like `map`, but the results stay with the workers, and are computed again if a worker is lost."""
        jobs = list(jobs)
        if self.client:
            return self._submit(function, self._deal(jobs))
        if _are_lazy(jobs):
            return list(dask.compute(*_delayed(function, jobs), scheduler="threads", num_workers=self._local_threads))
        if len(jobs) < 2 or self._local_threads == 1:
            return [_run(function, *job) for job in jobs]
        graph = {("dlmdist", at): Task(("dlmdist", at), _run, function, *job) for at, job in enumerate(jobs)}
        with serial_blas():  # if the caller has set a limit, only its thread may change it
            return list(dask.threaded.get(graph, list(graph), num_workers=self._local_threads))

    def hold_on_threads(self, function: Callable[..., Any], jobs: Sequence[Job]) -> list[Held]:
        """Like `hold_each`, but the jobs go to the workers' threads in turn, wherever their inputs are."""
        if not self.client or _are_lazy(jobs):
            return self.hold_each(function, jobs)
        turns = zip(jobs, self._turns(), strict=False)
        return [self._submit_to(worker, _run, (function, *job)) for job, worker in turns]

    def replicate(self, function: Callable[..., Any], *arguments: Any) -> Held:
        """A value that every worker makes for itself, by `function(runner, *arguments)` on its own threads.

        Jobs that name it are dealt to the threads in turn. A worker that joins later makes it when it is dealt one.
        Dask would drop its own copies of an ordinary held value between rounds, and send them again.
        """
        if not self.client:
            return _run(function, self, *arguments)
        recipe = _Recipe(function, arguments)
        for worker in self.workers():
            self._copy(recipe, worker)
        return recipe

    def fetch(self, held: list[Held]) -> list[Any]:
        return self._monitor.gather(held) if self.client else held

    def _submit(self, function: Callable[..., Any], jobs: list[Job]) -> list[Held]:
        client = self._monitor.client
        # Rows that the client holds travel inside their tasks, so that the scheduler can send them again.
        with _changing_config, dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            if _are_lazy(jobs):
                # As one graph. Otherwise Dask would load every partition before it used the first.
                return list(client.compute(_delayed(function, jobs)))
            # A name for each call, since Dask ignores where the inputs are once many tasks share a name.
            name = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid4().hex}"
            keys, whole_jobs = [(name, at) for at in range(len(jobs))], [(function, *job) for job in jobs]
            return list(client.map(_run_job, whole_jobs, key=keys, pure=False)) if jobs else []

    def _deal(self, jobs: list[Job]) -> list[Job]:
        """Puts one worker's copy in the place of each replicated value. Dask then sends the task to that worker."""
        if not any(isinstance(item, _Recipe) for job in jobs for item in job):
            return jobs
        return [self._with_copies(job, worker) for job, worker in zip(jobs, self._turns(), strict=False)]

    def _turns(self) -> Iterator[str]:
        """The workers in turn and without end, each as often as it has threads."""
        threads = {address: worker.threads for address, worker in self.workers().items()}
        return cycle([worker for turn in range(max(threads.values())) for worker in threads if threads[worker] > turn])

    def _with_copies(self, job: Job, worker: str) -> Job:
        return tuple(self._copy(item, worker) if isinstance(item, _Recipe) else item for item in job)

    def _copy(self, recipe: _Recipe, worker: str) -> Held:
        if worker not in recipe.copies:
            recipe.copies[worker] = self._submit_to(
                worker, _make_once, (recipe.name, recipe.function, *recipe.arguments)
            )
        return recipe.copies[worker]

    def _submit_to(self, worker: str, function: Callable[..., Any], job: Job) -> Held:
        """If that worker is lost, another takes the task."""
        key, own = f"{REPLICA_PREFIX}-{uuid4().hex}", self._with_copies(job, worker)
        return self.client.submit(function, *own, key=key, workers=[worker], allow_other_workers=True)


def _are_lazy(jobs: Sequence[Job]) -> bool:
    return any(is_dask_collection(item) for job in jobs for item in job)


def _delayed(function: Callable[..., Any], jobs: list[Job]) -> list[Any]:
    def argument(item: Any) -> Any:  # Dask would search a plain value for collections, and take it apart
        return item if is_dask_collection(item) or isinstance(item, TaskRef) else DataNode(None, item)

    run = dask.delayed(_run, pure=False)
    return [run(*map(argument, (function, *job))) for job in jobs]


class _Recipe:
    def __init__(self, function: Callable[..., Any], arguments: Job) -> None:
        self.function, self.arguments, self.name = function, arguments, uuid4().hex
        self.copies: dict[str, Held] = {}


@dataclass
class _Replica:
    value: Any


_replicas: WeakValueDictionary[str, _Replica] = WeakValueDictionary()
_replicating = threading.Lock()


def _make_once(name: str, function: Callable[..., Any], *arguments: Any) -> _Replica:
    """A worker that takes over the tasks of a lost one uses the copy that it has."""
    with _replicating:
        if (replica := _replicas.get(name)) is None:
            runner = Runner(get_worker().state.nthreads, local=True)
            replica = _replicas[name] = _Replica(_run(function, runner, *arguments))
    return replica


def weigh(value: Any) -> int:
    """A dataclass's size for Dask, which would guess a few bytes, and move it to a task instead of the reverse."""
    return sum(map(weigh, vars(value).values())) if is_dataclass(value) else int(sizeof(value))


sizeof.register(Block, weigh)
sizeof.register(_Replica, lambda _: 1 << 26)  # too much to be moved, and too little to be spilled


def active_client() -> Any:
    """The `distributed.Client` that a new `Runner` would use, or None."""
    distributed = sys.modules.get("distributed")  # without the import there can be no client
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None  # a fit inside a task, as in a sweep, must not wait for the workers that it occupies


def _run[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    try:
        with serial_blas():
            return function(*(item.value if isinstance(item, _Replica) else item for item in arguments))
    except (ValueError, TypeError) as error:
        # If one error in the chain cannot be unpickled, Dask sends a bare Exception instead of the user's message.
        error.__cause__ = error.__context__ = None
        raise


def _run_job(job: Job) -> Any:
    return _run(*job)
