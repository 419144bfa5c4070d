"""`dlmdist predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from dlmdist.cli import options
from dlmdist.cli.cluster_options import Scheduler, SchedulerFile, Workers
from dlmdist.cli.inspecting import opened


def predict(
    model_file: options.ModelFile,
    data: options.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A CSV or .parquet file to write, in place of standard output."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the deciding rule, its anchors, and the margin to its threshold.")
    ] = False,
    encoding: options.Encoding = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
) -> None:
    """Predict each row, as CSV or Parquet."""
    from msgspec.structs import replace

    from dlmdist.engine.whole_file import whole_file
    from dlmdist.report.predictions import predictions
    from dlmdist.report.writing import write_csv, write_named
    from dlmdist.storage.model_file import read_model

    model = read_model(model_file)
    if encoding:
        model = replace(model, schema=replace(model.schema, encoding=encoding))
    if output == Path("-"):
        output = None
    if output:
        options.check_output(output, [model_file, *data])
    with opened(model, data, None, workers, scheduler, scheduler_file) as table:
        blocks = predictions(model, table, explain=explain)
        if output is None:
            write_csv(blocks, sys.stdout.buffer)
        else:
            with whole_file(output) as file:
                write_named(blocks, file, output.name)
