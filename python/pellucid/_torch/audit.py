"""Finds an overflow that leaves everything finite, and wrong.

A replay keeps a wider twin of each result that overflowed, and of all that is computed from one, for as long
as the two differ. The overflow is a fault if they still differ where the program uses them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .calls import Call, map_leaves
from .operators import Role, tensors_in
from .origins import Kind, Link, Origin, Trail, explain_birth, is_overflowed_mask, origin_in, widened, wider
from .recording import Entry, Recording, Slot, Step
from .regions import uses_float16
from .replay import Compound, Interpreter, Replay, elements_of
from .scan import first_index, is_finite

#: Twins that are closer than this, against their size, are only apart by rounding.
_ROUNDING = 2e-3
_MATERIAL = 0.05
#: A result that is read may be this far off however small it is, as a sigmoid of 0 is from one of 1e-5.
_NEGLIGIBLE = 1e-3


@dataclass
class _Twin:
    elements: torch.Tensor
    dtype: torch.dtype
    trail: Trail


@dataclass
class Spoiled:
    trail: Trail
    #: The entry that used the wrong value; None for the gradients.
    position: int | None
    #: Such as "is 1.38629, and would be 0.0123".
    how: str


def _norm(values: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(values.nan_to_num(0, 0, 0), dtype=torch.float64))


def _is_real(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() > 1


def _clamps_to_its_dtype(call: Call) -> bool:
    if call.operator.name not in ("clamp", "clamp_") or not _is_real(call.arguments[0]):
        return False
    nearly_largest = 0.9 * torch.finfo(call.arguments[0].dtype).max
    bounds = [each for each in call.arguments[1:3] if each is not None]
    return all(bool((torch.as_tensor(each).abs() >= nearly_largest).all()) for each in bounds)


def _picks_another(entry: Entry, arguments: Sequence[Any], wide: torch.Tensor) -> bool:
    if entry.operator.name not in ("argmax", "argmin"):
        return False
    return not torch.equal(entry.operator.run(arguments), entry.operator.run([wide, *arguments[1:]]))


class _Widener(Interpreter):
    def __init__(self, keeps_calls: bool) -> None:
        self._keeps_calls = keeps_calls
        self._twins = WeakIdKeyDictionary()
        self.births: list[Origin] = []

    def adopt(self, tensor: torch.Tensor, mask: torch.Tensor, step: Step, is_remote: bool) -> None:
        self._twins.pop(tensor.untyped_storage(), None)

    def twin_of(self, tensor: torch.Tensor) -> tuple[torch.Tensor, Trail] | None:
        twin = self._twins.get(tensor.untyped_storage()) if self._twins else None
        if twin is None or twin.dtype != tensor.dtype:
            return None
        return twin.elements.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()), twin.trail

    def _set_twin(self, tensor: torch.Tensor, wide: torch.Tensor, trail: Trail | None) -> None:
        """With no trail, the two no longer differ."""
        storage = tensor.untyped_storage()
        if trail is None and tensor.nbytes >= storage.nbytes():
            self._twins.pop(storage, None)
        elif trail is not None and self.twin_of(tensor) is None:
            elements = elements_of(storage, tensor.dtype).to(wider(tensor.dtype), copy=True)
            self._twins[storage] = _Twin(elements, tensor.dtype, trail)
        if twin := self.twin_of(tensor):
            twin[0].copy_(wide)
            self._twins[storage].trail = trail or twin[1]

    def _run_wide(self, call: Call, before: list[Any], twins: dict[int, Any]) -> list[torch.Tensor] | None:
        """In the narrowest dtype that holds it, so that kernels and random numbers stay the same."""

        def wide(value: Any) -> Any:
            return twins[id(value)][0] if id(value) in twins else value

        def rounded(value: Any) -> Any:
            return wide(value).to(value.dtype) if id(value) in twins else value

        if twins and _clamps_to_its_dtype(call):
            # It stands in for the overflow, and a wider program would not have it.
            return [wide(before[0])]
        narrow = [map_leaves(rounded, each) for each in before]
        fits = all(is_finite(rounded(each)) for each in tensors_in(before) if id(each) in twins)
        outputs = call.try_with(narrow) if twins and fits else None
        for dtype in (torch.float32, torch.float64):
            if outputs is not None and all(map(is_finite, outputs)):
                break
            outputs = (
                call.try_with(widened(call, [map_leaves(wide, each) for each in before], dtype)) or outputs
            )
        return outputs

    def call(self, call: Call) -> Any:
        operator = call.operator
        before = call.arguments if operator.has(Role.OVERWRITES) else call.with_own_targets(call.arguments)
        pairs = zip(tensors_in(call.arguments), tensors_in(before), strict=True)
        twins = {id(kept): twin for given, kept in pairs if (twin := self.twin_of(given))}
        result = call.run(call.arguments)
        outputs = call.outputs(call.arguments, result)
        is_born = not all(is_finite(each) for each in outputs if _is_real(each)) and not call.step.is_allowed
        written = call.written(before) if operator.has(Role.OVERWRITES) else []
        is_born = is_born and all(
            is_finite(each) for each in tensors_in(before) if not any(each is w for w in written)
        )
        if not (twins or is_born):
            return result
        trail = min((each for _, each in twins.values()), key=lambda each: each.origin.rank, default=None)
        wide_outputs = self._run_wide(call, before, twins) or outputs
        for at, (narrow, wide) in enumerate(zip(outputs, wide_outputs, strict=False)):
            if _is_real(narrow) and narrow.shape == wide.shape:
                self._set_twin(
                    narrow, wide, self._trail_of(call, before, narrow, wide, at, None if is_born else trail)
                )
        return result

    def _trail_of(
        self,
        call: Call,
        before: list[Any],
        narrow: torch.Tensor,
        wide: torch.Tensor,
        at: int,
        trail: Trail | None,
    ) -> Trail | None:
        lost = wide.isfinite() & ~narrow.isfinite()
        if trail is None:
            if not lost.any():
                return None
            origin = origin_in(Kind.BORN, call.step, narrow, lost)
            if is_overflowed_mask(explain_birth(origin, call, before, narrow, at, self._keeps_calls)):
                return None
            self.births.append(origin)
            return Trail(origin)
        if not lost.any():
            apart = (wide - narrow).abs().nan_to_num(0, 0, 0)
            if _norm(apart) <= _ROUNDING * _norm(wide):
                return None
            lost = apart == apart.max()
        index = first_index(lost)
        return trail.then(Link(call.step, index, float(narrow[index])), True)


def _is_use(entry: Entry) -> bool:
    """Whether the program acts on its first argument."""
    if not entry.views or not entry.views[0].dtype.is_floating_point or entry.in_node >= 0:
        return False
    if entry.operator.deciding & 1 and not entry.operator.has(Role.ASKS):
        return any(not view.dtype.is_floating_point for view in entry.results)
    return entry.starts_backward or entry.operator.has(Role.READS | Role.REJECTS)


def _computes(entry: Entry, slots: Sequence[Slot]) -> bool:
    """Not so the steps that fill a model's weights, which the replay takes as they stand."""
    if isinstance(entry.operator, Compound):
        return True
    has_floats = any(view.slot >= 0 and view.dtype.is_floating_point for view in entry.views)
    if not has_floats or entry.operator.has(Role.MOVES | Role.ENTERS | Role.COLLECTIVE):
        return False
    fills = entry.writes and all(slots[view.slot].live is not None for view in entry.writes)
    return not (fills and entry.step.phase == "forward" and not entry.records_graph)


