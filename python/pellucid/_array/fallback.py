"""Letting NumPy do what Pellucid cannot, on copies, and taking the results back."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from .. import _core
from . import sparing
from .dtypes import is_floating, is_ours
from .host import from_numpy, to_numpy, to_numpy_value, with_same_strides
from .stand_in import StandIn
from .types import Array, HostArray

__all__ = ["FallbackWarning"]

Function = TypeVar("Function", bound=Callable[..., Any])

#: Frames in these folders are never the user's.
LIBRARY_FOLDERS = tuple(os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), np.__file__))

_named: set[str] = set()


class FallbackWarning(UserWarning):
    """A function ran in NumPy. Each is named once."""


def _name_once(name: str) -> None:
    if name in _named:
        return
    _named.add(name)
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
        level, frame = level + 1, frame.f_back
    warnings.warn(f"{name} runs in NumPy, on the host; only its result is checked", FallbackWarning, level)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuilds nested lists, tuples and dicts with `function` of everything else in them."""
    kind = type(tree)
    if kind in (list, tuple):
        return kind([map_leaves(function, item) for item in tree])
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return kind(*[map_leaves(function, item) for item in tree])
    if kind is dict:
        return {key: map_leaves(function, item) for key, item in tree.items()}
    return function(tree)


def _is_finite(value: Any) -> bool:
    return not is_floating(value.dtype) or bool(np.isfinite(value).all())


def _leaves(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


class _Exchange:
    """The arrays that cross to NumPy and back in one call."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.device: _core.Device | None = None
        #: For each argument: ours, NumPy's copy, and the copy's bytes before the call.
        self.lent: list[tuple[Array, Any, bytes]] = []
        self.host_arguments: list[HostArray] = []
        self.moves = sparing.Moves()
        #: By the identity of a result or a copy, the same from the call that follows the moves.
        self.numbered: dict[int, HostArray] = {}

    def lend(self, argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            self.host_arguments.append(argument)
        if not _core.is_array(argument):
            return argument
        self.device = argument.device
        host = (to_numpy_value if argument._is_number else with_same_strides)(argument, self.name)
        if not _core.is_writable(argument):
            host.flags.writeable = False
        self.lent.append((argument, host, host.tobytes()))
        return host

    def call_following_moves(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        if all(_is_finite(host) for _, host, _ in self.lent):
            return function(*arguments, **keywords)
        copies = {id(host): self.moves.numbered(ours, host) for ours, host, _ in self.lent}
        result = function(*arguments, **keywords)
        positional, named = map_leaves(lambda each: copies.get(id(each), each), (arguments, keywords))
        numbered = function(*positional, **named)
        if self.name in sparing.MOVES_IN_PLACE:
            pairs = [(arguments[0], positional[0])]
        else:
            pairs = list(zip(_leaves(result), _leaves(numbered), strict=True))
        if all(self.moves.can_follow(*pair) for pair in pairs):
            self.numbered = {id(real): twin for real, twin in pairs}
        else:
            for ours, _, _ in self.lent:
                to_numpy(ours, self.name)
        return result

    def write_back(self) -> None:
        for ours, host, before in self.lent:
            if host.tobytes() != before:
                ours[...] = self.adopt(host)

    def take(self, result: Any) -> Any:
        if isinstance(result, np.ndarray):
            for ours, host, _ in self.lent:
                if result is host or np.may_share_memory(result, host):
                    return ours if result is host else self.view(result, ours, host)
            if any(result is each or np.may_share_memory(result, each) for each in self.host_arguments):
                return result
        is_scalar = isinstance(result, np.generic)
        if not (is_scalar or type(result) is np.ndarray) or not is_ours(result.dtype):
            return result
        if is_scalar and (_is_finite(result) or not _core.checks_nans()):
            return result
        _name_once(self.name)
        array = self.adopt(result)
        if not is_scalar and not result.flags.forc:
            array = StandIn(array, [stride // result.itemsize for stride in result.strides]).array
        array._is_number, array._owns_memory = is_scalar, result.flags.owndata
        return array

    def view(self, result: HostArray, ours: Array, host: HostArray) -> Any:
        """The view of `ours` that `result` is of `host`; if there is none, a result that refuses writes."""
        steps = [result.ctypes.data - host.ctypes.data, *result.strides]
        is_plain = type(result) is np.ndarray and is_ours(result.dtype)
        if not is_plain or result.dtype != host.dtype or any(step % host.itemsize for step in steps):
            result.flags.writeable = False
            return _core.read_only(self.adopt(result)) if is_plain else result
        offset, *strides = (step // host.itemsize for step in steps)
        view = _core.as_strided(ours, result.shape, strides, offset)
        return view if result.flags.writeable else _core.read_only(view)

    def used_only_finite(self) -> bool:
        if self.name in sparing.SKIPS_NANS:
            return not any(np.isinf(host).any() for _, host, _ in self.lent)
        return all(_is_finite(host) for _, host, _ in self.lent)

    def adopt(self, result: HostArray) -> Array:
        """NaNs and Infs from finite arguments were born in the call, and are made to be born here too."""
        if id(result) in self.numbered:
            return self.moves.adopt(result, self.numbered[id(result)], self.device)
        if _core.checks_nans() and not _is_finite(result) and self.used_only_finite():
            values = np.nan_to_num(result.astype(np.float64), nan=0, posinf=1, neginf=-1)
            dividends = from_numpy(values, result.dtype, self.device)
            return _core.born_in(self.name, dividends, from_numpy(np.isfinite(result), device=self.device))
        return from_numpy(result, device=self.device, name=f"the result of {self.name}")


def run_in_numpy(name: str, function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    """Calls `function` with NumPy's arrays for ours. Its writes to them take effect."""
    exchange = _Exchange(name)
    arguments, only_moves, only_asks = tuple(arguments), False, False
    if _core.checks_nans():
        arguments = sparing.without_unused(name, arguments, keywords)
        only_moves, only_asks = sparing.only_moves(name, arguments, keywords), name in sparing.ASKS
    spares = only_moves or only_asks
    with contextlib.closing(_core.open_allow_nonfinite()) if spares else contextlib.nullcontext():
        arguments, keywords = map_leaves(exchange.lend, (arguments, keywords))
    if only_moves:
        result = exchange.call_following_moves(function, arguments, keywords)
    else:
        result = function(*arguments, **keywords)
    if exchange.lent:
        _name_once(name)
    exchange.write_back()
    return map_leaves(exchange.take, result)


def or_numpy(native: Function, name: str, twin: Callable[..., Any]) -> Function:
    """`native`, except that NumPy's `twin` gets the dtypes, parameters and arguments that it refuses."""

    @functools.wraps(native)
    def either(*arguments: Any, **keywords: Any) -> Any:
        try:
            return native(*arguments, **keywords)
        except TypeError:
            return run_in_numpy(name, twin, arguments, keywords)

    return cast("Function", either)
