"""The settings of a decision list, as users give them."""

from typing import Any

import msgspec

KINDS = ("ball", "hole", "halfspace", "threshold")
METRIC_PARAMS = {"rbf": ("gamma",), "poly": ("gamma", "degree", "coef0")}


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kinds: Any = "auto"
    search: Any = "auto"
    penalty: Any = "auto"
    max_rules: Any = 100
    select: Any = "bound"
    candidates: Any = "auto"
    constrained: Any = False
    metric: Any = "euclidean"
    metric_params: Any = None
    scale: Any = "auto"
    class_weight: Any = None
    delta: Any = 0.05
    random_state: Any = 0
    form: Any = None
    """None for a decision list; "auto", "conjunction" or "disjunction" for a set covering machine."""
