"""The checkpoint certificate for other libraries' learners: anything with `partial_fit`, or River's `learn_one`."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dlmdist.certificate.groups import find_groups
from dlmdist.certificate.online import later_rows_bound
from dlmdist.data.blocks import Block, Table, join
from dlmdist.data.schema import Schema
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner
from dlmdist.online.checkpoint_losses import later_totals
from dlmdist.online.features import Encoder, slices
from dlmdist.online.model import OnlineCertificate
from dlmdist.online.order import order_groups, order_rows
from dlmdist.online.preparing import fit_encoding, range_of
from dlmdist.online.runs import has_whole_losses, stretches
from dlmdist.online.shuffle import in_order, split_head
from dlmdist.settings.online import ThirdPartySettings

Loss = Callable[[np.ndarray, np.ndarray], Any]


def _zero_one(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return truth != predicted


def _power_loss(power: int, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(truth - predicted) ** power


_POWERS = {"absolute": 1, "squared": 2}
_INTERFACES = (("partial_fit", "predict"), ("learn_one", "predict_one"))
_BATCH_ROWS = 256


@dataclass(frozen=True)
class LearnerAdapter:
    """How rows reach a learner, and how its answers come back. Certifying and predicting both use `predict`."""

    schema: Schema
    encoder: Encoder
    classes: np.ndarray | None
    y_range: tuple[float, float] | None

    def learn(self, learner: Any, block: Block) -> None:
        rows, truth = self.encoder(block.features), self.truth(block)
        if not hasattr(learner, "partial_fit"):
            targets = np.asarray(block.labels) == 1 if self._takes_booleans(learner) else truth
            for row, target in zip(self._dicts(rows), targets.tolist(), strict=True):
                learner.learn_one(row, target)
        elif self.classes is not None and _takes_classes(learner):
            learner.partial_fit(rows, truth, classes=self.classes)
        else:
            learner.partial_fit(rows, truth)

    def predict(self, learner: Any, features: Any) -> np.ndarray:
        tiles = slices(features.shape[0], 8 * self.encoder.tile_rows(features))
        answers = [self._answers(learner, self.encoder(features[rows])) for rows in tiles]
        predicted = np.concatenate(answers) if answers else np.empty(0)
        if self.y_range:
            return np.fmin(np.fmax(predicted.astype(float), self.y_range[0]), self.y_range[1])
        return predicted

    def truth(self, block: Block) -> np.ndarray:
        labels = np.asarray(block.labels)
        return np.clip(labels, *self.y_range) if self.y_range else np.asarray(self.classes)[labels]

    def _answers(self, learner: Any, rows: Any) -> np.ndarray:
        if hasattr(learner, "partial_fit"):
            return np.asarray(learner.predict(rows)).reshape(rows.shape[0])
        answers = np.array([learner.predict_one(row) for row in self._dicts(rows)])
        if self._takes_booleans(learner):
            return np.asarray(self.classes)[answers.astype(bool).astype(np.intp)]
        return answers

    def _takes_booleans(self, learner: Any) -> bool:
        """River's two-class learners know no other labels."""
        if self.classes is None or getattr(learner, "_multiclass", True):
            return False
        if len(self.classes) > 2:
            raise ValueError(f"{learner} is a two-class learner, and the labels have {len(self.classes)} classes")
        return len(self.classes) == 2

    def _dicts(self, rows: Any) -> Any:
        names = [*(self.schema.names or range(self.schema.width)), *map(repr, self.encoder.encoding.categories)]
        if isinstance(rows, np.ndarray):
            return (dict(zip(names, row, strict=True)) for row in rows.tolist())
        cuts = rows.indptr[1:-1]
        pairs = zip(np.split(rows.indices, cuts), np.split(rows.data, cuts), strict=True)
        return ({names[j]: x for j, x in zip(js.tolist(), xs.tolist(), strict=True)} for js, xs in pairs)


def _takes_classes(learner: Any) -> bool:
    from inspect import signature

    parameters = signature(learner.partial_fit).parameters
    return "classes" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


@dataclass(frozen=True)
class _BoundedLoss:
    adapter: LearnerAdapter
    loss: Loss
    max_loss: float

    def total(self, learner: Any, block: Block) -> float:
        predicted = self.adapter.predict(learner, block.features)
        losses = np.asarray(self.loss(self.adapter.truth(block), predicted), dtype=float)
        if losses.shape != (len(block),):
            raise ValueError("the loss must return one number for each row, not their mean")
        if (outside := losses[~((losses >= 0) & (losses <= self.max_loss * (1 + 1e-12)))]).size:
            raise ValueError(f"the loss gave {outside[0]}, outside [0, max_loss={self.max_loss:g}], so no bound holds")
        return float((losses if block.weights is None else losses * block.weights).sum())

    def test(self, learners: Sequence[Any], first_keys: np.ndarray, block: Block, keys: np.ndarray) -> np.ndarray:
        totals = np.zeros((2, len(learners)))
        for index, learner in enumerate(learners):
            if len(later := np.flatnonzero(keys >= first_keys[index])):
                rows = block.take(later)
                totals[0, index] = len(rows) if rows.weights is None else rows.weights.sum()
                # A copy, because blocks run side by side and a learner's predict need not be thread-safe.
                totals[1, index] = self.total(deepcopy(learner), rows)
        return totals


