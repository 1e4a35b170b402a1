"""Finding Pellucid's twin of one of NumPy's functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core, _creation, _elementwise, _manipulation, _products, _reductions, _searching
from ._dlpack import from_dlpack
from ._fallback import or_numpy, run_in_numpy
from ._ufunc import Ufunc

_FAMILIES = (_creation, _elementwise, _manipulation, _products, _reductions, _searching)


@functools.cache
def twins() -> dict[Any, Callable[..., Any]]:
    """For each function of NumPy's that has one, ours of the same name and meaning."""
    found: dict[Any, Callable[..., Any]] = {
        np.linalg.norm: _products.norm,
        np.asanyarray: _creation.asarray,
        np.from_dlpack: from_dlpack,
    }
    for family in _FAMILIES:
        for name, ours in vars(family).items():
            is_own = isinstance(ours, Ufunc) or getattr(ours, "__module__", None) == family.__name__
            if is_own and not name.startswith("_") and name in vars(np):
                found[getattr(np, name)] = ours
    return found


def full_name(function: Any) -> str:
    return f"{getattr(function, '__module__', None) or 'numpy'}.{function.__name__}"


@functools.lru_cache(maxsize=1024)
def stand_in(function: Any, method: str = "__call__") -> Callable[..., Any]:
    """Does what NumPy's `function`, or that method of a ufunc, does: in Pellucid if it can."""
    name, theirs, ours = full_name(function), function, twins().get(function)
    if method != "__call__":
        name, theirs, ours = f"{name}.{method}", getattr(function, method), getattr(ours, method, None)
    if ours is not None:
        return or_numpy(ours, name, theirs)

    def in_numpy(*arguments: Any, **keywords: Any) -> Any:
        return run_in_numpy(name, theirs, arguments, keywords)

    return functools.update_wrapper(in_numpy, theirs)


def call_function(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    return stand_in(function)(*arguments, **keywords)


def has_own_ufuncs(operand: Any) -> bool:
    """Whether `operand` is a third library's array, such as a column of pandas."""
    return not isinstance(operand, _core.ArrayBase | np.ndarray) and hasattr(operand, "__array_ufunc__")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    if any(map(has_own_ufuncs, inputs)):
        return run_in_numpy(full_name(ufunc), getattr(ufunc, method), inputs, keywords)
    return stand_in(ufunc, method)(*inputs, **keywords)
