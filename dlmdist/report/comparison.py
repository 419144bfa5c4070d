"""Picks the model with the best certificate, and says at which delta that choice holds."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from dlmdist.report.guarantee import guarantee, percent_up, round_up
from dlmdist.report.text import aligned, exact, paragraphs
from dlmdist.report.view import view_of


def compare(models: Mapping[str, Any]) -> dict[str, Any]:
    """What `dlmdist compare --json` prints, for models by the names of their files.

    The best certificate fails only if one of them does, so the deltas add up.
    """
    certified = {name: model for name, model in models.items() if model.certificate is not None}
    if not certified:
        raise ValueError("none of these models has a certificate")
    (first, reference), *others = certified.items()
    for name, model in others:
        for subject, differs in _subject(model).items():
            if differs != _subject(reference)[subject]:
                raise ValueError(f"the bounds of {first} and {name} cannot be compared: they differ in {subject}")
    best = min(certified, key=lambda name: certified[name].certificate.risk)
    return {
        "models": [
            {
                "file": name,
                "model": view_of(model).title(model),
                "rows": view_of(model).training(model).rows,
                "risk": model.certificate and model.certificate.risk,
                "delta": model.certificate and model.certificate.delta,
            }
            for name, model in models.items()
        ],
        "best": best,
        "risk": certified[best].certificate.risk,
        "delta": float(sum(Decimal(repr(model.certificate.delta)) for model in certified.values())),
    }


def describe_comparison(models: Mapping[str, Any]) -> str:
    result = compare(models)
    best, delta = models[result["best"]], result["delta"]
    bound, view = percent_up if best.classes else round_up, view_of(best)
    table = [["", "file", "model", "rows", "delta", "bound"]]
    for each in result["models"]:
        figures = ["-", "-"] if each["risk"] is None else [exact(each["delta"]), bound(each["risk"])]
        mark = "*" * (each["file"] == result["best"])
        table.append([mark, each["file"], each["model"], f"{each['rows']:,}", *figures])
    choice = (
        f"The best certificate is that of {result['best']}. The choice holds at delta {exact(delta)}, the sum of the "
        "deltas, if these are all the models that you tried."
    )
    if delta < 1:
        verdict = guarantee(view.claim(best), delta, view.by_groups(best))
    else:
        verdict = f"That guarantees nothing. Train each with a smaller delta, such as 0.05 / {len(models)}."
    return paragraphs(aligned(table, "<<<>"), f"{choice} {verdict}")


def _subject(model: Any) -> dict[str, Any]:
    """What a bound is about."""
    return {
        "their classes": model.classes,
        "the range to which targets are clipped": None if model.classes else model.y_range,
        "whether they are about new rows or new groups": view_of(model).by_groups(model),
    }
