"""The options that say where a command runs. Each is passed to `engine.clusters.connect` under its own name."""

from pathlib import Path
from typing import Annotated

import typer

_PANEL = "Where to run"

Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        help="Start N worker processes (in each task, under srun or mpiexec). 0 uses threads and joins no other task.",
        rich_help_panel=_PANEL,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Use a running Dask scheduler.", rich_help_panel=_PANEL),
]
SchedulerFile = Annotated[
    Path | None,
    typer.Option(
        "--scheduler-file", metavar="FILE", help="Use the Dask scheduler that wrote this file.", rich_help_panel=_PANEL
    ),
]
Dashboard = Annotated[
    bool,
    typer.Option(
        "--dashboard",
        help="Serve Dask's status pages on loopback, where every user of this machine can read them.",
        rich_help_panel=_PANEL,
    ),
]
