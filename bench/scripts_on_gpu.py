"""NPBench's NumPy programs under `python -m pellucid --device`, beside their CuPy versions in the same run.

Each is called several times in a process of its own. The best later call counts, so neither side pays for
compiling or for the first copy to the device. Below 1 is faster.
"""

import argparse
import importlib
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

PROGRAMS = ("arc_distance", "compute", "fdtd_2d", "gemver", "heat_3d", "jacobi_2d", "softmax")
CALLS = 5


def time_calls(preset: str, library: str) -> list[tuple[float, float]]:
    """For each call: its seconds, and the sum of its results, which is read inside that time."""
    import inputs  # type: ignore[import-not-found]
    import program  # type: ignore[import-not-found]

    info = json.loads(Path("info.json").read_text())["benchmark"]
    values = dict(info["parameters"][preset])
    made = getattr(inputs, info["init"]["func_name"])(*[values[name] for name in info["init"]["input_args"]])
    names = info["init"]["output_args"]
    values.update(zip(names, made if len(names) > 1 else [made], strict=True))
    module: Any = importlib.import_module(library)
    for name in info["array_args"]:
        values[name] = module.array(values[name]) if library == "cupy" else np.array(values[name])
    wait = module.cuda.runtime.deviceSynchronize if library == "cupy" else module.synchronize
    function, calls = getattr(program, info["func_name"]), []
    for _ in range(CALLS):
        start = time.perf_counter()
        returned = function(*[values[name] for name in info["input_args"]])
        wait()
        total = 0.0
        for result in [values[name] for name in info["output_args"]] if returned is None else [returned]:
            total += float(result.sum())
        calls.append((time.perf_counter() - start, total))
    return calls


def time_in_child(checkout: Path, name: str, preset: str, library: str, device: str) -> Any:
    description = checkout / "bench_info" / f"{name}.json"
    info = json.loads(description.read_text())["benchmark"]
    source = checkout / "npbench" / "benchmarks" / info["relative_path"] / info["module_name"]
    prefix = ["-m", "pellucid", "--device", device] if library == "pellucid" else []
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(description, f"{folder}/info.json")
        shutil.copy(f"{source}.py", f"{folder}/inputs.py")
        shutil.copy(f"{source}_{'numpy' if prefix else 'cupy'}.py", f"{folder}/program.py")
        shutil.copy(__file__, f"{folder}/driver.py")
        command = [
            sys.executable,
            *prefix,
            "driver.py",
            str(checkout),
            "--preset",
            preset,
            "--child",
            library,
        ]
        return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of NPBench")
    parser.add_argument("--preset", default="L")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="*", default=PROGRAMS)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(time_calls(options.preset, options.child)))
        return
    ratios = []
    for name in options.only:
        theirs, ours = (
            time_in_child(options.checkout.resolve(), name, options.preset, library, options.device)
            for library in ("cupy", "pellucid")
        )
        if not math.isclose(ours[0][1], theirs[0][1], rel_tol=1e-5):
            sys.exit(f"{name} gives {ours[0][1]} under Pellucid, and {theirs[0][1]} in CuPy")
        peer, own = (min(seconds for seconds, _ in calls[1:]) for calls in (theirs, ours))
        ratios.append(own / peer)
        print(f"{name:<13} {peer * 1e3:7.2f} ms in CuPy, {own * 1e3:7.2f} ms: {ratios[-1]:.2f}×", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    main()
