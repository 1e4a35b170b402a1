"""What makes a NaN or an Inf a fault: it is printed or saved, or it decides something."""

import dataclasses
import logging
import re
from collections import deque
from collections.abc import ItemsView, ValuesView
from numbers import Number
from typing import Any

import numpy as np

from ... import _sites
from .arithmetic import LOGICAL, operand_inputs, undecided
from .births import UNWRITTEN, Origins, Trail
from .callees import LENDING, ON_OBJECTS, SEARCHING, Action, described, is_misled_by_gaps, is_users_callable
from .events import Event, Operand, is_doubted, nans_of
from .flow import INTENDED, Flow, unexcused
from .moves import chooser_of
from .ordering import sorted_by
from .places import Place
from .records import EVERYWHERE, is_number
from .values import Table, as_numbers, has_parts, is_inexact, is_numeric, is_pandas, leaves, words

_SPELLED = re.compile(r"\b(nan|inf)", re.IGNORECASE)
#: They leave a mask a mask.
_KEEPING = words("copy values to_numpy asarray array T reshape ravel flatten getitem setitem flat")
_READING_BACK = frozenset({"tolist", "item", "float", "complex", "list", "tuple"})
#: A search takes far less time than a look at its whole list would.
_GLANCE = 64
_APPLYING = ("map", "starmap", "reduce", "apply_along_axis")


def read(flow: Flow, values: Any, harm: str, place: Place, opens: str = "shown") -> None:
    """Raises if what is printed or saved holds a value that was born, or that a gap has spoiled."""
    found = []
    for leaf in leaves(values, opens):
        is_object = not isinstance(leaf, np.ndarray) and not is_number(leaf)
        if (origins := flow.records.origins(leaf)) is None:
            record = flow.records.of(leaf)
            if (
                record
                and record.arrival
                and record.arrival.source
                and not is_object
                and _is_loaded(leaf, record.arrival.source)
            ):
                flow.ledger.note(record.arrival)
            if record and record.arrival and record.arrival.is_stray and not is_object:
                flow.strays.found(place, leaf)
        elif not is_object or (opens == "shown" and has_parts(type(leaf)) and _SPELLED.search(str(leaf))):
            found.append(origins)
    flow.ledger.stop(found, f"{harm} at {place}", ("a read", place))


def saved_by(event: Event) -> Any:
    if event.receiver is None:
        return event.values
    if event.callee.package != "pandas":  # An object may save itself, as in `image.writeto(name)`.
        return [*leaves(event.receiver), *event.values[1:]]
    columns = event.keywords.get("columns")
    saved = event.receiver if columns is None else event.receiver[list(columns)]
    table = Table.of(saved)
    return table.columns if table and event.keywords.get("index") is False else saved


def _is_loaded(value: Any, source: str) -> bool:
    return source.startswith("numpy.") and bool(_sites.contents(value) & 1)


def _is_logged(event: Event) -> bool:
    level = getattr(logging, event.callee.word.upper(), None)
    logger = event.receiver if isinstance(event.receiver, logging.Logger) else logging.root
    return not isinstance(level, int) or logger.isEnabledFor(level)


def prints(event: Event) -> bool:
    if event.place.action == "complain" or (event.callee.package == "logging" and not _is_logged(event)):
        return False
    if event.action is Action.ITERATES:
        return event.callee.word == "map" and described(event.arguments[0]).action is Action.PRINTS
    if (
        event.callee.package == "pandas"
        and event.callee.word in ("map", "apply", "astype")
        and event.arguments
    ):
        return callable(event.arguments[0]) and described(event.arguments[0]).action is Action.PRINTS
    is_format = event.callee.word == "remainder" and isinstance(event.values[0], str | bytes)
    return is_format or event.action is Action.PRINTS


def gaps_of(operand: Operand) -> Origins | None:
    """For where a gap in the data counts."""
    arrival = operand.arrival
    if arrival is None or arrival is INTENDED or not operand.has_gaps:
        doubts = operand.origins and operand.origins.only(is_doubted(operand.origins.numbers))
        return doubts.as_gaps() if doubts and doubts.keys() else None
    return Origins(np.asarray(arrival.numbers(arrival.positions[0])), {arrival.key: Trail(arrival)})


def deciding_gaps(flow: Flow, event: Event, operand: Operand) -> Origins | None:
    """Also those of a list, which have no record, and those of a tensor that the script has tested."""
    if operand.has_gaps:
        arrival = flow.arrival(event, operand.values, np.isnan(operand.values), [operand])
        operand = dataclasses.replace(operand, arrival=unexcused(event, operand.values, arrival))
    return gaps_of(operand)


