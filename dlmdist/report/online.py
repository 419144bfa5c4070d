"""The `ModelView` of on-line models."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NoReturn

import msgspec
import numpy as np

from dlmdist.online.model import MOST_CATEGORIES, OnlineCertificate, OnlineModel, linear_form, scores
from dlmdist.report.guarantee import CAVEATS, GROUPINGS, error_claim, guarantee, percent_up, round_up
from dlmdist.report.text import aligned, counted, exact, printable
lazy from dlmdist.report.pictures import time_chart

_SHOWN_WEIGHTS = 10


def describe(model: OnlineModel) -> str:
    parts = (
        _summary(model),
        _weights(model) + _full_columns(model),
        _guarantee(model),
        [f"The model holds {contents(model)}."],
    )
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def fields(model: OnlineModel) -> dict[str, Any]:
    """What `--json` prints."""
    form = linear_form(model)
    return {
        "learner": model.learner,
        "p" if model.learner == "perceptron" else "alpha": model.parameter,
        "kernel": msgspec.to_builtins(model.kernel),
        "classes": model.classes,
        "y_range": model.y_range,
        "rows": model.rows,
        "set_aside": model.set_aside,
        "hypothesis": {"kind": model.hypothesis.kind, "rows": model.hypothesis.rows},
        "coefficients": form and form.coefficients.tolist(),
        "categories": form and [[*category, weight] for category, weight in form.categories.items()],
        "intercept": form and form.intercept,
        "certificate": msgspec.to_builtins(model.certificate),
    }


def contents(model: OnlineModel) -> str:
    """What the model's file tells about the training rows."""
    if support := model.without_spare_rows().support:
        return f"{counted(support.shape[0], 'training row')}, its support rows, and column summaries"
    if model.hypothesis.kind == "average":
        return "the weights after every training row, from which the rows can be worked out, and column summaries"
    return "weights and column summaries, and no training rows"


def claim(model: OnlineModel) -> str:
    """What the certificate says."""
    assert model.certificate is not None
    risk = model.certificate.risk
    averaged = by_groups(model)
    if model.y_range is None:
        return error_claim(risk, averaged)
    rows = "a new group's rows, averaged over groups," if averaged else "new rows"
    low, high = map(exact, model.y_range)
    return (
        f"this model's mean squared error on {rows} is at most {round_up(risk)} (its root: "
        f"{round_up(math.sqrt(risk))}), against targets clipped to [{low}, {high}]"
    )


def by_groups(model: OnlineModel) -> bool:
    return model.certificate is not None and model.certificate.grouping in ("groups", "id")


def title(model: OnlineModel) -> str:
    value = exact(model.parameter)
    return f"Perceptron with p = {value}" if model.learner == "perceptron" else f"Ridge regression with alpha = {value}"


def training(model: OnlineModel) -> OnlineModel:
    return model


@dataclass(frozen=True)
class OnlineScorer:
    """A row's outcome is its score."""

    model: OnlineModel

    def outcomes(self, features: Any) -> np.ndarray:
        return scores(self.model, features)

    def class_places(self, outcomes: np.ndarray) -> np.ndarray:
        return (outcomes > 0).astype(np.intp)

    def rankings(self, outcomes: np.ndarray) -> np.ndarray:
        return np.column_stack([-outcomes, outcomes])

    def has_training_counts(self, outcomes: np.ndarray, counts: np.ndarray) -> bool:
        return False


scorer = OnlineScorer


def explanations(model: OnlineModel) -> NoReturn:
    raise ValueError("only a decision list can explain its predictions; an on-line model has no rules")


def page(model: OnlineModel, image_shape: tuple[int, ...] | None) -> dict[str, Any]:
    sentence = model.certificate and guarantee(claim(model), model.certificate.delta, by_groups(model))
    paragraphs = describe(model).replace(f"{sentence}\n", "").split("\n\n")
    return {"template": "online.html", "sentence": sentence, "paragraphs": paragraphs, "chart": time_chart(model)}


def notebook(model: OnlineModel) -> dict[str, Any]:
    return {"description": describe(model)}


