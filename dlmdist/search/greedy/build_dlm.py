"""BuildDLM of Marchand and Sokolova, for every penalty, form and fold at once."""

from contextlib import ExitStack

from dlmdist.engine.runner import Progress
from dlmdist.engine.workdir import Checkpoint, fingerprint
from dlmdist.scores.metric import Metric
from dlmdist.search.geometry import choose_geometry
from dlmdist.search.greedy.growing_lists import GrowingLists, RoundRecord
from dlmdist.search.greedy.rule_search import RuleSearch
from dlmdist.search.greedy.selection import Selection
from dlmdist.search.greedy.worker.rows import SearchOrder
from dlmdist.search.problem import Problem, Shortlist


def build_dlm(lists: GrowingLists, rule_search: RuleSearch, checkpoint: Checkpoint, progress: Progress) -> None:
    """Grow each list until one class is left, no rule is useful, or it has `max_rules` rules.

    All rows start uncovered. Each round finds the most useful rule whose anchors and border are uncovered, appends it,
    and removes the rows that it covers, rightly or wrongly.
    """
    while lists.growing.any():
        progress("growing lists", lists.rounds_done(), lists.options.max_rules)
        runs = rule_search.next_runs(lists.growing)
        best = rule_search.most_useful_rules(lists.request(runs))
        lists.append_and_cover(RoundRecord.of(runs, best))
        checkpoint.save(lists.records, final=not lists.growing.any())


def search(problem: Problem) -> Shortlist:
    """Grow the lists, or resume them. Then give every prefix its default, prune it, and select among them."""
    geometry = choose_geometry(problem, thoroughly=True)
    options, book, order = problem.options, problem.book, SearchOrder.of(problem.labels, problem.positions)
    lists = GrowingLists(options, order, book.classes)
    key = "" if problem.workdir is None else _distances_key(problem, geometry.metric)
    settings = options.max_rules, options.class_weights, options.candidates, book.kinds, book.constrained, book.pool
    checkpoint = Checkpoint(problem.workdir, fingerprint("greedy", key, lists.runs, settings))
    for record in checkpoint.load(list[RoundRecord]) or ():
        lists.append_and_cover(record)
    if lists.growing.any():
        with ExitStack() as cleanup:
            rule_search = RuleSearch(problem, order, geometry.metric, len(lists.runs), key, cleanup)
            build_dlm(lists, rule_search, checkpoint, problem.progress)
    problem.progress("selecting a list", 0, None)
    return Selection(problem, lists, geometry.scaling).shortlist()


def _distances_key(problem: Problem, metric: Metric) -> str:
    """Return a hash of all that the rows of the search, their order and the distances between them depend on."""
    data = problem.table_digest() if metric.precomputed else problem.runner.call(getattr, problem.sample, "digest")
    return fingerprint(
        data, problem.positions, metric.name, metric.params, metric.scales, sorted(problem.book.categorical)
    )
