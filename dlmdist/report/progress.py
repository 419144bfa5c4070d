"""Progress on standard error: a bar on a terminal, and plain lines in a batch log."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from time import monotonic

from numba.core import event
lazy from rich import progress as rich
lazy from rich.console import Console

from dlmdist.engine.runner import Progress, active_client, silent
from dlmdist.report.text import printable
from dlmdist.scores import kernel_cache

SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[Progress]:
    if not enabled:
        yield silent
        return
    display: AbstractContextManager[Progress] = _bar() if sys.stderr.isatty() else nullcontext(_Lines())
    with display as progress, compile_notice(), _log_shown():
        yield progress


@contextmanager
def compile_notice() -> Iterator[Progress]:
    """Shows no progress, but says why the run is slow if kernels are compiled and not read from the cache."""
    _announce_workers_compiling()
    with event.install_listener("numba:compile", _CompileNotice()):
        yield silent


class _CompileNotice(event.Listener):
    said = False
    """Once in a process is enough, however many fits it runs."""

    def on_start(self, started: event.Event) -> None:
        compiled = started.data["dispatcher"]
        if compiled.py_func.__module__.startswith("dlmdist"):
            self.say(compiled.stats.cache_path)

    def on_end(self, ended: event.Event) -> None:
        pass

    @classmethod
    def say(cls, cache: str | None) -> None:
        if not cls.said:
            cls.said = True
            later = "Later runs reuse the result." if cache else "To keep the result, set NUMBA_CACHE_DIR to a folder."
            print(f"Compiling for this machine. {later}", file=sys.stderr, flush=True)


def _announce_workers_compiling() -> None:
    """Their compilers cannot be heard from here, but they share this process's cache."""
    if active_client() and not os.environ.get("NUMBA_DISABLE_JIT"):
        folder = kernel_cache.folder()
        if folder is None or not any(Path(folder).glob(f"*{kernel_cache.SUFFIX}")):
            _CompileNotice.say(folder)


@contextmanager
def _log_shown() -> Iterator[None]:
    """The engine logs what a user should know, such as that a run resumes from a checkpoint."""
    logger, handler = logging.getLogger("dlmdist"), logging.StreamHandler(sys.stderr)  # which a bar has replaced by now
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)


class _Lines:
    def __init__(self) -> None:
        self._start = monotonic()
        self._last_time = self._start
        self._stages: set[str] = set()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = monotonic()
        # The first stage checks the input, and a refusal should be the only line.
        is_news = bool(self._stages) and stage not in self._stages
        self._stages.add(stage)
        if is_news or now - self._last_time >= SECONDS_BETWEEN_LINES:
            self._last_time = now
            line = f"[{now - self._start:5.0f} s] {printable(stage)} {_steps(done, total)}"
            print(line.rstrip(), file=sys.stderr, flush=True)


@contextmanager
def _bar() -> Iterator[Progress]:
    stage_name, steps = (rich.TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[steps]"))
    columns = (rich.SpinnerColumn("line"), stage_name, rich.BarColumn(), steps, rich.TimeElapsedColumn())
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
