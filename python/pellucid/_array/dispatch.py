"""Finding Pellucid's twin of one of NumPy's functions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from . import bound, creation, elementwise, manipulation, products, reductions, searching, statistics
from .dlpack import from_dlpack
from .fallback import or_numpy, run_in_numpy

_FAMILIES = (bound, creation, elementwise, manipulation, products, reductions, searching, statistics)


@functools.cache
def twins() -> dict[Any, Callable[..., Any]]:
    """For each function of NumPy's that has one, ours of the same name and meaning."""
    found: dict[Any, Callable[..., Any]] = {
        np.linalg.norm: products.norm,
        np.asanyarray: creation.asarray,
        np.from_dlpack: from_dlpack,
        np.shares_memory: manipulation.may_share_memory,
    }
    for family in _FAMILIES:
        found |= {getattr(np, name): getattr(family, name) for name in family.__all__ if name in vars(np)}
    return found


def _full_name(function: Any) -> str:
    return f"{getattr(function, '__module__', None) or 'numpy'}.{function.__name__}"


@functools.lru_cache(maxsize=1024)
def _stand_in(function: Any, method: str) -> Callable[..., Any]:
    name, theirs, ours = _full_name(function), function, twins().get(function)
    if method != "__call__":
        name, theirs, ours = f"{name}.{method}", getattr(function, method), getattr(ours, method, None)
    if ours is None:
        return lambda *arguments, **keywords: run_in_numpy(name, theirs, arguments, keywords)
    return or_numpy(ours, name, theirs)


def _is_foreign(argument: Any) -> bool:
    """Whether this is a third kind of array, such as a column of pandas, whose methods NumPy defers to."""
    kind = type(argument)
    return hasattr(kind, "__array_ufunc__") and kind is not np.ndarray and not _core.is_array(argument)


def call_function(function: Any, arguments: Any, keywords: dict[str, Any], method: str = "__call__") -> Any:
    """Does what NumPy's `function`, or that method of a ufunc, does: in Pellucid if it can."""
    if any(map(_is_foreign, arguments)):
        return run_in_numpy(_full_name(function), getattr(function, method), arguments, keywords)
    return _stand_in(function, method)(*arguments, **keywords)
