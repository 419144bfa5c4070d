"""The checkpoint certificate for another library's learner: anything with `partial_fit`, or River's `learn_one`."""

import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from dlmdist.certificate.groups import find_groups
from dlmdist.certificate.online import has_whole_losses, later_rows_bound
from dlmdist.data.blocks import Block, Table, join
from dlmdist.data.opening import open_matching, open_table
from dlmdist.data.schema import Schema
from dlmdist.engine.applying import each_block
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner
from dlmdist.online.features import Encoder, slices
from dlmdist.online.model import OnlineCertificate
from dlmdist.online.order import order_groups, order_rows
from dlmdist.online.preparing import fit_encoding, range_of
from dlmdist.online.runs import stretches
from dlmdist.online.shuffle import in_order, split_head
from dlmdist.settings.online import ThirdPartySettings
from dlmdist.settings.reading import Column, ReadSettings
from dlmdist.settings.validation import validated

_DEFAULT = ThirdPartySettings()
_BATCH_ROWS = 256
_INTERFACES = (("partial_fit", "predict"), ("learn_one", "predict_one"))
_LOSSES: dict[str, Callable[[Any, Any], Any]] = {
    "zero_one": np.not_equal,
    "absolute": lambda truth, predicted: np.abs(truth - predicted),
    "squared": lambda truth, predicted: (truth - predicted) ** 2,
}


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
    parameters = signature(learner.partial_fit).parameters
    return "classes" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


class CertifiedLearner:
    """A checkpoint of another library's learner. `certificate_` is about this object's `predict`.

    It cannot go on learning, so the certificate cannot go stale. `learner_` is a copy of the checkpoint that can.
    """

    def __init__(self, learner: Any, adapter: LearnerAdapter, certificate: OnlineCertificate) -> None:
        self._learner, self._adapter, self.certificate_ = learner, adapter, certificate
        self.classes_, self.y_range_ = adapter.classes, adapter.y_range

    @property
    def learner_(self) -> Any:
        return deepcopy(self._learner)

    def predict(self, X: Any) -> np.ndarray:
        """Predicts with the certified checkpoint.

        Parameters
        ----------
        X : array, frame or path
            Rows with the training table's columns.

        Returns
        -------
        ndarray of shape (rows,)
            A label, or a number clipped to `y_range_`, for each row.
        """
        table = open_matching(X, self._adapter.schema)
        return np.concatenate(list(each_block(table, _predict, self._adapter, self._learner)))

    def __repr__(self) -> str:
        return f"CertifiedLearner({type(self._learner).__name__}, risk={self.certificate_.risk:.4g})"


def _predict(block: Block, adapter: LearnerAdapter, learner: Any) -> np.ndarray:
    # A copy, because blocks run side by side and a learner's predict need not be thread-safe.
    return adapter.predict(deepcopy(learner), block.features)


def certify_online(
    learner: Any,
    X: Any,
    y: Any,
    *,
    loss: Any = _DEFAULT.loss,
    max_loss: float | None = _DEFAULT.max_loss,
    y_range: tuple[float, float] | None = _DEFAULT.y_range,
    scale: str = _DEFAULT.scale,
    batch_size: int | None = _DEFAULT.batch_size,
    delta: float = _DEFAULT.delta,
    random_state: Any = _DEFAULT.random_state,
    workdir: Any = None,
    groups: Any = None,
    id: Column | None = None,
    ignore: Sequence[Column] = (),
    keep: Sequence[Column] = (),
    categorical: Sequence[Column] = (),
    missing: Sequence[Any] = (),
    encoding: str | None = None,
) -> CertifiedLearner:
    """Trains a fresh copy of `learner` in one shuffled pass, and returns its best checkpoint with a certificate.

    Parameters
    ----------
    learner : object
        Anything with `partial_fit` and `predict`, or with River's `learn_one` and `predict_one`.
    X, y, groups, id, ignore, keep, categorical, missing, encoding
        As in `PNormPerceptron.fit`.
    loss : {"zero_one", "squared", "absolute"} or callable, optional
        A function takes arrays of true and predicted values, and gives each row's loss. The default is "squared" for
        a regressor and "zero_one" otherwise.
    max_loss : float, optional
        The largest value of a loss function.
    y_range : (low, high), optional
        What a regressor's targets and predictions are clipped to. By default, the range of rows that are not counted.
    scale : {"none", "auto"}
        "auto" centres and scales the columns before the learner sees them.
    batch_size : int, optional
        The rows in each call of `partial_fit`. The default is 256, or 1 for River.
    delta, random_state, workdir
        As in `PNormPerceptron`.

    Returns
    -------
    CertifiedLearner
        An object with `predict`, `certificate_` and `learner_`.
    """
    own_loss = loss if callable(loss) else None
    given = {"loss": None if own_loss else loss, "max_loss": max_loss, "y_range": y_range, "scale": scale}
    settings = validated(
        ThirdPartySettings, given | {"batch_size": batch_size, "delta": delta, "random_state": random_state}
    )
    if (own_loss is None) != (max_loss is None):
        raise ValueError("a loss function needs max_loss, its largest value, and a named loss takes none")
    if not any(all(hasattr(learner, name) for name in pair) for pair in _INTERFACES):
        raise TypeError(f"{type(learner).__name__} has neither partial_fit and predict nor learn_one and predict_one")
    river = sys.modules.get("river.base")
    if river and isinstance(learner, river.Estimator):
        last = learner._last_step if hasattr(learner, "steps") else learner
        fresh, regression = learner.clone(), isinstance(last, river.Regressor)
    else:  # clone forgets what was learnt before, perhaps from these very rows
        fresh, regression = clone(learner, safe=False), hasattr(learner, "__sklearn_tags__") and is_regressor(learner)
    regression = settings.loss != "zero_one" if settings.loss else regression or y_range is not None
    loss = own_loss or _LOSSES[settings.loss or ("squared" if regression else "zero_one")]
    reading = ReadSettings(
        groups=groups, id=id, ignore=ignore, keep=keep, categorical=categorical, missing=missing, encoding=encoding
    )
    table = open_table(X, y, reading)
    for note in table.notes:
        warnings.warn(note, UserWarning, stacklevel=2)
    return _certify(fresh, table, settings, loss, regression, workdir)


