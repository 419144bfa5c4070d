"""The methods by which a fitted list is explained, drawn and exported."""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

from dlmdist.estimators.base import CertifiedEstimator
from dlmdist.export.python import to_python
from dlmdist.export.sql import to_sql
from dlmdist.report.lists import rules_frame
from dlmdist.report.predictions import predictions
from dlmdist.rules import views
from dlmdist.rules.importances import feature_importances
lazy from dlmdist.report.lists.figure import plot


class ListOutputs(CertifiedEstimator):
    """The part of `DecisionListMachine` that presents its `model_`."""

    @property
    def feature_importances_(self) -> np.ndarray:
        return feature_importances(self._model)

    @property
    def equivalent_columns_(self) -> dict[int, list[int]]:
        if self._model.training.format == 1:
            raise AttributeError("a model of format 1 does not know its equivalent columns; train it again")
        found = dict(self._model.training.equivalent_columns)
        return {column: list(found.get(column, ())) for test in self._model.tests for column in test.named_columns}

    def explain(self, X: Any) -> DataFrame:
        """Say why each row gets its class.

        Parameters
        ----------
        X : array, data frame, sparse matrix, Dask collection, path or list of paths
            Rows with the columns that the list uses.

        Returns
        -------
        DataFrame
            `prediction`, the deciding `rule`, its `test` and `anchors`, and the `margin`: how far the row lies inside
            the nearest threshold of that rule, in the units of its test.
        """
        blocks = predictions(self._model, self._matching_table(X), explain=True)
        frames = [pd.DataFrame({name: column.expanded() for name, column in block.items()}) for block in blocks]
        explained = pd.concat(frames, ignore_index=True)
        return explained.set_axis(X.index) if isinstance(X, pd.DataFrame) else explained

    def rules_frame(self) -> DataFrame:
        """Tabulate the rules.

        Returns
        -------
        DataFrame
            A row for each rule and a last one for the default, indexed like `apply`. It has the rule's `test` in
            words and its `output`; its training `rows`, `right` and `wrong`; the rows that the certificate `counted`,
            the `rate` of the output among them, and its certified limits `low` and `high`; and the names of its
            `equivalent_columns`.
        """
        return rules_frame(self._model)

    def plot(self) -> Figure:
        """Draw the rules beside their rates and certified ranges.

        Returns
        -------
        matplotlib.figure.Figure
            Its size fits its text. Write it to a file with `savefig`.
        """
        return plot(self._model)

    def to_sql(self) -> str:
        """Write the list in SQL, or raise ValueError with the reason why that cannot be done.

        Returns
        -------
        str
            A `CASE` expression over the training table's columns, which gives the answers of `predict`.
        """
        return to_sql(self._model)

    def to_python(self) -> str:
        """Write the list in plain Python, or raise ValueError with the reason why that cannot be done.

        Returns
        -------
        str
            The source of a function `predict(row: dict)` that imports nothing.
        """
        return to_python(self._model)

    def linear_threshold(self) -> tuple[list[int], int]:
        """Write a list with two classes as a linear threshold function of its rules.

        Returns
        -------
        weights : list of int
            One for each rule.
        bias : int
            The list predicts `classes_[1]` just when the bias plus the weights of the rules that fire is positive.
        """
        return views.linear_threshold(self._model)
