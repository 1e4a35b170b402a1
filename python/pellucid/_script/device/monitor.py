"""Sends work on large arrays to the device, and brings an array home before anything else looks at it."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any

import numpy as np

from ... import _core, _sites
from ..._array.types import Array, HostArray
from ..._core import Finding, Report
from ..._errors import Fault
from ..._runtime.evaluation import inspect
from ..._runtime.installed import is_users
from ..fusion import DECLINE, Plan
from ..watch import callees
from ..watch.births import Birth, Origins, Trail
from ..watch.callees import Kind, Role
from ..watch.events import Event
from ..watch.monitor import Monitor
from ..watch.places import Place
from ..watch.records import WHERE_BAD, is_number
from ..watch.values import is_inexact, leaves
from . import routing
from .launcher import Launcher
from .mirrors import Mirrors
from .routing import Use


def _arrays_in(value: Any, opens: str = "results") -> Iterator[HostArray]:
    return (leaf for leaf in leaves(value, opens) if isinstance(leaf, np.ndarray))


def _returns_to_script(frame: FrameType) -> bool:
    """Whether a function's result goes straight to rewritten code. Native code has no frame to tell by."""
    code, caller = frame.f_code, frame.f_back
    if caller is None or not is_users(caller.f_code.co_filename) or code.co_flags & CO_GENERATOR:
        return False
    return not code.co_name.startswith("__") or code.co_name in routing.OPERATOR_METHODS


