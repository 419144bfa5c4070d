"""The greedy search from end to end: set up the workers, grow the lists, select one."""

import tempfile
from contextlib import ExitStack

from dlmdist.engine.greedy.crew import Crew
from dlmdist.engine.greedy.layout import Layout
from dlmdist.engine.greedy.space import Order
from dlmdist.engine.greedy.storing import copy_matrix, open_lines, table_digest
from dlmdist.engine.resources import resources
from dlmdist.engine.workdir import Checkpoint, Workdir, fingerprint
from dlmdist.search.greedy.growing import Growth
from dlmdist.search.greedy.needing import layout_for
from dlmdist.search.greedy.selection import Selection
from dlmdist.search.problem import Geometry, Problem, Shortlist


def search(problem: Problem, geometry: Geometry) -> Shortlist:
    options, book, runner, metric = problem.options, problem.book, problem.runner, geometry.metric
    order, workdir, have = Order.of(problem.labels, problem.positions), problem.workdir, resources(runner)
    on_disk = layout_for(options, book, have).matrix_on_disk
    with ExitStack() as cleanup:
        if on_disk and workdir is None:
            workdir = Workdir(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dlmdist-")))
        key = "" if workdir is None else _distances_key(problem, geometry)

        def lay_out() -> Layout:
            return layout_for(options, book, resources(runner), on_disk)

        def start_crew() -> Crew:
            if on_disk and workdir is not None:
                source = open_lines(workdir, key, order.pool(book.pool), book.sample)
                copy_matrix(problem.dataset, source, order, problem.positions, have.memory // 12, problem.progress)
            else:
                source = problem.sample
            return Crew(runner, order, metric, source, lay_out, workdir, key, problem.progress)

        growth = Growth(options, order, book.classes)
        settings = (
            options.max_rules,
            options.class_weights,
            options.candidates,
            book.kinds,
            book.constrained,
            book.pool,
        )
        checkpoint = Checkpoint(problem.workdir, fingerprint("greedy", key, growth.runs, settings))
        growth.grow(start_crew, checkpoint, problem.progress)
    problem.progress("selecting a list", 0, None)
    return Selection(problem, growth, geometry.scaling).shortlist()


def _distances_key(problem: Problem, geometry: Geometry) -> str:
    """All that the rows of the search, their order and the distances between them depend on."""
    metric = geometry.metric
    if metric.precomputed:
        data = table_digest(problem.dataset, problem.classes)
    else:
        data = problem.runner.call(getattr, problem.sample, "digest")
    return fingerprint(
        data, problem.positions, metric.name, metric.params, metric.scales, sorted(problem.book.categorical)
    )
