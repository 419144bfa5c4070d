"""Brings the fields of an older model file up to the present format."""

import math
from typing import Any

from dlmdist.certificate.online import stream_share

_OF_THE_RULE = ("output", "right", "wrong", "counts")


def from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    return _online(fields) if fields["model"] == "online" else _decision_list(fields)


def _decision_list(fields: dict[str, Any]) -> dict[str, Any]:
    """In format 1, a rule was a single test, and every certificate was a compression one."""
    rules = [
        {"tests": [{name: value for name, value in rule.items() if name not in _OF_THE_RULE}]}
        | {name: value for name, value in rule.items() if name in _OF_THE_RULE}
        for rule in fields["rules"]
    ]
    settings = fields["training"]["settings"] | {"certify": "compression", "max_tests": 1}
    if settings.get("kinds") == "auto" and settings.get("select") != "theorem1":
        on_columns = [] if settings.get("metric") == "precomputed" else ["threshold"]
        settings["kinds"] = ["ball", "hole", "halfspace", *on_columns]
    return fields | {"rules": rules, "training": fields["training"] | {"format": 1, "settings": settings}}


def _online(fields: dict[str, Any]) -> dict[str, Any]:
    """The model predicts as before. It has no sketch of its training rows, and no groups."""
    known, state = {"categories": len(fields["encoding"]["categories"])}, {**fields["state"]}
    state["candidates"] = [each | {"hypothesis": each["hypothesis"] | known} for each in state.pop("contenders")]
    if fields["certificate"] and not state["looks"]:  # it came from `fit`, which did not expect a stream
        state["stream_nats"] = -math.log(stream_share(announced=False))
    return fields | {"hypothesis": fields["hypothesis"] | known, "state": state}
