"""Follows NaNs and Infs through elementwise operations, reductions, products and comparisons."""

import math
import re
from typing import Any

import numpy as np

from ... import _sites
from .births import HostArray, Link, Origins, key_of
from .events import GAP, Event, Operand, has_numbers, may_be_gaps, nans_of, trails_of
from .flow import BORN, Flow, each_to_itself, status_of
from .records import HAS_NAN, is_number
from .values import is_inexact, is_numeric, plain

#: For each logical operation, the value of one operand that settles its result.
LOGICAL = {
    **dict.fromkeys(("bitwise_and", "logical_and"), False),
    **dict.fromkeys(("bitwise_or", "logical_or"), True),
    **dict.fromkeys(("bitwise_xor", "logical_xor", "invert", "logical_not")),
}
#: As `p = p * x` and `y[i] = y[i - 1] * x`.
_UPDATING = re.compile(r"(?<![\w.])([\w.]+)(\[.*\])? *=(?!=).*(?<![\w.])\1\b")


def operand_inputs(event: Event) -> list[tuple[Any, Any]]:
    """Without options, and without the arrays that a ufunc is given to write to."""
    count = len(event.inputs) - sum(name != "out" for name in event.keywords)
    if isinstance(event.function, np.ufunc):
        count = event.function.nin
    named = [(each, None) for name, each in event.keywords.items() if is_inexact(each) and name != "out"]
    return event.inputs[:count] + named


def operands_of(event: Event) -> list[Operand] | None:
    """None if one of them is of a kind whose elements cannot be lined up."""
    operands = [event.operand(value, span) for value, span in operand_inputs(event) if value is not None]
    return None if None in operands else [each for each in operands if each is not None]


def keep_from_overwriting(event: Event) -> None:
    """Before an operation that may write to one of its operands."""
    has_out = "out" in event.keywords or len(operand_inputs(event)) < len(event.arguments)
    for at, (value, span) in enumerate(operand_inputs(event)):
        operand = event.operand(value, span) if isinstance(value, np.ndarray) else None
        if operand is not None and (has_out or (at == 0 and not event.is_call)):
            operand.values = operand.values.copy()


def broadcasts(operands: list[Operand], shape: tuple[int, ...]) -> bool:
    try:
        return np.broadcast_shapes(shape, *(each.values.shape for each in operands)) == shape
    except ValueError:
        return False


def elementwise(flow: Flow, event: Event, result: Any) -> bool:
    """False if its operands or its result are not arrays and numbers."""
    if isinstance(result, tuple) and isinstance(event.function, np.ufunc):
        return all([elementwise(flow, event, each) for each in result])  # noqa: C419
    if not is_numeric(result) and not is_number(result):
        return False
    values, where = plain(result), event.keywords.get("where", True)
    if not _sites.contents(values):
        record = flow.records.of(result)
        if record is not None and record.is_strict:
            _keep_where(flow, result, None, where)
        return True
    operands = operands_of(event)
    if operands is None or not broadcasts(operands, values.shape):
        return False
    for operand in operands:
        operand.is_lost = operand.origins is None and np.may_share_memory(operand.values, values)
    status = status_of(event, values, operands, each_to_itself)
    if where is not True:
        status = np.where(where, status, 0)
    spreads = _spoils(event, operands, values)
    origins, arrival = flow.origins(
        event, values, status, operands, bool(spreads and not all_written(operands))
    )
    if where is True:
        flow.keep(result, origins, arrival)
    else:
        _keep_where(flow, result, origins, where)
    return True


def _only_converts(event: Event, operands: list[Operand]) -> bool:
    """Whether it works on one element of an array with gaps, as `c * 1.8 + 32` does, and gathers nothing."""
    if any(each.arrival and not each.arrival.shape and not each.arrival.is_stray for each in operands):
        return False  # It was loaded as a single number.
    if event.place.is_update or _UPDATING.search(event.place.code):
        return False
    settings = [each for each in operands if each.span in event.place.settings]
    has_setting = bool(settings) and not any(np.isnan(each.values).any() for each in settings)
    return (
        len(operands) == 1 or None in event.place.operands or (has_setting and len(settings) < len(operands))
    )


def _spoils(event: Event, operands: list[Operand], result: HostArray) -> bool:
    """A gap spoils a number, and the values that it is broadcast to, unless those are gaps too."""
    if not result.ndim:
        if _only_converts(event, operands):
            return False
        return len(operands) == 1 or not all(np.isnan(each.values).all() for each in operands)
    narrow = [each.values for each in operands if each.values.size < result.size and not each.is_written]
    if not _sites.contents(narrow) & HAS_NAN:
        return False
    wide = (np.isnan(each.values) for each in operands if each.values.size == result.size)
    is_gap = np.any([each.reshape(result.shape) for each in wide], axis=0)
    return any((np.isnan(each) & ~is_gap).any() for each in narrow)


