"""From a model file back to an estimator."""

import math
from typing import Any

from dlmdist.engine.whole_file import PathLike
from dlmdist.estimators.lists import DecisionListMachine, SetCoveringMachine
from dlmdist.rules.decision_list import DecisionList
from dlmdist.storage.model_file import read_model
lazy from dlmdist.estimators.online import from_model


def load(path: PathLike) -> Any:
    """Read a model file. This runs no code from it, and raises ValueError if it is damaged, edited or too new.

    Parameters
    ----------
    path : path
        A file that `save`, `dlmdist train` or `dlmdist online` wrote.

    Returns
    -------
    estimator
        The fitted estimator, with the parameters with which it was trained.
    """
    model = read_model(path)
    if not isinstance(model, DecisionList):
        return from_model(model)
    settings = {name: _as_given(value, model) for name, value in model.training.settings.items()}
    if isinstance(settings.get("kinds"), list):
        settings["kinds"] = tuple(settings["kinds"])
    form = settings.pop("form", None)
    estimator = DecisionListMachine() if form is None else SetCoveringMachine(form=form)
    return estimator.set_params(**settings)._adopt(model)


def _as_given(setting: Any, model: DecisionList) -> Any:
    """JSON turns infinity, and the classes that key a penalty or a weight, into text."""
    if setting == "inf":
        return math.inf
    if isinstance(setting, list):
        return [_as_given(item, model) for item in setting]
    if isinstance(setting, dict):
        classes = {str(label): label for label in model.classes}
        return {classes.get(key, key): _as_given(value, model) for key, value in setting.items()}
    return setting
