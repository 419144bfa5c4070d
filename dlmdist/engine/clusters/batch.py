"""Job scripts for Slurm, PBS, LSF and SGE. A job asks for all its nodes at once, and its tasks form the cluster."""

import math
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from dlmdist.engine.clusters.waiting import ClusterError

_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_.@/+-]")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_OF_THIS_LAUNCH = re.compile(r"OMPI_COMM_WORLD_.*|PMIX?_(RANK|SIZE)|MPI_LOCAL.*|PALS_(RANKID|LOCAL_.*)|ALPS_APP_PE")
_OF_THIS_SLURM_JOB = re.compile(r"SLURM_(?!(CONF|CONF_SERVER|JWT|CLUSTERS|MPI_TYPE)$).*")
"""Slurm replaces only some of these in a new job, and srun takes the rest for its own options."""
_SGE_MEMORY = ("mem_free", "m_mem_free", "virtual_free", "h_rss", "h_data", "h_vmem")
"""The resources by which sites hand out memory, with those that merely reserve it first."""
_FORWARDED = '"${!DLMDIST_@}" "${!NUMBA_@}" "${!PYTHONPATH@}" "${!LD_LIBRARY_PATH@}"'
"""The names of the variables that every task needs, as bash lists them."""


class System(StrEnum):
    SLURM = "slurm"
    PBS = "pbs"
    LSF = "lsf"
    SGE = "sge"


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    folder: Path
    name: str
    nodes: int
    cores: int
    """On each node, as is the memory."""
    mebibytes: int | None
    seconds: int | None
    queue: str | None
    account: str | None
    log: Path | None
    parallel_environment: str | None
    directives: Sequence[str]
    setup: Sequence[str]
    """Shell code. With `directives`, the only text that enters the script unquoted."""


def script(system: System, job: Job) -> str:
    # LSF and SGE take any line that looks like a directive for one, even inside quotes.
    for text in (*job.command, job.folder, job.name, job.queue, job.account, job.log, *job.directives):
        if _CONTROL.search(str(text)):
            raise ValueError(f"{str(text)!r} has a line break or control character, which a job script cannot hold")
    if job.parallel_environment and system != System.SGE:
        raise ValueError("--parallel-environment is for SGE only")
    prefix, directives, _ = _DIALECTS[system]
    lines = ["#!/bin/bash", *(f"{prefix} {line}" for line in (*directives(job), *job.directives)), ""]
    lines += ["set -e", shlex.join(["cd", str(job.folder)])]
    if job.log:
        lines.append(f"exec >>{shlex.quote(str(job.log))} 2>&1")
    lines += [*_limits(system, job), *job.setup, *_start(system, job)]
    return "\n".join(lines) + "\n"


def send(system: System, text: str) -> None:
    """Hands the script to the batch system, whose answer goes to this process's own output."""
    program = _DIALECTS[system][2]
    if not shutil.which(program):
        raise ClusterError(f"{program} was not found; submit from a login node, or print the script with --dry-run")
    content = text.encode(errors="surrogateescape")
    if status := subprocess.run([program], input=content, env=_job_environment(), check=False).returncode:
        raise ClusterError(f"{program} refused the job, with status {status}")


def _job_environment() -> dict[str, str]:
    """This process's variables, less those that describe the job or the launch that it is part of."""
    stale = [_OF_THIS_LAUNCH, _OF_THIS_SLURM_JOB] if "SLURM_JOB_ID" in os.environ else [_OF_THIS_LAUNCH]
    return {name: value for name, value in os.environ.items() if not any(each.fullmatch(name) for each in stale)}


def parse_memory(text: str) -> int:
    """In mebibytes. As in the batch systems, G means 1024 M."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:I?B)?", text.upper())
    if not found or not float(found[1]):
        raise ValueError(f"--memory takes a size with a unit, such as 16GB or 500MB, not {text!r}")
    return math.ceil(float(found[1]) * 1024 ** "MGT".index(found[2]))


def parse_walltime(text: str) -> int:
    """In seconds. "30" and "1:30" are refused, because the batch systems disagree on what they mean."""
    seconds = 0
    if found := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)|(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?", text.lower()):
        units = (86400, 3600, 60, 1, 86400, 3600, 60)
        seconds = sum(int(count) * unit for count, unit in zip(found.groups("0"), units, strict=True))
    if not seconds:
        raise ValueError(f"--walltime takes [DAYS-]HH:MM:SS, or a time such as 90m, 2h or 1d12h, not {text!r}")
    return seconds


def _limits(system: System, job: Job) -> Iterator[str]:
    """Lines that give each task the job's own limits, whatever the submitting shell had set."""
    if system == System.SLURM:
        yield "unset OMP_NUM_THREADS" + (" SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU" if job.mebibytes else "")
        return
    tasks_on_node = job.cores if job.nodes > 1 else 1
    yield f"export DLMDIST_TASKS={job.nodes * tasks_on_node} DLMDIST_CORES={job.cores // tasks_on_node}"
    if job.mebibytes:
        yield f"export DLMDIST_MEMORY_MB={math.ceil(job.mebibytes / tasks_on_node)}"