def has_float16(recording: Recording) -> bool:
    return any(
        uses_float16(entry.operator)
        or any(view.dtype == torch.float16 for view in (*entry.views, *entry.results))
        for entry in recording.entries()
    )


def audit(
    recording: Recording, gradients: Sequence[int], with_other_ranks: bool, keeps_calls: bool
) -> tuple[list[Spoiled], list[Origin]]:
    """The overflows that did harm, and all of them. `gradients` are the entries that show those."""
    entries = recording.entries()
    if any(isinstance(entry.operator, Compound) for entry in entries) and not has_float16(recording):
        # Its graph, run operator by operator, would take far more memory than the program does.
        return [], []
    widener = _Widener(keeps_calls)
    replay = Replay(recording, widener, with_other_ranks)
    uses = {at for at, entry in enumerate(entries) if _is_use(entry) and not entry.step.is_allowed}
    spoiled: list[Spoiled] = []
    gradient_trails: list[Trail] = []
    squares = [0.0, 0.0]

    def visit(position: int, arguments: Sequence[Any]) -> None:
        is_gradient = position in gradients
        if not (is_gradient or position in uses) or not _is_real(narrow := arguments[0]):
            return
        wide, trail = widener.twin_of(narrow) or (narrow, None)
        if is_gradient:
            squares[1] += _norm(wide) ** 2
        if trail is None or bool(narrow.isnan().any()):
            return
        actual = entries[position].value if entries[position].value is not None else replay.actual(position)
        # Compiled code computes float16 in float32, and may never have overflowed.
        if replay.uses_compiled_code if actual is None else _norm(wide - actual) <= _norm(narrow - actual):
            return
        apart, size = _norm(wide - narrow), max(_norm(wide), _norm(narrow))
        if is_gradient:
            squares[0] += apart**2
            gradient_trails.append(trail)
        elif apart > _MATERIAL * size + _NEGLIGIBLE * math.sqrt(narrow.numel()):
            one = narrow.numel() == 1
            how = (
                f"is {float(narrow):.6g}, and would be {float(wide):.6g}"
                if one
                else f"is {apart / size:.0%} off"
            )
            spoiled.append(Spoiled(trail, position, how))
        elif _picks_another(entries[position], arguments, wide):
            spoiled.append(Spoiled(trail, position, f"is {apart / size:.1%} off, so that it picks another"))

    computing = {at for at, entry in enumerate(entries) if _computes(entry, replay.slots)}
    if targets := {*uses, *gradients, *computing}:
        replay.run(targets, visit, recomputes=computing)
    if squares[0] > _MATERIAL**2 * squares[1]:
        trail = min(gradient_trails, key=lambda each: each.origin.rank)
        spoiled.append(
            Spoiled(trail, None, f"are {math.sqrt(squares[0] / (squares[1] or squares[0])):.0%} off")
        )
    return spoiled, widener.births
