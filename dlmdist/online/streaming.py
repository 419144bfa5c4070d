"""`partial_fit`: learning from batches in the order in which they come."""

import math
import weakref
from copy import copy
from functools import partial
from operator import call
from typing import Any

import numpy as np
from msgspec.structs import replace
lazy from scipy.sparse import coo_array, csr_array

from dlmdist.certificate.groups import Groups, find_groups
from dlmdist.certificate.online import has_whole_losses
from dlmdist.certificate.overlap import combine, find_overlap, sketch_block
from dlmdist.data.blocks import Block, Table, join
from dlmdist.data.classes import class_array
from dlmdist.data.schema import category_code
from dlmdist.data.sketch import RowSketch
from dlmdist.engine.blas import serial_blas
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner, silent
from dlmdist.online.features import Encoder, dense
from dlmdist.online.model import Array, FirstRows, OnlineModel
from dlmdist.online.preparing import encoder_for, needs_head, two_classes, with_targets
from dlmdist.online.ridge import KernelRidge
from dlmdist.online.runs import LearnerRun, LearningTask
from dlmdist.settings.online import OnlineSettings

NEEDS_RANGE = "partial_fit needs y_range=(low, high): it cannot take a range from rows that have not come yet"

_HEAD = 200  # so many first rows fix the encoding; a shorter stream is learnt again from its start with each batch
_CHECKPOINTS = [_HEAD << doublings for doublings in range(48)]
_HISTORY = {round(_HEAD * 2 ** (step / 4)) for step in range(-16, 4 * 48)}
_RECENT_CANDIDATES = 6  # these go on being tested, with the best of the earlier ones
_FALSE_ALARM = 1e-10  # the chance that a batch of new rows is taken for old ones; a stream has very many batches
_ROWS_FOR_THREADS = 100_000  # a block this long is sketched on a second thread while it is learnt
_FIXED = ("kernel", "gamma", "degree", "coef0", "fit_intercept", "scale")
_factorised: dict[int, KernelRidge] = {}
"""By the id of the model that each made, while that lives. Factorising again in every call would take cubic time."""


@serial_blas()  # more threads would stall on a few rows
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
    certifies = settings.stream_certifies
    dataset = Dataset(table, Runner(), passes=table.in_memory or certifies)
    classes = _classes(model, dataset, classes) if settings.learner == "perceptron" else None
    schema, start, grouping = (model.schema, model.rows, model.grouping) if model else (table.schema, 0, None)
    parameter, y_range = (model.parameter, model.y_range) if model else (settings.grid[0], settings.given_range)
    if settings.kernel:
        settings.check_size(start + dataset.rows, schema.width, streaming=True)
    if certifies and grouping == "groups" and not table.has_groups:
        raise ValueError("the earlier rows came in groups, so a certificate needs the groups of these rows too")
    groups = find_groups(dataset) if certifies else None
    task_for = partial(
        LearningTask,
        settings,
        schema,
        classes,
        y_range,
        # Once a group has counted with its mean loss, the binomial tail no longer applies.
        grouping=groups.source if groups and has_whole_losses(grouping) else grouping,
        history=_HISTORY,
        checkpoints=_checkpoints(start, dataset.rows, groups) if certifies else {},
        recent_candidates=_RECENT_CANDIDATES,
        admits_categories=True,
    )
    first_rows = model.state.first_rows if model else None
    run = None
    if model and not first_rows:
        run = _resumed(model, task_for(Encoder(model.encoding, model.kernel), model.set_aside))
    set_aside, weights = _HEAD * needs_head(schema, settings), groups.row_weights() if groups else None
    done, sketches = 0, list[RowSketch]()
    for rows in filter(len, dataset.blocks()):
        progress("Learning", done, None)
        block = with_targets(rows, classes, None if weights is None else weights[done : done + len(rows)])
        done += len(rows)
        if run is None or first_rows:
            block = _after(first_rows, block) if first_rows else block
            first_rows = _stored(block) if len(block) < set_aside else None
            encoder = encoder_for(block.take(slice(set_aside)), schema, settings)
            settings.check_size(len(block), encoder.width, streaming=True)
            run = LearnerRun(task_for(encoder, set_aside), parameter)
        runner = Runner(1 if len(rows) < _ROWS_FOR_THREADS else None, local=True)
        _, sketch = runner.map(call, [(run.learn, block), (sketch_block, rows, None, table.has_groups or certifies)])
        sketches = [combine([*sketches, sketch])]
    if run is None or not done:
        raise ValueError("the table has no rows")
    extended = replace(_model(model, run, first_rows), sketch=_joint_sketch(model, sketches[0], certifies))
    if isinstance(run.learner, KernelRidge):
        _factorised[id(extended)] = run.learner
        weakref.finalize(extended, _factorised.pop, id(extended))
    return extended