def _start(system: System, job: Job) -> list[str]:
    command = shlex.join(job.command)
    if job.nodes == 1:
        return [f"exec {command}"]
    if system == System.SLURM:
        return [f"exec srun --cpus-per-task={job.cores} {command}"]
    # A task for each core is the one layout that every mpiexec makes without options of its own.
    # Open MPI takes only its own variables to other nodes, so ours travel in the command.
    return [
        f'for name in {_FORWARDED}; do forwarded+=("$name=${{!name}}"); done',
        f'exec mpiexec -n {job.nodes * job.cores} env "${{forwarded[@]}}" {command}',
    ]


def _slurm(job: Job) -> Iterator[str]:
    for option, text in (("job-name", job.name), ("partition", job.queue), ("account", job.account)):
        if text:
            yield f'--{option}="' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
    yield from (f"--nodes={job.nodes}", "--ntasks-per-node=1", f"--cpus-per-task={job.cores}")
    if job.mebibytes:
        yield f"--mem={job.mebibytes}M"
    if job.seconds:
        yield f"--time={_clock(job.seconds)}"


def _pbs(job: Job) -> Iterator[str]:
    yield from _labels(job, name="-N", account="-A")
    memory = f":mem={job.mebibytes}mb" if job.mebibytes else ""
    yield from (f"-l select={job.nodes}:ncpus={job.cores}:mpiprocs={job.cores}{memory}", "-S /bin/bash", "-j oe", "-V")
    if job.seconds:
        yield f"-l walltime={_clock(job.seconds)}"


def _lsf(job: Job) -> Iterator[str]:
    yield from _labels(job, name="-J", account="-P")
    memory = f" rusage[mem={job.mebibytes}MB/host]" if job.mebibytes else ""
    yield from (f"-n {job.nodes * job.cores}", f'-R "span[ptile={job.cores}]{memory}"', "-o lsf-%J.out")
    if job.seconds:
        yield f"-W {math.ceil(job.seconds / 60)}"


def _sge(job: Job) -> Iterator[str]:
    yield from _labels(job, name="-N", account="-P")
    yield from ("-S /bin/bash", "-cwd", "-j y", "-V")
    if (slots := job.nodes * job.cores) > 1:
        yield f"-pe {_plain(job.parallel_environment or ('mpi' if job.nodes > 1 else 'smp'))} {slots}"
    if job.mebibytes:
        name, for_each_slot = _sge_memory_resource()
        yield f"-l {name}={math.ceil(job.mebibytes / job.cores) if for_each_slot else job.mebibytes}M"
    if job.seconds:
        yield f"-l h_rt={_clock(job.seconds)}"


def _sge_memory_resource() -> tuple[str, bool]:
    """The resource that reserves memory at this site, and whether a request is multiplied by the slots.

    As Grid Engine is shipped, none does: `mem_free` then only picks a node on which the whole amount is free.
    """
    consumable = {}
    if shutil.which("qconf"):
        listing = subprocess.run(["qconf", "-sc"], capture_output=True, text=True, check=False).stdout
        consumable = {cells[0]: cells[5] for cells in map(str.split, listing.splitlines()) if len(cells) > 5}
    name = next((name for name in _SGE_MEMORY if consumable.get(name, "NO") != "NO"), "mem_free")
    return name, consumable.get(name) == "YES"


def _labels(job: Job, *, name: str, account: str) -> Iterator[str]:
    """PBS, LSF and SGE have no dependable quoting in a directive, so these hold only plain characters."""
    label = re.sub(r"[^A-Za-z0-9_.-]", "_", job.name)
    yield f"{name} {label if label[:1].isalpha() else 'job' + label}"
    yield from (f"{flag} {_plain(text)}" for flag, text in (("-q", job.queue), (account, job.account)) if text)


def _plain(text: str) -> str:
    if _NOT_PLAIN.search(text) or text.startswith("-"):
        raise ValueError(f"{text!r} has characters that this batch system may misread; pass it with --directive")
    return text


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


_DIALECTS = {
    System.SLURM: ("#SBATCH", _slurm, "sbatch"),
    System.PBS: ("#PBS", _pbs, "qsub"),
    System.LSF: ("#BSUB", _lsf, "bsub"),
    System.SGE: ("#$", _sge, "qsub"),
}
