"""What reports need from a model. `lists` and `online` are the two modules that provide it."""

from importlib import import_module
from typing import Any, Protocol, cast

lazy import numpy as np

_VIEWS = {"decision_list": "dlmdist.report.lists", "online": "dlmdist.report.online"}
"""By the tag of the model's file."""


class RowScorer(Protocol):
    """Reduces each row to one number, its outcome, from which its prediction follows. It can be sent to workers."""

    def outcomes(self, features: Any) -> np.ndarray:
        """For a model without classes, these are the predictions."""

    def class_places(self, outcomes: np.ndarray) -> np.ndarray:
        """The position of the predicted class in `model.classes`."""

    def rankings(self, outcomes: np.ndarray) -> np.ndarray:
        """Outcomes by classes: a number that is larger where the class is likelier."""

    def has_training_counts(self, outcomes: np.ndarray, counts: np.ndarray) -> bool:
        """Whether these rows, as outcomes by classes, are counted just as the training rows were."""


class ModelView(Protocol):
    def title(self, model: Any) -> str:
        """A few words, for a table of models."""

    def describe(self, model: Any) -> str: ...

    def fields(self, model: Any) -> dict[str, Any]:
        """What `--json` prints."""

    def claim(self, model: Any) -> str:
        """What the certificate says."""

    def by_groups(self, model: Any) -> bool:
        """Whether the certificate is about the mean loss of a new group, and not about a new row."""

    def contents(self, model: Any) -> str:
        """What the model's file gives away of the training data."""

    def training(self, model: Any) -> Any:
        """The record with the training data's `rows`, `grouping` and `sketch`."""

    def scorer(self, model: Any) -> RowScorer: ...

    def explanations(self, model: Any) -> dict[str, np.ndarray]:
        """Columns that explain each outcome. A model that has them also has a scorer with `margins`."""

    def page(self, model: Any, image_shape: tuple[int, ...] | None) -> dict[str, Any]:
        """The `template` of the HTML report, and its variables."""

    def notebook(self, model: Any) -> dict[str, Any]:
        """The variables of the notebook's template."""


def view_of(model: Any) -> ModelView:
    return cast(ModelView, import_module(_VIEWS[model.__struct_config__.tag]))
