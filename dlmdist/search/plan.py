"""Whether a job fits the workers and the disk, judged from the data's shape before any work starts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from dlmdist.certificate.border_code import THRESHOLD, Codebook
from dlmdist.data.schema import Schema
from dlmdist.data.source import PART_BYTES
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.resources import Resources, format_bytes, resources
from dlmdist.engine.sample import sample_bytes
from dlmdist.engine.workdir import Workdir
from dlmdist.search.options import Options, codebook, draw_sizes
from dlmdist.search.problem import Needs
from dlmdist.settings.lists import KINDS

Estimator = Callable[[Options, Codebook, Schema, Resources, Workdir | None], Needs]

_PROCESS_BYTES = 250 << 20
"""Python, the libraries and the kernels."""
_CHECKPOINT_BYTES = 1 << 20
_FEWEST_CANDIDATES = 16
_LARGEST_NODE_BYTES = 2 << 40


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    options: Options
    book: Codebook
    workdir: Workdir | None
    have: Resources
    needs: Needs
    memory: int
    """The peak on a worker, all told."""
    keeps_table: bool

    @property
    def fits(self) -> bool:
        return self.memory <= self.have.usable_share * self.have.memory

    def describe(self) -> str:
        dataset, options, book, have = self.dataset, self.options, self.book, self.have
        size = "" if dataset.table.nbytes is None else f", about {format_bytes(dataset.table.nbytes)}"
        classes = len(dataset.class_counts[0])
        passes = "kept in memory" if self.keeps_table else "read again for each pass"
        return "\n".join(
            [
                f"Table:   {dataset.rows:,} rows, {book.columns:,} columns, {classes} classes{size}",
                f"         in {len(dataset.table.parts):,} part{'s' * (len(dataset.table.parts) > 1)}, {passes}",
                f"Workers: {have.workers}, with {have.threads} threads in all and {format_bytes(have.memory)} each",
                f"Search:  {'greedy' if options.greedy else 'refine'}, over {', '.join(KINDS[k] for k in book.kinds)}",
                f"Rows:    {book.sample:,} steer the search, {book.pool:,} may be anchors, and all are counted",
                *(f"         {line}" for line in self.needs.lines),
                f"Memory:  about {format_bytes(self.memory)} on each worker",
                f"Disk:    {self._disk()}",
            ]
        )

    def _disk(self) -> str:
        if self.workdir is None:
            return "none, so an interrupted fit starts again; a workdir keeps checkpoints"
        what = f"about {format_bytes(self.needs.disk)}" if self.needs.disk else "only checkpoints"
        free = f", with room for {format_bytes(int(self.workdir.free_bytes()))}" if self.workdir.local else ""
        return f"{what} in {self.workdir.url}{free}"


def make_plan(dataset: Dataset, options: Options, book: Codebook, workdir: Workdir | None, estimate: Estimator) -> Plan:
    """Raises ValueError, with a setting that would fit, if the job does not."""
    if workdir is not None and workdir.free_bytes() < _CHECKPOINT_BYTES:
        raise ValueError(f"the disk of {workdir.url} is full; give another workdir, or none")
    plan = _estimated(dataset, options, book, workdir, resources(dataset.runner), estimate)
    if plan.fits:
        return plan
    remedies = [f"set candidates={candidates}"] if (candidates := _most_candidates(plan, estimate)) else []
    if plan.memory < _LARGEST_NODE_BYTES or not remedies:
        remedies.append(f"give each worker {_least_memory(plan, estimate):,} MiB")
    raise ValueError(
        f"with {book.pool:,} anchors and {book.sample:,} rows, the search needs about {format_bytes(plan.memory)} of "
        f"memory on each worker, and one has {format_bytes(plan.have.memory)}; {' or '.join(remedies)}"
    )


def _estimated(
    dataset: Dataset, options: Options, book: Codebook, workdir: Workdir | None, have: Resources, estimate: Estimator
) -> Plan:
    table = dataset.table
    whole = sample_bytes(dataset, dataset.rows, book.columns) if table.nbytes is None else table.nbytes
    keeps_table = table.in_memory or whole <= have.room_for_blocks
    always = _PROCESS_BYTES + keeps_table * whole // have.workers
    reading = min(have.threads_each, len(table.parts)) * min(whole // len(table.parts), PART_BYTES)
    if options.metric != "precomputed":
        sample = sample_bytes(dataset, book.sample, book.columns)
    else:  # the greedy search reads such a matrix in tiles
        sample = 0 if options.greedy else sample_bytes(dataset, book.sample, book.pool)
    has_products = options.metric != "precomputed" and book.kinds != (THRESHOLD,)
    searched = sample + has_products * 4 * min(sample, book.sample * book.columns)  # a float32 copy, if it is dense
    left = max(1, int(have.usable_share * have.memory) - always - searched)
    needs = estimate(options, book, dataset.schema, replace(have, memory=left, reserved=have.memory - left), workdir)
    drawing = 3 * sample + reading  # the pieces, joined, and in the order of the draw
    return Plan(
        dataset, options, book, workdir, have, needs, always + max(drawing, searched + needs.memory), keeps_table
    )


def _most_candidates(plan: Plan, estimate: Estimator) -> int | None:
    dataset = plan.dataset

    def fits(candidates: int) -> bool:
        options = replace(plan.options, candidates=candidates)
        book = codebook(
            options, dataset.schema, plan.book.classes, draw_sizes(options, dataset.rows, plan.book.columns)
        )
        with suppress(ValueError):  # the search's own reasons
            return _estimated(dataset, options, book, plan.workdir, plan.have, estimate).fits
        return False

    return next(filter(fits, reversed(_round_numbers(_FEWEST_CANDIDATES, plan.book.pool))), None)


def _least_memory(plan: Plan, estimate: Estimator) -> int:
    """In mebibytes. With more memory the caches grow too, so each amount is tried."""

    def is_enough(mebibytes: int) -> bool:
        have = replace(plan.have, memory=mebibytes << 20)
        return _estimated(plan.dataset, plan.options, plan.book, plan.workdir, have, estimate).fits

    return next(filter(is_enough, _round_numbers(plan.memory >> 20, 1 << 60)))


def _round_numbers(start: int, stop: int) -> list[int]:
    """Those with two significant digits, ascending."""
    numbers = (digits * 10**zeros for zeros in range(len(str(stop))) for digits in range(10, 100))
    return [number for number in numbers if start <= number < stop]
