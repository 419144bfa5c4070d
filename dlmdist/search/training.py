"""Training from end to end: settle the settings, draw the rows, search, decode, count and certify."""

import os
from types import ModuleType

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate.border_code import Draft, encode
from dlmdist.certificate.counting import certify
from dlmdist.certificate.decoding import decode
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, silent
from dlmdist.engine.sample import Sample, draw
from dlmdist.engine.workdir import Workdir
from dlmdist.rules.decision_list import DecisionList, Trial
from dlmdist.scores.metric import is_dense
from dlmdist.scores.moments import column_moments
from dlmdist.search import refine
from dlmdist.search.options import Options, as_stored, codebook, draw_sizes, resolve
from dlmdist.search.pilot import choose_geometry
from dlmdist.search.plan import Plan, make_plan
from dlmdist.search.problem import Problem, Shortlist
from dlmdist.settings.lists import Settings

Location = str | os.PathLike[str] | None
_LARGEST_VALUE = 1e100
_SPREAD_CELLS = 1 << 21


def train(
    dataset: Dataset, settings: Settings, *, workdir: Location = None, progress: Progress = silent
) -> DecisionList:
    progress("reading the labels", 0, None)
    plan = _plan(dataset, settings, workdir)
    options, book = plan.options, plan.book
    if plan.workdir is not None:
        plan.workdir.create()
    classes, counts = dataset.class_counts
    positions = draw(dataset.rows, book.sample, options.seed)
    problem = Problem(dataset, options, book, classes, positions, plan.workdir, progress)
    progress("drawing rows", 0, None)
    column_spreads = None if options.metric == "precomputed" else dataset.runner.call(_spreads, problem.sample)

    if len(classes) == 1 or options.max_rules == 0:
        shortlist = Shortlist([Draft((), _constant_default(options, counts))], [])
    else:
        shortlist = _search_module(options).search(problem, choose_geometry(problem))

    progress("counting errors", 0, None)
    pool_labels = problem.labels[: book.pool].tolist()
    lists = [decode(problem, encode(book, draft, pool_labels), problem.read) for draft in shortlist.drafts]
    models = certify(problem, lists)
    model = min(models, key=lambda certified: certified.score).model
    training = replace(model.training, settings=as_stored(settings, options), spreads=column_spreads)
    history = shortlist.history
    if not (options.greedy and book.sample == dataset.rows and history):  # exact counts replace the search's estimates
        exact = {len(each.rules): _trial(each) for each in (*(certified.model for certified in models), model)}
        history = sorted([*exact.values(), *(t for t in history if t.size not in exact)], key=lambda t: t.size)
    return replace(model, training=training, history=tuple(history))


def plan_training(dataset: Dataset, settings: Settings, *, workdir: Location = None) -> str:
    """What `train` would do, in words. Raises ValueError if the job cannot fit."""
    return _plan(dataset, settings, workdir).describe()


def _plan(dataset: Dataset, settings: Settings, workdir: Location) -> Plan:
    classes, counts = dataset.class_counts
    options = resolve(settings, dataset.schema, classes, counts)
    book = codebook(options, dataset.schema, len(classes), draw_sizes(options, dataset.rows, dataset.schema.width))
    return make_plan(
        dataset, options, book, None if workdir is None else Workdir(workdir), _search_module(options).needs
    )


def _search_module(options: Options) -> ModuleType:
    if not options.greedy:
        return refine
    from dlmdist.search import greedy

    return greedy


def _constant_default(options: Options, counts: np.ndarray) -> int:
    only_output = options.only_outputs[0]
    if len(counts) > 1 and len(options.only_outputs) == 1 and only_output is not None:
        return 1 - only_output
    return int((counts * options.class_weights[: len(counts)]).argmax())


def _trial(model: DecisionList) -> Trial:
    right = sum(rule.right for rule in model.rules) + model.default_counts[model.classes.index(model.default)]
    return Trial(len(model.rules), model.training.rows - right, model.certificate.risk)


def _spreads(sample: Sample) -> tuple[float, ...]:
    features = sample.block.features
    values = features if is_dense(features) else features.data
    if values.dtype == np.float64 and values.size:
        largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
        if largest > _LARGEST_VALUE:
            raise ValueError(
                f"a value is as large as {largest:.3g}, and the limit is {_LARGEST_VALUE}; rescale its column"
            )
    rows = slice(min(2000, max(32, _SPREAD_CELLS // features.shape[1])))
    deviations = column_moments(features[rows], sample.labels[rows]).deviations
    return tuple(float(f"{deviation:.3g}") if deviation else 0.0 for deviation in deviations.tolist())
