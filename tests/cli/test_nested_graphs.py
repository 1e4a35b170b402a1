"""Who gets the blame in loops, functions and folded constants; and a model past 2 GB."""

import numpy as np
from driver import declare, floats, make_model, node
from onnx import TensorProto, helper


def test_a_fault_in_a_loop_names_its_node_and_iteration(cli):
    nodes = [
        node("Identity", "go", "again"),
        node("Sub", "v one", "less"),
        node("Sqrt", "less", "root", "inner"),
    ]
    number, flag = ("f4", [1]), ("bool", [])
    inputs = [declare("i", ("i8", [])), declare("go", flag), declare("v", number)]
    body = helper.make_graph(
        nodes, "body", inputs, [declare("again", flag), declare("less", number), declare("root", number)]
    )
    given = {"x": floats(3.5)}
    model = make_model(
        [node("Loop", "count _ x", "last y", "loop", body=body)], given, {"count": 6, "one": floats(1)}
    )
    fault = cli.check(model, given, "--repro", "small", status=1)["faults"][0]
    assert fault["node"] == "inner" and "iteration 3" in " ".join(fault["scopes"])


def test_a_fault_in_a_function_names_the_call_and_the_node(cli):
    given = {"x": floats(2, 0.5)}
    calls = [node("Ln", "x", "h", "first", domain="own"), node("Ln", "h", "y", "second", domain="own")]
    model = make_model(calls, given)
    model.functions.append(
        helper.make_function("own", "Ln", ["a"], ["b"], [node("Log", "a", "b", "log")], model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("own", 1))
    fault = cli.check(model, given, status=1)["faults"][0]
    assert (fault["node"], fault["index"]) == ("second/log", [1])


def test_a_fault_among_constants_is_reported_on_every_run(cli):
    given = {"x": floats(1, 2)}
    model = make_model(
        [node("Sqrt", "w", "root", "folded"), node("Add", "x root")], given, {"w": floats(4, -1)}
    )
    fault = cli.check(model, given, status=1)["faults"][0]
    assert (fault["node"], fault["index"], fault["operands"]) == ("folded", [1], [-1])


def test_a_weight_past_two_gigabytes(cli):
    rows, last = 2**19 + 3, np.arange(1024, dtype="i4")
    with open(cli.folder / "weights.bin", "wb") as file:
        file.seek((rows - 1) * last.nbytes)
        file.write(last.tobytes())
    table = TensorProto(
        name="table", data_type=TensorProto.INT32, dims=[rows, 1024], data_location=TensorProto.EXTERNAL
    )
    table.external_data.add(key="location", value="weights.bin")
    given = {"i": np.array([rows - 1, 0])}
    outputs = cli.outputs(
        make_model([node("Gather", "table i")], given, {"table": table}), given, "--device", "cpu"
    )
    np.testing.assert_array_equal(outputs["y"], [last, 0 * last])
