"""The rules of harm: which traced values are faults, and how each is told."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .._core import Finding
from . import ranks
from .audit import Spoiled
from .concerns import Concern, Inquiry, Use
from .findings import cause_of, finding_for
from .hints import hint_for
from .names import Names, State
from .operators import SAVE
from .origins import Kind, Origin, Trail
from .recording import Recording, Step
from .scan import is_finite, nonfinite
from .sites import Place

_VERBS = {SAVE: "saved", "__repr__": "printed"}
_MOST_NOTES = 100


def _identity(origin: Origin) -> Any:
    step = origin.step
    if origin.kind in (Kind.REMOTE, Kind.UNREPEATED):
        return origin.kind
    return step.place.file, step.place.line, step.place.library, (step.derivative_of or step).name, step.phase


def _is_spread_nan(trail: Trail) -> bool:
    return math.isnan(trail.origin.value) and trail.is_computed


def _is_another_cause(origin: Origin, first: Origin) -> bool:
    """Not so a derivative at the forward pass's singular point, or a further overflow of a blow-up."""
    follows = origin.step.derivative_of is not None and first.step.phase != "backward"
    return origin.kind <= Kind.DATA and not follows and not (origin.overflowed and first.overflowed)


def _share(tensor: Any) -> str:
    return f"({int(nonfinite(tensor).sum())} of {tensor.numel()} elements)"


@dataclass
class Ledger:
    """One finding for each line and operation."""

    faults: dict[Any, tuple[Finding, Origin]] = field(default_factory=dict)
    notes: dict[Any, Finding] = field(default_factory=dict)
    #: What could not be checked.
    reasons: dict[str, None] = field(default_factory=dict)
    #: The cause of the last bad value that the script read and tested, and carried on after.
    tested: Finding | None = None
    #: The lines that brought in data with an Inf that was then read, and where it was.
    read_infs: dict[tuple[str | None, int | None], str] = field(default_factory=dict)
    #: The faults that have not been printed.
    unprinted: dict[Any, None] = field(default_factory=dict)

    def add_fault(self, finding: Finding, origin: Origin) -> None:
        key = _identity(origin)
        if key not in self.faults:
            self.faults[key] = finding, origin
            self.notes.pop(key, None)
            self.unprinted[key] = None
        elif finding.stopped and not self.faults[key][1].has_spoiled_state:
            self.faults[key] = finding, origin
            self.unprinted[key] = None

    def has(self, origin: Origin) -> bool:
        return _identity(origin) in self.faults

    def has_blown_up_before(self, origin: Origin) -> bool:
        """A run that diverges overflows at line after line."""
        overflows = [each for _, each in self.faults.values() if each.overflowed and each.rank < origin.rank]
        return origin.overflowed and any(each.dtype.itemsize >= 4 for each in overflows)

    def wants_note(self, origin: Origin) -> bool:
        return not self.has(origin) and _identity(origin) not in self.notes and len(self.notes) < _MOST_NOTES

    def ordered_faults(self) -> list[tuple[Finding, Origin]]:
        return sorted(self.faults.values(), key=lambda each: each[1].rank)

    def print_new(self) -> None:
        for key in self.unprinted:
            print(self.faults[key][0], end="\n\n", file=sys.stderr, flush=True)
        self.unprinted.clear()


