"""Behaving as one of NumPy's arrays: printing, conversions, dispatch, the fallback and DLPack."""

import copy
import ctypes
import gc
import pickle
import warnings
import weakref

import numpy as np
import pellucid as pel
import pytest
from comparing import DTYPES, arrays, assert_same, this_line
from hypothesis import given

pytestmark = pytest.mark.filterwarnings("ignore::pellucid.FallbackWarning")


@given(x=arrays())
def test_printing_copying_and_pickling(x):
    ours = pel.asarray(x)
    assert (str(ours), repr(ours), repr(ours.max(initial=0))) == (str(x), repr(x), repr(x.max(initial=0)))
    assert_same([pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)], [x, x])


def test_a_reduced_value_acts_as_a_number():
    total = pel.arange(4).sum()
    assert (f"{total:03d}", repr(total), round(total / 4, 1), divmod(total, 4)) == (
        "006",
        "np.int64(6)",
        1.5,
        (1, 2),
    )
    assert {6: "six"}[total] == "six"
    assert len([0] * total) == len(range(total)) == 6


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        (bool, ValueError),
        (float, TypeError),
        (hash, TypeError),
        (lambda x: len(x[0]), TypeError),
        (lambda x: x + "a", TypeError),
        (lambda x: x + np.ones(2), ValueError),
        (lambda x: x.sum(1), np.exceptions.AxisError),
        (lambda x: x.reshape(1.5), TypeError),
        (lambda x: x.astype("int8") + 10**30, OverflowError),
        (lambda x: x.__delitem__(0), ValueError),
        (lambda x: type(x)(), TypeError),
    ],
)
def test_misuse_raises_what_numpy_raises(action, kind):
    for xp in (np, pel):
        with pytest.raises(kind):
            action(xp.ones(3))


def test_ordinary_variants_of_numpy_input():
    x = np.arange(12.0).reshape(3, 4)
    for variant in (x.astype(">f8"), np.asfortranarray(x), x[::-1].copy()[::-1], x.tolist()):
        assert_same(pel.asarray(variant), x)
    with pytest.raises(TypeError, match="complex128"):
        pel.asarray([1j])
    with pytest.raises(TypeError, match="MaskedArray"):
        pel.asarray(np.ma.masked_less(x, 3))


def test_numpy_functions_stay_lazy():
    x = pel.arange(6.0)
    launches = pel.stats().launches
    result = np.sum(np.concatenate([np.exp(x), np.ones(2) * x[:2]]), axis=0)
    assert isinstance(result, pel.Array)
    assert pel.stats().launches == launches
    assert result == pytest.approx(np.exp(np.arange(6)).sum() + 1)


def test_numpy_arrays_can_be_updated_with_ours():
    host = before = np.ones(3)
    host += pel.arange(3)
    assert host is before
    assert host.tolist() == [1, 2, 3]


def test_the_fallback_is_named_once_at_the_users_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results, line = [np.kron(pel.arange(2), pel.arange(3)) for _ in range(3)], this_line()
    assert [(str(each.message).split()[0], each.lineno) for each in caught] == [("numpy.kron", line)]
    assert_same(results[2], np.kron(np.arange(2), np.arange(3)))


def test_the_fallback_takes_other_dtypes_parameters_and_writes():
    x = pel.ones((2, 2))
    np.fill_diagonal(x, 7)
    assert x.tolist() == [[7, 1], [1, 7]]
    assert (x * 1j).tolist() == [[7j, 1j], [1j, 7j]]
    assert x.sum(where=x > 1) == 14
    assert_same(np.maximum.accumulate(x), np.array([[7.0, 1], [7, 7]]))
    assert isinstance(np.linalg.eigh(x).eigenvalues, pel.Array)


