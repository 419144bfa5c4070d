"""The Decision List Machine and the Set Covering Machine, as scikit-learn classifiers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dlmdist.data.schema import Label
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner
from dlmdist.estimators.base import CertifiedEstimator
from dlmdist.report.evaluation import confusion
from dlmdist.report.predictions import predictions
from dlmdist.report.progress import compile_notice, show_progress
from dlmdist.rules import views
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import Certificate, DecisionList, Rule, Trial
from dlmdist.settings.lists import Settings

if TYPE_CHECKING:
    from pandas import DataFrame


class DecisionListMachine(ClassifierMixin, CertifiedEstimator):
    """A short list of if-then rules, with a proven bound on its error.

    It trains on the active `distributed.Client`, or else on this machine's cores.

    Parameters
    ----------
    kinds : "auto", or some of ("ball", "hole", "halfspace", "threshold")
        The kinds of rule. "auto" is all that the other settings allow.
    search : "auto", "refine" or "greedy"
        "greedy" only appends rules; "refine" also inserts, replaces and deletes them.
    penalty : "auto", a number, {class: number}, or a list of those
        What the greedy search pays for covering a row wrongly. A list is a grid to select from.
    max_rules : int
        The most rules that a list may have.
    select : "bound", "theorem1", "cv" or "none"
        How to choose among the lists found. "none" takes the fewest training errors at full length.
    candidates : "auto", "all" or int
        How many rows may be anchors.
    constrained : bool
        Whether the greedy search may not err on the rows that its rules name.
    metric : "euclidean", "manhattan", "cosine", "rbf", "poly" or "precomputed"
        With "precomputed", X holds distances to the training rows.
    metric_params : dict or None
        The kernel's parameters, such as {"gamma": 0.1}.
    scale : "auto" or "none"
        Whether columns may be rescaled in distances. The certificate pays for it.
    class_weight : None, "balanced" or {class: number}
        Weights for the search and the selection. The certificate stays unweighted.
    delta : float
        The chance that the certificate fails.
    random_state : int
        The seed. One seed gives one model, whatever the workers.
    verbose : bool
        Whether to show progress on standard error.
    workdir : path, fsspec URL or None
        Where to keep the distance store and checkpoints.

    Attributes
    ----------
    classes_, rules_, default_, certificate_, history_
        The sorted classes; the rules in order; the class when none fires; the bound, as `certificate_.risk`;
        and the size, errors and bound of the lists tried. Apart from the chosen list's, those are the search's
        estimates, and not certificates.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> model = DecisionListMachine().fit(*load_breast_cancer(return_X_y=True))
    >>> model.certificate_.risk < 0.25
    True
    """

    def __init__(
        self,
        *,
        kinds: str | Sequence[str] = "auto",
        search: str = "auto",
        penalty: Any = "auto",
        max_rules: int = 100,
        select: str = "bound",
        candidates: str | int = "auto",
        constrained: bool = False,
        metric: str = "euclidean",
        metric_params: dict[str, float] | None = None,
        scale: str = "auto",
        class_weight: str | dict[Any, float] | None = None,
        delta: float = 0.05,
        random_state: int = 0,
        verbose: bool = False,
        workdir: Any = None,
    ) -> None:
        self.kinds = kinds
        self.search = search
        self.penalty = penalty
        self.max_rules = max_rules
        self.select = select
        self.candidates = candidates
        self.constrained = constrained
        self.metric = metric
        self.metric_params = metric_params
        self.scale = scale
        self.class_weight = class_weight
        self.delta = delta
        self.random_state = random_state
        self.verbose = verbose
        self.workdir = workdir

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        id: str | None = None,
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        categorical: Sequence[str] = (),
        missing: Sequence[str | float] = (),
        encoding: str | None = None,
    ) -> Self:
        """Trains on an array, a table or paths. `y` is the labels, or the name of their column.

        `id` names a column of row names, and `ignore` columns to leave out. `keep` names columns to use although they
        look like a clock, a counter or a name, and `categorical` columns whose numbers are codes. `missing` gives
        further markers of a missing value, and `encoding` the encoding of text files.
        """
        from dlmdist.search.training import train

        settings = Settings(**{name: getattr(self, name, None) for name in Settings.__struct_fields__})
        table = self._training_table(
            X, y, id=id, ignore=ignore, keep=keep, categorical=categorical, missing=missing, encoding=encoding
        )
        with show_progress() if self.verbose else compile_notice() as progress:
            return self._adopt(train(Dataset(table, Runner()), settings, workdir=self.workdir, progress=progress))

    @property
    def rules_(self) -> list[Rule]:
        return list(self._model.rules)

    @property
    def default_(self) -> Label:
        default: Label = self._model.default
        return default

    @property
    def history_(self) -> list[Trial]:
        """The lists tried. Apart from the chosen list's, the figures are the search's estimates, not certificates."""
        return list(self._model.history)

    def apply(self, X: Any) -> np.ndarray:
        """For each row, the position in `rules_` of the rule that decides it, or `len(rules_)` for the default."""
        return self._map_features(self._fitted_decider.apply, X)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row, in the type in which the labels were given."""
        return self.classes_[views.outputs(self._model)].take(self.apply(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The deciding rule's smoothed class frequencies. They agree with `predict`, but are not certified."""
        return views.probabilities(self._model).take(self.apply(X), axis=0)

    def explain(self, X: Any) -> "DataFrame":
        """For each row: `prediction`, the deciding `rule`, its `test` and `anchors`, and the `margin`.

        The margin is how far the row lies inside the rule's threshold, in the units of the test.
        """
        import pandas as pd

        blocks = predictions(self._model, self._matching_table(X), explain=True)
        frames = [pd.DataFrame({name: column.expanded() for name, column in block.items()}) for block in blocks]
        explained = pd.concat(frames, ignore_index=True)
        return explained.set_axis(X.index) if isinstance(X, pd.DataFrame) else explained

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. `y` is the labels, or the name of their column."""
        if isinstance(y, str | int) and sample_weight is None:
            return 1 - confusion(self._model, self._matching_table(X, y)).error_rate
        return float(super().score(X, y, sample_weight))

    def rule_matrix(self, X: Any) -> np.ndarray:
        """Rows by rules: whether each rule fires, whatever the rules before it do."""
        return self._map_features(self._fitted_decider.rule_matrix, X)

    def linear_threshold(self) -> tuple[list[int], int]:
        """Weights and a bias, as exact integers, for a list with two classes.

        The list predicts `classes_[1]` just when the bias plus the weights of the rules that fire is positive.
        """
        return views.linear_threshold(self._model)

    def verify(self, X: Any, y: Any) -> Certificate:
        """Rebuilds the list from its code and its training data, and returns the recomputed certificate."""
        from dlmdist.certificate.verification import verify

        return verify(self._model, Dataset(self._matching_table(X, y), Runner()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    @property
    def _precomputed(self) -> bool:
        return self.metric == "precomputed"

    @property
    def _fitted_decider(self) -> Decider:
        check_is_fitted(self)
        return self._decider

    def _adopt(self, model: DecisionList) -> Self:
        self.model_, self._decider = model, Decider(model)
        return self


class SetCoveringMachine(DecisionListMachine):
    """A conjunction or a disjunction of rules, for two classes, with a proven bound on its error.

    Parameters
    ----------
    form : "auto", "conjunction" or "disjunction"
        In a disjunction every rule outputs `classes_[1]`. In a conjunction every rule outputs `classes_[0]`, so
        that a row is positive when none fires. "auto" tries both.

    The other parameters, and the attributes, are those of `DecisionListMachine`.
    """

    # scikit-learn reads the parameters from the signature, so each is spelt out again.
    def __init__(
        self,
        *,
        form: str = "auto",
        kinds: str | Sequence[str] = "auto",
        search: str = "auto",
        penalty: Any = "auto",
        max_rules: int = 100,
        select: str = "bound",
        candidates: str | int = "auto",
        constrained: bool = False,
        metric: str = "euclidean",
        metric_params: dict[str, float] | None = None,
        scale: str = "auto",
        class_weight: str | dict[Any, float] | None = None,
        delta: float = 0.05,
        random_state: int = 0,
        verbose: bool = False,
        workdir: Any = None,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in DecisionListMachine._get_param_names()})
        self.form = form

    def fit(self, X: Any, y: Any, **keywords: Any) -> Self:
        if self.form is None:  # to `Settings`, that would mean a decision list
            raise ValueError('form must be "auto", "conjunction" or "disjunction", not None')
        return super().fit(X, y, **keywords)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
