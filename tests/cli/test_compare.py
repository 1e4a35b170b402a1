"""Where two runs part, and which node is to blame."""

import numpy as np
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from samples import ATTENTION, batch, normalizing_model

VALUES = ["h", "squares", "mean", "root", "normal", "z", "y"]


def values_in_numpy(model, inputs):
    return dict(zip(VALUES, ReferenceEvaluator(model).run(VALUES, inputs), strict=True))


def introducers(comparison):
    return [difference["node"] for difference in comparison["differences"] if difference["introduced"]]


def test_devices_agree(cli):
    comparison = cli.json("compare", *cli.files(normalizing_model(), batch(300)), "--against", "cpu")
    assert (comparison["verdict"], comparison["compared"], comparison["first"]) == ("clean", 7, None)


def test_one_node_introduces_what_the_others_inherit(cli):
    cli("compare", *cli.files(normalizing_model(), batch(1)), "--against", "f16")
    words = ["compare", *cli.files(normalizing_model(), batch(300)), "--against", "f16"]
    comparison = cli.json(*words, status=1)
    assert introducers(comparison) == ["square"] and len(comparison["differences"]) == 6
    assert (comparison["first"]["actual"], comparison["outputs_agree"]) == ("inf", False)
    assert "1 introduced, 5 inherited" in cli(*words, status=1).stdout


def test_a_float16_model_against_float32(cli):
    assert introducers(cli.json("compare", *ATTENTION, "--against", "f32", status=1)) == [
        "/layer.2/attn/MatMul"
    ]


def test_saved_tensors_from_a_runtime_with_one_wrong_operator(cli):
    model, inputs = normalizing_model(), batch(1)
    saved = values_in_numpy(model, inputs)
    np.savez(cli.folder / "right.npz", **saved, unrelated=np.ones(2))
    assert "unrelated" in cli("compare", *cli.files(model, inputs), "--against", "right.npz").stderr

    saved["normal"][2, 5] += 0.5
    saved["z"] = saved["normal"] @ numpy_helper.to_array(model.graph.initializer[0])
    saved["y"] = np.tanh(saved["z"])
    np.savez(cli.folder / "wrong.npz", **saved)
    comparison = cli.json("compare", *cli.files(model, inputs), "--against", "wrong.npz", status=1)
    assert [difference["node"] for difference in comparison["differences"]] == ["divide", "mix", "squash"]
    assert (introducers(comparison), comparison["first"]["index"]) == (["divide"], [2, 5])
    cli("compare", *cli.files(model, inputs), "--against", "wrong.npz", "--tolerance", "0.9")


def test_a_folder_of_onnx_test_data(cli):
    model, inputs = normalizing_model(), batch(1)
    (cli.folder / "data").mkdir()
    for name, array in (("input_0", inputs["x"]), ("output_0", values_in_numpy(model, inputs)["y"])):
        (cli.folder / "data" / f"{name}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    assert cli.json("compare", *cli.files(model), "--inputs", "data", "--against", "data")["compared"] == 1


def test_what_cannot_be_compared_is_named(cli):
    words = ["compare", *cli.files(normalizing_model(), batch(1)), "--against"]
    assert "a device, a precision" in cli.error(*words, "gpu")
    np.savez(cli.folder / "other.npz", logits=np.ones(3))
    assert "no saved tensor is named after" in cli.error(*words, "other.npz")
    np.savez(cli.folder / "short.npz", y=np.ones(3))
    assert "its shape is [4, 16], against [3]" in cli(*words, "short.npz", status=1).stdout
