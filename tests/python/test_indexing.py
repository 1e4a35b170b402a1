"""Subscripts, views and writes against NumPy."""

import numpy as np
import pellucid as pel
import pytest
from comparing import agree, assert_same, shapes, small_arrays
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

thorough = settings(max_examples=settings().max_examples * 6)


def numbered(shape):
    return np.arange(np.prod(shape, dtype=int), dtype="float64").reshape(shape)


@st.composite
def subscripts(draw, shape):
    """Any mixture of basic entries, index arrays and masks that is within bounds."""
    entries, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 5)):
        extent = shape[axis]
        kind = draw(st.sampled_from(["slice", "new", "flag", "mask", "ellipsis", "integer", "array", "list"]))
        if kind == "new":
            entries.append(None)
        elif kind == "flag":
            entries.append(True)
        elif kind == "mask":
            covered = shape[axis : axis + draw(st.integers(1, 2))]
            entries.append(draw(npst.arrays(bool, covered)))
            axis += len(covered)
        elif kind == "ellipsis" and not any(entry is ... for entry in entries):
            kept = draw(st.integers(0, len(shape) - axis))
            return (
                *entries,
                ...,
                *[slice(None) if extent == 0 else [-1] for extent in shape[len(shape) - kept :]],
            )
        else:
            index = st.integers(-extent, extent - 1) if extent else st.nothing()
            choices = {
                "integer": index,
                "list": st.lists(index, max_size=2) if extent else st.just([]),
                "array": npst.arrays("int32", st.sampled_from([(), (2,), (2, 1)]), elements=index),
            }
            entries.append(draw(choices[kind] if extent and kind in choices else st.slices(extent)))
            axis += 1
    return tuple(entries)


def for_library(xp, key, on_device):
    return tuple(xp.asarray(entry) if on_device and isinstance(entry, np.ndarray) else entry for entry in key)


@thorough
@given(shape=shapes, on_device=st.booleans(), data=st.data())
def test_reads(shape, on_device, data):
    key = data.draw(subscripts(shape))
    agree(lambda xp, x: x[for_library(xp, key, on_device)], numbered(shape))


@thorough
@given(shape=shapes, on_device=st.booleans(), one_value=st.booleans(), data=st.data())
def test_writes(shape, on_device, one_value, data):
    key = data.draw(subscripts(shape))

    def write(xp, x):
        index = for_library(xp, key, on_device)
        x[index] = -1 if one_value else -numbered(x[index].shape)
        return x

    agree(write, numbered(shape))


@given(x=small_arrays(shape=(3, 4)), axis=st.sampled_from([0, 1, -1]))
def test_along_an_axis(x, axis):
    def move(xp, x):
        order = xp.argsort(x, axis, stable=True)
        moved = xp.zeros_like(x)
        xp.put_along_axis(moved, order, x, axis)
        return xp.take_along_axis(x, order, axis), moved

    agree(move, x)


def draw_step(data, pool):
    """One action on the arrays in `pool`, as a function that either library can run."""
    which = data.draw(st.integers(0, len(pool) - 1))
    other = data.draw(st.integers(0, len(pool) - 1))
    shape = pool[which].shape
    key = data.draw(npst.basic_indices(shape, allow_newaxis=True))
    number = data.draw(st.integers(1, 9))

    def source(arrays):
        """Elements of another array, often an overlapping one, in the shape of the target."""
        flat, size = arrays[other].reshape(-1), arrays[which].size
        return flat[:size].reshape(shape) if flat.size >= size else arrays[other].sum()

    def assign(arrays):
        arrays[which][key] = number

    def overlap(arrays):
        arrays[which][...] = source(arrays).copy() if len(shape) == 1 else source(arrays)

    def update(arrays):
        arrays[which] += source(arrays)

    def masked(arrays):
        arrays[which][arrays[which] % 3 == 0] += number

    return data.draw(
        st.sampled_from(
            [
                lambda arrays: arrays.append(arrays[which][key][...]) if np.ndim(pool[which][key]) else None,
                lambda arrays: arrays.append(arrays[which].T),
                lambda arrays: arrays.append(arrays[which][::-1]),
                lambda arrays: arrays.append(arrays[which].copy().reshape(-1)),
                lambda arrays: arrays.append((arrays[which] + number).copy()),
                lambda arrays: pel.eval(arrays[which]),
                *(assign, overlap, update, masked),
            ]
        )
    )


@thorough
@given(data=st.data())
def test_random_sequences_of_views_and_writes(data):
    theirs = [numbered((4, 5)), numbered((6,))]
    ours = [pel.asarray(each) for each in theirs]
    for _ in range(data.draw(st.integers(1, 12))):
        step = draw_step(data, theirs)
        step(ours)
        step(theirs)
    assert_same(ours, theirs)


def test_an_empty_mask_fits_any_axis():
    def choose(xp, x):
        x[xp.zeros(0, bool)] = -1
        return x, x[xp.zeros((2, 0), bool)]

    agree(choose, numbered((2, 3)))


def test_overlapping_assignment(device):
    def shift(_, x):
        x[1:] = x[:-1]
        x[:] = x[::-1]
        x[:-1] += x[1:]
        square = x.reshape(40, 40)
        square += square.T
        return x

    agree(shift, numbered((1600,)))


def test_an_element_is_a_value_not_a_view():
    def swap(_, x):
        x[0], x[1] = x[1], x[0]
        total = first = x[2]
        total += 10
        x[2] = -1
        return x, first, total

    agree(swap, numbered((3,)))


def test_a_0d_array_is_updated_in_place():
    def update(xp):
        bias = alias = xp.zeros(())
        alias += 2
        return bias

    agree(update)


def test_a_computed_integer_gives_a_view():
    def mark(xp, x):
        for row in xp.arange(2):
            x[row][row] = -5
        heaviest = x[x.sum(axis=1).argmax()]
        heaviest *= 2
        return x

    agree(mark, numbered((3, 3)))


@pytest.mark.parametrize(
    "key",
    [
        3,
        -4,
        (0, 0, 0),
        1.0,
        "a",
        [3],
        [[0], [-4]],
        np.array([0.0]),
        [True],
        (..., ...),
        ([0, 1], [0, 1, 2]),
        2**70,
    ],
)
def test_bad_subscripts_raise_at_the_call(key):
    x = pel.zeros((3, 3))
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1


@pytest.mark.parametrize("value", [[1, 2], np.ones((2, 3)), 300, float("nan"), None, "x"])
def test_bad_values_raise_as_in_numpy(value):
    agree(lambda _, x: x.__setitem__(slice(None), value), np.zeros(3, "int8"))


def test_a_computed_index_is_checked_by_the_kernel(device):
    table = pel.arange(5.0)
    with pytest.raises(IndexError) as caught:
        table[pel.arange(3) * 3].tolist()
    assert (caught.value.kind, caught.value.value, caught.value.limit) == ("out-of-bounds", 6, 5)
    assert table.sum() == 10
