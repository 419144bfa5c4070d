"""The job scripts of all four batch systems: their directives, and what their bodies run."""

import json
import os
import sys

import pytest
from typer.testing import CliRunner

from dlmdist.cli import submit
from dlmdist.cli.main import app
from dlmdist.engine.clusters import batch
from dlmdist.storage.model_file import write_model

TRAIN = ["train", "data.csv", "--label", "label", "-o", "model.json"]
AWKWARD = ["a b", "it's", 'say "x"', "$HOME", "$(touch hacked)", "`touch hacked`", "a;b&c|d", "*", "\\", "#1", "größe"]
RESOURCES = ["--nodes=2", "--cores=8", "--memory=16GB", "--walltime=1d2h30m", "--queue=long", "--account=lab-7"]
DIRECTIVES = {
    "slurm": """--job-name="my $job"|--partition="long"|--account="lab-7"|--nodes=2|--ntasks-per-node=1|\
--cpus-per-task=8|--mem=16384M|--time=26:30:00""",
    "pbs": """-N my__job|-q long|-A lab-7|-l select=2:ncpus=8:mpiprocs=8:mem=16384mb|-S /bin/bash|-j oe|-V|\
-l walltime=26:30:00""",
    "lsf": """-J my__job|-q long|-P lab-7|-n 16|-R "span[ptile=8] rusage[mem=16384MB/host]"|-o lsf-%J.out|-W 1590""",
    "sge": "-N my__job|-q long|-P lab-7|-S /bin/bash|-cwd|-j y|-V|-pe mpi 16|-l mem_free=16384M|-l h_rt=26:30:00",
}


