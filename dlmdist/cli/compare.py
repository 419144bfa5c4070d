"""`dlmdist compare`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from dlmdist.cli import options


def compare(
    model_files: Annotated[list[Path], Argument(metavar="MODEL...", help="All the models of a sweep.")],
    as_json: options.Json = False,
) -> None:
    """Pick the model with the best certificate."""
    from dlmdist.report import comparison
    from dlmdist.storage.model_file import read_model

    models = {str(path): read_model(path) for path in model_files}
    print(json.dumps(comparison.compare(models)) if as_json else comparison.describe_comparison(models))
