"""The faults and notes of a script's NumPy work."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from ... import _core, _sites
from ..._core import Finding, Report
from ..._errors import Fault
from .births import Birth, Origins, Trail, key_of, position_of
from .expected import is_expected
from .findings import finding_for
from .places import Place

#: Of one read. The oldest are the ones that matter.
_MOST_CAUSES = 8


def _site_of(finding: Finding) -> Hashable:
    return finding.file, finding.line, tuple(finding.marked), finding.op, finding.source


def _suspicion(note: Finding) -> int:
    """The order of the runtime's own notes."""
    if note.source is not None:
        return 4
    if note.op in ("divide", "floor_divide", "remainder") and note.operands[-1:] == (0,):
        return 0
    return 1 if note.overflowed else 3 if note.op and note.op.startswith(("log", "sqrt", "arc")) else 2


class Ledger:
    def __init__(self, device: str) -> None:
        self.device = device
        self._faults: dict[Hashable, Finding] = {}
        self._notes: dict[Hashable, Finding] = {}
        self._noted: set[tuple[Place, str | None]] = set()
        self._reasons: dict[str, None] = {}
        #: It is called when there is something new to report.
        self.on_change: Callable[[], None] = lambda: None

    def clear(self) -> None:
        for kept in (self._faults, self._notes, self._noted, self._reasons):
            kept.clear()

    def note(self, birth: Birth) -> None:
        if (birth.place, birth.op) not in self._noted:
            self._noted.add((birth.place, birth.op))
            finding = finding_for(Trail(birth), int(birth.numbers(birth.positions[0])), None, self.device)
            self._notes.setdefault(_site_of(finding), finding)
            if finding.overflowed:
                _sites.set_overflowed(True)
            self.on_change()

    def unchecked(self, reason: str) -> None:
        self._reasons[reason] = None
        self.on_change()

    def blame(self, harmed: Iterable[Origins], harm: str) -> None:
        self.add(Report(device=self.device, faults=self.faults_for(harmed, harm)))

    def faults_for(
        self, harmed: Iterable[Origins], harm: str, use: tuple[str, Place] | None = None
    ) -> list[Finding]:
        """One for each birth among them. Unwritten memory is blamed on its `use`.

        A birth that is in doubt gives no fault, but makes the verdict unknown.
        """
        causes: dict[tuple[Place, str | None], tuple[int, Trail]] = {}
        explained: list[Finding] = []
        doubted = None
        for origins in harmed:
            for key in origins.keys()[: 8 * _MOST_CAUSES]:
                trail = origins.trails[key]
                numbers = origins.numbers[key_of(origins.numbers) == key]
                if trail.birth.explain is not None:
                    explained += [
                        _changed(each, harm=harm) for each in trail.birth.explain(position_of(numbers))
                    ]
                    continue
                if trail.birth.gap is not None:
                    doubted = doubted or f"{trail.birth.op} at {trail.birth.place}"
                    continue
                number = int(numbers.max())
                site = trail.birth.place, trail.birth.op
                if site not in causes or number > causes[site][0]:
                    causes[site] = number, trail
        oldest = sorted(causes.values(), key=lambda cause: -cause[0])[:_MOST_CAUSES]
        found = explained + [finding_for(trail, number, harm, self.device) for number, trail in oldest]
        if doubted and not found:
            self.unchecked(f"a NaN from {doubted} may be new, or may be missing data ({harm})")
        return [_at_use(each, *use) if use and each.kind == "uninitialized" else each for each in found]

    def stop(self, harmed: Iterable[Origins], harm: str, use: tuple[str, Place] | None = None) -> None:
        """Raises a `Fault`, unless none of them has a birth or the script has allowed such values here."""
        if not _core.allows_nonfinite() and (found := self.faults_for(harmed, harm, use)):
            report = Report(device=self.device, faults=found)
            if not is_expected():
                self.add(report)
            raise Fault(report)

    def add(self, report: Report) -> None:
        before = len(self._faults), len(self._notes), len(self._reasons)
        for kept, findings in ((self._faults, report.faults), (self._notes, report.notes)):
            for finding in findings:
                kept.setdefault(_site_of(finding), finding)
        self._reasons |= {report.reason: None} if report.reason else {}
        if before != (len(self._faults), len(self._notes), len(self._reasons)):
            self.on_change()

    def report(self) -> Report:
        notes = [note for site, note in self._notes.items() if site not in self._faults]
        return Report(
            device=self.device,
            faults=list(self._faults.values()),
            notes=sorted(notes, key=_suspicion),
            reason="; ".join(self._reasons),
        )


def _changed(finding: Finding, **changes: Any) -> Finding:
    fields = finding.__reduce__()[2]
    assert isinstance(fields, dict)
    return Finding(**fields | changes)


def _at_use(finding: Finding, op: str, place: Place) -> Finding:
    where = {"file": place.file, "line": place.line, "code": place.code, "marked": place.marked}
    return _changed(finding, op=op, function=place.function or "<module>", harm=None, **where)