def test_the_result_of_the_fallback_is_checked():
    pel.debug.nan_check = True
    x = pel.asarray([[1.0, 2.0, 4.0], [5.0, 5.0, 5.0]])
    correlation, line = np.corrcoef(x), this_line()
    assert correlation[0, 0] == pytest.approx(1)
    with pytest.raises(pel.Fault) as caught:
        correlation.tolist()
    assert (caught.value.op, caught.value.line, caught.value.index) == ("numpy.corrcoef", line, (0, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_round_trips_share_memory(dtype):
    host = np.arange(6).reshape(2, 3).astype(dtype)
    back = np.from_dlpack(pel.from_dlpack(host))
    assert np.shares_memory(back, host)
    np.testing.assert_array_equal(back, host, strict=True)


@pytest.mark.parametrize(
    "view", [np.transpose, lambda x: x[::-1, 1::2], lambda x: x[0, 0, 0, ...], lambda x: x[:0]]
)
def test_dlpack_takes_any_strides(view):
    host = view(np.arange(24.0).reshape(2, 3, 4))
    assert_same(pel.from_dlpack(host) + 1, host + 1)
    assert_same(
        pel.from_dlpack(view(pel.arange(24.0).reshape(2, 3, 4)) if view is not np.transpose else host), host
    )


@pytest.mark.parametrize("take", [pel.asarray, pel.from_dlpack])
@pytest.mark.parametrize("on", ["reference", "cpu"])
def test_writing_to_taken_memory_leaves_pending_results_alone(take, on):
    host = np.ones(4)
    x = take(host, device=on)
    doubled, duplicate = x * 2, x.copy()
    host[:] = 9
    assert (doubled.tolist(), duplicate.tolist()) == ([2] * 4, [1] * 4)
    x += 1
    assert host.tolist() == [9] * 4


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
@pytest.mark.parametrize("on", ["reference", "cpu"])
def test_writing_to_exported_memory_leaves_pending_results_alone(export, on):
    x = pel.arange(3.0, device=on)
    before, duplicate = x * 2, x.copy()
    host = export(x)
    after = x + 1
    host[:] = 9
    assert (before.tolist(), duplicate.tolist(), after.tolist()) == ([0, 2, 4], [0, 1, 2], [1, 2, 3])
    assert x.tolist() == [9] * 3
    x[0] = 5
    assert (x.tolist(), host.tolist()) == ([5, 9, 9], [9] * 3)


def test_a_requested_copy_is_independent():
    x = pel.arange(3.0)
    for host in (np.array(x), np.from_dlpack(x, device="cpu", copy=True)):
        host[:] = 9
        assert x.tolist() == [0, 1, 2]


def test_a_view_with_gaps_is_not_copied_against_the_borrowers_wish():
    x = pel.arange(6.0)
    assert np.shares_memory(np.from_dlpack(x[2:], copy=False), np.asarray(x, copy=False))
    with pytest.raises(BufferError, match="has to be copied"):
        np.from_dlpack(x[::2], copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x[::2], copy=False)


def test_a_capsule_says_when_it_holds_a_copy():
    def flags(array, **keywords):
        capsule = array.__dlpack__(max_version=(1, 0), **keywords)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        return ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24).value

    x, is_copied = pel.arange(6.0), flags(np.arange(6.0), copy=True)
    assert (flags(x), flags(x, copy=True), flags(x[::2])) == (0, is_copied, is_copied)


def test_memory_of_an_unknown_kind_is_asked_for_on_the_host():
    class OnMetal:
        def __dlpack_device__(self):
            return 8, 0

        def __dlpack__(self, *, dl_device=None, **keywords):
            assert dl_device == (1, 0)
            return np.arange(3).__dlpack__(**keywords)

    assert pel.from_dlpack(OnMetal(), device="reference").tolist() == [0, 1, 2]
    for keywords in ({}, {"device": "reference", "copy": False}):
        with pytest.raises(BufferError, match="device type 8"):
            pel.from_dlpack(OnMetal(), **keywords)


def test_borrowed_memory_lives_as_long_as_the_array_and_no_longer():
    host = np.arange(3.0)
    alive = weakref.ref(host)
    x = pel.from_dlpack(host)
    del host
    assert x.sum() == 3
    assert alive() is not None
    del x
    pel.synchronize()
    gc.collect()
    assert alive() is None
