"""Products of vectors, matrices and tensors."""

from typing import Any

import numpy as np

from .. import _core
from .host import as_array, as_number_if_0d, deliver, on_one_device
from .order_rules import order_einsum
from .orders import as_view
from .types import Array, ArrayLike, Axes, UnsupportedError

__all__ = ["dot", "einsum", "inner", "norm", "outer", "tensordot", "trace"]


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    return deliver(_core.dot(a, b), out)


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    if as_array(a).ndim == 0 or as_array(b).ndim == 0:
        return dot(a, b)
    return as_number_if_0d(_core.tensordot(a, b, -1, -1))


def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    return deliver(_core.outer(a, b), out)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: Any = 2) -> Array:
    """`axes` is a count of axes to contract, or the axes of `x1` and those of `x2`."""
    if isinstance(axes, int):
        if not 0 <= axes <= min(np.ndim(x1), np.ndim(x2)):
            raise ValueError(
                f"cannot contract {axes} axes of arrays that have {np.ndim(x1)} and {np.ndim(x2)}"
            )
        axes = range(-axes, 0), range(axes)
    return as_view(_core.tensordot(x1, x2, *axes))


def einsum(subscripts: str, /, *operands: ArrayLike, out: Any = None, optimize: Any = False) -> Array:
    """Contracts two operands at a time from the left, whatever `optimize` says."""
    if not isinstance(subscripts, str):
        raise UnsupportedError("einsum takes its subscripts as a string")
    arrays = on_one_device(operands)
    return deliver(order_einsum(_core.einsum(subscripts, arrays), subscripts, arrays, optimize), out)


def trace(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return _core.sum(_core.diagonal(x, offset, axis1, axis2), -1, False, None)


def norm(x: ArrayLike, /, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """The square root of the sum of squares: a vector's length, or a matrix's Frobenius norm."""
    of_vectors = isinstance(axis, int) or (axis is None and as_array(x).ndim == 1)
    if ord is not None and ord != (2 if of_vectors else "fro"):
        raise UnsupportedError(f"norm does not take ord={ord!r} here")
    return _core.norm(x, axis, keepdims)