def _is_numbers(value: Any) -> bool:
    return is_number(value) or is_numeric(value) or is_pandas(type(value))


def _ordered(event: Event, values: list[Any]) -> list[Any]:
    """What one of Python's own functions compares, or takes for true or false."""
    word = event.callee.word
    if word == "bool":
        return values
    if word in SEARCHING or word == "merge":
        lists, items = (values, []) if word == "merge" else (values[:1], values[1:2])
        for each in lists:
            if isinstance(each, list | tuple):
                items += each if word == "merge" else each[:_GLANCE]
            elif _is_numbers(each):
                items.append(each)
        return sorted_by(items)
    if word in ("nsmallest", "nlargest"):
        values = values[1:]
    elif len(event.arguments) <= 1:  # The rest are keywords, such as `reverse`.
        values = values[:1]
    if len(values) == 1 and isinstance(values[0], list | tuple | set | deque | ValuesView | ItemsView):
        values = list(values[0])
    return values if word in ("any", "all") else sorted_by(values)


def decided_by(flow: Flow, values: list[Any], what: str, place: Place) -> None:
    """Raises if one of these numbers, or arrays of one element, is a born NaN."""
    nans = [each for each in values if is_inexact(each) and np.size(each) == 1 and each != each]
    flow.ledger.stop(filter(None, map(flow.records.origins, nans)), f"decides {what} at {place}")


def search(flow: Flow, items: Any, place: Place) -> None:
    """For `v in items`. Among things that are not all numbers, it may not be a number that is sought."""
    if isinstance(items, list | tuple | set | deque) and all(isinstance(each, Number) for each in items):
        decided_by(flow, list(items), "a search", place)
    elif is_inexact(items) and (origins := flow.records.origins(items)):
        flow.ledger.stop([origins.only(np.isnan(items))], f"decides a search at {place}")


def groups_equals(event: Event) -> bool:
    """Whether `unique` also gives places or counts, which show nothing of a NaN."""
    if event.callee.package != "numpy" or not event.callee.word.startswith("unique"):
        return False
    flags = [*event.arguments[1:4], *(each for name, each in event.keywords.items() if "return" in name)]
    return event.callee.word in ("unique_all", "unique_counts", "unique_inverse") or any(flags)


def decide(flow: Flow, event: Event, values: Any) -> None:
    """For `argmax`, a sort and their kin. A sort puts gaps last, as those who keep gaps expect."""
    if (event.keywords.get("equal_nan") and "unique" not in event.callee.word) or "where" in event.keywords:
        return
    if event.callee.package in ON_OBJECTS:
        if event.keywords.get("key") is not None:
            return
        values = [each for each in _ordered(event, values) if _is_numbers(each)]
    elif (
        event.callee.word in ("isin", "in1d") and _sites.contents(values[1:]) and not _sites.level(values[1:])
    ):
        return  # It asks for NaNs or Infs.
    elif event.callee.word.startswith("histogram"):  # Its weights are added up.
        values = values[: 1 + (event.callee.word == "histogram2d")]
    operands = [each for each in map(event.operand, filter(_sites.level, values)) if each is not None]
    found = list(map(nans_of, operands))
    if is_misled_by_gaps(event.callee) and (first := event.operand(*event.inputs[0])):
        found.append(deciding_gaps(flow, event, first))
    flow.ledger.stop(filter(None, found), f"decides {event.callee.name} at {event.place}")


def cast(flow: Flow, event: Event, source: Any, result: Any) -> None:
    result = as_numbers(result)
    if isinstance(result, np.ndarray) and result.dtype.kind in "UST":
        read(flow, source, "printed", event.place)
    is_integer = isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "iubmM"
    if (
        is_integer
        and event.callee.word != "view"
        and (operand := event.operand(source))
        and is_inexact(operand.values)
    ):
        found = [operand.origins, deciding_gaps(flow, event, operand)] if not flow.is_strict(operand) else []
        found = [nans_of(operand)] if result.dtype.kind in "bmM" else found
        flow.ledger.stop(filter(None, found), f"cast to {result.dtype} at {event.place}")


def cast_inside(flow: Flow, event: Event, result: Any) -> None:
    """For a library that makes an image of integers from one of floats, pixel for pixel."""
    is_image = isinstance(result, np.ndarray) and result.dtype.kind in "iu" and result.ndim > 1
    operand = event.operand(event.arguments[0]) if is_image and event.arguments else None
    if operand is not None and operand.values.shape == result.shape and (nans := nans_of(operand)):
        flow.ledger.stop([nans], f"cast to {result.dtype} by {event.callee.name} at {event.place}")


