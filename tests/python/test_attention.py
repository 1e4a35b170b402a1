"""Attention as one kernel and in blocks: its values against NumPy, and its faults against its steps."""

import re

import numpy as np
import onnx
import pellucid as pel
import pytest

LOWEST = float(np.finfo(np.float16).min)


on_gpus = pytest.mark.parametrize("every_device", ["cuda", "vulkan"], indirect=True)


@pytest.fixture
def gpu(every_device):
    """Skips where attention is not one kernel."""
    q, k, v = (pel.asarray(x) for x in matrices(1, 1, 16, 16, 16))
    if labels(plain(pel, q, k, v)) != ["attention"]:
        pytest.skip(f"{every_device} has no matrix cores that attention can use")


def labels(*arrays):
    return [kernel.label for kernel in pel.explain(*arrays).kernels]


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float16)


def matrices(batch, heads, queries, keys, width, shared_heads=None, value_width=None):
    shared = (batch, shared_heads or heads, keys)
    return [
        noise(batch, heads, queries, width),
        noise(*shared, width, seed=1),
        noise(*shared, value_width or width, seed=2),
    ]


def softmax(xp, x):
    if xp is pel:
        return pel.softmax(x)
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def scores(xp, q, k):
    return q @ xp.repeat(k, q.shape[1] // k.shape[1], 1).mT * 0.125


def weighed(xp, weights, v):
    return weights @ xp.repeat(v, weights.shape[1] // v.shape[1], 1)


def is_earlier(xp, q, k):
    rows, keys = (xp.arange(x.shape[2], device=q.device) for x in (q, k))
    return keys <= rows[:, None] + (len(keys) - len(rows))


def plain(xp, q, k, v):
    return weighed(xp, softmax(xp, scores(xp, q, k)), v)


def causal(xp, q, k, v):
    return weighed(xp, softmax(xp, xp.where(is_earlier(xp, q, k), scores(xp, q, k), -np.inf)), v)


def biased(xp, q, k, v, bias):
    return weighed(xp, softmax(xp, scores(xp, q, k) + bias), v)


def guarded(xp, q, k, v, bias):
    weights = softmax(xp, scores(xp, q, k) + bias)
    return weighed(xp, xp.where(xp.isnan(weights), 0, weights), v)


def capped(xp, q, k, v):
    wide = xp.astype(xp.tanh(scores(xp, q, k) / 3) * 3, xp.float32)
    return weighed(xp, xp.astype(softmax(xp, wide), v.dtype), v)


def projected(xp, x, weight, bias):
    """As an exporter has it: one product for all three, and a factor on both queries and keys."""
    batch, length, _ = x.shape
    parts = (x @ weight + bias).reshape(batch, length, 3, 2, -1)
    q, k, v = (xp.swapaxes(parts[:, :, at], 1, 2) for at in range(3))
    return xp.swapaxes(softmax(xp, (q * 0.25) @ (k.mT * 0.25)) @ v, 1, 2).reshape(batch, length, -1)


def cached(xp, q, k, v):
    past_keys, past_values = k[:, :, 1:], v[:, :, 1:]
    return plain(
        xp, q, xp.concat([past_keys, k[:, :, :1]], axis=2), xp.concat([past_values, v[:, :, :1]], axis=2)
    )


def strided(xp, q, k, v):
    return plain(xp, q[..., 1::2], k[..., ::2], xp.flip(v, 2))


def triangle(length, hidden):
    return np.triu(np.full((length, length), hidden, np.float16), 1)


def padding(keys, *lengths):
    return np.where(np.arange(keys) < np.array(lengths)[:, None, None, None], 0, -np.inf).astype(np.float16)


HEALTHY = {
    "odd lengths": (plain, lambda: matrices(2, 3, 77, 131, 64)),
    "one key": (plain, lambda: matrices(2, 2, 5, 2, 8)),
    "odd widths": (plain, lambda: matrices(1, 2, 33, 70, 13, value_width=21)),
    "widths of 8": (plain, lambda: matrices(1, 2, 33, 70, 40, value_width=72)),
    "wide heads": (causal, lambda: matrices(1, 2, 70, 70, 128)),
    "widest heads": (plain, lambda: matrices(1, 1, 20, 50, 256)),
    "causal": (causal, lambda: matrices(1, 4, 530, 600, 32, shared_heads=2)),
    "long": (causal, lambda: matrices(1, 1, 1100, 1100, 16)),
    "one head of keys": (plain, lambda: matrices(1, 4, 9, 40, 32, shared_heads=1)),
    "a step": (cached, lambda: matrices(2, 8, 1, 777, 64, shared_heads=2)),
    "padding": (biased, lambda: [*matrices(2, 2, 40, 100, 32), padding(100, 100, 3)]),
    "a bias": (biased, lambda: [*matrices(2, 2, 40, 45, 32), noise(2, 40, 45)]),
    "a finite mask": (biased, lambda: [*matrices(1, 2, 520, 520, 16), triangle(520, LOWEST)]),
    "a mask backwards": (biased, lambda: [*matrices(1, 2, 520, 520, 16), triangle(520, -np.inf).T.copy()]),
    "a guard": (guarded, lambda: [*matrices(2, 2, 40, 100, 32), padding(100, 70, 0)]),
    "a cap": (capped, lambda: matrices(1, 2, 40, 100, 32)),
    "projections": (projected, lambda: [noise(2, 50, 16), noise(16, 192) / 4, noise(192)]),
    "strides": (strided, lambda: matrices(1, 2, 30, 70, 32)),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_is_planned_as_one_kernel(name):
    function, inputs = HEALTHY[name]
    planned = labels(function(pel, *(pel.placeholder(x.shape, x.dtype, "cuda") for x in inputs())))
    assert planned[-1] == "attention"
    assert not any("exp" in label for label in planned)


def test_takes_in_what_lies_around_it_and_needs_no_pass_to_be_checked():
    pel.debug.nan_check = True
    arrays = [pel.placeholder(x.shape, x.dtype, "cuda") for x in HEALTHY["projections"][1]()]
    assert labels(projected(pel, *arrays)) == ["matmul", "attention"]


def test_a_product_that_is_split_needs_no_pass_to_be_checked():
    pel.debug.nan_check = True
    x, weight = noise(5, 16), noise(16, 16)
    x[3, 0] = weight[0, 12] = 300
    gated = pel.compile(lambda x, weight: pel.multiply(*pel.split(x @ weight, 2, axis=1)))
    arrays = pel.asarray(x), pel.asarray(weight)
    before = pel.stats().launches
    result = gated(*arrays)
    assert pel.stats().launches == before + 2
    with pytest.raises(pel.Fault) as caught:
        np.asarray(result)
    assert (caught.value.op, caught.value.index) == ("matmul", (3, 12))


def test_weights_that_the_program_holds_are_made():
    q, k, v = (pel.placeholder((1, 2, 32, 16), pel.float16, "cuda") for _ in range(3))
    weights = pel.softmax(q @ k.mT)
    assert "attention" not in labels(weights @ v)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", HEALTHY)
@on_gpus
def test_matches_numpy_with_the_same_bits_checked(gpu, name, dtype):
    function, inputs = HEALTHY[name]
    arrays = [pel.asarray(x).astype(getattr(pel, dtype)) for x in inputs()]
    pel.eval(*arrays)
    expected = function(np, *(np.asarray(x.astype(pel.float32)).astype(np.float64) for x in arrays))
    unchecked = np.asarray(function(pel, *arrays).astype(pel.float32))
    np.testing.assert_allclose(unchecked, expected, atol=6e-3 if dtype == "float16" else 5e-2)
    pel.debug.nan_check = True
    np.testing.assert_array_equal(np.asarray(function(pel, *arrays).astype(pel.float32)), unchecked)
    assert [note.op for note in pel.notes()] == (["softmax"] if function is guarded else [])


def planted(arrays, *changes):
    for which, place, value in changes:
        arrays[which][place] = value
    return arrays


def small(*changes):
    return planted(matrices(1, 2, 40, 100, 32), *changes)


def overflowing(arrays, query, key, sign=1):
    return planted(arrays, (0, (0, -1, query), 60), (1, (0, -1, key), 60 * sign))


FAULTY = {
    "overflow": (plain, lambda: overflowing(small(), 17, 80)),
    "overflow downwards": (plain, lambda: overflowing(small(), 17, 80, -1)),
    "overflow under a cap": (capped, lambda: overflowing(small(), 17, 80)),
    "overflow behind a choice": (causal, lambda: overflowing(matrices(1, 2, 520, 520, 32), 3, 500)),
    "overflow behind a sum": (
        biased,
        lambda: [*overflowing(matrices(1, 2, 520, 520, 32), 3, 500), triangle(520, -np.inf)],
    ),
    "overflow under a guard": (guarded, lambda: [*overflowing(small(), 17, 30), padding(100, 70)]),
    "overflow in a step": (plain, lambda: overflowing(matrices(1, 4, 1, 600, 32, shared_heads=2), 0, 555)),
    "overflow of a mask": (
        biased,
        lambda: [*small((0, (0, 0, 2), 9), (1, (0, 0, 99), -9)), triangle(100, LOWEST)[:40]],
    ),
    "overflow of a projection": (
        projected,
        lambda: planted(
            [noise(2, 50, 16), noise(16, 192) / 4, noise(192)], (0, (1, 7, 3), 300), (1, (3, 150), 300)
        ),
    ),
    "empty row": (biased, lambda: [*small(), padding(100, 0)]),
    "nan key": (plain, lambda: small((1, (0, 1, 5, 6), np.nan))),
    "nan value behind a mask": (
        causal,
        lambda: planted(matrices(1, 1, 520, 520, 16), (2, (0, 0, 519, 6), np.nan)),
    ),
    "inf value": (plain, lambda: small((2, (0, 1, 5, 6), np.inf))),
}


def told(function, arrays):
    """Of the result, which elements are finite, and all that `check` says but the kernels' numbers."""
    finite = np.isfinite(np.asarray(function(pel, *arrays)))
    report = pel.check(lambda *given: function(pel, *given), *arrays)
    return finite, re.sub(r"\n *kernel .*", "", str(report))


@pytest.mark.parametrize("name", FAULTY)
@on_gpus
def test_tells_what_its_steps_would(gpu, name):
    function, inputs = FAULTY[name]
    arrays = [pel.asarray(x) for x in inputs()]
    assert "attention" in labels(function(pel, *arrays))
    finite, report = told(function, arrays)
    pel.debug.fusion = False
    expected_finite, expected_report = told(function, arrays)
    np.testing.assert_array_equal(finite, expected_finite)
    assert report == expected_report
    assert name == "inf value" or re.search("fault:|note:", report)


@on_gpus
def test_a_fault_is_traced_after_its_inputs_have_changed(gpu):
    pel.debug.nan_check = True
    attend = pel.compile(lambda q, k, v: plain(pel, q, k, v))
    healthy = [pel.asarray(x) for x in small()]
    faulty = [pel.asarray(x) for x in overflowing(small(), 17, 80)]
    results = [attend(*arrays) for arrays in (healthy, healthy, healthy, faulty, healthy)]
    faulty[0][...] = 0
    pel.eval(faulty[0])
    np.testing.assert_array_equal(np.asarray(results[-1]), np.asarray(results[0]))
    with pytest.raises(pel.Fault) as caught:
        np.asarray(results[3])
    assert (caught.value.op, caught.value.index) == ("matmul", (0, 1, 17, 80))


@on_gpus
def test_a_fault_is_found_in_each_run_of_a_recorded_plan(gpu):
    pel.debug.nan_check = True
    layers = pel.compile(
        lambda q, k, v: plain(pel, plain(pel, plain(pel, plain(pel, q, k, v), k, v), k, v), k, v)
    )
    arrays = [pel.asarray(x) for x in overflowing(small(), 17, 80)]
    for _ in range(4):
        with pytest.raises(pel.Fault, match=r"matmul overflowed float16(?s:.*)\[0, 1, 17, 80\]"):
            np.asarray(layers(*arrays))


@on_gpus
def test_a_new_scale_is_used(gpu):
    arrays = small()
    q, k, v = map(pel.asarray, arrays)
    for scale in (0.5, 0.25, 0.5):
        expected = softmax(np, arrays[0].astype(float) @ arrays[1].mT * scale) @ arrays[2]
        result = pel.softmax(q @ k.mT * scale) @ v
        np.testing.assert_allclose(np.asarray(result), expected, atol=2e-2)


def model_of(tmp_path, op, inputs, outputs=1, **attributes):
    helper = onnx.helper
    given = {name: x for name, x in inputs.items() if x is not None}
    results = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(
        op, [name if name in given else "" for name in inputs], results, "node", **attributes
    )
    graph = helper.make_graph(
        [node],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, None) for name in results],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), tmp_path / "model.onnx")
    return tmp_path / "model.onnx", given


