"""On-line learners with a certified risk, as scikit-learn estimators."""

import sys
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_regressor
from sklearn.utils import Tags

from dlmdist.data.blocks import Block
from dlmdist.data.opening import open_matching, open_table
from dlmdist.engine.applying import each_block
from dlmdist.estimators.base import CertifiedEstimator
from dlmdist.online import foreign, streaming, training
from dlmdist.online.model import OnlineCertificate, OnlineModel, predict, scores
from dlmdist.online.settings import Settings, checked
from dlmdist.online.weights import LinearForm, linear_form
from dlmdist.report.progress import show_progress


class _OnlineEstimator(CertifiedEstimator):
    _learner: ClassVar[str]
    _loaded = False
    verbose: bool
    workdir: Any

    def fit(self, X: Any, y: Any, *, id: str | None = None, ignore: Sequence[str] = ()) -> Self:
        """One pass over the rows in a seeded random order, and a certificate for the hypothesis that is kept.

        `y` is the labels, or the name of their column in X. `id` and `ignore` name columns that are not features.
        """
        settings, table = self._settings(), self._training_table(X, y, id=id, ignore=ignore)
        with show_progress(self.verbose) as progress:
            self.model_ = training.train(table, settings, workdir=self.workdir, progress=progress)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._map_features(partial(predict, self._model), X)

    def _extend(self, X: Any, y: Any, classes: Any = None, **columns: Any) -> Self:
        settings, model = self._settings(), getattr(self, "model_", None)
        table = self._training_table(X, y, **columns) if model is None or y is None else self._matching_table(X, y)
        with show_progress(self.verbose) as progress:
            self.model_ = streaming.extend(model, table, settings, classes=classes, progress=progress)
        return self

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores the constructor's arguments unchanged, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _settings(self) -> Settings:
        return checked(self._learner, **self.get_params())

    @property
    def _linear_form(self) -> LinearForm:
        if (form := linear_form(self._model)) is None:
            raise AttributeError('a model with a kernel, or with select="average", has no coefficients')
        return form


