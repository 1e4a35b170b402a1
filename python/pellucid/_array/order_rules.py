"""The order of a function's result, found by calling NumPy's on tiny arrays that lie as the operands do."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .dtypes import is_floating
from .orders import as_view, memory_order, with_axes
from .types import Array, HostArray

#: The shape and the strides, in elements.
_Layout = tuple[tuple[int, ...], tuple[int, ...]]


def _layout(x: Any) -> _Layout:
    if _core.is_array(x):
        return x.shape, _core.strides_of(x)
    host = x if isinstance(x, np.ndarray) else np.empty(np.shape(x), bool)
    return host.shape, tuple(stride // host.itemsize for stride in host.strides)


@functools.lru_cache(maxsize=256)
def _miniature(layout: _Layout, dtype: type = np.float32, ranked: tuple[int, ...] = ()) -> HostArray:
    """Zeros whose strides compare as these do, and have gaps where they have.

    There are at most two along an axis, and one more for each of the extents in `ranked` that is shorter.
    """
    shape, strides = layout
    short = {extent: min(extent, 2 + bisect.bisect_left(ranked, extent)) for extent in shape}
    own = {0: 0}
    size = reach = 1
    for distance, stride, extent in sorted(
        (abs(s), s, n) for s, n in zip(strides, shape, strict=True) if n != 1
    ):
        own.setdefault(distance, size if stride == reach else size + 1)
        size, reach = size + own[distance] * max(short[extent] - 1, 1), distance * extent
    memory: HostArray = np.zeros(size, dtype)
    steps = [own.get(abs(stride), 0) * memory.itemsize for stride in strides]
    return np.ndarray([short[extent] for extent in shape], dtype, memory, 0, steps)


def _small(x: Any, dtype: type = np.float32) -> HostArray:
    return _miniature(_layout(x), dtype)


def _of_same_kind(x: Any) -> HostArray:
    """For a function that first copies integers into floats."""
    return _small(x, np.float32 if is_floating(_core.result_type([x])) else np.int8)


def _elementwise(*operands: Any) -> HostArray:
    smalls: list[Any] = [*(_small(each) for each in operands if each is not None), None]
    iterator = np.nditer(smalls, ["zerosize_ok"], op_dtypes=np.float32)
    result: HostArray = iterator.operands[-1]
    return result


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(x: Any, axes: Any, keepdims: bool, *_: Any) -> Any:
        return function(_small(x), axis=tuple(axes) if isinstance(axes, list) else axes, keepdims=keepdims)

    return rule


def _running_total(x: Any, axis: int, _dtype: Any, include_initial: bool) -> HostArray:
    return np.cumulative_sum(_small(x), axis=axis, include_initial=include_initial)


def _dot(a: Any, b: Any) -> Any:
    """What BLAS cannot take is multiplied by a ufunc, if one operand is a number."""
    dtype = np.float32 if _core.result_type([a, b]) in (np.float32, np.float64) else np.int8
    return np.dot(_small(a, dtype), _small(b, dtype))


def _norm(x: Any, axes: Any, keepdims: bool) -> Any:
    return _reduction(np.add.reduce)(_of_same_kind(x).astype(np.float32, copy=False) ** 2, axes, keepdims)


def _copy(x: Any, *_: Any) -> HostArray:
    return np.empty_like(_small(x))


def _first(x: Any, *_: Any) -> HostArray:
    return _elementwise(x)


#: By the extension module's name for a function, and with its parameters. Any other's result is row-major.
_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["ufunc", "where", "clip"], _elementwise),
    **dict.fromkeys(["astype", "nan_to_num", "sort"], _copy),
    **dict.fromkeys(["asarray", "diff"], _first),
    **dict.fromkeys(["sum", "prod", "max", "min", "all", "any", "mean"], _reduction(np.add.reduce)),
    **dict.fromkeys(["var", "stddev"], _reduction(np.var)),
    **dict.fromkeys(["cumsum", "cumprod"], _running_total),
    **dict.fromkeys(["tril", "triu"], lambda x, _: np.tril(_small(x))),
    "born_in": lambda _, values, divisors: _elementwise(values, divisors),
    "concat": lambda parts, axis: np.concatenate([_small(each) for each in parts], axis),
    "count_nonzero": _reduction(np.count_nonzero),
    "dot": _dot,
    "isclose": lambda a, b, *_: np.isclose(_small(a), _of_same_kind(b)),
    "norm": _norm,
    "pad": lambda x, *_: np.pad(_small(x), 1),
    "roll": lambda x, _, axis: _small(x).copy("C" if axis is None else "K"),
    "stack": lambda parts, axis: np.stack([_small(each) for each in parts], axis),
    "take_along_axis": lambda x, indices, axis: np.take_along_axis(_small(x), _small(indices, np.intp), axis),
    "tile": lambda x, repetitions: np.tile(_small(x), np.minimum(repetitions, 2)),
    "vecdot": lambda a, b, axis: np.vecdot(_small(a), _small(b), axes=[axis, axis]),
}


def _is_view(result: Array, operands: Sequence[Any]) -> bool:
    return any(_core.is_array(each) and _core.may_share_memory(result, each) for each in operands)


def order_result(name: str, result: Array, arguments: Sequence[Any]) -> Array:
    """`result`, which the function `name` gave for `arguments`, in the order that NumPy gives it."""
    operands = arguments[1] if name == "einsum" else arguments
    if result.size <= max(result.shape, default=1) or _is_view(result, operands):
        return result
    rule = _RULES.get(name)
    return with_axes(result, memory_order(rule(*arguments)) if rule else list(range(result.ndim)))


#: The operators whose result NumPy writes over a large temporary: on either side, or only on the left.
_COMMUTATIVE = ("add", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")
_REUSING = (*_COMMUTATIVE, "subtract", "divide", "floor_divide", "bitwise_left_shift", "bitwise_right_shift")


def order_as_reused(
    name: str, result: Any, a: Any, b: Any, a_is_temporary: bool, b_is_temporary: bool
) -> Any:
    """An operator's result, in the order of the operand whose memory NumPy would give it."""
    choices = [(a, b)] if a_is_temporary and name in _REUSING else []
    choices += [(b, a)] if b_is_temporary and name in _COMMUTATIVE else []
    for temporary, other in choices if _core.is_array(result) else ():
        if (
            (_core.is_array(other) or type(other) is np.ndarray)
            and other.shape == temporary.shape
            and result.dtype == temporary.dtype
            and _core.is_writable(temporary)
        ):
            return with_axes(result, memory_order(temporary))
    return result


