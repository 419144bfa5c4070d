"""On-line learners with a certified risk, as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from dlmdist.data.blocks import Block
from dlmdist.engine.applying import each_block
from dlmdist.engine.whole_file import PathLike
from dlmdist.estimators.base import CertifiedEstimator
from dlmdist.online import streaming, training
from dlmdist.online.model import LinearForm, OnlineModel, linear_form, predict, scores
from dlmdist.report.progress import show_progress
from dlmdist.settings.online import OnlineSettings, PerceptronSettings, RidgeSettings
from dlmdist.settings.reading import Column, ReadSettings
from dlmdist.settings.validation import validated
from dlmdist.storage.model_file import write_model

_PERCEPTRON, _RIDGE = PerceptronSettings(), RidgeSettings()


# A dataclass writes the `__init__` that scikit-learn asks for, which stores each parameter as it is given.
@dataclass(kw_only=True, repr=False, eq=False)
class _OnlineEstimator(CertifiedEstimator):
    gamma: float | None = _PERCEPTRON.gamma
    degree: int = _PERCEPTRON.degree
    coef0: float = _PERCEPTRON.coef0
    fit_intercept: bool = _PERCEPTRON.fit_intercept
    scale: str = _PERCEPTRON.scale
    select: str = _PERCEPTRON.select
    shuffle: bool = _PERCEPTRON.shuffle
    random_order: bool = _PERCEPTRON.random_order
    delta: float = _PERCEPTRON.delta
    random_state: Any = _PERCEPTRON.random_state
    workdir: Any = None
    verbose: bool = False

    _settings_type: ClassVar[type[OnlineSettings]]
    _loaded = False

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        id: Column | None = None,
        ignore: Sequence[Column] = (),
        keep: Sequence[Column] = (),
        categorical: Sequence[Column] = (),
        missing: Sequence[Any] = (),
        encoding: str | None = None,
    ) -> Self:
        """Learns the rows in one pass, in a seeded random order, and certifies the hypothesis that it keeps.

        Parameters
        ----------
        X : array, frame, Dask collection or path
            The training rows.
        y : array or column
            The labels, or the name of their column in `X`.
        groups : array or column, optional
            Which rows belong together, as a patient's visits do. The certificate is then about new groups. By default,
            rows that share an `id` are one group, and so are exact copies that could hardly recur by chance.
        id : column, optional
            A column of row names. It is not a feature.
        ignore : list of columns
            Columns to leave out.
        keep : list of columns
            Columns to use although they look like a clock, a counter or a name.
        categorical : list of columns
            Columns whose numbers are codes.
        missing : list
            Further markers of a missing value.
        encoding : str, optional
            The encoding of text files.

        Returns
        -------
        self
        """
        settings = self._settings()
        reading = {"keep": keep, "categorical": categorical, "missing": missing, "encoding": encoding}
        table = self._training_table(X, y, groups=groups, id=id, ignore=ignore, **reading)
        with show_progress(self.verbose) as progress:
            self.model_ = training.train(table, settings, workdir=self.workdir, progress=progress)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predicts with the hypothesis that was kept.

        Parameters
        ----------
        X : array, frame, Dask collection or path
            Rows with the training table's columns.

        Returns
        -------
        ndarray of shape (rows,)
            A label, or for ridge a number within `y_range_`, for each row.
        """
        return self._map_features(partial(predict, self._model), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compares the predictions with the truth.

        Parameters
        ----------
        X : array, frame, Dask collection or path
            The test rows.
        y : array or column
            Their labels, or the name of their column in `X`.
        sample_weight : array, optional
            A weight for each row.

        Returns
        -------
        float
            The Perceptron's accuracy, or ridge's R squared.
        """
        if isinstance(y, str | int):
            pairs = each_block(self._matching_table(X, y), _truth_and_predictions, self._model)
            y, predicted = map(np.concatenate, zip(*pairs, strict=True))
        else:
            predicted = self.predict(X)
        metric = accuracy_score if self._model.learner == "perceptron" else r2_score
        return float(metric(y, predicted, sample_weight=sample_weight))

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON, for `dlmdist.load` and the command line.

        The file holds weights and column summaries. A kernel model's also holds the support rows that it predicts with.

        Parameters
        ----------
        path : path
            The file to write.
        """
        write_model(self._model.without_spare_rows(), path)

    def _extend(self, X: Any, y: Any, classes: Any, groups: Any, reading: dict[str, Any]) -> Self:
        if unknown := reading.keys() - (set(ReadSettings.__struct_fields__) - {"weights"}):
            raise TypeError(f"partial_fit() got an unexpected keyword argument {min(unknown)!r}")
        settings, model = self._settings(), getattr(self, "model_", None)
        if model is None or y is None:
            table = self._training_table(X, y, groups=groups, **reading)
        else:
            table = self._matching_table(X, y, training_roles=True, groups=groups)
        with show_progress(self.verbose) as progress:
            self.model_ = streaming.extend(model, table, settings, classes=classes, progress=progress)
        return self

    def _settings(self) -> OnlineSettings:
        return validated(
            self._settings_type, {name: getattr(self, name) for name in self._settings_type.__struct_fields__}
        )

    @property
    def _linear_form(self) -> LinearForm:
        if (form := linear_form(self._model)) is None:
            raise AttributeError('a model with a kernel, or with select="average", has no coefficients')
        return form


def _truth_and_predictions(block: Block, model: OnlineModel) -> tuple[np.ndarray, np.ndarray]:
    return block.label_values(), predict(model, block.features)


@dataclass(repr=False, eq=False)
class PNormPerceptron(ClassifierMixin, _OnlineEstimator):
    """The p-norm Perceptron for two classes, with a bound on its error rate and no test set.

    Parameters
    ----------
    p : float from 2, or a list of them
        2 is the classic Perceptron, and a larger p suits data in which few columns matter. A list is a grid.
    kernel : {"rbf", "poly"}, optional
        A kernel needs p=2.
    gamma, degree, coef0 : float, int, float
        The kernel's parameters. By default `gamma` is 1 / columns.
    fit_intercept : bool
        Whether the score has a constant term.
    scale : {"auto", "none"}
        "auto" centres and scales each column by rows that are not counted.
    select : {"checkpoint", "penalized", "last"}
        Keeps the best checkpoint, the paper's penalised choice, or the last iterate, which has no certificate.
    comparator, margin : array and float, optional
        The vector and the margin for `certificate_.margin_bound`. By default they are searched for.
    shuffle : bool
        Whether `fit` shuffles. Without it there is no certificate, unless `random_order` is set.
    random_order : bool
        Your statement that the rows come in random order, and each only once. It lets `partial_fit` certify.
    delta : float
        The chance that the certificate fails.
    random_state : int, RandomState or None
        The seed of the shuffle.
    workdir : path, optional
        The folder in which large input is shuffled. By default, the system's temporary folder.
    verbose : bool
        Whether to show progress.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> PNormPerceptron().fit(*load_breast_cancer(return_X_y=True)).certificate_.risk < 0.15
    True
    """

    p: Any = _PERCEPTRON.p
    kernel: str | None = _PERCEPTRON.kernel
    _: KW_ONLY
    comparator: Any = _PERCEPTRON.comparator
    margin: float | None = _PERCEPTRON.margin

    _settings_type = PerceptronSettings
    score = _OnlineEstimator.score  # the mixin must come first, and its own takes no column name

    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, groups: Any = None, **reading: Any) -> Self:
        """Learns these rows in their order. `certificate_` becomes None, unless `random_order` is set.

        Parameters
        ----------
        X, y, groups
            As in `fit`. A batch holds whole groups.
        classes : array, optional
            The two classes. They are needed if the first batch does not hold both.
        **reading
            The other keywords of `fit`. Those of the first batch hold for the whole stream.

        Returns
        -------
        self
        """
        return self._extend(X, y, classes, groups, reading)

    def decision_function(self, X: Any) -> np.ndarray:
        """Gives the score on which a prediction rests.

        Parameters
        ----------
        X : array, frame, Dask collection or path
            Rows with the training table's columns.

        Returns
        -------
        ndarray of shape (rows,)
            Positive where the prediction is `classes_[1]`.
        """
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


