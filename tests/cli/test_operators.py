"""What ONNX's node cases leave out: older opsets, folding on the host, rounding, and who gets the blame."""

import numpy as np
import onnxruntime
import pytest
from driver import assert_same, floats, make_model, node
from onnx import TensorProto, numpy_helper

X = np.random.default_rng(0).standard_normal((2, 3, 4)).astype("f4")
END = 2**63 - 1
CHANNELS = floats(1, 2, 3)


def expect_as_onnx_runtime(cli, model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    for actual, wanted in zip(cli.outputs(model, inputs).values(), expected, strict=True):
        assert_same(actual, wanted, 1e-4)


OLDER_OPSETS = [
    (7, node("Clip", "x", min=-0.5), {}),
    (7, node("Slice", "x", starts=[1, -3], ends=[END, -1], axes=[2, 1]), {}),
    (7, node("Pad", "x", pads=[0, 1, -1, 1, 0, 2], value=1.5), {}),
    (7, node("Split", "x", "y z", axis=2, split=[1, 3]), {}),
    (7, node("TopK", "x", "y z", k=2, axis=1), {}),
    (7, node("Dropout", "x", ratio=0.3), {}),
    (7, node("BatchNormalization", "x s s s s", spatial=0), {"s": np.abs(X[0])}),
    (9, node("BatchNormalization", "x s s s s", epsilon=0.1), {"s": CHANNELS}),
    (9, node("Scatter", "x i u", axis=1), {"i": [[[2, 0]]], "u": floats([[7, 8]])}),
    (10, node("Slice", "x a b c d"), {"a": [-1], "b": [-END], "c": [2], "d": [-2]}),
    (11, node("Softmax", "x"), {}),
    (11, node("LogSoftmax", "x", axis=0), {}),
    (11, node("Hardmax", "x"), {}),
    (11, node("Unsqueeze", "x", axes=[-1, 0]), {}),
    (11, node("ReduceSum", "x", axes=[0, -1], keepdims=0), {}),
    (11, node("GatherElements", "x i", axis=2), {"i": [[[3, -1], [0, 1]]]}),
    (13, node("ReduceL2", "x", axes=[1]), {}),
    (13, node("ReduceMax", "x"), {}),
    (13, node("Split", "x", "y z", axis=-1), {}),
    (13, node("Gather", "x i", axis=1), {"i": -1}),
    (15, node("Pow", "x e"), {"e": [[[[3]]]]}),
    (18, node("Pad", "x p _ a", mode="edge"), {"p": [2, 1], "a": [-2]}),
]


@pytest.mark.parametrize(
    ("opset", "operator", "weights"), OLDER_OPSETS, ids=lambda part: getattr(part, "op_type", "")
)
def test_older_opsets_and_constant_arguments(cli, opset, operator, weights):
    model = make_model([operator], {"x": X}, weights, " ".join(operator.output), opset)
    expect_as_onnx_runtime(cli, model, {"x": X})


A, B = np.array([[7, -7, 0], [-9, 4, 2**40]]), np.array([2, -3, 5])
INTEGERS = {
    "a": A,
    "b": B,
    "t": A > 0,
    "f": B < 0,
    "zero": [0],
    "back": [-1],
    "pair": [1, -2],
    "one": 1,
    "nine": 9,
}
FOLDED = [
    *(
        node(name, "a b")
        for name in ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Equal", "Less", "GreaterOrEqual"]
    ),
    *(node(name, "t f") for name in ["And", "Or", "Xor"]),
    *(node(name, "a") for name in ["Neg", "Abs", "Transpose", "Flatten", "Shape", "Size"]),
    *(node(name, "a back") for name in ["Reshape", "Unsqueeze", "Gather"]),
    node("Div", "a nine"),
    node("Mod", "a nine"),
    node("Mod", "a b", fmod=1),
    node("Not", "t"),
    node("Where", "t a b"),
    node("Cast", "a", to=TensorProto.INT8),
    node("Cast", "a", to=TensorProto.BOOL),
    node("Cast", "nine", to=TensorProto.FLOAT),
    node("Gather", "a pair"),
    node("Gather", "a pair", axis=1),
    node("Concat", "b pair", axis=0),
    node("Concat", "a a", axis=1),
    node("Slice", "a back zero back back"),
    node("Split", "b", "y z", num_outputs=2),
    node("Range", "one nine one"),
    node("Range", "nine one one"),
    node("ReduceProd", "b"),
    node("Clip", "nine one one"),
]


@pytest.mark.parametrize("operator", FOLDED, ids=lambda operator: operator.op_type)
def test_integers_on_the_host_and_on_the_device(cli, operator):
    values = {name: np.asarray(INTEGERS[name]) for name in operator.input}
    outputs = " ".join(operator.output)
    expect_as_onnx_runtime(cli, make_model([operator], None, values, outputs), {})
    expect_as_onnx_runtime(cli, make_model([operator], values, None, outputs), values)


def test_shapes_as_pytorch_computes_them(cli):
    nodes = [
        node("Shape", "wanted", "rank"),
        node("ConstantOfShape", "rank", "ones", value=numpy_helper.from_array(np.array([1]))),
        node("Mul", "ones minus", "open"),
        node("Equal", "wanted open", "is_open"),
        node("Where", "is_open ones wanted", "target"),
        node("Expand", "x target", "y"),
        node("Size", "y", "count"),
        node("Cast", "count", "real", to=TensorProto.FLOAT),
        node("Div", "real eight", "eighth"),
        node("Cast", "eighth", "rows", to=TensorProto.INT64),
        node("Concat", "rows minus", "shape", axis=0),
        node("Reshape", "y shape", "z"),
    ]
    weights = {"wanted": [2, -1, -1, 4], "minus": [-1], "eight": floats(8)}
    expect_as_onnx_runtime(cli, make_model(nodes, {"x": X}, weights, "y z"), {"x": X})


BIG = np.full((1, 4), 300, "f2")


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (node("ReduceL2", "x"), 600),
        (node("Gemm", "x x", alpha=0.125, transB=1), 45000),
        (node("RMSNormalization", "x x"), 300),
        (node("LpNormalization", "x"), 0.5),
        (node("Mish", "x"), 300),
        (node("Elu", "x"), 300),
        (node("Softplus", "x"), 300),
    ],
    ids=lambda part: getattr(part, "op_type", ""),
)
def test_an_operator_of_several_steps_rounds_once_and_stays_quiet(cli, operator, expected):
    model = make_model([operator], {"x": BIG}, opset=23)
    result = cli.outputs(model, {"x": BIG}, "--debug", "nan-check=strict")["y"]
    assert result.dtype == np.float16
    assert np.all(result == np.float16(expected))


