"""SIGINT and SIGTERM unwind the command, so that drafts, keys and workers are cleaned up."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_BEFORE_RETRY = 0.05


@contextmanager
def catching_signals() -> Iterator[list[signal.Signals]]:
    """Both signals raise KeyboardInterrupt inside the block. Yields the list of those that have come."""
    caught: list[signal.Signals] = []

    def interrupt(number: int, _: object) -> None:
        caught.append(signal.Signals(number))
        # A batch system and its launcher may each send SIGTERM, and the second must not cut the cleanup short.
        if number == signal.SIGINT or not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    def retry_if_swallowed(unraisable: Any) -> None:
        """Python drops an exception raised in a destructor or a C callback, where a compiler spends much time."""
        if caught and unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_SECONDS_BEFORE_RETRY, signal.raise_signal, caught[-1:]).start()
        else:
            earlier_hook(unraisable)

    earlier_handlers = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    earlier_hook, sys.unraisablehook = sys.unraisablehook, retry_if_swallowed
    try:
        yield caught
    finally:
        sys.unraisablehook = earlier_hook
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