def certify(
    learner: Any, table: Table, settings: ThirdPartySettings, *, own_loss: Loss | None, regression: bool, workdir: Any
) -> tuple[Any, LearnerAdapter, OnlineCertificate]:
    """Trains `learner`, which must be fresh. Returns its best checkpoint, the way to call it, and the certificate."""
    if not any(all(hasattr(learner, name) for name in pair) for pair in _INTERFACES):
        raise TypeError(f"{type(learner).__name__} has neither partial_fit and predict nor learn_one and predict_one")
    if (own_loss is None) != (settings.max_loss is None):
        raise ValueError("a loss function needs max_loss, its largest value, and a named loss takes none")
    regression = settings.loss != "zero_one" if settings.loss else regression or settings.y_range is not None
    batch_size = settings.batch_size or (_BATCH_ROWS if hasattr(learner, "partial_fit") else 1)

    dataset = Dataset(table, Runner())
    classes = None if regression else dataset.class_counts[0]
    order = order_rows(dataset.rows, settings.random_state, needs_head=True)
    if groups := find_groups(dataset):
        order = order_groups(groups, settings.random_state, needs_head=True)
    saved, seen, cumulative = [], 0, 0.0
    with closing(in_order(dataset, classes, order, workdir=workdir)) as blocks:
        head, all_blocks = split_head(blocks, order.set_aside)
        y_range = settings.y_range or range_of(np.asarray(head.labels)) if regression else None
        encoder = Encoder(fit_encoding(head, table.schema, settings.scale, False))
        adapter = LearnerAdapter(table.schema, encoder, classes, y_range)
        loss = _bounded_loss(adapter, settings, own_loss)
        for batch in _batches(all_blocks, batch_size, sorted({order.set_aside, *order.checkpoints})):
            cumulative += loss.total(learner, batch) if seen >= order.set_aside else 0.0
            adapter.learn(learner, batch)
            seen += len(batch)
            if seen in order.checkpoints:
                saved.append(deepcopy(learner))

    tester = partial(loss.test, saved, order.keys_after(order.checkpoints))
    totals = [(round(rows), total) for rows, total in later_totals(dataset, classes, order, [tester])[0].T.tolist()]
    nats, max_loss = (
        math.log(len(saved)),
        None if loss.loss is _zero_one and has_whole_losses(order.grouping) else loss.max_loss,
    )
    risks = [later_rows_bound(*total, nats, settings.delta, max_loss) for total in totals]
    best = int(np.argmin(risks))
    certificate = OnlineCertificate(
        risk=risks[best],
        delta=settings.delta,
        paper=None,
        cumulative_loss=cumulative,
        online_rows=seen - order.set_aside,
        rows=totals[best][0],
        loss=totals[best][1],
        nats=nats,
        max_loss=loss.max_loss,
        grouping=order.grouping,
    )
    return saved[best], adapter, certificate


def _bounded_loss(adapter: LearnerAdapter, settings: ThirdPartySettings, own_loss: Loss | None) -> _BoundedLoss:
    if own_loss and settings.max_loss:
        return _BoundedLoss(adapter, own_loss, settings.max_loss)
    if adapter.y_range is None:
        return _BoundedLoss(adapter, _zero_one, 1.0)
    power = _POWERS[settings.loss or "squared"]
    return _BoundedLoss(adapter, partial(_power_loss, power), (adapter.y_range[1] - adapter.y_range[0]) ** power)


def _batches(blocks: Iterator[Block], size: int, stops: list[int]) -> Iterator[Block]:
    """Batches end at multiples of `size` and at the stops, wherever blocks end, so that chunking changes nothing."""
    seen, pending = 0, []
    for block in blocks:
        ends = sorted({*stops, *range(seen - seen % size + size, seen + len(block) + 1, size)})
        for rows in stretches(seen, len(block), ends, max(1, len(block))):
            pending.append(block.take(rows))
            seen += rows.stop - rows.start
            if seen % size == 0 or seen in stops:
                yield join(pending)
                pending = []
    if pending:
        yield join(pending)
