"""The two Dask tasks of a search over a score matrix: one makes a shard of it, and the other asks the shard.

A *shard* is the part of the matrix that one worker thread keeps. The greedy search divides the matrix by scores, and
refinement by rows. In each round the coordinator puts one question to every shard, and reduces the answers.

A shard is only a cache. Its answer must follow from the question and from the arguments that made it, since Dask
makes it again if its worker is lost.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from dlmdist.engine.runner import Held, Job, Runner

CHECK_SECONDS = 5.0
"""How often the coordinator looks for workers that have come or gone."""
_GROWTH = 1.5
"""The shards are dealt again once there are this many times as many threads."""


class Shards:
    def __init__(self, runner: Runner, make: Callable[..., Any], jobs: Sequence[Job]) -> None:
        """Have `make(*job)` build a shard for each job, on the workers' threads in turn."""
        self._runner, self._checked = runner, time.monotonic()
        self._workers, self._threads = set(runner.workers() if runner.client else ()), runner.threads
        self._held = runner.hold_on_threads(_KeptShard, [(make, *job) for job in jobs])

    def ask[Result](self, method: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `method(shard, *arguments)` for each shard, in order."""
        return self._runner.fetch(self.hold(method, *arguments))

    def hold(self, method: Callable[..., Any], *arguments: Any) -> list[Held]:
        """Like `ask`, but the answers stay with the workers."""
        return self._runner.hold_each(_KeptShard.ask, [(held, method, *arguments) for held in self._held])

    def need_dealing(self) -> bool:
        """Whether new shards would pay: a worker has gone, or many have come, as when a queue starts them late.

        Making all the shards again takes no longer than making one, since each has a thread.
        """
        if not self._runner.client or time.monotonic() < self._checked + CHECK_SECONDS:
            return False
        self._checked = time.monotonic()
        return not self._workers.issubset(self._runner.workers()) or self._runner.threads >= _GROWTH * self._threads


class _KeptShard:
    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._made_from, self._shard = (make, *arguments), make(*arguments)

    def ask[Result](self, method: Callable[..., Result], *arguments: Any) -> Result:
        return method(self._shard, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A shard that has to move is made again where it arrives."""
        return _KeptShard, self._made_from

    def __sizeof__(self) -> int:
        """Too much to be moved, and too little to be spilled."""
        return 1 << 26
