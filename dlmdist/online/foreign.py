"""The checkpoint certificate for other libraries' learners: anything with `partial_fit`, or River's `learn_one`."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dlmdist.certificate.online import later_rows_bound
from dlmdist.data.blocks import Block, Table, join
from dlmdist.data.schema import Schema
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner
from dlmdist.online import settings as check
from dlmdist.online.features import Encoder, slices
from dlmdist.online.later_rows import Frontier, checkpoints_for, later_totals
from dlmdist.online.model import OnlineCertificate
from dlmdist.online.preparing import fit_encoding, head_size, range_of
from dlmdist.online.runs import stretches
from dlmdist.online.shuffle import in_order, split_head

Loss = Callable[[np.ndarray, np.ndarray], Any]


def _zero_one(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return truth != predicted


def _power_loss(power: int, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(truth - predicted) ** power


_POWERS = {"absolute": 1, "squared": 2}


@dataclass(frozen=True)
class Door:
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
class _Judge:
    door: Door
    loss: Loss
    max_loss: float

    def total(self, learner: Any, block: Block) -> float:
        predicted = self.door.predict(learner, block.features)
        losses = np.asarray(self.loss(self.door.truth(block), predicted), dtype=float)
        if losses.shape != (len(block),):
            raise ValueError("the loss must return one number for each row, not their mean")
        if (outside := losses[~((losses >= 0) & (losses <= self.max_loss * (1 + 1e-12)))]).size:
            raise ValueError(f"the loss gave {outside[0]}, outside [0, max_loss={self.max_loss:g}], so no bound holds")
        return float(losses.sum())

    def test(self, learners: Sequence[Any], first_keys: np.ndarray, block: Block, keys: np.ndarray) -> np.ndarray:
        totals = np.zeros((2, len(learners)))
        for index, learner in enumerate(learners):
            if len(later := np.flatnonzero(keys >= first_keys[index])):
                # A copy, because blocks run side by side and a learner's predict need not be thread-safe.
                totals[:, index] = len(later), self.total(deepcopy(learner), block.take(later))
        return totals


def certify(
    learner: Any,
    table: Table,
    *,
    regression: bool,
    loss: Any,
    max_loss: Any,
    y_range: Any,
    scale: Any,
    batch_size: Any,
    delta: Any,
    random_state: Any,
    workdir: Any,
) -> tuple[Any, Door, OnlineCertificate]:
    """Trains `learner`, which must be fresh. Returns its best checkpoint, the way to call it, and the certificate."""
    if not any(all(hasattr(learner, name) for name in pair) for pair in _INTERFACES):
        raise TypeError(f"{type(learner).__name__} has neither partial_fit and predict nor learn_one and predict_one")
    y_range, delta, seed = check.checked_range(y_range), check.checked_delta(delta), check.checked_seed(random_state)
    check.one_of("scale", scale, ("auto", "none"))
    if callable(loss) == (max_loss is None):
        raise ValueError("a loss function needs max_loss, its largest value, and a named loss takes none")
    if not callable(loss):
        loss = check.one_of("loss", loss, (None, "zero_one", *_POWERS))
        loss = loss or ("squared" if regression or y_range else "zero_one")
        if loss == "zero_one" and y_range:
            raise ValueError('y_range is for a regression, and loss="zero_one" is for classes')
        regression = loss != "zero_one"
    if batch_size is None:
        batch_size = 256 if hasattr(learner, "partial_fit") else 1
    batch_size = check.whole("batch_size", batch_size, 1)

    dataset = Dataset(table, Runner())
    classes = None if regression or y_range else dataset.class_counts[0]
    set_aside = head_size(dataset.rows)
    checkpoints = checkpoints_for(dataset.rows, set_aside)
    frontier, saved, seen, cumulative = Frontier(checkpoints), [], 0, 0.0
    with closing(in_order(dataset, classes, seed, workdir=workdir)) as ordered:
        head, ordered_again = split_head(ordered, set_aside)
        y_range = None if classes is not None else y_range or range_of(np.asarray(head.labels))
        door = Door(table.schema, Encoder(fit_encoding(head, table.schema, scale, False)), classes, y_range)
        judge = _judge(door, loss, max_loss)
        for batch in _batches(frontier.watch(ordered_again), batch_size, sorted({set_aside, *checkpoints})):
            cumulative += judge.total(learner, batch) if seen >= set_aside else 0.0
            door.learn(learner, batch)
            seen += len(batch)
            if seen in checkpoints:
                saved.append(deepcopy(learner))

    tester = partial(judge.test, saved, frontier.first_keys(checkpoints))
    later, losses = later_totals(dataset, classes, seed, [tester])[0].tolist()
    nats, top = math.log(len(saved)), None if loss == "zero_one" else judge.max_loss
    risks = [later_rows_bound(int(rows), total, nats, delta, top) for rows, total in zip(later, losses, strict=True)]
    best = int(np.argmin(risks))
    tested = (int(later[best]), losses[best], nats, judge.max_loss)
    return saved[best], door, OnlineCertificate(risks[best], delta, None, cumulative, seen - set_aside, *tested)


_INTERFACES = (("partial_fit", "predict"), ("learn_one", "predict_one"))


def _judge(door: Door, loss: Any, max_loss: Any) -> _Judge:
    if callable(loss):
        return _Judge(door, loss, check.number("max_loss", max_loss))
    if door.y_range is None:
        return _Judge(door, _zero_one, 1.0)
    return _Judge(door, partial(_power_loss, _POWERS[loss]), (door.y_range[1] - door.y_range[0]) ** _POWERS[loss])


def _batches(blocks: Any, size: int, stops: list[int]) -> Any:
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