class Judge:
    """Judges the concerns of one recording."""

    def __init__(self, ledger: Ledger, inquiry: Inquiry) -> None:
        self._ledger, self._inquiry = ledger, inquiry
        self._recording: Recording = inquiry.recording
        self._names = Names()

    def _fault(self, trail: Trail, harm: str, harms_gradient: bool = False, **more: Any) -> None:
        origin, rank, explanation = cause_of(trail, harms_gradient), ranks.rank(), self._inquiry.explanation
        if origin.kind is Kind.REMOTE:
            rank, said = ranks.published(self._recording.step, "stopped" in more) or (None, None)
            explanation = "came from another rank" if said is None else f"came from rank {rank}, where {said}"
        for state in self._names.states_in(origin.storage):
            if not is_finite(state.tensor):
                origin.source = str(state)
        hint = hint_for(trail, harms_gradient and trail.returned is not None)
        if harm.startswith(("decides g", "decides l")) and origin.kind is Kind.DATA:
            hint = "if the comparison is meant to drop it, say so with torch.isfinite; otherwise " + hint
        self._inquiry.add_forward_operands(origin)
        finding = finding_for(
            trail, self._names, harms_gradient, explanation, harm=harm, hint=hint, rank=rank, **more
        )
        self._ledger.add_fault(finding, origin)
        if rank is not None and origin.kind is not Kind.REMOTE:
            ranks.publish(self._recording.step, f"{finding.summary}, at {origin.step.place}")

    def note(self, origin: Origin) -> None:
        if origin.kind is Kind.BORN and self._ledger.wants_note(origin):
            self._ledger.notes[_identity(origin)] = finding_for(
                Trail(origin), self._names, hint=hint_for(Trail(origin), False), rank=ranks.rank()
            )

    def _narrowed(self, concern: Concern, trail: Trail) -> Trail:
        if trail is not concern.trails[0] or not trail.origin.span:
            return trail
        self._inquiry.narrow(concern)
        return concern.trails[0]

    def gradients(self, concerns: Sequence[Concern], stopped: str | None, harm: str = "") -> None:
        """With `stopped`, the line before which the run ends."""
        found = [(trail, concern) for concern in concerns for trail in concern.trails]
        found = [each for each in found if each[1].use is Use.GRADIENT or each[0].origin.kind <= Kind.DATA]
        found.sort(
            key=lambda each: (
                each[0].origin.rank,
                each[1].use is not Use.GRADIENT,
                len(each[0].links) + each[0].left_out,
            )
        )
        chosen: dict[Any, tuple[Trail, Concern]] = {}
        for trail, concern in found:
            if not chosen or _is_another_cause(trail.origin, found[0][0].origin):
                chosen.setdefault(_identity(cause_of(trail, True)), (trail, concern))
        if not chosen and stopped:
            step = Step("", Place(), "backward", self._recording.step, ())
            nowhere = Trail(Origin(Kind.REMOTE, step, (), (), torch.float32, math.nan))
            chosen[None] = nowhere, Concern(Use.SENT, 0, trails=[nowhere])
        are_whole = not any(origin.has_spoiled_state for _, origin in self._ledger.faults.values())
        ending = f"before optimizer.step() at {stopped}" + ", so the weights are whole" * are_whole
        more = {"stopped": ending} if stopped else {}
        for number, (trail, concern) in enumerate(chosen.values()):
            name = None if concern.parameter is None else self._names.parameter(concern.parameter)
            end = (
                f'the gradient of "{name}" {_share(concern.tensor)}'
                if name
                else "the loss"
                if concern.use is Use.LOSS
                else "the gradients of other ranks"
            )
            self._fault(
                trail if number else self._narrowed(concern, trail), end + harm, True, parameter=name, **more
            )

    def _harms_state(self, state: State, trail: Trail) -> bool:
        origin = trail.origin
        if state.is_loose:
            return origin.kind is Kind.BORN and (origin.step.phase == "backward" or trail.is_computed)
        if origin.kind is Kind.WRITTEN:
            return _is_spread_nan(trail) and state.kind != "buffer"
        if origin.kind in (Kind.UNWRITTEN, Kind.ALLOWED):
            return False
        if state.kind == "buffer":
            # A mask or a schedule, such as log(0), or a loaded running minimum.
            return bool(state.tensor.isnan().any()) or origin.overflowed or origin.step.phase == "optimizer"
        return origin.kind is not Kind.MASK

    def survivor(self, concern: Concern) -> bool:
        """Says whether it is a fault."""
        assert concern.tensor is not None
        for state in self._names.states_in(concern.tensor.untyped_storage()._cdata):
            for trail in () if is_finite(state.tensor) else concern.trails:
                if self._harms_state(state, trail):
                    trail.origin.has_spoiled_state = True
                    name = None if state.kind == "buffer" else state.name
                    self._fault(trail, f"{state} {_share(state.tensor)}", parameter=name)
                    return True
        return False

    def _is_harmless(self, concern: Concern, trail: Trail) -> bool:
        origin = trail.origin
        if origin.kind is Kind.ALLOWED or self._recording.is_allowed(concern.position):
            return True
        if concern.use is Use.READ and concern.tensor is not None:
            states = self._names.states_in(concern.tensor.untyped_storage()._cdata)
            if any(not state.is_loose and not self._harms_state(state, trail) for state in states):
                return True
        if origin.kind is Kind.UNWRITTEN and not trail.is_computed and concern.use is Use.READ:
            place = origin.step.place
            if self._recording.entries()[concern.position].operator.name not in ("numpy", "__dlpack__"):
                self._ledger.reasons[f"a NaN or an Inf was read that no operator wrote, at {place}"] = None
            return True
        if origin.kind.is_intended or (origin.kind is Kind.DATA and concern.use is Use.QUESTION):
            return not (
                _is_spread_nan(trail)
                or (concern.use is Use.REFUSAL and concern.value is not None)
                or (concern.use is Use.READ and trail.has_reached_loss)
            )
        last_value = trail.links[-1].value if trail.links else origin.value
        if origin.kind is not Kind.BORN and concern.use is Use.READ and math.isinf(last_value):
            return not trail.is_computed
        in_gradients = origin.step.phase == "backward" or (
            origin.step.phase == "optimizer" and not origin.step.updates
        )
        return (in_gradients or trail.returned is not None) and self._names.has_scaler()

    def use(self, concern: Concern, gave_up: bool) -> bool:
        """Says whether it is a fault."""
        harmful = [trail for trail in concern.trails if not self._is_harmless(concern, trail)]
        if concern.is_asked and not gave_up:
            for trail in harmful:
                self.note(trail.origin)
            if harmful and concern.use is Use.READ:
                hint = "test the value before it is added to others"
                self._ledger.tested = finding_for(harmful[0], self._names, hint=hint, rank=ranks.rank())
            return False
        entry = self._recording.entries()[concern.position]
        name, place = entry.operator.name, entry.step.place
        harm = {
            Use.READ: f"{_VERBS.get(name, 'read')} at {place}",
            Use.DECISION: f"decides {'a cast' if name == '_to_copy' else name} at {place}",
            Use.REFUSAL: f"makes {name} raise at {place}",
            Use.QUESTION: f"tested at {place}, where the script gave up",
        }[concern.use]
        for origin in (trail.origin for trail in concern.trails if trail not in harmful):
            if concern.use is Use.READ and origin.kind in (Kind.DATA, Kind.MASK) and math.isinf(origin.value):
                self._ledger.read_infs.setdefault((origin.step.place.file, origin.step.place.line), harm)
        saved = concern.tensor.untyped_storage()._cdata if concern.tensor is not None and harmful else 0
        weight = next((state.name for state in self._names.states_in(saved) if state.kind != "buffer"), None)
        for number, trail in enumerate(harmful):
            if not self._ledger.has(trail.origin) and not self._ledger.has_blown_up_before(trail.origin):
                self._fault(trail if number else self._narrowed(concern, trail), harm, parameter=weight)
        return bool(harmful)

    def silent(self, spoiled: Spoiled) -> None:
        if spoiled.position is None:
            what = "the gradients"
        else:
            entry = self._recording.entries()[spoiled.position]
            uses = {
                "ones_like": "the loss",
                "_local_scalar_dense": "the value read",
                "tolist": "what is read",
            }
            name = entry.operator.name
            what = uses.get(name, f"the input of {name}") + f" at {entry.step.place}"
        self._fault(spoiled.trail, f"{what} {spoiled.how}, with no NaN or Inf to show it")
