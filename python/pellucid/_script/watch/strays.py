"""NaNs and Infs that do harm and have no record, as after a trip through shared memory.

Such a value may be missing data, or an Inf of the script's own. If it cannot be, or if a born value was lent
to code that is not watched, then the script cannot be called clean. On x86 arithmetic sets a new NaN's sign
bit, and that of `np.nan` is clear, so the sign often tells a born NaN from a gap.
"""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _core, _sites
from ..._core import Finding
from ..._torch.start import has_given_bad_values
from .places import Place
from .records import HAS_INF, HAS_NAN, Records
from .values import is_inexact, is_shared, plain


def _signs_of_nans(value: Any) -> set[bool]:
    if isinstance(value, float):
        return {math.copysign(1, value) < 0} if value != value else set()
    values = plain(value)
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    signs = [np.signbit(part[np.isnan(part)]) for part in parts]
    return {sign for sign in (False, True) if any((each == sign).any() for each in signs)}


class Strays:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._signs_of_gaps: set[bool] = set()
        self._has_own_infs = False
        #: As contents: what may have been born, and what of that was lent.
        self._expected = self._lent = 0
        self._first: dict[str, Place] = {}
        self._unwatched: str | None = None
        self._seek()
        _sites.take_parsed()

    def _seek(self) -> None:
        excused = HAS_NAN * (len(self._signs_of_gaps) == 2) | HAS_INF * self._has_own_infs
        found = HAS_NAN * ("nan" in self._first) | HAS_INF * ("inf" in self._first)
        _sites.seek_strays((self._expected & ~excused | self._lent) & ~found)

    def expect(self, contents: int = HAS_NAN | HAS_INF, unwatched: str | None = None) -> None:
        """Such values have been born, or may be: in a worker, or in the `unwatched` code."""
        self._expected |= contents
        self._unwatched = self._unwatched or unwatched
        self._seek()

    def lend(self, contents: int) -> None:
        """Born values have gone where no record follows them."""
        self._lent |= contents
        self._seek()

    def allow(self, value: Any) -> None:
        """Its NaNs and Infs came with data, or the script has spelled or allowed them."""
        if self._has_own_infs and len(self._signs_of_gaps) == 2:
            return
        self._signs_of_gaps |= _signs_of_nans(value)
        self._has_own_infs |= bool(_sites.contents(value) & HAS_INF)
        self._seek()

    def _may_be_gaps(self, signs: set[bool]) -> bool:
        if self._signs_of_gaps and not signs <= self._signs_of_gaps:  # They may have been negated.
            for record in self._records:
                if record.arrival and not record.arrival.is_stray and record.shadow is None:
                    self.allow(holder if is_inexact(holder := record.holder()) else 0.0)
        return signs <= self._signs_of_gaps

    def found(self, place: Place, value: Any, sought: int = HAS_NAN) -> None:
        parsed = _sites.take_parsed()
        for contents, number in ((HAS_NAN, math.nan), (HAS_INF, math.inf)):
            if parsed & contents:
                self.allow(number)
        if is_shared(value):
            return self.allow(value)
        if has_given_bad_values():
            return self.allow(np.array([math.nan, -math.nan, math.inf]))
        if place.action == "complain" or _core.allows_nonfinite() or not is_inexact(value):
            return
        signs = _signs_of_nans(value) if sought & HAS_NAN else set()
        if signs and (self._lent & HAS_NAN or not self._may_be_gaps(signs)):
            self._first.setdefault("nan", place)
        if sought & HAS_INF and (self._lent & HAS_INF or not self._has_own_infs) and np.isinf(value).any():
            self._first.setdefault("inf", place)
        self._seek()

    def take_reason(self, notes: Sequence[Finding]) -> str | None:
        """Why the verdict is unknown, if it is. The notes are all harmless births, the workers' too."""
        first, self._first = self._first, {}
        self._seek()
        for kind, place in first.items():
            born = (note for note in notes if note.kind == kind and note.op)
            sources = (f"{note.op} at {os.path.basename(note.file or '')}:{note.line}" for note in born)
            if source := next(sources, self._unwatched):
                what = "a NaN" if kind == "nan" else "an Inf"
                return f"{what} whose trail was lost does harm at {place}; it may be from {source}"
        return None
