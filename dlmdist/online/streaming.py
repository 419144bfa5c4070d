"""Learning from batches in the order in which they come."""

import math
import weakref
from copy import copy
from typing import Any

import msgspec
import numpy as np

from dlmdist.data.blocks import Block, Table, join
from dlmdist.data.classes import class_array
from dlmdist.data.schema import category_code
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Progress, Runner, silent
from dlmdist.online.features import Encoder, dense
from dlmdist.online.later_rows import WeightsTester, stacked
from dlmdist.online.model import Array, Contender, FirstRows, Moment, OnlineModel
from dlmdist.online.preparing import encoder_for, needs_head, two_classes
from dlmdist.online.ridge import KernelRidge
from dlmdist.online.runs import Problem, Run, stretches
from dlmdist.online.settings import Settings
from dlmdist.online.shuffle import in_order

STREAM_HEAD = 200
"""The first rows of a stream fix its encoding. Until it has that many, it is learnt again from its start."""
NEEDS_RANGE = "partial_fit needs y_range=(low, high): it cannot take a range from rows that have not come yet"

_CHECKPOINTS = [STREAM_HEAD << doublings for doublings in range(48)]
_MOMENTS = sorted({round(STREAM_HEAD * 2 ** (step / 4)) for step in range(-16, 4 * 48)})
_RECENT_CONTENDERS = 6
_FIXED = ("kernel", "gamma", "degree", "coef0", "fit_intercept", "scale")
_factorised: dict[int, KernelRidge] = {}
"""By the id of the model that each made, while that lives. Factorising again in every call would take cubic time."""


def extend(
    model: OnlineModel | None, table: Table, settings: Settings, *, classes: Any = None, progress: Progress = silent
) -> OnlineModel:
    """The model after the table's rows too. The given model is left as it is."""
    _check_settings(model, settings)
    dataset = Dataset(table, Runner(), passes=table.in_memory)
    known = _classes(model, dataset, classes) if settings.learner == "perceptron" else None
    first_rows = _first_rows(model) if model else None
    run = _resume(model, settings, known) if model and first_rows is None else None
    contenders = list(model.state.contenders) if model and _certifies(settings) else []
    if settings.kernel:
        _check_size(settings, dataset.rows + (model.rows if model else 0), table.schema.width)
    schema = model.schema if model else table.schema
    set_aside = STREAM_HEAD * needs_head(schema, settings)
    new_rows = 0
    for _, block in in_order(dataset, known, None):
        progress("Learning", new_rows, None)
        new_rows += len(block)
        if not len(block):
            continue
        if run is None or first_rows is not None:
            block = block if first_rows is None else _join_any([first_rows, block])
            first_rows = block if len(block) < set_aside else None
            encoder = encoder_for(block.take(slice(set_aside)), schema, settings)
            _check_size(settings, len(block), encoder.width)
            parameter, y_range = (model.parameter, model.y_range) if model else (settings.grid[0], settings.y_range)
            run = Run(Problem(settings, schema, known, y_range, encoder, set_aside), parameter)
        contenders = Runner(local=True).call(_learn, run, block, contenders)  # BLAS threads stall on small batches
    if run is None or not new_rows:
        raise ValueError("the table has no rows")
    extended = _model(run, contenders, model.state.looks if model else 0, first_rows)
    if isinstance(run.learner, KernelRidge):
        _factorised[id(extended)] = run.learner
        weakref.finalize(extended, _factorised.pop, id(extended))
    return extended


def _model(run: Run, contenders: list[Contender], looks: int, first_rows: Block | None) -> OnlineModel:
    if not any(each.rows for each in contenders):
        stored = None if first_rows is None else _stored(first_rows)
        return run.model(run.iterate(), None, contenders=tuple(contenders), looks=looks, first_rows=stored)
    # The caller may stop at the certificate that looks best, so the k-th one gets 1 / (k (k + 1)) of delta.
    looks += 1
    paid = [msgspec.structs.replace(each, nats=each.nats + math.log(looks * (looks + 1))) for each in contenders]
    best = min(paid, key=lambda each: run.problem.bound(each.rows, each.loss, each.nats))
    certificate = run.certificate(best)
    if (moment := run.history.get(best.hypothesis.rows)) is not None:
        run.history[moment.rows] = Moment(moment.rows, moment.loss, certificate.risk)
    return run.model(best.hypothesis, certificate, contenders=tuple(contenders), looks=looks)


