"""What the workers have to work with."""

from dataclasses import dataclass

from dask.utils import format_bytes as format_bytes

from dlmdist.engine.clusters import limits
from dlmdist.engine.runner import Runner

_KEPT_SHARE = 0.2
_MAX_KEPT_BYTES = 300_000_000
"""A worker gives at most this share of its memory, and about this many bytes, to a table between passes."""


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    """Over all workers."""
    memory: int
    """Bytes that the smallest worker may use."""
    reserved: int = 0
    """What it has besides, which a plan has already given to the process and the data."""
    usable_share: float = limits.USABLE_MEMORY
    """The share of `memory` that a plan may fill. It is less where the user's workers spill or pause early."""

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
    workers = runner.workers().values()
    # Workers with no stated limit are taken to be like this machine.
    memory = min((worker.memory for worker in workers if worker.memory), default=None) or limits.memory()
    share = min((worker.usable_share for worker in workers if worker.memory), default=limits.USABLE_MEMORY)
    return Resources(len(workers), sum(worker.threads for worker in workers), int(memory), usable_share=share)
