"""What the workers have to work with."""

from dataclasses import dataclass

from dask.utils import format_bytes as format_bytes

from dlmdist.engine.clusters import limits
from dlmdist.engine.runner import Runner

_KEPT_SHARE = 0.2
_MAX_KEPT_BYTES = 300_000_000


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    """Over all workers."""
    memory: int
    """Bytes that the smallest worker may use."""
    reserved: int = 0
    """What it has besides, which a plan has already given to the process and the data."""

    @property
    def threads_each(self) -> int:
        return -(-self.threads // self.workers)

    @property
    def room_for_blocks(self) -> float:
        """The size of the largest table that the workers keep between passes."""
        return min(self.workers * _KEPT_SHARE * self.memory, max(self.workers, 3) * _MAX_KEPT_BYTES)


def resources(runner: Runner) -> Resources:
    if runner.client is None:
        return Resources(1, runner.threads, limits.memory())
    # Not `scheduler_info`, which may be stale and lists only a few workers.
    workers = runner.client.sync(runner.client.scheduler.identity, n_workers=-1)["workers"].values()
    threads = sum(worker["nthreads"] for worker in workers)
    # Workers with no stated limit, and those yet to come, are taken to be like this machine.
    memory = min((worker["memory_limit"] for worker in workers if worker["memory_limit"]), default=None)
    return Resources(max(1, len(workers)), max(1, threads), int(memory or limits.memory()))
