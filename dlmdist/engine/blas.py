"""Dask supplies the threads, so BLAS gets one while any task runs in this process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)
_lock = threading.Lock()
_inside = 0
_first_limit: Any = None
_this_thread = threading.local()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Some libraries have one limit for the process, which the last thread out restores, and some one for each thread.

    threadpoolctl lets no other thread set a shared limit until its owner has left a `with` block.
    """
    global _inside, _first_limit
    if getattr(_this_thread, "is_inside", False):  # setting the limits again would take longer than many tasks do
        yield
        return
    with _lock:
        if _inside == 0:
            _first_limit = _pools().limit(limits=1, user_api="blas")
        _inside += 1
    try:
        with _pools().limit(limits=1, user_api="blas"):
            _this_thread.is_inside = True
            yield
    finally:
        _this_thread.is_inside = False
        with _lock:
            _inside -= 1
            if _inside == 0:
                with _first_limit:
                    pass
