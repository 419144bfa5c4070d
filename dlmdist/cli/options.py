"""The arguments that commands share. Nothing heavy is imported here, so that `--help` is quick."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dlmdist.report.text import printable

if TYPE_CHECKING:
    from dlmdist.settings.reading import ReadSettings

Data = Annotated[list[str], Argument(metavar="DATA", help="Files, folders or globs; - is standard input.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
TestLabel = Annotated[
    str | None,
    Option("--label", metavar="COLUMN", help="The column of true labels, if it is not named as in training."),
]
ModelOutput = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write the model, as JSON.")]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="A column of row names. It is not a feature.")]
Ignore = Annotated[
    list[str] | None, Option("--ignore", metavar="COLUMNS", help="Columns to leave out, with commas between them.")
]
Keep = Annotated[
    list[str] | None,
    Option("--keep", metavar="COLUMNS", help="Columns to use although they look like a clock, a counter or a name."),
]
Categorical = Annotated[
    list[str] | None, Option("--categorical", metavar="COLUMNS", help="Columns whose numbers are codes.")
]
Missing = Annotated[
    list[str] | None, Option("--missing", metavar="MARKERS", help="Further markers of a missing value, such as -999.")
]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="The encoding of text files, such as cp1250 or shift_jis.")
]
Groups = Annotated[
    str | None,
    Option("--groups", metavar="COLUMN", help="A column that says which rows belong together, as a patient's do."),
]
Weight = Annotated[
    str | None, Option("--weight", metavar="COLUMN", help="A column of row weights. It is not a feature.")
]
Delta = Annotated[float, Option("--delta", metavar="NUMBER", help="The chance that the bound fails.")]
RandomState = Annotated[int, Option("--random-state", metavar="N", help="The seed. One seed gives one model.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of words.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def source(data: Sequence[str]) -> str | list[str]:
    """The DATA arguments as `open_table` takes them."""
    return data[0] if len(data) == 1 else list(data)


def listed(values: Iterable[str] | None) -> list[str]:
    """The items of an option that may be repeated or hold commas. As in CSV, quotes keep a comma in an item."""
    import csv

    return [item for row in csv.reader(values or (), skipinitialspace=True) for item in row]


def read_settings(**flags: Any) -> "ReadSettings":
    """The reading flags, named like the fields of `ReadSettings`, as `open_table` takes them."""
    from dlmdist.settings.reading import ReadSettings

    flags |= {name: listed(flag) for name, flag in flags.items() if isinstance(flag, list)}
    return ReadSettings(**flags)


def check_output(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuses, before any work is done, an output that cannot be written or that would replace an input."""
    from glob import glob

    from dlmdist.engine.whole_file import check_writable

    if output.is_file():
        for path in (path for given in map(str, inputs) for path in (given, *glob(given, recursive=True))):
            if os.path.exists(path) and output.samefile(path):
                raise ValueError(f"the output {output} is also an input; choose another name")
    check_writable(output)


def tell(*lines: str) -> None:
    """Notes for the user, on standard error."""
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)
