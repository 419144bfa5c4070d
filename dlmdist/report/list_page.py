"""The variables of the templates that show a decision list."""

from typing import Any, NamedTuple

import numpy as np

from dlmdist.report import pictures
from dlmdist.report.anchors import anchors
from dlmdist.report.english import MOST_TERMS
from dlmdist.report.guarantee import guarantee
from dlmdist.report.list_summary import ListSummary
from dlmdist.report.list_text import figure_titles, step_figures
from dlmdist.rules import views
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.importances import feature_importances
from dlmdist.rules.kinds import Test

_MOST_BARS = 12
_MOST_CLASSES = 50
"""The table of classes has the commonest so many."""


class Bar(NamedTuple):
    name: str
    value: float
    length: float
    """From -1 to 1."""


class SumDrawing(NamedTuple):
    """What is positive in it moves a row towards passing the test."""

    image: str | None
    bars: list[Bar]
    terms: int


def rule_parts(summary: ListSummary, shape: tuple[int, ...] | None, scales_shown: bool = False) -> dict[str, Any]:
    """What the report and the notebook share."""
    model, titles, figures = summary.model, figure_titles(summary), [step_figures(step) for step in summary.steps]
    if rates := model.certificate.rule_rates:  # a page has room to show how many rows each rate rests on
        titles.insert(1, "held out" if summary.is_held_out else "counted")
        for cells, rate in zip(figures, rates, strict=True):
            cells.insert(1, f"{rate.rows:,}")
    return {
        "summary": summary,
        "sentence": guarantee(summary.claim, model.certificate.delta, summary.by_groups),
        "table": {
            "titles": titles,
            "figures": figures,
            "drawings": _drawings(summary, shape),
            "notes": summary.words.notes(scales_shown=scales_shown),
        },
    }


def page_parts(model: DecisionList, shape: tuple[int, ...] | None) -> dict[str, Any]:
    pictures.check_shape(shape, model.schema.width)
    summary = ListSummary(model)
    columns, rows = anchors(summary.words, shape)
    importances = feature_importances(model)
    strongest = np.argsort(-importances, kind="stable")[: min(_MOST_BARS, np.count_nonzero(importances))].tolist()
    return rule_parts(summary, shape, set(summary.words.distance_columns) <= set(columns)) | {
        "template": "list.html",
        "columns": columns,
        "anchors": rows,
        "pictures": {anchor.row.position: anchor for anchor in rows if anchor.image},
        "by_class": _by_class(summary),
        "importances": [
            Bar(model.schema.name(at), importances[at], importances[at] / importances.max()) for at in strongest
        ],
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
        sizes = summary.words.influence.sizes(test)
        pulls = np.zeros_like(sizes)
        pulls[list(weights)] = np.sign(list(weights.values())) * (-1 if test.fires_below else 1)
        pulls *= sizes / (sizes.max() or 1)
        largest = list(weights)[:_MOST_BARS]
        bars = [] if shape else [Bar(model.schema.name(at), weights[at], pulls[at]) for at in largest]
        drawings[test] = SumDrawing(pictures.signed_image(pulls, shape) if shape else None, bars, len(weights))
    return drawings


def _by_class(summary: ListSummary) -> list[tuple[Any, int, float, float]]:
    """Each class, with its training rows, the share of them that the list gets wrong, and its bound."""
    model, rows, risks = summary.model, summary.class_rows, summary.model.certificate.class_risks
    counts, predicted = views.class_counts(model), views.outputs(model)
    return [
        (model.classes[at], int(rows[at]), counts[predicted != at, at].sum() / (rows[at] or 1), risks[at][1])
        for at in np.argsort(-rows, kind="stable")[:_MOST_CLASSES].tolist()
    ]
