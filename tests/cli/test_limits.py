"""Small files that ask for too much. Each is refused by name, in 1 GiB and 10 s of processor time."""

import io
import json
import os
import zipfile

import numpy as np
import pytest
from driver import floats, identity_model, make_model, node
from onnx import TensorProto, helper, numpy_helper

X = floats(1, 2)
# A sanitizer reserves terabytes, and is slow.
CAPPED = [] if "PELLUCID_TEST_SANITIZED" in os.environ else ["prlimit", f"--data={1 << 30}", "--cpu=10"]


def nested_graphs(depth):
    """Encoded here, since protobuf will not write a message that is very deep."""
    graph_attribute_node, model = [6, 5, 1], 7
    headers, length = [], 0
    for field in [*graph_attribute_node * depth, model]:
        header, rest = [field << 3 | 2], length
        while rest >= 128:
            header.append(rest & 127 | 128)
            rest >>= 7
        headers.append(bytes([*header, rest]))
        length += len(headers[-1])
    return identity_model(X).SerializeToString() + b"".join(reversed(headers))


def functions(count, calls, last="Identity"):
    """Each function calls the next one `calls` times."""
    model = make_model([node("f0", "x", domain="local")], {"x": X})
    model.opset_import.append(helper.make_opsetid("local", 1))
    for number in range(count):
        callee = f"f{number + 1}" if number + 1 < count else last
        domain = "" if callee == "Identity" else "local"
        body = [node(callee, f"v{k}", f"v{k + 1}", domain=domain) for k in range(calls)]
        model.functions.append(
            helper.make_function("local", f"f{number}", ["v0"], [f"v{calls}"], body, model.opset_import)
        )
    return model


def with_weight(shape):
    return make_model([node("Identity", "w")], {}, {"w": TensorProto(name="w", data_type=1, dims=shape)})


def with_sparse_weight(shape):
    model = make_model([node("Identity", "w")])
    parts = numpy_helper.from_array(floats(1), "w"), numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model


def applied(op_type, *constants, **attributes):
    """`op_type` of an input of two floats, and of some constants."""
    weights = {f"c{k}": value for k, value in enumerate(constants) if value is not None}
    names = ["_" if value is None else f"c{k}" for k, value in enumerate(constants)]
    return make_model([node(op_type, " ".join(["x", *names]), **attributes)], {"x": X}, weights)


MODELS = {
    "33 axes": (lambda: with_weight([1] * 33), "32"),
    "a million axes": (lambda: with_weight([1] * 10**6), "32"),
    "an input of 33 axes": (lambda: identity_model(("f4", [1] * 33)), "32"),
    "a reshape to 33 axes": (lambda: applied("Reshape", [2] + [1] * 32), "32"),
    "2^64 elements": (lambda: with_weight([2**32] * 2), "limit"),
    "an input of 2^60": (lambda: identity_model(("f4", [2**30] * 2)), "limit"),
    "an input of 4 TiB": (lambda: identity_model(("f4", [2**20] * 2)), "memory|no room"),
    "a sparse weight of 4 GiB": (lambda: with_sparse_weight([2**30]), "2 GiB"),
    "an Expand to 2^61": (lambda: applied("Expand", [2**60, 1]), "limit"),
    "an Expand to 8 TiB": (lambda: applied("Expand", [2**40, 1]), "memory|no room"),
    "a Tile past int64": (lambda: applied("Tile", [2**62]), str(2**47)),
    "a Pad past int64": (lambda: applied("Pad", [2**62, 2**62]), "limit"),
    "a Resize to 2^40": (lambda: applied("Resize", None, None, [2**40]), "limit"),
    "a Split into 2^40": (lambda: applied("Split", num_outputs=2**40), "num_outputs"),
    "a Range of 2^62": (
        lambda: make_model([node("Range", "a b c")], {}, {"a": 0, "b": 2**62, "c": 1}),
        "limit",
    ),
    "graphs 65 deep": (lambda: nested_graphs(65), "64 deep"),
    "graphs 20,000 deep": (lambda: nested_graphs(20_000), "64 deep"),
    "functions 70 deep": (lambda: functions(70, 1), "more than 64"),
    "a function that calls itself": (lambda: functions(1, 2, "f0"), "calls itself"),
    "functions of 2^60 nodes": (lambda: functions(60, 2), "nodes"),
}


def npy(header):
    return b"\x93NUMPY\x02\x00" + len(header).to_bytes(4, "little") + header.encode() + bytes(8)


def shaped_npy(shape):
    return npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def npz(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", member)
    return buffer.getvalue()


def safetensors(header):
    return len(header).to_bytes(8, "little") + header.encode() + bytes(8)


def shaped_safetensors(shape):
    return safetensors(json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": [0, 8]}}))


TENSORS = {
    "npy of 33 axes": (lambda: shaped_npy((2,) + (1,) * 32), "32"),
    "npy of 2^80 elements": (lambda: shaped_npy((2**40, 2**40)), "limit"),
    "npy of a million brackets": (lambda: shaped_npy("(" * 10**6), "header"),
    "npz of 4 TiB": (lambda: npz(shaped_npy((2**40,))), "bytes"),
    "safetensors of 33 axes": (lambda: shaped_safetensors([2] + [1] * 32), "32"),
    "safetensors of 2^80 elements": (lambda: shaped_safetensors([2**40, 2**40]), "limit"),
    "safetensors a million deep": (lambda: safetensors('{"x":' + "[" * 10**6 + "]" * 10**6 + "}"), "missing"),
}

CONFIGS = {
    "2 MiB": ("#" * (2 << 20), "MiB|larger"),
    "brackets": ("[debug]\nfusion = " + "[" * 500_000, "nested|deep"),
    "dots": ("[" + "a." * 400_000 + "a]", "nested|deep"),
}


@pytest.fixture
def refused(cli):
    def check(reason, *words):
        message = cli(*words, status=2, launcher=CAPPED).stderr
        assert len(message) < 2000
        assert any(word in message for word in reason.split("|")), message

    return check


@pytest.mark.parametrize("name", MODELS)
def test_a_model(cli, refused, name):
    make, reason = MODELS[name]
    model = make()
    (cli.folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    refused(reason, "run", "model.onnx")


@pytest.mark.parametrize("name", TENSORS)
def test_a_tensor_file(cli, refused, name):
    make, reason = TENSORS[name]
    (cli.folder / "tensors").write_bytes(make())
    refused(reason, "run", *cli.files(identity_model(X)), "--inputs", "tensors")


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_file(cli, refused, name):
    text, reason = CONFIGS[name]
    (cli.folder / "pellucid.toml").write_text(text)
    refused(reason, "config")
