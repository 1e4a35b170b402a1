"""Operations on each element, other than the ufuncs in `bound`."""

from __future__ import annotations

import math
from typing import Any

from .. import _core
from . import bound
from .dtypes import is_floating, result_type
from .host import as_array, as_number_if_0d, deliver
from .order_rules import order_result
from .orders import in_order
from .types import Array, ArrayLike, UnsupportedError
from .ufunc import Ufunc

__all__ = [
    "absolute", "allclose", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "around", "array_equal", "bitwise_not", "clip", "conj", "conjugate", "deg2rad", "degrees", "fabs", "imag",
    "invert", "left_shift", "mod", "nan_to_num", "power", "rad2deg", "radians", "real", "right_shift", "rint",
    "round", "true_divide", "where",
]  # fmt: skip

# NumPy's older names.
absolute = bound.abs
arccos = bound.acos
arccosh = bound.acosh
arcsin = bound.asin
arcsinh = bound.asinh
arctan = bound.atan
arctan2 = bound.atan2
arctanh = bound.atanh
bitwise_not = bound.bitwise_invert
invert = bound.bitwise_invert
left_shift = bound.bitwise_left_shift
right_shift = bound.bitwise_right_shift
mod = bound.remainder
power = bound.pow
true_divide = bound.divide

_nearest = Ufunc("round")


def _as_float(x: ArrayLike) -> Array:
    array = as_array(x)
    return array if is_floating(array.dtype) else _core.asarray(array, result_type(array, "float16"))


def rint(x: ArrayLike, /, out: Any = None) -> Array:
    return _nearest(_as_float(x), out=out)


def fabs(x: ArrayLike, /, out: Any = None) -> Array:
    return bound.abs(_as_float(x), out=out)


def deg2rad(x: ArrayLike, /, out: Any = None) -> Array:
    return bound.multiply(_as_float(x), math.pi / 180, out=out)


def rad2deg(x: ArrayLike, /, out: Any = None) -> Array:
    return bound.multiply(_as_float(x), 180 / math.pi, out=out)


def round(x: ArrayLike, /, decimals: int = 0, out: Any = None) -> Array:
    """Ties go to even. Other `decimals` than 0 scale, round and scale back, as NumPy does."""
    array = as_array(x)
    if decimals >= 0 and not is_floating(array.dtype):
        return deliver(in_order(_nearest(array), "K", array), out)
    if decimals == 0:
        return _nearest(array, out=out)
    scale = 10.0 ** (decimals if decimals > 0 else -decimals)
    result = _nearest(array * scale) / scale if decimals > 0 else _nearest(array / scale) * scale
    return deliver(as_number_if_0d(in_order(_core.astype(result, array.dtype), "A", array)), out)


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Any = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
) -> Array:
    """Passes NaN on."""
    return deliver(_core.clip(x, a_min if min is None else min, a_max if max is None else max), out)


def where(condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /) -> Any:
    """`x1` where `condition` holds, else `x2`. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return _core.nonzero(condition)
    if x1 is None or x2 is None:
        raise UnsupportedError("where takes both of x1 and x2, or neither")
    return _core.where(condition, x1, x2)


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    return deliver(as_number_if_0d(_core.nan_to_num(x, nan, posinf, neginf)), None if copy else x)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(bound.isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    a, b = as_array(a1), as_array(a2)
    if a.shape != b.shape:
        return False
    return bool((bound.isclose(a, b, 0, 0, True) if equal_nan and is_floating(a.dtype) else a == b).all())


def real(x: ArrayLike, /) -> Array:
    return as_array(x)


def imag(x: ArrayLike, /) -> Array:
    array = as_array(x)
    return _core.read_only(in_order(_core.full(array.shape, 0, array.dtype, array.device), "A", array))


def conj(x: ArrayLike, /) -> Array:
    return as_number_if_0d(order_result("ufunc", _core.copy(x), [x]))


around = round
conjugate = conj
degrees = rad2deg
radians = deg2rad
