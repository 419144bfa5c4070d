"""What the workers have to work with."""

from dataclasses import dataclass

from dlmdist.engine.clusters import limits
from dlmdist.engine.runner import Runner


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    """Over all workers."""
    memory: int
    """Bytes that the smallest worker may use."""


def resources(runner: Runner) -> Resources:
    if runner.client is None:
        return Resources(1, runner.threads, limits.memory())
    # Not `scheduler_info`, which may be stale and lists only a few workers.
    workers = runner.client.sync(runner.client.scheduler.identity, n_workers=-1)["workers"].values()
    threads = sum(worker["nthreads"] for worker in workers)
    # Workers with no stated limit, and those yet to come, are taken to be like this machine.
    memory = min((worker["memory_limit"] for worker in workers if worker["memory_limit"]), default=None)
    return Resources(max(1, len(workers)), max(1, threads), int(memory or limits.memory()))
