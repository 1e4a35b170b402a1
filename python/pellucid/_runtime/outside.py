"""What a compiled function can reach without being given it, and whether any of that has changed.

The runtime follows Pellucid's arrays and generators from outside by itself. This covers what it cannot see:
a name that is bound to something else, and NumPy's arrays and generators, whose values a recording holds as
constants. To call a function is always right, so whatever cannot be watched keeps it from being replayed.
"""

from __future__ import annotations

import builtins
import datetime
import decimal
import dis
import enum
import functools
import importlib.util
import operator
import pickle
import random
import re
import struct
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import (
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from .. import _core
from .calls import Result, observed
from .installed import is_users

#: Past either, to look for changes would cost more than to call the function.
_MOST_OBJECTS = 20_000
_MOST_HOST_BYTES = 1 << 24

_ATOMS: tuple[type, ...] = (
    *(int, float, complex, str, bytes, range, slice, type(None), type(...), CodeType, re.Pattern, enum.Enum),
    *(decimal.Decimal, datetime.date, datetime.time, datetime.timedelta),
    *(np.generic, np.dtype, np.finfo, np.iinfo, _core.ArrayBase),
    *([vars(builtins)["sentinel"]] if sys.version_info >= (3, 15) else []),
)
_CONTAINERS = (dict, list, set, deque)
_ABSENT = object()

#: Their code keeps no state that bears on a result, but for the generators, and the calls below.
_KNOWN_PACKAGES = frozenset({*sys.stdlib_module_names, "numpy", "ml_dtypes", "pellucid"})
#: By module, the calls that ask the world outside the program, or draw at random. None stands for all.
_IMPURE_CALLS: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("time", "posix", "_random", "_socket", "_uuid", "sqlite3")),
    **dict.fromkeys(("io", "_io"), ("open", "read", "read1", "readinto", "readline", "readlines")),
    "builtins": ("input", "eval", "globals"),
    "datetime": ("now", "today", "utcnow"),
    "numpy": ("fromfile",),
    "os": ("__getitem__",),
    "pellucid._array.files": ("load",),
}
#: What these read is source code.
_LOADERS = ("importlib._bootstrap", "_frozen_importlib", "linecache", "inspect", "warnings")
#: Code that has one of these can reach an attribute without naming it.
_REFLECTION = frozenset(
    {"getattr", "setattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace"}
)
#: An object that exists already has no more use for these.
_MAKERS = frozenset({"__init__", "__new__", "__post_init__"})
_NEVER_CALLED = frozenset({"__del__", "__repr__", "__reduce__", "__getstate__", "__setstate__"})


def is_installed(thing: Any) -> bool:
    """Whether a module, or the module of a class or a function, is a library's."""
    module = (
        thing if isinstance(thing, ModuleType) else sys.modules.get(getattr(thing, "__module__", None) or "")
    )
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file is None or not is_users(file)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _is_known(name: str | None) -> bool:
    """Whether this names a module that need not be followed. Any other library counts as the user's."""
    package = (name or "builtins").partition(".")[0]
    module = sys.modules.get(package)
    return package in _KNOWN_PACKAGES and (module is None or package == "pellucid" or is_installed(module))


def _imported_by(code: CodeType, package: str | None) -> Iterator[str]:
    """The modules, and the packages above them."""
    constants: deque[Any] = deque([0, None], maxlen=2)
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
            constants.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME" and (package or not constants[0]):
            name = importlib.util.resolve_name("." * constants[0] + instruction.argval, package)
            while name:
                yield name
                name = name.rpartition(".")[0]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imported_by(constant, package)


def _scopes_of(owner: Any) -> list[Any]:
    """Where Python looks for its attributes, in order."""
    if issubclass(type(owner), type):
        return list(map(vars, owner.__mro__))
    own = [object.__getattribute__(owner, "__dict__")] if type(owner).__dictoffset__ else []
    return [*own, *map(vars, type(owner).__mro__)]


def _readers_of_attribute(owner: Any, scopes: list[Any], name: str) -> Iterator[Callable[[], Any]]:
    """For each place up to the last that has it, as `super` may go on. They run no code of the user's."""
    holders = [at for at, scope in enumerate(scopes) if name in scope]
    if holders and isinstance(scopes[holders[0]][name], MemberDescriptorType):
        yield functools.partial(getattr, owner, name, _ABSENT)
    elif holders:
        yield from (functools.partial(scope.get, name, _ABSENT) for scope in scopes[: holders[-1] + 1])


