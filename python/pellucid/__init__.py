"""Pellucid: NumPy's arrays as fused kernels, with checks that name where a NaN was born."""

import typing as _typing

from . import _core, _pickles
from . import distributed as distributed
from . import random as random
from ._array import dtypes as _dtypes
from ._array import fallback as _fallback
from ._array import hooks as _hooks  # noqa: F401 (It sets the extension module's hooks.)
from ._array import namespace as _namespace
from ._array.bound import *
from ._array.creation import *
from ._array.dlpack import *
from ._array.dtypes import *
from ._array.elementwise import *
from ._array.fallback import *
from ._array.files import *
from ._array.manipulation import *
from ._array.namespace import *
from ._array.ndarray import *
from ._array.products import *
from ._array.reductions import *
from ._array.scalars import *
from ._array.searching import *
from ._array.statistics import *
from ._array.types import *
from ._array.ufunc import *
from ._core import Device as Device
from ._core import Finding as Finding
from ._core import Report as Report
from ._errors import *
from ._kernel.intrinsics import *
from ._kernel.launch import *
from ._kernel.source import *
from ._model.model import *
from ._model.study import *
from ._runtime.check import *
from ._runtime.compile import *
from ._runtime.evaluation import *
from ._runtime.explain import *
from ._runtime.inspection import *
from ._runtime.options import *
from ._runtime.profiler import *
from ._torch.start import *

__version__: str = _core.version
__array_api_version__ = _namespace.API_VERSIONS[-1]
__array_namespace_info__ = _namespace.NamespaceInfo


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext pellucid`."""
    from ._script import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from ._script import notebook

    notebook.unload(shell)


# Each module's own `__all__` decides. A type checker follows those, and could not read this one.
if _typing.TYPE_CHECKING:
    from ml_dtypes import bfloat16 as bfloat16
else:
    __all__ = [name for name in dir() if not name.startswith("_")]
    _pickles.add_old_modules({name: globals()[name] for name in __all__})
    __all__ += ["bfloat16"]

    def __getattr__(name: str) -> type:
        if name != "bfloat16":
            raise AttributeError(f"module 'pellucid' has no attribute '{name}'")
        return _dtypes.as_dtype(name).type

    def __dir__() -> list[str]:
        return [*globals(), "bfloat16"]


for _folder in _fallback.LIBRARY_FOLDERS:
    _core.skip_frames_under(_folder)
