"""`fit`: one pass over a whole table, and the conversion of that pass into a certified hypothesis."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate import online as bounds
from dlmdist.certificate.overlap import sketch_rows, survey_rows
from dlmdist.data.blocks import Block, Part, Table, join
from dlmdist.engine.blas import serial_blas
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner, silent
from dlmdist.online.comparators import least_mistake_bound
from dlmdist.online.kernels import add_later_losses
from dlmdist.online.model import OnlineCertificate, OnlineModel, TestedHypothesis
from dlmdist.online.order import RowOrder, order_groups, order_rows
from dlmdist.online.preparing import encoder_for, needs_head, range_of, two_classes, with_targets
from dlmdist.online.ridge_steps import first_rows, learn_in_steps
from dlmdist.online.runs import HISTORY_POINTS, LearnerRun, LearningTask, best_checkpoint
from dlmdist.online.shuffle import in_order, split_head
from dlmdist.settings.online import OnlineSettings

_UNSPLIT_BYTES = 16 << 20  # up to this size, a task for each part of a table costs more than threads gain
_TESTING_TASKS = 16  # so many tasks test the penalised choice; a fixed number, so that threads change no sum


class _Choice(NamedTuple):
    run: LearnerRun
    tested: TestedHypothesis
    certificate: OnlineCertificate


@serial_blas()
def train(table: Table, settings: OnlineSettings, *, workdir: Any = None, progress: Progress = silent) -> OnlineModel:
    if not settings.fit_certifies and len(settings.grid) > 1:
        raise ValueError("rows in stored order give no certificate to choose by, so a grid needs shuffle=True")
    if workdir is not None and "://" in str(workdir):
        raise ValueError(f"workdir must be a folder on this machine, not {workdir}")
    dataset = Dataset(_unsplit(table), Runner())
    classes = two_classes(dataset.class_counts[0]) if settings.learner == "perceptron" else None
    settings.check_size(dataset.rows, table.schema.width)
    has_head = needs_head(table.schema, settings)
    order = order_rows(dataset.rows, settings.random_state, needs_head=has_head)
    groups, sketch = survey_rows(dataset) if settings.fit_certifies else (None, sketch_rows(dataset))
    if groups:  # the paper's theorems need a new independent draw at every row
        order = order_groups(groups, settings.random_state, needs_head=has_head, one_row_each=settings.traced)
    model = _learn(dataset, settings, classes, order, workdir, progress)
    # Only a table with named columns can leave out those that the model does not use.
    if model.schema.names and len(used := model.used_columns()) < model.schema.width:
        sketch = replace(sketch, used=sketch_rows(dataset, used).used)
    return replace(model, sketch=sketch)


def _unsplit(table: Table) -> Table:
    """A small table in memory as one part."""
    if not table.in_memory or table.nbytes is None or table.nbytes > _UNSPLIT_BYTES:
        return table
    sizes: list[Any] = [part.rows for part in table.parts]
    read = partial(_read_parts, [(part.read, len(part.sources)) for part in table.parts])
    sources = tuple(source for part in table.parts for source in part.sources)  # Dask must see those that are lazy
    return dataclasses.replace(table, parts=(Part(read, read, sources, None if None in sizes else sum(sizes)),))


def _read_parts(readers: list[tuple[Any, int]], *sources: Any) -> Iterator[Block]:
    remaining = iter(sources)
    return (block for read, count in readers for block in read(*islice(remaining, count)))


def _learn(
    dataset: Dataset,
    settings: OnlineSettings,
    classes: np.ndarray | None,
    order: RowOrder,
    workdir: Any,
    progress: Progress,
) -> OnlineModel:
    shuffles = settings.shuffle or order.grouping is not None
    if shuffles and classes is None and not settings.kernel and settings.select == "checkpoint":
        task = _task(first_rows(dataset, order), dataset, settings, None, order)
        if best := learn_in_steps(dataset, task, order, progress):
            return _model(_checkpoint(*best))
    at_once = settings.traced or settings.kernel is not None  # these keep the rows anyway
    if shuffles:
        ordered = in_order(dataset, classes, order, at_once=at_once, workdir=workdir, progress=progress)
    else:
        ordered = (with_targets(block, classes) for block in dataset.blocks())
    with closing(ordered):
        head, blocks = split_head(ordered, order.set_aside)
        kept = list(blocks) if settings.traced else []
        task = _task(head, dataset, settings, classes, order)
        runs = _run_grid(dataset.runner, task, kept or blocks, order, progress)
    if not settings.fit_certifies:
        return runs[0].model(None)
    progress("Certifying", 0, None)
    if settings.select == "checkpoint":
        return _model(_checkpoint(*best_checkpoint(runs)))
    rows = join(kept)
    choices = (_average(run) if settings.select == "average" else _penalized(run, rows, order) for run in runs)
    choice = min(choices, key=lambda choice: choice.certificate.risk)
    return _model(choice if classes is None else _with_margin_bound(choice, rows))


def _task(
    head: Block, dataset: Dataset, settings: OnlineSettings, classes: np.ndarray | None, order: RowOrder
) -> LearningTask:
    encoder = encoder_for(head, dataset.schema, settings)
    settings.check_size(order.rows, encoder.width)
    if (comparator := getattr(settings, "comparator", None)) and len(comparator) != encoder.width:
        raise ValueError(
            f"the comparator has {len(comparator)} weights and needs {encoder.width}: "
            "one for each column, then each category, then the intercept"
        )
    checkpoints = order.checkpoints if settings.fit_certifies and not settings.traced else ()
    return LearningTask(
        settings,
        dataset.schema,
        classes,
        None if classes is not None else settings.given_range or range_of(head),
        encoder,
        order.set_aside,
        order.grouping,
        history={*order.checkpoints, *(order.rows * (step + 1) // HISTORY_POINTS for step in range(HISTORY_POINTS))},
        checkpoints=dict.fromkeys(checkpoints, math.log(2 * len(order.checkpoints)) + _run_nats(settings)),
        admits_categories=not (settings.shuffle or settings.fit_certifies),  # the first rows may be no fair sample
    )


def _run_grid(
    runner: Runner, task: LearningTask, blocks: Iterable[Block], order: RowOrder, progress: Progress
) -> list[LearnerRun]:
    runs = [LearnerRun(task, parameter, traced=task.settings.traced) for parameter in task.settings.grid]
    if len(runs) == 1:  # sending the rows to a worker would cost more than learning them
        runner = Runner(local=True)
    for block in blocks:
        progress("Learning", runs[0].learner.seen, order.rows)
        shared = runner.hold(join, [block])
        runs = runner.map(LearnerRun.learn, [(run, shared) for run in runs])
    return runs


def _model(choice: _Choice) -> OnlineModel:
    run, tested, certificate = choice
    share = _stream_share(run.task.settings)
    # If a stream follows, the kept hypothesis and the stream's own checkpoints each have half of the stream's share.
    carried = replace(tested, nats=tested.nats + math.log1p(-share) + math.log(2))
    candidates = () if tested.hypothesis.kind == "average" else (carried,)
    return run.model((tested.hypothesis, certificate), candidates=candidates, stream_nats=-math.log(share))


def _stream_share(settings: OnlineSettings) -> float:
    return bounds.stream_share(announced=settings.shuffle and settings.random_order)


def _run_nats(settings: OnlineSettings) -> float:
    """Each run of the grid has the share exp(-nats) of delta, after a share has been kept for a stream."""
    return math.log(len(settings.grid)) - math.log1p(-_stream_share(settings))


def _paper_terms(run: LearnerRun) -> tuple[int, float, float]:
    """The n, delta and L of the paper's theorems."""
    return run.counted, run.task.settings.delta / math.exp(_run_nats(run.task.settings)), run.task.max_loss


