"""Convolutions on each layout, and the operators of ONNX Runtime's optimiser, against ONNX Runtime."""

import os

import numpy as np
import onnxruntime
import pytest
from driver import Cli, assert_same, make_model, node
from onnx import helper

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype("f4")


def ints(*values):
    return np.array(values, "i4")


def expect_as_onnx_runtime(cli, operator, inputs):
    model = make_model([operator], inputs, outputs=" ".join(filter(None, operator.output)))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for actual, wanted in zip(
        cli.outputs(model, inputs, "--debug", "nan-check").values(), expected, strict=True
    ):
        assert_same(actual, wanted, 2e-4)


CONVOLUTIONS = [
    ("Conv", (2, 3, 11, 9), (5, 3, 3, 2), {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}),
    ("Conv", (3, 8, 6, 6), (16, 8, 1, 1), {"strides": [2, 2]}),
    ("Conv", (1, 4, 17), (6, 2, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
    ("Conv", (2, 4, 7, 7), (4, 1, 3, 3), {"group": 4, "pads": [1, 1, 1, 1]}),
    ("Conv", (1, 2, 5, 4, 6), (3, 2, 2, 2, 3), {}),
    (
        "ConvTranspose",
        (2, 4, 5, 3),
        (4, 4, 3, 3),
        {"strides": [2, 3], "pads": [1, 0, 0, 1], "output_padding": [1, 1]},
    ),
]


@pytest.mark.parametrize(("kind", "image", "weight", "attributes"), CONVOLUTIONS)
def test_convolutions(program, tmp_path, kind, image, weight, attributes):
    cli = Cli(program, tmp_path, os.environ.get("PELLUCID_TEST_DEVICE", "cpu"))
    inputs = {"x": normal(*image), "w": normal(*weight), "b": normal(weight[0])}
    expect_as_onnx_runtime(cli, node(kind, "x w b", **attributes), inputs)


X = normal(2, 3, 16)
ROW = {"g": normal(16), "b": normal(16)}
ANGLES = {"cos": np.cos(normal(8, 4)), "sin": np.sin(normal(8, 4))}
PROJECTION = {"x": X, "w": normal(16, 48) / 4, "b": normal(48)}
KEYS = {"q": X, "k": normal(2, 5, 16), "v": normal(2, 5, 16)}
FUSED = [
    ("BiasGelu", "x b", "y", {"x": X, "b": ROW["b"]}, {}),
    ("FastGelu", "x b", "y", {"x": X, "b": ROW["b"]}, {}),
    ("Gelu", "x", "y", {"x": X}, {}),
    ("QuickGelu", "x", "y", {"x": X}, {"alpha": 1.5}),
    ("FusedMatMul", "x w", "y", {"x": X, "w": normal(5, 16)}, {"transB": 1, "alpha": 0.25}),
    (
        "SkipLayerNormalization",
        "x s g b c",
        "y _ _ sum",
        {"x": X, "s": normal(2, 3, 16), **ROW, "c": normal(16)},
        {},
    ),
    ("SkipSimplifiedLayerNormalization", "x s g", "y", {"x": X, "s": normal(2, 3, 16), "g": ROW["g"]}, {}),
    ("Attention", "x w b m", "y", {**PROJECTION, "m": ints(3, 2)}, {"num_heads": 2}),
    ("Attention", "x w b m", "y", {**PROJECTION, "m": ints([1, 1, 0], [1, 0, 1])}, {"num_heads": 4}),
    (
        "Attention",
        "x w b _ p",
        "y present",
        {**PROJECTION, "p": normal(2, 2, 2, 4, 8)},
        {"num_heads": 2, "unidirectional": 1},
    ),
    ("MultiHeadAttention", "q k v b m", "y", {**KEYS, "b": normal(48), "m": ints(5, 2)}, {"num_heads": 2}),
    (
        "GroupQueryAttention",
        "q k v pk pv n t",
        "y keys values",
        {
            "q": normal(1, 1, 32),
            "k": normal(1, 1, 16),
            "v": normal(1, 1, 16),
            "pk": normal(1, 2, 4, 8),
            "pv": normal(1, 2, 4, 8),
            "n": ints(4),
            "t": np.array(5, "i4"),
        },
        {"num_heads": 4, "kv_num_heads": 2},
    ),
    ("RotaryEmbedding", "x p cos sin", "y", {"x": X, "p": np.array([[0, 1, 2], [4, 5, 7]]), **ANGLES}, {}),
    ("RotaryEmbedding", "x p cos sin", "y", {"x": X, "p": np.array([2]), **ANGLES}, {"interleaved": 1}),
    (
        "EmbedLayerNormalization",
        "ids kinds words places segments g b m",
        "y lengths",
        {
            "ids": ints([3, 1, 4]),
            "kinds": ints([0, 1, 1]),
            "words": normal(5, 16),
            "places": normal(4, 16),
            "segments": normal(2, 16),
            **ROW,
            "m": ints([1, 1, 0]),
        },
        {},
    ),
]


@pytest.mark.parametrize(("kind", "names", "outputs", "inputs", "attributes"), FUSED)
def test_fused_operators(cli, kind, names, outputs, inputs, attributes):
    expect_as_onnx_runtime(cli, node(kind, names, outputs, domain="com.microsoft", **attributes), inputs)
