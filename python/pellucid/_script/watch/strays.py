"""NaNs that do harm and have no record, as after a trip through shared memory.

In a script with missing data, such a NaN is taken for a gap. In one with none it must have been born
somewhere, so the script cannot be called clean.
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
from .values import is_inexact, plain


class Strays:
    def __init__(self) -> None:
        self._has_gaps = False
        self._first: Place | None = None
        self._unwatched: str | None = None
        _sites.seek_strays(False)
        _sites.take_parsed_nan()

    def expect(self, unwatched: str | None = None) -> None:
        """A NaN has been born, or may be: in a worker, or in the `unwatched` code."""
        self._unwatched = self._unwatched or unwatched
        _sites.seek_strays(not self._has_gaps and self._first is None)

    def allow(self) -> None:
        """Missing data has come in, or the script spells a NaN of its own."""
        self._has_gaps = True
        _sites.seek_strays(False)

    def found(self, place: Place, value: Any) -> None:
        if _sites.take_parsed_nan() or has_given_bad_values() or value is np.nan or value is math.nan:
            self.allow()
        if self._has_gaps or self._first or place.action == "complain" or _core.allows_nonfinite():
            return
        if is_inexact(value) and np.isnan(plain(value)).any():
            self._first = place
            _sites.seek_strays(False)

    def take_reason(self, notes: Sequence[Finding]) -> str | None:
        """Why the verdict is unknown, if it is. The notes are all harmless births, the workers' too."""
        place, self._first = self._first, None
        born = [note for note in notes if note.kind == "nan" and note.op]
        if place is None or not (born or self._unwatched):
            return None
        self.expect()
        source = f"{born[0].op} at {os.path.basename(born[0].file or '')}:{born[0].line}" if born else None
        return f"a NaN whose trail was lost does harm at {place}; it may be from {source or self._unwatched}"
