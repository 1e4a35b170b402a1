"""The watch changes nothing, holds little, and says what it could not see."""

import concurrent.futures
import math
import threading
import warnings
import weakref

import pellucid as pel
import pytest
import torch
from pellucid._torch import examiner
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from watching import assert_clean, cause_of, report_of, sgd, step, weights


def train(device):
    torch.manual_seed(1)
    model = nn.Sequential(
        nn.Conv1d(2, 8, 3), nn.BatchNorm1d(8), nn.Hardswish(inplace=True), nn.Dropout(),
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    ).to(device)  # fmt: skip
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(4):
        with torch.autocast(device, torch.bfloat16):
            loss = model(torch.randn(4, 2, 10, device=device)).float().square().mean()
        step(optimizer, loss)
    with torch.inference_mode():
        return [
            model.eval()(torch.ones(1, 2, 10, device=device)),
            *model.state_dict().values(),
            torch.rand(3),
        ]


def test_the_bits_are_the_same(device, tape):
    watched = []
    with (
        torch.backends.cudnn.flags(deterministic=True),
        nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH),
    ):
        assert_clean(lambda: watched.extend(train(device)))
        assert all(map(torch.equal, train(device), watched))


def test_the_stand_in_says_that_it_stands_in(tape, capsys):
    assert_clean(lambda: None)
    assert ("stands in" in capsys.readouterr().err) == (tape == "standin")


def test_nothing_stays_replaced():
    before = dict(vars(torch.Tensor)), torch.amp.GradScaler.step
    with pel.watch() as outer, pel.watch() as inner:
        torch.tensor(-1.0).sqrt().item()
    assert outer.report == inner.report and outer.report.faults
    assert (dict(vars(torch.Tensor)), torch.amp.GradScaler.step) == before


def test_a_warning_that_is_shown_once_is_shown_once():
    def work():
        w = weights([1.0])
        for _ in range(3):
            warnings.warn("only once", stacklevel=1)
            step(sgd(w), (w + torch.ones(1).std().nan_to_num()).sum())

    sgd(weights([1.0]))
    with warnings.catch_warnings(record=True, action="default") as shown:
        assert_clean(work)
    assert [str(each.message) for each in shown].count("only once") == 1


def test_no_intermediate_and_no_old_gradient_is_kept(tape):
    w = weights([1.0, 2.0])
    optimizer = torch.optim.Adam([w])
    with pel.watch():
        hidden = w * 2
        freed = [StorageWeakRef(hidden.untyped_storage())]
        step(optimizer, hidden.square().sum())
        freed.append(StorageWeakRef(w.grad.untyped_storage()))
        del hidden
        optimizer.zero_grad()
        assert all(each.expired() for each in freed)


def test_an_inference_loop_keeps_a_bounded_tape(tape):
    def work():
        poisoned = torch.tensor([1.0, -1.0]).sqrt()  # cause
        batches = []
        with torch.no_grad():
            for _ in range(100):
                batch = torch.zeros(1 << 20).numpy().copy()
                batches.append(weakref.ref(batch))
                torch.from_numpy(batch)[:4].sum()
                assert sum(each() is not None for each in batches) <= 50
        return poisoned.tolist()

    assert cause_of(work).index == (1,)


def test_a_mask_that_outlives_every_step_is_not_replayed_in_each(monkeypatch):
    replays = []
    trace = examiner.Inquiry.trace
    monkeypatch.setattr(examiner.Inquiry, "trace", lambda *given: replays.append(trace(*given)))

    def work():
        w = weights([1.0, 2.0])
        optimizer = sgd(w)
        for _ in range(100):
            mask = torch.tensor([1.0, 0.0]).log()
            step(optimizer, (w + mask).softmax(0)[0])

    assert_clean(work)
    assert 0 < len(replays) < 12


def test_work_in_another_thread(tape):
    def in_thread():
        torch.tensor([-4.0]).sqrt().item()  # cause

    def work():
        thread = threading.Thread(target=in_thread)
        thread.start()
        thread.join()

    assert cause_of(work).operands == (-4,)


@pytest.mark.parametrize("read", ["x.tolist()", "x.item()", "float(x)", "f'{x[0]:.2f}'", "bool(x > 0)"])
def test_a_thread_that_began_earlier_is_seen_or_makes_the_verdict_unknown(read, tape):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with pel.watch() as session:
            pool.submit(lambda: eval(read, {"x": torch.tensor([-4.0]).sqrt()})).result()
    assert session.report.faults or "thread" in session.report.reason
    assert bool(session.report.reason) == (tape == "standin")


def test_an_idle_thread_changes_no_report(tape):
    def work():
        return torch.tensor([-4.0]).sqrt().item()  # cause

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert "read at test_unobtrusive.py" in cause_of(work).harm
        assert report_of(lambda: math.isnan(work())).clean
        doubled = torch.compile(lambda x: x * x.sum().item(), backend="eager")
        assert report_of(doubled, torch.ones(2)).clean


def test_threads_may_work_at_once_and_outlive_the_watch(tape):
    def train(first):
        w = torch.full([4], first, requires_grad=True)
        for _ in range(20):
            w.sqrt().sum().backward()
        return w.grad.tolist()

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        with pel.watch() as session:
            watched = list(pool.map(train, [1.0, 4.0, 16.0]))
        assert list(pool.map(train, [1.0, 4.0, 16.0])) == watched
    assert session.report.clean, session.report


def test_the_profiler_still_sees_nested_operators():
    def events():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            for _ in range(2):
                torch.ones(3, 3).logsumexp(0)
        return [each.name for each in profile.events()]

    with pel.watch():
        watched = events()
    assert watched == events()


def test_sparse_gradients():
    def work(scale):
        table = nn.Embedding(4, 2, sparse=True)
        step(sgd(table.weight), (table(torch.tensor([1])) * torch.tensor(scale).log()).sum())

    assert_clean(work, 2.0)
    assert report_of(work, -1.0).faults[0].stopped


class Sealed(torch.Tensor):
    @staticmethod
    def __new__(cls, like):
        return cls._make_wrapper_subclass(cls, like.shape)

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments, keywords=None):
        return arguments[0]


def test_a_gradient_that_hides_its_values_makes_the_verdict_unknown():
    def work():
        w = weights([1.0])
        w.grad = Sealed(w)
        sgd(w).step()

    report = report_of(work)
    assert report.verdict == "unknown" and "Sealed" in report.reason


def test_an_error_of_ours_ends_nothing_and_is_not_clean(monkeypatch):
    monkeypatch.setattr(examiner, "peaks", None)
    w = weights([1.0])
    report = report_of(lambda: step(sgd(w), w.sum()), raises=())
    assert report.verdict == "unknown" and "TypeError" in report.reason and w.item() < 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
def test_a_captured_cuda_graph_runs_and_makes_the_verdict_unknown():
    results = []

    def work():
        x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = (nn.functional.dropout(x, 0.0) * 2 > 1) * x
        x += 2
        graph.replay()
        results.append(y.tolist())

    assert report_of(work).verdict == "unknown" and results == [[3] * 4]
