"""Turns a birth into the Finding that every front end reports."""

import math
from typing import Any

import numpy as np

from ..._core import ChainLink, Finding
from .births import Birth, Trail, bad_part, position_of, unravel
from .values import words

_OURS = words("bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64")
_DIVISIONS = ("divide", "floor_divide", "remainder", "reciprocal")
_GROWING = (
    "add",
    "subtract",
    "multiply",
    "square",
    "exp",
    "exp2",
    "expm1",
    "sinh",
    "cosh",
    "hypot",
    "matmul",
)
_REDUCING = ("dot", "sum", "prod", "mean", "std", "var", "numpy.linalg.norm", "numpy.cumsum", "numpy.cumprod")
_CASTS = ("astype", "array", "asarray", "assign", "float16", "float32", "copyto")
_LOGARITHM = "clamp the operand above zero, or select around it with where, before any comparison or cast"
_HINTS = {
    "sqrt": "clamp the operand at zero, if only rounding made it negative",
    **dict.fromkeys(("log", "log2", "log10", "log1p"), _LOGARITHM),
    **dict.fromkeys(("arcsin", "arccos"), "clip the operand to [-1, 1]"),
    **dict.fromkeys(
        ("mean", "average", "median", "std", "var"), "the slice may be empty; test its size first"
    ),
}


def _hint(birth: Birth, operands: list[float], overflowed: bool) -> str | None:
    if birth.source is not None:
        return "drop or fill the NaNs first, or skip them with a function such as nanmean"
    if overflowed:
        if birth.op in _CASTS:
            return "clip before the cast, or keep the wider dtype"
        if birth.op in ("exp", "exp2", "expm1"):
            return "subtract the maximum first, or use a stable form of the function"
        if birth.dtype == np.float16:
            return "scale the operands down, or compute this step in float32"
        return "look for a value that grows from step to step, such as with too large a time step"
    if birth.op in _DIVISIONS and operands[-1:] == [0]:
        return "guard the divisor against zero"
    if birth.op == "multiply" and 0 in operands:
        return "0 times an Inf is NaN; to apply a mask, select with where(mask, x, -inf) rather than multiply"
    if birth.op == "pow" and operands[:1] and operands[0] <= 0:
        return "keep the base above zero, for a power that is negative or not whole"
    return _HINTS.get(birth.op or "")


def _exact(birth: Birth, operands: list[Any]) -> float | None:
    if birth.op in _CASTS:
        exact = operands[0] if operands else math.inf
    else:
        function = getattr(np, birth.op or "", None)
        is_known = isinstance(function, np.ufunc) and function.nin == len(operands)
        exact = function(*map(float, operands)) if function and is_known else math.inf
    return float(exact) if math.isfinite(exact) else None


def _value_fields(birth: Birth, number: int) -> dict[str, Any]:
    at = min(int(np.searchsorted(birth.positions, position_of(number))), birth.positions.size - 1)
    result = bad_part(birth.values[at])
    given = [(birth.place.spelling(span), values[at]) for span, values in birth.operands]
    named: list[tuple[str, float]] = []
    for name, value in given:
        if isinstance(value, np.complexfloating):
            owner = name if name.isidentifier() else f"({name or value})"
            named += [(f"{owner}.real", float(value.real)), (f"{owner}.imag", float(value.imag))]
        else:
            named.append((name, float(value)))
    operands = [value for _, value in named]
    is_pole = any(value == 0 for _, value in given)
    may_overflow = birth.op in _GROWING + _REDUCING + _CASTS or (
        birth.op in ("divide", "pow") and given and not is_pole
    )
    overflowed = bool(may_overflow) and math.isinf(result) and birth.dtype.char in "efdFD"
    is_real = birth.dtype.kind == "f" and len(named) == len(given)
    return {
        "kind": "nan" if math.isnan(result) else "inf",
        "result": result,
        "operands": operands,
        "operand_names": [name for name, _ in named],
        "overflowed": overflowed,
        "exact": _exact(birth, operands) if overflowed and is_real else None,
        "hint": _hint(birth, operands, overflowed),
    }


def finding_for(trail: Trail, number: int, harm: str | None, device: str) -> Finding:
    birth, place = trail.birth, trail.birth.place
    links = [link for link in trail.links if link.number == number] if harm else []
    real = np.finfo(birth.dtype).dtype if birth.dtype.kind == "c" else birth.dtype
    fields: dict[str, Any] = {
        "op": birth.op,
        "source": birth.source,
        "index": birth.index_of(number),
        "shape": birth.shape,
        "dtype": real.name if real.name in _OURS else "float64",
        "foreign_dtype": None if birth.dtype.name in _OURS else birth.dtype.name,
        "file": place.file,
        "line": place.line,
        "function": place.function or "<module>",
        "code": place.code,
        "marked": place.marked,
        "scopes": birth.scopes,
        "stack": birth.stack,
        "chain": [
            ChainLink(
                op=link.op,
                index=unravel(link.position, link.shape),
                value=link.value,
                file=link.place.file,
                line=link.place.line,
            )
            for link in links
        ],
        "links_left_out": trail.left_out + len(trail.links) - len(links) if links else 0,
        "harm": harm,
        "device": device,
    }
    if birth.is_unwritten:
        return Finding(**fields | {"kind": "uninitialized", "allocated_at": str(place), "chain": []})
    return Finding(**fields | _value_fields(birth, number))
