"""The `dlmdist` command: its subcommands, and how each way of ending becomes an exit status."""

import errno
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from dlmdist.cli.online import online
from dlmdist.cli.options import tell
from dlmdist.cli.saved_models import compare, evaluate, export, predict, report, show, verify
from dlmdist.cli.signals import catching_signals
from dlmdist.cli.submit import submit
from dlmdist.cli.train import train
lazy import dlmdist

FAILED, BAD_INPUT, CLOSED_PIPE = 1, 2, 141
_BAD_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)

# Plain help: importing Rich would take longer than all the rest.
app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for _command in (train, predict, evaluate, show, verify, report, compare, export, online, submit):
    app.command()(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dlmdist {dlmdist.__version__}")
        raise typer.Exit


@app.callback()
def _dlmdist(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Short if-then rule lists with a proven bound on their error.

    \b
    dlmdist train data.csv --label diagnosis -o model.json
    dlmdist predict model.json new.csv
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # results keep every letter, also in a batch job's ASCII locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = run(sys.argv[1:])
    if status:  # Python would try again, and complain, about output that could not be written
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # otherwise Python spends half a second collecting the libraries' objects on its way out
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    with catching_signals() as caught, warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status = _invoke(arguments)
        except (Exception, KeyboardInterrupt) as error:
            status = FAILED if caught else _report(error)
    if caught:  # whatever a library turned the interruption into
        tell(f"dlmdist: stopped by {caught[0].name}")
        return 128 + caught[0]
    return status


def _invoke(arguments: Sequence[str]) -> int:
    command = typer.main.get_command(app)
    try:
        with command.make_context("dlmdist", list(arguments) or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    finally:
        sys.stdout.flush()
    return 0 if arguments else BAD_INPUT


def _report(error: BaseException) -> int:
    if os.environ.get("DLMDIST_TRACEBACK"):
        traceback.print_exception(error)
    if isinstance(error, BrokenPipeError):
        return CLOSED_PIPE
    status, cause = _diagnose(error)
    tell(f"dlmdist: {' '.join(cause.split())}")
    return status


def _diagnose(error: BaseException) -> tuple[int, str]:
    if isinstance(error, typer.TyperException):
        return getattr(error, "exit_code", FAILED), error.format_message()
    if isinstance(error, OSError):
        bad_path = isinstance(error, _BAD_PATH) or error.errno in (errno.EROFS, errno.ENAMETOOLONG)
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        return BAD_INPUT if bad_path else FAILED, cause
    if isinstance(error, ValueError | TypeError):
        return BAD_INPUT, str(error)
    if isinstance(error, MemoryError):
        return FAILED, f"out of memory. {error}"
    return FAILED, str(error) if type(error) is RuntimeError else f"{type(error).__name__}: {error}"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")
