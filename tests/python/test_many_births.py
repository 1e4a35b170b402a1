"""One harmful NaN or Inf among far more intended or harmless ones than a launch has entries for."""

import numpy as np
import pellucid as pel
import pytest

SIDE = 300
LATE = (SIDE - 3, SIDE - 7)


@pytest.fixture(autouse=True)
def checked(fresh_runtime, device):
    pel.debug.nan_check = True


def fault_of(x):
    with pytest.raises(pel.Fault) as caught:
        x.numpy()
    return caught.value


def blamed(x):
    return [(fault.op or fault.source, fault.index) for fault in fault_of(x).report.faults]


def stored(x):
    pel.eval(x)
    return x


def ones_but(spots, dtype="float32"):
    host = np.ones((SIDE, SIDE), dtype)
    for where, value in spots:
        host[where] = value
    return pel.asarray(host)


def half_negative():
    """Every other element, and the last one in each row."""
    return ones_but([(np.s_[:, 1::2], -4.0)])


def upper_triangle():
    return pel.asarray(np.triu(np.ones((SIDE, SIDE), bool), 1))


def test_the_element_that_is_read_is_named_among_harmless_births():
    roots = stored(stored(pel.sqrt(half_negative())).T * 2)
    assert blamed(roots[LATE[1], LATE[0]]) == [("sqrt", LATE)]
    assert roots[LATE[1] - 1].numpy().sum() == 2 * SIDE