@dataclass(repr=False, eq=False)
class OnlineRidge(RegressorMixin, _OnlineEstimator):
    """On-line ridge regression, with a bound on its mean squared error against targets clipped to a range.

    Parameters
    ----------
    alpha : float, or a list of them
        The positive penalty on the squared weights, intercept included. A list is a grid.
    y_range : (low, high), optional
        Targets and predictions are clipped to it. By default, the range of rows that are not counted.
    select : {"checkpoint", "penalized", "average", "last"}
        As in `PNormPerceptron`. "average" is the paper's mean of all hypotheses' predictions.
    kernel, gamma, degree, coef0, fit_intercept, scale, shuffle, random_order, delta, random_state, workdir, verbose
        As in `PNormPerceptron`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> OnlineRidge(y_range=(0, 350)).fit(*load_diabetes(return_X_y=True)).certificate_.risk < 100**2
    True
    """

    alpha: Any = _RIDGE.alpha
    y_range: tuple[float, float] | None = _RIDGE.y_range
    kernel: str | None = _RIDGE.kernel

    _settings_type = RidgeSettings
    score = _OnlineEstimator.score

    @property
    def partial_fit(self) -> Any:
        """`partial_fit(X, y)` learns rows in their order, as `PNormPerceptron.partial_fit` does.

        It needs `y_range`. A model from `dlmdist.load` brings its own.
        """
        # scikit-learn expects that if a fitted estimator has this method, its clone can call it.
        if self.y_range is None and not self._loaded:
            fitted = "to go on from fit, call set_params(y_range=model.y_range_)"
            raise _NeedsRange(
                f"partial_fit needs y_range; {fitted}" if hasattr(self, "model_") else streaming.NEEDS_RANGE
            )
        return self._partial_fit

    def _partial_fit(self, X: Any, y: Any, *, groups: Any = None, **reading: Any) -> Self:
        return self._extend(X, y, None, groups, reading)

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
