"""Any model in words."""

from typing import Any

from dlmdist.rules.decision_list import DecisionList


def describe(model: Any) -> str:
    if isinstance(model, DecisionList):
        from dlmdist.report.list_text import describe_list

        return describe_list(model)
    from dlmdist.report import online

    return online.describe(model)


def fields(model: Any) -> dict[str, Any]:
    """What `--json` prints."""
    if isinstance(model, DecisionList):
        from dlmdist.report.list_text import list_fields

        return list_fields(model)
    from dlmdist.report import online

    return online.fields(model)
