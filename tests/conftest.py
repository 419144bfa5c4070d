from dataclasses import dataclass
from pathlib import Path

import pytest
from engine.clusters.harness import Place
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_breast_cancer

from dlmdist.data.schema import Schema
from dlmdist.rules.decision_list import Certificate, DecisionList, Distance, NamedRow, Rule, Training, Trial
from dlmdist.rules.kinds import Ball, Halfspace, Hole, Threshold
from dlmdist.storage.model_file import write_model

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout. Tests that ask for it are skipped where it is absent."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the public data sets are not here")
    return folder


@pytest.fixture
def here(tmp_path):
    """An empty folder that also takes the temporary files, so that a test sees what is left."""
    return Place(tmp_path, TMPDIR=str(tmp_path))


@pytest.fixture
def client():
    """Two one-thread worker processes on loopback, as the active client."""
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as active:
        yield active


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def refused(self, cause, status=2):
        """Whether it ended with this status and one line that names the cause."""
        return (self.status, self.out, self.err.count("\n")) == (status, "", 1) and cause in self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    from dlmdist.cli.main import run

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dlmdist.report.progress._CompileNotice.said", True)  # the same output with a cold cache

    def command(*arguments):
        return Outcome(run([str(argument) for argument in arguments]), *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def tumours():
    bundle = load_breast_cancer(as_frame=True)
    return bundle.data.iloc[:, 20:].assign(diagnosis=bundle.target_names[bundle.target])


@pytest.fixture(scope="session")
def make_list():
    """A list with every kind of rule, on columns a, b and a text column. Its texts can be swapped for hostile ones."""

    def make(classes=("no", "yes"), names=("a", "b", "colour"), category="red", row_name=None):
        no, yes = classes
        rules = (
            Rule((Threshold(column=0, below=False, threshold=0.1 + 8.2),), yes, 9, 1, (1, 9)),
            Rule((Threshold(column=2, below=True, category=category, border=7),), no, 5, 0, (5, 0)),
            Rule((Ball(anchors=(3,), threshold=2.0),), yes, 4, 6, (6, 4)),
            Rule((Halfspace(anchors=(7, 3), threshold=-20.5),), no, 3, 3, (3, 3)),
            Rule((Hole(anchors=(3,), threshold=40.0),), no, 0, 0, (0, 0)),
        )
        return DecisionList(
            Schema(3, names, (2,), "truth", row_name and "name"),
            classes,
            "object" if isinstance(no, str) else type(no).__name__,
            rules,
            yes,
            (2, 17),
            Distance("euclidean", {}, (1.0, 0.5, 1.0)),
            (NamedRow(3, row_name, yes, (1.0, 2.0, "blue")), NamedRow(7, None, no, (-4.0, 2.25, category))),
            Certificate(0.123401, 0.05, 48, 12, 20.0, ((no, 0.5), (yes, 0.25)), None),
            (1, 2, 3),
            (Trial(0, 17, 0.6), Trial(5, 12, 0.123401)),
            Training(50, "", 0, {"penalty": [float("inf"), {no: 2}]}, (3.0, 3.0, 0.0)),
        )

    return make


@pytest.fixture
def saved(make_list, tmp_path):
    """model.json, and rows.csv with one row for each rule and for the default, in that order."""
    write_model(make_list(), tmp_path / "model.json")
    rows = ["9,0,blue,yes", "0,0,red,no", "1,3,blue,no", "-5,1,green,no", "1,20,blue,no", "3,2,blue,yes"]
    (tmp_path / "rows.csv").write_text("\n".join(["a,b,colour,truth", *rows, ""]))
    return tmp_path / "model.json"
