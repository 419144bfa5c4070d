"""The cores and memory that this task may use: its share of what the machine, cgroups and the batch system allow."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy import psutil

from dlmdist.engine.clusters.launch import current_launch, in_slurm_step

CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
USABLE_MEMORY = 0.9
"""The share of a limit that a plan may fill. Dask's nanny kills a worker at 0.95."""
_MEBIBYTE = 2**20


def threads() -> int:
    """For work in this process. joblib and Dask use OMP_NUM_THREADS to share the cores among their processes."""
    if positive_setting("DLMDIST_CORES"):
        return cores()
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min([cores(), *_positive([outermost])])


def cores() -> int:
    if chosen := positive_setting("DLMDIST_CORES"):
        return math.ceil(chosen)
    granted = _counts("SLURM_CPUS_ON_NODE", "LSB_DJOB_NUMPROC", "NSLOTS")  # by Slurm, LSF and SGE
    shared = [os.cpu_count() or 1, *_cgroup_cores(), *granted]
    own = [min(shared) // current_launch().tasks_here, *_counts("NCPUS")]  # PBS counts for each process
    if hasattr(os, "sched_getaffinity"):
        own.append(len(os.sched_getaffinity(0)))
    if in_slurm_step():
        own += _counts("SLURM_CPUS_PER_TASK")
    return max(1, min(own))


def memory() -> int:
    """In bytes."""
    shared = [psutil.virtual_memory().total, *_cgroup_memory()]
    shared += [size * _MEBIBYTE for size in _counts("SLURM_MEM_PER_NODE")]
    shared += [size * _MEBIBYTE * n for size in _counts("SLURM_MEM_PER_CPU") for n in _counts("SLURM_CPUS_ON_NODE")]
    if {"SLURM_JOB_ID", "PBS_JOBID"} & set(os.environ):  # all that PBS, or srun without a script, says of the limit
        import resource

        shared += _positive([str(resource.getrlimit(resource.RLIMIT_RSS)[1])])
    own = min(shared) // current_launch().tasks_here
    chosen = positive_setting("DLMDIST_MEMORY_MB")
    return min(own, int(chosen * _MEBIBYTE)) if chosen else own


def positive_setting(name: str) -> float | None:
    """The number in an environment variable, if it is set."""
    if not (text := os.environ.get(name)):
        return None
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{name} must be a positive number, not {text!r}")


def _counts(*names: str) -> list[int]:
    return _positive([os.environ.get(name, "") for name in names])


def _positive(words: list[str]) -> list[int]:
    """Leaves out the ways to say "no limit": nothing, 0, -1 and "max"."""
    return [int(word) for word in words if word.isdecimal() and int(word) > 0]


def _cgroup_memory() -> Iterator[int]:
    for folder in _cgroups("memory"):
        yield from _positive(_words(folder, "memory.max", "memory.high", "memory.limit_in_bytes"))


def _cgroup_cores() -> Iterator[int]:
    for folder in _cgroups("cpu"):
        match _positive(_words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
            case [quota, period]:
                yield math.ceil(quota / period)


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's groups and all above them, since a batch system limits the job and not the task."""
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                group = Path(path.lstrip("/"))
                yield from (CGROUP_ROOT / controllers / level for level in (group, *group.parents))


def _words(folder: Path, *names: str) -> list[str]:
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return words
