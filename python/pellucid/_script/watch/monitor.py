"""Hears from the sites in a script, and hands each event to the part that understands it.

A site calls only when a value has a record or is newly bad, so none of this runs for healthy work.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable
from types import FrameType
from typing import Any, Concatenate, ParamSpec

import numpy as np

from ... import _core, _sites
from ..._core import Report
from ..._errors import Fault
from ..._runtime.evaluation import open_scopes
from ..._runtime.options import debug
from . import (
    arithmetic,
    callbacks,
    callees,
    expressions,
    grids,
    harm,
    iteration,
    labels,
    libraries,
    masks,
    matching,
    moves,
    ordering,
    overflows,
    rankings,
    tables,
    values,
)
from .births import Birth, Origins, Trail, new_key
from .callees import Action, Role
from .events import Event, nans_of
from .flow import INTENDED, Flow
from .giving_up import GivingUp
from .ledger import Ledger
from .places import Place
from .records import EVERYWHERE, UNRECORDED, WHERE_BAD, Records
from .shortcuts import Shortcuts
from .values import Table

Parameters = ParamSpec("Parameters")


def _is_on() -> bool:
    return bool(_core.checks_nans() or debug.get("uninitialized-read-check"))


def _guarded(
    method: Callable[Concatenate[Monitor, Place, Parameters], Any],
) -> Callable[Concatenate[Monitor, Place, Parameters], Any]:
    """A mistake here must not change the script, nor leave it called clean. It gives None after one."""

    @functools.wraps(method)
    def guarded(
        self: Monitor, place: Place, /, *arguments: Parameters.args, **keywords: Parameters.kwargs
    ) -> Any:
        try:
            with np.errstate(all="ignore"):
                return method(self, place, *arguments, **keywords)
        except Fault as fault:
            raise fault.with_traceback(None) from None
        except Exception as error:
            self.ledger.unchecked(f"a NaN or an Inf could not be followed at {place}: {error!r}")
            return None

    return guarded


class Monitor:
    has_parts, parts = staticmethod(values.has_parts), staticmethod(values.parts)

    def __init__(self, device: str, reduce: Callable[[_sites.Site], Any]) -> None:
        #: How a site is pickled, with the code that holds it.
        self.reduce = reduce
        self.records, self.ledger = Records(), Ledger(device)
        self.flow = Flow(self.records, self.ledger)
        self._callbacks, self._giving_up = callbacks.Callbacks(self.records), GivingUp()
        self._shortcuts = Shortcuts(self.records, self._giving_up)
        self._handed_over: dict[Place, list[Origins]] = {}
        self.event = functools.partial(Event, self.records)
        if debug.get("uninitialized-read-check"):
            _sites.set_level(id(self), WHERE_BAD)  # With any record, it hears of each `empty`.

    @staticmethod
    def role_of(function: Any) -> Role:
        return callees.role_of(function)

    @staticmethod
    def role_of_items(kind: type) -> Role:
        return Role(callees.kind_of_items(kind))

    def shortcut(self, site: _sites.Site, *event: Any) -> bool:
        """Whether it has dealt with an event of which it did not hear beforehand."""
        try:
            return self._shortcuts.take(site, *event)
        except Exception as error:
            self.ledger.unchecked(f"a NaN or an Inf could not be followed at {site.place}: {error!r}")
            return True

    def suspect(self, value: Any) -> None:
        with np.errstate(all="ignore"):
            self._callbacks.adopt(value)

    def stray(self, site: _sites.Site, value: Any, sought: int) -> None:
        if _core.checks_nans():
            self.flow.strays.found(site.place, value, sought)

    def ranked(self, site: _sites.Site, rank: Any) -> None:
        """A sort's `key` gave this."""
        self._ranked(site.place, rank)

    def ordered(self, event: Event, ranks: list[Any] | None, result: Any) -> None:
        """A NaN took part in one of Python's sorts, or won its `max`. `ranks` are what the `key` gave."""
        if _core.checks_nans():
            self._ordered(event.place, event, ranks, result)

    def explains(self, value: Any) -> bool:
        """Whether its NaNs and Infs all came from NumPy's work or with data."""

        def is_own(leaf: Any) -> bool:
            record = self.records.of(leaf)
            if record is None or record.arrival is None:
                return self.records.origins(leaf) is not None
            arrival = record.arrival
            is_written = arrival.is_written and arrival.shape == np.shape(record.holder())
            return arrival is not INTENDED and (record.is_early or is_written)

        return all(is_own(leaf) for leaf in values.leaves(value) if _sites.contents(leaf))

    def inspect(self, arrays: dict[str, Any]) -> Report:
        """What printing these would raise."""
        own = Ledger(self.ledger.device)
        with np.errstate(all="ignore"):
            faults = [
                fault
                for name, value in arrays.items()
                for fault in own.faults_for(
                    filter(None, map(self.records.origins, values.leaves(value, "shown"))), f'"{name}"'
                )
            ]
        return Report(device=own.device, faults=faults, reason=own.report().reason)

    def pass_gaps_on(self, source: Any, result: Any) -> None:
        if (record := self.records.of(source)) is not None:
            self.records.make(result).arrival = record.arrival

    def before(self, event: Event) -> Any:
        """Gives the result, if that is not to be computed as the script wrote it."""
        event.was_heard = True
        if _is_on():
            self._before(event.place, event)

    def after(self, event: Event, result: Any, began: int, frame: FrameType) -> Any:
        if not _is_on():
            return result
        runs = self._callbacks.take(began, frame) if event.is_call else []
        same = self._after(event.place, event, result, runs)
        return result if same is None else same

    def failed(self, event: Event, error: BaseException, began: int, frame: FrameType) -> None:
        runs = self._callbacks.take(began, frame) if event.is_call else None
        if runs is not None and not isinstance(error, Fault):
            self._failed(event.place, event, error, runs)

    def notice(self, site: _sites.Site, value: Any, frame: FrameType) -> Any:
        if site.place.action == "return":
            self._returned(site.place, site, value, frame.f_back)
            return value
        same = self._notice(site.place, value)
        return value if same is None else same

    def holds_records(self, *operands: Any) -> bool:
        """Whether fused work on these must be left to the sites."""
        for operand in operands:
            if _sites.level(operand) and isinstance(operand, np.ndarray):
                with np.errstate(all="ignore"):
                    self.records.review(operand)
        return any(self.records.of(operand) is not None for operand in operands)

    def blame_handed_over(self, harms: dict[tuple[str | None, int | None], str]) -> None:
        """`harms` is what came of the data that some lines gave to PyTorch."""
        for place, origins in self._handed_over.items():
            if harm := harms.get((place.file, place.line)):
                self.ledger.blame(origins, f"handed to PyTorch, and {harm}")

    def end(self, ending: BaseException | None, data_harmed_training: bool = False) -> Report:
        with np.errstate(all="ignore"):
            if ending is not None:
                self._giving_up.judge(ending, self.ledger, self._causes_in)
            if data_harmed_training:
                self.ledger.blame(itertools.chain(*self._handed_over.values()), "handed to PyTorch")
            for record in self.records:
                mask = record.holder()
                if isinstance(mask, np.ndarray) and mask.dtype == bool and not record.was_used:
                    record.was_used = True
                    with contextlib.suppress(Fault):
                        harm.compared(
                            self.flow, list(filter(None, [self.records.origins(mask)])), Place.nowhere()
                        )
        if reason := self.flow.strays.take_reason(self.ledger.report().notes):
            self.ledger.unchecked(reason)
        return self.ledger.report()

    def resume(self) -> None:
        """After `end`, for a notebook's next cell."""
        self._giving_up.forget()
        self._handed_over.clear()

    def close(self) -> None:
        _sites.set_suspect(False)
        _sites.set_overflowed(False)
        _sites.seek_strays(0)
        _sites.open_all_objects(False)
        self.records.clear()
        _sites.set_level(id(self), UNRECORDED)

    def _causes_in(self, asked: tuple[Any, ...]) -> list[Origins]:
        event = self.event(_sites.Site(Place.nowhere(), ""), print, asked, None)
        return [
            each
            for operand in event.all_operands("shown")
            for each in (operand.origins, harm.gaps_of(operand))
            if each
        ]

    def _origins_in(self, event: Event) -> list[Origins]:
        return [each.origins for each in event.all_operands("shown") if each.origins is not None]

    @_guarded
    def _before(self, place: Place, event: Event) -> None:
        action, flow = event.action, self.flow
        for value in event.values:
            event.table(value)
        if _sites.level(event.values) == EVERYWHERE or "out" in event.keywords:
            harm.use_strict(flow, event)
            rankings.check_pick(flow, event)
        if event.callee.word == "divide" and event.receiver is None:
            overflows.check_division(flow, event)
        elif event.callee.word in callees.PICKING and event.callee.package == "numpy":
            overflows.check_ranking(flow, event)
        if harm.prints(event):
            harm.read(flow, event.values, "printed", place)
        elif action is Action.SAVES and not _is_copying(event):
            harm.read(
                flow, harm.saved_by(event), "saved", place, "all" if "dump" in event.callee.word else "shown"
            )
        elif action is Action.DECIDES or harm.groups_equals(event):
            harm.decide(flow, event, event.values)
        elif action is Action.ASKS or (action is Action.COMPARES and arithmetic.is_question(event)):
            self._giving_up.asked(place, tuple(event.values))
        elif action is Action.COMPARES and not event.is_call:
            is_equality = event.callee.word in ("equal", "not_equal")
            if not any(map(masks.is_comparable, event.values)):
                harm.decided_by(
                    flow,
                    ordering.compared_by(event.values[0], event.values[1], is_equality),
                    event.callee.name,
                    place,
                )
        elif event.callee.package == "pandas" and event.callee.word in callees.EVALUATING:
            expressions.decide(flow, event)
        elif event.is_call and action in (Action.ITERATES, Action.OTHER):
            harm.decide_inside(flow, event)
        elif action is Action.HANDS_OVER:
            if handed := [each.oldest() for each in self._origins_in(event)]:
                self._handed_over[place] = handed
        elif event.callee.name == "where" and event.values:
            harm.choose(flow, event)
        elif action is Action.ELEMENTWISE:
            arithmetic.keep_from_overwriting(event)
        elif action is Action.MOVES_IN_PLACE:
            for value in event.values[1:]:
                event.operand(value)
        if action in (Action.OTHER, Action.DECIDES) and event.callee.package != "builtins":
            libraries.keep_from_overwriting(event)
            tables.keep_from_overwriting(event)
            self._suspect_in_callbacks(event)

    def _suspect_in_callbacks(self, event: Event) -> None:
        """Unless gaps go in too, each NaN that the library hands to the script's function is a born one."""
        operands = event.all_operands()
        born = [each.oldest() for each in map(nans_of, operands) if each is not None]
        if born and not any(each.has_gaps for each in operands):
            self._callbacks.suspect(max(born, key=lambda each: int(each.numbers)), _sites.ticks())

    @_guarded
    def _after(self, place: Place, event: Event, result: Any, runs: list[callbacks.Run]) -> Any:
        action, flow = event.action, self.flow
        if action is Action.ALLOCATES:
            return self._allocated(event, result)
        if action is Action.ASKS and not event.was_heard:
            self._giving_up.asked(place, tuple(event.values))
        if action is Action.SAVES and _is_copying(event):
            if luggage := moves.luggage_of(self.records, event.values[0]):
                self.records.hear_of_each_use(result).luggage = luggage
        elif event.callee.word == "loads" and (record := self.records.of(event.values[0])) and record.luggage:
            return moves.unpack_luggage(flow, record.luggage, result)
        elif action is Action.SAVES:  # It was given a generator.
            self.ledger.stop([run.origins for run in runs], f"saved at {place}")
        if action in (Action.ASKS, Action.PRINTS, Action.SAVES, Action.NOTHING, Action.HANDS_OVER):
            return None
        if (
            action is Action.COMPARES
            or event.callee.word in arithmetic.LOGICAL
            or masks.is_truth(event, result)
        ):
            return masks.settle(flow, event, result)
        if (run := callbacks.defeating(event, result, runs)) is not None:
            where = f"{event.callee.name} at {place}"
            self.ledger.stop(
                [run.origins],
                f"decides {where}"
                if action is Action.DECIDES
                else f"returned to {where}, which never recovered",
            )
        returned = callbacks.first_returned(event, runs)
        moves.open_objects(event, event.values[0] if event.function == "setitem" else result)
        if event.function == "setitem":
            return self._stored(event)
        if action is Action.CONVERTS and event.values:
            harm.cast(flow, event, event.values[0], result)
        elif action is Action.OTHER and event.callee.package != "numpy":
            harm.cast_inside(flow, event, result)
        changed = event.receiver if result is None and event.keywords.get("inplace") else result
        if (table := Table.of(changed)) is not None:
            if action is Action.ELEMENTWISE:
                tables.arithmetic(flow, event, table)
            else:
                tables.method(flow, event, table, returned)
                rankings.note_sort(flow, event, changed)
            labels.follow(flow, event, changed, table.index)
        elif made := values.grids_of(result):
            grids.follow(flow, event, made, returned)
        elif not self._is_understood(event, result):
            result = libraries.call(
                flow, event, result, returned, event.was_heard and action is not Action.ELEMENTWISE
            )
            iteration.note_rows(flow, event, result)
        if event.callee.name == "argsort":
            rankings.note_argsort(flow, event, result)
        if event.callee.name == "sorted":  # What an iterator gave it is seen only now.
            harm.decide(flow, event, [result])
        if (
            event.callee.package == "bisect"
            and result is not None
            and isinstance(event.values[0], list | tuple)
        ):
            harm.decide(flow, event, [event.values[0][max(result - 1, 0) : result + 1]])
        if event.decided is not None:
            harm.keep_decided(flow, event.decided, result)
        for value in (*event.values, event.keywords.get("out")) if event.is_call else ():
            if isinstance(value, np.ndarray):
                self.records.review(value)
        if (out := event.keywords.get("out")) is not None and action is not Action.ELEMENTWISE:
            self._forget_unwritten(out)
        return result

    def _is_understood(self, event: Event, result: Any) -> bool:
        flow = self.flow
        match event.action:
            case Action.ELEMENTWISE:
                return isinstance(result, list | str) or arithmetic.elementwise(flow, event, result)
            case Action.REDUCES:
                return arithmetic.reduction(flow, event, result)
            case Action.MULTIPLIES:
                return arithmetic.product(flow, event, result)
            case Action.CONVERTS:
                return moves.convert(flow, event, result)
            case Action.MOVES:
                return (moves.rearrange if event.is_call else moves.load)(flow, event, result)
            case Action.MOVES_IN_PLACE:
                moves.rearrange_in_place(flow, event)
                return True
        return False

    def _forget_unwritten(self, out: Any) -> None:
        if isinstance(out, np.ndarray) and _sites.level(out) == EVERYWHERE and not _sites.contents(out):
            self.records.keep(out, None)

    def _stored(self, event: Event) -> None:
        container, _, value = event.arguments
        if _sites.holds_objects(container) and isinstance(value, np.ndarray):
            tables.follow_objects(self.flow, event, container)
        elif moves.store(self.flow, event):
            if _sites.level(value):
                harm.cast(self.flow, event, value, container)
            if isinstance(container, np.ndarray) and _sites.owner(container).base is not None:
                # Another array may be over the same buffer.
                self.flow.strays.lend(_sites.contents(value) if self.records.origins(container) else 0)
            if isinstance(container, np.memmap):
                harm.read(self.flow, value, "written to a file", event.place)
        elif (table := Table.of(container)) is not None:
            tables.store(self.flow, event, table)
        elif values.package_of(type(container)) in callees.FILES:
            harm.read(self.flow, value, "saved", event.place)
        elif values.is_xarray(type(container)):
            grids.store(self.flow, event)
        elif not values.is_pandas(type(container)):
            libraries.mark(self.flow, container, list(event.all_operands()))

    def _allocated(self, event: Event, result: Any) -> None:
        is_new = isinstance(result, np.ndarray) and result.base is None and values.is_numeric(result)
        if is_new and result.size and debug.get("uninitialized-read-check"):
            birth = Birth(
                event.place, event.callee.name, result.shape, result.dtype, scopes=open_scopes.get()
            )
            birth.key = new_key(is_unwritten=True)
            numbers = birth.numbers(np.arange(result.size).reshape(result.shape))
            self.records.keep(result, Origins(numbers, {birth.key: Trail(birth)}))

    @_guarded
    def _failed(self, place: Place, event: Event, error: BaseException, runs: list[callbacks.Run]) -> None:
        operands = event.all_operands()
        given = [each for operand in operands for each in (operand.origins, harm.gaps_of(operand)) if each]
        self._giving_up.failed(error, f"{event.callee.name} at {place}", given, callbacks.recent(runs))

    @_guarded
    def _returned(self, _: Place, site: _sites.Site, value: Any, caller: Any) -> None:
        self._callbacks.returned(site, value, caller)

    @_guarded
    def _ranked(self, place: Place, rank: Any) -> None:
        harm.decided_by(self.flow, ordering.sorted_by([rank]), "an order", place)

    @_guarded
    def _ordered(self, _: Place, event: Event, ranks: list[Any] | None, result: Any) -> None:
        rankings.check_order(self.flow, event, ranks, result)

    @_guarded
    def _notice(self, place: Place, value: Any) -> Any:
        if place.action == "format":
            return harm.read(self.flow, value, "printed", place)
        if place.action == "compare":
            return harm.decided_by(self.flow, ordering.sorted_by([value]), "a comparison", place)
        if place.action == "lend":
            is_born = isinstance(value, np.ndarray) and self.records.origins(value) is not None
            return self.flow.strays.lend(_sites.contents(value) if is_born else 0)
        if place.action == "match":
            return harm.decided_by(
                self.flow, list(matching.compared_by(value, place.cases)), "a match", place
            )
        if place.action == "among":
            harm.search(self.flow, value, place)
        if place.action == "test":
            harm.decided_by(self.flow, [value], "a test", place)
        if isinstance(value, np.ndarray) and value.dtype == bool and (mask := self.records.origins(value)):
            harm.compared(self.flow, [mask], place)
        if place.action in ("search", "among", "complain", "test"):
            return None
        return (iteration.unpacked if place.action == "unpack" else iteration.looped)(
            self.flow, value, place.unpacking
        )


def _is_copying(event: Event) -> bool:
    """As in `pickle.loads(pickle.dumps(x))`."""
    return event.place.action == "copy" and event.callee.package in ("pickle", "cloudpickle", "dill")
