"""What is a fault in a PyTorch program, each beside a twin that is not."""

import io
import math
import sys
import types
from math import isnan

import numpy as np
import pellucid as pel
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from watching import assert_clean, cause_of, report_of, sgd, step, weights


def roots(first, device="cpu"):
    return torch.tensor([first, 0.25], device=device).sqrt()  # cause


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[0].item(),
        lambda x: f"{x.sum():.3f}",
        lambda x: x.tolist(),
        lambda x: np.asarray(x.cpu()),
        repr,
        lambda x: print(x.sum()),
        lambda x: print(x.cpu().numpy()),
        lambda x: torch.save({"x": x}, io.BytesIO()),
        torch.argmax,
        torch.sort,
        torch.any,
        torch.nonzero,
        lambda x: x.max(0),
        lambda x: x.long(),
        lambda x: x > 0,
        lambda x: torch.ones_like(x) > x,
        lambda x: x == 0,
        lambda x: torch.allclose(torch.ones_like(x), x),
        lambda x: torch.isclose(x, torch.ones_like(x)),
        lambda x: torch.equal(x, x.clone()),
        lambda x: torch.histc(x, 2, 0, 1),
        lambda x: torch.searchsorted(torch.ones_like(x), x),
        lambda x: torch.zeros_like(x, dtype=torch.int64).copy_(x),
        torch.count_nonzero,
        torch.sign,
        lambda x: x.median(0).indices.item(),
        lambda x: x.cummax(0).indices.tolist(),
        lambda x: torch.ones_like(x)[x.cummin(0)[1]],
        lambda x: repr(F.max_pool1d(x[None], 2, return_indices=True)[1]),
        lambda x: F.adaptive_max_pool2d(x[None, None], 1, return_indices=True)[1] + 1,
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.quint8),
        lambda x: x.cfloat().conj() == 1,
        lambda x: x.clone().gt_(0),
        lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 0, 0, 255),
        lambda x: np.from_dlpack(x.cpu()),
        lambda x: (print(x), x.isinf()),
        lambda x: math.isinf(x.sum().item()),
        lambda x: (x.sum().item(), math.isfinite(math.inf)),
        lambda x: (print(x.sum()), np.nanmean([1, np.nan])),
        lambda x: (print(f"{x.sum().item():.2f}"), np.nanmean(np.array([1, np.nan]))),
        lambda x: (print("loss", x.sum().item(), 1), math.isnan(float("nan"))),
        lambda x: (x.sum().item(), np.nanmean([1, np.nan]), math.isnan(math.nan)),
    ],
)
def test_a_nan_that_is_read_or_decides_something(use, device, tape):
    assert cause_of(lambda: use(roots(-1.0, device))).op == "sqrt"
    assert_clean(lambda: use(roots(1.0, device)))


def test_a_test_for_nan_decides_nothing(device, tape):
    def work():
        x = roots(-1.0, device)
        return x[x == x], torch.allclose(x, x, equal_nan=True), torch.isclose(x, x, equal_nan=True)

    assert_clean(work)
    assert_clean(lambda: roots(-1.0, device) == -math.inf)


def test_a_pool_whose_indices_are_dropped_decides_nothing(device, tape):
    def work():
        x = roots(-1.0, device)[None, None].requires_grad_()
        loss = F.max_pool2d(x, (1, 2)).sum() + F.adaptive_max_pool2d(x, 1).sum() + x.median(2).values.sum()
        torch.autograd.grad(loss, x)
        return loss.isnan().item(), x.cfloat().isfinite()

    assert_clean(work)


def test_other_ways_to_ask_about_what_was_read():
    def compares():
        value = roots(-1.0).sum().item()
        return value != value

    assert_clean(compares)
    pandas = pytest.importorskip("pandas")
    assert_clean(lambda: pandas.Series(roots(-1.0).numpy()).dropna())


def test_values_that_are_kept_for_a_later_nanmean():
    def work():
        w, scores = weights([1.0]), []
        for _ in range(2):
            scores.append(roots(-1.0).numpy())
            step(sgd(w), w.sum())
        return np.nanmean(scores)

    assert_clean(work)


def test_a_weight_that_the_script_updates_by_hand():
    def work(first):
        w = torch.tensor([first], requires_grad=True)
        w.sqrt().sum().backward()  # cause
        with torch.no_grad():
            w -= 0.1 * w.grad
        return w

    assert cause_of(work, 0.0).phase == "backward"
    assert_clean(work, 1.0)


def test_a_nan_that_safetensors_saves():
    save = pytest.importorskip("safetensors.torch").save
    assert "saved" in cause_of(lambda: save({"x": roots(-1.0)})).harm
    assert_clean(lambda: save({"x": roots(1.0)}))


