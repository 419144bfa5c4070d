"""The on-line certificate for another library's learner."""

import sys
import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from dlmdist.data.blocks import Block
from dlmdist.data.opening import open_matching, open_table
from dlmdist.engine.applying import each_block
from dlmdist.online.model import OnlineCertificate
from dlmdist.online.third_party import LearnerAdapter, certify
from dlmdist.settings.online import ThirdPartySettings
from dlmdist.settings.reading import Column, ReadSettings
from dlmdist.settings.validation import validated

_DEFAULT = ThirdPartySettings()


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
    river = sys.modules.get("river.base")
    if river and isinstance(learner, river.Estimator):
        last = learner._last_step if hasattr(learner, "steps") else learner
        fresh, regression = learner.clone(), isinstance(last, river.Regressor)
    else:  # clone forgets what was learnt before, perhaps from these very rows
        fresh, regression = clone(learner, safe=False), hasattr(learner, "__sklearn_tags__") and is_regressor(learner)
    reading = ReadSettings(
        groups=groups, id=id, ignore=ignore, keep=keep, categorical=categorical, missing=missing, encoding=encoding
    )
    table = open_table(X, y, reading)
    for note in table.notes:
        warnings.warn(note, UserWarning, stacklevel=2)
    return CertifiedLearner(*certify(fresh, table, settings, own_loss=own_loss, regression=regression, workdir=workdir))