def joined(*arrays):
    return [x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1) for x in arrays]


def named(*arrays):
    return {f"x{at}": x for at, x in enumerate(arrays)}


MICROSOFT = {"domain": "com.microsoft"}
OPERATORS = {
    "causal": lambda: ("Attention", named(*matrices(1, 4, 520, 520, 16, shared_heads=2)), {"is_causal": 1}),
    "empty rows": lambda: (
        "Attention",
        named(*matrices(2, 2, 9, 70, 16), padding(70, 30, 0) == 0),
        {"softcap": 2.0},
    ),
    "heads": lambda: (
        "MultiHeadAttention",
        named(*joined(*matrices(2, 2, 20, 20, 16)), noise(96), np.array([20, 7], np.int32)),
        {"num_heads": 2, **MICROSOFT},
    ),
    "a step": lambda: (
        "GroupQueryAttention",
        named(
            *joined(*matrices(2, 4, 1, 1, 16, shared_heads=2)),
            *matrices(2, 4, 1, 600, 16, shared_heads=2)[1:],
            np.array([599, 70], np.int32),
            np.array(600, np.int32),
        ),
        {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **MICROSOFT},
    ),
    "a biased product": lambda: ("Gemm", named(noise(37, 24), noise(40, 24), noise(40)), {"transB": 1}),
}


