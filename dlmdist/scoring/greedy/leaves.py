"""Kernels that allocate nothing, and so can do without numba's reference counts, which would cost more than they do."""

from dlmdist.scoring.compiled import Function, kernel


def leaf(function: Function) -> Function:
    compiled = kernel(function)
    getattr(compiled, "targetoptions", {}).update(_nrt=False)
    return compiled


def fused_leaf(function: Function) -> Function:
    """It may also fuse a product with a sum, so it is only for bounds."""
    compiled = leaf(function)
    getattr(compiled, "targetoptions", {}).update(fastmath={"contract"})
    return compiled