def all_written(operands: list[Operand]) -> bool:
    """Whether its only NaNs are `np.nan`, as in `np.ones(3) * np.nan`, which makes gaps."""
    return all(each.is_written or not _sites.contents(each.values) & HAS_NAN for each in operands)


def _keep_where(flow: Flow, result: Any, origins: Origins | None, where: Any) -> None:
    if isinstance(result, np.ndarray) and (origins is not None or flow.records.of(result) is not None):
        for numbers in flow.records.writable(result, origins.trails if origins else {}):
            np.copyto(numbers, origins.numbers if origins else 0, where=where)
        flow.records.review(result)


def reduction(flow: Flow, event: Event, result: Any) -> bool:
    if not is_inexact(result) or not event.inputs or "out" in event.keywords:
        return False
    first, values = event.operand(*event.inputs[0]), plain(result)
    if first is None or event.table(event.values[0]) is not None:
        return False
    if not _sites.contents(values):
        return True
    axis = event.axis(0 if event.callee.word == "reduce" else None)
    others = [each for value in event.values[1:] if is_inexact(value) and (each := event.operand(value))]
    where = event.keywords.get("where", True)

    def carry(at: int, numbers: HostArray) -> Any:
        return (
            numbers.max(initial=0) if at else numbers.max(axis, initial=0, where=where).reshape(values.shape)
        )

    status = status_of(event, values, [first, *others], carry)
    if "nan" in event.callee.word:  # It skips the gaps, so they account only for a slice of nothing else.
        has_values = np.any(~np.isnan(first.values), axis, where=where).reshape(values.shape)
        status = np.where((status == GAP) & has_values, BORN, status)
    # The mean of nothing but gaps is a gap.
    has_data = np.isfinite(first.values).any(axis).reshape(values.shape) & ("nan" not in event.callee.word)
    spreads = not values.ndim or bool((has_data & may_be_gaps(status)).any())
    flow.settle(event, result, status, [first, *others], spreads)
    return True


def product(flow: Flow, event: Event, result: Any) -> bool:
    operands = operands_of(event)
    if operands is None or len(operands) != 2 or not is_inexact(result) or "out" in event.keywords:
        return False
    ranks = [each.values.ndim for each in operands]
    if min(ranks) == 0 or (event.callee.word == "dot" and ranks[1] > 2):
        return False

    def carry(at: int, numbers: HostArray) -> Any:
        return numbers.max(-1 if at == 0 or numbers.ndim == 1 else -2, initial=0, keepdims=min(ranks) > 1)

    if _sites.contents(values := plain(result)):
        flow.settle(event, result, status_of(event, values, operands, carry), operands, spreads=True)
    return True


def is_question(event: Event) -> bool:
    """Such as `x != x` and `x == np.inf`."""
    left, right = event.values[:2]
    is_constant = [
        is_number(each) and _sites.contents(each) and not _sites.level(each) for each in (left, right)
    ]
    return (
        bool(event.keywords.get("equal_nan"))
        or event.callee.word in ("equal", "not_equal", "eq", "ne")
        and (left is right or any(is_constant))
    )


def undecided(event: Event, operands: list[Operand], shape: tuple[int, ...]) -> Origins | None:
    """The elements of a mask that a NaN decided, but for those that a logical operation has since settled."""
    numbers = np.zeros(shape, np.int64)
    is_logical = event.callee.word in LOGICAL
    for operand in operands:
        origins = operand.origins if is_logical and not is_inexact(operand.values) else nans_of(operand)
        numbers = numbers if origins is None else np.maximum(numbers, origins.numbers)
    if (settling := LOGICAL.get(event.callee.word)) is not None:
        for operand in operands:
            is_sound = True if operand.origins is None else operand.origins.numbers == 0
            numbers = np.where(is_sound & (operand.values.astype(bool) == settling), 0, numbers)
    if not has_numbers(numbers):
        return None
    trails, position = trails_of(operands), int(numbers.argmax())
    number = int(numbers.flat[position])
    if not is_logical or trails[key_of(number)].decision is None:
        link = Link(event.callee.name, event.place, number, position, shape, math.nan)
        trails[key_of(number)] = trails[key_of(number)]._replace(decision=link)
    return Origins(numbers, trails).pruned()
