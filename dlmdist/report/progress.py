"""Progress on standard error: a bar on a terminal, and plain lines in a batch log."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import monotonic

from numba.core import event

from dlmdist.engine.runner import Progress, silent
from dlmdist.report.text import printable

SECONDS_BETWEEN_STAGES = 1.0
SECONDS_WITHIN_A_STAGE = 15.0


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[Progress]:
    if not enabled:
        yield silent
        return
    display: AbstractContextManager[Progress] = _bar() if sys.stderr.isatty() else nullcontext(_Lines())
    with display as progress, compile_notice():
        yield progress


def compile_notice() -> AbstractContextManager[object]:
    """Says once why the run is slow, if kernels are compiled inside the block and not read from the cache."""
    notice: AbstractContextManager[object] = event.install_listener("numba:compile", _CompileNotice())
    return notice


class _CompileNotice(event.Listener):
    def __init__(self) -> None:
        self._said = False

    def on_start(self, started: event.Event) -> None:
        kernel = started.data["dispatcher"]
        if not self._said and kernel.py_func.__module__.startswith("dlmdist"):
            self._said = True
            kept = kernel.stats.cache_path is not None
            later = "Later runs reuse the result." if kept else "To keep the result, set NUMBA_CACHE_DIR to a folder."
            print(f"Compiling for this machine. {later}", file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


class _Lines:
    def __init__(self) -> None:
        self._start = monotonic()
        self._last_time = -float("inf")
        self._last_stage = ""

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = monotonic()
        if now - self._last_time < (SECONDS_WITHIN_A_STAGE if stage == self._last_stage else SECONDS_BETWEEN_STAGES):
            return
        self._last_time, self._last_stage = now, stage
        print(f"[{now - self._start:5.0f} s] {printable(stage)} {_steps(done, total)}", file=sys.stderr, flush=True)


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    stage_name, steps = (rich.TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[steps]"))
    columns = (rich.SpinnerColumn(), stage_name, rich.BarColumn(), steps, rich.TimeElapsedColumn())
    with rich.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.add_task("starting", total=None, steps="")

        def update(stage: str, done: int, total: int | None) -> None:
            task = bar.tasks[0]
            task.total, task.finished_time = total, None  # `update` cannot go back to an unknown total
            bar.update(task.id, description=printable(stage), completed=done, steps=_steps(done, total))

        yield update


def _steps(done: int, total: int | None) -> str:
    if total is None:
        return f"{done:,}" if done else ""
    return f"{done:,}/{total:,}"
