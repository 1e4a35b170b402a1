"""Writes a few lines of plain PyTorch, and the tensors with which they make a fault again."""

import keyword
from pathlib import Path
from typing import Any

import torch

from .calls import map_leaves
from .origins import Origin

_SCRIPT = '''\
"""Makes a fault again, with PyTorch alone."""

from pathlib import Path

import torch

# {summary}
device = {device}
positional, named = torch.load(Path(__file__).with_name("tensors.pt"), map_location=device)
result = {operator}(*positional, **named)
result = result if isinstance(result, torch.Tensor) else (result or positional[0])[{output}]
print("element", {index}, "is", {values}[{index}].item())
'''


def write_reproducer(origin: Origin, summary: str, folder: Path) -> Path:
    call = origin.call
    assert call is not None

    def portable(value: Any) -> Any:
        return None if isinstance(value, torch.Generator | torch.device) else value

    pairs = zip(
        call.operator.parameters, (map_leaves(portable, each) for each in call.arguments), strict=True
    )
    positional, named = [], {}
    for parameter, value in pairs:
        if parameter.kwarg_only:
            named[parameter.name] = value
        else:
            positional.append(value)
    tensors = [each for each in positional if isinstance(each, torch.Tensor)]
    is_on_gpu = any(each.is_cuda for each in tensors)
    overload, operator = call.operator.overload, "torch.ops"
    for name in (overload.namespace, call.operator.name, overload._overloadname):
        is_word = name.isidentifier() and not keyword.iskeyword(name)
        operator = f"{operator}.{name}" if is_word else f"getattr({operator}, {name!r})"
    folder.mkdir(parents=True, exist_ok=True)
    torch.save((positional, named), folder / "tensors.pt")
    script = folder / "repro.py"
    script.write_text(
        _SCRIPT.format(
            summary=ascii(summary)[1:-1],
            device='"cuda" if torch.cuda.is_available() else "cpu"' if is_on_gpu else '"cpu"',
            operator=operator,
            output=origin.output,
            values="torch.view_as_real(result)" if any(each.is_complex() for each in tensors) else "result",
            index=origin.index,
        ),
        encoding="utf-8",
    )
    return script