def _certify(
    learner: Any, table: Table, settings: ThirdPartySettings, loss: Any, regression: bool, workdir: Any
) -> CertifiedLearner:
    dataset = Dataset(table, Runner())
    classes = None if regression else dataset.class_counts[0]
    order = order_rows(dataset.rows, settings.random_state, needs_head=True)
    if groups := find_groups(dataset):
        order = order_groups(groups, settings.random_state, needs_head=True)
    batch_size = settings.batch_size or (_BATCH_ROWS if hasattr(learner, "partial_fit") else 1)
    stops = {order.set_aside, *order.checkpoints, order.rows}
    saved: list[Any] = []
    later, totals = np.zeros((2, len(order.checkpoints)))
    seen, cumulative = 0, 0.0

    def losses(predictor: Any, rows: Block) -> np.ndarray:
        found = np.asarray(loss(adapter.truth(rows), adapter.predict(predictor, rows.features)), dtype=float)
        if found.shape != (len(rows),):
            raise ValueError("the loss must return one number for each row, not their mean")
        if (outside := found[~((found >= 0) & (found <= max_loss * (1 + 1e-12)))]).size:
            raise ValueError(f"the loss gave {outside[0]}, outside [0, max_loss={max_loss:g}], so no bound holds")
        return found

    with closing(in_order(dataset, classes, order, workdir=workdir)) as ordered:
        head, blocks = split_head(ordered, order.set_aside)
        y_range = settings.y_range or range_of(head) if regression else None
        max_loss = settings.max_loss or (float(loss(*y_range)) if y_range else 1.0)
        encoder = Encoder(fit_encoding(head, table.schema, settings.scale, False))
        adapter = LearnerAdapter(table.schema, encoder, classes, y_range)
        # The checkpoints are tested on many batches at once, since each call of predict has a fixed cost.
        tested_rows = batch_size * -(-8 * encoder.tile_rows(head.features) // batch_size)
        for rows in _batches(blocks, 0, tested_rows, stops):
            shares = np.ones(len(rows)) if rows.weights is None else rows.weights
            later[: len(saved)] += shares.sum()
            totals[: len(saved)] += [(losses(deepcopy(each), rows) * shares).sum() for each in saved]
            for batch in _batches([rows], seen, batch_size, stops):
                cumulative += float(losses(learner, batch).sum()) if seen >= order.set_aside else 0.0
                adapter.learn(learner, batch)
            seen += len(rows)
            if seen in order.checkpoints:
                saved.append(deepcopy(learner))

    nats, is_binomial = math.log(len(saved)), loss is _LOSSES["zero_one"] and has_whole_losses(order.grouping)
    tests = [(round(rows), total) for rows, total in zip(later.tolist(), totals.tolist(), strict=True)]
    risks = [later_rows_bound(*test, nats, settings.delta, None if is_binomial else max_loss) for test in tests]
    best = int(np.argmin(risks))
    certificate = OnlineCertificate(
        risk=risks[best],
        delta=settings.delta,
        paper=None,
        cumulative_loss=cumulative,
        online_rows=seen - order.set_aside,
        rows=tests[best][0],
        loss=tests[best][1],
        nats=nats,
        max_loss=max_loss,
        grouping=order.grouping,
    )
    return CertifiedLearner(saved[best], adapter, certificate)


def _batches(blocks: Iterable[Block], seen: int, size: int, stops: set[int]) -> Iterator[Block]:
    """Batches end at multiples of `size` and at the stops, wherever blocks end, so that chunking changes nothing."""
    pending = []
    for block in blocks:
        for rows in stretches(seen, len(block), [*stops, *range(seen - seen % size, seen + len(block), size)]):
            pending.append(block.take(rows))
            seen += len(pending[-1])
            if seen % size == 0 or seen in stops:
                yield join(pending)
                pending = []