@pytest.mark.parametrize("name", OPERATORS)
@on_gpus
def test_operators_match_their_steps(gpu, name, tmp_path):
    op, inputs, attributes = OPERATORS[name]()
    path, given = model_of(tmp_path, op, inputs, **attributes)
    pel.debug.nan_check = True
    planned = [kernel.label for kernel in pel.Model(path).explain(given).kernels]
    assert planned == ["matmul", "check(in0)"] if op == "Gemm" else "attention" in planned
    result = np.asarray(pel.Model(path).execute(given)["y0"])
    assert not pel.notes()
    pel.debug.fusion = False
    np.testing.assert_allclose(result, np.asarray(pel.Model(path).execute(given)["y0"]), atol=4e-3, rtol=2e-3)


@on_gpus
def test_a_nan_in_a_bias_is_traced_through_its_product(gpu, tmp_path):
    inputs = planted([noise(37, 24), noise(24, 40), noise(40)], (2, 11, np.nan))
    path, given = model_of(tmp_path, "Gemm", named(*inputs))
    (fault,) = pel.Model(path).check(given).faults
    assert ("x2" in fault.source, tuple(fault.index)) == (True, (11,))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", [pel.float16, pel.float32])
def test_memory_grows_with_the_length_and_not_with_its_square(device, dtype):
    q, k, v = (pel.placeholder((1, 2, 1 << 15, 64), dtype, device) for _ in range(3))
    assert pel.show_lifetimes(causal(pel, q, k, v)).peak_bytes < 1 << 30


def test_blocks_give_the_values_and_name_the_elements_of_the_whole():
    pel.set_device("cpu")
    arrays = [x.astype(np.float32) for x in matrices(1, 2, 3000, 3000, 4, shared_heads=1)]
    pel.debug.nan_check = True
    q, k, v = map(pel.asarray, arrays)
    held = pel.softmax(v * 2)
    result = causal(pel, q, k, held)
    assert labels(result).count("matmul") > 2
    expected = softmax(np, arrays[2] * 2)
    np.testing.assert_allclose(np.asarray(result), causal(np, *arrays[:2], expected), atol=1e-5)
    np.testing.assert_allclose(np.asarray(held), expected, atol=1e-6)
    planted(arrays, (0, (0, 1, 2900), 1e20), (1, (0, 0, 17), 1e20))
    with pytest.raises(pel.Fault) as caught:
        np.asarray(causal(pel, *map(pel.asarray, arrays)))
    assert (caught.value.op, caught.value.index) == ("matmul", (0, 1, 2900, 17))
    assert "softmax [0, 1, 2900, 0]" in str(caught.value)
