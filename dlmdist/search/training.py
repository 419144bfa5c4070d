"""Training from end to end: settle the settings, split the rows, search, count and certify."""

import math
import os
from types import ModuleType

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate import border_decoding, list_code, verification
from dlmdist.certificate.border_code import Draft, Scaling, encode
from dlmdist.certificate.counting import certify, most_specific, seal
from dlmdist.certificate.groups import Groups
from dlmdist.certificate.options import Options, as_stored, certified_groups, resolve
from dlmdist.certificate.setup import Candidate
from dlmdist.certificate.split import held_out_count
from dlmdist.certificate.tails import binomial_bound
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, silent
from dlmdist.engine.sample import Sample
from dlmdist.engine.workdir import Workdir
from dlmdist.rules import views
from dlmdist.rules.decision_list import Certificate, DecisionList, Trial
from dlmdist.scores.metric import is_dense
from dlmdist.scores.moments import column_moments
from dlmdist.search import refine
from dlmdist.search.equivalents import EquivalentColumns
from dlmdist.search.plan import Plan, make_plan
from dlmdist.search.problem import FoundList, Problem, Shortlist
from dlmdist.settings.lists import ListSettings
from dlmdist.settings.validation import validated
lazy from dlmdist.search import greedy

Location = str | os.PathLike[str] | None
_LARGEST_VALUE = 1e100
_SPREAD_CELLS, _SPREAD_COLUMNS = 1 << 21, 20_000


def train(
    dataset: Dataset, settings: ListSettings, *, workdir: Location = None, progress: Progress = silent
) -> DecisionList:
    progress("reading the labels", 0, None)
    plans = _plans(dataset, settings, workdir, None)  # so that what cannot fit is refused before the rows are read
    progress("looking for groups of rows", 0, None)
    if (groups := certified_groups(settings, dataset)) is not None:
        plans = _plans(dataset, settings, workdir, groups)
    entries: list[tuple[Problem, Candidate, Shortlist]] = []
    for plan in plans:
        problem = plan.problem
        problem.progress, problem.codes_fit = progress, plan.needs.codes_fit
        shortlist = _search(problem)
        entries += [(problem, candidate, shortlist) for candidate in _candidates(problem, shortlist)]
        if plan is not plans[-1]:  # a wide table's sample is large, so there is one at a time
            problem.release_sample()

    progress("counting errors", 0, None)
    lists = [(problem, candidate) for problem, candidate, _ in entries]
    equivalents = EquivalentColumns([candidate for _, candidate in lists], plans[-1].problem)
    models = certify(lists, equivalents)
    chosen = min(range(len(models)), key=lambda place: _selection_score(entries[place][0].options, models[place]))
    model, (problem, candidate, shortlist) = models[chosen], entries[chosen]
    training = replace(
        model.training,
        settings=as_stored(settings),
        spreads=_spreads(problem, model),
        equivalent_columns=equivalents.of(model),
        weighted=dataset.table.has_weights,
        class_weights=_class_weights(problem, candidate, shortlist),
    )
    training = replace(training, seal=seal(replace(model, training=training)))
    return replace(model, training=training, history=_history(problem, shortlist, [*models, model]))


def plan_training(dataset: Dataset, settings: ListSettings, *, workdir: Location = None) -> str:
    """What `train` would do if no rows form groups, in words. Raises ValueError if the job cannot fit."""
    return _plans(dataset, settings, workdir, None)[0].describe()


def verify(model: DecisionList, dataset: Dataset, *, repeat_search: bool = False) -> Certificate:
    """The certificate, recomputed from the training rows. Raises `VerificationError` if the model does not match."""
    certificate = verification.verify(model, dataset)
    if repeat_search:
        if model.training.format == 1:
            raise ValueError("a list of format 1 came from an earlier search; its certificate needs no repeat_search")
        if model.training.weighted and not dataset.table.has_weights:
            raise ValueError("it was trained with sample weights; give them again to repeat the search")
        verification.require_same_list(model, train(dataset, validated(ListSettings, model.training.settings)))
    return certificate


def _plans(dataset: Dataset, settings: ListSettings, workdir: Location, groups: Groups | None) -> list[Plan]:
    """One for each certificate that is tried."""
    options = resolve(settings, dataset.schema, dataset.class_counts[0], dataset.rows, groups)
    folder = None if workdir is None else Workdir(workdir)
    problems = [Problem.fixed(dataset, options, method, groups, workdir=folder) for method in options.methods]
    return [make_plan(problem, _search_module(options).needs) for problem in problems]


def _search_module(options: Options) -> ModuleType:
    if not options.greedy:
        return refine
    return greedy


def _search(problem: Problem) -> Shortlist:
    if problem.workdir is not None:
        problem.workdir.create()
    problem.progress("drawing rows", 0, None)
    problem.prepare()
    options = problem.options
    if options.metric != "precomputed":
        problem.runner.call(_check_magnitudes, problem.sample)
    if options.min_recall is not None:
        _check_rows_for_recall(problem, *options.min_recall)
    if len(problem.classes) > 1 and (options.max_rules or options.min_recall):
        shortlist: Shortlist = _search_module(options).search(problem)
        return shortlist
    default = int(np.bincount(problem.labels, problem.weights).argmax())
    if len(problem.classes) > 1 and options.only_outputs in ((0,), (1,)):
        default = 1 - int(options.only_outputs == (1,))
    return Shortlist([Draft((), default) if options.greedy else FoundList((), (default,), Scaling())], [])


