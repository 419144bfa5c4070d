"""A model as one self-contained HTML page, and as a fragment for notebooks."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dlmdist.engine.whole_file import PathLike, whole_file
from dlmdist.report import guarantee, list_text
from dlmdist.report.rule_words import RuleWords
from dlmdist.report.text import exact, printable
from dlmdist.report.words import describe
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.views import class_counts, outputs

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value, keep="\n"),
)
_templates.globals.update(wording=guarantee)
_templates.filters.update(exact=exact, count="{:,}".format, share=lambda share: f"{100 * share:.3f}%")


def write_page(model: Any, path: PathLike, test: Any = None, image_shape: tuple[int, ...] | None = None) -> None:
    """`test` is the result of `evaluate`. With no `image_shape` one is guessed, and () asks for no pictures."""
    from dlmdist.report import pictures
    from dlmdist.report.anchors import anchors

    shared = {"model": model, "test": test, "contents": contents(model)}
    if isinstance(model, DecisionList):
        words = RuleWords(model)
        columns, rows = anchors(words, image_shape)
        details = {
            "columns": columns,
            "anchors": rows,
            "by_class": _by_class(model),
            "chart": pictures.size_chart(model),
        }
        details["pictures"] = {anchor.row.position: anchor for anchor in rows if anchor.image}
        view = _list_view(words, scales_shown=set(words.distance_columns) <= set(columns))
        html = _templates.get_template("list.html").render(**shared, **view, **details)
    else:
        from dlmdist.report.online import claim

        sentence = model.certificate and guarantee.guarantee(claim(model), model.certificate.delta)
        paragraphs = describe(model).replace(f"{sentence}\n", "").split("\n\n")
        details = {"sentence": sentence, "paragraphs": paragraphs, "chart": pictures.time_chart(model)}
        html = _templates.get_template("online.html").render(**shared, **details)
    with whole_file(path) as file:
        file.write(html.encode())


def notebook_view(model: Any) -> str:
    view = _list_view(RuleWords(model)) if isinstance(model, DecisionList) else {"description": describe(model)}
    return _templates.get_template("notebook.html").render(model=model, **view)


def contents(model: Any) -> str:
    """What the page gives away of the training data."""
    return RuleWords(model).contents() if isinstance(model, DecisionList) else "no training row"


def _by_class(model: DecisionList) -> list[tuple[Any, int, float, float]]:
    """Each class, with its training rows, the share of them that the list gets wrong, and its bound."""
    counts, predicted = class_counts(model), outputs(model)
    return [
        (label, int(rows.sum()), float(rows[predicted != place].sum() / rows.sum()), risk)
        for place, ((label, risk), rows) in enumerate(zip(model.certificate.class_risks, counts.T, strict=True))
    ]


def _list_view(words: RuleWords, *, scales_shown: bool = False) -> dict[str, Any]:
    certificate = words.model.certificate
    return {
        "sentence": guarantee.guarantee(guarantee.error_claim(certificate.risk), certificate.delta),
        "title": list_text.headline(words.model),
        "steps": list_text.steps(words),
        "notes": words.notes(scales_shown=scales_shown),
        "evidence": list_text.evidence(words.model),
    }
