"""The training rows that a list names, as a table or as pictures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dlmdist.report import pictures
from dlmdist.report.english import value_text
from dlmdist.report.rule_words import RuleWords
from dlmdist.rules.decision_list import DecisionList, NamedRow
from dlmdist.rules.influence import cell, numbers

_MOST_COLUMNS = 40
_COLUMNS_OF_WIDE_DATA = 12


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
        for test in rule.tests:
            for position, role in zip(test.anchors, test.anchor_roles, strict=True):
                roles.setdefault(position, []).append(f"{role} of rule\N{NO-BREAK SPACE}{number}")
    rows = [words.rows[position] for position in roles]
    images = _images(model, rows, shape)
    columns = [] if images else _columns(words)
    shown = [
        Anchor(
            row,
            words.english.row(row.position),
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
    mentions = Counter(test.column for test in model.tests if test.column is not None)
    if len(used := {*mentions, *words.distance_columns}) <= _MOST_COLUMNS:
        return sorted(used)
    mentions.update(column for test in model.tests for column in words.influence.strongest(test, _COLUMNS_OF_WIDE_DATA))
    return sorted(column for column, _ in mentions.most_common(_COLUMNS_OF_WIDE_DATA))


def _images(model: DecisionList, rows: list[NamedRow], shape: tuple[int, ...] | None) -> list[str]:
    width = model.schema.width
    drawable = rows and not model.schema.categorical and model.distance.metric != "precomputed"
    if not drawable or (shape is None and width > pictures.MOST_PIXELS):
        return []
    values = np.array([numbers(row, width) for row in rows])
    shape = pictures.guess_shape(values) if shape is None else shape
    return pictures.images(values, shape) if shape else []
