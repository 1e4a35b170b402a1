"""Gives each NaN and Inf of a result its origin: an operand's, or a new birth."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _core, _sites
from ..._core import StackFrame
from ..._runtime.evaluation import open_scopes
from ..._runtime.installed import is_users
from ..._runtime.options import debug
from ..._torch.start import has_given_bad_values, tested_causes
from .births import LEAST, UNWRITTEN, Birth, HostArray, Link, Origins, Trail, bad_part, key_of, new_key
from .callees import Action
from .events import FINITE, GAP, WRITTEN_INF, Event, Operand, trails_of
from .ledger import Ledger
from .places import Place
from .records import Records
from .strays import Strays
from .values import is_inexact, is_shared, plain, words

#: Given an operand's place among them and a number for each of its elements, the greatest that reaches each
#: element of the result, in a shape that broadcasts to it.
Carry = Callable[[int, HostArray], Any]

#: A new NaN or Inf, and a NaN that may be new or may be missing data.
BORN, DOUBTED = GAP + 1, GAP + 2
#: The arrival of NaNs that never count: those that the script allowed, and those that PyTorch's watch judges.
INTENDED = Birth(Place.nowhere(), None, (), np.dtype(float))

TOTALLING = words("add sum fsum mean fmean average")
SELECTING = words("maximum minimum fmax fmin clip max min amax amin nanmax nanmin")


def each_to_itself(_: int, numbers: HostArray) -> HostArray:
    return numbers


def all_to_all(_: int, numbers: HostArray) -> Any:
    return numbers.max(initial=0)


def status_of(event: Event, result: HostArray, operands: list[Operand], carry: Carry) -> HostArray:
    """For each element: a birth's number, GAP, BORN, or 0 if it needs no origin."""
    selects = event.callee.word in SELECTING and result.dtype.kind == "f"
    found = _sites.contents(result)
    status = np.zeros(result.shape, np.int64)
    for sought in ((math.nan,) if found & 1 else ()) + (
        (math.inf, -math.inf)[: 1 + selects] if found & 2 else ()
    ):
        reaching: Any = FINITE
        for at, operand in enumerate(operands):
            if operand.origins is not None or (not operand.is_lost and _sites.contents(operand.values)):
                reaching = np.maximum(reaching, carry(at, operand.status(sought, selects)))
        if math.isnan(sought):
            np.copyto(status, np.where(reaching < GAP, BORN, reaching), where=np.isnan(result))
        else:
            here = result == sought if selects else np.isinf(result) & ~np.isnan(result)
            reaching = np.where(reaching == FINITE, BORN, np.where(reaching == WRITTEN_INF, FINITE, reaching))
            np.copyto(status, reaching, where=here)
    return status


def unexcused(event: Event, values: HostArray, arrival: Birth) -> Birth:
    """A test of a tensor's NaN does not excuse a total that has taken it in, nor a choice that it decides."""
    if arrival is INTENDED and has_given_bad_values():
        return Birth(event.place, None, values.shape, values.dtype, explain=tested_causes)
    return arrival


def _users_stack() -> tuple[StackFrame, ...]:
    calls = ((frame.f_code, line) for frame, line in traceback.walk_stack(None))
    return tuple(
        StackFrame(file=code.co_filename, line=line, function=code.co_qualname)
        for code, line in calls
        if is_users(code.co_filename)
    )


