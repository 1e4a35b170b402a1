"""all-MiniLM-L6-v2 against ONNX Runtime, on PELLUCID_DEVICE or else the CPU.

The model is downloaded from Hugging Face, unless PELLUCID_MINILM names a file.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from driver import Cli
from onnx import numpy_helper


@pytest.fixture(scope="module")
def path():
    if "PELLUCID_MINILM" in os.environ:
        return Path(os.environ["PELLUCID_MINILM"]).resolve(strict=True)
    hub = pytest.importorskip("huggingface_hub")
    try:
        return Path(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except Exception as error:  # The hub's errors share no base class.
        pytest.skip(f"MiniLM could not be downloaded: {error}")


@pytest.fixture(scope="module")
def session(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def weight_named(model, name):
    return next(weight for weight in model.graph.initializer if weight.name == name)


@pytest.fixture(scope="module")
def vocabulary(path):
    return weight_named(onnx.load(path), "embeddings.word_embeddings.weight").dims[0]


@pytest.fixture
def cli(program, tmp_path):
    return Cli(program, tmp_path, os.environ.get("PELLUCID_DEVICE", "cpu"))


def padded_batch(vocabulary, batch, length):
    random = np.random.default_rng(length)
    lengths = random.integers(1, length + 1, (batch, 1))
    mask = (np.arange(length) < lengths).astype(np.int64)
    return {
        "input_ids": random.integers(0, vocabulary, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, (batch, length)) * mask,
    }


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 16), (3, 37), (8, 128)])
def test_matches_onnx_runtime_under_nan_check(cli, path, session, vocabulary, batch, length):
    inputs = padded_batch(vocabulary, batch, length)
    actual = cli.outputs(path, inputs, "--debug", "nan-check")["last_hidden_state"]
    np.testing.assert_allclose(actual, session.run(None, inputs)[0], rtol=0, atol=1e-4, strict=True)


def test_checks_change_no_bit(cli, path, vocabulary):
    inputs = padded_batch(vocabulary, 3, 37)
    unchecked, checked = (cli.outputs(path, inputs, "--debug", f"nan-check={mode}") for mode in ("off", "on"))
    assert unchecked["last_hidden_state"].tobytes() == checked["last_hidden_state"].tobytes()


def test_checks_clean(cli, path, vocabulary):
    for report in (
        cli.check(path, padded_batch(vocabulary, 3, 37)),
        cli.check(path, None, "--shape", "input_ids=1x16"),
    ):
        assert (report["verdict"], report["notes"]) == ("clean", [])


def test_a_token_past_the_vocabulary(cli, path, vocabulary):
    inputs = padded_batch(vocabulary, 3, 37)
    inputs["input_ids"][1, 0] = vocabulary
    cause = cli.check(path, inputs, status=1)["faults"][0]
    assert (cause["node"], cause["value"], cause["limit"]) == (
        "/embeddings/word_embeddings/Gather",
        vocabulary,
        vocabulary,
    )


PRODUCT = "/encoder/layer.3/intermediate/dense/MatMul"


def with_weight_changed(path, node_name, where, value):
    """The model with part of one node's weight replaced, and that weight's name."""
    model = onnx.load(path)
    weight = weight_named(model, next(node for node in model.graph.node if node.name == node_name).input[1])
    values = numpy_helper.to_array(weight).copy()
    values[where] = value
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    return model, weight.name


@pytest.mark.parametrize(
    ("node_name", "columns"), [(PRODUCT, [7]), ("/encoder/layer.1/output/LayerNorm/Mul", range(100, 200))]
)
def test_a_huge_weight_names_the_node_that_overflows(cli, path, vocabulary, node_name, columns):
    model, _ = with_weight_changed(path, node_name, np.s_[..., columns], 3e38)
    cause = cli.check(model, padded_batch(vocabulary, 3, 37), status=1)["faults"][0]
    assert cause["node"] == node_name
    assert cause["index"][-1] in columns


def test_a_nan_weight_is_named_as_the_source(cli, path, vocabulary):
    model, name = with_weight_changed(path, PRODUCT, np.s_[5, 7], np.nan)
    cause = cli.check(model, padded_batch(vocabulary, 3, 37), status=1)["faults"][0]
    assert (cause["kind"], cause["source"], cause["index"]) == ("nan", name, [5, 7])
