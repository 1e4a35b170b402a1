"""Non-finite values where they could do harm, and the replays that trace them."""

import contextlib
import enum
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .calls import Call, ReplayError
from .operands import pointwise_operands
from .operators import Operator, Role, tensors_in
from .origins import Kind, Origin, Trail
from .recording import Entry, Recording, Step
from .replay import Interpreter, Replay
from .scan import first_index, nonfinite, values_of
from .tracer import Marks, Tracer

#: For the further replays that tell which of a birth's many elements did the harm.
_SECONDS_TO_SEARCH = 4


class Use(enum.Enum):
    GRADIENT = enum.auto()
    LOSS = enum.auto()
    #: It outlives its recording.
    SURVIVOR = enum.auto()
    READ = enum.auto()
    DECISION = enum.auto()
    #: An operator refused it.
    REFUSAL = enum.auto()
    #: The script tested it, and then gave up.
    QUESTION = enum.auto()
    #: It went into a sum over ranks.
    SENT = enum.auto()


@dataclass(eq=False)
class Concern:
    use: Use
    #: The entry that has the value as an argument.
    position: int
    #: What it is, if that is known without a replay.
    value: float | None = None
    tensor: torch.Tensor | None = None
    parameter: torch.Tensor | None = None
    #: Concerns with one key are the same thing in another step.
    key: Any = None
    is_asked: bool = False
    #: It was read only to be printed or saved, so the script has no copy to ask about.
    is_only_shown: bool = False
    #: The number that the script got cannot be taken for `float("nan")`.
    has_other_bits: bool = False

    #: What a replay found, with the one to blame first.
    trails: list[Trail] = field(default_factory=list)
    marks: Marks | None = None

    @property
    def is_nan(self) -> bool:
        return self.value is not None and math.isnan(self.value)


def _concerned(use: Use, operator: Operator, arguments: Sequence[Any]) -> Any:
    if use is Use.DECISION:
        return [each for at, each in enumerate(arguments) if operator.deciding >> at & 1]
    if use is Use.SENT:
        # A collective that does not work in place takes its destination first.
        return [each for each in arguments if any(True for _ in tensors_in(each))][-1]
    return arguments if use is Use.REFUSAL else arguments[0]


def _unrepeated(recording: Recording, concern: Concern, kind: Kind) -> Trail:
    entry = recording.entries()[concern.position]
    view, index, value = entry.views[0], (0,) * len(entry.views[0].shape), concern.value
    if concern.tensor is not None and not concern.tensor.is_complex():
        index = first_index(nonfinite(concern.tensor))
        value = float(values_of(concern.tensor)[index])
    return Trail(Origin(kind, entry.step, index, tuple(view.shape), view.dtype.to_real(), value or math.nan))


@dataclass
class _OperandReader(Interpreter):
    step: Step
    origin: Origin

    def call(self, call: Call) -> Any:
        if call.step.order == self.step.order and call.operator.has(Role.POINTWISE):
            shape = torch.broadcast_shapes(*(each.shape for each in tensors_in(call.arguments)))
            if shape == self.origin.shape:
                self.origin.operands = pointwise_operands(
                    call.operator.named(call.arguments), shape, self.origin.index
                )
        return super().call(call)


