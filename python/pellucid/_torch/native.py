"""Compiles the C++ tape against the installed PyTorch, once, and loads it."""

import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import torch

from .. import _core

_SOURCE = Path(__file__).with_name("tape.cpp")
_MODULE = "pellucid_tape"


def _compilers() -> list[list[str]]:
    """Zig is not among them: its C++ library lays strings out differently from PyTorch's."""
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if shutil.which(chosen[0]) is None:
            raise OSError(f"CXX is '{chosen[0]}', which is no program")
        return [chosen]
    found = {
        os.path.realpath(path): path for name in ("c++", "g++", "clang++") if (path := shutil.which(name))
    }
    if not found:
        raise OSError("it needs g++ or clang++, and neither is on PATH")
    return [[path] for path in found.values()]


def _arguments(output: str) -> list[str]:
    root = Path(torch.__file__).parent
    # The last is where conda keeps pybind11.
    includes = (root / "include", sysconfig.get_path("include"), Path(sys.base_prefix, "include"))
    return [
        # RecordFunction has another layout without NDEBUG.
        *("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden", "-w"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{folder}" for folder in includes),
        *(str(_SOURCE), "-o", output, f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"),
    ]


def _compile(compilers: list[list[str]], output: str) -> None:
    """With the first compiler that can. If none can, the error is that of the first."""
    reasons = []
    for compiler in compilers:
        done = subprocess.run([*compiler, *_arguments(output)], stderr=subprocess.PIPE, errors="replace")
        if done.returncode == 0:
            return
        errors = (line for line in done.stderr.splitlines() if "error" in line)
        reasons.append(next(errors, f"{compiler[0]} failed"))
    raise OSError(reasons[0])


def _build(library: Path) -> None:
    compilers = _compilers()
    # The ranks of a job start together, and one of them is enough.
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library.exists():
            return
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            made = os.path.join(folder, library.name)
            print(f"pellucid: compiling the recorder for PyTorch {torch.__version__}, once", file=sys.stderr)
            _compile(compilers, made)
            os.replace(made, library)


def _import(library: Path) -> ModuleType:
    if not library.exists():
        _build(library)
    spec = importlib.util.spec_from_file_location(_MODULE, library)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _private_folder() -> str | None:
    """None if nothing can be kept there, or if another user could put code in it."""
    if not (cache := _core.cache_folder()):
        return None
    folder = os.path.join(cache, "torch")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError:
        return None
    status = os.stat(folder)
    return folder if status.st_uid == os.geteuid() and not status.st_mode & 0o022 else None


def load() -> ModuleType:
    """Raises OSError or ImportError if it cannot be built."""
    command = (os.environ.get("CXX", ""), _arguments(""))
    build = (torch.__version__, torch.version.git_version, sysconfig.get_config_var("SOABI"), command)
    sources = _SOURCE.read_bytes() + _SOURCE.with_name("segment.hpp").read_bytes()
    name = hashlib.sha256(repr(build).encode() + sources).hexdigest()[:24] + ".so"
    if folder := _private_folder():
        return _import(Path(folder, name))
    with tempfile.TemporaryDirectory() as folder:
        return _import(Path(folder, name))
