"""How every kernel is compiled: serial, without the GIL or fast-math, and cached on disk where that is possible."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted

from dlmdist.scores.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    return _compile(function)


def leaf(function: Function) -> Function:
    """A kernel that allocates nothing, and so can do without numba's reference counts, which cost more than it does."""
    return _compile(function, _nrt=False)


def fused_leaf(function: Function) -> Function:
    """It may also fuse a product with a sum, so it is only for bounds."""
    return _compile(function, _nrt=False, fastmath={"contract"})


def summing_leaf(function: Function) -> Function:
    """It may also reorder sums, in a way that the processor fixes, so it must not decide a prediction."""
    return _compile(function, _nrt=False, fastmath={"contract", "reassoc"})


def _compile(function: Function, **options: Any) -> Function:
    # Unless fast-math is refused by name, a kernel inherits it from whichever caller is compiled first.
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", "fastmath": False, **options})(function)
    if is_jitted(compiled):  # it is not when the JIT is switched off
        cast(Any, compiled)._cache = KernelCache(compiled)
    return cast(Function, compiled)


def _emit_prefetch(_: Any, line: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = context.cast(builder, arguments[1], at, numba.intp)
        address = builder.gep(context.make_array(line)(context, builder, arguments[0]).data, [place])
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), read, keep, data])

    return numba.void(line, at), emit


prefetch: Any = (lambda line, at: None) if cast(Any, numba.config).DISABLE_JIT else intrinsic(_emit_prefetch)
"""A hint that `line[at]` will soon be read."""
