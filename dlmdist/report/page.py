"""A model as one self-contained HTML page, and as a fragment for notebooks."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dlmdist.engine.whole_file import PathLike, whole_file
from dlmdist.report import guarantee
from dlmdist.report.text import exact, percent, printable, shortened
from dlmdist.report.view import view_of

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value, keep="\n"),
)
_templates.globals.update(wording=guarantee)
_templates.filters.update(exact=exact, percent=percent, shortened=shortened)
_templates.filters.update(terms=re.compile(r" (?=[-+<>] )").split)
_templates.filters.update(count="{:,}".format, share=lambda share: f"{100 * share:.3f}%")


def write_page(model: Any, path: PathLike, test: Any = None, image_shape: tuple[int, ...] | None = None) -> None:
    """`test` is the result of `evaluate`. With no `image_shape` one is guessed, and () asks for no pictures."""
    parts = view_of(model).page(model, image_shape)
    html = _render(parts["template"], model, parts, test)
    with whole_file(path) as file:
        file.write(html.encode())


def notebook_view(model: Any) -> str:
    return _render("notebook.html", model, view_of(model).notebook(model))


def _render(template: str, model: Any, parts: dict[str, Any], test: Any = None) -> str:
    shared = {"model": model, "view": view_of(model), "test": test}
    return _templates.get_template(template).render(shared | parts)
