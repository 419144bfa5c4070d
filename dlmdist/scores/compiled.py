"""How every kernel is compiled: serial, without the GIL or fast-math, and cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError, AttributeError):  # no writable folder, or the JIT is switched off
        compiled.enable_caching()
    return cast(Function, compiled)


def leaf(function: Function) -> Function:
    """A kernel that allocates nothing, and so can do without numba's reference counts, which cost more than it does."""
    compiled = kernel(function)
    getattr(compiled, "targetoptions", {}).update(_nrt=False)
    return compiled


def fused_leaf(function: Function) -> Function:
    """It may also fuse a product with a sum, so it is only for bounds."""
    compiled = leaf(function)
    getattr(compiled, "targetoptions", {}).update(fastmath={"contract"})
    return compiled


def prefetch(line: Any, at: Any) -> None:
    """A hint that `line[at]` will soon be read. It has no effect outside a kernel."""


def _emit_prefetch(_: Any, line: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = context.cast(builder, arguments[1], at, numba.intp)
        address = builder.gep(context.make_array(line)(context, builder, arguments[0]).data, [place])
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), read, keep, data])

    return numba.void(line, at), emit


_prefetch: Any = intrinsic(_emit_prefetch)
overload(prefetch, strict=False, inline="always")(lambda line, at: lambda line, at: _prefetch(line, at))
