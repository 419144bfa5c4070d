"""Runs a command up to its first task, so that `submit` finds its faults by the command's own checks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_rehearsing = ContextVar("rehearsing", default=False)


class _WorkWouldStart(BaseException):
    """Like SystemExit, it is no error, and passes the handlers for errors."""


@contextmanager
def rehearsal() -> Iterator[None]:
    """Inside the block, `connect` starts nothing, and the making of a `Runner` ends the block."""
    token = _rehearsing.set(True)
    try:
        with suppress(_WorkWouldStart):
            yield
    finally:
        _rehearsing.reset(token)


def is_rehearsal() -> bool:
    return _rehearsing.get()


def end_rehearsal() -> None:
    if is_rehearsal():
        raise _WorkWouldStart
