"""Whether a job fits the workers and the disk, judged from the data's shape before any work starts."""

from collections.abc import Callable
from dataclasses import dataclass

from dask.utils import format_bytes

from dlmdist.bounds.code import Codebook
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.resources import Resources, resources
from dlmdist.engine.workdir import Workdir
from dlmdist.model.schema import Schema
from dlmdist.model.settings import KINDS
from dlmdist.search.options import Options
from dlmdist.search.problem import Needs

Estimator = Callable[[Options, Codebook, Schema, Resources, Workdir | None], Needs]


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    options: Options
    book: Codebook
    workdir: Workdir | None
    have: Resources
    needs: Needs

    def describe(self) -> str:
        dataset, options, book, have = self.dataset, self.options, self.book, self.have
        size = "" if dataset.table.nbytes is None else f", about {format_bytes(dataset.table.nbytes)}"
        store = "none" if self.workdir is None else f"about {format_bytes(self.needs.disk)} in {self.workdir.url}"
        return "\n".join(
            [
                f"Table:   {dataset.rows:,} rows, {book.columns:,} columns, {len(dataset.class_counts[0])} classes{size}",
                f"Workers: {have.workers}, with {have.threads} threads in all and {format_bytes(have.memory)} each",
                f"Search:  {'greedy' if options.greedy else 'refine'}, over {', '.join(KINDS[k] for k in book.kinds)}",
                f"Rows:    {book.sample:,} steer the search, {book.pool:,} may be anchors, and all are counted",
                *(f"         {line}" for line in self.needs.lines),
                f"Memory:  about {format_bytes(self.needs.memory)} on each worker",
                f"Disk:    {store}",
            ]
        )


def make_plan(dataset: Dataset, options: Options, book: Codebook, workdir: Workdir | None, estimate: Estimator) -> Plan:
    have = resources(dataset.runner)
    return Plan(dataset, options, book, workdir, have, estimate(options, book, dataset.schema, have, workdir))
