"""The commands that look at a saved model: `evaluate`, `show`, `verify` and `report`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dlmdist.cli import options
from dlmdist.cli.cluster_options import Scheduler, SchedulerFile, Workers

if TYPE_CHECKING:
    from dlmdist.data.blocks import Table


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    label: options.TestLabel = None,
    delta: options.Delta = 0.05,
    as_json: options.Json = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Count the errors on test rows, and give the hold-out bound."""
    from dataclasses import asdict

    from dlmdist.report import evaluation
    from dlmdist.storage.model_file import read_model

    model = read_model(model_file)
    with opened(model, data, _label(model, label), workers, scheduler, scheduler_file) as table:
        result = evaluation.evaluate(model, table, delta)
    print(json.dumps(asdict(result)) if as_json else result.describe())


def show(model_file: options.ModelFile, as_json: options.Json = False) -> None:
    """Print the rules and the certificate."""
    from dlmdist.storage.model_file import read_model

    print_model(read_model(model_file), as_json)


def verify(
    model_file: options.ModelFile,
    data: options.Data,
    label: options.TestLabel = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Check a list and its certificate against the training data."""
    from dlmdist.certificate import verification
    from dlmdist.engine.dataset import Dataset
    from dlmdist.engine.runner import Runner
    from dlmdist.report.guarantee import error_claim, guarantee
    from dlmdist.rules.decision_list import DecisionList
    from dlmdist.search import training
    from dlmdist.storage.model_file import EditedModelError, read_model

    try:
        model = read_model(model_file)
        if not isinstance(model, DecisionList):
            raise ValueError(f"only a decision list has a code to verify, and {model_file} is an on-line model")
        with opened(model, data, _label(model, label), workers, scheduler, scheduler_file) as table:
            certificate = training.verify(model, Dataset(table, Runner()))
    except (EditedModelError, verification.VerificationError) as error:
        raise RuntimeError(f"not verified: {error}") from error
    print("Verified: the code rebuilds these rules, and their errors on these rows give this certificate.")
    print(guarantee(error_claim(certificate.risk), certificate.delta))


def report(
    model_file: options.ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write the page.")],
    data: Annotated[list[str] | None, Argument(metavar="DATA", help="Labelled test rows.")] = None,
    label: options.TestLabel = None,
    image_shape: Annotated[
        str | None, Option(metavar="SHAPE", help="Draw anchors as pictures of this shape: 28x28, 32x32x3, or none.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Write one self-contained HTML page about a model."""
    from dlmdist.cli.flags import parse_shape
    from dlmdist.report import evaluation, page
    from dlmdist.storage.model_file import read_model

    model, result, shape = read_model(model_file), None, parse_shape(image_shape)
    options.check_output(output, [model_file, *(data or ())])
    if data:
        with opened(model, data, _label(model, label), workers, scheduler, scheduler_file) as table:
            result = evaluation.evaluate(model, table)
    page.write_page(model, output, result, shape)
    options.tell(f"Wrote {output}. It holds {page.contents(model)}.")


COMMANDS = (evaluate, show, verify, report)


def print_model(model: Any, as_json: bool) -> None:
    from dlmdist.report.words import describe, fields

    print(json.dumps(fields(model)) if as_json else describe(model))


@contextmanager
def opened(model: Any, data: list[str], label: str | None, *cluster: Any) -> Iterator["Table"]:
    """The data with the model's columns, on the cluster that the options name."""
    from dlmdist.data.opening import open_matching
    from dlmdist.engine.clusters import connect
    from dlmdist.report.progress import compile_notice
    from dlmdist.rules.decision_list import DecisionList

    precomputed = isinstance(model, DecisionList) and model.distance.metric == "precomputed"
    with connect(*cluster), compile_notice():
        table = open_matching(options.source(data), model.schema, label, precomputed=precomputed, model=model)
        options.tell(*table.notes)
        yield table


def _label(model: Any, given: str | None) -> str:
    label = model.schema.label if given is None else given
    if label is None:
        raise ValueError("the model does not know which column holds the labels; name it with --label")
    return label
