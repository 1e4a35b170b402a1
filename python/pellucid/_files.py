"""ONNX models and tensor files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._explain import Explanation, explanation_from
from ._host import row_major
from ._reports import Report
from ._types import ArrayLike, DeviceLike

if TYPE_CHECKING:
    from ._array import Array

Path: TypeAlias = str | os.PathLike[str]


def load(path: Path, device: DeviceLike = None) -> Any:
    """The array of an npy file, or a dict of those in an npz or safetensors file."""
    arrays = dict(_core.load_all(path, device))
    return arrays.get("", arrays) if len(arrays) == 1 else arrays


def save(path: Path, arrays: ArrayLike | Mapping[str, ArrayLike], *, compressed: bool = False) -> None:
    """Writes an array or a dict of them, in the format of the extension: .npy, .npz or .safetensors."""
    _core.save_all(path, arrays.items() if isinstance(arrays, Mapping) else [("arr_0", arrays)], compressed)


class TensorInfo(NamedTuple):
    """What a model declares about an input or an output. A dynamic axis has a name for its extent."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None


def _inputs(given: Mapping[str, ArrayLike]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(f"a model's inputs are a dict from names to arrays, not {type(given).__name__}")
    return {name: value if _core.is_array(value) else row_major(value) for name, value in given.items()}


def _patterns(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Model:
    """An ONNX model, loaded from a path, or from bytes that `SerializeToString` gave.

    `allow` names nodes whose NaNs and Infs are intended, and `dump` nodes or values to return besides the
    outputs. Both take patterns with `*` and `?`.
    """

    def __init__(self, path: Path | bytes, device: DeviceLike = None) -> None:
        # A path may be bytes too, but none holds a NUL or begins with a model's first field.
        is_path = not isinstance(path, bytes) or (b"\0" not in path and not path.startswith(b"\x08"))
        self._model = _core.Model(os.fsdecode(path) if is_path else path, device)
        self.device = self._model.device()
        self.inputs = [TensorInfo(*fields) for fields in self._model.inputs()]
        self.outputs = [TensorInfo(*fields) for fields in self._model.outputs()]

    def execute(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        allow: str | Iterable[str] = (),
        dump: str | Iterable[str] = (),
    ) -> dict[str, Array]:
        """Starts the model under the options in force. Reading an output raises if a check has fired."""
        return dict(self._model.execute(_inputs(inputs), _patterns(allow), _patterns(dump)))

    def check(self, inputs: Mapping[str, ArrayLike], *, allow: str | Iterable[str] = ()) -> Report:
        """Runs the model with nan-check on, and reports rather than raises."""
        return self._model.check(_inputs(inputs), _patterns(allow), [])

    def explain(self, inputs: Mapping[str, ArrayLike]) -> Explanation:
        """What `execute` would launch and hold."""
        return explanation_from(*self._model.explain(_inputs(inputs), [], []))

    def seeded_inputs(
        self, shapes: Mapping[str, Sequence[int]] | None = None, seed: int = 0
    ) -> dict[str, Array]:
        """Repeatable values for every input. `shapes` fixes the dynamic axes, by the inputs' names."""
        return dict(self._model.seeded_inputs(list((shapes or {}).items()), seed))
