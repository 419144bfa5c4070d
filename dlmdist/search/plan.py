"""Whether a job fits the workers and the disk, judged from the data's shape before any work starts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from dlmdist.certificate.options import codebook, draw_sizes
from dlmdist.data.source import PART_BYTES
from dlmdist.engine.resources import Resources, format_bytes, resources
from dlmdist.engine.sample import sample_bytes
from dlmdist.search.problem import Needs, Problem

Estimator = Callable[[Problem, Resources], Needs]

_PROCESS_BYTES = 250 << 20
"""Python, the libraries and the kernels."""
_CHECKPOINT_BYTES = 1 << 20
_FEWEST_CANDIDATES = 16
_LARGEST_NODE_BYTES = 2 << 40


@dataclass(frozen=True)
class Plan:
    problem: Problem
    have: Resources
    needs: Needs
    memory: int
    """The peak on a worker, all told."""
    keeps_table: bool

    @property
    def fits(self) -> bool:
        return self.memory <= self.have.usable_share * self.have.memory

    def describe(self) -> str:
        problem, have = self.problem, self.have
        dataset, options, book = problem.dataset, problem.options, problem.book
        size = "" if dataset.table.nbytes is None else f", about {format_bytes(dataset.table.nbytes)}"
        passes = "kept in memory" if self.keeps_table else "read again for each pass"
        counted = (
            f"{len(problem.split.held_out):,} rows are held out" if problem.method == "held-out" else "compression"
        )
        other = ", and the compression certificate is tried too" if len(options.methods) > 1 else ""
        return "\n".join(
            [
                f"Table:   {dataset.rows:,} rows, {book.columns:,} columns, {len(problem.classes)} classes{size}",
                f"         in {len(dataset.table.parts):,} part{'s' * (len(dataset.table.parts) > 1)}, {passes}",
                f"Workers: {have.workers}, with {have.threads} threads in all and {format_bytes(have.memory)} each",
                f"Search:  {'greedy' if options.greedy else 'refine'}, over {', '.join(options.kind_names)}",
                f"Bound:   {counted}{other}",
                f"Rows:    {book.sample:,} form the sample, and {book.pool:,} may be anchors",
                *(f"         {line}" for line in self.needs.lines),
                f"Memory:  about {format_bytes(self.memory)} on each worker",
                f"Disk:    {self._disk()}",
            ]
        )

    def _disk(self) -> str:
        workdir, disk = self.problem.workdir, self.needs.disk
        if workdir is None:
            what = f"about {format_bytes(disk)} in a temporary folder" if disk else "none"
            return f"{what}; an interrupted fit starts again, unless a workdir keeps checkpoints"
        what = f"about {format_bytes(disk)}" if disk else "only checkpoints"
        free = f", with room for {format_bytes(int(workdir.free_bytes()))}" if workdir.local else ""
        return f"{what} in {workdir.url}{free}"


def make_plan(problem: Problem, estimate: Estimator) -> Plan:
    """Raises ValueError, with a setting that would fit, if the job does not."""
    book, workdir = problem.book, problem.workdir
    if workdir is not None and workdir.free_bytes() < _CHECKPOINT_BYTES:
        raise ValueError(f"the disk of {workdir.url} is full; give another workdir, or none")
    plan = _estimated(problem, resources(problem.runner), estimate)
    if plan.fits:
        return plan
    remedies = [f"set candidates={candidates}"] if (candidates := _most_candidates(plan, estimate)) else []
    if not remedies and (workers := _fewest_workers(plan, estimate)):
        remedies.append(f"use {workers:,} such workers")
    if plan.memory < _LARGEST_NODE_BYTES or not remedies:
        remedies.append(f"give each worker {_least_memory(plan, estimate):,} MiB")
    raise ValueError(
        f"with {book.pool:,} anchors and {problem.split.readable if problem.uses_all_rows else book.sample:,} rows, "
        f"the search needs about {format_bytes(plan.memory)} of memory on each worker, and one has "
        f"{format_bytes(plan.have.memory)}; {' or '.join(remedies)}"
    )


def _estimated(problem: Problem, have: Resources, estimate: Estimator) -> Plan:
    dataset, options, book, table = problem.dataset, problem.options, problem.book, problem.dataset.table
    whole = sample_bytes(dataset, dataset.rows, book.columns) if table.nbytes is None else table.nbytes
    keeps_table = table.in_memory or whole <= have.room_for_blocks
    always = _PROCESS_BYTES + keeps_table * whole // have.workers
    reading = min(have.threads_each, len(table.parts)) * min(whole // len(table.parts), PART_BYTES)
    if options.metric != "precomputed":
        sample = sample_bytes(dataset, book.sample, book.columns)
    else:  # the greedy search reads such a matrix in tiles
        sample = 0 if options.greedy else sample_bytes(dataset, book.sample, book.pool)
    has_products = options.greedy and options.metric != "precomputed" and options.uses_anchors
    searched = sample + has_products * 4 * min(sample, book.sample * book.columns)  # a float32 copy, if it is dense
    left = max(1, int(have.usable_share * have.memory) - always - searched)
    needs = estimate(problem, replace(have, memory=left, reserved=have.memory - left))
    drawing = 3 * sample + reading  # the pieces, joined, and in the order of the draw
    return Plan(problem, have, needs, always + max(drawing, searched + needs.memory), keeps_table)


def _most_candidates(plan: Plan, estimate: Estimator) -> int | None:
    problem, schema = plan.problem, plan.problem.dataset.schema

    def fits(candidates: int) -> bool:
        options = replace(problem.options, candidates=candidates)
        sizes = draw_sizes(options, problem.method, problem.split.readable, schema.width)
        book = codebook(options, schema, problem.book.classes, sizes)
        with suppress(ValueError):  # the search's own reasons
            return _estimated(replace(problem, options=options, book=book), plan.have, estimate).fits
        return False

    return next(filter(fits, reversed(_round_numbers(_FEWEST_CANDIDATES, problem.book.pool))), None)


def _fewest_workers(plan: Plan, estimate: Estimator) -> int | None:
    def are_enough(workers: int) -> bool:
        have = replace(plan.have, workers=workers, threads=workers * plan.have.threads_each)
        return _estimated(plan.problem, have, estimate).fits

    return next(
        filter(are_enough, [*range(plan.have.workers + 1, 10), *_round_numbers(plan.have.workers + 1, 10_000)]), None
    )


def _least_memory(plan: Plan, estimate: Estimator) -> int:
    """In mebibytes. With more memory the caches grow too, so each amount is tried."""

    def is_enough(mebibytes: int) -> bool:
        return _estimated(plan.problem, replace(plan.have, memory=mebibytes << 20), estimate).fits

    return next(filter(is_enough, _round_numbers(plan.memory >> 20, 1 << 60)))


def _round_numbers(start: int, stop: int) -> list[int]:
    """Those with two significant digits, ascending."""
    numbers = (digits * 10**zeros for zeros in range(len(str(stop))) for digits in range(10, 100))
    return [number for number in numbers if start <= number < stop]
