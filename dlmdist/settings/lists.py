"""The settings of a decision list, with their defaults and what each allows."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from dlmdist.settings.validation import DEFAULT_DELTA, DEFAULT_SEED, Delta, Seed

METRIC_PARAMS = {"rbf": ("gamma",), "poly": ("gamma", "degree", "coef0")}
MOST_TESTS = 16

MetricName = Literal["euclidean", "manhattan", "cosine", "rbf", "poly", "precomputed"]
_FromOne = Annotated[int, Meta(ge=1, description="a whole number from 1")]
_ByClass = Annotated[dict[Any, Any], Meta(description="a dict by class")]


class ListSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`DecisionListMachine` documents each of them."""

    kinds: Annotated[str | tuple[str, ...], Meta(description="'auto' or some names of kinds of test")] = "auto"
    max_tests: (
        Literal["auto"]
        | Annotated[int, Meta(ge=1, le=MOST_TESTS, description=f"a whole number from 1 to {MOST_TESTS}")]
    ) = "auto"
    max_rules: Annotated[int, Meta(ge=0, description="a whole number from 0")] = 100
    certify: Literal["auto", "held-out", "compression"] = "auto"
    objective: Literal["error", "risk"] = "error"
    min_recall: _ByClass | None = None
    class_weight: Literal["balanced"] | _ByClass | None = None
    search: Literal["auto", "refine", "greedy"] = "auto"
    penalty: Any = "auto"
    select: Literal["bound", "theorem1", "cv", "none"] = "bound"
    candidates: Literal["auto", "all"] | _FromOne = "auto"
    constrained: bool = False
    metric: MetricName = "euclidean"
    metric_params: Annotated[dict[str, Any], Meta(description="a dict")] | None = None
    scale: Literal["auto", "none"] = "auto"
    delta: Delta = DEFAULT_DELTA
    random_state: Seed = DEFAULT_SEED
    form: Literal["auto", "conjunction", "disjunction"] | None = None
    """None for a decision list, and otherwise the form of a set covering machine."""


DEFAULTS = ListSettings()
