"""Learning from batches in the order in which they come."""

import math
import weakref
from copy import copy
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate.groups import Groups, find_groups
from dlmdist.certificate.overlap import combine, find_overlap, sketch_block
from dlmdist.data.blocks import Block, Table, join
from dlmdist.data.classes import class_array
from dlmdist.data.schema import category_code
from dlmdist.data.sketch import RowSketch
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner, silent
from dlmdist.online.checkpoint_losses import WeightsTester, stacked
from dlmdist.online.features import Encoder, dense
from dlmdist.online.model import Array, Candidate, FirstRows, Grouping, HistoryPoint, OnlineModel
from dlmdist.online.preparing import encoder_for, needs_head, targets_of, two_classes
from dlmdist.online.ridge import KernelRidge
from dlmdist.online.runs import LearnerRun, LearningTask, has_whole_losses, stretches
from dlmdist.settings.online import OnlineSettings

STREAM_HEAD = 200
"""The first rows of a stream fix its encoding. Until it has that many, it is learnt again from its start."""
NEEDS_RANGE = "partial_fit needs y_range=(low, high): it cannot take a range from rows that have not come yet"

_CHECKPOINTS = [STREAM_HEAD << doublings for doublings in range(48)]
_HISTORY = sorted({round(STREAM_HEAD * 2 ** (step / 4)) for step in range(-16, 4 * 48)})
_RECENT_CANDIDATES = 6
_FALSE_ALARM = 1e-10  # the chance that a batch of new rows is taken for old ones; a stream has very many batches
_FIXED = ("kernel", "gamma", "degree", "coef0", "fit_intercept", "scale")
_factorised: dict[int, KernelRidge] = {}
"""By the id of the model that each made, while that lives. Factorising again in every call would take cubic time."""


@dataclass(frozen=True)
class _Batch:
    """Where a batch stands in a stream in random order."""

    start: int
    checkpoints: dict[int, int]
    """For each number of rows learnt at which hypotheses are saved, the checkpoint's number from 1."""
    weights: np.ndarray | None
    """With groups, one over the size of each row's group."""


def extend(
    model: OnlineModel | None,
    table: Table,
    settings: OnlineSettings,
    *,
    classes: Any = None,
    progress: Progress = silent,
) -> OnlineModel:
    """The model after the table's rows too. The given model is left as it is."""
    _check_settings(model, settings)
    dataset = Dataset(table, Runner(), passes=table.in_memory or _certifies(settings))
    known = _classes(model, dataset, classes) if settings.learner == "perceptron" else None
    if settings.kernel:
        settings.check_size(dataset.rows + (model.rows if model else 0), table.schema.width, streaming=True)
    groups = _find_groups(model, dataset) if _certifies(settings) else None
    grouping = _grouping(model, groups)
    batch = _plan_batch(model.rows if model else 0, dataset.rows, groups) if _certifies(settings) else None
    candidates = list(model.state.candidates) if model and batch else []
    first_rows = _first_rows(model) if model else None
    run = _resume(model, settings, known, grouping) if model and first_rows is None else None
    schema = model.schema if model else table.schema
    set_aside = STREAM_HEAD * needs_head(schema, settings)
    sketches: list[RowSketch] = []
    for rows in filter(len, dataset.blocks()):
        progress("Learning", sketches[0].rows if sketches else 0, None)
        block = Block(rows.features, targets_of(rows, known), categories=rows.categories)
        sketches = [combine([*sketches, sketch_block(rows, grouped=table.has_groups or batch is not None)])]
        if run is None or first_rows is not None:
            block = block if first_rows is None else _join_any([first_rows, block])
            first_rows = block if len(block) < set_aside else None
            encoder = encoder_for(block.take(slice(set_aside)), schema, settings)
            settings.check_size(len(block), encoder.width, streaming=True)
            parameter, y_range = (model.parameter, model.y_range) if model else (settings.grid[0], settings.given_range)
            run = LearnerRun(LearningTask(settings, schema, known, y_range, encoder, set_aside, grouping), parameter)
        candidates = Runner(local=True).call(_learn, run, block, candidates, batch)  # BLAS threads stall on few rows
    if run is None or not sketches:
        raise ValueError("the table has no rows")
    extended = replace(_model(model, run, candidates, first_rows), sketch=_joint_sketch(model, sketches[0], settings))
    if isinstance(run.learner, KernelRidge):
        _factorised[id(extended)] = run.learner
        weakref.finalize(extended, _factorised.pop, id(extended))
    return extended


