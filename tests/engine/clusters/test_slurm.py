"""Against a real Slurm that poses as two nodes."""

import json
import shlex
import shutil
import sys

import pytest
from engine.clusters.harness import (
    FIT,
    PROBE,
    ROOT,
    TIMEOUT,
    Place,
    alive,
    batch_system,
    family,
    first_report,
    inside,
    require,
    saved,
    wait_until,
)

AWKWARD = """it's "a" $HOME `id` \\n #1 %j; &"""
ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    require("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter", root=True)
    with batch_system("one-node-slurm.sh", "SLURM_CONF", tmp_path_factory.mktemp("slurm"), NODES="2") as running:
        yield running


@pytest.fixture
def slurm(daemons, tmp_path):
    pid, settings = daemons
    return Place(tmp_path, *inside(pid), SLURM_CONF=settings, TMPDIR=str(tmp_path))


def show(slurm, job):
    return slurm.run("scontrol", "show", "job", job).stdout


def outcome(slurm, job):
    return wait_until(lambda: next((state for state in ENDED if f"JobState={state}" in show(slurm, job)), None))


def logs(slurm):
    return "".join(path.read_text() for path in slurm.folder.glob("*.out"))


def coordinator(daemons):
    tasks = (process for process in filter(alive, family(daemons[0])) if PROBE[1] in process.cmdline())
    return next(task for task in tasks if task.environ()["SLURM_PROCID"] == "0")


def test_tasks_form_a_cluster_within_their_limits_and_a_failure_shows(slurm):
    result = slurm.run("srun", "--nodes=2", "--ntasks=3", "--mem-per-cpu=700M", *PROBE, "fail", status=2)
    report = json.loads(result.stdout)
    assert (report["workers"], report["threads"], report["memory"], report["relayed"]) == (3, 3, 400 * 2**20, 3)
    assert all(line.startswith("srun:") for line in result.stderr.splitlines())
    assert slurm.leftovers() == []


@pytest.mark.parametrize("way", ["one task", "batch script", "batch script from a step", "terminal"])
def test_a_lone_process_just_uses_its_cores(slurm, way):
    probe = shlex.join([*PROBE, "finish"]) + " >report"
    batch = f"sbatch --ntasks=2 --nodes=1 --mem=900M --wrap {shlex.quote(probe)}"
    typed = shlex.quote(f"if [ -t 0 ]; then {probe}; fi; true")
    command = {
        "one task": f"srun --ntasks=1 --mem=900M {probe}",
        "batch script": batch,
        "batch script from a step": "srun --ntasks=2 sh -c " + shlex.quote(f"[ $SLURM_PROCID = 0 ] || {batch}"),
        "terminal": "script -qec " + shlex.quote(f"srun --pty --nodes=1 --ntasks=2 --mem=900M bash -mc {typed}"),
    }[way]
    slurm.run("sh", "-c", f"touch report; {command}")
    report = json.loads(wait_until((slurm.folder / "report").read_text))
    assert (report["scheduler"], report["memory"]) == (None, 900 * 2**20)
    assert report["threads"] <= (1 if way == "one task" else 2)


def test_the_other_tasks_fail_when_the_coordinator_is_killed(slurm, daemons):
    with slurm.start("srun", "--ntasks=2", *PROBE, "stay") as process:
        first_report(process)
        coordinator(daemons).kill()
        _, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode != 0
    assert "could not reach the scheduler" in errors
    assert slurm.leftovers() == []


