"""Joins, pads and rolls that are read in place, and reductions that nest, against NumPy."""

import numpy as np
import pellucid as pel
import pytest

MODES = ["constant", "edge", "wrap", "reflect", "symmetric"]


def random_step(random, shape):
    """A function of a library and an array of that shape."""
    axis = int(random.integers(len(shape)))
    extent = shape[axis]
    before = (slice(None),) * axis
    shift, cut = int(random.integers(-extent - 1, extent + 2)), int(random.integers(extent + 1))
    widths = random.integers(0, 4, (len(shape), 2)).tolist()
    mode = MODES[random.integers(len(MODES))]
    step = int(random.choice([1, 1, -1, 2]))
    head, tail = (*before, slice(cut)), (*before, slice(cut, None))
    steps = [
        lambda xp, x: xp.roll(x, shift, axis),
        lambda xp, x: xp.roll(x, shift, axis) - x,
        lambda xp, x: xp.roll(x, shift),
        lambda xp, x: xp.pad(x, widths, mode),
        lambda xp, x: xp.pad(x, widths, constant_values=3),
        lambda xp, x: xp.concatenate([-x[tail], x[head]], axis),
        lambda xp, x: xp.concatenate([x[(*before, slice(1))], x, x[tail] + 1], axis),
        lambda xp, x: xp.diff(xp.pad(x, 1, mode), axis=axis),
        lambda xp, x: x[(*before, slice(min(cut, 1, extent - 1), None))][(*before, slice(None, None, step))],
        lambda xp, x: xp.moveaxis(x, axis, -1),
        lambda xp, x: x.reshape(shape[::-1]),
        lambda xp, x: x - x.max(axis, keepdims=True),
    ]
    return steps[random.integers(len(steps))]


@pytest.mark.parametrize("checked", [False, True])
def test_chains_of_joins_pads_and_rolls_give_numpys_values(every_device, checked):
    pel.debug.nan_check = checked
    for seed in range({"reference": 150, "cpu": 10, "cuda": 40}.get(every_device.name.split(":")[0], 2)):
        random = np.random.default_rng([seed, checked])
        shape = [*random.integers(1, 6, random.integers(3)), random.choice([1, 3, 8, 21, 40])]
        dtype = random.choice(["float32", "float32", "float64", "float16", "int32"])
        expected = random.integers(-9, 10, shape).astype(dtype)
        ours = pel.asarray(expected)
        for _ in range(random.integers(1, 5)):
            step = random_step(random, expected.shape)
            expected, ours = step(np, expected), step(pel, ours)
        np.testing.assert_array_equal((ours * 2).numpy(), expected * 2, f"seed {seed}")


@pytest.mark.parametrize(
    "moved",
    [
        lambda xp, x: xp.roll(x, 5, 1),
        lambda xp, x: xp.roll(x, (1, -17), (0, 1)),
        lambda xp, x: xp.concatenate([x[:, 20:], -x[:, :20]], 1),
        *(lambda xp, x, mode=mode: xp.pad(x, 2, mode) for mode in MODES),
    ],
)
def test_each_element_keeps_its_own_birth_through_a_move(device, moved):
    pel.debug.nan_check = True
    x = np.ones((3, 40), np.float32)
    x[[0, 1, 2, 2], [0, 20, 19, 39]] = -1
    numbers = np.abs(moved(np, np.arange(1.0, 121).reshape(3, 40))).astype(int) - 1
    roots = pel.sqrt(pel.asarray(x))
    pel.eval(roots)
    result = moved(pel, roots) * 2
    assert len(pel.explain(result).kernels) == 1
    pel.eval(result)
    is_nan = np.isnan(moved(np, np.sqrt(x)))
    for place in np.argwhere(is_nan):
        with pytest.raises(pel.Fault) as caught:
            result[tuple(place)].item()
        assert (caught.value.op, caught.value.index) == ("sqrt", divmod(numbers[tuple(place)], 40))
    assert np.isfinite(result[~is_nan].numpy()).all()


def forces(places, masses, softening=0.01):
    apart = places[None, :, :] - places[:, None, :]
    squared = (apart * apart).sum(-1, keepdims=True) + softening
    return (apart * (masses / squared**1.5)).sum(1)


def test_forces_between_all_pairs_store_nothing_for_each_pair(every_device):
    random = np.random.default_rng(0)
    places, masses = random.random((90, 3), np.float32), random.random((90, 1), np.float32)
    given = pel.asarray(places), pel.asarray(masses)
    pel.reset_peak_memory()
    result = forces(*given).numpy()
    np.testing.assert_allclose(result, forces(places, masses), rtol=1e-4, atol=1e-3)
    usage = pel.memory_usage()
    assert usage.peak_bytes - usage.live_bytes < 90 * 90


def test_a_birth_between_two_nested_sums_is_named(device):
    pel.debug.nan_check = True
    places = pel.asarray(np.random.default_rng(0).random((40, 3), np.float32))
    with pytest.raises(pel.Fault) as caught:
        forces(places, pel.ones((40, 1), "float32"), softening=0)[7, 1].item()
    assert (caught.value.op, caught.value.index) == ("divide", (7, 7, 0))


@pytest.mark.parametrize(("axes", "index"), [((2, 1), (5, 6)), ((1, 0), (5, 2))])
def test_an_overflow_in_a_sum_that_was_spelled_out_is_the_sums_own(device, axes, index):
    pel.debug.nan_check = True
    x = np.ones((20, 40, 3), np.float32)
    x[5, 6, :2] = x[5, 7:9, 2] = 3e38
    x[5, 6 if axes[0] == 1 else 7] = x[5, 8] if axes[0] == 1 else 1
    with pytest.raises(pel.Fault) as caught:
        (pel.asarray(x).sum(axes[0]) * 0.5).max(axes[1]).numpy()
    assert (caught.value.op, caught.value.index) == ("sum", index)


@pytest.mark.parametrize(
    "step",
    [
        lambda xp, x: xp.roll(x, 3),
        lambda xp, x: xp.concatenate([x[3:], x[:3]]),
        lambda xp, x: xp.concatenate([x, x[:1] + 1]),
        lambda xp, x: xp.pad(x, 1, "reflect")[2:],
    ],
)
def test_a_long_chain_of_moves_is_cut_into_small_kernels(step):
    expected = np.arange(40.0)
    ours = pel.asarray(expected)
    for _ in range(150):
        expected, ours = step(np, expected), step(pel, ours)
    assert max(len(kernel.arguments) for kernel in pel.explain(ours).kernels) < 400
    np.testing.assert_array_equal(ours.numpy(), expected)


@pytest.mark.parametrize("shape", [(1, 3), (531, 3), (2, 17, 2)])
def test_lines_too_short_for_lanes(device, shape):
    pel.debug.nan_check = True
    x = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
    scale = np.arange(1, 1 + shape[-1], dtype=np.float32)
    ours = pel.asarray(x)
    np.testing.assert_array_equal((pel.roll(ours, 1, -2) * scale).numpy(), np.roll(x, 1, -2) * scale)
    with pytest.raises(pel.Fault) as caught:
        (scale / (ours - x.max())).numpy()
    assert caught.value.index == tuple(extent - 1 for extent in shape)
