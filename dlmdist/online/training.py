"""One pass over a whole table, and the conversion of that pass into a certified hypothesis."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate import online as bounds
from dlmdist.certificate.overlap import RowSketch
from dlmdist.data.blocks import Block, Table, join
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner, silent
from dlmdist.online.checkpoint_losses import WeightsTester, later_totals, stacked
from dlmdist.online.comparators import least_mistake_bound
from dlmdist.online.model import Candidate, OnlineCertificate, OnlineModel
from dlmdist.online.order import RowOrder, order_groups, order_rows
from dlmdist.online.preparing import encoder_for, needs_head, range_of, two_classes
from dlmdist.online.ridge_steps import SteppedRidge
from dlmdist.online.runs import HISTORY_POINTS, LearnerRun, LearningTask
from dlmdist.online.shuffle import first_rows, in_order, split_head
from dlmdist.online.survey import sketch_rows, survey_rows
from dlmdist.settings.online import OnlineSettings, PerceptronSettings

_CLIPPING_MATTERS = 0.95  # if clipping brings a bound below this share, unclipped losses are a poor guide to the best


class _Choice(NamedTuple):
    run: LearnerRun
    tested: Candidate
    certificate: OnlineCertificate


def train(table: Table, settings: OnlineSettings, *, workdir: Any = None, progress: Progress = silent) -> OnlineModel:
    if not (settings.shuffle or settings.random_order) and len(settings.grid) > 1:
        raise ValueError("rows in stored order give no certificate to choose by, so a grid needs shuffle=True")
    if workdir is not None and "://" in str(workdir):
        raise ValueError(f"workdir must be a folder on this machine, not {workdir}")
    dataset = Dataset(table, Runner())
    classes = two_classes(dataset.class_counts[0]) if settings.learner == "perceptron" else None
    settings.check_size(dataset.rows, table.schema.width)
    order, sketch = _plan(dataset, settings)

    choice, kept = None, list[Block]()
    if classes is None and not settings.kernel and settings.select == "checkpoint" and order.seed is not None:
        choice = _ridge_in_steps(
            dataset, _task(first_rows(dataset, order), dataset, settings, None, order), order, progress
        )
    if choice is None:
        at_once = settings.traced or settings.kernel is not None  # these keep the rows anyway
        with closing(in_order(dataset, classes, order, at_once=at_once, workdir=workdir, progress=progress)) as blocks:
            head, all_blocks = split_head(blocks, order.set_aside)
            task = _task(head, dataset, settings, classes, order)
            kept = list(all_blocks) if settings.traced else []
            runs = _learn(dataset.runner, task, iter(kept) if kept else all_blocks, order, progress)
        if not _certifies(settings):
            return _with_sketch(runs[0].model(runs[0].iterate(), None), dataset, sketch)
        progress("Certifying", 0, None)
        choice = _choose(dataset, runs, order)
    run, tested, certificate = choice
    if settings.select == "penalized" and classes is not None:
        mistakes = dataset.runner.call(least_mistake_bound, run, join(kept))
        margin_bound = bounds.penalized_bound(
            mistakes, run.counted, settings.delta / math.exp(_run_nats(settings)), 1.0
        )
        certificate = replace(certificate, margin_bound=margin_bound)
    # If a stream follows, the kept hypothesis and the stream's own checkpoints each have half of the stream's share.
    carried = (
        () if settings.select == "average" else (replace(tested, nats=tested.nats - _fit_nats(settings) + math.log(2)),)
    )
    model = run.model(
        tested.hypothesis, certificate, candidates=carried, stream_nats=-math.log(_stream_share(settings))
    )
    return _with_sketch(model, dataset, sketch)


def _certifies(settings: OnlineSettings) -> bool:
    return (settings.shuffle or settings.random_order) and settings.select != "last"


def _stream_share(settings: OnlineSettings) -> float:
    return bounds.stream_share(announced=settings.shuffle and settings.random_order)


def _fit_nats(settings: OnlineSettings) -> float:
    """What it costs to keep a share of delta for a stream."""
    return -math.log1p(-_stream_share(settings))


def _run_nats(settings: OnlineSettings) -> float:
    """Each run of the grid has the share exp(-nats) of delta."""
    return math.log(len(settings.grid)) + _fit_nats(settings)


def _plan(dataset: Dataset, settings: OnlineSettings) -> tuple[RowOrder, RowSketch]:
    head = needs_head(dataset.schema, settings)
    order = order_rows(dataset.rows, settings.random_state if settings.shuffle else None, needs_head=head)
    groups, sketch = survey_rows(dataset) if _certifies(settings) else (None, sketch_rows(dataset))
    if groups:  # the paper's theorems need a new independent draw at every row
        order = order_groups(groups, settings.random_state, needs_head=head, one_row_each=settings.traced)
    return order, sketch


def _task(
    head: Block, dataset: Dataset, settings: OnlineSettings, classes: np.ndarray | None, order: RowOrder
) -> LearningTask:
    y_range = None if classes is not None else settings.given_range or range_of(np.asarray(head.labels))
    encoder = encoder_for(head, dataset.schema, settings)
    settings.check_size(order.rows, encoder.width)
    if isinstance(settings, PerceptronSettings) and settings.comparator and len(settings.comparator) != encoder.width:
        raise ValueError(
            f"the comparator has {len(settings.comparator)} weights and needs {encoder.width}: "
            "one for each column, then each category, then the intercept"
        )
    return LearningTask(settings, dataset.schema, classes, y_range, encoder, order.set_aside, order.grouping)


def _with_sketch(model: OnlineModel, dataset: Dataset, sketch: RowSketch) -> OnlineModel:
    """Only a table with named columns can leave out those that the model does not use."""
    if model.schema.names and len(used := model.used_columns()) < model.schema.width:
        sketch = replace(sketch, used=sketch_rows(dataset, used).used)
    return replace(model, sketch=sketch)


def _learn(
    runner: Runner, task: LearningTask, blocks: Iterator[Block], order: RowOrder, progress: Progress
) -> list[LearnerRun]:
    settings = task.settings
    runs = [LearnerRun(task, parameter, traced=settings.traced) for parameter in settings.grid]
    points = {*order.checkpoints, *(order.rows * step // HISTORY_POINTS for step in range(1, HISTORY_POINTS + 1))}
    stops = (tuple(points), order.checkpoints if _certifies(settings) and not settings.traced else ())
    for block in blocks:
        progress("Learning", runs[0].learner.seen, order.rows)
        if order.seed is None and not (_certifies(settings) or settings.traced):  # the first rows may be no fair sample
            runs[0].admit_categories(block)
        if len(runs) == 1 and runner.client:  # sending the rows to a worker would cost more than learning them
            runs[0].learn(block, *stops)
        else:
            shared = runner.hold(_same, block)
            runs = runner.map(_advance, [(run, shared, *stops) for run in runs])
    return runs


def _same(block: Block) -> Block:
    return block


def _advance(run: LearnerRun, block: Block, points: Sequence[int], checkpoints: Sequence[int]) -> LearnerRun:
    run.learn(block, points, checkpoints)
    return run


def _ridge_in_steps(dataset: Dataset, task: LearningTask, order: RowOrder, progress: Progress) -> _Choice | None:
    """None if the rows must be learnt one by one after all."""
    ridge = SteppedRidge(task, order)
    if (runs := ridge.learn(dataset, progress)) is None:
        return None
    progress("Certifying", 0, None)
    # Every saved hypothesis is paid for, so anything may guide the choice among them. The Gram matrices cost no pass.
    if order.grouping is None:
        totals = [ridge.unclipped_totals(run) for run in runs]
        run, total, index, risks = _least_bound(runs, totals)
        total[1, index] = ridge.measure(dataset, run, index)
        unclipped, risks[index] = risks[index], task.bound(_tested(run, total, index))
        if risks[index] >= _CLIPPING_MATTERS * unclipped:
            return _checkpoint_choice(run, total, index, risks)
    run, total, index, risks = _least_bound(runs, _test(dataset, runs, order))
    ridge.measure(dataset, run, index)
    return _checkpoint_choice(run, total, index, risks)


def _choose(dataset: Dataset, runs: list[LearnerRun], order: RowOrder) -> _Choice:
    select = runs[0].task.settings.select
    if select == "checkpoint":
        return _checkpoint_choice(*_least_bound(runs, _test(dataset, runs, order)))
    if select == "average":
        choices = [_average(run) for run in runs]
    else:
        totals = _test(dataset, runs, order)
        choices = [_penalized(run, total, order.checkpoints) for run, total in zip(runs, totals, strict=True)]
    return min(choices, key=lambda choice: choice.certificate.risk)


def _test(dataset: Dataset, runs: list[LearnerRun], order: RowOrder) -> list[np.ndarray]:
    """For each run, how many later rows each of its hypotheses has, and its loss on them."""
    testers = []
    for run in runs:
        times, weights = _hypotheses(run)
        testers.append(WeightsTester(run.task, run.scorer(), weights, order.keys_after(times)))
    return later_totals(dataset, runs[0].task.classes, order, testers)


def _hypotheses(run: LearnerRun) -> tuple[np.ndarray, np.ndarray]:
    """How many rows each hypothesis had learnt, and its weights."""
    if run.saved:
        return np.array([each.rows for each in run.saved]), stacked(run.saved)
    # The path lists a hypothesis once, when it first appears. Until its next mistake its estimate only grows.
    times, weights = run.learner.path()
    first = np.searchsorted(times, run.task.set_aside, side="right") - 1
    counted = slice(first, np.searchsorted(times, run.learner.seen))
    return np.maximum(times[counted], run.task.set_aside), weights[counted]


def _tested(run: LearnerRun, totals: np.ndarray, index: int) -> Candidate:
    rows, loss = totals[:, index].tolist()
    return Candidate(run.saved[index], math.log(len(run.saved)) + _run_nats(run.task.settings), rows, loss)


def _least_bound(runs: list[LearnerRun], totals: list[np.ndarray]) -> tuple[LearnerRun, np.ndarray, int, list[float]]:
    """The run with the best checkpoint, its totals, that checkpoint's index, and the bounds of all its checkpoints."""
    risks = [
        [run.task.bound(_tested(run, total, index)) for index in range(len(run.saved))]
        for run, total in zip(runs, totals, strict=True)
    ]
    best, index = divmod(int(np.argmin(risks)), len(risks[0]))
    return runs[best], totals[best], index, risks[best]


