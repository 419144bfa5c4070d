"""What the workers have to work with."""

from dataclasses import dataclass

import psutil

from dlmdist.engine.runner import Runner


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    """Over all workers."""
    memory: int
    """Bytes that the smallest worker may use."""


def resources(runner: Runner) -> Resources:
    return Resources(1, runner.threads, psutil.virtual_memory().total)