def _has_hidden_state(kind: type) -> bool:
    """Whether its objects hold more than attributes, as an iterator, a file or a buffer does."""
    members = sum(
        isinstance(each, MemberDescriptorType) for base in kind.__mro__ for each in vars(base).values()
    )
    pointers = members + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return kind.__basicsize__ > object.__basicsize__ + pointers * struct.calcsize("P")


def _generator_state(generator: Any) -> bytes:
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator)


@dataclass
class _Place:
    """A name or a container, and the objects that were in it."""

    read: Callable[[], Any]
    is_container: bool

    def __post_init__(self) -> None:
        self.contents = self.now()

    def now(self) -> tuple[Any, ...]:
        try:
            return tuple(self.read()) if self.is_container else (self.read(),)
        except ValueError:  # A cell that is empty.
            return ()

    def has_changed(self) -> bool:
        now = self.now()
        return len(now) != len(self.contents) or any(map(operator.is_not, now, self.contents))


class Surroundings:
    """Made just before a function is recorded. Attributes are followed by the names in its code."""

    def __init__(self, function: Callable[..., Any], arguments: Iterable[Any]) -> None:
        self._places: list[_Place] = []
        self._host_arrays: list[tuple[np.ndarray[Any, Any], bytes]] = []
        self._generators: list[Any] = [random.random.__self__, np.random.mtrand._rand]  # type: ignore[attr-defined]
        #: Their sizes tell of an attribute that is new.
        self._scopes: list[Any] = []
        self._is_followed = True
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        #: Each with whether a library's code may use any of its attributes, and the names that are done.
        self._owners: list[tuple[Any, bool, set[str]]] = []
        self._waiting = [function, *arguments]
        while self._waiting and self._is_followed:
            self._visit(self._waiting.pop())
            self._is_followed &= len(self._seen) < _MOST_OBJECTS
            if not self._waiting:
                self._follow_attributes()
        self._states = list(map(_generator_state, self._generators))
        self._sizes = list(map(len, self._scopes))
        self._seen, self._owners, self._waiting = {}, [], []

    def watch(self, call: Callable[[], Result]) -> Result:
        """Makes the call that is recorded."""
        return observed(call, self._observe, frozenset(_IMPURE_CALLS))

    def has_changed(self) -> bool:
        """For after `end_recording`. Every call of the function asks, so names are read with no Python."""
        try:
            if any(map(operator.is_not, map(operator.call, self._readers), self._values)):
                return True
        except ValueError:
            return True
        return self._has_more and self._more_has_changed()

    def is_empty(self) -> bool:
        return not self._places and not self._has_more

    def end_recording(self) -> bool:
        """Whether a replay would leave out something that the function did, or that it might do next time."""
        names = [place for place in self._places if place.contents and not place.is_container]
        self._readers = [place.read for place in names]
        self._values = [place.contents[0] for place in names]
        self._others = [place for place in self._places if place.is_container or not place.contents]
        self._has_more = bool(self._others or self._host_arrays or self._scopes)
        return (
            not self._is_followed
            or self.has_changed()
            or self._states != list(map(_generator_state, self._generators))
        )

    def _more_has_changed(self) -> bool:
        return (
            list(map(len, self._scopes)) != self._sizes
            or any(place.has_changed() for place in self._others)
            or any(array.tobytes() != before for array, before in self._host_arrays)
        )

    def _observe(self, module: str, name: str, innermost: FrameType) -> None:
        names = _IMPURE_CALLS[module]
        if (names is not None and name not in names) or name == "fspath":
            return
        frame: FrameType | None = innermost
        while frame is not None and frame.f_code is not observed.__code__:
            if frame.f_globals.get("__name__", "").startswith(_LOADERS):
                return
            frame = frame.f_back
        self._is_followed = False

    def _watch(self, read: Callable[[], Any], is_container: bool = False) -> None:
        place = _Place(read, is_container)
        contents = place.contents
        if (
            not is_container
            and contents
            and type(contents[0]) is ModuleType
            and _is_known(contents[0].__name__)
        ):
            return
        self._places.append(place)
        self._waiting += [each for each in contents if each is not _ABSENT and not is_atom(each)]

    def _follow_attributes(self) -> None:
        reflects = not self._names.isdisjoint(_REFLECTION)
        for owner, is_librarys, followed in self._owners:
            scopes = _scopes_of(owner)
            names = set(self._names)
            if reflects or is_librarys:
                slots = (
                    name
                    for scope in scopes
                    for name, each in scope.items()
                    if type(each) is MemberDescriptorType
                )
                names.update(name for name in (*scopes[0], *slots) if not str(name).startswith("__"))
            for name in names - followed:
                for read in _readers_of_attribute(owner, scopes, name):
                    self._watch(read)
            followed |= names

    def _add_owner(self, owner: Any) -> None:
        is_class = issubclass(type(owner), type)
        classes = (owner if is_class else type(owner)).__mro__
        own_classes = [each for each in classes if not _is_known(each.__module__)]
        is_plain = bool(own_classes) or isinstance(owner, ModuleType | FunctionType | SimpleNamespace)
        self._owners.append((owner, not is_plain, set()))
        if is_class or type(owner).__dictoffset__:
            self._scopes.append(_scopes_of(owner)[0])
        # Operators, subscripts and loops call these, and name none of them.
        skipped = _NEVER_CALLED if is_class else _NEVER_CALLED | _MAKERS
        for scope in map(vars, own_classes):
            self._waiting += [
                each
                for name, each in scope.items()
                if name.startswith("__")
                and name not in skipped
                and isinstance(each, FunctionType | staticmethod)
            ]

    def _visit_function(self, function: FunctionType) -> None:
        scope, code = function.__globals__, function.__code__
        if _is_known(scope.get("__name__", "__main__")):
            self._waiting.append(getattr(function, "__wrapped__", None))
            return
        names = set(names_in(code))
        self._names |= names
        for name in names & scope.keys() | set(_assigned_globals(code)):
            self._watch(functools.partial(scope.get, name, _ABSENT))
        for cell in function.__closure__ or ():
            self._watch(functools.partial(getattr, cell, "cell_contents"))
        for module in set(_imported_by(code, scope.get("__package__"))):
            if not _is_known(module):
                self._watch(functools.partial(sys.modules.get, module, _ABSENT))
        self._waiting += [function.__defaults__, function.__kwdefaults__]
        if vars(function):
            self._add_owner(function)

    def _visit(self, thing: Any) -> None:
        if is_atom(thing) or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        kind = type(thing)
        if isinstance(thing, FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, np.ndarray):
            self._is_followed &= thing.nbytes <= _MOST_HOST_BYTES and not thing.dtype.hasobject
            self._host_arrays += [(thing, thing.tobytes())] if self._is_followed else []
        elif isinstance(thing, np.random.Generator | np.random.RandomState) or kind is random.Random:
            self._generators.append(thing)
        elif isinstance(thing, type | ModuleType):
            if not _is_known(thing.__module__ if isinstance(thing, type) else thing.__name__):
                self._add_owner(thing)
        elif isinstance(thing, (*_CONTAINERS, tuple, frozenset)):
            self._visit_collection(thing)
        elif sys.version_info >= (3, 15) and kind is vars(builtins)["frozendict"]:
            self._waiting += [*thing, *thing.values()]
        elif parts := _parts_of(thing):
            self._waiting += parts
        elif isinstance(thing, weakref.ref):
            self._watch(thing)
        elif kind.__module__.partition(".")[0] == "pellucid":
            # The runtime follows its own, but for the function of a kernel.
            self._waiting.append(getattr(thing, "__wrapped__", None))
        elif _is_known(kind.__module__) and (callable(thing) or hasattr(kind, "__get__")):
            self._waiting += [
                getattr(thing, name, None) for name in ("__self__", "__wrapped__", "func", "pyfunc")
            ]
        elif hasattr(kind, "__array__") or (_has_hidden_state(kind) and kind is not SimpleNamespace):
            self._is_followed = False
        else:
            self._add_owner(thing)

    def _visit_collection(self, thing: Any) -> None:
        if isinstance(thing, dict):
            self._watch(lambda: (*thing, *thing.values()), is_container=True)
        elif isinstance(thing, _CONTAINERS):
            self._watch(thing.__iter__, is_container=True)
        else:
            self._waiting += thing
        if not _is_known(type(thing).__module__):
            self._add_owner(thing)


def is_atom(thing: Any) -> bool:
    return issubclass(type(thing), _ATOMS)


def _assigned_globals(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "STORE_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _assigned_globals(constant)


def _parts_of(thing: Any) -> tuple[Any, ...]:
    """What an object that cannot change is made of."""
    match thing:
        case MethodType():
            return thing.__func__, thing.__self__
        case functools.partial():
            return thing.func, thing.args, thing.keywords
        case staticmethod() | classmethod():
            return (thing.__func__,)
        case property():
            return thing.fget, thing.fset
    return ()
