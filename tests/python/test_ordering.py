"""Sorting, choosing the best, searching and compacting, at sizes that take each device's every path."""

import numpy as np
import pellucid as pel
import pytest

DTYPES = ["bool", "int8", "uint16", "float16", "int32", "float32", "int64", "uint64", "float64"]


def values(dtype, shape, seed=0):
    """Many ties, neighbours that differ only in their last bits, and each special value."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind != "f":
        bits = random.integers(0, 2**63, shape) * 2 >> random.choice([0, 40, 60], shape)
        return bits % 2 == 1 if dtype == "bool" else bits.astype(dtype)
    x = random.normal(size=shape).astype(dtype)
    near = 1 + np.finfo(dtype).eps * random.integers(0, 99, shape)
    special = random.choice([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 2.0], shape)
    return np.choose(random.choice([0, 0, 0, 1, 2], shape), [x, near, special]).astype(dtype)


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_sorts_stably_both_ways(every_device, dtype):
    x = values(dtype, (2, 2500))
    for descending in (False, True):
        order = pel.argsort(pel.asarray(x), descending=descending)
        np.testing.assert_array_equal(order.numpy(), stable_order(x, descending))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("shape", [(700, 1), (900, 3), (301, 25), (3, 2048), (2, 10_241), (2, 70_001)])
def test_rows_of_any_length_sort(every_device, dtype, shape):
    x = values(dtype, shape)
    np.testing.assert_array_equal(pel.argsort(pel.asarray(x)).numpy(), stable_order(x, False))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_long_rows_sort_stably_downward(every_device, dtype):
    x = values(dtype, (2, 34_000))
    np.testing.assert_array_equal(pel.argsort(pel.asarray(x), descending=True).numpy(), stable_order(x, True))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "float32", "int64", "uint64", "float64"])
def test_sorted_values_have_the_bits_of_the_stable_order(dtype):
    pel.set_device("cpu")
    for shape in [(70, 1), (900, 3), (13, 9), (21, 200), (9, 1030), (1, 300), (5, 8193), (2, 140_001)]:
        x = values(dtype, shape)
        for descending in (False, True):
            expected = np.take_along_axis(x, stable_order(x, descending), -1)
            assert pel.sort(pel.asarray(x), descending=descending).numpy().tobytes() == expected.tobytes()
    x = values(dtype, (600, 7))
    np.testing.assert_array_equal(pel.sort(pel.asarray(x), 0).numpy(), np.sort(x, 0))


@pytest.mark.parametrize("length", [2, 10, 1033, 70_001])
def test_rows_that_are_in_order_or_nearly(length):
    pel.set_device("cpu")
    x = np.tile(np.sort(values("float32", length)), (4, 1))
    x[1, -1], x[2, 0], x[3, min(9, length - 1)] = -np.inf, np.nan, -np.inf
    for descending in (False, True):
        order = pel.argsort(pel.asarray(x), descending=descending)
        np.testing.assert_array_equal(order.numpy(), stable_order(x, descending))


@pytest.mark.parametrize("descending", [False, True])
def test_each_sorted_inf_keeps_its_own_origin(device, descending):
    pel.debug.nan_check = True
    x = np.ones((2, 40), np.float32)
    x[1, [3, 7, 20, 30]] = -np.inf, -3e38, -np.inf, 3e38
    ordered = pel.sort(pel.asarray(x) * 2, descending=descending)
    lowest, born, second_mask, highest = (37, 38, 39, 0) if descending else (0, 1, 2, 39)
    assert ordered[0].numpy().tolist() == [2] * 40
    assert ordered[1, lowest].item() == ordered[1, second_mask].item() == -np.inf
    for place, origin in [(born, 7), (highest, 30)]:
        with pytest.raises(pel.Fault) as caught:
            ordered[1, place].item()
        assert (caught.value.op, caught.value.index) == ("multiply", (1, origin))


def test_an_overflow_is_followed_through_a_sort_of_columns(device):
    x = np.ones((3, 5), np.float32)
    x[0, 4] = 3
    report = pel.check(lambda x: 1e38 / pel.sort(x * 2e38, axis=0), x)
    assert [(fault.op, fault.index) for fault in report.faults] == [("multiply", (0, 4))]
    assert "sort [2, 4] = inf" in str(report)
    pel.debug.nan_check = True
    with pytest.raises(pel.Fault, match=r"sort \[2, 4\]"):
        pel.sort(pel.asarray(x) * 2e38, axis=0).numpy()


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "uint64"])
def test_unique_values_and_their_counts(device, dtype):
    for x in values(dtype, 5000), values(dtype, 5000) // 2**60 if dtype == "uint64" else values(dtype, 0):
        for wanted in ({"return_counts": True}, {"return_counts": True, "return_inverse": True}):
            for ours, theirs in zip(
                pel.unique(pel.asarray(x), **wanted), np.unique(x, **wanted), strict=True
            ):
                np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_the_unique_of_integers_that_lie_close_together(device, dtype):
    info = np.iinfo(dtype)
    x = (np.random.default_rng(0).integers(0, 86, (50, 100)) * 3 + info.min).astype(dtype)
    for ours, theirs in zip(pel.unique_all(pel.asarray(x)), np.unique_all(x), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "float32", "int64"])
@pytest.mark.parametrize("largest", [True, False])
def test_the_best_elements_are_the_first_of_the_stable_order(device, dtype, largest):
    for length, count in [(5, 0), (5, 5), (1024, 3), (20_011, 2), (3001, 20)]:
        x = values(dtype, (3, length))
        if dtype == "float32":
            x[0, : length // 2], x[1] = np.nan, np.nan_to_num(x[1], posinf=1, neginf=1)
        expected = stable_order(x, largest)[:, :count]
        best = pel.top_k(pel.asarray(x).T, count, axis=0, largest=largest)
        np.testing.assert_array_equal(best.indices.numpy().T, expected)
        np.testing.assert_array_equal(best.values.numpy().T, np.take_along_axis(x, expected, 1))


def test_more_of_the_best_than_there_are_is_refused():
    with pytest.raises(ValueError, match=r"top_k: cannot take 4 elements along axis -1 of float64\[3\]"):
        pel.top_k(pel.ones(3), 4)


@pytest.mark.parametrize("largest", [True, False])
def test_a_nan_that_takes_part_in_choosing_the_best_is_a_fault(device, largest):
    pel.debug.nan_check = True
    x = np.arange(1000.0)
    assert pel.top_k(pel.sqrt(pel.asarray(x)), 1, largest=largest).indices.item() == (999 if largest else 0)
    x[500] = -1
    with pytest.raises(pel.Fault) as caught:
        pel.top_k(pel.sqrt(pel.asarray(x)), 1, largest=largest).indices.item()
    assert (caught.value.op, caught.value.index) == ("sqrt", (500,))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "uint64"])
def test_searches_find_numpys_places(every_device, dtype):
    for length, count in [(1, 20), (1000, 9001), (1024, 5), (50_000, 40)]:
        table, keys = np.sort(values(dtype, length)), values(dtype, count, seed=1)
        for side in ("left", "right"):
            places = pel.searchsorted(pel.asarray(table), pel.asarray(keys), side=side)
            np.testing.assert_array_equal(places.numpy(), np.searchsorted(table, keys, side))


@pytest.mark.parametrize(("place", "is_fault"), [(100, False), (2500, True), (4999, True)])
def test_a_nan_in_a_long_table_is_a_fault_if_it_could_mislead_a_search(device, place, is_fault):
    pel.debug.nan_check = True
    squares = np.arange(5000.0) ** 2
    squares[place] = -1
    found = pel.searchsorted(pel.sqrt(pel.asarray(squares)), 2499.5 if place == 2500 else 4000.5)
    if not is_fault:
        assert found.item() == 4001
        return
    with pytest.raises(pel.Fault) as caught:
        found.item()
    assert (caught.value.op, caught.value.index) == ("sqrt", (place,))


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_the_true_elements_of_a_large_mask_are_found(every_device, share):
    x = np.random.default_rng(0).random((7, 9403), np.float32)
    for ours, theirs in zip(pel.nonzero(pel.asarray(x) < share), np.nonzero(x < share), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32"])
def test_the_first_extreme_of_long_rows_is_found(device, dtype):
    if device.name == "reference":
        pytest.skip("the interpreter takes too long over a million elements")
    x = np.nan_to_num(values(dtype, (21, 50_257)), posinf=1, neginf=1)
    x[0], x[1] = 0, 1
    x[0, -1], x[1, -300] = 1, 0
    if dtype != "bool":
        x[2, [40_000, 50_000]], x[3, -2] = np.nan, np.nan
    for name in ("argmax", "argmin"):
        np.testing.assert_array_equal(getattr(pel, name)(pel.asarray(x), 1).numpy(), getattr(np, name)(x, 1))


def test_a_nan_that_wins_in_a_long_row_is_a_fault():
    pel.set_device("cpu")
    pel.debug.nan_check = True
    x = np.ones(1 << 20, np.float32)
    x[77_777] = -1
    roots = pel.sqrt(pel.asarray(x))
    pel.eval(roots)
    with pytest.raises(pel.Fault) as caught:
        roots.argmax().item()
    assert (caught.value.op, caught.value.index) == ("sqrt", (77_777,))


def test_a_checked_running_sum_reaches_the_end(every_device):
    pel.debug.nan_check = True
    assert pel.cumsum(pel.asarray(np.ones(20_001, np.float32)))[-1].item() == 20_001


def test_a_running_product_stays_zero(every_device):
    x = np.full(33_000, 1.03, np.float32)
    x[0] = 0
    assert not pel.cumprod(pel.asarray(x)).numpy().any()


@pytest.mark.parametrize("length", [1500, 40_001])
def test_a_running_sum_is_blamed_on_what_came_before(every_device, length):
    pel.debug.nan_check = True
    x = np.ones((2, length), np.float32)
    x[0, 1200], x[1, 700:702] = -1, 3e38
    sums = pel.cumsum(pel.sqrt(pel.asarray(x)) ** 2, axis=1)
    assert sums[0, 1199].item() == 1200 and sums[1, 699].item() == 700
    for row, expected in enumerate([("sqrt", (0, 1200)), ("cumsum", (1, 701))]):
        with pytest.raises(pel.Fault) as caught:
            sums[row, -1].item()
        assert (caught.value.op, caught.value.index) == expected