class PNormPerceptron(ClassifierMixin, _OnlineEstimator):
    """The p-norm Perceptron for two classes, with a bound on its error rate and no test set.

    >>> from sklearn.datasets import load_breast_cancer
    >>> PNormPerceptron().fit(*load_breast_cancer(return_X_y=True)).certificate_.risk < 0.15
    True

    Parameters
    ----------
    p : number from 2, or a list of them. 2 is the classic Perceptron; a larger p suits few relevant columns.
    kernel : None, "rbf" or "poly", with `gamma` (None is 1 / columns), `degree` and `coef0`. It needs p=2.
    fit_intercept : whether the score has a constant term.
    scale : "auto" centres and scales each column by rows that are not counted; "none" leaves them.
    select : "checkpoint", the paper's "penalized" choice, or the "last" iterate, which has no certificate.
    comparator, margin : the vector and margin for `certificate_.margin_bound`. None searches for them.
    shuffle : whether `fit` shuffles. Without it there is no certificate, unless `random_order`.
    random_order : your statement that the rows come in random order, and each only once.
    delta : the chance that the certificate fails.
    random_state : the seed of the shuffle.
    workdir : the folder in which large input is shuffled. None is the system's temporary folder.
    verbose : whether to show progress.
    """

    _learner = "perceptron"

    def __init__(
        self,
        p: Any = 2,
        kernel: str | None = None,
        *,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = True,
        scale: str = "auto",
        select: str = "checkpoint",
        comparator: Any = None,
        margin: float | None = None,
        shuffle: bool = True,
        random_order: bool = False,
        delta: float = 0.05,
        random_state: int | None = 0,
        workdir: Any = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, id: str | None = None, ignore: Sequence[str] = ()
    ) -> Self:
        """Learns these rows in their order. `certificate_` becomes None, unless `random_order` is set.

        `classes` is needed if the first batch does not hold both.
        """
        return self._extend(X, y, classes, id=id, ignore=ignore)

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive where the prediction is `classes_[1]`."""
        return self._map_features(partial(scores, self._model), X)

    @property
    def p_(self) -> float:
        return float(self._model.parameter)

    @property
    def coef_(self) -> np.ndarray:
        return self._linear_form.coefficients[None]

    @property
    def intercept_(self) -> np.ndarray:
        return np.array([self._linear_form.intercept])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class _NeedsRange(ValueError, AttributeError):
    """A bad setting, which also makes `hasattr(ridge, "partial_fit")` false, as meta-estimators expect."""


class OnlineRidge(RegressorMixin, _OnlineEstimator):
    """On-line ridge regression, with a bound on its mean squared error against targets clipped to a range.

    >>> from sklearn.datasets import load_diabetes
    >>> OnlineRidge(y_range=(0, 350)).fit(*load_diabetes(return_X_y=True)).certificate_.risk < 100**2
    True

    Parameters
    ----------
    alpha : the positive penalty on the squared weights, intercept included, or a list of them.
    y_range : (low, high). Targets and predictions are clipped to it. None takes it from rows that are not counted.
    select : "checkpoint", the paper's "penalized" choice or "average", or the "last" iterate, with no certificate.

    The others are those of `PNormPerceptron`.
    """

    _learner = "ridge"
    y_range: Any

    def __init__(
        self,
        alpha: Any = 1.0,
        y_range: tuple[float, float] | None = None,
        kernel: str | None = None,
        *,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = True,
        scale: str = "auto",
        select: str = "checkpoint",
        shuffle: bool = True,
        random_order: bool = False,
        delta: float = 0.05,
        random_state: int | None = 0,
        workdir: Any = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @property
    def partial_fit(self) -> Any:
        """`partial_fit(X, y)` learns rows in their order. `certificate_` becomes None, unless `random_order` is set.

        It needs `y_range`. A model from `dlmdist.load` brings its own.
        """
        # scikit-learn expects that if a fitted estimator has this method, its clone can call it.
        if self.y_range is None and not self._loaded:
            fitted = "to go on from fit, call set_params(y_range=model.y_range_)"
            raise _NeedsRange(
                f"partial_fit needs y_range; {fitted}" if hasattr(self, "model_") else streaming.NEEDS_RANGE
            )
        return self._partial_fit

    def _partial_fit(self, X: Any, y: Any, *, id: str | None = None, ignore: Sequence[str] = ()) -> Self:
        return self._extend(X, y, id=id, ignore=ignore)

    @property
    def classes_(self) -> np.ndarray:
        raise AttributeError("a regressor has no classes_")

    @property
    def alpha_(self) -> float:
        return float(self._model.parameter)

    @property
    def y_range_(self) -> tuple[float, float]:
        return self._model.y_range

    @property
    def coef_(self) -> np.ndarray:
        return self._linear_form.coefficients

    @property
    def intercept_(self) -> float:
        return self._linear_form.intercept


def from_model(model: OnlineModel) -> PNormPerceptron | OnlineRidge:
    estimator = (PNormPerceptron if model.learner == "perceptron" else OnlineRidge)(**model.settings)
    estimator.model_, estimator._loaded = model, True
    return estimator


class CertifiedLearner:
    """A checkpoint of another library's learner. `certificate_` is about this object's `predict`.

    It cannot go on learning, so the certificate cannot go stale. `learner_` is a copy of the checkpoint that can.
    """

    def __init__(self, learner: Any, door: foreign.Door, certificate: OnlineCertificate) -> None:
        self._learner, self._door, self.certificate_ = learner, door, certificate
        self.classes_, self.y_range_ = door.classes, door.y_range

    @property
    def learner_(self) -> Any:
        return deepcopy(self._learner)

    def predict(self, X: Any) -> np.ndarray:
        table = open_matching(X, self._door.schema)
        return np.concatenate(list(each_block(table, _predict_foreign, self._door, self._learner)))

    def __repr__(self) -> str:
        return f"CertifiedLearner({type(self._learner).__name__}, risk={self.certificate_.risk:.4g})"


def _predict_foreign(block: Block, door: foreign.Door, learner: Any) -> np.ndarray:
    return door.predict(deepcopy(learner), block.features)


def certify_online(
    learner: Any,
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    max_loss: float | None = None,
    y_range: tuple[float, float] | None = None,
    scale: str = "none",
    batch_size: int | None = None,
    delta: float = 0.05,
    random_state: int | None = 0,
    workdir: Any = None,
    id: str | None = None,
    ignore: Sequence[str] = (),
) -> CertifiedLearner:
    """Trains a fresh copy of `learner` in one shuffled pass, and returns its best checkpoint with a certificate.

    Parameters
    ----------
    learner : anything with `partial_fit` and `predict`, or with River's `learn_one` and `predict_one`.
    loss : "zero_one", "squared", "absolute", or a function of (true, predicted) arrays that gives each row's loss.
        None is "squared" for a regressor and "zero_one" otherwise.
    max_loss : the largest value of a loss function.
    y_range : what a regressor's targets and predictions are clipped to. None takes it from rows that are not counted.
    scale : "auto" centres and scales the columns before the learner sees them.
    batch_size : rows in each `partial_fit`. None is 256, or 1 for River.

    The others are those of `PNormPerceptron` and its `fit`.
    """
    river = sys.modules.get("river.base")
    if river and isinstance(learner, river.Estimator):
        last = learner._last_step if hasattr(learner, "steps") else learner
        fresh, regression = learner.clone(), isinstance(last, river.Regressor)
    else:  # clone forgets what was learnt before, perhaps from these very rows
        fresh, regression = clone(learner, safe=False), hasattr(learner, "__sklearn_tags__") and is_regressor(learner)
    table = open_table(X, y, id=id, ignore=(ignore,) if isinstance(ignore, str) else ignore)
    options = {"loss": loss, "max_loss": max_loss, "y_range": y_range, "scale": scale, "batch_size": batch_size}
    return CertifiedLearner(
        *foreign.certify(
            fresh, table, regression=regression, delta=delta, random_state=random_state, workdir=workdir, **options
        )
    )