def _find_groups(model: OnlineModel | None, dataset: Dataset) -> Groups | None:
    if model and model.grouping == "groups" and not dataset.table.has_groups:
        raise ValueError("the earlier rows came in groups, so a certificate needs the groups of these rows too")
    return find_groups(dataset)


def _grouping(model: OnlineModel | None, groups: Groups | None) -> Grouping | None:
    """Once a group has counted with its mean loss, the binomial tail no longer applies."""
    earlier = model.grouping if model else None
    return groups.source if groups and has_whole_losses(earlier) else earlier


def _plan_batch(start: int, rows: int, groups: Groups | None) -> _Batch:
    due = {stop: number for number, stop in enumerate(_CHECKPOINTS, 1) if start < stop <= start + rows}
    if groups is None:
        return _Batch(start, due, None)
    # A checkpoint waits until every group that has begun is complete.
    sizes = np.bincount(groups.index)
    begun = np.cumsum(sizes)[np.maximum.accumulate(groups.index)]
    complete = start + begun[begun == np.arange(1, rows + 1)]
    checkpoints = {int(complete[np.searchsorted(complete, stop)]): number for stop, number in due.items()}
    return _Batch(start, checkpoints, 1 / sizes[groups.index])


def _joint_sketch(model: OnlineModel | None, batch: RowSketch, settings: OnlineSettings) -> RowSketch:
    """The sketch of all rows so far. The columns in use change as a stream goes on, so it is of whole rows only."""
    if model is None or model.sketch is None:
        return batch
    if _certifies(settings) and (reason := find_overlap(model.sketch, batch, _FALSE_ALARM)):
        raise ValueError(f"random_order states that every batch is new, but {reason}; leave it off to learn them again")
    return combine([replace(model.sketch, used=None), batch])


def _model(
    earlier: OnlineModel | None, run: LearnerRun, candidates: list[Candidate], first_rows: Block | None
) -> OnlineModel:
    looks, stream_nats = (earlier.state.looks, earlier.state.stream_nats) if earlier else (0, 0.0)
    state = {"candidates": tuple(candidates), "stream_nats": stream_nats}
    if not any(each.rows for each in candidates):
        stored = None if first_rows is None else _stored(first_rows)
        return run.model(run.iterate(), None, looks=looks, first_rows=stored, **state)
    # The caller may stop at the certificate that looks best, so the k-th gets 1 / (k (k + 1)) of the stream's share.
    looks += 1
    paid = [replace(each, nats=each.nats + stream_nats + math.log(looks * (looks + 1))) for each in candidates]
    best = min(paid, key=run.task.bound)
    certificate = run.certificate(best)
    if (point := run.history.get(best.hypothesis.rows)) is not None:
        run.history[point.rows] = HistoryPoint(point.rows, point.loss, certificate.risk)
    return run.model(best.hypothesis, certificate, looks=looks, **state)


def _learn(run: LearnerRun, block: Block, candidates: list[Candidate], batch: _Batch | None) -> list[Candidate]:
    """Learns the rows. In a stream in random order they first test the candidates, and checkpoints add new ones."""
    checkpoints = sorted(batch.checkpoints) if batch else []
    for rows in stretches(run.learner.seen, len(block), checkpoints, len(block)):
        part = block.take(rows)
        if batch and candidates:
            first = run.learner.seen - batch.start
            part.weights = None if batch.weights is None else batch.weights[first : first + len(part)]
            candidates = _tested_on(part, run, candidates)
        run.admit_categories(part)
        run.learn(part, _history_within(run, part), checkpoints)
        if batch and run.saved:
            number = batch.checkpoints[run.learner.seen]
            candidates += [Candidate(each, math.log(4 * number * (number + 1)), 0.0, 0.0) for each in run.saved]
            run.saved = []
            older, recent = candidates[:-_RECENT_CANDIDATES], candidates[-_RECENT_CANDIDATES:]
            candidates = sorted(older, key=run.task.bound)[:1] + recent
    return candidates