def test_an_inf_is_harm_if_it_was_born_and_not_if_it_was_written(device):
    def born():
        return torch.zeros(2, device=device).log().tolist()  # cause

    def written():
        best = torch.tensor(math.inf, device=device)
        return (
            (torch.full((2,), -math.inf, device=device) + 1).tolist(),
            best.item(),
            torch.tensor(math.nan).item(),
        )

    assert cause_of(born).kind == "inf"
    assert_clean(written)


def test_a_read_is_reported_once_for_its_line_and_the_program_goes_on(capsys):
    w, losses = weights([1.0]), []

    def work():
        optimizer = sgd(w)
        for _ in range(5):
            losses.append(roots(-1.0).sum().item())
            step(optimizer, w.sum())

    assert len(report_of(work).faults) == 1 and len(losses) == 5
    assert capsys.readouterr().err.count("fault:") == 1


@pytest.mark.parametrize(
    "is_bad",
    [
        lambda loss: not torch.isfinite(loss),
        lambda loss: loss.isnan().any() and loss.item(),
        lambda loss: loss != loss,
        lambda loss: not math.isfinite(loss.item()),
        lambda loss: math.isnan(loss),
        lambda loss: isnan(loss.item()),
        lambda loss: print(loss) or isnan(loss.item()),
        lambda loss: print(f"{loss.item()}") or np.isnan([1, loss.item()]).any(),
        lambda loss: np.isnan(loss.detach().numpy()),
        lambda loss: is_missing(loss.item() / 2),
        lambda loss: is_missing(-loss.item()),
        lambda loss: is_missing(abs(loss.item())),
        lambda loss: is_missing(loss.tolist()),
        lambda loss: is_missing(np.exp(loss.item())),
    ],
)
def test_a_script_that_asks_has_a_fault_only_if_it_gives_up(is_bad, tape):
    def work(gives_up):
        w = weights([1.0])
        optimizer = sgd(w)
        for first in (1.0, -1.0, 1.0):
            loss = (roots(first) * w).sum()
            if is_bad(loss):
                if gives_up:
                    sys.exit(*gives_up)
                continue
            step(optimizer, loss)

    assert_clean(work, None)
    assert cause_of(work, [1], raises=SystemExit).step == 1
    assert math.isnan.__module__ == isnan.__module__ == "math" and isinstance(np.isnan, np.ufunc)


def test_a_test_of_what_a_function_returns_excuses_only_that_value():
    def score(first):
        return roots(first).sum().item()

    def mean_score():
        total = score(-1.0)
        return total / 2

    def other_score(kept):
        kept.append((torch.zeros(1) / 0).item())  # cause
        return score(1.0)

    assert_clean(lambda: math.isnan(score(-1.0)))
    assert_clean(lambda: np.isfinite(mean_score()))
    assert cause_of(lambda: math.isnan(other_score([]))).op == "div"


def is_missing(value):
    return math.isnan(value)


@pytest.mark.parametrize("read", ["item", "tolist"])
def test_a_test_of_an_older_nan_excuses_no_read(read, device, tape):
    def work():
        state = types.SimpleNamespace(best={"score": float("nan")})
        score = getattr(roots(-1.0, device).sum().abs(), read)()
        if is_missing(state.best["score"]):
            state.best["score"] = score

    assert cause_of(work).op == "sqrt"


def test_a_test_of_a_nan_that_the_script_spells_excuses_no_read(device, tape):
    def work():
        zero = torch.zeros(1, device=device)
        scores = {"recall": (zero / zero).item()}  # cause
        return is_missing(scores.get("auc", float("nan")))

    assert cause_of(work).op == "div"


def test_a_script_that_skips_to_its_end_gets_a_note():
    def work():
        return [loss for loss in (roots(-1.0).sum() for _ in range(3)) if not loss.isnan()]

    assert [note.op for note in assert_clean(work).notes] == ["sqrt"]


def test_an_exit_with_0_is_giving_up_only_just_after_the_question():
    def work():
        if roots(-1.0).isnan().any():
            sys.exit()

    def carry_on():
        (lambda: roots(-1.0).isnan().any())()
        sys.exit()

    assert cause_of(work, raises=SystemExit).op == "sqrt"
    assert report_of(carry_on, raises=SystemExit).clean


@pytest.mark.parametrize(
    "refuse",
    [
        lambda x: torch.multinomial(x, 1),
        lambda x: F.binary_cross_entropy(x, torch.ones(2)),
        lambda x: torch.distributions.Normal(x, 1.0, validate_args=True),
        lambda x: torch.linalg.svd(x.diag()),
        lambda x: torch.linalg.cholesky(x.diag()),
    ],
)
def test_the_report_is_added_to_the_exception_that_a_nan_causes(refuse):
    with pytest.raises((RuntimeError, ValueError)) as raised, pel.watch():
        refuse(roots(-1.0))
    assert "sqrt gave NaN" in raised.value.__notes__[0]
    assert_clean(lambda: refuse(roots(0.25)))


