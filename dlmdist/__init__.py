"""Decision lists and on-line learners with a proven bound on their error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlmdist.estimators.lists import DecisionListMachine, SetCoveringMachine
    from dlmdist.estimators.loading import load
    from dlmdist.estimators.online import OnlineRidge, PNormPerceptron
    from dlmdist.estimators.third_party import certify_online

__all__ = ["DecisionListMachine", "OnlineRidge", "PNormPerceptron", "SetCoveringMachine", "certify_online", "load"]
_HOMES = {
    "DecisionListMachine": "lists",
    "SetCoveringMachine": "lists",
    "load": "loading",
    "certify_online": "third_party",
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that the command line and the workers do not load scikit-learn."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.estimators.{_HOMES.get(name, 'online')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