@functools.lru_cache(maxsize=256)
def _small_einsum(subscripts: str, layouts: tuple[_Layout, ...], optimize: Any) -> HostArray:
    """The path that `optimize` chooses depends on the true extents."""
    if optimize is True or isinstance(optimize, str):
        whole = [np.broadcast_to(np.float32(0), shape) for shape, _ in layouts]
        optimize = np.einsum_path(subscripts, *whole, optimize=optimize)[0]
    # It also sorts the axes of each product on the way by their extents.
    ranked = tuple(sorted({n for shape, _ in layouts for n in shape if n > 1})) if optimize else ()
    smalls = (_miniature(layout, np.float32, ranked) for layout in layouts)
    result: HostArray = np.einsum(subscripts, *smalls, optimize=optimize)
    return result


def order_einsum(result: Array, subscripts: str, operands: Sequence[Array], optimize: Any) -> Array:
    """Unlike the others, its result may be transposed though no operand is."""
    if result.ndim < 2 or (len(operands) == 1 and _is_view(result, operands)):
        return result
    choice = tuple(optimize) if isinstance(optimize, list) else optimize
    small = _small_einsum(subscripts, tuple(map(_layout, operands)), choice)
    return as_view(with_axes(result, memory_order(small)), not small.flags.owndata)


def iteration_order(x: Array) -> list[int]:
    """As `memory_order`, but a broadcast axis stays where it is."""
    return memory_order(_elementwise(x))


def index_strides(indices: Any) -> tuple[int, ...]:
    return _layout(indices)[1]
