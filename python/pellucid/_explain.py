"""What evaluating some arrays would launch and hold. Nothing here compiles or runs anything."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _core
from ._reports import Page

if TYPE_CHECKING:
    from ._array import Array


@dataclass(frozen=True, repr=False)
class _Printable:
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Lifetimes(_Printable):
    #: Each has `label`, `makes` and `frees`.
    steps: list[SimpleNamespace]
    #: What running the plan allocates.
    new_bytes: int
    #: That, and the data that it starts from.
    peak_bytes: int


@dataclass(frozen=True, repr=False)
class Explanation(_Printable):
    device: str
    #: One for each launch, with the fields that `pellucid explain --json` gives.
    kernels: list[SimpleNamespace]
    lifetimes: Lifetimes
    html: str = ""

    def _repr_html_(self) -> str:
        return Page(self.html)._repr_html_()


def explanation_from(fields: str, kernels_text: str, lifetimes_text: str, html: str) -> Explanation:
    plan = json.loads(fields, object_hook=lambda members: SimpleNamespace(**members))
    lifetimes = Lifetimes(lifetimes_text, plan.steps, plan.new_bytes, plan.peak_bytes)
    return Explanation(kernels_text, plan.device, plan.kernels, lifetimes, html)


def explain(*arrays: Array) -> Explanation:
    """The kernels that `eval(*arrays)` would launch now, and why there are not fewer."""
    return explanation_from(*_core.explain(arrays))


def show_lifetimes(*arrays: Array) -> Lifetimes:
    """The steps of `eval(*arrays)`, with what each allocates, reuses and frees."""
    return explain(*arrays).lifetimes


def planning_device(name: str) -> _core.Device:
    """A stand-in for a device, present or not. It plans as that device would, and runs nothing."""
    return _core.planning_device(name)


def placeholder(shape: int | Sequence[int], dtype: Any = "float32", device: str | None = None) -> Array:
    """An array with no elements behind it, on the stand-in for `device`."""
    extents = (shape,) if isinstance(shape, int) else shape
    return _core.placeholder(extents, dtype, str(device or _core.Device()))
