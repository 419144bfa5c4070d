"""The arguments that commands share. Nothing heavy is imported here, so that `--help` is quick."""

import csv
import os
import sys
from collections.abc import Iterable, Sequence
from glob import glob
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dlmdist.engine.whole_file import check_writable
from dlmdist.report.text import printable
from dlmdist.settings.reading import ReadSettings

Data = Annotated[list[str], Argument(metavar="DATA", help="Files, folders or globs; - is standard input.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
TestLabel = Annotated[
    str | None,
    Option("--label", metavar="COLUMN", help="The column of true labels, if it is not named as in training."),
]
ModelOutput = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write the model, as JSON.")]
Id = Annotated[str | None, Option(metavar="COLUMN", help="A column of row names. It is not a feature.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns to leave out, with commas between them.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMNS", help="Columns to use although they look like a clock, counter or name.")
]
Categorical = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns whose numbers are codes.")]
Missing = Annotated[
    list[str] | None, Option(metavar="MARKERS", help="Further markers of a missing value, such as -999.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text files, such as cp1250 or shift_jis.")
]
Groups = Annotated[
    str | None, Option(metavar="COLUMN", help="A column that says which rows belong together, as a patient's do.")
]
Weight = Annotated[
    str | None, Option("--weight", metavar="COLUMN", help="A column of row weights. It is not a feature.")
]
Delta = Annotated[float, Option(metavar="NUMBER", help="The chance that the bound fails.")]
RandomState = Annotated[int, Option(metavar="N", help="The seed. One seed gives one model.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of words.")]
Verbose = Annotated[bool, Option("--verbose/--quiet", " /-q", help="Whether to show progress.")]

# These say where a command runs, and go to `engine.clusters.connect` under their own names.
Workers = Annotated[
    int | None,
    Option(
        metavar="N", help="Start N worker processes, in each task of srun or mpiexec. With 0, work alone on threads."
    ),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use a running Dask scheduler.")]
SchedulerFile = Annotated[Path | None, Option(metavar="FILE", help="Use the Dask scheduler that wrote this file.")]
Dashboard = Annotated[
    bool, Option("--dashboard", help="Serve Dask's status pages on loopback, for every user of this machine to read.")
]


def source(data: Sequence[str]) -> str | list[str]:
    """The DATA arguments as `open_table` takes them."""
    return data[0] if len(data) == 1 else list(data)


def listed(values: Iterable[str] | None) -> list[str]:
    """The items of an option that may be repeated or hold commas. As in CSV, quotes keep a comma in an item."""
    return [item for row in csv.reader(values or (), skipinitialspace=True) for item in row]


def read_settings(**flags: Any) -> ReadSettings:
    """Those of a command's flags that are named like the fields of `ReadSettings`."""
    given = {name: flag for name, flag in flags.items() if name in ReadSettings.__struct_fields__}
    given |= {name: listed(flag) for name, flag in given.items() if isinstance(flag, list | tuple)}
    return ReadSettings(**given)


def check_output(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuses, before any work is done, an output that cannot be written or that would replace an input."""
    if output.is_file():
        for path in (path for given in map(str, inputs) for path in (given, *glob(given, recursive=True))):
            if os.path.exists(path) and output.samefile(path):
                raise ValueError(f"the output {output} is also an input; choose another name")
    check_writable(output)


def tell(*lines: str) -> None:
    """Notes for the user, on standard error."""
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)
