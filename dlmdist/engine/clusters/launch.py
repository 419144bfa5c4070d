"""Whether this process is one of several tasks that srun or mpiexec started together."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

lazy import psutil

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm's numbers for the batch script and for salloc's shell
_OPEN_MPI_NAMES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports")
_OTHER_NAMES = (
    *("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID", "JOB_ID"),
    *("PMIX_NAMESPACE", "PALS_APID", "ALPS_APP_ID", "I_MPI_HYDRA_UUID"),
)
"""The variables that tell one launch from another."""
_RANKS_WITHOUT_SIZE = ("PALS_RANKID", "ALPS_APP_PE", "PMIX_RANK", "PMI_RANK")


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    tasks: int | None = 1
    """None if the launcher does not say."""
    tasks_here: int = 1
    """The tasks on this node."""


def current_launch() -> Launch:
    env = os.environ
    # mpiexec comes first: in a Slurm job it starts its proxies with srun, and its tasks inherit their numbers.
    if "OMPI_COMM_WORLD_SIZE" in env:
        return Launch(*(int(env[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE", "LOCAL_SIZE")))
    if "PMI_RANK" in env and "PMI_SIZE" in env and ("MPI_LOCALNRANKS" in env or "SLURM_STEP_ID" not in env):
        here = env.get("MPI_LOCALNRANKS") or env.get("PMI_LOCAL_SIZE") or env.get("PALS_LOCAL_SIZE") or 1
        return Launch(int(env["PMI_RANK"]), int(env["PMI_SIZE"]), int(here))
    if in_slurm_step():
        here = env.get("SLURM_GTIDS", "").count(",") + 1
        return Launch(int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]), here)
    if "SLURM_STEP_ID" not in env and (rank := next(filter(None, map(env.get, _RANKS_WITHOUT_SIZE)), None)):
        return Launch(int(rank), _stated_tasks(), int(env.get("PALS_LOCAL_SIZE") or 1))
    return Launch()


def _stated_tasks() -> int | None:
    text = os.environ.get("DLMDIST_TASKS")
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"DLMDIST_TASKS must be a positive whole number, not {text!r}")
    return int(text) if text else None


def in_slurm_step() -> bool:
    """True under srun, but not in a batch script or an interactive shell, where no other task runs this command."""
    env = os.environ
    if "SLURM_STEP_NUM_TASKS" not in env or not 0 <= int(env.get("SLURM_STEP_ID", -1)) < _FIRST_SPECIAL_STEP:
        return False
    if "SLURM_PTY_PORT" in env and any(map(os.isatty, range(3))) and os.getpgrp() != os.getsid(0):  # a shell's job
        return False
    # A job submitted from within a step inherits that step's variables, so ask the daemon that started this process.
    daemon = next((line for line in _ancestors() if line.startswith("slurmstepd:")), "")
    return ".batch]" not in daemon


def launch_name() -> str:
    """Text that is the same in all tasks of this launch, and differs between launches."""
    env = os.environ
    if "OMPI_COMM_WORLD_SIZE" in env:  # over ssh, the batch system's variables reach only the first node
        return " ".join(env.get(name, "") for name in _OPEN_MPI_NAMES)
    names = [env.get(name, "") for name in _OTHER_NAMES]
    if "MPI_LOCALNRANKS" in env:  # MPICH names no job, but its proxy on each node is told where mpiexec listens
        names += re.findall(r"--control-port (\S+)", "\n".join(_ancestors()))[:1]
    else:
        names.append(env.get("SLURM_STEP_ID", ""))
    return " ".join(names)


@cache
def _ancestors() -> list[str]:
    """The command lines of the processes above this one, nearest first."""
    lines = []
    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            lines.append(" ".join(parent.cmdline()))
    return lines
