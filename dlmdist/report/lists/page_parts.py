"""The variables of the templates that show a decision list."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from dlmdist.report import pictures
from dlmdist.report.guarantee import percent_up
from dlmdist.report.lists import remarks
from dlmdist.report.lists.english import MOST_TERMS
from dlmdist.report.lists.summary import ListSummary
from dlmdist.report.text import percent
from dlmdist.rules import views
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.importances import feature_importances
from dlmdist.rules.influence import numbers
from dlmdist.rules.kinds import Test

_MOST_BARS, _MOST_CLASSES = 12, 50
"""The page draws so many importances or terms of a sum, and gives bounds for so many classes."""
_MOST_COLUMNS, _COLUMNS_OF_WIDE_DATA = 40, 12
"""The table of anchors shows all columns that count or, if they are more than the first number, the strongest few."""


class SumDrawing(NamedTuple):
    """A long sum as a picture, or else as bars. What is positive moves a row towards passing the test."""

    image: str | None
    bars: list[tuple[str, float, float]]
    """A column's name, its weight, and a length from -1 to 1."""


def rule_parts(summary: ListSummary, shape: tuple[int, ...] | None, scales_shown: bool = False) -> dict[str, Any]:
    """What the report and the notebook share."""
    titles, *figures = summary.figures(with_counted_rows=True)
    return {
        "summary": summary,
        "titles": titles,
        "figures": figures,
        "drawings": _drawings(summary, shape),
        "images": {},
        "notes": remarks.notes(summary.english, scales_shown=scales_shown),
    }


def page_parts(model: DecisionList, shape: tuple[int, ...] | None) -> dict[str, Any]:
    pictures.check_shape(shape, model.schema.width)
    summary, roles, name = ListSummary(model), _anchor_roles(model), model.schema.name
    images = _anchor_images(summary, list(roles), shape)
    columns = [] if images or not roles else _anchor_columns(summary)
    shares = feature_importances(model)
    strongest = np.argsort(-shares, kind="stable")[: min(_MOST_BARS, np.count_nonzero(shares))].tolist()
    return rule_parts(summary, shape, set(remarks.distance_columns(model)) <= set(columns)) | {
        "template": "list.html",
        "importances": [(name(at), percent(shares[at]), shares[at]) for at in strongest],
        "equivalents": [(name(at), ", ".join(map(name, others))) for at, others in model.training.equivalent_columns],
        "by_class": _by_class(summary),
        "roles": roles,
        "images": images,
        "columns": columns,
        "anchor_table": _anchor_table(summary, roles, columns),
        "chart": pictures.size_chart(model) if len({trial.size for trial in model.history}) > 1 else None,
    }


def _drawings(summary: ListSummary, shape: tuple[int, ...] | None) -> dict[Test, SumDrawing]:
    """For each sum that is too long to print."""
    model = summary.model
    sums = {test: test.weights for test in model.tests if test.weights and len(test.weights) > MOST_TERMS}
    if sums and shape is None:  # the columns' spreads are themselves a smooth picture if the columns are pixels
        spreads, is_small = model.training.spreads, model.schema.width <= pictures.MOST_PIXELS
        shape = pictures.guess_shape(np.array([spreads])) if spreads and is_small else ()
    drawings: dict[Test, SumDrawing] = {}
    for test, weights in sums.items():
        sizes = summary.influence.sizes(test)
        pulls = np.zeros_like(sizes)
        pulls[list(weights)] = np.sign(list(weights.values())) * (-1 if test.fires_below else 1)
        pulls *= sizes / (sizes.max() or 1)
        bars = [(model.schema.name(at), weights[at], pulls[at]) for at in list(weights)[:_MOST_BARS]]
        drawings[test] = SumDrawing(pictures.signed_image(pulls, shape) if shape else None, bars)
    return drawings


def _by_class(summary: ListSummary) -> list[tuple[Any, ...]]:
    """Each class, its training rows, the share of them that the list gets wrong, and its bound as text and as a bar."""
    model, rows, table = summary.model, summary.class_rows, []
    counts, predicted = views.class_counts(model), views.outputs(model)
    for at in summary.commonest_classes[:_MOST_CLASSES]:
        error, (label, risk) = counts[predicted != at, at].sum() / (rows[at] or 1), model.certificate.class_risks[at]
        table.append((label, f"{rows[at]:,}", percent(error), percent_up(risk), risk))
    return table


def _anchor_roles(model: DecisionList) -> dict[int, str]:
    """What each anchor does, by its position, in the order of the rules."""
    roles: dict[int, list[str]] = {}
    for number, rule in enumerate(model.rules):
        for test in rule.tests:
            for position, role in zip(test.anchors, test.anchor_roles, strict=True):
                roles.setdefault(position, []).append(f"{role} of rule\N{NO-BREAK SPACE}{number}")
    return {position: ", ".join(own) for position, own in roles.items()}


def _anchor_images(summary: ListSummary, anchors: list[int], shape: tuple[int, ...] | None) -> dict[int, str]:
    """A picture of each anchor, by its position, if the rows are pictures."""
    schema, is_precomputed = summary.model.schema, summary.model.distance.metric == "precomputed"
    if not anchors or schema.categorical or is_precomputed or (shape is None and schema.width > pictures.MOST_PIXELS):
        return {}
    values = np.array([numbers(summary.english.rows[anchor], schema.width) for anchor in anchors])
    shape = pictures.guess_shape(values) if shape is None else shape
    return dict(zip(anchors, pictures.images(values, shape), strict=True)) if shape else {}


def _anchor_columns(summary: ListSummary) -> list[int]:
    tests = summary.model.tests
    mentions = Counter(test.column for test in tests if test.column is not None)
    if len(used := {*mentions, *remarks.distance_columns(summary.model)}) <= _MOST_COLUMNS:
        return sorted(used)
    mentions.update(column for test in tests for column in summary.influence.strongest(test, _COLUMNS_OF_WIDE_DATA))
    return sorted(column for column, _ in mentions.most_common(_COLUMNS_OF_WIDE_DATA))


def _anchor_table(summary: ListSummary, roles: dict[int, str], columns: list[int]) -> list[Any]:
    """With each anchor's class and roles. It is turned if that makes it narrower."""
    details: dict[Any, list[Any]] = {at: [summary.english.rows[at].label, role] for at, role in roles.items()}
    details |= {"names": ["class", "role"], "scale": ["", ""]}
    lines = remarks.anchor_table(summary.english, columns)
    table = [[name, *details[key], *values] for key, (name, *values) in lines.items()]
    return list(zip(*table, strict=True)) if len(columns) > len(table) else table
