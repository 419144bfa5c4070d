"""The commands that look at a saved model: `evaluate`, `show`, `verify` and `report`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dlmdist.cli import options
from dlmdist.cli.cluster_options import Scheduler, SchedulerFile, Workers

if TYPE_CHECKING:
    from dlmdist.data.blocks import Table

_CHECKED = {
    "compression": "Verified: these are the training rows, the model's code rebuilds its rules from them, and the "
    "rules' errors on them give its certificate.",
    "held-out": "Verified: these are the training rows, no rule names a held-out row, and the rules' errors on the "
    "rows that the seed holds out give the model's certificate.",
}
_REPEATED = "Training again with the model's settings gave the same list."
_NOT_REPEATED = "that the list was found without the held-out rows, which the bound needs (--repeat-search shows it); "
_UNCHECKED = (
    "Not checked: {}that the settings and the seed were chosen before any result was seen; the assumption below; and "
    "what is only descriptive, such as the equivalent columns and the sizes tried."
)


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    label: options.TestLabel = None,
    groups: options.Groups = None,
    delta: options.Delta = 0.05,
    as_json: options.Json = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Give the errors, rates by class and AUC on test rows, with bounds."""
    from dataclasses import asdict

    from dlmdist.report import evaluation
    from dlmdist.storage.model_file import read_model

    model = read_model(model_file)
    with _opener(model, data, _label(model, label), workers, scheduler, scheduler_file) as opener:
        result = evaluation.evaluate(model, evaluation.open_test_rows(model, opener, groups), delta)
    print(json.dumps(asdict(result)) if as_json else result.describe())


def show(model_file: options.ModelFile, as_json: options.Json = False) -> None:
    """Print the rules and the certificate."""
    from dlmdist.storage.model_file import read_model

    print_model(read_model(model_file), as_json)


def verify(
    model_file: options.ModelFile,
    data: options.Data,
    label: options.TestLabel = None,
    groups: options.Groups = None,
    weight: options.Weight = None,
    repeat_search: Annotated[
        bool, Option("--repeat-search", help="Train again, to show that the list came from the rows not held out.")
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Check a list and its certificate against the training data."""
    from dlmdist.certificate import verification
    from dlmdist.engine.dataset import Dataset
    from dlmdist.engine.runner import Runner
    from dlmdist.report.guarantee import guarantee
    from dlmdist.report.list_summary import ListSummary
    from dlmdist.report.text import wrapped
    from dlmdist.rules.decision_list import DecisionList
    from dlmdist.search import training
    from dlmdist.storage.model_file import EditedModelError, read_model

    try:
        model = read_model(model_file)
        if not isinstance(model, DecisionList):
            raise ValueError(f"only a decision list can be verified, and {model_file} is an on-line model")
        with _opener(model, data, _label(model, label), workers, scheduler, scheduler_file) as opener:
            table = opener(training_roles=True, groups=groups, weights=weight)
            certificate = training.verify(model, Dataset(table, Runner()), repeat_search=repeat_search)
    except (EditedModelError, verification.VerificationError) as error:
        raise RuntimeError(f"not verified: {error}") from error
    summary = ListSummary(model)
    checked = f"{_CHECKED[certificate.method]} {_REPEATED * repeat_search}"
    unchecked = _UNCHECKED.format(_NOT_REPEATED * (summary.is_held_out and not repeat_search))
    paragraphs = (checked, unchecked, guarantee(summary.claim, certificate.delta, summary.by_groups))
    print("\n\n".join("\n".join(wrapped(paragraph)) for paragraph in paragraphs))


def report(
    model_file: options.ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write the page.")],
    data: Annotated[list[str] | None, Argument(metavar="DATA", help="Labelled test rows.")] = None,
    label: options.TestLabel = None,
    groups: options.Groups = None,
    image_shape: Annotated[
        str | None, Option(metavar="SHAPE", help="Draw anchors and long sums in this shape: 28x28, 32x32x3, or none.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Write one self-contained HTML page about a model."""
    from dlmdist.cli.flags import parse_shape
    from dlmdist.report import evaluation, page
    from dlmdist.report.words import view_of
    from dlmdist.storage.model_file import read_model

    model, result, shape = read_model(model_file), None, parse_shape(image_shape)
    options.check_output(output, [model_file, *(data or ())])
    if data:
        with _opener(model, data, _label(model, label), workers, scheduler, scheduler_file) as opener:
            result = evaluation.evaluate(model, evaluation.open_test_rows(model, opener, groups))
    page.write_page(model, output, result, shape)
    options.tell(f"Wrote {output}. It holds {view_of(model).contents(model)}.")


COMMANDS = (evaluate, show, verify, report)


def print_model(model: Any, as_json: bool) -> None:
    from dlmdist.report.words import view_of

    view = view_of(model)
    print(json.dumps(view.fields(model)) if as_json else view.describe(model))


@contextmanager
def opened(model: Any, data: list[str], label: str | None, *cluster: Any) -> Iterator["Table"]:
    """The data with the model's columns, on the cluster that the options name."""
    with _opener(model, data, label, *cluster) as opener:
        yield opener()


@contextmanager
def _opener(model: Any, data: list[str], label: str | None, *cluster: Any) -> Iterator[Callable[..., "Table"]]:
    """A function that opens the data, given further keywords of `open_matching`."""
    from dlmdist.data.opening import open_matching
    from dlmdist.engine.clusters import connect
    from dlmdist.report.progress import compile_notice
    from dlmdist.rules.decision_list import DecisionList

    precomputed = isinstance(model, DecisionList) and model.distance.metric == "precomputed"

    def open_data(**roles: Any) -> "Table":
        table = open_matching(options.source(data), model.schema, label, precomputed=precomputed, model=model, **roles)
        options.tell(*table.notes)
        return table

    with connect(*cluster), compile_notice():
        yield open_data


def _label(model: Any, given: str | None) -> str:
    label = model.schema.label if given is None else given
    if label is None:
        raise ValueError("the model does not know which column holds the labels; name it with --label")
    return label
