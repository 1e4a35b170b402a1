"""The commonest events on plain arrays of floats, at a tenth of the cost.

A healthy loop may meet the same harmless Inf a million times. Whatever is unusual is left to the monitor.
"""

import enum
import functools
from typing import Any

import numpy as np

from ... import _core, _sites
from ..._runtime.evaluation import open_scopes
from ..._torch.start import has_given_bad_values
from . import callees
from .births import CERTAIN, Birth, Link, Trail, key_of, new_key
from .callees import Action, Callee
from .flow import SELECTING
from .giving_up import GivingUp
from .records import Record, Records

_FLOATS = (float, np.float64, np.float32)
_NUMPYS_FUNCTIONS = (np.ufunc, type(np.sum))
_COPYING = frozenset({"copy", "float", "getitem"})


class _Way(enum.IntEnum):
    """As in `tracing.hpp`."""

    COMPUTES = 0
    SELECTS = 1
    CHOOSES = 2
    SUMS = 3
    EXTREMES = 4


_described = functools.lru_cache(1024)(callees.described)


def _element(array: Any, key: Any) -> Any:
    """A view of it, or None if the subscript is not of one element."""
    parts = key if type(key) is tuple else (key,)
    is_one = type(array) is np.ndarray and len(parts) == array.ndim
    return (
        array[(*parts, ...)] if is_one and all(isinstance(each, int | np.integer) for each in parts) else None
    )


class Shortcuts:
    def __init__(self, records: Records, giving_up: GivingUp) -> None:
        self._records, self._giving_up = records, giving_up
        self._key = new_key()

    def take(
        self,
        site: _sites.Site,
        function: Any,
        given: tuple[Any, ...],
        names: tuple[str, ...] | None,
        result: Any,
    ) -> bool:
        """Whether it has done all that the event needs."""
        if function is None:
            callee = callees.operator(site.place.action)
        elif function == "setitem":
            return self._store(*given)
        elif function == "getitem":
            callee, given = callees.LOAD, (_element(*given),)
        elif type(function) in _NUMPYS_FUNCTIONS or function is float:
            callee = _described(function)
        elif type(receiver := getattr(function, "__self__", None)) is np.ndarray:
            callee, given = _described(getattr(np.ndarray, function.__name__)), (receiver, *given)
        else:
            return False
        if callee.action is Action.ASKS:
            self._giving_up.asked(site.place, given)
            return True
        is_new = type(result) is np.ndarray and result.base is None and result.flags.c_contiguous
        if not (is_new or type(result) in _FLOATS) or self._records.of(result) or not _core.checks_nans():
            return False
        if callee.action is Action.REDUCES:
            return self._reduction(site, callee, given, names or (), result)
        if names or any(each is result for each in given):
            return False
        if callee.word == "where":
            return len(given) == 3 and self._trace(site, callee, given, result, result, _Way.CHOOSES)
        if callee.action is Action.ELEMENTWISE or callee.word in _COPYING:
            way = _Way.SELECTS if callee.word in SELECTING else _Way.COMPUTES
            return self._trace(site, callee, given, result, result, way)
        return False

    def _reduction(
        self, site: _sites.Site, callee: Callee, given: tuple[Any, ...], names: tuple[str, ...], result: Any
    ) -> bool:
        count = len(given) - len(names)
        options = dict(zip(names, given[count:], strict=True))
        axis = given[1] if count == 2 else options.get("axis")
        if type(given[0]) is not np.ndarray or count > 2 or options.keys() - {"axis", "keepdims"}:
            return False
        shape = given[0].shape
        if axis is None:
            kept = (1,) * len(shape)
        elif type(axis) is int and shape:
            axis %= len(shape)
            kept = (*shape[:axis], 1, *shape[axis + 1 :])
        else:
            return False
        way = _Way.EXTREMES if callee.word in SELECTING else _Way.SUMS
        return self._trace(site, callee, given[:1], result, np.asarray(result).reshape(kept), way)

    def _store(self, array: Any, key: Any, value: Any) -> bool:
        element, source, target = _element(array, key), self._records.of(value), self._records.of(array)
        if element is None or array.dtype != np.float64 or not isinstance(value, float):
            return False
        numbers = 0 if source is None or source.shadow is None else source.shadow
        if (
            not numbers
            and value != value
            and (target is None or target.arrival is None or has_given_bad_values())
        ):
            return False
        if numbers or (target is not None and target.shadow is not None):
            self._records.writable(element, source.trails if source else {})[0][...] = numbers
        return True

    def _trace(
        self,
        site: _sites.Site,
        callee: Callee,
        operands: tuple[Any, ...],
        result: Any,
        shaped: Any,
        way: _Way,
    ) -> bool:
        records = tuple(map(self._records.of, operands))
        traced = _sites.trace(shaped, operands, records, way, self._key)
        if traced is None:
            return False
        numbers, keys, greatest, has_gaps, born, values = traced
        arrival = self._arrival(operands, records, result, way, callee) if has_gaps else None
        if keys and min(keys) < key_of(CERTAIN):
            return False
        # The first birth of each site is noted by the monitor.
        if (has_gaps and arrival is None) or (
            born is not None and (not site.is_careful or _core.allows_nonfinite())
        ):
            return False
        shape = getattr(result, "shape", ())
        trails = {
            key: next(each.trails[key] for each in records if each and key in each.trails) for key in keys
        }
        if keys and way is not _Way.CHOOSES and callee.word not in _COPYING:
            link = Link(
                callee.name,
                site.place,
                numbers.item(greatest),
                greatest,
                shape,
                np.asarray(shaped).item(greatest),
            )
            trails[max(keys)] = trails[max(keys)].then(link)
        if born is not None:
            rows, spans = values.reshape(len(born), -1).T, (*site.place.operands, None, None, None)
            birth = Birth(
                site.place, callee.name, shape, np.asarray(result).dtype, born, rows[0], key=self._key
            )
            birth.operands, birth.scopes = list(zip(spans, rows[1:], strict=False)), open_scopes.get()
            trails[birth.key] = Trail(birth)
        self._key = new_key() if born is not None else self._key
        if trails or arrival:
            self._records.adopt(result, numbers if trails else None, trails, arrival)
        return True

    @staticmethod
    def _arrival(
        operands: tuple[Any, ...], records: tuple[Record | None, ...], result: Any, way: _Way, callee: Callee
    ) -> Birth | None:
        """None if the gaps may have spread, or their source is yet to be named."""
        known = [
            (each, record.arrival)
            for each, record in zip(operands, records, strict=True)
            if record and record.arrival
        ]
        if not known or way in (_Way.SUMS, _Way.EXTREMES):
            return None
        if callee.word in _COPYING or way is _Way.CHOOSES:
            return known[0][1]
        is_whole = type(result) is np.ndarray and all(
            getattr(each, "shape", ()) == result.shape for each, _ in known
        )
        return (
            known[0][1]
            if is_whole and not any(type(each) in _FLOATS and each != each for each in operands)
            else None
        )