def script(system, *options, command=TRAIN):
    result = CliRunner().invoke(
        app, ["submit", system, "--dry-run", "--no-check", *options, "--", *command], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(("system", "prefix"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("lsf", "#BSUB"), ("sge", "#$")])
def test_directives(system, prefix, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no qconf, so Grid Engine is taken to be as shipped
    head, body = script(system, *RESOURCES, "--name=my $job", "--directive=-x y").split("\n\n")
    assert head.splitlines()[1:] == [f"{prefix} {line}" for line in (*DIRECTIVES[system].split("|"), "-x y")]
    launcher = "srun --cpus-per-task=8" if system == "slurm" else "mpiexec -n 16 env"
    assert body.splitlines()[-1].startswith(f"exec {launcher} ")


@pytest.mark.parametrize("system", DIRECTIVES)
def test_text_stays_text_and_the_status_is_kept(system, here, monkeypatch):
    folder = here.folder / " ".join(AWKWARD)
    folder.mkdir()
    monkeypatch.chdir(folder)
    echo = "import json, os, sys; print(json.dumps([os.getcwd(), os.environ['READY'], sys.argv[1:]])); sys.exit(7)"
    monkeypatch.setattr(submit, "_program", lambda: program(folder / "echo", f"#!{sys.executable}\n{echo}"))
    command = ["train", *AWKWARD, "--label", "$1", "-o", "~/x y.json"]
    text = script(system, "--name", folder.name, "--log", "$0 > log", "--setup", "export READY=yes", command=command)
    here.run(program(here.folder / "job.sh", text), status=7)
    assert json.loads((folder / "$0 > log").read_text()) == [str(folder), "yes", command]
    assert not list(here.folder.rglob("hacked"))


@pytest.mark.parametrize(("system", "name"), [("pbs", "qsub"), ("lsf", "bsub"), ("sge", "qsub")])
def test_the_script_goes_to_the_systems_own_command(system, name, here, monkeypatch):
    monkeypatch.chdir(here.folder)
    program(here.folder / name, "#!/bin/sh\n/bin/cat >received")
    monkeypatch.setenv("PATH", str(here.folder))
    assert CliRunner().invoke(app, ["submit", system, "--no-check", "--", *TRAIN]).exit_code == 0
    assert (here.folder / "received").read_text() == script(system)
    (here.folder / name).unlink()
    with pytest.raises(batch.ClusterError, match=f"{name} was not found"):
        batch.send(system, "")


@pytest.mark.parametrize(
    ("options", "command", "cause"),
    [
        (["--name", "a\n#$ -q other"], TRAIN, "line break"),
        ([], [*TRAIN, "b\n#$ -q other"], "line break"),
        (["--queue", "a -l x"], TRAIN, "may misread"),
        (["--memory", "16"], TRAIN, "with a unit"),
        (["--walltime", "1:30"], TRAIN, "HH:MM:SS"),
        (["--walltime", "0m"], TRAIN, "HH:MM:SS"),
        ([], ["dlmdist", *TRAIN], "such as train"),
        ([], ["train", "-", *TRAIN[2:]], "no standard input"),
        (["--nodes=2"], ["show", "model.json"], "whole on each node"),
    ],
)
def test_bad_jobs_are_refused(options, command, cause):
    with pytest.raises(ValueError, match=cause):
        script("sge", *options, command=command)


def test_a_slip_in_the_command_shows_before_the_job_is_queued(here):
    result = here.run("dlmdist", "submit", "pbs", "--dry-run", "--", *TRAIN, "--max-rulez", 3, status=2)
    assert "--max-rulez" in result.stderr
    assert result.stdout == ""


class TestBeforeTheQueue:
    @pytest.fixture(autouse=True)
    def sbatch(self, cli, tmp_path, monkeypatch):
        program(tmp_path / "sbatch", "#!/bin/sh\n/usr/bin/env >submitted")
        monkeypatch.setenv("PATH", str(tmp_path))
        (tmp_path / "data.csv").write_text("x,label\n" + "0.5,no\n1.5,yes\n" * 20)

    @pytest.mark.parametrize(
        ("words", "cause"),
        [
            (["--", "train", "absent.csv", *TRAIN[2:]], "absent.csv"),
            (["--", *TRAIN, "--label", "lable"], "lable"),
            (["--", "online", *TRAIN[1:], "--label", "lable"], "lable"),
            (["--", *TRAIN, "--ignore", "z"], "z"),
            (["--", *TRAIN, "-o", "absent/model.json"], "absent/model.json"),
            (["--", *TRAIN, "--delta", "7"], "delta"),
            (["--", *TRAIN, "--metric", "euclid"], "metric"),
            (["--", *TRAIN, "--penalty", "high"], "penalty"),
            (["--", *TRAIN, "--kinds", "tree"], "tree"),
            (["--", *TRAIN, "--max-tests", "2", "--search", "greedy"], "more than one test"),
            (["--", *TRAIN, "--workdir", "data.csv/work"], "data.csv is not a folder"),
            (["--", *TRAIN, "--workers", "2", "--scheduler-file", "s.json"], "only one of"),
            (["--", "predict", "absent.json", "data.csv"], "absent.json"),
            (["--log", "absent/log", "--", *TRAIN], "absent/log"),
        ],
    )
    def test_a_job_that_would_fail_is_not_submitted(self, cli, tmp_path, words, cause):
        assert cli("submit", "slurm", *words).refused(cause)
        assert not (tmp_path / "submitted").exists()
        trial = cli("submit", "slurm", "--dry-run", *words)
        assert (trial.status, trial.out[:11], cause in trial.err) == (0, "#!/bin/bash", True)
        assert cli("submit", "slurm", "--no-check", *words).status == 0
        assert (tmp_path / "submitted").exists()

    def test_the_checks_do_none_of_the_work(self, cli, tmp_path, saved):
        before = set(os.listdir())
        for command in (
            [*TRAIN, "-o", "new.json", "--workdir", "work", "--workers", 10**6],
            ["online", *TRAIN[1:], "-o", "new.json", "--scheduler-file", "later.json"],
            ["predict", saved, "rows.csv"],
            ["predict", saved, "rows.csv", "-o", "new.csv"],
            ["evaluate", saved, "rows.csv"],
            ["verify", saved, "rows.csv"],
            ["report", saved, "rows.csv", "-o", "new.html"],
            ["report", saved, "-o", "new.html"],
        ):
            result = cli("submit", "slurm", "--", *command)
            assert (result.status, result.out, set(os.listdir()) - before) == (0, "", {"submitted"}), result.err

    def test_the_new_job_inherits_the_users_variables_and_not_its_parents(self, cli, tmp_path, monkeypatch):
        kept, dropped = (
            {"SLURM_CONF", "DLMDIST_WAIT"},
            {"SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SLURM_NTASKS", "PMI_RANK"},
        )
        for name in kept | dropped:
            monkeypatch.setenv(name, "1")
        assert cli("submit", "slurm", "--", *TRAIN).status == 0
        passed = {line.partition("=")[0] for line in (tmp_path / "submitted").read_text().splitlines()}
        assert passed & (kept | dropped) == kept


def test_results_keep_their_letters_in_an_ascii_locale(here, make_list):
    write_model(make_list(classes=("nein", "größer")), here.folder / "model.json")
    assert (
        "größer"
        in here.run("dlmdist", "show", "model.json", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0").stdout
    )


def test_sizes_and_times():
    assert [batch.parse_memory(text) for text in ("500M", "1.5gb", "2 GiB", "1T")] == [500, 1536, 2048, 2**20]
    assert [batch.parse_walltime(text) for text in ("0:00:30", "2-01:00:00", "90m", "2H")] == [30, 176400, 5400, 7200]