def _summary(model: OnlineModel) -> list[str]:
    hypothesis, name = model.hypothesis, title(model)
    if kernel := model.kernel:
        degree = f", degree {kernel.degree}, coef0 {kernel.coef0:g}" if kernel.name == "poly" else ""
        name += f" and the {kernel.name} kernel (gamma {kernel.gamma:.4g}{degree})"
    kept = {
        "iterate": "the weights after",
        "running average": "the mean of the weights over the first",
        "average": "the mean prediction of its hypotheses over",
    }[hypothesis.kind]
    lines = [f"{name}, from one pass over {counted(model.rows, 'row')}."]
    lines.append(f"It predicts with {kept} {counted(hypothesis.rows, 'row')}.")
    if model.y_range is None:
        negative, positive = map(printable, model.classes)
        return [*lines, f"It is a two-class learner: {positive} where its score is above 0, and otherwise {negative}."]
    source = "as given" if model.settings.get("y_range") else "the range of the rows that are not counted"
    low, high = map(exact, model.y_range)
    clipping = f"Targets and predictions are clipped to [{low}, {high}], {source}."
    return [*lines, f"{clipping} That changed {counted(model.clipped, 'training target')}."]


def _full_columns(model: OnlineModel) -> list[str]:
    sizes = Counter(column for column, _ in model.encoding.categories)
    full = [printable(model.schema.name(column)) for column, size in sizes.items() if size >= MOST_CATEGORIES]
    return [f"Only the first {MOST_CATEGORIES} values of {', '.join(full)} have a weight."] if full else []


def _weights(model: OnlineModel) -> list[str]:
    if (form := linear_form(model)) is None:
        return []
    name, width = model.schema.name, model.schema.width
    weights = [*form.coefficients.tolist(), *form.categories.values()]
    sizes = np.abs(model.hypothesis.weights.values[0, : len(weights)])
    largest = [index for index in np.argsort(-sizes, kind="stable")[:_SHOWN_WEIGHTS].tolist() if sizes[index]]
    rows = []
    for index in largest:
        if index < width:
            term = f"per unit of {name(index)}"
        else:
            column, text = model.encoding.categories[index - width]
            term = f"if {name(column)} is {'missing' if text is None else text}"
        rows.append((f"{weights[index]:+.4g}", printable(term)))
    rows.append((f"{form.intercept:+.4g}", "always"))
    heading = f"The score's terms, weightiest first ({len(largest)} of {np.count_nonzero(sizes):,}, rounded):"
    return [heading, *(f"  {line}" for line in aligned(rows, "><"))]


def _guarantee(model: OnlineModel) -> list[str]:
    if (certificate := model.certificate) is None:
        if model.settings.get("select") == "last":
            return ["There is no certificate: no rows are left to test the last iterate."]
        if model.settings.get("random_order"):
            return ["There is no certificate yet: no rows have come since the stream's first checkpoint."]
        return ["There is no certificate, because the rows were not shuffled and are not known to be in random order."]
    lines = [guarantee(claim(model), certificate.delta, by_groups(model)), *_evidence(model, certificate)]
    if model.state.looks or not (model.settings.get("shuffle") or certificate.grouping):
        return [
            *lines,
            "The rows were not shuffled: this rests on your statement that their order is random.",
            *CAVEATS[1:],
        ]
    return [*lines, *CAVEATS]


def _evidence(model: OnlineModel, certificate: OnlineCertificate) -> list[str]:
    def loss(total: float, rows: int) -> str:
        if model.y_range:
            return f"a mean squared error of {total / rows:.4g} on {counted(rows, 'row')}"
        return f"{counted(round(total), 'mistake')} in {counted(rows, 'row')}"

    lines = []
    if certificate.grouping:
        lines.append(f"{GROUPINGS[certificate.grouping]} The groups are the independent draws, and each counts once.")
        mean, tested = certificate.loss / certificate.rows, counted(certificate.rows, "group")
        evidence = f"a mean squared error of {mean:.4g}" if model.y_range else f"a mean error of {mean:.2%}"
        evidence += f" on {tested}"
    else:
        evidence = loss(certificate.loss, certificate.rows)
    if model.hypothesis.kind != "average":
        lines.append(f"The bound comes from {evidence} that it had not learnt.")
    aside = f", after {model.set_aside:,} that are not counted" if model.set_aside else ""
    online = loss(certificate.cumulative_loss, certificate.online_rows)
    lines.append(f"Predicting each row before learning it gave {online}{aside}.")
    bounds = {
        f"Theorem {2 if model.hypothesis.kind == 'average' else 3}": certificate.paper,
        "The margin bound": certificate.margin_bound,
        "The eigenvalue bound": certificate.eigenvalue_bound,
    }
    shown = round_up if model.y_range else percent_up
    paper = "of Cesa-Bianchi, Conconi and Gentile"
    return lines + [f"{name} {paper} gives {shown(bound)}." for name, bound in bounds.items() if bound is not None]
