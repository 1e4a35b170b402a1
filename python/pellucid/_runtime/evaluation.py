"""Running pending work, labelling it, and asking what it found and cost."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from .. import _core
from .._array.fallback import map_leaves
from .._array.types import Array, DeviceLike
from .._core import Finding, Report
from .reports import merged

__all__ = [
    "allow_nonfinite", "clear_notes", "debug_print", "devices", "eval", "inspect", "notes",
    "reset_peak_memory", "scope", "set_device", "stats", "synchronize",
]  # fmt: skip

#: Each is given 1 when `allow_nonfinite` begins, and -1 when it ends.
allowance_listeners: list[Callable[[int], None]] = []
#: Each reports on those of some named values whose history it has, as a script's watch has NumPy's.
inspectors: list[Callable[[dict[str, Any]], Report]] = []
#: Outermost first, for the work that the runtime does not record.
open_scopes: ContextVar[tuple[str, ...]] = ContextVar("open_scopes", default=())


class DeviceInfo(NamedTuple):
    name: str
    available: bool
    #: The hardware and its libraries, or why the device is missing.
    description: str


class Stats(NamedTuple):
    launches: int
    compiles: int
    cache_hits: int
    plans: int


def eval(*arrays: Any) -> None:
    """Starts the work that these arrays, or those in these lists and dicts, wait for."""
    leaves: list[Any] = []
    map_leaves(leaves.append, arrays)
    _core.eval([leaf for leaf in leaves if _core.is_array(leaf)])


def synchronize() -> None:
    """Runs everything pending and waits. Raises a `Fault` if a check has fired."""
    _core.synchronize()


def inspect(**arrays: Array) -> Report:
    """Reports what reading these arrays would raise, without raising."""
    return merged(_core.inspect(arrays.items()), *(each(arrays) for each in inspectors if arrays))


def notes() -> list[Finding]:
    """The births that have done no harm so far, one for each line and operation."""
    return list(_core.notes())


def debug_print(x: Any, label: str = "") -> None:
    """Shows the elements that `x` has now, as `print-style` says, when the program next waits or ends."""
    _core.debug_print(x, str(label))


def clear_notes() -> None:
    _core.clear_notes()


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Names a phase of the program in reports. For `with`, or as a decorator."""
    with closing(_core.open_scope(name)), ExitStack() as leaving:
        leaving.callback(open_scopes.set, open_scopes.get())
        open_scopes.set((*open_scopes.get(), name))
        yield


@contextmanager
def allow_nonfinite() -> Iterator[None]:
    """NaNs and Infs born inside are intended, and reading or comparing one inside is no fault."""
    with closing(_core.open_allow_nonfinite()), ExitStack() as leaving:
        for listener in allowance_listeners:
            listener(1)
            leaving.callback(listener, -1)
        yield


def devices() -> list[DeviceInfo]:
    """Every device, and an entry for each back end that has none."""
    return [DeviceInfo(*fields) for fields in _core.devices()]


def set_device(device: DeviceLike) -> None:
    _core.set_device(device)


def stats() -> Stats:
    """Counts since the process started, over all devices."""
    return Stats(*_core.stats())


def reset_peak_memory(device: DeviceLike = None) -> None:
    _core.reset_peak_memory(device)
