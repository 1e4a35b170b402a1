"""Operations on each element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from . import _core
from ._dtypes import is_floating, result_type
from ._host import as_array, as_number_if_0d, deliver
from ._types import ArrayLike, UnsupportedError
from ._ufunc import Ufunc

if TYPE_CHECKING:
    from ._array import Array

negative = Ufunc("negative")
positive = Ufunc("positive")
abs = Ufunc("abs")
sign = Ufunc("sign")
square = Ufunc("square")
reciprocal = Ufunc("reciprocal")
floor = Ufunc("floor")
ceil = Ufunc("ceil")
trunc = Ufunc("trunc")
sqrt = Ufunc("sqrt")
rsqrt = Ufunc("rsqrt")
exp = Ufunc("exp")
exp2 = Ufunc("exp2")
expm1 = Ufunc("expm1")
log = Ufunc("log")
log1p = Ufunc("log1p")
log2 = Ufunc("log2")
log10 = Ufunc("log10")
sin = Ufunc("sin")
cos = Ufunc("cos")
tan = Ufunc("tan")
asin = Ufunc("asin")
acos = Ufunc("acos")
atan = Ufunc("atan")
sinh = Ufunc("sinh")
cosh = Ufunc("cosh")
tanh = Ufunc("tanh")
asinh = Ufunc("asinh")
acosh = Ufunc("acosh")
atanh = Ufunc("atanh")
erf = Ufunc("erf")
isnan = Ufunc("isnan")
isinf = Ufunc("isinf")
isfinite = Ufunc("isfinite")
signbit = Ufunc("signbit")
logical_not = Ufunc("logical_not")
bitwise_invert = Ufunc("bitwise_invert")
relu = Ufunc("relu")
sigmoid = Ufunc("sigmoid")
silu = Ufunc("silu")
softplus = Ufunc("softplus")

add = Ufunc("add")
subtract = Ufunc("subtract")
multiply = Ufunc("multiply")
divide = Ufunc("divide")
floor_divide = Ufunc("floor_divide")
remainder = Ufunc("remainder")
fmod = Ufunc("fmod")
pow = Ufunc("pow")
maximum = Ufunc("maximum")
minimum = Ufunc("minimum")
fmax = Ufunc("fmax")
fmin = Ufunc("fmin")
atan2 = Ufunc("atan2")
hypot = Ufunc("hypot")
logaddexp = Ufunc("logaddexp")
copysign = Ufunc("copysign")
nextafter = Ufunc("nextafter")
equal = Ufunc("equal")
not_equal = Ufunc("not_equal")
less = Ufunc("less")
less_equal = Ufunc("less_equal")
greater = Ufunc("greater")
greater_equal = Ufunc("greater_equal")
logical_and = Ufunc("logical_and")
logical_or = Ufunc("logical_or")
logical_xor = Ufunc("logical_xor")
bitwise_and = Ufunc("bitwise_and")
bitwise_or = Ufunc("bitwise_or")
bitwise_xor = Ufunc("bitwise_xor")
bitwise_left_shift = Ufunc("bitwise_left_shift")
bitwise_right_shift = Ufunc("bitwise_right_shift")
matmul = Ufunc("matmul")

# NumPy's older names.
absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
bitwise_not = bitwise_invert
invert = bitwise_invert
left_shift = bitwise_left_shift
right_shift = bitwise_right_shift
mod = remainder
power = pow
true_divide = divide

_nearest = Ufunc("round")


def _as_float(x: ArrayLike) -> Array:
    array = as_array(x)
    return array if is_floating(array.dtype) else _core.astype(array, result_type(array, "float16"))


def rint(x: ArrayLike, /, out: Any = None) -> Array:
    return _nearest(_as_float(x), out=out)


def fabs(x: ArrayLike, /, out: Any = None) -> Array:
    return abs(_as_float(x), out=out)


def deg2rad(x: ArrayLike, /, out: Any = None) -> Array:
    return multiply(_as_float(x), math.pi / 180, out=out)


def rad2deg(x: ArrayLike, /, out: Any = None) -> Array:
    return multiply(_as_float(x), 180 / math.pi, out=out)


def round(x: ArrayLike, /, decimals: int = 0, out: Any = None) -> Array:
    """Ties go to even. Other `decimals` than 0 scale, round and scale back, as NumPy does."""
    array = as_array(x)
    if decimals == 0 or (decimals > 0 and not is_floating(array.dtype)):
        return _nearest(array, out=out)
    scale = 10.0 ** (decimals if decimals > 0 else -decimals)
    result = _nearest(array * scale) / scale if decimals > 0 else _nearest(array / scale) * scale
    return deliver(as_number_if_0d(_core.astype(result, array.dtype)), out)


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


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    return _core.isclose(a, b, rtol, atol, equal_nan)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    a, b = as_array(a1), as_array(a2)
    if a.shape != b.shape:
        return False
    return bool((isclose(a, b, 0, 0, True) if equal_nan and is_floating(a.dtype) else a == b).all())


def real(x: ArrayLike, /) -> Array:
    return as_array(x)


def imag(x: ArrayLike, /) -> Array:
    array = as_array(x)
    return _core.full(array.shape, 0, array.dtype, array.device)


def conj(x: ArrayLike, /) -> Array:
    return as_number_if_0d(_core.copy(x))


around = round
conjugate = conj
degrees = rad2deg
radians = deg2rad