def test_an_unrelated_exception_gets_no_report():
    with pytest.raises(KeyError) as raised, pel.watch() as session:
        labels = torch.tensor([1.0, math.nan])
        {}[labels[~labels.isnan()].sum().item()]
    assert session.report.clean and not hasattr(raised.value, "__notes__")


def test_allow_nonfinite():
    def work(allowed):
        with pel.allow_nonfinite():
            inside = roots(-1.0)
        return (inside if allowed else roots(-1.0)).sum().item()

    def reads_inside():
        x = roots(-1.0)
        with pel.allow_nonfinite():
            return x.tolist(), x.argmax()

    assert_clean(work, True)
    assert_clean(reads_inside)
    assert cause_of(work, False).op == "sqrt"


def test_a_weight_that_a_cast_overflows_but_not_a_mask_in_a_buffer(device):
    def work(largest):
        model = nn.Linear(2, 2).to(device)
        model.register_buffer("mask", torch.ones(2, 2).tril().log())
        nn.init.constant_(model.bias, largest)
        model.half()  # cause
        torch.save(model.state_dict(), io.BytesIO())
        return model

    assert cause_of(work, 1e5).parameter == "bias"
    assert_clean(work, 1e4)


@pytest.mark.parametrize("fused", [False, True])
def test_a_scaler_may_skip_steps_but_not_all_of_them(fused, device):
    def work(lowest):
        w = weights([lowest, 1.0], device)
        optimizer, scaler = torch.optim.Adam([w], fused=fused), torch.amp.GradScaler(device, 2.0**22)
        for _ in range(30):
            optimizer.zero_grad()
            loss = w.half().sqrt().float().sum()  # cause
            scaler.scale(loss).backward()
            w.grad.norm().item()
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() < 2**17

    assert_clean(work, 1.0)
    cause = cause_of(work, 0.0)
    assert cause.op == "sqrt" and "steps in a row" in cause.harm and not cause.stopped


def test_a_silent_overflow_is_a_fault_only_if_it_changes_a_result(device):
    def work(is_used):
        x = torch.tensor([300.0, 2.0], dtype=torch.float16, device=device)
        squares = x * x  # cause
        return (x * squares.sum().rsqrt() if is_used else (-squares).exp()).sum().item()

    assert cause_of(work, True).exact == 90000
    assert [note.op for note in assert_clean(work, False).notes] == ["mul"]


def test_a_fault_that_the_program_swallows_is_still_in_the_report():
    def work():
        w = weights([0.0])
        with pytest.raises(pel.Fault):
            step(sgd(w), w.sqrt().sum())  # cause
        step(sgd(w), w.sum())

    assert cause_of(work).stopped


def test_a_learning_rate_of_nan():
    def work():
        w = weights([1.0])
        optimizer = torch.optim.Adam([w])
        optimizer.param_groups[0]["lr"] = math.nan
        w.sum().backward()
        optimizer.step()  # cause
        return optimizer

    assert "learning rate" in cause_of(work).hint


def test_a_mask_that_reaches_the_loss():
    def work(smoothing):
        w = weights([[1.0, 2.0, 3.0]])
        scores = w.masked_fill(w > 2, -math.inf)  # cause
        loss = F.cross_entropy(scores, torch.tensor([0]), label_smoothing=smoothing)
        step(sgd(w), loss)
        return loss.item()

    assert "mask" in cause_of(work, 0.1).hint
    assert_clean(work, 0.0)


def test_an_overflow_that_a_clamp_hides(device):
    def work(rival):
        x = torch.tensor([40000.0, rival], dtype=torch.float16, device=device)
        doubled = x + x  # cause
        return doubled.clamp(-64000, 64000).flip(0).argmax().item()

    assert cause_of(work, 32500.0).exact == 80000
    assert_clean(
        lambda: (torch.full((2,), 32800.0, device=device).half() * 2).clamp(max=65000).float().sum().item()
    )


def test_a_nan_from_python_is_harm_once_it_is_computed_with():
    def work():
        return (torch.ones(2) * math.nan).tolist()  # cause

    assert "Python number" in cause_of(work).hint
    assert_clean(lambda: torch.full((2,), math.nan).tolist())


def test_a_wrong_shape_is_not_blamed_on_a_mask():
    assert report_of(lambda: torch.full((2,), -math.inf) + torch.ones(3), raises=RuntimeError).clean


def test_an_overflow_that_changes_the_gradients_late_in_a_run_is_found(monkeypatch, tape):
    monkeypatch.setattr("pellucid._torch.examiner._AUDITED_SHARE", 0)

    def work():
        w = torch.ones(2, dtype=torch.float16, requires_grad=True)
        optimizer = sgd(w)
        for last in [4] * 8 + [400, 4]:
            x = torch.tensor([3, last], dtype=torch.float16)
            squares = x * x  # cause
            step(optimizer, (w * x / squares.mean().sqrt()).sum())

    assert cause_of(work).step == 8