def _checkpoints(start: int, rows: int, groups: Groups | None) -> dict[int, float]:
    """Those within a batch, with their nats. Each hypothesis of the j-th has the share 1 / (4 j (j + 1))."""
    due = {stop: math.log(4 * j * (j + 1)) for j, stop in enumerate(_CHECKPOINTS, 1) if start < stop <= start + rows}
    if groups is None:
        return due
    # A checkpoint waits until every group that has begun is complete.
    begun = np.cumsum(np.bincount(groups.index))[np.maximum.accumulate(groups.index)]
    complete = start + begun[begun == np.arange(1, rows + 1)]
    return {int(complete[np.searchsorted(complete, stop)]): nats for stop, nats in due.items()}


def _joint_sketch(model: OnlineModel | None, batch: RowSketch, certifies: bool) -> RowSketch:
    """The sketch of all rows so far. The columns in use change as a stream goes on, so it is of whole rows only."""
    if model is None or model.sketch is None:
        return batch
    if certifies and (reason := find_overlap(model.sketch, batch, _FALSE_ALARM)):
        raise ValueError(f"random_order states that every batch is new, but {reason}; leave it off to learn them again")
    return combine([replace(model.sketch, used=None), batch])


def _model(earlier: OnlineModel | None, run: LearnerRun, first_rows: FirstRows | None) -> OnlineModel:
    looks, stream_nats = (earlier.state.looks, earlier.state.stream_nats) if earlier else (0, 0.0)
    certified = None
    if any(each.rows for each in run.candidates):
        # The caller may stop at the best certificate, so the k-th gets 1 / (k (k + 1)) of the stream's share.
        looks += 1
        paid = [replace(each, nats=each.nats + stream_nats + math.log(looks * (looks + 1))) for each in run.candidates]
        best = min(paid, key=run.task.bound)
        certified = best.hypothesis, run.certificate(best)
    candidates = tuple(run.candidates)
    return run.model(certified, candidates=candidates, looks=looks, stream_nats=stream_nats, first_rows=first_rows)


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
    changed = [key for key in _FIXED if getattr(settings, key) != model.settings.get(key)]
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


def _resumed(model: OnlineModel, task: LearningTask) -> LearnerRun:
    run = LearnerRun(task, model.parameter)
    arrays = {name: array.values for name, array in model.state.arrays.items()}
    if arrays.keys() != run.learner.state().keys():
        raise ValueError("the model's state is damaged, so it cannot go on learning")
    if id(model) in _factorised:
        run.learner = copy(_factorised[id(model)])  # it replaces its arrays, and never writes to them
    else:
        run.learner.restore(arrays, model.support.values if model.support else None, model.rows)
    run.loss, run.clipped = model.state.cumulative_loss, model.clipped
    run.mean_losses = {point.rows: point.loss for point in model.history}
    run.candidates = list(model.state.candidates) if task.settings.stream_certifies else []
    return run


def _stored(block: Block) -> FirstRows:
    cells = coo_array(block.features)
    texts = (block.categories[code] for code in sorted(block.categories.keys() & set(cells.data.tolist())))
    return FirstRows(Array.of([cells.row, cells.col, cells.data]), Array.of(block.labels), tuple(texts))


def _after(stored: FirstRows, block: Block) -> Block:
    """The stream's first rows and then the block, which decides whether they are dense or sparse."""
    (rows, columns, values), targets = stored.cells.values, stored.targets.values
    features = csr_array((values, (rows.astype(int), columns.astype(int))), (len(targets), block.features.shape[1]))
    first = Block(
        dense(features) if isinstance(block.features, np.ndarray) else features,
        targets,
        categories={category_code(text): text for text in stored.categories},
        weights=None if block.weights is None else np.zeros(len(targets)),  # no checkpoint comes before them
    )
    return join([first, block])
