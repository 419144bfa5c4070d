"""Settings from the text of their flags. Their ranges are checked later, in one place for Python and the shell."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dlmdist.cli.options import listed
from dlmdist.settings.lists import DEFAULTS, ListSettings
from dlmdist.settings.validation import validated


def list_settings(flags: Mapping[str, Any]) -> ListSettings:
    """The checked settings among the flags of `dlmdist train`."""
    given = {name: flags[name] for name in ListSettings.__struct_fields__}
    for name in ("max_tests", "candidates"):
        if given[name].isdecimal():
            given[name] = int(given[name])
    for name in ("min_recall", "class_weight", "metric_params"):
        if given[name] not in (None, "balanced"):
            given[name] = _pairs(given[name], f"--{name.replace('_', '-')}")
    if given["kinds"] != "auto":
        given["kinds"] = listed([given["kinds"]])
    return validated(ListSettings, given | {"penalty": parse_penalty(given["penalty"])})


def parse_penalty(texts: Sequence[str] | None) -> Any:
    """Each flag is numbers, or one set of CLASS=NUMBER pairs. Together they are a grid."""
    if not texts or list(texts) == [DEFAULTS.penalty]:
        return DEFAULTS.penalty
    grid: list[Any] = []
    for text in texts:
        if "=" in text or text.startswith("{"):
            grid.append(_pairs(text, "--penalty"))
        else:
            grid += [_number(item, "--penalty") for item in listed([text])]
    return grid[0] if len(grid) == 1 else grid


def _pairs(text: str, flag: str) -> dict[str, float]:
    """NAME=NUMBER pairs with commas between them, or a JSON object."""
    if text.startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise ValueError(f"{flag} is not a JSON object: {error}") from None
    pairs = {}
    for item in listed([text]):
        name, equals, number = item.rpartition("=")  # the last one, since a class may be called "<=50K"
        if not equals:
            raise ValueError(f"{flag} takes NAME=NUMBER pairs with commas between them, not {item!r}")
        if name in pairs:
            raise ValueError(f"{flag} gives {name!r} twice")
        pairs[name] = _number(number, flag)
    return pairs


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    """None leaves the shape to be guessed, and () asks for no pictures."""
    if text is None:
        return None
    sides = [] if text == "none" else text.lower().split("x")
    if not all(side.isdecimal() for side in sides):
        raise ValueError(f"--image-shape is like 28x28 or 32x32x3, or none; not {text!r}")
    return tuple(map(int, sides))


def _number(text: str, flag: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise ValueError(f"{flag} needs a number, not {text!r}") from None