def compared(flow: Flow, masks: list[Origins], place: Place) -> None:
    """A NaN decided elements of these masks, which are now used."""
    for mask in masks:
        decision = mask.oldest().trails.popitem()[1].decision
        where = f"decides {decision.op} at {decision.place}" if decision else f"used at {place}"
        flow.ledger.stop([mask], where, ("a read", place))


def _stays_nan(event: Event, mask: Origins) -> Origins | None:
    """Without the elements for which a choice leaves a NaN either way, as in `x[x > 1] = 1`."""
    values = event.values
    if event.callee.word == "where" and len(values) == 3:
        chosen: Any = np.where(*values)
    elif (
        event.callee.word == "setitem"
        and np.shape(values[0]) == mask.numbers.shape
        and not np.ndim(values[2])
    ):
        chosen = np.where(values[1], values[2], values[0])
    else:
        return mask
    if not is_inexact(chosen):
        return mask
    rest = mask.only(~np.isnan(chosen))
    return rest if rest.keys() else None


def decide_inside(flow: Flow, event: Event) -> None:
    """For a call that decides by only some of its arguments, or by a function that it is given."""
    word, first = event.callee.word, event.arguments[0] if event.arguments else None
    if word == "filter" and first in (None, bool):
        found = event.arguments[1:]
    elif event.callee.package == "pandas" and word in ("cut", "qcut"):
        found = event.arguments[:1]
    elif event.callee.name == "numpy.interp":
        found = event.arguments[1:2]
    elif word in _APPLYING and callable(first) and not is_users_callable(first):
        found = event.arguments[1:] if described(first).action is Action.DECIDES else ()
    else:
        return
    operands = filter(None, map(event.operand, leaves(found, "shown")))
    flow.ledger.stop(filter(None, map(nans_of, operands)), f"decides {event.callee.name} at {event.place}")


def choose(flow: Flow, event: Event) -> None:
    """For `where` with floats as its condition."""
    operand = event.operand(event.values[0])
    if operand is None or (mask := undecided(event, [operand], operand.values.shape)) is None:
        return
    if len(event.values) == 3:
        event.decided = _stays_nan(event, mask)
    else:
        compared(flow, [mask], event.place)


def keep_decided(flow: Flow, decided: Origins, result: Any) -> None:
    """What `where` chose by a NaN does no harm if it is masked in its turn."""
    lasting, known = decided.lasting(), flow.records.origins(result)
    numbers = np.maximum(lasting.numbers, known.numbers if known else 0)
    flow.records.keep(
        result,
        Origins(np.broadcast_to(numbers, result.shape), lasting.trails | (known.trails if known else {})),
    )


def use_strict(flow: Flow, event: Event) -> None:
    """Masks that a NaN decided, and memory that was never written, may be moved but not used."""
    word, chooser = event.callee.word, chooser_of(event)
    moves = (
        event.action in (Action.MOVES, Action.MOVES_IN_PLACE, Action.CONVERTS) and word not in _READING_BACK
    )
    may_write = event.action in (Action.OTHER, Action.HANDS_OVER) and not event.callee.name.startswith(
        "numpy."
    )
    inputs = operand_inputs(event) if isinstance(event.function, np.ufunc) else event.inputs
    for value in [each for each, _ in inputs] + ([event.keywords.get("out")] if may_write else []):
        if _sites.level(value) != EVERYWHERE or (value is not chooser and word in ("getitem", "setitem")):
            continue
        for leaf in leaves(value, "shown"):
            record = flow.records.of(leaf)
            if record is None or (origins := flow.records.origins(leaf)) is None:
                continue
            unwritten = origins.only(origins.numbers >= UNWRITTEN)
            if unwritten.keys():
                is_decided = unwritten.oldest().trails.popitem()[1].decision is not None
                if is_decided and (value is chooser or not moves):
                    compared(flow, [unwritten], event.place)
                elif may_write or word in LENDING:
                    flow.records.drop(leaf)
                elif value is chooser or not moves:
                    flow.ledger.stop([unwritten], "", (event.callee.name, event.place))
            elif leaf.dtype.kind == "b":
                record.was_used = True
                if value is chooser and word == "where" and len(event.values) == 3:
                    event.decided = _stays_nan(event, origins)
                elif value is chooser:
                    compared(flow, list(filter(None, [_stays_nan(event, origins)])), event.place)
                elif word not in LOGICAL and word not in (*_KEEPING, "where"):
                    compared(flow, [origins], event.place)
