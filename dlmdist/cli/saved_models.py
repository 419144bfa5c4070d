"""The commands that start from a model file. Each imports what it needs as it runs, so that `--help` is quick."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from typer import Argument, Option

from dlmdist.cli import options
from dlmdist.cli.parsing import parse_shape
from dlmdist.engine.whole_file import whole_file
from dlmdist.report.view import view_of
from dlmdist.settings.validation import DEFAULT_DELTA
lazy from dlmdist.certificate.verification import VerificationError
lazy from dlmdist.data.opening import open_matching
lazy from dlmdist.engine.clusters import connect
lazy from dlmdist.engine.dataset import Dataset
lazy from dlmdist.engine.runner import Runner
lazy from dlmdist.export.python import to_python
lazy from dlmdist.export.sql import to_sql
lazy from dlmdist.report import comparison, evaluation, page
lazy from dlmdist.report.lists.terminal import describe_verification
lazy from dlmdist.report.predictions import predictions, write_csv, write_named
lazy from dlmdist.report.progress import compile_notice
lazy from dlmdist.search import training
lazy from dlmdist.storage.model_file import EditedModelError, read_model


def predict(
    model_file: options.ModelFile,
    data: options.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A CSV or .parquet file, in place of standard output."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the deciding rule, and the row's margin to its threshold.")
    ] = False,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
) -> None:
    """Predict each row, as CSV or Parquet."""
    model = read_model(model_file)
    if encoding:
        model = replace(model, schema=replace(model.schema, encoding=encoding))
    if output == Path("-"):
        output = None
    if output:
        options.check_output(output, [model_file, *data])
    with _opener(model, data, None, workers, scheduler, scheduler_file) as open_data:
        blocks = predictions(model, open_data(), explain=explain)
        if output is None:
            write_csv(blocks, sys.stdout.buffer)
        else:
            with whole_file(output) as file:
                write_named(blocks, file, output.name)


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    label: options.TestLabel = None,
    groups: options.Groups = None,
    delta: options.Delta = DEFAULT_DELTA,
    as_json: options.Json = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
) -> None:
    """Measure a model on labelled test rows, with bounds."""
    model = read_model(model_file)
    with _opener(model, data, _label(model, label), workers, scheduler, scheduler_file) as open_data:
        result = evaluation.evaluate(model, open_data, groups, delta)
    print(json.dumps(asdict(result)) if as_json else result.describe())


def show(model_file: options.ModelFile, as_json: options.Json = False) -> None:
    """Print the rules and the certificate."""
    print_model(read_model(model_file), as_json)


def verify(
    model_file: options.ModelFile,
    data: options.Data,
    label: options.TestLabel = None,
    groups: options.Groups = None,
    weights: options.Weight = None,
    repeat_search: Annotated[
        bool, Option("--repeat-search", help="Train again, to show that the list came from the rows not held out.")
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
) -> None:
    """Check a list and its certificate against the training data."""
    try:
        model = _read_list(model_file, "verified")
        with _opener(model, data, _label(model, label), workers, scheduler, scheduler_file) as open_data:
            table = open_data(training_roles=True, groups=groups, weights=weights)
            training.verify(model, Dataset(table, Runner()), repeat_search=repeat_search)
    except (EditedModelError, VerificationError) as error:
        raise RuntimeError(f"not verified: {error}") from error
    print(describe_verification(model, repeat_search))


def report(
    model_file: options.ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write the page.")],
    data: Annotated[list[str] | None, Argument(metavar="DATA", help="Labelled test rows.")] = None,
    label: options.TestLabel = None,
    groups: options.Groups = None,
    image_shape: Annotated[
        str | None, Option(metavar="SHAPE", help="Draw rows and long sums in this shape: 28x28, 32x32x3, or none.")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
) -> None:
    """Write one self-contained HTML page about a model."""
    model, result, shape = read_model(model_file), None, parse_shape(image_shape)
    options.check_output(output, [model_file, *(data or ())])
    if data:
        with _opener(model, data, _label(model, label), workers, scheduler, scheduler_file) as open_data:
            result = evaluation.evaluate(model, open_data, groups)
    page.write_page(model, output, result, shape)
    options.tell(f"Wrote {output}. It holds {view_of(model).contents(model)}.")


def compare(
    model_files: Annotated[list[Path], Argument(metavar="MODEL", help="All the models of a sweep.")],
    as_json: options.Json = False,
) -> None:
    """Pick the model with the best certificate."""
    models = {str(path): read_model(path) for path in model_files}
    print(json.dumps(comparison.compare(models)) if as_json else comparison.describe_comparison(models))


def export(
    model_file: options.ModelFile, to: Annotated[Literal["sql", "python"], Option(help="The language.")]
) -> None:
    """Print a list as a SQL expression or a Python function."""
    model = _read_list(model_file, "exported")
    sys.stdout.write(f"{to_sql(model)}\n" if to == "sql" else to_python(model))


def print_model(model: Any, as_json: bool) -> None:
    view = view_of(model)
    print(json.dumps(view.fields(model)) if as_json else view.describe(model))


def _read_list(path: Path, action: str) -> Any:
    if not hasattr(model := read_model(path), "rules"):
        raise ValueError(f"only a decision list can be {action}, and {path} is an on-line model")
    return model


@contextmanager
def _opener(model: Any, data: list[str], label: str | None, *cluster: Any) -> Iterator[Callable[..., Any]]:
    """Connects to the cluster. Yields a function that opens the data, given further keywords of `open_matching`."""
    precomputed = hasattr(model, "rules") and model.distance.metric == "precomputed"

    def open_data(**roles: Any) -> Any:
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