def _checkpoint(run: LearnerRun, index: int) -> _Choice:
    return _Choice(run, run.candidates[index], run.certificate(run.candidates[index]))


def _counted_path(run: LearnerRun) -> tuple[np.ndarray, np.ndarray]:
    """For each hypothesis that predicted a counted row, how many rows it had learnt, and its weights."""
    # The path lists a hypothesis once, when it first appears. Until its next mistake its estimate only grows.
    times, weights = run.learner.path()
    first = np.searchsorted(times, run.task.set_aside, side="right") - 1
    counted = slice(first, np.searchsorted(times, run.learner.seen))
    return np.maximum(times[counted], run.task.set_aside), weights[counted]


def _penalized(run: LearnerRun, rows: Block, order: RowOrder) -> _Choice:
    times, weights = _counted_path(run)
    tiles = run.scorer.tiles(rows.features, weights)
    jobs = [(run, rows, tiles[task::_TESTING_TASKS], times, weights) for task in range(min(_TESTING_TASKS, len(tiles)))]
    later, losses = len(rows) - times, np.sum(Runner(local=True).map(_later_losses, jobs), axis=0)
    nats = math.log(run.counted) + _run_nats(run.task.settings)

    def tested(index: int) -> TestedHypothesis:
        hypothesis = run.hypothesis("iterate", int(times[index]), weights[index])
        return TestedHypothesis(hypothesis, nats, float(later[index]), float(losses[index]))

    shown = np.searchsorted(times, order.checkpoints, side="right") - 1
    run.bounds = {int(times[index]): run.task.bound(tested(index)) for index in shown}
    best = tested(int(bounds.penalized_estimates(losses, later, *_paper_terms(run)).argmin()))
    paper = bounds.penalized_bound(run.loss, *_paper_terms(run))
    return _Choice(run, best, replace(run.certificate(best), paper=paper))


def _later_losses(run: LearnerRun, rows: Block, tiles: list[slice], times: np.ndarray, weights: np.ndarray) -> Any:
    """Each hypothesis's total loss on those rows of these tiles that it had not learnt."""
    task, targets, totals = run.task, run.task.targets(rows.labels), np.zeros(len(weights))
    for tile in tiles:
        if due := np.searchsorted(times, tile.stop):
            encoded, categories = task.encoder(rows.features[tile]), len(task.encoder.encoding.categories)
            scores, shares = run.scorer.scores(encoded, weights[:due], categories), np.ones(len(targets[tile]))
            add_later_losses(scores, targets[tile], shares, times - tile.start, task.y_range is not None, totals)
    return totals


def _with_margin_bound(choice: _Choice, rows: Block) -> _Choice:
    margin_bound = bounds.penalized_bound(least_mistake_bound(choice.run, rows), *_paper_terms(choice.run))
    return choice._replace(certificate=replace(choice.certificate, margin_bound=margin_bound))


def _average(run: LearnerRun) -> _Choice:
    hypothesis = run.hypothesis("average", run.learner.seen, _counted_path(run)[1])
    tested = TestedHypothesis(hypothesis, _run_nats(run.task.settings), run.counted, run.loss)
    most_loss = bounds.ridge_loss_bound(run.learner.least_loss, run.learner.log_determinant, run.task.max_loss)
    risk, eigenvalue_bound = (bounds.average_bound(loss, *_paper_terms(run)) for loss in (run.loss, most_loss))
    certificate = replace(run.certificate(tested), risk=risk, paper=risk, eigenvalue_bound=eigenvalue_bound)
    return _Choice(run, tested, certificate)
