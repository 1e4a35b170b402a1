"""Overflows that leave a result finite but wrong: in a divisor, or among the values that `argmax` ranks."""

import math

import numpy as np

from .births import Origins, key_of
from .events import Event, Operand
from .findings import finding_for
from .flow import Flow

#: After one of these, the number that did not fit may be as small as the root of the largest float.
_ROOTS = ("sqrt", "std", "nanstd", "numpy.linalg.norm")
#: A quotient that is sure to be smaller, as in `1 / (1 + exp(x))`, is as good as the 0 that takes its place.
_NEGLIGIBLE = 1e-3


def _overflows_in(operand: Operand | None) -> Origins | None:
    if operand is None or operand.origins is None or operand.values.dtype.kind != "f":
        return None
    origins = operand.origins.only(np.isinf(operand.values))
    keys = key_of(origins.numbers)

    def overflowed(key: int) -> bool:
        number = int(origins.numbers[keys == key].max())
        return finding_for(origins.trails[key], number, None, "").overflowed

    found = list(filter(overflowed, origins.keys()))
    return origins.only(np.isin(keys, found)).pruned() if found else None


def check_division(flow: Flow, event: Event) -> None:
    """As in `x / np.sqrt((x * x).sum())`, which gives zeros once a square overflows."""
    if len(event.arguments) != 2 or "where" in event.keywords:
        return
    dividend, divisor = map(event.operand, event.arguments)
    if dividend is None or divisor is None or divisor.origins is None or divisor.values.dtype.kind != "f":
        return
    trails = divisor.origins.trails.values()
    steps = [each.birth.op for each in trails] + [link.op for each in trails for link in each.links]
    largest = float(np.finfo(divisor.values.dtype).max)
    least = _NEGLIGIBLE * (math.sqrt(largest) if any(op in _ROOTS for op in steps) else largest)
    matters = np.isfinite(dividend.values) & (np.abs(dividend.values) >= np.float64(least))
    if not matters.any() or (overflows := _overflows_in(divisor)) is None:
        return
    try:
        harmed = overflows.only(matters)
    except ValueError:  # The division has its own complaint about the shapes, or lines up labels.
        return
    flow.ledger.stop([harmed], f"turns a quotient into 0 at {event.place}")


def check_ranking(flow: Flow, event: Event) -> None:
    """`argmax` and `argmin` take the first of several Infs, though they stand for different numbers."""
    operand = event.operand(*event.inputs[0]) if event.values else None
    if operand is None or (overflows := _overflows_in(operand)) is None:
        return
    wins = operand.values == (np.inf if event.callee.word == "argmax" else -np.inf)
    ties = wins & (wins.sum(event.axis(), keepdims=True) > 1)
    flow.ledger.stop([overflows.only(ties)], f"decides {event.callee.name} at {event.place}")
