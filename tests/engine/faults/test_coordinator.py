"""The coordinator is stopped, and the same command is run again."""

import signal

import pytest
from engine.clusters.harness import TIMEOUT, Place, alive, family, wait_until
from engine.faults.jobs import AtRound, checkpoints, interrupt

from dlmdist.engine import workdir
from dlmdist.storage.model_file import read_model

STATES = {"refine": "SearchState", "greedy": "list", "long": "AllRowsState"}


@pytest.mark.parametrize(
    ("search", "stop", "status", "workers"),
    [
        ("refine", signal.SIGTERM, 143, 0),
        ("refine", signal.SIGKILL, -9, 1),
        ("greedy", signal.SIGTERM, 143, 1),
        ("greedy", signal.SIGKILL, -9, 0),
        ("long", signal.SIGKILL, -9, 1),
    ],
)
def test_the_same_command_resumes(jobs, tmp_path, search, stop, status, workers):
    here, job = Place(tmp_path), jobs[search]
    command = job.command("--workdir=work", f"--workers={workers}")
    with here.start(*command, STALL=STATES[search]) as process:
        assert process.stdout.readline() == "stalled\n", process.stderr.read()
        members = family(process.pid)
        process.send_signal(stop)
        assert process.wait(TIMEOUT) == status
        wait_until(lambda: not any(map(alive, members)))
        assert "Resuming" not in process.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == ["work"]
    assert here.run(*command).stderr.count("Resuming") == 1 + job.is_long
    assert read_model(tmp_path / "model.json").certificate == job.expected.certificate
    assert read_model(tmp_path / "model.json").rules == job.expected.rules


@pytest.fixture
def interrupted(job, tmp_path, monkeypatch):
    monkeypatch.setattr(workdir, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        job.fit(tmp_path, progress := AtRound({3: interrupt}))
    return progress.rounds


def test_a_resumed_search_does_not_repeat_its_rounds(job, interrupted, tmp_path):
    resumed, finished = AtRound(), AtRound()
    assert job.fit(tmp_path, resumed) == job.expected
    assert resumed.rounds[0] == interrupted[-1] > 0
    assert job.fit(tmp_path, finished) == job.expected
    assert finished.rounds == []


def test_a_damaged_checkpoint_is_ignored(job, interrupted, tmp_path):
    path, again = checkpoints(tmp_path)[-1], AtRound()
    content = bytearray(path.read_bytes())
    content[max(map(content.rfind, b"2468"))] ^= 1  # still valid JSON
    path.write_bytes(content)
    assert job.fit(tmp_path, again) == job.expected
    assert again.rounds[:4] == interrupted