@pytest.mark.parametrize(
    "total",
    [
        lambda x: x.sum(axis=1),
        lambda x: x.max(axis=1),
        lambda x: pel.cumsum(x, axis=1)[:, -1],
        lambda x: x @ pel.ones(SIDE, "float32"),
        lambda x: pel.softmax(x)[:, 0],
    ],
    ids=["sum", "max", "scan", "product", "softmax"],
)
def test_a_total_is_traced_to_a_birth_in_its_own_row(total):
    host = np.ones((SIDE, SIDE), "float32")
    host[: SIDE // 2] = -1
    host[LATE] = -4
    totals = stored(total(stored(pel.sqrt(pel.asarray(host)))))
    assert blamed(totals[SIDE // 2 :]) == [("sqrt", LATE)]
    assert np.isfinite(totals[SIDE // 2 : LATE[0]].numpy()).all()


def test_two_operations_that_both_flood_are_told_apart():
    first = pel.sqrt(ones_but([(np.s_[:, 0::2], -1.0)]))
    both = stored(stored(first + pel.log(half_negative())) + 1)
    assert blamed(both[LATE]) == [("log", LATE)]
    assert blamed(both[LATE[0], LATE[1] - 1]) == [("sqrt", (LATE[0], LATE[1] - 1))]


@pytest.mark.parametrize("mask_is_data", [False, True])
def test_an_overflow_is_found_among_the_infs_of_a_mask(mask_is_data):
    def masked(x):
        if mask_is_data:
            return x + pel.asarray(np.triu(np.full((SIDE, SIDE), -np.inf, "float32"), 1))
        return pel.where(upper_triangle(), -pel.inf, x)

    def scores(spot):
        return stored(stored(masked(ones_but([(spot, -3e38)]) * 2)) * 0.5)

    fault = fault_of(scores(LATE))
    assert (fault.op, fault.index, fault.operands) == ("multiply", LATE, (np.float32(-3e38), 2))
    assert np.isinf(scores(LATE)[: LATE[0]].numpy()).sum() > SIDE**2 // 3


def test_an_overflow_that_a_mask_replaces_is_harmless():
    x = stored(ones_but([(LATE[::-1], -3e38)]) * 2)
    assert np.isinf(stored(stored(pel.where(upper_triangle(), -pel.inf, x)) + 1).numpy()[LATE[::-1]])
    assert pel.inspect().clean


def test_a_sum_that_overflows_is_found_among_sums_of_masks():
    x = stored(pel.where(upper_triangle(), -pel.inf, ones_but([(np.s_[-1], -3e38)])))
    totals = stored(x.sum(axis=1))
    assert np.isinf(totals[:-1].numpy()).all()
    assert blamed(totals) == [("sum", (SIDE - 1,))]


@pytest.mark.parametrize(
    "harm", [lambda x: x + 1, lambda x: x > 0, pel.argmax], ids=["read", "compared", "argmax"]
)
def test_a_harmful_nan_is_found_among_allowed_ones(harm):
    with pel.allow_nonfinite():
        allowed = stored(pel.sqrt(ones_but([(np.s_[: SIDE // 2], -1.0)])))
    harm(stored(allowed * 2)).numpy()
    mixed = stored(stored(allowed + pel.log(ones_but([(LATE, -1.0)]))) * 2)
    assert blamed(harm(mixed)) == [("log", LATE)]
    harm(mixed[: LATE[0]]).numpy()
    assert pel.inspect().clean


def test_a_choice_between_two_floods_is_followed():
    with pel.allow_nonfinite():
        allowed = stored(pel.sqrt(-ones_but([])))
    harmful = stored(pel.log(-ones_but([])))
    keep = np.zeros((SIDE, SIDE), bool)
    keep[LATE] = True
    chosen = stored(pel.where(pel.asarray(keep), harmful, allowed))
    chosen[: LATE[0]].numpy()
    assert pel.inspect().clean
    assert blamed(chosen) == [("log", LATE)]


def test_a_missing_value_is_named_among_many():
    data = ones_but([(np.s_[:, 1::2], np.nan)])
    assert blamed(stored(stored(data.T * 2) + 1)[LATE[1], LATE[0]]) == [("host data", LATE)]


def test_a_flood_is_followed_through_a_gather_and_a_scatter():
    order = np.random.default_rng(0).permutation(SIDE)
    roots = stored(pel.sqrt(half_negative()))
    assert blamed(stored(roots[order])[LATE]) == [("sqrt", (order[LATE[0]], LATE[1]))]
    for write in (pel.Array.__setitem__, pel.add.at):
        target = pel.zeros((SIDE, SIDE), "float32")
        write(target, order, roots)
        assert blamed(stored(target)[order[LATE[0]], LATE[1]]) == [("sqrt", LATE)]


def test_a_missing_value_counts_only_where_a_scatter_adds_to_it():
    def added_at(position):
        target = pel.asarray([1.0, np.nan, 3.0])
        pel.add.at(target, [position], 1.0)
        return target

    assert added_at(0).tolist()[0] == 2
    assert blamed(added_at(1)) == [("host data", (1,))]


@pytest.mark.parametrize("first", [(1, 0), (0, 0)], ids=["pole", "nan"])
def test_a_lower_birth_hides_no_silent_overflow_of_its_operation(first):
    def scaled_back(a, b):
        ratios = stored(a / b)
        return 1e30 / ratios[1:] * 1e12

    a, b = (pel.asarray([low, high], "float32") for low, high in zip(first, (1e30, 1e-10), strict=True))
    report = pel.check(scaled_back, a, b)
    assert [(fault.op, fault.index) for fault in report.faults] == [("divide", (1,))]


def test_a_replay_is_as_young_as_its_call():
    root = pel.compile(pel.sqrt)
    root(pel.asarray([1.0]))
    older = pel.log(pel.asarray([-1.0]))
    assert blamed(root(pel.asarray([-1.0])) + older) == [("log", (0,)), ("sqrt", (0,))]


def test_births_that_meet_are_all_causes_the_oldest_first():
    older, newer = stored(pel.log(ones_but([(LATE, 0.0)]))), stored(pel.sqrt(ones_but([((0, 0), -1.0)])))
    report = fault_of((newer + older).sum()).report
    assert [(fault.op, fault.index) for fault in report.faults] == [("log", LATE), ("sqrt", (0, 0))]
    assert not report.notes


@pel.kernel
def turn_over(out, x):
    tile = pel.shared_array((16, 16), "float32")
    i, j = pel.global_index()
    row, column = pel.local_index()
    tile[row, column] = x[i, j] * 2
    pel.barrier()
    out[i, j] = tile[column, row]


def test_a_users_kernel_is_followed_through_shared_memory():
    host = np.ones((64, 64), "float32")
    host[:, 1::2] = -1
    out = pel.zeros((64, 64), "float32")
    turn_over.launch((64, 64), out, pel.sqrt(pel.asarray(host)), group=(16, 16))
    assert blamed(out[48 + 3, 32 + 6]) == [("sqrt", (48 + 6, 32 + 3))]


@pel.kernel
def add_up(out, x):
    i = pel.global_index()
    total = 0.0
    for k in range(x.shape[1]):
        total += x[i, k]
    out[i] = total


def test_an_intended_inf_hides_no_overflow_in_a_users_kernel():
    masked = pel.where(upper_triangle(), -pel.inf, ones_but([(LATE, -3e38)]) * 2)
    out = pel.zeros(SIDE, "float32")
    add_up.launch(SIDE, out, masked)
    out[: LATE[0]].numpy()
    assert blamed(out) == [("multiply", LATE)]


def test_each_element_keeps_its_birth_over_hundreds_of_launches():
    x = pel.log(pel.asarray([-1.0, 1.0, 1.0, 1.0])) + pel.sqrt(pel.asarray([1.0, 1.0, -1.0, -4.0]))
    for _ in range(501):
        x = stored(x[::-1] + 1)
    fault = fault_of(x[0])
    assert (fault.op, fault.index, fault.operands, fault.cause.harm[:4]) == ("sqrt", (3,), (-4,), "read")


def test_what_cannot_be_told_is_unknown_and_not_clean():
    with pel.allow_nonfinite():
        allowed = pel.sqrt(pel.arange(20_000.0) - 19_000)
    x = allowed + pel.log(19_998.5 - pel.arange(20_000.0))
    for _ in range(210):
        x = stored(x + 1)
    report = pel.inspect(x=x[:-1])
    assert (report.verdict, "log gave NaN" in report.reason) == ("unknown", True)


@pytest.mark.parametrize(
    ("wrap", "op", "exact", "result"),
    [
        (lambda: pel.asarray([1.0, 3e9]).astype("int32"), "astype", 3e9, 2**31 - 1),
        (lambda: pel.asarray([1, 300]).astype("int8"), "astype", 300, 44),
        (lambda: pel.asarray([1, 200], "uint8") + 100, "add", 300, 44),
        (lambda: pel.asarray([0, 70_000], "int32") * 70_000, "multiply", 49e8, 605_032_704),
    ],
)
def test_an_integer_out_of_range_is_a_note_beside_the_fault_that_follows(wrap, op, exact, result):
    fault = fault_of(pel.arange(40.0)[pel.minimum(wrap(), 44) * pel.asarray([0, 1], "int64")])
    (note,) = fault.report.notes
    assert (fault.kind, note.kind, note.op, note.index) == ("out-of-bounds", "out-of-range", op, (1,))
    assert (note.exact, note.result) == (exact, result)
    assert f"note: {op} went out of the range of" in str(fault)


def test_integers_that_fit_are_not_noted():
    (pel.asarray([-128.9, 127.9]).astype("int8") + pel.asarray([0, -255]).astype("int32")).numpy()
    (pel.asarray([2**31 - 2], "int32") + 1).numpy()
    (pel.asarray([2**31], "uint32") * 2654435761).numpy()
    pel.random.default_rng(0).integers(0, 100, 10).numpy()
    assert not pel.notes()


def test_an_intended_inf_that_a_scatter_adds_is_no_overflow(device):
    pel.debug.nan_check = True
    totals = pel.asarray(np.ones((2, 3)))
    pel.add.at(totals, [0], pel.where(np.arange(3) != 1, pel.asarray(np.ones((1, 3))), np.inf))
    assert totals.tolist() == [[2, np.inf, 2], [1, 1, 1]]


def test_an_inf_that_meets_a_nan_is_a_cause_though_the_nan_comes_by_two_ways():
    pole = stored(pel.log(pel.asarray([0.0])))
    root = stored(pel.sqrt(pel.asarray([-1.0])))
    assert [each.op for each in pel.inspect(x=stored(root * 2) - (root - pole)).faults] == ["log", "sqrt"]


def test_a_mask_that_is_chosen_and_added_hides_no_fault():
    keep, scores = np.tri(24, dtype=bool), np.ones((24, 24), "f4")

    def weights():
        return pel.softmax(
            pel.log(pel.asarray(scores)) + pel.where(pel.asarray(keep), np.float32(0), -np.inf)
        )

    np.testing.assert_allclose(np.asarray(weights()), keep / keep.sum(1, keepdims=True), 1e-6)
    scores[3, 20] = -1
    assert blamed(weights()) == [("log", (3, 20))]
    scores[3, 20], keep[9] = 1, False
    assert fault_of(weights()).op == "softmax"
