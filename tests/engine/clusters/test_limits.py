"""A task's share of cores and memory, on a pretended node of 64 cores and 256 GiB."""

import os
import resource
from types import SimpleNamespace

import psutil
import pytest

from dlmdist.engine.clusters import ClusterError, connect, limits
from dlmdist.engine.clusters.launch import Launch, current_launch, launch_name
from dlmdist.engine.runner import Runner

GIB = 2**30
STEP = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "5", "SLURM_GTIDS": "4,5,6,7"}
MPICH = {"PMI_RANK": "1", "PMI_SIZE": "4", "MPI_LOCALNRANKS": "2"}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "6", "OMPI_COMM_WORLD_LOCAL_SIZE": "3"}
PALS = {"PALS_RANKID": "5", "PALS_LOCAL_SIZE": "4", "PMIX_RANK": "5"}


@pytest.fixture(autouse=True)
def node(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * GIB))
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP", tmp_path / "membership")


@pytest.mark.parametrize(
    ("variables", "cores", "gibibytes"),
    [
        ({}, 48, 256),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2", "SLURM_MEM_PER_CPU": "1024"}, 8, 8),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_NODE": "0"}, 8, 256),
        ({**STEP, "SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_NODE": "32768"}, 4, 8),
        ({**STEP, "SLURM_CPUS_ON_NODE": "16", "SLURM_CPUS_PER_TASK": "3"}, 3, 64),
        (MPICH, 32, 128),
        ({**MPICH, "NCPUS": "6"}, 6, 128),
        ({**MPICH, "NCPUS": "64"}, 32, 128),
        (PALS, 16, 64),
        ({"NSLOTS": "5"}, 5, 256),
        ({"DLMDIST_CORES": "7", "DLMDIST_MEMORY_MB": "2048"}, 7, 2),
    ],
)
def test_batch_systems_limit_the_share(variables, cores, gibibytes):
    os.environ.update(variables)
    assert (limits.cores(), limits.memory()) == (cores, gibibytes * GIB)


@pytest.mark.parametrize(
    "files",
    [
        {
            "membership": "0::/job/step/task",
            "job/memory.max": 3 * GIB,
            "job/step/task/memory.max": "max",
            "job/step/cpu.max": "250000 100000",
            "job/step/task/cpu.max": "max 100000",
        },
        {
            "membership": "4:memory:/job/step\n3:cpu,cpuacct:/job\n2:cpuset:/\n0::/",
            "memory/job/memory.limit_in_bytes": 3 * GIB,
            "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
            "cpu,cpuacct/job/cpu.cfs_quota_us": 250000,
            "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_cgroup_above_the_task_limits_it(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (limits.cores(), limits.memory()) == (3, 3 * GIB)


@pytest.mark.parametrize(("variables", "gibibytes"), [({}, 4), (MPICH, 2)])
def test_pbs_states_a_nodes_memory_as_a_resource_limit(variables, gibibytes, monkeypatch):
    os.environ.update(variables, PBS_JOBID="7.head")
    monkeypatch.setattr(resource, "getrlimit", {resource.RLIMIT_RSS: (4 * GIB, 4 * GIB)}.get)
    assert limits.memory() == gibibytes * GIB


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({"NSLOTS": "5"}, 5),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "99"}, 48),
        ({"OMP_NUM_THREADS": ""}, 48),
        ({"OMP_NUM_THREADS": "1", "DLMDIST_CORES": "7"}, 7),
    ],
)
def test_a_fit_outside_connect_obeys_the_limits(variables, threads):
    os.environ.update(variables)
    assert Runner().threads == threads


def test_a_launcher_that_hides_the_number_of_tasks_gives_an_error_at_once():
    os.environ.update(PALS)
    with pytest.raises(ClusterError, match="set DLMDIST_TASKS"), connect():
        pass
    with connect(workers=0) as client:
        assert client is None


def test_open_mpi_tasks_agree_on_the_launch_without_the_batch_systems_variables():
    os.environ.update(OPEN_MPI, PMIX_NAMESPACE="1")
    over_ssh = launch_name()
    os.environ["PBS_JOBID"] = "7.head"
    assert launch_name() == over_ssh
    os.environ["PMIX_NAMESPACE"] = "2"
    assert launch_name() != over_ssh


@pytest.mark.parametrize("text", ["many", "0", "-2", "nan", "inf"])
def test_a_bad_setting_is_named(text):
    os.environ["DLMDIST_CORES"] = text
    with pytest.raises(ValueError, match="DLMDIST_CORES must be a positive number"):
        limits.cores()


@pytest.mark.parametrize(
    ("variables", "launch"),
    [
        (STEP, Launch(5, 8, 4)),
        ({**STEP, "PMI_RANK": "5", "PMI_SIZE": "8"}, Launch(5, 8, 4)),
        ({**STEP, **MPICH}, Launch(1, 4, 2)),
        ({**STEP, **OPEN_MPI}, Launch(2, 6, 3)),
        (PALS, Launch(5, None, 4)),
        ({**PALS, "DLMDIST_TASKS": "8"}, Launch(5, 8, 4)),
        ({**PALS, "PMI_RANK": "5", "PMI_SIZE": "8"}, Launch(5, 8, 4)),
        ({**STEP, **PALS}, Launch(5, 8, 4)),
        ({**STEP, "SLURM_STEP_ID": "4294967290"}, Launch()),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_ARRAY_TASK_ID": "3"}, Launch()),
    ],
)
def test_a_task_finds_its_place_in_a_launch(variables, launch):
    os.environ.update(variables)
    assert current_launch() == launch
