"""`dlmdist export`."""

import sys
from typing import Annotated, Literal

from typer import Option

from dlmdist.cli import options


def export(
    model_file: options.ModelFile,
    to: Annotated[Literal["sql", "python"], Option("--to", help="The language.")],
) -> None:
    """Print a list as a SQL expression or a Python function."""
    from dlmdist.export.python import to_python
    from dlmdist.export.sql import to_sql
    from dlmdist.rules.decision_list import DecisionList
    from dlmdist.storage.model_file import read_model

    model = read_model(model_file)
    if not isinstance(model, DecisionList):
        raise ValueError(f"only a decision list can be exported, and {model_file} is an on-line model")
    sys.stdout.write(f"{to_sql(model)}\n" if to == "sql" else to_python(model))
