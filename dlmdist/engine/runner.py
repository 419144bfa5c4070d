"""Runs tasks on Dask: on the active `distributed.Client`, or else on threads of this process, with no socket."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar
from uuid import uuid4

import dask.threaded
from dask.base import is_dask_collection
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
Job = tuple[Any, ...]
Held = Any
"""A value that stays with the workers. Passed as a task's argument, it arrives as the value itself."""

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the steps done, and their total if it is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """The progress callback that shows nothing."""


class Runner:
    def __init__(self, threads: int | None = None, *, local: bool = False) -> None:
        self.client = None if local else _active_client()
        self._local_threads = threads or dask.config.get("num_workers", None) or CPU_COUNT

    @property
    def threads(self) -> int:
        """How many tasks can run at once."""
        return max(1, sum(self.client.nthreads().values())) if self.client else self._local_threads

    def map(self, function: Callable[..., Result], jobs: Iterable[Job]) -> list[Result]:
        """`function(*job)` for each job, side by side. A job may hold `Held` values and Dask delayed objects."""
        return self.fetch(self.hold_each(function, jobs))

    def stream(self, function: Callable[..., Result], jobs: Sequence[Job]) -> Iterator[Result]:
        """Like `map`, but only a few results exist at a time."""
        batch = 2 * self.threads
        for start in range(0, len(jobs), batch):
            yield from self.map(function, jobs[start : start + batch])

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.map(function, [arguments])[0]

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Held:
        return self.hold_each(function, [arguments])[0]

    def hold_each(self, function: Callable[..., Any], jobs: Iterable[Job]) -> list[Held]:
        """Like `map`, but the results stay with the workers, and are computed again if a worker is lost."""
        if client := self.client:
            name = getattr(function, "__name__", "task").strip("_")
            submitted = ([client.compute(item) if is_dask_collection(item) else item for item in job] for job in jobs)
            return [client.submit(_run, function, *job, key=f"{name}-{uuid4().hex}") for job in submitted]
        graph: dict[Any, Any] = {}
        keys = []
        for job in jobs:
            for item in filter(is_dask_collection, job):
                graph.update(item.dask)
            key = ("dlmdist", len(keys))
            arguments = [TaskRef(item.key) if is_dask_collection(item) else item for item in job]
            graph[key] = Task(key, _run, function, *arguments)
            keys.append(key)
        if len(graph) == 1:
            return [graph[keys[0]]()]
        return list(dask.threaded.get(graph, keys, num_workers=self._local_threads)) if keys else []

    def fetch(self, held: list[Held]) -> list[Any]:
        return list(self.client.gather(held)) if self.client else held


def _active_client() -> Any:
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


class _SerialBlas:
    """Dask supplies the threads, so BLAS gets one while any task runs in this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._tasks == 0:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._tasks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._tasks -= 1
            if self._tasks == 0:
                self._limit.restore_original_limits()


_thread_pools = cache(ThreadpoolController)
_serial_blas = _SerialBlas()


def _run(function: Callable[..., Result], *arguments: Any) -> Result:
    with _serial_blas:
        return function(*arguments)
