"""Runs public models beside ONNX Runtime, and checks them in float32 and bfloat16. Exits with 1 on any trouble.

Models that are not in the folder yet are exported first, by export_models.py.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import pellucid as pel
from export_models import export, parse_arguments


def troubles_of(path: Path) -> list[str]:
    model = pel.Model(path)
    inputs = {name: np.asarray(array) for name, array in model.seeded_inputs().items()}
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    expected = onnxruntime.InferenceSession(path, options).run(None, inputs)
    error = 0.0
    for actual, wanted in zip(model.execute(inputs).values(), expected, strict=True):
        if actual.shape != wanted.shape:
            return [f"an output is {actual.shape}, not {wanted.shape}"]
        gap = np.abs(np.asarray(actual) - wanted).max(initial=0)
        error = max(error, gap / np.abs(wanted).max(initial=1e-30))
    troubles = [] if error < 1e-4 else ["it differs from ONNX Runtime"]
    troubles += [
        str(report)
        for report in (model.check(inputs), model.convert("bf16").check(inputs))
        if not report.clean
    ]
    print(
        f"{path.parent.name}/{path.name}: within {error:.1e} of ONNX Runtime",
        *troubles or ["clean"],
        sep="; ",
    )
    return troubles


if __name__ == "__main__":
    chosen = parse_arguments(__doc__)
    paths = [path for name in chosen.names for path in sorted(export(name, chosen.folder).glob("*.onnx"))]
    sys.exit(any([troubles_of(path) for path in paths]))
