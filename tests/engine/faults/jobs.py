"""One job for each search, large enough to have several tiles and many rounds."""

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

ROWS = 5000
SEARCHING = ("refining", "growing lists")
SETTINGS = {
    "refine": {"max_rules": 4, "candidates": 200, "scale": "none"},
    "greedy": {"max_rules": 8, "candidates": 200, "scale": "none", "search": "greedy", "penalty": 4.0},
}


def frame(rows=ROWS):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    table["label"] = ((table.a * table.b + table.c > 0) ^ (random.random(rows) < 0.03)).astype(int)
    return table


@dataclass
class Job:
    data: Path
    settings: dict

    @cached_property
    def expected(self):
        """The model of an undisturbed run on one thread, with no work folder."""
        model = self.fit(runner=Runner(1, local=True))
        assert len(model.rules) > 2
        return model

    def fit(self, workdir=None, progress=silent, *, data=None, runner=None, **changes):
        dataset = Dataset(open_table(self.data if data is None else data, "label"), runner or Runner())
        return train(dataset, validated(ListSettings, self.settings | changes), workdir=workdir, progress=progress)

    def arguments(self, *more):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]
        return ["train", self.data, "--label=label", "-o", "model.json", *flags, *more]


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
    return sorted(Path(workdir).glob("*/*.checkpoint"))


def forget_checkpoints(workdir):
    for path in checkpoints(workdir):
        path.unlink()
