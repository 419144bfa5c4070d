"""One pass over a whole table, and the conversion of that pass into a certified hypothesis."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dlmdist.certificate.online import average_bound, penalized_bound, penalized_estimates, ridge_loss_bound
from dlmdist.data.blocks import Block, Table, join
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner, silent
from dlmdist.online.comparators import least_mistake_bound
from dlmdist.online.later_rows import Frontier, WeightsTester, checkpoints_for, later_totals, stacked
from dlmdist.online.model import Contender, OnlineCertificate, OnlineModel
from dlmdist.online.preparing import encoder_for, head_size, needs_head, range_of, two_classes
from dlmdist.online.runs import Problem, Run
from dlmdist.online.settings import Settings
from dlmdist.online.shuffle import in_order, split_head

_MOMENTS = 50


class _Choice(NamedTuple):
    run: Run
    tested: Contender
    certificate: OnlineCertificate


def train(table: Table, settings: Settings, *, workdir: Any = None, progress: Progress = silent) -> OnlineModel:
    if not (settings.shuffle or settings.random_order):
        if len(settings.grid) > 1:
            raise ValueError("rows in stored order give no certificate to choose by, so a grid needs shuffle=True")
        select = "last"
    else:
        select = settings.select
    if workdir is not None and "://" in str(workdir):
        raise ValueError(f"workdir must be a folder on this machine, not {workdir}")
    dataset = Dataset(table, Runner())
    classes = two_classes(dataset.class_counts[0]) if settings.learner == "perceptron" else None
    rows, seed = dataset.rows, settings.random_state if settings.shuffle else None
    set_aside = head_size(rows) * needs_head(table.schema, settings)
    settings.check_size(rows, table.schema.width)
    checkpoints = checkpoints_for(rows, set_aside)
    frontier = Frontier(range(rows) if settings.traced else checkpoints)

    at_once = settings.traced or settings.kernel is not None  # these keep the rows anyway
    with closing(in_order(dataset, classes, seed, at_once=at_once, workdir=workdir, progress=progress)) as ordered:
        head, ordered_again = split_head(ordered, set_aside)
        y_range = None if classes is not None else settings.y_range or range_of(np.asarray(head.labels))
        problem = Problem(
            settings, table.schema, classes, y_range, encoder_for(head, table.schema, settings), set_aside
        )
        _check_width(problem, rows)
        blocks = frontier.watch(ordered_again)
        kept = list(blocks) if settings.traced else []
        runs = _learn(dataset, problem, iter(kept) if kept else blocks, checkpoints, select, progress)

    if select == "last":
        return runs[0].model(runs[0].iterate(), None)
    progress("Certifying", 0, None)
    if select == "average":
        choices = [_average(run) for run in runs]
    else:
        candidates = [_candidates(run, select) for run in runs]
        testers = [
            WeightsTester(problem, run.scorer, weights, frontier.first_keys(times))
            for run, (times, weights) in zip(runs, candidates, strict=True)
        ]
        totals = later_totals(dataset, classes, seed, testers)
        choices = [
            _best_checkpoint(run, total) if select == "checkpoint" else _penalized(run, *each, total, checkpoints)
            for run, each, total in zip(runs, candidates, totals, strict=True)
        ]
    run, tested, certificate = min(choices, key=lambda choice: choice.certificate.risk)
    if select == "penalized" and classes is not None:
        mistakes = dataset.runner.call(least_mistake_bound, run, join(kept))
        margin_bound = penalized_bound(mistakes, run.counted, settings.delta / len(runs), 1.0)
        certificate = msgspec.structs.replace(certificate, margin_bound=margin_bound)
    # If a stream follows, its own checkpoints take the other half of delta.
    carried = () if select == "average" else (msgspec.structs.replace(tested, nats=tested.nats + math.log(2)),)
    return run.model(tested.hypothesis, certificate, contenders=carried)


def _check_width(problem: Problem, rows: int) -> None:
    width, comparator = problem.encoder.width, problem.settings.comparator
    problem.settings.check_size(rows, width)
    if comparator and len(comparator) != width:
        raise ValueError(
            f"the comparator has {len(comparator)} weights and needs {width}: "
            "one for each column, then each category, then the intercept"
        )


def _learn(
    dataset: Dataset, problem: Problem, blocks: Iterator[Block], checkpoints: list[int], select: str, progress: Progress
) -> list[Run]:
    runner, settings = dataset.runner, problem.settings
    runs = [Run(problem, parameter, traced=settings.traced) for parameter in settings.grid]
    moments = {*checkpoints, *(dataset.rows * step // _MOMENTS for step in range(1, _MOMENTS + 1))}
    marks = (tuple(moments), tuple(checkpoints) if select == "checkpoint" else ())
    for block in blocks:
        progress("Learning", runs[0].learner.seen, dataset.rows)
        if len(runs) == 1 and runner.client:  # sending the rows to a worker would cost more than learning them
            runs[0].learn(block, *marks)
        else:
            shared = runner.hold(_same, block)
            runs = runner.map(_advance, [(run, shared, *marks) for run in runs])
    return runs


def _same(block: Block) -> Block:
    return block


def _advance(run: Run, block: Block, moments: Sequence[int], checkpoints: Sequence[int]) -> Run:
    run.learn(block, moments, checkpoints)
    return run


def _candidates(run: Run, select: str) -> tuple[np.ndarray, np.ndarray]:
    """How many rows each hypothesis had learnt, and its weights."""
    if select == "checkpoint":
        return np.array([each.rows for each in run.saved]), stacked(run.saved)
    # The path lists a hypothesis once, when it first appears. Until its next mistake its estimate only grows.
    times, weights = run.learner.path()
    first = np.searchsorted(times, run.problem.set_aside, side="right") - 1
    counted = slice(first, np.searchsorted(times, run.learner.seen))
    return np.maximum(times[counted], run.problem.set_aside), weights[counted]


def _best_checkpoint(run: Run, totals: np.ndarray) -> _Choice:
    nats = math.log(len(run.saved) * len(run.problem.settings.grid))
    choices = []
    for hypothesis, rows, loss in zip(run.saved, *totals.tolist(), strict=True):
        tested = Contender(hypothesis, nats, int(rows), loss)
        choices.append(_Choice(run, tested, run.certificate(tested)))
        run.note_bound(hypothesis.rows, choices[-1].certificate.risk)
    return min(choices, key=lambda choice: choice.certificate.risk)


def _penalized(run: Run, times: np.ndarray, weights: np.ndarray, totals: np.ndarray, shown: list[int]) -> _Choice:
    problem, runs, (later, losses) = run.problem, len(run.problem.settings.grid), totals
    delta, nats = problem.settings.delta / runs, math.log(run.counted * runs)
    best = int(penalized_estimates(losses, later, run.counted, delta, problem.max_loss).argmin())
    for index in {best, *(np.searchsorted(times, shown, side="right") - 1).tolist()}:
        run.note_bound(int(times[index]), problem.bound(int(later[index]), float(losses[index]), nats))
    hypothesis = run.hypothesis("iterate", int(times[best]), weights[best])
    tested = Contender(hypothesis, nats, int(later[best]), float(losses[best]))
    paper = penalized_bound(run.loss, run.counted, delta, problem.max_loss)
    return _Choice(run, tested, run.certificate(tested, paper=paper))


def _average(run: Run) -> _Choice:
    problem, learner, runs = run.problem, run.learner, len(run.problem.settings.grid)
    terms = (run.counted, problem.settings.delta / runs, problem.max_loss)
    risk = average_bound(run.loss, *terms)
    most_loss = ridge_loss_bound(learner.least_loss, learner.log_determinant, problem.max_loss)
    hypothesis = run.hypothesis("average", learner.seen, _candidates(run, "average")[1])
    tested = Contender(hypothesis, math.log(runs), run.counted, run.loss)
    run.note_bound(learner.seen, risk)
    certificate = run.certificate(tested, risk=risk, paper=risk, eigenvalue_bound=average_bound(most_loss, *terms))
    return _Choice(run, tested, certificate)
