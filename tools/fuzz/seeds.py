"""Writes a few valid inputs for each parser, into a folder of its name under the one that is given."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

CASES = Path(__file__).parents[2] / "tests" / "cases"
HEADER = json.dumps(
    {"__metadata__": {"a": "b"}, "x": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
).encode()
TEXTS = {
    "safetensors": [len(HEADER).to_bytes(8, "little") + HEADER + bytes(8)],
    "options": [
        b"nan-check=strict, fusion-min-ops=3,sensible",
        b'[debug]\nnan-check = "on"\nfusion = false\n',
    ],
    "formats": [b"\x04\x03\x0bi={:>4} x={:+8.3f} {{}}", b"\x05\x04\x0b%-5lld %08.2e %%"],
    "dynolog": [
        b"ACTIVITIES_LOG_FILE=/tmp/a.json\nPROFILE_START_TIME=0\nACTIVITIES_DURATION_MSECS=500\n",
        b"PROFILE_START_ITERATION=0\nPROFILE_START_ITERATION_ROUNDUP=2\nACTIVITIES_ITERATIONS=3\n",
    ],
}


def write_seeds(root: Path) -> None:
    for name in ("onnx", "npy", "npz", *TEXTS):
        (root / name).mkdir(parents=True, exist_ok=True)
    for model in CASES.glob("*/model.onnx"):
        shutil.copy(model, root / "onnx" / model.parent.name)
    arrays = [np.arange(6, dtype=">f4").reshape(2, 3).T, np.array(True), np.zeros((0, 2), "i2")]
    for number, array in enumerate(arrays):
        np.save(root / "npy" / str(number), array)
    np.savez(root / "npz" / "stored", *arrays)
    np.savez_compressed(root / "npz" / "deflated", *arrays)
    for name, texts in TEXTS.items():
        for number, text in enumerate(texts):
            (root / name / str(number)).write_bytes(text)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