class Flow:
    def __init__(self, records: Records, ledger: Ledger) -> None:
        self.records, self.ledger, self.strays = records, ledger, Strays(records)
        #: Those of the latest `groupby` that have origins.
        self.group_keys: list[Operand] = []

    @staticmethod
    def is_strict(operand: Operand) -> bool:
        """Whether it has origins for finite elements too, as a mask and unwritten memory have."""
        origins = operand.origins
        return origins is not None and bool(
            operand.values.dtype == bool or origins.numbers.max() >= UNWRITTEN
        )

    def birth(
        self, event: Event, result: HostArray, where: Any, source: str | None = None, is_stray: bool = False
    ) -> Birth:
        positions = np.flatnonzero(where)[: 1 if source else None]
        op = None if source else event.callee.name
        values = result.flat[positions]
        if not source:
            self.strays.expect(_sites.contents(values))
        elif not is_stray:
            self.strays.allow(result[where])
        return Birth(
            event.place,
            op,
            result.shape,
            result.dtype,
            positions,
            values,
            [],
            source,
            open_scopes.get(),
            is_stray=is_stray,
        )

    def arrival(self, event: Event, result: HostArray, gaps: Any, operands: list[Operand]) -> Birth:
        """Where the NaNs came in that have no birth."""
        holders = [each for each in operands if each.values.dtype.kind in "fc" and not each.is_lost]
        holders = [each for each in holders if each.has_gaps]
        known = [each.arrival for each in holders if each.arrival is not None]
        if known:
            return next((each for each in known if each is not INTENDED), INTENDED)
        if (
            _core.allows_nonfinite()
            or not _core.checks_nans()
            or (holders and self._may_be_a_tensors(holders[0]))
        ):
            return INTENDED
        name = event.place.spelling(holders[0].span) if holders else ""
        is_stray = bool(holders) or event.callee.word in ("fromiter", "frombuffer")
        source = f"`{name}`" if name else "a number that the script wrote" if holders else event.callee.name
        if name and holders[0].values.ndim:
            result, gaps = holders[0].values, np.isnan(holders[0].values)
        birth = self.birth(event, result, gaps, source, is_stray)
        birth.is_written = bool(holders) and all(each.is_written for each in holders)
        return birth

    @staticmethod
    def _may_be_a_tensors(operand: Operand) -> bool:
        """What `item` and `numpy` give has no record here. PyTorch's watch has judged it."""
        return has_given_bad_values() and not operand.is_written

    def settle(
        self,
        event: Event,
        value: Any,
        status: HostArray,
        operands: list[Operand],
        spreads: bool = False,
        trails: dict[int, Trail] | None = None,
    ) -> None:
        """Records the origins of an array or a number. With `spreads`, a gap in the data has spoiled it."""
        origins, arrival = self.origins(event, plain(value), status, operands, spreads, trails)
        self.keep(value, origins, arrival)

    def keep(self, value: Any, origins: Origins | None, arrival: Birth | None) -> None:
        if is_shared(value):
            return
        self.records.keep(value, origins)
        if arrival is INTENDED and is_inexact(value):
            self.strays.allow(value)
        if arrival is not None:
            self.records.make(value).arrival = arrival

    def origins(
        self,
        event: Event,
        result: HostArray,
        status: HostArray,
        operands: list[Operand],
        spreads: bool = False,
        trails: dict[int, Trail] | None = None,
    ) -> tuple[Origins | None, Birth | None]:
        trails = trails_of(operands) | (trails or {})
        arrival = None
        if spreads:
            status, trails = Origins(status, trails).as_gaps()
        if (gaps := (status == GAP) | (status == DOUBTED)).any():
            arrival = self.arrival(event, result, gaps, operands)
            is_summary = event.action is Action.REDUCES and "nan" not in event.callee.word
            if spreads and (is_summary or event.callee.word in TOTALLING):
                arrival = unexcused(event, result, arrival)
            if spreads and arrival is not INTENDED:
                status = np.where(gaps, arrival.numbers(arrival.positions[0]), status)
                trails.setdefault(arrival.key, Trail(arrival))
                arrival = None
        self._extend(event, result, status, trails)
        if arrival is not None and arrival is not INTENDED and (doubted := status == DOUBTED).any():
            doubt = Birth(event.place, event.callee.name, result.shape, result.dtype, gap=arrival)
            doubt.key = new_key(is_doubted=True)
            status, trails[doubt.key] = np.where(doubted, doubt.numbers(0), status), Trail(doubt)
        if (born := status == BORN).any():
            if _core.allows_nonfinite() or not _core.checks_nans():
                arrival = INTENDED
            else:
                status = self._give_birth(event, result, status, born, operands, trails)
        if status.max(initial=0) < LEAST:
            return None, arrival
        origins = Origins(np.where(status < LEAST, 0, status), trails)
        return (origins if len(trails) == 1 else origins.pruned()), arrival

    def _extend(self, event: Event, result: HostArray, status: HostArray, trails: dict[int, Trail]) -> None:
        """Only the element that would be blamed first gets a link."""
        position = int(status.argmax()) if status.size else 0
        number = int(status.flat[position]) if status.size else 0
        if LEAST <= number < UNWRITTEN and event.action not in (Action.MOVES, Action.CONVERTS):
            value = bad_part(result.flat[position])
            link = Link(event.callee.name, event.place, number, position, result.shape, value)
            trails[key_of(number)] = trails[key_of(number)].then(link)

    def _give_birth(
        self,
        event: Event,
        result: HostArray,
        status: HostArray,
        born: HostArray,
        operands: list[Operand],
        trails: dict[int, Trail],
    ) -> HostArray:
        birth = self.birth(event, result, born)
        if event.action in (Action.ELEMENTWISE, Action.CONVERTS, Action.MOVES_IN_PLACE):
            birth.operands = [
                (
                    each.span,
                    np.broadcast_to(each.values, result.shape).flat[birth.positions],
                )
                for each in operands
                if not each.is_lost
            ]
        if debug.get("source-tracebacks"):
            birth.stack = _users_stack()
        event.site.is_careful = True
        status = status.copy()
        status.flat[birth.positions] = birth.numbers(birth.positions)
        trails[birth.key] = Trail(birth)
        self.ledger.note(birth)
        if debug.get("nan-check") == "strict":
            harmed = Origins(status, trails).only(born)
            self.ledger.stop([harmed], "nan-check=strict makes every birth a fault")
        return status
