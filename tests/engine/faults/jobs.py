"""A job for each search and one with a long table, each large enough to have several chunks and many rounds."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dlmdist.data.opening import open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner, silent
from dlmdist.search.training import train
from dlmdist.settings.lists import ListSettings
from dlmdist.settings.validation import validated

COMMAND = [sys.executable, Path(__file__).with_name("command.py")]
SEARCHING = ("refining", "growing lists", "refining on all rows")
JOBS = {
    "refine": {"settings": {"max_rules": 4, "max_tests": 2, "candidates": 256, "scale": "none"}},
    "greedy": {"settings": {"max_rules": 8, "candidates": 200, "scale": "none", "search": "greedy", "penalty": 4.0}},
    "long": {"settings": {"max_rules": 4, "max_tests": 2, "kinds": "threshold"}, "rows": 25_000, "columns": 30},
}


@dataclass
class Job:
    name: str
    data: Path
    settings: dict
    rows: int = 5000
    columns: int = 4

    @property
    def is_long(self):
        """Whether it goes on from its sample to all rows. That stage is then the one that meets the faults."""
        return self.name == "long"

    def frame(self):
        random = np.random.default_rng(0)
        table = pd.DataFrame(random.normal(size=(self.rows, self.columns))).add_prefix("x")
        return table.assign(label=((table.x0 * table.x1 + table.x2 > 0) ^ (random.random(self.rows) < 0.03)) * 1)

    def write_parts(self):
        table, height = self.frame(), 2 * self.rows // 5
        for part, start in enumerate(range(0, self.rows, height)):
            table[start : start + height].to_parquet(self.data / f"{part}.parquet", index=False)

    @cached_property
    def expected(self):
        """The model of an undisturbed run on one thread, with no work folder."""
        model = self.fit(runner=Runner(1, local=True))
        assert len(model.rules) > 2
        return model

    def fit(self, workdir=None, progress=silent, *, data=None, runner=None, **changes):
        def report(stage, *steps):
            if not (self.is_long and stage == "refining"):
                progress(stage, *steps)

        dataset = Dataset(open_table(self.data if data is None else data, "label"), runner or Runner())
        return train(dataset, validated(ListSettings, self.settings | changes), workdir=workdir, progress=report)

    def command(self, *more):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]
        return [*COMMAND, "train", self.data, "--label=label", "-o", "model.json", *flags, *more]


class AtRound:
    """A progress callback that acts after some rounds of the search, and keeps the progress before each round."""

    def __init__(self, actions=()):
        self.actions, self.rounds = dict(actions), []

    def __call__(self, stage, done, total):
        if stage in SEARCHING and done not in self.rounds:
            self.rounds.append(done)
            self.actions.pop(len(self.rounds) - 1, lambda: None)()


def interrupt():
    raise KeyboardInterrupt


def chunks(workdir):
    return sorted(Path(workdir).glob("*/*.zarr/c.*[0-9]"))


def checkpoints(workdir):
    return sorted(Path(workdir).glob("*/*.checkpoint"), key=lambda path: path.stat().st_mtime_ns)


def forget_checkpoints(workdir):
    for path in checkpoints(workdir):
        path.unlink()