def _learn(run: Run, block: Block, contenders: list[Contender]) -> list[Contender]:
    """Learns the rows. In a stream in random order they first test the contenders, and checkpoints add new ones."""
    if not _certifies(run.problem.settings):
        run.learn(block, _moments_within(run, block))
        return []
    for rows in stretches(run.learner.seen, len(block), _CHECKPOINTS, len(block)):
        part = block.take(rows)
        if contenders:
            weights, zeros = stacked([each.hypothesis for each in contenders]), np.zeros(len(contenders), np.int64)
            _, losses = WeightsTester(run.problem, run.scorer, weights, zeros)(part, np.zeros(len(part), np.int64))
            contenders = [
                Contender(each.hypothesis, each.nats, each.rows + len(part), each.loss + loss)
                for each, loss in zip(contenders, losses.tolist(), strict=True)
            ]
        run.learn(part, _moments_within(run, part), _CHECKPOINTS)
        if run.saved:
            number = _CHECKPOINTS.index(run.learner.seen) + 1
            contenders += [Contender(each, math.log(4 * number * (number + 1)), 0, 0.0) for each in run.saved]
            run.saved = []
            older, recent = contenders[:-_RECENT_CONTENDERS], contenders[-_RECENT_CONTENDERS:]
            older.sort(key=lambda each: run.problem.bound(each.rows, each.loss, each.nats))
            contenders = older[:1] + recent
    return contenders


def _certifies(settings: Settings) -> bool:
    return settings.random_order and settings.select != "last"


def _moments_within(run: Run, block: Block) -> list[int]:
    return [rows for rows in _MOMENTS if 0 < rows - run.learner.seen <= len(block)]


def _check_size(settings: Settings, rows: int, width: int) -> None:
    msgspec.structs.replace(settings, select="last").check_size(rows, width)


def _check_settings(model: OnlineModel | None, settings: Settings) -> None:
    name = "p" if settings.learner == "perceptron" else "alpha"
    if settings.random_order and settings.select not in ("checkpoint", "last"):
        raise ValueError(f'a stream is certified by checkpoints, not by select="{settings.select}"')
    if model is None:
        if len(settings.grid) > 1:
            raise ValueError(f"partial_fit needs one value of {name}, not a grid")
        if settings.learner == "ridge" and settings.y_range is None:
            raise ValueError(NEEDS_RANGE)
        return
    now = settings.parameters()
    changed = [key for key in _FIXED if now[key] != model.settings.get(key)]
    changed += [name] * (model.parameter not in settings.grid)
    changed += ["y_range"] * (settings.y_range not in (None, model.y_range))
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


def _resume(model: OnlineModel, settings: Settings, classes: np.ndarray | None) -> Run:
    encoder = Encoder(model.encoding, model.kernel)
    run = Run(Problem(settings, model.schema, classes, model.y_range, encoder, model.set_aside), model.parameter)
    arrays = {name: array.values for name, array in model.state.arrays.items()}
    if arrays.keys() != run.learner.state().keys():
        raise ValueError("the model's state is damaged, so it cannot go on learning")
    if id(model) in _factorised:
        run.learner = copy(_factorised[id(model)])  # it replaces its arrays, and never writes to them
    else:
        run.learner.restore(arrays, model.support.values if model.support else None, model.rows)
    run.loss, run.clipped = model.state.cumulative_loss, model.clipped
    run.history = {moment.rows: Moment(moment.rows, moment.loss, None) for moment in model.history}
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