def _candidates(problem: Problem, shortlist: Shortlist) -> list[Candidate]:
    """The lists to count. With the compression certificate each is rebuilt from its message, and so from no more."""
    options, drafts = problem.options, shortlist.drafts
    if problem.method == "held-out" and options.min_recall is None:
        drafts = drafts[:1]  # each further list would widen the bound
    if options.greedy:
        labels = problem.labels[: problem.book.pool].tolist()
        return [border_decoding.decode(problem, encode(problem.book, draft, labels), problem.read) for draft in drafts]
    if problem.method == "compression":
        code = list_code.list_code(problem, problem.read)
        return [list_code.decode(problem, code, code.write(*found[:3]), problem.read) for found in drafts]
    candidates = [
        list_code.with_anchors(problem, found.rules, found.outputs, found.scaling, problem.read) for found in drafts
    ]
    return candidates if options.min_recall is None else [most_specific(problem, candidates)]


def _selection_score(options: Options, model: DecisionList) -> float:
    certificate, weights = model.certificate, np.array(options.class_weights[: len(model.classes)])
    counts = views.class_counts(model)
    missed = (counts * (views.outputs(model)[:, None] != np.arange(len(weights)))).sum(axis=0)
    if options.select != "bound":  # with "cv", the search has put the folds' choice first
        return {"theorem1": certificate.paper or 0.0, "none": float(weights @ missed), "cv": 0.0}[options.select]
    if len(set(weights)) == 1:
        return certificate.risk
    if searched := model.training.search_counts:
        counts = counts - searched
        missed = (counts * (views.outputs(model)[:, None] != np.arange(len(weights)))).sum(axis=0)
    errors = round(certificate.rows * (weights @ missed) / (weights @ counts.sum(axis=0) or 1.0))
    return binomial_bound(certificate.rows, errors, certificate.nats, options.delta)


def _class_weights(problem: Problem, candidate: Candidate, shortlist: Shortlist) -> tuple[float, ...]:
    weights = problem.options.class_weights[: len(problem.classes)]
    if problem.options.min_recall is not None:
        weights = next(found.class_weights for found in shortlist.drafts if found[:2] == candidate[:2])
    return weights if len(set(weights)) > 1 else ()


def _history(problem: Problem, shortlist: Shortlist, counted: list[DecisionList]) -> tuple[Trial, ...]:
    """Exact counts replace the search's estimates. Those of the greedy search on all rows are exact already."""
    if problem.options.greedy and problem.book.sample == problem.dataset.rows and shortlist.history:
        return tuple(shortlist.history)
    trials = {trial.size: trial for trial in shortlist.history}
    for model in counted:
        right = views.class_counts(model)[np.arange(len(model.rules) + 1), views.outputs(model)].sum()
        trials[len(model.rules)] = Trial(len(model.rules), model.training.rows - int(right), model.certificate.risk)
    return tuple(trials[size] for size in sorted(trials))


def _check_rows_for_recall(problem: Problem, positive: int, share: float) -> None:
    """Even with no miss, n held-out rows certify a recall of only delta^(1/n)."""
    needed, split = math.ceil(math.log(problem.options.delta) / math.log(share)), problem.split
    draws = split.rows if split.groups is None else split.groups.count
    has, held_share = int(problem.dataset.class_counts[1][positive]), max(1, held_out_count(draws)) / max(5, draws)
    if has * held_share < needed:
        raise ValueError(
            f"a recall of {share:g} can be certified only on {needed:,} held-out rows of the class or more, which "
            f"takes about {math.ceil(needed / held_share):,} of its rows in all, and "
            f"{problem.classes.tolist()[positive]!r} has {has:,}; ask for a lower recall, or bring more rows"
        )


def _check_magnitudes(sample: Sample) -> None:
    values = sample.block.features if is_dense(sample.block.features) else sample.block.features.data
    if values.dtype == np.float64 and values.size:
        largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
        if largest > _LARGEST_VALUE:
            raise ValueError(
                f"a value is as large as {largest:.3g}, and the limit is {_LARGEST_VALUE}; rescale its column"
            )


def _spreads(problem: Problem, model: DecisionList) -> tuple[float, ...] | None:
    """Explanations use them. A very wide table's are worth their room only if a test reads all its columns."""
    is_needed = problem.book.columns <= _SPREAD_COLUMNS or any(rule.anchors for rule in model.rules)
    if problem.options.metric == "precomputed" or not is_needed:
        return None
    return problem.runner.call(_deviations, problem.sample)


def _deviations(sample: Sample) -> tuple[float, ...]:
    features = sample.block.features
    rows = slice(min(2000, max(32, _SPREAD_CELLS // features.shape[1])))
    deviations = column_moments(features[rows], sample.labels[rows]).deviations
    return tuple(float(f"{deviation:.3g}") if deviation else 0.0 for deviation in deviations.tolist())
