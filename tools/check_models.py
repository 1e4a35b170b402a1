"""Runs public models beside ONNX Runtime, and checks them in float32 and bfloat16.

Exits with 1 on any trouble. Models that are not in the folder yet are exported first.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import pellucid as pel
from export_models import export, parse_arguments


def error_of(actual: Iterable[Any], expected: Iterable[Any]) -> float:
    """The largest gap in any output, over that output's largest magnitude."""
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(actual, expected, strict=True)]
    return float(
        max(
            np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1e-30) if a.shape == b.shape else np.inf
            for a, b in pairs
        )
    )


def troubles_of(path: Path) -> list[str]:
    model = pel.Model(path)
    inputs = {name: np.asarray(array) for name, array in model.seeded_inputs().items()}
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    theirs = onnxruntime.InferenceSession(path, options).run(None, inputs)
    ours = model.execute(inputs).values()
    error = error_of(ours, theirs)
    troubles = []
    if not error < 1e-4:
        # Some inputs magnify rounding. Then Pellucid must at least be the nearer of the two to float64.
        exact = model.convert("f64").execute(inputs).values()
        if not error_of(ours, exact) <= error_of(theirs, exact) < 1e-3:
            troubles.append("it differs from ONNX Runtime")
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
