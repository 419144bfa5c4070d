"""Decision lists and on-line learners with a proven bound on their error."""

# These are lazy so that the command line and the workers do not load scikit-learn.
lazy from importlib.metadata import version

lazy from dlmdist.estimators.lists import DecisionListMachine, SetCoveringMachine
lazy from dlmdist.estimators.loading import load
lazy from dlmdist.estimators.online import OnlineRidge, PNormPerceptron
lazy from dlmdist.estimators.third_party import certify_online

__all__ = ["DecisionListMachine", "OnlineRidge", "PNormPerceptron", "SetCoveringMachine", "certify_online", "load"]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
