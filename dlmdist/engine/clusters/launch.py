"""Whether this process is one of several tasks that srun or mpiexec started together."""

import os
from contextlib import suppress
from dataclasses import dataclass

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm's numbers for the batch script and for salloc's shell
_MPI_JOB_NAMES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID", "I_MPI_HYDRA_UUID")
_BATCH_JOB_NAMES = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID", "JOB_ID")


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    tasks: int = 1
    tasks_here: int = 1
    """The tasks on this node."""


def current_launch() -> Launch:
    env = os.environ
    # MPI comes first: inside a Slurm job, mpiexec starts its own helpers with srun, and its tasks inherit their numbers.
    if "OMPI_COMM_WORLD_SIZE" in env:
        return Launch(*(int(env[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE", "LOCAL_SIZE")))
    if "PMI_RANK" in env and "PMI_SIZE" in env:
        here = env.get("MPI_LOCALNRANKS") or env.get("PMI_LOCAL_SIZE") or _slurm_tasks_here()
        return Launch(int(env["PMI_RANK"]), int(env["PMI_SIZE"]), int(here))
    if in_slurm_step():
        return Launch(int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]), _slurm_tasks_here())
    return Launch()


def in_slurm_step() -> bool:
    """True under srun, but not in a batch script or an interactive shell, where no other task runs this command."""
    env = os.environ
    interactive = "SLURM_PTY_PORT" in env and any(map(os.isatty, range(3)))
    numbered = 0 <= int(env.get("SLURM_STEP_ID", -1)) < _FIRST_SPECIAL_STEP
    return numbered and "SLURM_STEP_NUM_TASKS" in env and not interactive


def _slurm_tasks_here() -> int:
    return os.environ.get("SLURM_GTIDS", "").count(",") + 1


def launch_name() -> str:
    """Text that is the same in all tasks of this launch, and differs between launches."""
    env = os.environ
    step = [env[name] for name in _MPI_JOB_NAMES if name in env] or _mpiexec_address() or [env.get("SLURM_STEP_ID", "")]
    return " ".join([*step, *(env.get(name, "") for name in _BATCH_JOB_NAMES)])


def _mpiexec_address() -> list[str]:
    """MPICH names no job in the environment, but its helper on each node is told where mpiexec listens."""
    import psutil

    for parent in psutil.Process().parents() if "MPI_LOCALNRANKS" in os.environ else ():
        with suppress(psutil.Error, ValueError, IndexError):
            words = parent.cmdline()
            return [words[words.index("--control-port") + 1]]
    return []
