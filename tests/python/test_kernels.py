"""The language of `@pel.kernel`, against the same functions run by Python."""

import inspect
import math
import subprocess
import sys

import numpy as np
import pellucid as pel
import pytest


def line_of(function, code):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if code in line)


def collatz(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def first_factor(n):
    if n < 2:
        return -1
    for factor in range(2, n):
        for other in range(n // factor, 1, -1):
            if factor * other == n:
                return factor
            if factor * other < n:
                break
    return n


def split(n, base=7):
    return n // base, n % base


def mixture(n):
    total = 0
    for k in range(n, -n, -3 if n > 0 else 2):
        if k % 5 == 0:
            continue
        high, low = split(k)
        total += high * low if -9 < k <= 9 or not k & 1 else 1
    for weight in (1, 10):
        total += weight * (n > 3 and n or 2)
    return total + 0.5 * min(n, 4, abs(n - 9)) + math.sqrt(max(n, 0) ** 2) + int(n / 4)


@pytest.mark.parametrize("function", [collatz, first_factor, mixture])
def test_control_flow_means_what_it_does_in_python(function, every_device):
    @pel.kernel
    def each(out, x):
        i = pel.global_index()
        out[i] = function(x[i])

    values = list(range(-12, 40))
    out = pel.empty(len(values), pel.float32)
    each.launch(len(values), out, pel.asarray(values, dtype=pel.int32))
    np.testing.assert_allclose(out, [function(value) for value in values], rtol=1e-6)


@pel.kernel
def scale(out, x, factor=2.0):
    i = pel.global_index()
    out[i] = x[i] * factor


def test_views_numbers_and_places(every_device):
    @pel.kernel(group=(2, 3, 4))
    def place(out, x, offset):
        i, j, k = pel.global_index()
        assert (i, j, k)[2] == pel.group_index(2) * pel.group_size(2) + pel.local_index(-1)
        digits = pel.local_array(3, pel.int64)
        for axis in (0, 1, 2):
            digits[axis] = pel.global_size(axis) * pel.group_count(axis)
        out[i, j, k] = x[i, j, k] + offset + digits[k % 3]

    x = np.arange(5 * 9 * 7, dtype=np.int64).reshape(7, 9, 5)
    whole = pel.zeros((6, 9, 14), pel.int64)
    place.launch((5, 9, 7), whole[1:, ::-1, ::2], pel.asarray(x).T, pel.asarray(2**40))
    expected = np.zeros((6, 9, 14), np.int64)
    expected[1:, ::-1, ::2] = x.T + 2**40 + np.resize([15, 27, 14], 7)
    np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("dtype", [pel.float16, pel.bfloat16, pel.float64])
def test_a_kernel_rounds_as_array_operations_do(dtype, every_device):
    x = pel.linspace(-3, 3, 50).astype(dtype)
    out = pel.empty_like(x)
    scale.launch(50, out, x, np.dtype(dtype).type(0.3))
    assert pel.array_equal(out, x * 0.3)


def test_atomics_and_subgroups(every_device):
    @pel.kernel(group=64)
    def gather(whole, real, tickets, sums, x):
        i = pel.global_index()
        pel.atomic_min(whole, 0, x[i])
        pel.atomic_max(whole, 1, x[i])
        pel.atomic_or(whole, 2, 1 << (i % 9))
        pel.atomic_xor(whole, 3, i)
        tickets[pel.atomic_add(whole, 4, 1)] = 1
        if pel.atomic_compare_exchange(whole, 5, 0, 1) == 0:
            pel.atomic_add(whole, 6, 1)
        own = pel.shared_array(1, pel.float32)
        if pel.local_index() == 0:
            pel.atomic_exchange(own, 0, 0.0)
        pel.barrier()
        pel.atomic_add(own, 0, 0.5)
        pel.atomic_max(real, 1, float(x[i]))
        pel.barrier()
        if pel.local_index() == 0:
            pel.atomic_add(real, 0, own[0])
            whole[7] = pel.subgroup_size()
        sums[i] = pel.subgroup_sum(x[i]) * 1000 + pel.subgroup_max(x[i]) - pel.subgroup_min(x[i])

    x = np.random.default_rng(1).integers(-50, 50, 192, np.int32)
    whole, real, tickets, sums = (
        pel.zeros(8, pel.int32),
        pel.zeros(2, pel.float32),
        pel.zeros(192),
        pel.empty(192),
    )
    gather.launch(192, whole, real, tickets, sums, pel.asarray(x))
    assert whole[:7].tolist() == [x.min(), x.max(), 511, np.bitwise_xor.reduce(np.arange(192)), 192, 1, 1]
    assert (real.tolist(), bool(tickets.all())) == ([96, x.max()], True)
    rows = x.reshape(-1, int(whole[7]))
    np.testing.assert_array_equal(sums, np.repeat(rows.sum(1) * 1000 + np.ptp(rows, 1), rows.shape[1]))


def test_a_launch_is_one_of_the_lazy_operations():
    x = pel.arange(4.0) + 1
    before, earlier = x.copy(), x * 10
    scale.launch(4, x, x)
    later = x + 1
    assert [kernel.kind for kernel in pel.explain(later).kernels][-2:] == ["user", "map"]
    assert "scale" in str(pel.show_lifetimes(later))
    assert (later.tolist(), before.tolist(), earlier.tolist()) == (
        [3, 5, 7, 9],
        [1, 2, 3, 4],
        [10, 20, 30, 40],
    )


def test_a_loop_of_launches_works_in_place_and_compiles_once():
    x = pel.ones(1000)
    scale.launch(1000, x, x, 1.0)
    pel.synchronize()
    pel.reset_peak_memory()
    compiles, live = pel.stats().compiles, pel.memory_usage().live_bytes
    for turn in range(600):
        scale.launch(turn % 7, x, x, 2.0 if turn % 14 < 7 else 0.5)
    assert x[:8].tolist() == [
        2.0 ** sum(1 if t % 14 < 7 else -1 for t in range(600) if t % 7 > i) for i in range(8)
    ]
    assert pel.stats().compiles == compiles
    assert pel.memory_usage().peak_bytes < live + 4 * x.nbytes + 600 * 512


def test_a_compiled_function_replays_its_launches():
    @pel.kernel
    def show(x):
        pel.kernel_print("{}", x[0])

    @pel.compile
    def step(x):
        out = pel.zeros_like(x)
        scale.launch(2, out, x)
        show.launch(1, out)
        return out

    pel.clear_kernel_output()
    assert [step(pel.full(3, value)).tolist() for value in (1.0, 4.0)] == [[2, 2, 0], [8, 8, 0]]
    assert pel.kernel_output() == ["2", "8"]


def test_lines_are_formatted_ordered_and_logged_with_every_check_on(every_device, capfd):
    @pel.kernel(group=2)
    def speak(x):
        i = pel.global_index()
        pel.kernel_print('i={:02} x={:.3f} {} {{*/}}"', i, x[i], i > 0)
        pel.kernel_printf("%-3d|%8.2e|%#llx|%%\n", -i, x[i], pel.uint64(255))
        if i == 2:
            print("last", i, x[i])

    pel.debug.set("nan-check,uninitialized-read-check,assert-level=all")
    pel.clear_kernel_output()
    speak.launch(3, pel.asarray([0.5, -1.25, math.inf], dtype=pel.float32))
    assert pel.kernel_output() == [
        *(
            'i=00 x=0.500 false {*/}"',
            "0  |5.00e-01|0xff|%",
            'i=01 x=-1.250 true {*/}"',
            "-1 |-1.25e+00|0xff|%",
        ),
        *('i=02 x=inf true {*/}"', "-2 |     inf|0xff|%", "last 2 inf"),
    ]
    assert "last 2 inf" in capfd.readouterr().err


def test_a_million_threads_can_print(every_device, tmp_path):
    @pel.kernel
    def shout():
        pel.kernel_print("{}", pel.global_index())

    pel.debug.log_dir = tmp_path
    pel.clear_kernel_output()
    shout.launch(1_000_000)
    output = pel.kernel_output()
    pel.clear_kernel_output()
    assert len(output) + output.dropped == 1_000_000
    assert 10_000 < len(output) < 100_000
    assert output == sorted(output, key=int)


def test_lines_are_printed_at_exit(tmp_path):
    script = tmp_path / "greet.py"
    script.write_text(
        "import pellucid as pel\n@pel.kernel\ndef greet():\n    print('hello')\ngreet.launch(1)\n"
    )
    assert "kernel: hello" in subprocess.run([sys.executable, script], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("level", "messages"),
    [("none", []), ("safe", ["thread 70"]), ("all", ["thread 70", "debug 3", None]), ("warn", [])],
)
def test_assert_levels(level, messages, every_device, capfd):
    def guarded(out):
        i = pel.global_index()
        pel.kernel_assert(i < 70, "thread {}", i)
        pel.barrier()
        pel.debug_assert(i != 3, "debug {}", i)
        out[i] = 12 // (i - 5)

    pel.debug.assert_level = level
    out = pel.zeros(128, pel.int32)
    pel.kernel(group=64)(guarded).launch(128, out)
    faults = pel.inspect(out=out).faults
    assert sorted((fault.in_kernel.message for fault in faults), key=str) == sorted(messages, key=str)
    assert out.tolist() == [12 // (i - 5) if i != 5 else 0 for i in range(128)]
    assert ("failed an assertion: thread 70" in capfd.readouterr().err) == (level == "warn")
    for fault in faults:
        if fault.in_kernel.message == "thread 70":
            assert (fault.line, fault.in_kernel.threads[0].group, fault.in_kernel.threads[0].local) == (
                line_of(guarded, "kernel_assert"),
                (1,),
                (6,),
            )


def test_a_bad_write_does_not_happen(every_device):
    whole = pel.zeros(8)
    scale.launch(6, whole[:4], pel.ones(6))
    with pytest.raises(IndexError, match="scale wrote out out of bounds"):
        pel.synchronize()
    assert whole.tolist() == [2] * 4 + [0] * 4


def test_checks_follow_values_into_and_out_of_a_kernel(every_device):
    pel.debug.set("nan-check,uninitialized-read-check")
    out = pel.empty(4)
    scale.launch(3, out, pel.ones(4))
    assert pel.inspect(part=out[:3] + 1).clean
    assert [(fault.kind, fault.index) for fault in pel.inspect(whole=out + 1).faults] == [
        ("uninitialized", (3,))
    ]
    scale.launch(4, out, pel.log(pel.asarray([1.0, 1.0, -1.0, 1.0])))
    assert [(fault.op, fault.index) for fault in pel.inspect(whole=out + 1).faults] == [("log", (2,))]


def test_a_barrier_that_not_all_threads_reach():
    def parted(out):
        if pel.local_index() < 5:
            pel.barrier()

    pel.set_device("reference")
    pel.debug.race_check = True
    pel.kernel(parted).launch(8, pel.zeros(1), group=8)
    with pytest.raises(pel.Fault, match="barrier that not all threads reach") as caught:
        pel.synchronize()
    assert caught.value.line == line_of(parted, "barrier")
    assert [thread.index for thread in caught.value.in_kernel.threads] == [(0,), (5,)]


def with_try(x):
    try:
        x[0] = 1
    finally:
        pass


def with_slice(x):
    x[0:2] = 1


def with_recursion(x):
    with_recursion(x)


def with_float_index(x):
    x[x[0]] = 1


def with_two_indices(x):
    x[0, 0] = 1


def with_wrong_specifier(x):
    pel.kernel_printf("%d", x[0])


def with_wrong_width(x):
    pel.kernel_printf("%lld", pel.global_index())


def with_wrong_field(x):
    pel.kernel_print("{:.2f}", pel.global_index())


def with_whole_array(x):
    x[0] = x + 1


def with_huge_tile(x):
    pel.shared_array(1 << 20)


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (with_try, pel.KernelSyntaxError, "cannot use `try`"),
        (with_slice, pel.KernelSyntaxError, "a slice"),
        (with_recursion, pel.KernelSyntaxError, "recursion"),
        (with_float_index, TypeError, "must be an integer, not float64"),
        (with_two_indices, IndexError, "x has 1 axes, but was given 2"),
        (with_wrong_specifier, TypeError, "%d does not match argument 1, which is float64"),
        (with_wrong_width, TypeError, "%lld does not match argument 1, which is int32"),
        (with_wrong_field, TypeError, "does not suit argument 1"),
        (with_whole_array, TypeError, "not whole arrays"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(function, kind, words):
    with pytest.raises(kind, match=words) as caught:
        pel.kernel(function).launch(1, pel.zeros(2))
    assert f"line {function.__code__.co_firstlineno + 1}" in " ".join(
        [str(caught.value), *getattr(caught.value, "__notes__", [])]
    )


def test_a_bad_launch_is_refused_at_the_call():
    x = pel.zeros(2)
    for kind, words, launch in [
        (TypeError, "missing a required argument: 'x'", lambda: scale.launch(2, x)),
        (
            TypeError,
            "x must be a Pellucid array or a number, not ndarray",
            lambda: scale.launch(2, x, np.zeros(2)),
        ),
        (
            ValueError,
            r"past the 1024 threads .*test_kernels.py:\d+",
            lambda: scale.launch(2, x, x, group=2048),
        ),
        (ValueError, "1 to 3 axes", lambda: scale.launch((1, 1, 1, 1), x, x)),
        (ValueError, "negative extent", lambda: scale.launch(-1, x, x)),
        (ValueError, "groups, and the limit is", lambda: scale.launch(2**45, x, x)),
        (ValueError, "shared arrays take 4194304 bytes", lambda: pel.kernel(with_huge_tile).launch(1, x)),
        (
            ValueError,
            "cannot write to a broadcast array",
            lambda: scale.launch(2, pel.broadcast_to(x[:1], (2,)), x),
        ),
        (RuntimeError, "only inside", pel.global_index),
    ]:
        with pytest.raises(kind, match=words):
            launch()


def test_verify_fires_every_check_and_leaves_the_program_alone(every_device):
    waiting = pel.take(pel.zeros(2), pel.asarray([5]))
    pel.eval(waiting)
    verification = pel.verify()
    assert verification.passed, str(verification)
    skipped = {check.name for check in verification.checks if check.outcome == "skipped"}
    races = set() if every_device == "reference" else {"kernels: race-check", "kernels: a divergent barrier"}
    assert skipped == {"validation layer: bounds", *races}
    with pytest.raises(pel.IndexFault):
        pel.synchronize()


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_index_past_its_row_is_a_fault_by_default(every_device, is_shared):
    @pel.kernel
    def fill_row(x):
        tile = pel.shared_array((2, 3), "float32")
        if is_shared:
            tile[0, pel.global_index()] = 9
        else:
            x[0, pel.global_index()] = 9

    x = pel.zeros((2, 3), "float32")
    fill_row.launch(3, x, group=3)
    pel.synchronize()
    fill_row.launch(5, x, group=5)
    with pytest.raises(pel.Fault) as caught:
        pel.synchronize()
    assert (caught.value.kind, caught.value.index, x[1].tolist()) == ("out-of-bounds", (0, 3), [0, 0, 0])


INF, NAN = math.inf, math.nan


# These take arrays in a fused kernel, and their elements in a user's.
def root(x, y):
    return pel.sqrt(x) + y


def guarded_log(x, y):
    return pel.where(x > 0, pel.log(x), y)


def masked_square(x, y):
    return y + abs(x) * abs(x)


def larger(x, y):
    return pel.maximum(y, 1 / x)


def scaled_exp(x, y):
    return pel.exp(x) * y


def compared(x, y):
    return pel.where(y < 1 / pel.sqrt(x), x, y)


def questioned(x, y):
    return pel.where(pel.isnan(pel.sqrt(x)), x, y)


def faults_in(array):
    return [(fault.kind, fault.op, *fault.index) for fault in pel.inspect(result=array).faults]


@pytest.mark.parametrize(
    ("function", "x", "y", "fault"),
    [
        pytest.param(root, -1, 1, ("nan", "sqrt"), id="a birth"),
        pytest.param(guarded_log, -1, 1, None, id="a birth that is selected away"),
        pytest.param(masked_square, 1e30, INF, ("inf", "multiply"), id="an overflow beside a mask"),
        pytest.param(masked_square, 2, -INF, None, id="a mask alone"),
        pytest.param(larger, -0.0, INF, None, id="the Inf that a maximum drops"),
        pytest.param(larger, 0.0, -INF, ("inf", "divide"), id="the Inf that it keeps"),
        pytest.param(scaled_exp, 99, 0, ("inf", "exp"), id="an overflow that becomes a NaN"),
        pytest.param(scaled_exp, -999, INF, ("nan", "multiply"), id="a mask that becomes a NaN"),
        pytest.param(compared, -1, 1, ("nan", "sqrt"), id="a NaN in a comparison"),
        pytest.param(compared, 0, 1, None, id="an Inf in a comparison"),
        pytest.param(questioned, -1, 1, None, id="a question"),
        pytest.param(guarded_log, 0, NAN, None, id="a NaN that is only moved"),
        pytest.param(root, 1, NAN, ("nan", None), id="a NaN that is computed with"),
    ],
)
def test_fused_kernels_and_users_kernels_blame_alike(function, x, y, fault, device):
    @pel.kernel
    def apply(out, x, y):
        i = pel.global_index()
        out[i] = function(x[i], y[i])

    pel.debug.nan_check = True
    x, y = (pel.asarray([1, each], pel.float32) for each in (x, y))
    out = pel.empty(2, pel.float32)
    apply.launch(2, out, x, y)
    assert faults_in(out) == faults_in(function(x, y)) == ([(*fault, 1)] if fault else [])


@pytest.mark.parametrize("dtype", [pel.float16, pel.float32, pel.float64])
def test_an_origin_is_carried_through_memory_that_threads_share(dtype, every_device):
    @pel.kernel(group=32)
    def total(out, x):
        i = pel.local_index()
        tile = pel.shared_array(32, x.dtype)
        tile[i] = pel.log(x[pel.global_index()])
        pel.barrier()
        out[pel.global_index()] = pel.subgroup_sum(tile[31 - i])

    pel.debug.nan_check = True
    x, out = np.ones(64), pel.empty(64, dtype)
    total.launch(64, out, pel.asarray(x, dtype))
    assert pel.inspect(out=out).clean
    x[37] = -2
    total.launch(64, out, pel.asarray(x, dtype))
    [fault] = pel.inspect(out=out).faults
    assert (fault.op, fault.index, fault.operands) == ("log", (37,), (-2.0,))


def test_a_kernel_decides_by_the_rules_of_arrays(every_device):
    @pel.kernel
    def settle(out, x):
        value = 0.0
        for k in range(x.shape[0]):
            before = value
            value = pel.exp(x[k])
            out[0] += int(value != before)
        out[1] = int(value)

    def harms(*x):
        out = pel.zeros(2, pel.int32)
        settle.launch(1, out, pel.asarray(x, pel.float32) * 1)
        return [fault.harm.split()[:2] for fault in pel.inspect(out=out).faults]

    pel.debug.nan_check = True
    assert harms(99, 1) == []
    assert harms(1, 99) == [["decides", "cast"]]
    assert harms(NAN, 1) == [["decides", "not_equal"]]


@pytest.mark.parametrize("wrap", [lambda launch: launch, pel.compile])
def test_a_kernel_sees_what_has_changed_outside_it(wrap):
    scale, settings = 2, {"shift": 0}

    def shifted(value):
        return value + settings["shift"]

    @pel.kernel
    def fill(out):
        out[pel.global_index()] = shifted(scale)

    launch, out = wrap(lambda out: fill.launch(1, out)), pel.zeros(1)
    for scale, settings["shift"] in [(2, 0), (5, 0), (5, 1), (5, 1)]:  # noqa: B020
        launch(out)
        assert out.item() == scale + settings["shift"]
