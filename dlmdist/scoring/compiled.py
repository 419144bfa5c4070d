"""How every kernel is compiled: serial, without the GIL or fast-math, and cached on disk where that is possible."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except (RuntimeError, AttributeError):  # no writable folder, or the JIT is switched off
        pass
    return cast(Function, compiled)