class DeviceMonitor(Monitor):
    def __init__(self, device: str, large: int, reduce: Callable[[_sites.Site], Any]) -> None:
        super().__init__(device, reduce)
        self._mirrors = Mirrors(device, large, self._trace_on_device)
        self._launcher = Launcher(self._mirrors)
        #: The calls under way during which other code may look at any array.
        self._open_calls: list[Event] = []
        _sites.set_large(large)
        _sites.set_level(id(self), WHERE_BAD)  # With any record, it hears of the calls that reach far.

    @staticmethod
    def role_of(function: Any) -> Role:
        return routing.role_of(function)

    @staticmethod
    def role_of_items(kind: type) -> Role:
        return Role(max(Kind.MOVES, callees.kind_of_items(kind)))

    def is_away(self, array: HostArray) -> bool:
        return self._mirrors.is_ahead(array)

    def close(self) -> None:
        _sites.set_large(0)
        super().close()

    def end(self, ending: BaseException | None, data_harmed_training: bool = False) -> Report:
        """Handlers at exit, and a notebook's own code, may look at any array."""
        with contextlib.suppress(Fault), self._keeping_faults():
            self._mirrors.fetch_all()
        return super().end(ending, data_harmed_training)

    def before(self, event: Event) -> Any:
        if (use := routing.use_of(event)) is Use.NONE:
            return None
        with self._keeping_faults():
            has_records = self.records.has_any and any(map(self.records.of, leaves(event.values, "shown")))
            if (
                not has_records
                and self._is_free()
                and (result := self._launcher.run_event(event)) is not None
            ):
                return result
            for array in _arrays_in([event.values, event.keywords], "all"):
                if use is Use.KEEPS:
                    self._mirrors.lend(array)
                else:
                    self._mirrors.fetch(array, may_write=use is Use.WRITES)
            if reaches_far := routing.may_reach_any_array(event):
                self._mirrors.fetch_all()
        super().before(event)
        if reaches_far:
            self._open_calls.append(event)
        return None

    def after(self, event: Event, result: Any, began: int, frame: FrameType) -> Any:
        self._end_call(event)
        if event.callee.package == "numpy" and self._is_free():
            self._take_over(event, result)
        if not event.was_heard and routing.use_of(event) is Use.NONE:
            return result
        return super().after(event, result, began, frame)

    def failed(self, event: Event, error: BaseException, began: int, frame: FrameType) -> None:
        self._end_call(event)
        super().failed(event, error, began, frame)

    def notice(self, site: _sites.Site, value: Any, frame: FrameType) -> Any:
        action = site.place.action
        with self._keeping_faults():
            if action == "return" and _returns_to_script(frame):
                return super().notice(site, value, frame)
            for array in _arrays_in(value, "all" if action == "return" else "results"):
                if action == "return":
                    self._mirrors.lend(array)
                elif action not in ("iterate", "unpack"):
                    self._mirrors.fetch(array, may_write=action == "search")
                elif array.ndim == 1 or site.place.unpacking is not None:
                    self._lend_elements(array, value, site.place)
        return super().notice(site, value, frame)

    def holds_records(self, *operands: Any) -> bool:
        """A single element is read where it lies, which may be stale."""
        if any(
            isinstance(each, np.ndarray) and not each.ndim and self._mirrors.has_copy(each)
            for each in operands
        ):
            return True
        return self.records.has_any and super().holds_records(*filter(self.records.of, operands))

    def delegate(self, plan: Plan, operands: tuple[Any, ...], target: HostArray | None) -> Any:
        with self._keeping_faults():
            if self._is_free() and (result := self._launcher.run_plan(plan, operands, target)) is not None:
                # The site would keep only the value of a number, and not its record.
                return (
                    DECLINE if self.records.has_any and self.records.of(result) and target is None else result
                )
            if target is not None and any(
                each.size > target.size and self._mirrors.is_ahead(each) for each in _arrays_in(operands)
            ):
                return DECLINE  # Its parts can still run on the device, and only their result need come home.
            for array in _arrays_in(operands):
                self._mirrors.fetch(array)
            if target is not None:
                self._mirrors.fetch(target, may_write=True)
        # What has come home may have brought a NaN.
        return DECLINE if self.holds_records(*operands, target) else NotImplemented

    def _lend_elements(self, array: HostArray, iterated: Any, place: Place) -> None:
        """Only if the loop or the unpacking goes down as far as its elements."""

        def depth(unpacking: Any) -> int:
            return 0 if unpacking is None else 1 + max(map(depth, unpacking), default=0)

        reach = depth(place.unpacking) + (place.action == "iterate") - (array is not iterated)
        if reach >= array.ndim:
            self._mirrors.lend(array)

    def _take_over(self, event: Event, result: Any) -> None:
        """A new array of NumPy's is the script's alone."""
        given = list(_arrays_in(event.values))
        for leaf in leaves(result, "shown"):
            if isinstance(leaf, np.ndarray):
                is_made = event.is_call or all(type(each) is np.ndarray for each in event.values[:1])
                if is_made and event.place.action != "attribute" and not any(leaf is each for each in given):
                    self._mirrors.adopt(leaf)
            elif not is_number(leaf):  # Such as an iterator, which will read them later.
                for array in given:
                    self._mirrors.lend(array)

    def _is_free(self) -> bool:
        """Whether nothing but the script's own code can look at an array before its next site."""
        return not self._open_calls and threading.current_thread() is threading.main_thread()

    def _end_call(self, event: Event) -> None:
        if event in self._open_calls:
            self._open_calls.remove(event)

    @contextlib.contextmanager
    def _keeping_faults(self) -> Iterator[None]:
        """The runtime's own faults count even if the script swallows them."""
        try:
            yield
        except Fault as fault:
            self.ledger.add(fault.report)
            raise

    def _trace_on_device(self, value: Any, copy: Array) -> None:
        """The runtime knows where each bad element of its copy was born, and is asked if one does harm."""
        if not _core.checks_nans() or not is_inexact(value) or not _sites.contents(value):
            return
        kept = _core.copy(copy).reshape(-1)
        if not any(fault.op for fault in inspect(array=kept).faults):
            return

        def explain(positions: HostArray) -> list[Finding]:
            return [fault for fault in inspect(array=kept[positions]).faults if fault.op]

        birth = Birth(Place.nowhere(), None, np.shape(value), value.dtype, explain=explain)
        numbers = birth.numbers(np.arange(math.prod(birth.shape)).reshape(birth.shape))
        self.records.keep(value, Origins(np.where(np.isfinite(value), 0, numbers), {birth.key: Trail(birth)}))
