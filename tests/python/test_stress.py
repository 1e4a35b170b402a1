"""Many threads and processes, hostile surroundings and large sizes. None may give a wrong result, or hang."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pellucid as pel
import pytest
from tracing import finish, run_program, start_program, wait_until

SUM = "x = pel.arange(1000.0); print(int((x * x + 1).sum()), int(x.max()), pel.stats().compiles)\n"
EXPECTED = [str(sum(k * k + 1 for k in range(1000))), "999"]


def start_sum(folder, **variables):
    return start_program(
        folder, SUM, **{"PELLUCID_DEVICE": "cpu", "PELLUCID_CACHE_DIR": folder / "cache", **variables}
    )


def compiles_of(process):
    *results, compiles = finish(process)[0].split()
    assert results == EXPECTED
    return int(compiles)


def test_eight_threads_share_arrays_functions_and_checks(device):
    pel.debug.nan_check = True
    shared = pel.asarray(np.arange(64.0)) * 2
    step = pel.compile(lambda x, y: x + y)

    def work(number):
        total = pel.zeros(64)
        for turn in range(60):
            with pel.scope(f"thread {number}"):
                total = step(total, shared)
                total[turn] += number
            if turn % 20 == 0:
                pel.memory_usage(), pel.dump_state(), float(total.sum())
        return total.numpy()

    with ThreadPoolExecutor(8) as pool:
        for number, total in enumerate(pool.map(work, range(8))):
            np.testing.assert_array_equal(total, np.arange(64.0) * 120 + number * (np.arange(64) < 60))


def test_eight_processes_share_a_cold_cache(tmp_path):
    folders = [tmp_path / str(number) for number in range(8)]
    for folder in folders:
        folder.mkdir()
    processes = [start_sum(folder, PELLUCID_CACHE_DIR=tmp_path / "cache") for folder in folders]
    assert sum(map(compiles_of, processes)) > 0
    assert compiles_of(start_sum(tmp_path)) == 0


def test_a_kill_in_the_middle_of_compiling_spoils_nothing(tmp_path):
    compiler = tmp_path / "slow-cc"
    compiler.write_text(
        f'#!/bin/sh\n{shutil.which("cc")} "$@" || exit\n[ -e resume ] && exit\n'
        'case "$*" in *-shared*) touch begun; sleep 2;; esac\n'
    )
    compiler.chmod(0o755)
    victim = start_sum(tmp_path, PELLUCID_CC=compiler)
    wait_until((tmp_path / "begun").exists)
    victim.kill()
    finish(victim, -signal.SIGKILL)
    (tmp_path / "resume").touch()
    assert compiles_of(start_sum(tmp_path, PELLUCID_CC=compiler)) > 0


def test_a_corrupt_cache_is_rebuilt(tmp_path):
    compiles_of(start_sum(tmp_path))
    for damage in (lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"x" * 9):
        for entry in (tmp_path / "cache" / "kernels").rglob("*"):
            if entry.is_file():
                entry.write_bytes(damage(entry.read_bytes()))
        assert compiles_of(start_sum(tmp_path)) > 0


@pytest.mark.parametrize(
    "variables",
    [{"PELLUCID_CACHE_DIR": "/proc/no-cache"}, {"PELLUCID_CACHE_DIR": "", "HOME": "", "XDG_CACHE_HOME": ""}],
)
def test_no_cache_and_no_home_cost_only_time(tmp_path, variables):
    compiles_of(start_sum(tmp_path, **variables))


def test_a_child_computes_after_fork(tmp_path):
    source = """
        x = pel.arange(300_000.0)
        before, pending = int((x * 2).sum()), x + 1
        if os.fork() == 0:
            os._exit(int(int((x * 2).sum()) != before or int(pending.max()) != 300_000))
        print(os.wait()[1], int(pending.min()))
    """
    assert run_program(tmp_path, source, PELLUCID_DEVICE="cpu")[0].split() == ["0", "1"]


def test_a_child_computes_whatever_the_other_threads_were_doing(tmp_path):
    source = """
        import signal, threading
        x, stop = pel.arange(300_000.0), threading.Event()
        expected = int((x * 2).sum())
        def work():
            while not stop.is_set():
                assert int((x * 2).sum()) == expected
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(5)
                os._exit(int(int((x * 2).sum()) != expected))
            print(os.wait()[1], end="")
        stop.set()
    """
    assert run_program(tmp_path, source, PELLUCID_DEVICE="cpu")[0] == "0" * 20


def test_a_child_is_refused_its_parents_gpu_and_leaves_it_whole(tmp_path, every_device):
    if ":" not in str(every_device):
        pytest.skip("it is no GPU")
    source = """
        import signal
        x = pel.asarray([1, 2]) + 1
        pel.eval(x)
        if os.fork() == 0:
            signal.alarm(30)
            try:
                x.tolist()
            except pel.Error as error:
                print("before fork" in str(error))
            del x
            pel.set_device("reference")
            print(int(pel.arange(4).sum()))
            pel.synchronize()
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]), int((x + 1)[1]))
    """
    assert run_program(tmp_path, source, PELLUCID_DEVICE=every_device)[0].split() == ["True", "6", "3", "4"]


def test_a_program_may_end_with_work_in_flight(tmp_path, every_device):
    source = "x = pel.ones((300, 300), 'float32')\nfor _ in range(20): pel.eval(x := x * 0.5 + 1)\n"
    source += "y = x + 1\nsys.exit(7)"
    assert run_program(tmp_path, source, 7, PELLUCID_DEVICE=every_device) == ("", "")


def test_users_text_reaches_no_generated_code_and_no_path(tmp_path, every_device):
    text = "../marker\"'; */ \\\n#error %n"
    dumps = tmp_path / "inner" / "dumps"
    pel.debug.nan_check = True
    pel.debug.ir_output_dir = dumps

    def body(out):
        pel.kernel_print(text)
        pel.kernel_assert(out[0] > 0, text)

    body.__name__ = body.__qualname__ = text
    pel.clear_kernel_output()
    with pel.scope(text), pytest.raises(pel.Fault) as caught:
        pel.kernel(body).launch(1, pel.asarray([-1.0], "float32") * 2)
        pel.synchronize()
    assert caught.value.scopes == (text,)
    assert caught.value.in_kernel.message == text
    assert list(pel.kernel_output()) == [text]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.is_relative_to(dumps) and "marker" not in str(path) for path in files)
    code = [path.read_text() for path in files if path.suffix in (".c", ".cu", ".comp")]
    assert bool(code) == (str(every_device) != "reference")
    assert not any("marker" in source for source in code)


def test_a_chain_of_a_million_operations():
    x = pel.zeros(1, "int64")
    for _ in range(1_000_000):
        x = x + 1
    assert x.item() == 1_000_000


@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 6 << 30, reason="it needs 6 GiB"
)
def test_more_than_two_billion_elements(device):
    if str(device) == "reference":
        pytest.skip("the interpreter would take an hour")
    count = 2**31 + 5
    x = pel.ones(count, "uint8")
    x[-2] = 9
    pel.eval(x)
    assert (int(x.sum()), x[pel.asarray([count - 2, 3])].tolist()) == (count + 8, [9, 1])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pel.zeros((1,) * 33), "32"),
        (lambda: pel.zeros((2**30, 2**30)), "limit"),
        (lambda: pel.broadcast_to(pel.zeros(1), (2**62, 2**62)), "limit"),
    ],
)
def test_sizes_past_the_limits_are_refused_at_the_call(make, words):
    with pytest.raises((ValueError, MemoryError), match=words):
        make()