def _checkpoint_choice(run: LearnerRun, totals: np.ndarray, index: int, risks: list[float]) -> _Choice:
    for hypothesis, risk in zip(run.saved, risks, strict=True):
        run.note_bound(hypothesis.rows, risk)
    tested = _tested(run, totals, index)
    return _Choice(run, tested, run.certificate(tested))


def _penalized(run: LearnerRun, totals: np.ndarray, shown: Sequence[int]) -> _Choice:
    task, (times, weights), (later, losses) = run.task, _hypotheses(run), totals
    delta = task.settings.delta / math.exp(_run_nats(task.settings))
    nats = math.log(run.counted) + _run_nats(task.settings)

    def tested(index: int) -> Candidate:
        hypothesis = run.hypothesis("iterate", int(times[index]), weights[index])
        return Candidate(hypothesis, nats, float(later[index]), float(losses[index]))

    best = int(bounds.penalized_estimates(losses, later, run.counted, delta, task.max_loss).argmin())
    for index in {best, *(np.searchsorted(times, shown, side="right") - 1).tolist()}:
        run.note_bound(int(times[index]), task.bound(tested(index)))
    paper = bounds.penalized_bound(run.loss, run.counted, delta, task.max_loss)
    return _Choice(run, tested(best), run.certificate(tested(best), paper=paper))


def _average(run: LearnerRun) -> _Choice:
    task, learner, nats = run.task, run.learner, _run_nats(run.task.settings)
    terms = (run.counted, task.settings.delta / math.exp(nats), task.max_loss)
    risk = bounds.average_bound(run.loss, *terms)
    most_loss = bounds.ridge_loss_bound(learner.least_loss, learner.log_determinant, task.max_loss)
    tested = Candidate(run.hypothesis("average", learner.seen, _hypotheses(run)[1]), nats, run.counted, run.loss)
    run.note_bound(learner.seen, risk)
    eigenvalue_bound = bounds.average_bound(most_loss, *terms)
    return _Choice(run, tested, run.certificate(tested, risk=risk, paper=risk, eigenvalue_bound=eigenvalue_bound))
