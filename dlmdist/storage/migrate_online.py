"""Brings the fields of an on-line model's file from format 1 to format 2."""

import math
from typing import Any

import msgspec

from dlmdist.certificate.online import stream_share


def upgrade(fields: dict[str, Any]) -> dict[str, Any]:
    """The model predicts as before. It has no sketch of its training rows, and no groups."""
    try:
        known = {"categories": len(fields["encoding"]["categories"])}
        state = dict(fields["state"])
        state["candidates"] = [each | {"hypothesis": each["hypothesis"] | known} for each in state.pop("contenders")]
        if fields["certificate"] and not state["looks"]:  # it came from `fit`, which did not expect a stream
            state["stream_nats"] = -math.log(stream_share(announced=False))
        return fields | {"hypothesis": fields["hypothesis"] | known, "state": state}
    except (KeyError, TypeError, ValueError) as error:
        raise msgspec.ValidationError(f"it is not an on-line model of format 1 ({error!r})") from None
