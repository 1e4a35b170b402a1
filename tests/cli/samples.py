"""Small float32 models that go wrong as float16, and the cases in tests/cases."""

import json

import numpy as np
from driver import REPOSITORY, declare, make_model, node

RANDOM = np.random.default_rng(1)
CASES = sorted(path for path in (REPOSITORY / "tests" / "cases").iterdir() if path.is_dir())
FAULTY = [case for case in CASES if json.loads((case / "expected.json").read_text())["verdict"] == "fault"]
ATTENTION = [
    REPOSITORY / "examples" / "attention.onnx",
    "--inputs",
    REPOSITORY / "examples" / "attention.npz",
]


def words_for(case):
    return [case / "model.onnx", "--inputs", case / "inputs.npz"]


def batch(scale):
    return {"x": (RANDOM.standard_normal((4, 16)) * scale).astype("f4")}


def normalizing_model():
    """From a scale of about 100, the squares overflow float16 and the output is zeros."""
    nodes = [
        node("MatMul", "x w", "h", "project"),
        node("Mul", "h h", "squares", "square"),
        node("ReduceMean", "squares last", "mean", "average"),
        node("Sqrt", "mean", "root", "root"),
        node("Div", "h root", "normal", "divide"),
        node("MatMul", "normal w", "z", "mix"),
        node("Tanh", "z", "y", "squash"),
    ]
    weights = {"w": (np.random.default_rng(2).standard_normal((16, 16)) / 4).astype("f4"), "last": [-1]}
    model = make_model(nodes, {"x": ("f4", ["batch", 16])}, weights)
    model.graph.output[0].CopyFrom(declare("y", ("f4", ["batch", 16])))
    return model
