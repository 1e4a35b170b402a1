"""Tensor files as NumPy and others write them, and files that are broken."""

import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
from driver import assert_same, floats, identity_model, make_model, node
from onnx import numpy_helper

CUBE = np.arange(24).reshape(2, 3, 4)
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", ml_dtypes.bfloat16]


def read_through(cli, example, flag, value):
    return cli.outputs(identity_model(example), None, flag, value)["y"]


def refusal(cli, content):
    (cli.folder / "bad").write_bytes(content)
    return cli.error("run", *cli.files(identity_model(floats(1, 2))), "--inputs", "bad")


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def safetensors(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_passes_through_npz(cli, dtype):
    x = CUBE.astype(dtype)
    assert_same(cli.outputs(identity_model(x), {"x": x})["y"], x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(CUBE, "<f4"),
        CUBE.astype(">f8"),
        np.asfortranarray(CUBE, ">i2"),
        np.array(2.5, ">f2"),
        np.zeros((3, 0), "f4"),
    ],
    ids=["fortran", "big-endian", "both", "0-d", "empty"],
)
def test_npy_variants(cli, x, version):
    with open(cli.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    native = x.astype(x.dtype.newbyteorder("="))
    assert_same(read_through(cli, native, "--input", "x=x.npy"), native)


def test_npy_headers_of_other_writers(cli):
    header = '{"shape":(2L,),"fortran_order":False,"descr":"<f4"}\n'
    (cli.folder / "x.npy").write_bytes(npy(header, floats(1, 2).tobytes()))
    assert_same(read_through(cli, floats(1, 2), "--inputs", "x.npy"), floats(1, 2))


def test_any_byte_but_zero_is_true(cli):
    x = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert cli.outputs(make_model([node("Not", "x")], {"x": x}), {"x": x})["y"].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz_variants(cli, compression, zip64, monkeypatch):
    if zip64:  # Makes even a small archive keep its sizes and offsets in the 64-bit records.
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    with zipfile.ZipFile(cli.folder / "x.npz", "w", compression) as archive:
        archive.writestr("__MACOSX/._x.npy", "a shadow file")
        with archive.open("x.npy", "w", force_zip64=zip64) as entry:
            np.save(entry, CUBE)
    monkeypatch.undo()
    assert_same(read_through(cli, CUBE, "--inputs", "x.npz"), CUBE)


def test_safetensors_are_read_even_unaligned(cli):
    header = {
        "__metadata__": {"format": "pt"},
        "x": {"dtype": "F32", "shape": [2], "data_offsets": [1, 9]},
        "extra": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]},
    }
    (cli.folder / "x.safetensors").write_bytes(safetensors(header, b"\0" + floats(1, 2).tobytes()))
    assert_same(read_through(cli, floats(1, 2), "--inputs", "x.safetensors"), floats(1, 2))


def test_outputs_in_the_other_formats(cli):
    words = cli.files(identity_model(CUBE), {"x": CUBE})
    cli("run", *words, "--output", "y.npy")
    assert_same(np.load(cli.folder / "y.npy"), CUBE)
    cli("run", *words, "--output", "y.safetensors")
    content = (cli.folder / "y.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    assert json.loads(content[8:start]) == {
        "y": {"dtype": "I64", "shape": [2, 3, 4], "data_offsets": [0, 192]}
    }
    assert content[start:] == CUBE.tobytes()


@pytest.mark.parametrize("names", [("a", "b"), ("", "")])
def test_a_folder_of_protobuf_tensors(cli, names):
    a, b = floats(5, 7), floats(1, 2)
    (cli.folder / "data").mkdir()
    for stem, name, array in [("input_0", names[0], a), ("input_1", names[1], b), ("output_0", "a", b)]:
        (cli.folder / "data" / f"{stem}.pb").write_bytes(
            numpy_helper.from_array(array, name).SerializeToString()
        )
    model = make_model([node("Sub", "a b")], {"a": a, "b": b})
    assert_same(cli.outputs(model, None, "--inputs", "data")["y"], a - b)


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (np.array([{}, 1], object), "pickled"),
        (np.array(["a", "b"]), "strings"),
        (np.zeros(2, complex), "complex"),
        (np.zeros(2, [("a", "f4")]), "structured"),
    ],
)
def test_arrays_of_other_things_are_refused_only_if_needed(cli, x, reason):
    model = identity_model(floats(1, 2))
    message = cli.error("run", *cli.files(model, {"x": x}))
    assert reason in message
    assert 'inputs.npz: array "x"' in message
    assert '"labels"; ignored' in cli("run", *cli.files(model, {"x": floats(1, 2), "labels": x})).stderr


def float_npy(shape, data=b""):
    return npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", data)


def float_safetensors(shape, offsets):
    return safetensors({"x": {"dtype": "F32", "shape": shape, "data_offsets": offsets}}, bytes(8))


BROKEN = {
    "an empty file": b"",
    "unknown kind": b"1.0, 2.0\n",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "takes 8 bytes, but the data has 4": float_npy("(2,)", bytes(4)),
    "takes 8 bytes, but the data has 12": float_npy("(2,)", bytes(12)),
    "takes 4000000000000 bytes": float_npy("(1000000, 1000000)"),
    "more elements than the limit": float_npy("(4294967296, 4294967296)"),
    "fits 64 bits": float_npy("(99999999999999999999,)"),
    "negative extent": float_npy("(-2,)"),
    "33 axes": float_npy(str((1,) * 33), bytes(4)),
    "npy version 4": b"\x93NUMPY\4\0\0\0\0\0",
    "ends at byte 16 of 8": float_safetensors([4], [0, 16]),
    "takes 12 bytes": float_safetensors([3], [0, 8]),
    "whole numbers": float_safetensors([-2], [0, 8]),
    "not a JSON object": struct.pack("<Q", 2) + b"{[",
    "past the format's limit": struct.pack("<Q", 2**31) + b"{",
}


@pytest.mark.parametrize("reason", BROKEN)
def test_broken_files_are_named(cli, reason):
    message = refusal(cli, BROKEN[reason])
    assert message.startswith("error: bad: ")
    assert reason in message


def test_an_archive_that_claims_a_huge_array_is_refused(cli):
    with zipfile.ZipFile(cli.folder / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", float_npy("(2,)", bytes(8)))
        archive.getinfo("x.npy").file_size = 2**45
    assert "damaged" in refusal(cli, (cli.folder / "x.npz").read_bytes())
