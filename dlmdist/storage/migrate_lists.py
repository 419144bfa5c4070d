"""Brings the fields of a decision list's file up to the present format."""

from typing import Any

_OF_THE_RULE = ("output", "right", "wrong", "counts")


def upgrade(fields: dict[str, Any]) -> dict[str, Any]:
    """From format 1, in which a rule was a single test and every certificate was a compression one."""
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
