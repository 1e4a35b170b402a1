"""Convolutions and pools against loops in NumPy, and faults in and through them."""

import itertools
import math

import numpy as np
import onnxruntime
import pellucid as pel
import pytest
from onnx import TensorProto, helper, numpy_helper


def whole_numbers(seed, *shape, dtype="f4"):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def each_axis(value, x):
    return np.broadcast_to(value, x.ndim - 2)


def taps_of(x, size, stride, padding, dilation, fill=0):
    """For each tap, its element of every window."""
    size, stride, padding, dilation = (each_axis(value, x) for value in (size, stride, padding, dilation))
    padded = np.pad(x.astype("f8"), [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    spans = padded.shape[2:] - (size - 1) * dilation
    for tap in itertools.product(*map(range, size)):
        yield tap, padded[..., *map(slice, tap * dilation, tap * dilation + spans, stride)]


def mixed(x, weights, groups):
    """`weights` are [groups, outputs, channels]."""
    grouped = x.reshape(len(x), groups, -1, math.prod(x.shape[2:]))
    return np.einsum("goc,ngcp->ngop", weights.astype("f8"), grouped).reshape(len(x), -1, *x.shape[2:])


def with_bias(total, bias):
    return total if bias is None else total + bias.reshape(-1, *[1] * (total.ndim - 2))


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    taps = taps_of(x, weight.shape[2:], stride, padding, dilation)
    shape = (groups, -1, weight.shape[1])
    return with_bias(sum(mixed(part, weight[..., *tap].reshape(shape), groups) for tap, part in taps), bias)


def conv_transpose(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    stride, padding, extra, dilation = (each_axis(v, x) for v in (stride, padding, output_padding, dilation))
    spans = (np.array(x.shape[2:]) - 1) * stride + 1
    extents = spans + (np.array(weight.shape[2:]) - 1) * dilation + extra
    total = np.zeros((len(x), groups * weight.shape[1], *extents))
    for tap in np.ndindex(weight.shape[2:]):
        weights = weight[..., *tap].reshape(groups, -1, weight.shape[1]).swapaxes(1, 2)
        total[..., *map(slice, tap * dilation, tap * dilation + spans, stride)] += mixed(x, weights, groups)
    return with_bias(total[..., *map(slice, padding, extents - padding)], bias)


#: The shapes of x and of the weight, and the options.
PLAIN = {
    "1-D": ((2, 8, 21), (20, 8, 3), dict(padding=3, dilation=2)),
    "2-D": ((2, 16, 6, 7), (40, 16, 3, 2), dict(stride=(1, 2), padding=(1, 0))),
    "3-D": ((1, 8, 4, 5, 3), (8, 8, 2, 3, 2), dict(padding=1, stride=(2, 1, 1))),
    "pointwise": ((2, 24, 5, 5), (16, 24, 1, 1), {}),
    "photograph": ((2, 3, 12, 13), (64, 3, 7, 7), dict(stride=2, padding=3)),
    "patches": ((2, 3, 8, 17), (8, 3, 4, 8), dict(stride=(4, 8))),
    "odd photograph": ((2, 3, 12, 13), (18, 3, 5, 5), dict(stride=2, padding=1)),
    "groups": ((1, 48, 6, 6), (24, 12, 3, 3), dict(padding=1, groups=4)),
    "wide groups": ((3, 48, 7, 5), (36, 16, 3, 3), dict(padding=(2, 1), dilation=(2, 1), groups=3)),
    "deep": ((1, 256, 3, 4), (8, 256, 3, 3), dict(padding=1)),
    "narrow groups": ((2, 32, 6, 6), (32, 4, 3, 3), dict(padding=1, groups=8)),
    "3-D groups": ((1, 36, 3, 3, 8), (36, 12, 2, 2, 3), dict(stride=2, padding=1, dilation=2, groups=3)),
    "multiplier": ((1, 4, 9), (12, 1, 3), dict(groups=4)),
    "thin, long": ((2, 2, 40), (16, 1, 17), dict(stride=3, padding=4, groups=2)),
    "depthwise": ((2, 16, 6, 10), (16, 1, 3, 3), dict(padding=1, stride=2, groups=16)),
    "depthwise, long": ((2, 12, 30), (12, 1, 17), dict(padding=9, dilation=2, groups=12)),
    "depthwise, three channels": ((1, 3, 5, 9), (3, 1, 2, 2), dict(groups=3)),
}
TRANSPOSED = {
    "twice the stride": ((2, 8, 9), (8, 5, 8), dict(stride=4, padding=2)),
    "uneven": ((1, 8, 4, 5), (8, 4, 3, 3), dict(stride=2, padding=1, output_padding=1, groups=2)),
    "gaps": ((2, 3, 6), (3, 2, 3), dict(stride=4, dilation=2, output_padding=1)),
    "wide": ((1, 8, 9, 13), (8, 4, 4, 3), dict(stride=(2, 1), padding=(1, 0), groups=2)),
    "long": ((2, 8, 17), (8, 3, 4), dict(stride=3, dilation=2, output_padding=2)),
    "3-D": ((1, 8, 2, 3, 2), (8, 8, 2, 2, 3), dict(stride=(2, 2, 1))),
}
CASES = [pytest.param(pel.conv, conv, *case, id=name) for name, case in PLAIN.items()] + [
    pytest.param(pel.conv_transpose, conv_transpose, *case, id=f"transposed, {name}")
    for name, case in TRANSPOSED.items()
]


def operands_for(theirs, x_shape, weight_shape, options, dtype):
    x, weight = whole_numbers(0, *x_shape, dtype=dtype), whole_numbers(1, *weight_shape, dtype=dtype)
    return x, weight, whole_numbers(2, theirs(x, weight, **options).shape[1], dtype=dtype)


def dtypes_for(device):
    """The CPU takes halves as float32."""
    return ("f2", "f4") if str(device).startswith("cuda") else ("f4",)


@pytest.mark.parametrize(("ours", "theirs", "x_shape", "weight_shape", "options"), CASES)
def test_values_and_where_an_inf_goes(device, ours, theirs, x_shape, weight_shape, options):
    for dtype in dtypes_for(device):
        x, weight, bias = operands_for(theirs, x_shape, weight_shape, options, dtype)
        x[0, 1, *(extent // 2 for extent in x_shape[2:])] = -np.inf
        x.flat[[x.size // 3, -1]] = np.inf, np.nan
        expected = theirs(x, weight, bias, **options).astype(dtype)
        np.testing.assert_array_equal(np.asarray(ours(x, weight, bias, **options)), expected, strict=True)


@pytest.mark.parametrize(("ours", "theirs", "x_shape", "weight_shape", "options"), CASES)
def test_an_inf_weight_meets_pixels_and_pads_and_nothing_else(
    device, ours, theirs, x_shape, weight_shape, options
):
    """A library may skip a plain convolution's pads, or multiply their zeros. A transposed one has none."""
    for dtype in dtypes_for(device):
        x, weight, bias = operands_for(theirs, x_shape, weight_shape, options, dtype)
        x[x == 0] = 1
        weight.flat[[0, -1]] = 1e4, -1e4
        without_pads = theirs(x, weight, bias, **options)
        weight.flat[[0, -1]] = np.inf, -np.inf
        expected = theirs(x, weight, bias, **options).astype(dtype)
        actual = np.asarray(ours(x, weight, bias, **options))
        is_left_out = np.isnan(expected) & (actual == without_pads)
        np.testing.assert_array_equal(np.where(is_left_out, expected, actual), expected, strict=True)


@pytest.mark.parametrize("corner", [1, np.inf])
@pytest.mark.parametrize("is_computed", [False, True])
def test_a_models_transposed_convolution_is_onnx_runtimes(device, corner, is_computed):
    x, weight = 4 + whole_numbers(0, 1, 8, 9, 10), whole_numbers(1, 8, 3, 4, 4)
    weight[2, 1, 3, 0] = corner
    nodes = [helper.make_node("Neg", ["w"], ["minus"])] * is_computed
    inputs = ["x", "minus" if is_computed else "w"]
    nodes.append(helper.make_node("ConvTranspose", inputs, ["y"], strides=[2, 2], pads=[1, 0, 0, 1]))
    file = file_of(nodes, {"w": weight}, TensorProto.FLOAT, TensorProto.FLOAT)
    (expected,) = onnxruntime.InferenceSession(file).run(None, {"x": x})
    np.testing.assert_array_equal(np.asarray(pel.Model(file).execute({"x": x})["y"]), expected)


@pytest.mark.parametrize("every_device", ["vulkan"], indirect=True)
@pytest.mark.parametrize("kind", ["1-D", "2-D", "3-D", "pointwise", "photograph", "wide groups", "deep"])
def test_matrix_cores_gather_their_own_windows(every_device, kind):
    x, weight, bias = operands_for(conv, *PLAIN[kind], "f2")
    x.flat[[x.size // 3, -1]] = np.inf, np.nan
    y = pel.conv(x, weight, bias, **PLAIN[kind][2])
    if "conv" not in [kernel.label for kernel in pel.explain(y).kernels]:
        pytest.skip(f"{every_device} has no matrix cores")
    np.testing.assert_array_equal(np.asarray(y), conv(x, weight, bias, **PLAIN[kind][2]).astype("f2"))


@pytest.mark.parametrize("kind", ["2-D", "depthwise"])
def test_halves_round_once(every_device, kind):
    x, weight, bias = operands_for(conv, *PLAIN[kind], "f2")
    x, weight, bias, options = 37 * x, 11 * weight, bias / 4, PLAIN[kind][2]
    expected = conv(x, weight, bias, **options).astype("f2")
    np.testing.assert_array_equal(np.asarray(pel.conv(x, weight, bias, **options)), expected, strict=True)


def test_float32_keeps_its_digits(device):
    x, weight = 1 + whole_numbers(0, 2, 32, 8, 8) * 2**-16, np.ones((32, 32, 1, 1), "f4")
    np.testing.assert_array_equal(np.asarray(pel.conv(x, weight)), conv(x, weight))


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_other_dtypes(dtype):
    x, weight, bias = operands_for(conv, *PLAIN["narrow groups"], dtype)
    expected = conv(x, weight, bias, groups=8).astype(dtype)
    np.testing.assert_array_equal(np.asarray(pel.conv(x, weight, bias, groups=8)), expected, strict=True)


def test_no_channels_leave_the_bias():
    y = pel.conv(np.zeros((1, 0, 3), "f4"), np.zeros((2, 0, 2), "f4"), np.float32([1, 2]))
    assert y.tolist() == [[[1, 1], [2, 2]]]


def cause_of(function, *arguments):
    report = pel.check(function, *map(pel.asarray, arguments))
    assert report.verdict == "fault", report
    return report.faults[0]


@pytest.mark.parametrize(("dtype", "large"), [("f2", 300), ("f4", 2.0**70)])
@pytest.mark.parametrize("groups", [1, 8])
def test_an_overflow_is_named_with_its_element_and_factors(device, dtype, large, groups):
    x, weight = np.zeros((2, 8, 5, 6), dtype), np.ones((8, 8 // groups, 3, 3), dtype)
    weight[5, 5 % weight.shape[1], 0, 2] = large

    def layer(x, weight):
        return pel.relu(pel.conv(x, weight, padding=1, groups=groups))

    assert pel.check(layer, pel.asarray(x), pel.asarray(weight)).verdict == "clean"
    x[1, 5, 2, 3] = 2 * large
    fault = cause_of(layer, x, weight)
    assert (fault.op, fault.shape, fault.index, fault.overflowed) == ("conv", x.shape, (1, 5, 3, 2), True)
    assert sorted(fault.operands) == [large, 2 * large]
    assert fault.exact == 2 * large**2


@pytest.mark.parametrize("kind", ["2-D", "depthwise"])
def test_only_the_birth_in_the_window_that_is_read_is_a_fault(device, kind):
    x_shape, weight_shape, options = PLAIN[kind]
    a, b = np.ones(x_shape, "f4"), np.ones(x_shape, "f4")
    a[1, 3, 0, 0] = b[1, 3, 4, 4] = -1

    def read(a, b, row, column):
        x = pel.log(a) + pel.sqrt(b)
        return pel.conv(x, pel.ones(weight_shape, "f4"), **options)[1, 3, row, column]

    fault = cause_of(lambda a, b: read(a, b, 2 if kind == "depthwise" else 4, 2), a, b)
    assert (fault.op, fault.index) == ("sqrt", (1, 3, 4, 4))
    assert [link.op for link in fault.chain][-2:] in (["add", "conv"], ["conv", "index"])
    assert cause_of(lambda a, b: read(a, b, 0, 0), a, b).op == "log"
    assert pel.check(lambda: read(pel.asarray(a), pel.asarray(b), 0, 2)).verdict == "clean"


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("read", [np.s_[:], np.s_[:, :, 50:, 50:]], ids=["whole", "far corner"])
def test_a_chain_through_a_flood_names_only_bad_elements(device, read):
    x, weight = np.ones((1, 16, 96, 96), "f4"), np.ones((16, 16, 5, 5), "f4") / 400
    x[0, 3, 40, 41] = -1

    def layers(x):
        x = pel.sqrt(x)
        for _ in range(6):
            x = pel.relu(pel.conv(x, weight, padding=4, dilation=2))
        return x[read]

    fault = cause_of(layers, x)
    assert (fault.op, fault.index) == ("sqrt", (0, 3, 40, 41))
    links = [link for link in fault.chain if link.op == "conv"]
    assert links or fault.harm.startswith("...")
    for depth, link in enumerate(links, 1):
        distances = np.subtract(link.index[2:], (40, 41))
        assert abs(distances).max() <= 4 * depth and not (distances % 2).any(), fault


def test_a_bad_weight_or_bias_reaches_its_own_output(device):
    x, weights, biases = np.ones((1, 8, 4), "f4"), np.ones((20, 8, 3), "f4"), np.ones(20, "f4")
    weights[17, 2, 1] = biases[4] = -1

    def output(number):
        return lambda x, w, b: pel.conv(x, pel.sqrt(w), pel.log(b))[:, number]

    assert cause_of(output(17), x, weights, biases).index == (17, 2, 1)
    assert cause_of(output(4), x, weights, biases).op == "log"
    assert pel.check(output(1), *map(pel.asarray, (x, weights, biases))).verdict == "clean"


def network(xp, conv, max_pool, x, first, second, divisor):
    """A residual, a gate by the mean, a join and a pool, all of which are stored with their channels last."""
    y = xp.maximum(conv(x, first, padding=1), 0) / divisor
    y = y + conv(y, second, padding=1, groups=16)
    y = xp.concatenate([y * y.max(axis=(2, 3), keepdims=True), y - y.sum(axis=1, keepdims=True)], 1)
    return conv(max_pool(y, 3, 2, 1), xp.ones((8, 32, 1, 1), "f4") / 8).max(axis=0)


def max_pool(x, size, stride, padding, dilation=1):
    return np.max([part for _, part in taps_of(x, size, stride, padding, dilation, -np.inf)], 0)


def test_between_convolutions_elements_keep_their_numbers(device):
    arrays = [whole_numbers(0, 2, 8, 4, 6), whole_numbers(1, 16, 8, 3, 3), whole_numbers(2, 16, 1, 3, 3)]
    divisor = np.ones((2, 16, 4, 6), "f4")
    ours = pel.compile(lambda *operands: network(pel, pel.conv, pel.max_pool, *operands))
    plain = np.asarray(ours(*map(pel.asarray, (*arrays, divisor))))
    np.testing.assert_allclose(plain, network(np, conv, max_pool, *arrays, divisor), rtol=1e-6)
    pel.debug.nan_check = True
    np.testing.assert_array_equal(np.asarray(ours(*map(pel.asarray, (*arrays, divisor)))), plain)
    pel.debug.nan_check = False
    divisor[1, 9, 2, 5] = 0
    fault = cause_of(ours, *arrays, divisor)
    assert (fault.op, fault.shape, fault.index) == ("divide", divisor.shape, (1, 9, 2, 5))


def test_a_chain_names_elements_with_their_channels_first(device):
    def joined(x):
        y = pel.relu(pel.conv(pel.sqrt(x), pel.ones((8, 1, 1, 1), "f4"), groups=8))
        return pel.max_pool(pel.concatenate([y * 2, y], 1), 2)[:, 8:]

    x = np.ones((2, 8, 4, 6), "f4")
    x[1, 7, 2, 5] = -1
    indices = {link.op: link.index for link in cause_of(joined, x).chain}
    assert (indices["conv"], indices["relu"], indices["max_pool"]) == (
        (1, 7, 2, 5),
        (1, 7, 2, 5),
        (1, 15, 1, 2),
    )


def random_step(xp, conv, kind, a, b):
    if kind == 0:
        return xp.clip(conv(a, np.eye(4, dtype="f4")[::-1, :, None, None] + 1), -9, 9)
    if kind == 1:
        return xp.maximum(a, 0) * 2 - xp.roll(b, 1, 3)
    if kind == 2:
        return a - b.max(axis=1, keepdims=True) + b.min(axis=(2, 3), keepdims=True)
    if kind == 3:
        joined = xp.concatenate([a, b * 2], 1)
        return joined[:, 1:5] + joined[:, 3:7]
    if kind == 4:
        padded = xp.pad(a + 1, ((0, 0), (0, 0), (1, 0), (0, 2)))
        return padded[:, :, 1:, 2:] - padded[:, :, :3, :4]
    written = xp.zeros(a.shape, "f4") if kind == 5 else a * 1
    written[1:, :, :, 1:3] = a[:1, :, :, :2]
    written[:, 2:] = b[:, :2]
    return written + a


def test_random_work_between_convolutions_can_be_read_afterwards():
    def program(xp, conv, seed):
        random = np.random.default_rng(seed)
        values = [xp.asarray(whole_numbers(seed, 2, 4, 3, 4))]
        for kind in (0, *random.integers(0, 7, 6)):
            values.append(
                random_step(xp, conv, kind, *(values[k] for k in random.integers(0, len(values), 2)))
            )
        return values[-1] + values[-2], values[-3]

    for seed in range(100):
        for ours, theirs in zip(program(pel, pel.conv, seed), program(np, conv, seed), strict=True):
            np.testing.assert_array_equal(np.asarray(ours), theirs, f"seed {seed}")


def file_of(nodes, weights, x_type, y_type):
    x, y = (helper.make_tensor_value_info(*port, None) for port in (("x", x_type), ("y", y_type)))
    tensors = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "test", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def model_of(*parts):
    return pel.Model(file_of(*parts))


def has_routines(device):
    description = next(each.description for each in pel.devices() if each.name == str(device))
    return "AVX2" in description or description.endswith("cuDNN")


@pytest.mark.parametrize("kind", ["2-D", "photograph", "narrow groups", "depthwise"])
def test_a_convolution_is_one_routine(device, kind):
    if not has_routines(device):
        pytest.skip("it has no routine for convolutions")
    y = pel.conv(*operands_for(conv, *PLAIN[kind], "f2"), **PLAIN[kind][2])
    assert str(pel.explain(y)).count("= conv(") == 1


def test_a_model_arranges_its_filter_once(device):
    if not has_routines(device):
        pytest.skip("it has no routine for convolutions")
    weight = whole_numbers(1, 64, 64, 5, 5)
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[2] * 4)
    before = pel.memory_usage().live_bytes
    model = model_of([node], {"w": weight}, TensorProto.FLOAT, TensorProto.FLOAT)
    for side in (6, 7, 8):
        np.asarray(model.execute({"x": np.ones((1, 64, side, side), "f4")})["y"])
    assert pel.memory_usage().live_bytes - before < 2.1 * weight.nbytes
    pel.debug.dispatch_log = True
    pel.clear_dispatch_log()
    np.asarray(model.execute({"x": np.ones((1, 64, 8, 8), "f4")})["y"])
    assert [entry.kernel == "conv" for entry in pel.dispatch_log()] == [False, True, False]


@pytest.mark.parametrize("kind", ["2-D", "photograph", "multiplier", "depthwise"])
def test_convolutions_of_bytes_are_exact(device, kind):
    x_shape, weight_shape, options = PLAIN[kind]
    random = np.random.default_rng(0)
    x, weight = random.integers(0, 256, x_shape, "u1"), random.integers(-128, 128, weight_shape, "i1")
    stride, padding = (
        each_axis(options.get(*entry), x).tolist() for entry in (("stride", 1), ("padding", 0))
    )
    attributes = dict(strides=stride, pads=2 * padding, group=options.get("groups", 1))
    node = helper.make_node("ConvInteger", ["x", "w", "x0", "w0"], ["y"], **attributes)
    weights = {"w": weight, "x0": np.array(255, "u1"), "w0": np.array(127, "i1")}
    y = model_of([node], weights, TensorProto.UINT8, TensorProto.INT32).execute({"x": x})["y"]
    np.testing.assert_array_equal(np.asarray(y), conv(x - 255.0, weight - 127.0, **options))


def test_a_long_product_of_bytes_is_exact(device):
    random = np.random.default_rng(0)
    x, weight = random.integers(250, 256, (2, 4, 1001), "u1"), random.integers(-128, -120, (1001, 19), "i1")
    node = helper.make_node("MatMulInteger", ["x", "w"], ["y"])
    y = model_of([node], {"w": weight}, TensorProto.UINT8, TensorProto.INT32).execute({"x": x})["y"]
    np.testing.assert_array_equal(np.asarray(y), x.astype("i4") @ weight)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_products_with_codes(device, bits):
    codes = np.random.default_rng(0).integers(0, 1 << bits, (29, 3, 32))
    scales, zeros = whole_numbers(1, 29, 3), whole_numbers(2, 29, 3)
    packed = (codes.reshape(29, 3, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1).astype("u1")
    attributes = dict(domain="com.microsoft", K=96, N=29, bits=bits, block_size=32)
    nodes = [helper.make_node("Sqrt", ["x"], ["root"], "root")]
    nodes.append(helper.make_node("MatMulNBits", ["root", "w", "s", "z"], ["y"], **attributes))
    model = model_of(nodes, {"w": packed, "s": scales, "z": zeros}, TensorProto.FLOAT, TensorProto.FLOAT)
    weight = ((codes - zeros[..., None]) * scales[..., None]).reshape(29, 96)
    for rows in (1, 6):
        x = whole_numbers(3, rows, 96) ** 2
        np.testing.assert_array_equal(np.asarray(model.execute({"x": x})["y"]), np.sqrt(x) @ weight.T)
    if bits == 4:
        x[4, 37] = -1
        fault = cause_of(lambda x: model.execute({"x": x})["y"][4], x)
        assert (fault.node, fault.index) == ("root", (4, 37))
        assert pel.check(lambda: model.execute({"x": pel.asarray(x)})["y"][3]).verdict == "clean"


@pytest.mark.parametrize(
    ("size", "stride", "padding", "dilation"), [(3, 2, 1, 1), (2, 1, 1, 2), (6, 3, 2, 1)]
)
def test_max_pool(size, stride, padding, dilation):
    x = whole_numbers(0, 2, 3, 7, 8) - 5
    x[1, 2, 0, 3] = np.nan
    y = pel.max_pool(x, size, stride, padding, dilation)
    np.testing.assert_array_equal(np.asarray(y), max_pool(x, size, stride, padding, dilation))


def test_pads_and_last_windows():
    x = np.float32([[[1, 2, 3, 4, 5, 6]]])
    assert pel.max_pool(x, 4).tolist() == [[[4]]]
    assert pel.max_pool(x, 4, ceil_mode=True).tolist() == [[[4, 6]]]
    assert pel.max_pool(-x.astype("i2") * 100, 2, 4, 1, 2).tolist() == [[[-200, -400]]]
    assert pel.avg_pool(x, 3, 2, 1).tolist() == [[[1, 3, 5]]]
    assert pel.avg_pool(x, 3, 2, 1, count_include_pad=False).tolist() == [[[1.5, 3, 5]]]
    assert pel.avg_pool(x, 3, 2, 1, ceil_mode=True).tolist() == [[[1, 3, 5, 3]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: pel.conv(x, x[:, :1]), "cannot apply the weight"),
        (lambda x: pel.conv(x, x, x[0, 0, 0]), "one value for each of 1 outputs"),
        (lambda x: pel.conv(x, x, dilation=2), "does not fit"),
        (lambda x: pel.conv(x, x, stride=(1, 1, 1)), "one for each of 2 spatial axes"),
        (lambda x: pel.conv(x, x, padding=-1), "padding cannot be negative"),
        (lambda x: pel.conv_transpose(x, x[0][:, None], padding=3), "the pads leave nothing"),
        (lambda x: pel.max_pool(x[0, 0], 2), "a batch, channels and spatial axes"),
        (lambda x: pel.avg_pool(x, 0), "a window of"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(pel.ones((1, 2, 3, 3)))
