"""One operation of a script, as a site describes it, with what is known of its operands."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _sites
from . import callees
from .births import CERTAIN, LEAST, Birth, HostArray, Origins, Trail, key_of
from .callees import Action, Callee
from .places import Place, Span
from .records import HAS_NAN, Records, is_number
from .values import Table, as_numbers, is_inexact, is_numeric, leaves, plain

#: What is known of an element that has no birth's number. Each outranks those before it.
FINITE, WRITTEN_INF, GAP = range(3)


@dataclass
class Operand:
    """An array or a number."""

    values: HostArray
    origins: Origins | None
    arrival: Birth | None
    span: Span | None
    #: It is `np.nan` itself, or a list whose NaNs are.
    is_written: bool = False
    #: It has been written over, so only its origins still hold.
    is_lost: bool = False

    @property
    def has_gaps(self) -> bool:
        return bool((self.status(math.nan) == GAP).any())

    def status(self, sought: float, selects: bool = False) -> HostArray:
        """For each element: whether it could make the NaN or the Inf that is `sought`, and whose it is."""
        values = self.values
        numbers = 0 if self.origins is None else self.origins.numbers
        if self.is_lost or values.dtype.kind not in "fc":
            return np.broadcast_to(np.int64(0) if values.dtype.kind == "b" else numbers, values.shape)
        if sought != sought:
            counts = np.isnan(values) if selects else ~np.isfinite(values)
            return np.where(counts, np.maximum(numbers, WRITTEN_INF + np.isnan(values)), FINITE)
        counts = values == sought if selects else np.isinf(values)
        return np.where(counts, np.maximum(numbers, WRITTEN_INF), FINITE)


class Event:
    def __init__(
        self,
        records: Records,
        site: _sites.Site,
        function: Any,
        given: tuple[Any, ...],
        names: tuple[str, ...] | None,
    ) -> None:
        self.records, self.site, self.function = records, site, function
        self.place: Place = site.place
        count = len(given) - len(names or ())
        self.arguments, self.keywords = given[:count], dict(zip(names or (), given[count:], strict=True))
        self.receiver: Any = None
        self.is_call = function is not None and not isinstance(function, str)
        if self.is_call:
            self.callee, self.receiver = callees.described(function), callees.receiver_of(function)
        elif function is not None:
            self.callee = callees.LOAD if function == "getitem" else callees.STORE
        elif self.place.action == "attribute":
            self.callee = Callee(given[1], given[1], "numpy", Action.CONVERTS)
        else:
            self.callee = callees.operator(self.place.action)
        self.action = self.callee.action
        #: Whether the monitor heard of it beforehand.
        self.was_heard = False
        #: For `where`: the elements that a NaN has chosen.
        self.decided: Origins | None = None
        self._operands: dict[int, tuple[Any, Operand | None]] = {}
        self._tables: dict[int, Table | None] = {}

    @functools.cached_property
    def inputs(self) -> list[tuple[Any, Span | None]]:
        """The receiver and the arguments, with where the script spells them."""
        spans = self.place.operands if self.function != "setitem" else (*self.place.operands[:1], None)
        given = [(each, spans[at] if at < len(spans) else None) for at, each in enumerate(self.arguments)]
        if self.receiver is not None and not isinstance(self.receiver, np.ufunc):
            given.insert(0, (self.receiver, self.place.receiver))
        return given + [(each, None) for name, each in self.keywords.items() if name != "out"]

    @property
    def values(self) -> list[Any]:
        return [value for value, _ in self.inputs]

    def axis(self, default: int | None = None) -> Any:
        """Of a function that takes it after the array, as `sum` and `argmax` do."""
        given = self.values[1 : len(self.inputs) - len(self.keywords)]
        return self.keywords.get("axis", given[0] if given else default)

    def table(self, value: Any) -> Table | None:
        """As it was when this was first asked."""
        if id(value) not in self._tables:
            self._tables[id(value)] = Table.of(value)
        return self._tables[id(value)]

    def operand(self, value: Any, span: Span | None = None) -> Operand | None:
        """As it was when this was first asked. None if NumPy would not take it for an array of numbers."""
        if id(value) not in self._operands:
            self._operands[id(value)] = value, self._operand(value, span)
        return self._operands[id(value)][1]

    def _operand(self, value: Any, span: Span | None) -> Operand | None:
        value = as_numbers(value)
        if is_numeric(value) or is_number(value) or isinstance(value, int):
            record = self.records.of(value)
            origins, arrival = (self.records.origins(value), record.arrival) if record else (None, None)
            made = Operand(plain(value), origins, arrival, span)
            made.is_written = _is_written(value)
            return made
        table = self.table(value)
        if table is None and not isinstance(value, list | tuple):
            return None
        if table is None and not _sites.level(value):
            try:
                values = np.array(value)
            except (ValueError, TypeError, RuntimeError):
                return None
            if not is_numeric(values):
                return None
            nans = (each for each in leaves(value) if is_inexact(each) and _sites.contents(each) & HAS_NAN)
            is_written = _sites.contents(values) & HAS_NAN and all(map(_is_written, nans))
            return Operand(values, None, None, span, bool(is_written))
        rows = [self.operand(each) for each in (value if table is None else table.columns)]
        if table is not None:  # A column of text has no NaN that matters.
            rows = [each or Operand(np.zeros(len(table.index)), None, None, None) for each in rows]
        whole = _stacked(rows, 0 if table is None else 1, span)
        return rows[0] if table is not None and table.is_series else whole

    def all_operands(self, opens: str = "results") -> list[Operand]:
        """Of every array and float in the inputs, however deep."""
        found: list[Operand | None] = []
        for value, span in self.inputs:
            whole = self.operand(value, span) if _is_data_list(value) else None
            if whole is not None:
                found.append(whole)
                continue
            table = self.table(value)
            for leaf in leaves(value if table is None else table.columns, opens):
                if is_inexact(leaf) or is_numeric(leaf):
                    found.append(self.operand(leaf, span))
                elif (record := self.records.of(leaf)) is not None and opens != "shown":
                    # An object that a library made from born values may give either kind back.
                    origins = self.records.origins(leaf)
                    kinds = (np.nan, np.inf) if origins else (np.nan,)
                    found += [Operand(np.array(each), origins, record.arrival, span) for each in kinds]
        return [each for each in found if each is not None]


def _is_data_list(value: Any) -> bool:
    """Whether a library will take it for an array. A few numbers with no NaN may as well be settings."""
    if not isinstance(value, list | tuple) or not value:
        return False
    if not (is_number(value[0]) or isinstance(value[0], int | list | tuple)):
        return False
    return (len(value) > 8 and is_number(value[0])) or bool(_sites.contents(value) & HAS_NAN)


def _is_written(value: Any) -> bool:
    return value is np.nan or value is math.nan


def _stacked(rows: list[Operand | None], axis: int, span: Span | None) -> Operand | None:
    known = [row for row in rows if row is not None]
    if not known or len(known) < len(rows) or len({row.values.shape for row in known}) > 1:
        return None
    origins, trails = None, trails_of(known)
    if trails:
        numbers = [
            row.origins.numbers if row.origins else np.zeros(row.values.shape, np.int64) for row in known
        ]
        origins = Origins(np.stack(numbers, axis), trails)
    arrival = next((row.arrival for row in known if row.arrival), None)
    return Operand(np.stack([row.values for row in known], axis), origins, arrival, span)


def trails_of(operands: list[Operand]) -> dict[int, Trail]:
    """Where two have a birth in common, the first one's trail."""
    known = [each.origins for each in operands if each.origins is not None]
    trails: dict[int, Trail] = {}
    for origins in reversed(known):
        trails |= origins.trails
    return trails


def nans_of(operand: Operand) -> Origins | None:
    if operand.origins is None or operand.values.dtype.kind not in "fc":
        return None
    origins = operand.origins.only(np.isnan(operand.values))
    return origins if key_of(origins.numbers.max(initial=0)) else None


def is_doubted(status: HostArray) -> HostArray:
    return (status >= LEAST) & (status < CERTAIN)


def may_be_gaps(status: HostArray) -> HostArray:
    return np.asarray((status == GAP) | is_doubted(status))


def has_numbers(numbers: HostArray) -> bool:
    return bool(numbers.max(initial=0) >= LEAST)
