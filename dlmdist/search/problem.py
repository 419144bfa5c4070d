"""What a search is given, and what it hands back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.border_code import Codebook, Draft, Scaling
from dlmdist.data.blocks import Block
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Held, Progress, Runner
from dlmdist.engine.sample import Sample, hold_sample
from dlmdist.engine.workdir import Workdir
from dlmdist.rules.decision_list import Trial
from dlmdist.scores.metric import Metric
from dlmdist.search.options import Options


@dataclass
class Problem:
    dataset: Dataset
    options: Options
    book: Codebook
    classes: np.ndarray
    positions: np.ndarray
    """The table's row behind each place in the draw: the sample, which starts with the pool and the reference rows."""
    workdir: Workdir | None
    progress: Progress

    @property
    def runner(self) -> Runner:
        return self.dataset.runner

    @cached_property
    def sample(self) -> Held:
        """The `Sample`, with the workers."""
        columns = self.positions[: self.book.pool] if self.options.metric == "precomputed" else None
        return hold_sample(self.dataset, self.positions, self.classes, columns)

    @cached_property
    def labels(self) -> np.ndarray:
        """The class of each place in the draw."""
        # A precomputed matrix may be too large for one worker to hold even the sample's part of it.
        precomputed = self.options.metric == "precomputed"
        rows = hold_sample(self.dataset, self.positions, self.classes, np.arange(1)) if precomputed else self.sample
        labels: np.ndarray = self.runner.call(getattr, rows, "labels")
        return labels

    def read_table(self, places: np.ndarray, anchors: np.ndarray) -> Block:
        """The rows at these places. Of a precomputed matrix, only the columns of the `anchors`."""
        columns = self.positions[anchors] if self.options.metric == "precomputed" else None
        block: Block = self.runner.fetch([self.dataset.hold_rows(self.positions[places], columns)])[0]
        return block

    def read(self, places: np.ndarray, anchors: np.ndarray) -> Block:
        """The same, from the sample where that saves a pass over the table."""
        if self.options.metric == "precomputed":
            return self.read_table(places, anchors)
        return self.runner.call(Sample.take, self.sample, places).block

    def metric(self, scales: Any) -> Metric:
        schema = self.dataset.schema
        return Metric(self.options.metric, self.options.metric_params, schema.width, schema.categorical, scales)


class Geometry(NamedTuple):
    """The distance that a search uses, and how the code names it."""

    scaling: Scaling
    metric: Metric


class Shortlist(NamedTuple):
    drafts: list[Draft]
    """In order of preference. If there are several, each is counted on all rows, and the best by `select` is taken."""
    history: list[Trial]


class Needs(NamedTuple):
    """What a search would take, estimated from the data's shape."""

    memory: int
    """Bytes on each worker."""
    disk: int
    lines: list[str]
    """The plan in words, for a dry run."""