@dataclass
class Inquiry:
    recording: Recording
    memory: WeakIdKeyDictionary
    with_other_ranks: bool
    keeps_calls: bool
    #: Where a value that the replay did not repeat may be from.
    explanation: str = ""

    def _replay(self, concerns: Sequence[Concern], focus: Origin | None) -> Replay:
        tracer = Tracer(self.memory, focus, self.keeps_calls)
        replay = Replay(self.recording, tracer, self.with_other_ranks)
        at: dict[int, list[Concern]] = {}
        for concern in concerns:
            at.setdefault(concern.position, []).append(concern)

        def visit(position: int, arguments: Sequence[Any]) -> None:
            for concern in at[position]:
                operator = self.recording.glance(position).operator
                tensors = list(tensors_in(_concerned(concern.use, operator, arguments)))
                groups = [(each, group) for each in tensors for group in tracer.groups_in(each)]
                if concern.use is Use.DECISION:
                    groups = [
                        (each, group) for each, group in groups if (values_of(each).isnan() & group[1]).any()
                    ]
                concern.trails = sorted(
                    (group[0] for _, group in groups), key=lambda trail: trail.origin.rank
                )
                concern.marks = tracer.marks.get(groups[0][0].untyped_storage()) if groups else None

        replay.run(at, visit)
        return replay

    def trace(self, concerns: Sequence[Concern]) -> None:
        kind = Kind.UNREPEATED
        try:
            replay = self._replay(concerns, None)
        except Exception as error:
            # Whatever stops the replay, the harm is real.
            self.explanation = f"arose in work that could not be replayed: {str(error).partition(chr(10))[0]}"
        else:
            kind = Kind.REMOTE if replay.uses_other_ranks else kind
            places = "the compiled code, a race or the hardware" if replay.uses_compiled_code else None
            self.explanation = "did not arise again in a replay, so it is from " + (
                places or "a race, a write that PyTorch did not make, or the hardware"
            )
        entries = self.recording.entries()
        losses = {entry.slots[0] for entry in entries if entry.starts_backward}
        for concern in concerns:
            if concern.trails and losses.issuperset(entries[concern.position].slots):
                concern.trails = [replace(concern.trails[0], has_reached_loss=True)]
                concern.marks = None
            if not concern.trails and concern.value is not None:
                concern.trails = [_unrepeated(self.recording, concern, kind)]

    def narrow(self, concern: Concern) -> None:
        """Replays until the first trail is that of a single element."""
        deadline = time.monotonic() + _SECONDS_TO_SEARCH
        while not self.with_other_ranks and time.monotonic() < deadline:
            trails, origin = concern.trails, concern.trails[0].origin
            if not origin.span:
                return
            self._replay([concern], origin)
            if not concern.trails or not len(concern.trails[0].origin.span) < len(origin.span):
                concern.trails = trails
                return

    def add_forward_operands(self, origin: Origin) -> None:
        """A derivative is told by the operands of the forward operation, where it has the same elements."""
        forward = origin.step.derivative_of
        if forward is not None and forward.order[0] == self.recording.serial and not self.with_other_ranks:
            # The birth's own operands are there to fall back on.
            with contextlib.suppress(ReplayError, RuntimeError):
                Replay(self.recording, _OperandReader(forward, origin)).run(
                    {forward.order[1]}, lambda *_: None
                )


def slots_behind(recording: Recording, position: int) -> set[int]:
    """This entry's first argument, or those that decide, and what they are copies of."""
    entries = recording.entries()
    views, deciding = entries[position].views, entries[position].operator.deciding
    same = {view.slot for view in (views if deciding > 1 else views[:1])}
    for entry in reversed(entries[:position]):
        if entry.operator.name in ("_to_copy", "clone") and entry.results and entry.results[0].slot in same:
            same.update(entry.slots)
    return same


def is_decision(recording: Recording, position: int) -> bool:
    """Not so indices that only a backward pass reads."""
    entry = recording.glance(position)
    if not entry.operator.has(Role.ALSO_INDEXES):
        return True
    later = recording.entries()[position + 1 :]
    return any(each.in_node < 0 and entry.results[-1].slot in each.slots for each in later)


def is_asked(recording: Recording, concern: Concern, asked_in_python: set[int]) -> bool:
    """Whether the program tested the value for NaN or Inf, or what that is a copy of."""
    same = slots_behind(recording, concern.position)
    blind = ("isinf", "isposinf", "isneginf") if concern.is_nan else ()
    return not same.isdisjoint(asked_in_python) or any(
        is_question(entry) and entry.slots[0] in same and entry.operator.name not in blind
        for entry in recording.entries()
    )


def is_question(entry: Entry) -> bool:
    if not entry.operator.has(Role.ASKS) or not entry.views:
        return False
    if not (entry.views[0].dtype.is_floating_point or entry.views[0].dtype.is_complex):
        return False
    # `isfinite` begins with x == x.
    return not entry.operator.deciding or (len(entry.slots) == 2 and len(set(entry.slots)) == 1)
