"""What a checked script calls at each of its operations. The sources are in `python/sites`."""

from typing import Any

import numpy as np

class Site:
    """One place in a script. Each method does what the script wrote there, and tells the monitor of news."""

    place: Any
    #: Of its returns.
    count: int
    #: Whether it copies an array before it overwrites it.
    is_careful: bool

    def __init__(self, place: Any, operator: str, /) -> None: ...
    def operate(self, *operands: Any) -> Any: ...
    def update(self, target: Any, operand: Any, /) -> Any: ...
    def load(self, container: Any, key: Any, /) -> Any: ...
    def attribute(self, owner: Any, name: str, /) -> Any: ...
    def target(self, container: Any, /) -> Any: ...
    def updated(self, container: Any, /) -> Any: ...
    def callee(self, function: Any, /) -> Any: ...
    def notice(self, value: Any, /) -> Any: ...
    def test(self, value: Any, /) -> Any: ...
    def read(self, value: Any, /) -> Any: ...
    def leave(self, value: Any, /) -> Any: ...

def set_monitor(monitor: Any, /) -> None: ...
def monitor() -> Any: ...
def set_level(identity: int, level: int, /) -> None: ...
def set_large(elements: int, /) -> None:
    """The monitor hears of each use of an array that has this many. 0 turns that off."""

def set_overflowed(has_one: bool, /) -> None:
    """While it is set, the monitor hears beforehand of a division or a decision that meets a born Inf."""

def set_suspect(has_one: bool, /) -> None:
    """While it is set, the monitor's `suspect` is shown each NaN that has no record."""

def seek_strays(contents: int, /) -> None:
    """The monitor's `stray` is shown each such value with no record that could do harm."""

def open_all_objects(does: bool, /) -> None: ...
def holds_objects(value: object, /) -> bool:
    """Whether it is an array of objects that is small, or all such are opened."""

def take_parsed() -> int:
    """The contents of what calls such as `float("nan")` have made since this was last asked."""

def vetoes(*operands: Any) -> bool:
    """The monitor's `holds_records`, if any of them has a level."""

def level(value: Any, /) -> int:
    """The highest of the levels that have been set for the value and for all that it holds."""

def contents(value: Any, /) -> int:
    """1 if it holds a NaN, and 2 more if it holds an Inf."""

def trace(result: Any, operands: tuple[Any, ...], records: tuple[Any, ...], way: int, key: int, /) -> Any:
    """See `tracing.hpp`."""

def ticks() -> int: ...
def owner(array: np.ndarray[Any, Any], /) -> np.ndarray[Any, Any]: ...
def address(array: np.ndarray[Any, Any], /) -> int: ...
