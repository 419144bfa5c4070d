"""What all estimators share: input, the fitted attributes, saving and the notebook view."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dlmdist.data.blocks import Block, Table
from dlmdist.data.classes import class_array
from dlmdist.data.opening import open_matching, open_table
from dlmdist.engine.applying import each_block
from dlmdist.engine.whole_file import PathLike
from dlmdist.report.view import view_of
from dlmdist.settings.reading import ReadSettings
from dlmdist.storage.model_file import write_model
lazy from dlmdist.report.evaluation import evaluate
lazy from dlmdist.report.page import notebook_view, write_page


class CertifiedEstimator(BaseEstimator):
    """A subclass's `fit` sets `model_`, the plain data that a model file holds. The rest is read from it."""

    model_: Any

    @property
    def certificate_(self) -> Any:
        return self._model.certificate

    @property
    def classes_(self) -> np.ndarray:
        return class_array(self._model)

    @property
    def n_features_in_(self) -> int:
        return int(self._model.schema.width)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._model.schema.names is None:
            raise AttributeError("feature_names_in_ is not set: the training data had no column names")
        return np.array(self._model.schema.names, dtype=object)

    def describe(self) -> str:
        """Put the model and its guarantee into words.

        Returns
        -------
        str
            What `dlmdist show` prints.
        """
        return view_of(self._model).describe(self._model)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `dlmdist.load` and the command line.

        A list's file holds the training rows that its rules name, and column summaries. A kernel model's holds its
        support rows.

        Parameters
        ----------
        path : path
            The file to write.
        """
        write_model(self._model, path)

    def report(
        self,
        path: PathLike,
        X: Any = None,
        y: Any = None,
        *,
        groups: Any = None,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        """Write one self-contained HTML page about the model.

        Parameters
        ----------
        path : path
            The file to write.
        X, y : optional
            Test rows, and their labels or the name of that column.
        groups : array or column name, optional
            The subject of each test row. The column that held the training rows' groups is found by itself.
        image_shape : tuple of int, optional
            The shape in which to draw anchors and long sums, or () for none. Square images are recognised.
        """
        if (X is None) != (y is None):
            raise ValueError("give the test rows and their labels together, as X and y")
        test = None if X is None else evaluate(self._model, partial(self._matching_table, X, y), groups)
        write_page(self._model, path, test, None if image_shape is None else tuple(image_shape))

    def _repr_html_(self) -> str | None:
        return notebook_view(self.model_) if hasattr(self, "model_") else super()._repr_mimebundle_().get("text/html")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Any:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def _precomputed(self) -> bool:
        return False

    def _training_table(self, X: Any, y: Any, *, sample_weight: Any = None, **keywords: Any) -> Table:
        """The keywords are those of `fit`: the fields of `ReadSettings`, with `sample_weight` for its `weights`."""
        settings = ReadSettings(**{"weights": sample_weight} | keywords)
        return _warn(open_table(X, y, settings, precomputed=self._precomputed))

    def _matching_table(self, X: Any, y: Any = None, **roles: Any) -> Table:
        """`roles` are `used_only`, `training_roles`, `groups` and `weights`, as `open_matching` takes them."""
        model = self._model
        return _warn(open_matching(X, model.schema, y, precomputed=self._precomputed, model=model, **roles))

    def _map_features(self, function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        """The picklable `function` of each block's features, side by side, joined in row order."""
        pieces = list(each_block(self._matching_table(X), _on_features, function))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _warn(table: Table) -> Table:
    for note in table.notes:
        warnings.warn(note, UserWarning, stacklevel=4)
    return table


def _on_features(block: Block, function: Callable[[Any], np.ndarray]) -> np.ndarray:
    return function(block.features)
