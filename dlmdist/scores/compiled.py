"""How every kernel is compiled: serial, without the GIL or fast-math, and cached on disk where that is possible."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import is_jitted

from dlmdist.scores.kernel_cache import KernelCache


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return _compile(function)


def leaf[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing, and so can do without numba's reference counts, which cost more than it does."""
    return _compile(function, _nrt=False)


def fused_leaf[Function: Callable[..., Any]](function: Function) -> Function:
    """It may also fuse a product with a sum, so it is only for bounds."""
    return _compile(function, _nrt=False, fastmath={"contract"})


def summing_leaf[Function: Callable[..., Any]](function: Function) -> Function:
    """It may also reorder sums, in a way that the processor fixes, so it must not decide a prediction."""
    return _compile(function, _nrt=False, fastmath={"contract", "reassoc"})


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # Unless fast-math is refused by name, a kernel inherits it from whichever caller is compiled first.
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", "fastmath": False, **options})(function)
    if is_jitted(compiled):  # it is not when the JIT is switched off
        cast(Any, compiled)._cache = KernelCache(compiled)
    return cast(Function, compiled)