def cause_of(cli, nodes, inputs, weights=None):
    return cli.check(make_model(nodes, inputs, weights), inputs, status=1)["faults"][0]


@pytest.mark.parametrize(
    "operator",
    [
        node("ReduceSumSquare", "x"),
        node("Gemm", "x x", alpha=0.5, transB=1),
        node("Einsum", "x x", equation="ij,kj"),
    ],
)
def test_an_operator_of_several_steps_is_blamed_as_one(cli, operator):
    cause = cause_of(cli, [operator], {"x": BIG})
    assert (cause["kind"], cause["op"], cause["index"]) == ("inf", operator.op_type, [0, 0])


def test_a_fault_among_constants_is_reported_at_its_node(cli):
    weights = {"big": np.float32(1e30), "minus": np.float32(-1)}
    for first in [node("Mul", "big big", "c"), node("Sqrt", "minus", "c")]:
        assert cause_of(cli, [first, node("Add", "x c")], {"x": X}, weights)["node"] == "c"
    narrowed = [node("Cast", "big", "c", to=TensorProto.FLOAT16), node("Add", "x c")]
    assert cause_of(cli, narrowed, {"x": BIG}, weights)["op"] == "Cast"


def test_a_nan_constant_is_named_as_the_source(cli):
    assert cause_of(cli, [node("Add", "x eps")], {"x": X}, {"eps": np.float32("nan")})["source"] == "eps"


@pytest.mark.parametrize(
    "activation", ["Relu", "LeakyRelu", "HardSigmoid", "Elu", "ThresholdedRelu", "Shrink", "Hardmax"]
)
def test_no_activation_hides_a_nan(cli, activation):
    assert cause_of(cli, [node("Sqrt", "x", "r"), node(activation, "r")], {"x": floats(1, -1)})["node"] == "r"


def test_comparing_a_value_with_itself_is_only_a_question(cli):
    nodes = [node("Sqrt", "x", "r"), node("Equal", "r r", "good"), node("Where", "good r x")]
    saved = cli.outputs(make_model(nodes, {"x": floats(4, -1)}), {"x": floats(4, -1)}, "--debug", "nan-check")
    assert_same(saved["y"], floats(2, -1))


@pytest.mark.parametrize(
    ("operator", "index"),
    [
        (node("Gather", "x i"), 2),
        (node("Gather", "x i"), [0, 2]),
        (node("GatherElements", "x i"), [[[2]]]),
        (node("GatherND", "x i"), [2, 0]),
        (node("ScatterElements", "x i u"), [[[2]]]),
        (node("ScatterND", "x i u"), [[[[2, 0, 0]]]]),
    ],
)
def test_a_bad_constant_index_is_a_fault_of_its_node(cli, operator, index):
    cause = cause_of(cli, [operator], {"x": X}, {"i": index, "u": floats([[1]])})
    assert (cause["kind"], cause["op"], cause["value"], cause["limit"]) == (
        "out-of-bounds",
        operator.op_type,
        2,
        2,
    )


def test_a_fault_on_the_way_to_a_shape_is_reported(cli):
    nodes = [
        node("Sqrt", "n", "r"),
        node("Cast", "r", "shape", to=TensorProto.INT64),
        node("Expand", "n shape"),
    ]
    assert cause_of(cli, nodes, {"n": floats(-4)})["node"] == "r"


@pytest.mark.parametrize(
    ("operator", "weight", "reason"),
    [
        (node("Add", "x w"), np.float16(1), "must have one dtype, but are float32[2, 3, 4] and float16[]"),
        (node("Add", "x w"), floats(1, 2), "[2, 3, 4]"),
        (node("MatMul", "x w"), np.ones((3, 3), "f4"), "[3, 3]"),
        (node("Reshape", "x w"), [5, -1], "cannot reshape float32[2, 3, 4] to [5, -1]"),
        (node("Reshape", "x w"), [2**62, 2**62, -1], "cannot reshape"),
        (node("ConstantOfShape", "w"), [2**40, 2**40], "more elements than the limit"),
        (node("Squeeze", "x w"), [1], "cannot drop axis 1"),
        (node("ReduceSum", "x w"), [3], "axis 3 is out of range"),
        (node("Split", "x w", "y z"), [1, 2], "cannot split"),
        (node("Slice", "x w w w w"), [0], "step cannot be 0"),
        (node("Range", "w w w"), 0, "steps of 0"),
        (node("LRN", "x", size=-(2**63)), 0, "size must be positive"),
    ],
)
def test_errors_while_running_name_the_node(cli, operator, weight, reason):
    operator.name = "culprit"
    message = cli.error("run", *cli.files(make_model([operator], {"x": X}, {"w": weight}), {"x": X}))
    assert message.startswith(f"error: {operator.op_type}: ")
    assert reason in message
    assert "node culprit" in message
