"""Which variant a call takes, why, and how tuning changes that."""

import pytest
import torch

import tilec
from tilec import _tuning

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="this test needs a GPU")

SOURCE = """
kernel add_product(a: f16[M, K], b: f16[N, K], inout c: f32[M, N]) {
    grid m in M, n in N {
        var acc: f32[m, n] = 0
        for k in K { acc += sum[k](a[m, k] * b[n, k]) }
        c[m, n] = c[m, n] + acc
    }
}
"""
SCHEDULE = "schedule small of add_product when M <= 16 { block = (m: 16, n: 64, k: 64) }"


def load(source=SOURCE):
    return tilec.load("k.tile", source=source, device="emu:gfx942")


def operands(m, n, where="cpu"):
    a, b = (torch.randint(-3, 4, (rows, 128), device=where).half() for rows in (m, n))
    return a, b, torch.ones(m, n, device=where)


def test_a_plan_names_the_schedule():
    kernel = load(SOURCE + SCHEDULE)
    small, large = kernel.plan(*operands(8, 64)), kernel.plan(*operands(512, 64))
    assert (small.schedule, large.schedule, small.tuned) == (
        "small",
        "",
        False,
    ) and "16x64x64" in small.variant
    split = tilec.load("gemm", set={"split.k": 2}, device="emu:gfx942")
    assert split.plan(*operands(64, 64)[:2]).workspace >= 2 * 64 * 64 * 4, "two partial sums"


def test_the_explanation_is_of_the_variant_for_these_tensors(where):
    gemm, (a, b, _) = tilec.load("gemm", set={"TC": "f32"}, device="emu:gfx1100"), operands(128, 128, where)
    explanation = gemm.explain(a.bfloat16().T, b.bfloat16())
    assert f"variant {gemm.plan(a.bfloat16().T, b.bfloat16()).variant}\n" in explanation
    assert "TA = bf16" in explanation and "M = 128, K = 128, N = 128\n" in explanation
    assert gemm.plan(a.bfloat16(), b.bfloat16()).variant not in explanation, "that of a row-major a"


def test_a_file_is_explained_as_it_was_loaded(tmp_path):
    (tmp_path / "k.tile").write_text(SOURCE + SCHEDULE)
    kernel = tilec.load(tmp_path / "k.tile", device="interp:gfx1100")
    (tmp_path / "k.tile").unlink()
    assert "It is declared as small" in kernel.explain(*operands(8, 64))
    with pytest.raises(tilec.Error, match="needs the argument"):
        kernel.explain(*operands(8, 64)[:2])


def check_tuning(where, n):
    kernel, (a, b, c) = load(), operands(64, n, where)
    untuned = kernel.plan(a, b, c)
    times = kernel.tune(a, b, c, most=3)
    assert 1 < len(times) <= 3 and untuned.variant in times and not untuned.tuned
    assert list(times.values()) == sorted(times.values()) and (c == 1).all()
    for each in (kernel, load()):
        plan = each.plan(a, b, c)
        assert plan.tuned and plan.variant == next(iter(times))
    kernel(a, b, c)
    assert torch.equal(c, 1 + a.float() @ b.float().T)
    return times, untuned


def test_tuning_with_made_up_times(monkeypatch):
    clock = iter([30.0, 10.0, 20.0])
    monkeypatch.setattr(_tuning, "timer_on", lambda gpu: lambda launch: next(clock))
    times, untuned = check_tuning("cpu", 128)
    assert list(times.values()) == [10, 20, 30] and times[untuned.variant] == 30


def test_a_wrong_candidate_never_wins(monkeypatch):
    a, b, c = operands(64, 256)

    def time_and_spoil(launch):
        a.add_(1)  # Every later candidate now seems to compute something else.
        return 5.0

    monkeypatch.setattr(_tuning, "timer_on", lambda gpu: time_and_spoil)
    kernel = load()
    untuned = kernel.plan(a, b, c).variant
    with pytest.warns(tilec.PerformanceWarning, match="its c differs"):
        assert kernel.tune(a, b, c, most=2) == {untuned: 5}


@needs_gpu
def test_tuning_on_a_gpu():
    times, _ = check_tuning("cuda", 512)
    assert all(0.5 < microseconds < 5000 for microseconds in times.values())


def test_tuning_needs_a_gpu():
    with pytest.raises(tilec.Error, match="must be on a GPU"):
        load().tune(*operands(8, 8))