def _tested_on(rows: Block, run: LearnerRun, candidates: list[Candidate]) -> list[Candidate]:
    """Each candidate is scored as it would predict: with the categories that were known when it was saved."""
    tested = []
    for categories, alike in groupby(candidates, lambda each: each.hypothesis.categories):
        members = list(alike)
        weights, first_keys = stacked([each.hypothesis for each in members]), np.zeros(len(members), np.int64)
        totals = WeightsTester(run.task, run.scorer(categories), weights, first_keys)(
            rows, np.zeros(len(rows), np.int64)
        )
        tested += [
            replace(each, rows=each.rows + count, loss=each.loss + loss)
            for each, count, loss in zip(members, *totals.tolist(), strict=True)
        ]
    return tested


def _certifies(settings: OnlineSettings) -> bool:
    return settings.random_order and settings.select != "last"


def _history_within(run: LearnerRun, block: Block) -> list[int]:
    return [rows for rows in _HISTORY if 0 < rows - run.learner.seen <= len(block)]


def _check_settings(model: OnlineModel | None, settings: OnlineSettings) -> None:
    name = settings.grid_name
    if settings.random_order and settings.select not in ("checkpoint", "last"):
        raise ValueError(f'a stream is certified by checkpoints, not by select="{settings.select}"')
    if model is None:
        if len(settings.grid) > 1:
            raise ValueError(f"partial_fit needs one value of {name}, not a grid")
        if settings.learner == "ridge" and settings.given_range is None:
            raise ValueError(NEEDS_RANGE)
        return
    now = settings.parameters()
    changed = [key for key in _FIXED if now[key] != model.settings.get(key)]
    changed += [name] * (model.parameter not in settings.grid)
    changed += ["y_range"] * (settings.given_range not in (None, model.y_range))
    if changed:
        raise ValueError(f"{changed[0]} has changed since the model began to learn; call fit to start again")


def _classes(model: OnlineModel | None, dataset: Dataset, given: Any) -> np.ndarray:
    if model:
        if given is not None and np.unique(given).tolist() != list(model.classes):
            raise ValueError(f"classes={given!r} differs from the model's classes, {list(model.classes)}")
        return class_array(model)
    if given is not None:
        return two_classes(np.unique(given))
    if len(found := dataset.class_counts[0]) < 2:
        raise ValueError("the first batch has 1 class; name both with classes=")
    return two_classes(found)


def _resume(
    model: OnlineModel, settings: OnlineSettings, classes: np.ndarray | None, grouping: Grouping | None
) -> LearnerRun:
    encoder = Encoder(model.encoding, model.kernel)
    task = LearningTask(settings, model.schema, classes, model.y_range, encoder, model.set_aside, grouping)
    run = LearnerRun(task, model.parameter)
    arrays = {name: array.values for name, array in model.state.arrays.items()}
    if arrays.keys() != run.learner.state().keys():
        raise ValueError("the model's state is damaged, so it cannot go on learning")
    if id(model) in _factorised:
        run.learner = copy(_factorised[id(model)])  # it replaces its arrays, and never writes to them
    else:
        run.learner.restore(arrays, model.support.values if model.support else None, model.rows)
    run.loss, run.clipped = model.state.cumulative_loss, model.clipped
    run.history = {point.rows: HistoryPoint(point.rows, point.loss, None) for point in model.history}
    return run


def _stored(block: Block) -> FirstRows:
    from scipy.sparse import coo_array

    cells = coo_array(block.features)
    texts = (block.categories[code] for code in sorted(block.categories.keys() & set(cells.data.tolist())))
    return FirstRows(Array.of([cells.row, cells.col, cells.data]), Array.of(block.labels), tuple(texts))


def _first_rows(model: OnlineModel) -> Block | None:
    if (stored := model.state.first_rows) is None:
        return None
    from scipy.sparse import csr_array

    rows, columns, values = stored.cells.values
    features = csr_array((values, (rows.astype(int), columns.astype(int))), shape=(model.rows, model.schema.width))
    return Block(features, stored.targets.values, categories={category_code(text): text for text in stored.categories})


def _join_any(blocks: list[Block]) -> Block:
    """The last block decides whether the rows are dense or sparse."""
    from scipy.sparse import csr_array

    convert = dense if isinstance(blocks[-1].features, np.ndarray) else csr_array
    return join([Block(convert(block.features), block.labels, categories=block.categories) for block in blocks])
