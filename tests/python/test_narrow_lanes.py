"""Bools and integers on the CPU, where narrow ones fill a vector and a row may be left before its end."""

import numpy as np
import pellucid as pel
import pytest

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


@pytest.fixture(autouse=True)
def on_the_cpu(fresh_runtime):
    pel.set_device("cpu")


def integers(dtype, shape, seed=0):
    info = np.iinfo(dtype)
    x = np.random.default_rng(seed).integers(info.min, info.max, shape, dtype, endpoint=True)
    x.flat[:4] = info.min, info.max, 0, 1
    return x


def assert_alike(function, *arrays):
    ours = function(*map(pel.asarray, arrays))
    pel.eval(*ours)
    for own, theirs in zip(ours, function(*arrays), strict=True):
        np.testing.assert_array_equal(own.numpy(), theirs, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS[:4])
def test_arithmetic_and_reductions(dtype):
    def work(a, b):
        each = [a * b + a, np.where(a < b, a >> 3, b << 1), a >> (b & 15), a >> 99, (a > 9) != (b > 9)]
        return [
            *each,
            a.max(1),
            a[:, 1:].min(0),
            a.sum(1),
            a.sum(0),
            (a > b).mean(1),
            a.argmax(1),
            a.sum(1, dtype),
        ]

    assert_alike(work, integers(dtype, (5, 333)), integers(dtype, (5, 333), 1))


@pytest.mark.parametrize("length", [17, 300, 70_001])
def test_one_true_among_many_is_found_wherever_it_is(length):
    places = [0, 1, length // 2, length - 2, length - 1]
    flags = np.zeros((len(places) + 1, length), bool)
    flags[range(len(places)), places] = True
    assert_alike(
        lambda x: [x.any(1), (~x).all(1), x.argmax(1), (~x).argmin(1), np.count_nonzero(x, 1)], flags
    )


@pytest.mark.parametrize("place", [0, 600_000, -1, None])
def test_the_first_true_of_a_long_vector(place):
    flags = np.zeros(1_050_001, bool)
    flags[flags.size if place is None else place :] = True
    assert_alike(lambda x: [x.argmax(), x.any(), x.all(), x.sum()], flags)


def test_an_early_answer_hides_no_later_fault():
    x, places = np.ones(1000), np.zeros(1000, int)
    x[900], places[900] = -1, 1000
    with pytest.raises(pel.Fault, match="1000"):
        pel.asarray(x > 0)[pel.asarray(places)].any().item()
    pel.debug.nan_check = True
    for question in (lambda roots: (roots > 0).any()), pel.argmax:
        with pytest.raises(pel.Fault) as caught:
            question(pel.sqrt(pel.asarray(x))).item()
        assert (caught.value.op, caught.value.index) == ("sqrt", (900,))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_by_a_number(device, dtype):
    top = int(np.iinfo(dtype).max)
    divisors = [2, 3, 7, 10, 64, top // 2, top // 2 + 1, top // 2 + 2, top - 1, top]
    x = integers(dtype, 300)
    x[4:14], x[14:24] = divisors, [each - 1 for each in divisors]
    for divisor in divisors:
        assert_alike(lambda x, divisor=divisor: [x // divisor, x % divisor], x)


@pytest.mark.parametrize("dtype", INTEGERS[:5])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
def test_the_first_integer_that_wraps_is_noted(dtype, name):
    a, b = integers(dtype, 400) // 3, integers(dtype, 400, 1)
    exact = getattr(np, name)(a.astype(int), b.astype(int))
    wraps = exact != exact.astype(dtype)
    first = 100 + wraps[100:].argmax()
    b[:100][wraps[:100]] = 0
    pel.debug.nan_check = True
    getattr(pel, name)(pel.asarray(a), pel.asarray(b)).numpy()
    assert [(note.op, note.index) for note in pel.notes()] == [(name, (first,))]


@pytest.mark.parametrize("count", [5, 301])
def test_lanes_lie_along_the_nearest_long_axis(count):
    def work(p):
        return [np.tile(p, (1, 2)), p[..., None] * p[..., None, :], p.repeat(2, 1).repeat(2, 2)]

    assert_alike(work, integers("int16", (2, count, 3)))
