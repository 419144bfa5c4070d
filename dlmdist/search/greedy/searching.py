"""The greedy search from end to end: resume or grow the lists, and select one."""

from contextlib import ExitStack

from dlmdist.engine.workdir import Checkpoint, fingerprint
from dlmdist.search.geometry import choose_geometry
from dlmdist.search.greedy.build_dlm import GrowingLists, RoundRecord, build_dlm
from dlmdist.search.greedy.rule_search import RuleSearch
from dlmdist.search.greedy.selection import Selection
from dlmdist.search.greedy.worker.rows import SearchOrder
from dlmdist.search.problem import Geometry, Problem, Shortlist


def search(problem: Problem) -> Shortlist:
    geometry = choose_geometry(problem, thoroughly=True)
    options, book, order = problem.options, problem.book, SearchOrder.of(problem.labels, problem.positions)
    lists = GrowingLists(options, order, book.classes)
    key = "" if problem.workdir is None else _distances_key(problem, geometry)
    settings = options.max_rules, options.class_weights, options.candidates, book.kinds, book.constrained, book.pool
    checkpoint = Checkpoint(problem.workdir, fingerprint("greedy", key, lists.runs, settings))
    for record in checkpoint.load(list[RoundRecord]) or ():
        lists.append(record)
    if lists.growing.any():
        with ExitStack() as cleanup:
            rule_search = RuleSearch(problem, order, geometry.metric, len(lists.runs), key, cleanup)
            build_dlm(lists, rule_search, checkpoint, problem.progress)
    problem.progress("selecting a list", 0, None)
    return Selection(problem, lists, geometry.scaling).shortlist()


def _distances_key(problem: Problem, geometry: Geometry) -> str:
    """Return a hash of all that the rows of the search, their order and the distances between them depend on."""
    metric = geometry.metric
    data = problem.table_digest() if metric.precomputed else problem.runner.call(getattr, problem.sample, "digest")
    return fingerprint(
        data, problem.positions, metric.name, metric.params, metric.scales, sorted(problem.book.categorical)
    )