def test_submit_keeps_awkward_names_as_text(slurm, data, expected):
    slurm.folder = slurm.folder / AWKWARD.replace("\\n", "")
    shutil.copytree(data, slurm.folder / "my $data")
    resources = ("--nodes", 2, "--cores", 1, "--memory", "2GB", "--walltime", "10m", "--queue", "main")
    train = ("train", "my $data", *FIT, "-o", f"{AWKWARD}.json")
    answer = slurm.run("dlmdist", "submit", "slurm", *resources, "--name", AWKWARD, "--log", "$1 log.out", "--", *train)
    job = answer.stdout.split()[-1]
    assert outcome(slurm, job) == "COMPLETED", logs(slurm)
    for fact in (f"JobName={AWKWARD}\n", "NumNodes=2", "TimeLimit=00:10:00", "MinMemoryNode=2G"):
        assert fact in show(slurm, job)
    assert saved(slurm.folder / f"{AWKWARD}.json") == expected
    assert (slurm.folder / "$1 log.out").read_text()


@pytest.mark.parametrize(
    ("parent", "options", "memory"),
    [
        ("--mem-per-cpu=500M", ["--nodes=2", "--memory=3GB"], 3072),
        ("--mem=700M", ["--directive=--mem-per-cpu=1G"], 2048),
    ],
)
def test_a_job_submitted_from_a_job_has_its_own_limits(slurm, data, parent, options, memory):
    code = "from dlmdist.engine.clusters import limits; print(limits.memory() >> 20)"
    train = ("train", data, *FIT, "-o", "model.json")
    setup = shlex.join(["srun", sys.executable, "-c", code]) + " >limits; exit"
    submit = ("dlmdist", "submit", "slurm", "--cores=2", *options, "--setup", setup, "--", *train)
    job = slurm.run("srun", "--ntasks=1", parent, *submit).stdout.split()[-1]
    assert outcome(slurm, job) == "COMPLETED", logs(slurm)
    assert set((slurm.folder / "limits").read_text().split()) == {str(memory)}


def test_the_jobqueue_example_scales_up_from_no_workers(slurm, data):
    slurm.run(sys.executable, ROOT / "examples/jobqueue.py", data, "label", "model.json", "lo")
    assert saved(slurm.folder / "model.json")["certificate"]["risk"] < 0.3
    assert wait_until(lambda: not slurm.run("squeue", "--noheader").stdout)


def test_a_job_that_slurm_refuses(slurm, data):
    train = ("train", data, *FIT, "-o", "model.json")
    result = slurm.run("dlmdist", "submit", "slurm", "--queue", "nowhere", "--", *train, status=1)
    assert "nowhere" in result.stderr


def run_script(slurm, name, *arguments, options=()):
    return slurm.run("sbatch", "--parsable", *options, ROOT / "cluster" / name, *arguments).stdout.strip()


@pytest.mark.parametrize("name", ["one-job.sh", "many-nodes.sh"])
def test_scripts_to_copy(slurm, name, data, expected):
    job = run_script(slurm, name, data, *FIT, "-o", "model.json")
    assert outcome(slurm, job) == "COMPLETED", logs(slurm)
    assert saved(slurm.folder / "model.json") == expected


def test_the_array_sweep_divides_delta(slurm, data):
    run_script(slurm, "array-sweep.sh", data, *FIT, options=["--wait"])
    deltas = [saved(path)["certificate"]["delta"] for path in slurm.folder.glob("model-*.json")]
    assert deltas == [0.05 / 3] * 3


def test_a_job_requeues_itself_at_the_walltime_signal(slurm, data, expected):
    # The first run gets a step that never ends, so that it is still at work when the signal comes.
    gate = slurm.folder / "gate.sh"
    gate.write_text('[ -n "${SLURM_RESTART_COUNT:-}" ] || srun() { touch waiting; command srun sleep 600; }\n')
    slurm.variables["BASH_ENV"] = str(gate)
    job = run_script(slurm, "requeue.sh", data, *FIT, "-o", "model.json")
    wait_until((slurm.folder / "waiting").exists)
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    wait_until(lambda: "Restarts=1" in show(slurm, job))
    assert outcome(slurm, job) == "COMPLETED", logs(slurm)
    assert saved(slurm.folder / "model.json") == expected
    assert list((slurm.folder / f"work-{job}").iterdir())
