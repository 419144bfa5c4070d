"""How every kernel is compiled: serial, without the GIL or fast-math, and cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError, AttributeError):  # no writable folder, or the JIT is switched off
        compiled.enable_caching()
    return cast(Function, compiled)
