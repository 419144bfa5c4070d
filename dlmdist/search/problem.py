"""What a search is given, and what it hands back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.border_code import Scaling
from dlmdist.certificate.setup import Setup
from dlmdist.data.blocks import Block
from dlmdist.data.digest import DIGEST_MODULUS, digest_rows
from dlmdist.engine.runner import Held, Progress, Runner, silent
from dlmdist.engine.sample import Sample, hold_sample
from dlmdist.engine.workdir import Workdir
from dlmdist.rules.decision_list import Trial
from dlmdist.rules.kinds import AnyTest
from dlmdist.scores.metric import Metric
from dlmdist.search.weighting import RowWeighting, count_classes, stratified_rows


@dataclass
class Problem(Setup):
    """A search reads rows only through `sample` and `weighting`, neither of which has a held-out row."""

    workdir: Workdir | None = None
    progress: Progress = silent
    codes_fit: bool = True
    """Whether the plan leaves the workers room for the codes of all rows."""
    multiplicities: np.ndarray | None = None
    """If the sample favours the rare classes, how many rows each of its rows stands for."""

    @property
    def runner(self) -> Runner:
        return self.dataset.runner

    @property
    def uses_all_rows(self) -> bool:
        """Whether the search goes on from its sample to a larger table."""
        is_refined = self.method == "held-out" and not self.options.greedy and self.options.metric != "precomputed"
        return is_refined and self.book.sample < self.split.readable

    def prepare(self) -> None:
        """Settles what depends on the labels of the rows that the search may read."""
        if self.uses_all_rows:
            positions, self.multiplicities = stratified_rows(self, self.weighting.class_rows)
            self.split = replace(self.split, order=positions)
            pool, reference = (min(rows, len(positions)) for rows in (self.book.pool, self.book.reference))
            self.book = replace(self.book, sample=len(positions), pool=pool, reference=reference)
        self.options = replace(self.options, class_weights=self.weighting.class_weights)

    @cached_property
    def weighting(self) -> RowWeighting:
        if self.uses_all_rows:
            return RowWeighting.of(self.options, *count_classes(self))
        return RowWeighting.on_rows(self.options, self.labels, self._labelled.weights)

    @cached_property
    def sample(self) -> Held:
        """The `Sample`, with the workers."""
        columns = self.positions[: self.book.pool] if self.options.metric == "precomputed" else None
        return hold_sample(self.dataset, self.positions, self.classes, columns)

    def release_sample(self) -> None:
        """Frees its memory. It is read again if it is asked for."""
        vars(self).pop("sample", None)

    @property
    def labels(self) -> np.ndarray:
        """The class of each row of the sample."""
        return self._labelled.labels

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each row of the sample."""
        weights = self.weighting.weights(self.labels, self._labelled.weights)
        return weights if self.multiplicities is None else weights * self.multiplicities

    @cached_property
    def _labelled(self) -> _LabelsAndWeights:
        # A precomputed matrix may be too large for one worker to hold even the sample's part of it.
        precomputed = self.options.metric == "precomputed"
        rows = hold_sample(self.dataset, self.positions, self.classes, np.arange(1)) if precomputed else self.sample
        return self.runner.call(_labels_and_weights, rows)

    def table_digest(self) -> str:
        """A checksum of the whole table, for naming what the work folder keeps of it."""
        return str(sum(self.dataset.map(_digest, self.classes)) % DIGEST_MODULUS)

    def read(self, places: np.ndarray, anchors: np.ndarray) -> Block:
        """Like `read_table`, but from the sample where that saves a pass over the table."""
        if self.options.metric == "precomputed":
            return self.read_table(places, anchors)
        return self.runner.call(Sample.take, self.sample, places).block


def _digest(block: Block, start: int, classes: np.ndarray) -> int:
    labels = block.class_indexes(classes)
    weights = 0 if block.weights is None else digest_rows(block.weights[:, None], labels, start)
    return digest_rows(block.features, labels, start) + weights


class _LabelsAndWeights(NamedTuple):
    labels: np.ndarray
    weights: np.ndarray | None


def _labels_and_weights(sample: Sample) -> _LabelsAndWeights:
    return _LabelsAndWeights(sample.labels, sample.block.weights)


class Geometry(NamedTuple):
    """The distance that a search uses, and how the code names it."""

    scaling: Scaling
    metric: Metric

    @classmethod
    def unscaled(cls, problem: Problem) -> Geometry:
        return cls(Scaling(), problem.metric(None))


class FoundList(NamedTuple):
    """A list from refinement."""

    rules: tuple[tuple[AnyTest, ...], ...]
    outputs: tuple[int, ...]
    """Of each rule and then the default."""
    scaling: Scaling
    class_weights: tuple[float, ...] = ()
    """With `min_recall`, the weights under which it was found."""


class Shortlist(NamedTuple):
    drafts: list[Any]
    """Each is a `FoundList` or, from the greedy search, a `Draft`. They are in order of preference. If there are
    several, each is counted on all rows, and the best by `select` is taken."""
    history: list[Trial]


class Needs(NamedTuple):
    """What a search would take, estimated from the data's shape."""

    memory: int
    """Bytes on each worker."""
    disk: int
    lines: list[str]
    """The plan in words, for a dry run."""
    codes_fit: bool = True
