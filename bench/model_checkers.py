"""`pellucid check` beside Polygraphy's `--validate`: the processor time of each, and what each reports.

Needs `pip install polygraphy`. Each command is a new process on one core, with the same model and inputs.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

ROOT = Path(__file__).parents[1]
PRODUCT = "/encoder/layer.3/intermediate/dense/MatMul"
POLYGRAPHY = [sys.executable, "-c", "import sys, polygraphy.tools; sys.exit(polygraphy.tools.main())"]
LOADER = "import os, numpy\ndef load_data():\n    yield dict(numpy.load(os.environ['INPUTS']))\n"


def save_with_overflow(source: Path, path: Path) -> None:
    """One column of a weight in the fourth layer is so large that its product overflows."""
    model = onnx.load(source)
    name = next(node for node in model.graph.node if node.name == PRODUCT).input[1]
    weight = next(each for each in model.graph.initializer if each.name == name)
    values = numpy_helper.to_array(weight).copy()
    values[:, 7] = 3e38
    weight.CopyFrom(numpy_helper.from_array(values, name))
    onnx.save(model, path)


def make_cases(folder: Path) -> dict[str, tuple[Path, Path]]:
    """Each is a model and its inputs."""
    minilm = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    save_with_overflow(minilm, folder / "overflow.onnx")
    tokens, inputs = np.random.default_rng(0).integers(1000, 30000, (8, 128)), folder / "tokens.npz"
    np.savez(inputs, input_ids=tokens, attention_mask=np.ones_like(tokens), token_type_ids=0 * tokens)
    masked = ROOT / "tests/cases/healthy-causal-mask"
    return {
        "MiniLM, healthy": (minilm, inputs),
        f"MiniLM, overflowing in {PRODUCT}": (folder / "overflow.onnx", inputs),
        "float16 attention, overflowing": (ROOT / "examples/attention.onnx", ROOT / "examples/attention.npz"),
        "attention with a mask of -Inf, healthy": (masked / "model.onnx", masked / "inputs.npz"),
    }


def run(command: list[str | Path], **variables: str) -> tuple[float, str]:
    """The processor time, with that of any compiler that it starts, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = done.stdout + done.stderr
    if done.returncode and "fault: " not in printed and "Errors detected in output" not in printed:
        sys.exit(f"{command} failed:\n{printed}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def show(name: str, runs: list[tuple[float, str]]) -> None:
    lines = runs[0][1].splitlines()
    if lines[0].startswith(("fault", "clean")):
        said = lines
    else:  # Polygraphy's log has several lines for each tensor that passed.
        errors = [at for at, line in enumerate(lines) if line.startswith("[E]")]
        said = lines[errors[0] - 1 :] if errors else lines[-1:]
        said = [line.partition(" | Runtime")[0] for line in said if line.startswith("[")]
    print(f"  {name}: {min(seconds for seconds, _ in runs):.2f} s", *said[:10], sep="\n      ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default=ROOT / "build/pellucid", help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="the least time of each command counts")
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        loader = Path(scratch, "loader.py")
        loader.write_text(LOADER)
        for title, (model, inputs) in make_cases(Path(scratch)).items():
            check = [options.command, "check", model, "--inputs", inputs, "--device", "cpu"]
            validate: list[str | Path] = [
                *POLYGRAPHY,
                "run",
                model,
                "--onnxrt",
                "--validate",
                "--data-loader-script",
                loader,
            ]
            commands: dict[str, list[str | Path]] = {
                "pellucid check, empty kernel cache": check,
                "pellucid check, again": check,
                "polygraphy, the outputs": validate,
                "polygraphy, every tensor": [*validate, "--onnx-outputs", "*"],
            }
            runs: dict[str, list[tuple[float, str]]] = {name: [] for name in commands}
            for _ in range(options.rounds):
                cache = tempfile.mkdtemp(dir=scratch)
                for name, command in commands.items():
                    runs[name].append(run(command, PELLUCID_CACHE_DIR=cache, INPUTS=str(inputs)))
            print(title)
            for name in commands:
                show(name, runs[name])


if __name__ == "__main__":
    main()
