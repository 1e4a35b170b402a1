"""Elementwise functions with the keywords and methods of NumPy's ufuncs."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from .. import _core
from .dtypes import casting_position
from .host import as_array, as_number_if_0d, deliver
from .order_rules import order_result
from .types import Array, ArrayLike, Axes, DTypeLike, UnsupportedError

__all__ = ["Ufunc"]

_REDUCTIONS = {"maximum": _core.max, "minimum": _core.min, "logical_and": _core.all, "logical_or": _core.any}
_TOTALS = {"add": _core.sum, "multiply": _core.prod}
_RUNNING_TOTALS = {"add": _core.cumsum, "multiply": _core.cumprod}
_RUNNING_EXTREMES = {"maximum": _core.cummax, "minimum": _core.cummin}
#: Positions in the C++ enumeration `Combine`.
COMBINATIONS = {"add": 1, "multiply": 2, "minimum": 3, "maximum": 4}


class Ufunc(_core.Elementwise):
    """A plain call on arrays and Python numbers goes straight to C++; any other comes to `_call`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__name__ = name
        self.__doc__ = f"{name} of each element, with NumPy's broadcasting and promotion."
        parameter = inspect.Parameter
        operands = ("x",) if self.nin == 1 else ("x1", "x2")
        keywords = list(inspect.signature(Ufunc._call).parameters.values())[2:-1]
        self.__signature__ = inspect.Signature(
            [*(parameter(operand, parameter.POSITIONAL_ONLY) for operand in operands), *keywords]
        )

    def __repr__(self) -> str:
        return f"<pellucid ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[type[Ufunc], tuple[str]]:
        return type(self), (self.__name__,)

    def _call(
        self,
        *operands: Any,
        out: Any = None,
        where: Any = True,
        dtype: DTypeLike = None,
        casting: str = "same_kind",
        **others: Any,
    ) -> Any:
        if others:
            raise UnsupportedError(f"{self.__name__} does not take {', '.join(others)}")
        if len(operands) == self.nin + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != self.nin:
            raise TypeError(f"{self.__name__} takes {self.nin} operand(s), but {len(operands)} were given")
        if isinstance(out, tuple):
            (out,) = out
        rule = casting_position(casting)
        converted = operands if dtype is None else [self._in_dtype(each, dtype, rule) for each in operands]
        result = self._apply(*converted)
        if out is None:
            return self._ordered(
                result,
                operands if where is True else (*operands, where),
                dtype is not None or where is not True,
            )
        if where is not True:
            kept = as_array(out, result.device)
            result = _core.where(where, deliver(result, _core.copy(kept), rule), kept)
        return deliver(result, out, rule)

    def _ordered(self, result: Array, operands: tuple[Any, ...], has_keywords: bool = False) -> Array:
        """A broadcast operand has no say in the result's order, as a converted copy of it would have."""
        for each in operands:
            if has_keywords or (type(each) is np.ndarray and 0 in each.strides):
                return result if self.__name__ == "matmul" else order_result("ufunc", result, operands)
        return result

    def _in_dtype(self, operand: Any, dtype: DTypeLike, rule: int) -> Any:
        if type(operand) in (bool, int, float) and self.nin == 2:
            return operand
        array = as_array(operand)
        if not _core.can_cast(array.dtype, dtype, rule):
            raise TypeError(f"{self.__name__}: cannot compute {array.dtype} values in {dtype}")
        return _core.asarray(array, dtype)

    def _lacks(self, method: str) -> UnsupportedError:
        return UnsupportedError(f"{self.__name__}.{method} is not supported")

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        out: Any = None,
        keepdims: bool = False,
    ) -> Array:
        if self.__name__ in _TOTALS:
            return deliver(_TOTALS[self.__name__](array, axis, keepdims, dtype), out)
        if self.__name__ not in _REDUCTIONS or dtype is not None:
            raise self._lacks("reduce")
        return deliver(_REDUCTIONS[self.__name__](array, axis, keepdims), out)

    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Any = None) -> Array:
        if self.__name__ in _RUNNING_EXTREMES and (values := as_array(array)).ndim > 0:
            values = _core.asarray(values, dtype)
            result = _RUNNING_EXTREMES[self.__name__](values, axis)
            return deliver(order_result("cumsum", result, (values, axis, dtype, False)), out)
        if self.__name__ not in _RUNNING_TOTALS:
            raise self._lacks("accumulate")
        return deliver(_RUNNING_TOTALS[self.__name__](array, axis, dtype, False), out)

    def outer(self, a: ArrayLike, b: ArrayLike, /) -> Array:
        left, right = as_array(a), as_array(b)
        return as_number_if_0d(self(left[(..., *(None,) * right.ndim)], right))

    def at(self, a: Array, indices: Any, b: Any = None, /) -> None:
        """Updates `a[indices]` in place, once for each time that an index appears."""
        name = "add" if self.__name__ == "subtract" else self.__name__
        if name not in COMBINATIONS or not _core.is_array(a):
            raise self._lacks("at")
        if self.__name__ == "subtract":
            b = -_core.asarray(as_array(b, a.device), a.dtype)
        a._combine_at(indices, b, COMBINATIONS[name])
