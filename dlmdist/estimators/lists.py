"""The Decision List Machine and the Set Covering Machine, as scikit-learn classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from dlmdist.data.schema import Label
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner
from dlmdist.estimators.list_outputs import ListOutputs
from dlmdist.report.evaluation import right_rows
from dlmdist.report.progress import compile_notice, show_progress
from dlmdist.rules import views
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import Certificate, DecisionList, Rule, Trial
from dlmdist.settings.lists import DEFAULTS, ListSettings
from dlmdist.settings.validation import validated
lazy from dlmdist.certificate.split import counted_positions
lazy from dlmdist.search.training import train, verify


# A dataclass writes the `__init__` that scikit-learn asks for, which stores each parameter as it is given.
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionListMachine(ClassifierMixin, ListOutputs):
    """A short list of if-then rules, with a proven bound on its error.

    It trains on the active `distributed.Client`, or else on this machine's cores.

    Parameters
    ----------
    kinds : "auto", or some of ("threshold", "set", "sum", "ball", "hole", "halfspace")
        The kinds of test. "auto" is all that the other settings allow.
    max_tests : "auto" or int
        The most tests that one rule may AND together. "auto" is 4, or 1 for the greedy search.
    certify : "auto", "held-out" or "compression"
        The bound comes from rows that the search never sees, or from the length of the list's code. "auto" holds rows
        out, and on a small table tries both. For the greedy search it is compression.
    objective : "error" or "risk"
        With "risk", the rules are strata of risk, and `predict_proba` ranks rows by their chance of each class.
    min_recall : None or {class: share}
        For two classes: find the most specific list whose recall of this class is certified to be at least the share.
    search : "auto", "refine" or "greedy"
        "greedy" only appends rules; "refine" also inserts, replaces and deletes them.
    penalty : "auto", a number, {class: number}, or a list of those
        What the greedy search pays for covering a row wrongly. A list is a grid to select from.
    max_rules : int
        The most rules that a list may have.
    select : "bound", "theorem1", "cv" or "none"
        How to choose among the lists found. "none" takes the fewest training errors at full length.
    candidates : "auto", "all" or int
        How many training rows may be anchors, from which distances are measured.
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
        A folder for the coded rows and for checkpoints, from which an interrupted fit resumes.

    Attributes
    ----------
    classes_, rules_, default_, certificate_, history_
        The sorted classes; the rules in order; the class when none fires; the bound, as `certificate_.risk`;
        and the size, errors and bound of the lists tried. Apart from the chosen list's, those are the search's
        estimates, and not certificates.
    feature_importances_ : ndarray
        Each column's share of the fall in Gini impurity. The shares sum to 1, unless there is no rule.
    equivalent_columns_ : {int: list of int}
        For each column that a test names, the others that split the training rows alike. All are positions.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> model = DecisionListMachine().fit(*load_breast_cancer(return_X_y=True))
    >>> model.certificate_.risk < 0.25
    True
    """

    kinds: str | Sequence[str] = DEFAULTS.kinds
    max_tests: str | int = DEFAULTS.max_tests
    max_rules: int = DEFAULTS.max_rules
    certify: str = DEFAULTS.certify
    objective: str = DEFAULTS.objective
    min_recall: dict[Any, float] | None = DEFAULTS.min_recall
    class_weight: str | dict[Any, float] | None = DEFAULTS.class_weight
    search: str = DEFAULTS.search
    penalty: Any = DEFAULTS.penalty
    select: str = DEFAULTS.select
    candidates: str | int = DEFAULTS.candidates
    constrained: bool = DEFAULTS.constrained
    metric: str = DEFAULTS.metric
    metric_params: dict[str, float] | None = DEFAULTS.metric_params
    scale: str = DEFAULTS.scale
    delta: float = DEFAULTS.delta
    random_state: int = DEFAULTS.random_state
    verbose: bool = False
    workdir: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        id: str | None = None,
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        categorical: Sequence[str] = (),
        missing: Sequence[str | float] = (),
        encoding: str | None = None,
    ) -> Self:
        """Learn a list and its certificate.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            The training rows.
        y : array, or a column's name or position from 1
            The labels.
        sample_weight : array or column name, optional
            Weights that steer the search. The certificate stays unweighted. The greedy search refuses them.
        groups : array or column name, optional
            The subject of each row. Whole groups are held out, and the certificate is about new groups.
        id : column name, optional
            A column of row names. Rows that share a name are one group.
        ignore, keep, categorical : column names
            Columns to leave out; to use although they look like a clock, a counter or a name; and whose numbers are
            codes.
        missing : sequence of str or float
            Further markers of a missing value.
        encoding : str, optional
            The encoding of text files.

        Returns
        -------
        self
        """
        settings = self._settings()
        columns = {"id": id, "ignore": ignore, "keep": keep, "categorical": categorical}
        table = self._training_table(
            X, y, sample_weight=sample_weight, groups=groups, missing=missing, encoding=encoding, **columns
        )
        with show_progress() if self.verbose else compile_notice() as progress:
            return self._adopt(train(Dataset(table, Runner()), settings, workdir=self.workdir, progress=progress))

    @property
    def rules_(self) -> list[Rule]:
        return list(self._model.rules)

    @property
    def default_(self) -> Label:
        return cast(Label, self._model.default)

    @property
    def history_(self) -> list[Trial]:
        return list(self._model.history)

    def apply(self, X: Any) -> np.ndarray:
        """Find the rule that decides each row.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            Rows with the columns that the list uses.

        Returns
        -------
        ndarray of int
            Its position in `rules_`, or `len(rules_)` for the default.
        """
        return self._map_features(self._fitted_decider.apply, X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            Rows with the columns that the list uses.

        Returns
        -------
        ndarray
            The classes, in the type in which the labels were given.
        """
        return self.classes_[views.outputs(self._model)].take(self.apply(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the deciding rule's smoothed class frequencies. They agree with `predict`, but are not certified.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            Rows with the columns that the list uses.

        Returns
        -------
        ndarray of shape (rows, classes)
            The classes are in the order of `classes_`.
        """
        return views.probabilities(self._model).take(self.apply(X), axis=0)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            Rows with the columns that the list uses.
        y : array or column name
            The true labels.
        sample_weight : array, optional
            The weight of each row.

        Returns
        -------
        float
            The share of rows that are predicted rightly.
        """
        if isinstance(y, str | int):
            right = right_rows(self._model, self._matching_table(X, y, used_only=True))
            check_consistent_length(right, sample_weight)
            return float(np.average(right, weights=sample_weight))
        return float(super().score(X, y, sample_weight))

    def rule_matrix(self, X: Any) -> np.ndarray:
        """Find whether each rule fires, whatever the rules before it do.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            Rows with the columns that the list uses.

        Returns
        -------
        ndarray of bool, of shape (rows, rules)
            The rules are in the order of `rules_`.
        """
        return self._map_features(self._fitted_decider.rule_matrix, X)

    def counted_rows(self) -> np.ndarray:
        """Find the training rows that the certificate counts.

        Returns
        -------
        ndarray of int
            Their positions from 0, in ascending order.
        """
        return counted_positions(self._model)

    def verify(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, repeat_search: bool = False
    ) -> Certificate:
        """Check the list against its training data, and raise ValueError if they do not match.

        Parameters
        ----------
        X, y, sample_weight, groups
            As they were given to `fit`. Columns of weights and groups are found again by themselves.
        repeat_search : bool
            Whether to train again and compare. Only this shows that a list with a held-out certificate came from the
            other rows, and it needs the version of dlmdist that trained the list.

        Returns
        -------
        Certificate
            The certificate, recomputed.
        """
        table = self._matching_table(X, y, training_roles=True, groups=groups, weights=sample_weight)
        return verify(self._model, Dataset(table, Runner()), repeat_search=repeat_search)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        return tags

    @property
    def _precomputed(self) -> bool:
        return self.metric == "precomputed"

    @property
    def _fitted_decider(self) -> Decider:
        check_is_fitted(self)
        return self._decider

    def _settings(self) -> ListSettings:
        return validated(ListSettings, {name: getattr(self, name, None) for name in ListSettings.__struct_fields__})

    def _adopt(self, model: DecisionList) -> Self:
        self.model_, self._decider = model, Decider(model)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class SetCoveringMachine(DecisionListMachine):
    """A conjunction or a disjunction of rules, for two classes, with a proven bound on its error.

    Parameters
    ----------
    form : "auto", "conjunction" or "disjunction"
        In a disjunction every rule outputs `classes_[1]`. In a conjunction every rule outputs `classes_[0]`, so
        that a row is positive when none fires. "auto" tries both.

    The other parameters, and the attributes, are those of `DecisionListMachine`.
    """

    form: str = "auto"

    def _settings(self) -> ListSettings:
        if self.form is None:  # to `ListSettings`, that would mean a decision list
            raise ValueError('form must be "auto", "conjunction" or "disjunction", not None')
        return super()._settings()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
