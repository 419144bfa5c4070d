"""The training rows that a list names, as a table or as pictures."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from dlmdist.report import pictures
from dlmdist.report.influence import cell, numbers
from dlmdist.report.rule_words import RuleWords, value_text
from dlmdist.rules.decision_list import DecisionList, NamedRow

_MOST_COLUMNS = 40
_COLUMNS_OF_WIDE_DATA = 12
_MOST_PIXELS = 3 * 256 * 256


@dataclass(frozen=True)
class Anchor:
    row: NamedRow
    name: str
    roles: str
    cells: list[str]
    image: str | None


def anchors(words: RuleWords, shape: tuple[int, ...] | None) -> tuple[list[int], list[Anchor]]:
    """The columns shown, and the rows in the order of their rules."""
    model = words.model
    roles: dict[int, list[str]] = {}
    for number, rule in enumerate(model.rules):
        names = ("near side", "far side") if rule.kind == "halfspace" else ("centre",)
        for position, role in (*zip(rule.anchors, names, strict=False), (rule.border, "border")):
            if position in words.rows:
                roles.setdefault(position, []).append(f"{role} of rule\N{NO-BREAK SPACE}{number}")
    rows = [words.rows[position] for position in roles]
    images = _images(model, rows, shape)
    columns = [] if images else _columns(words)
    shown = [
        Anchor(
            row,
            words.row(row.position),
            ", ".join(roles[row.position]),
            [_cell_text(cell(row, column)) for column in columns],
            images[place] if images else None,
        )
        for place, row in enumerate(rows)
    ]
    return columns, shown


def _cell_text(value: float | str | None) -> str:
    return value if isinstance(value, str) else value_text(value)


def _columns(words: RuleWords) -> list[int]:
    model = words.model
    mentions = Counter(rule.column for rule in model.rules if rule.column is not None)
    if len(used := {*mentions, *words.distance_columns}) <= _MOST_COLUMNS:
        return sorted(used)
    mentions.update(column for rule in model.rules for column in words.influence.strongest(rule, _COLUMNS_OF_WIDE_DATA))
    return sorted(column for column, _ in mentions.most_common(_COLUMNS_OF_WIDE_DATA))


def _images(model: DecisionList, rows: list[NamedRow], shape: tuple[int, ...] | None) -> list[str]:
    width = model.schema.width
    if shape and (math.prod(shape) != width or not (len(shape) == 2 or (len(shape) == 3 and 3 in shape[::2]))):
        raise ValueError(f"a grey or three-colour image of shape {shape} does not fit the model's {width} columns")
    drawable = rows and not model.schema.categorical and model.distance.metric != "precomputed"
    if not drawable or (shape is None and width > _MOST_PIXELS):
        return []
    values = np.array([numbers(row, width) for row in rows])
    shape = pictures.guess_shape(values) if shape is None else shape
    return pictures.images(values, shape) if shape else []
