"""Times what a launch costs the host on a GPU, beside Triton's and PyTorch's: python launch_cost.py"""

import time
from collections.abc import Callable
from itertools import cycle
from statistics import median

import torch
import triton
import triton.language as tl

import tilec

CALLS, ROUNDS, SIZES = 1000, 21, 24_000


@triton.jit  # type: ignore[untyped-decorator]
def triton_fill(y: tl.tensor) -> None:
    tl.store(y, 1.0)


@triton.jit  # type: ignore[untyped-decorator]
def triton_copy(x: tl.tensor, y: tl.tensor, n: tl.tensor) -> None:
    i = tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i, i < n), i < n)


def microseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


def cases() -> dict[str, Callable[[], object]]:
    fill = tilec.load("fill.tile", source="kernel fill() -> (y: f32[N]) { grid n in N { y[n] = 1 } }")
    copy, abquant = tilec.load("convert"), tilec.load("gemm_abquant")
    x, y = torch.ones(128, device="cuda"), torch.ones(128, device="cuda")
    a, scales = torch.ones(64, 128, device="cuda").to(torch.float8_e4m3fn), torch.ones(64, 1, device="cuda")

    # There are more sizes than any cache holds, so each call meets its own anew.
    gemm, rows = tilec.load("gemm"), torch.ones(SIZES, 64, dtype=torch.float16, device="cuda")
    batches, weights = cycle([rows[:m] for m in range(1, SIZES + 1)]), rows[:64].clone()
    gemm.precompile(rows, weights, M=range(1, SIZES + 1))

    def triton_copy_to_new() -> None:
        triton_copy[(1,)](x, torch.empty(128, device=x.device), 128)

    return {
        "one tensor: tilec": lambda: fill(y=y),
        "one tensor: Triton": lambda: triton_fill[(1,)](y),
        "copy: tilec": lambda: copy(x, y=y),
        "copy: Triton": lambda: triton_copy[(1,)](x, y, 128),
        "copy to a new tensor: tilec": lambda: copy(x),
        "copy to a new tensor: Triton": triton_copy_to_new,
        "copy to a new tensor: torch.neg": lambda: torch.neg(x),
        "gemm_abquant to a new tensor: tilec": lambda: abquant(a, scales, a, scales),
        "gemm at a new M: tilec": lambda: gemm(next(batches), weights),
    }


def main() -> None:
    calls = cases()
    for call in calls.values():
        microseconds(call)
    # Taking turns spreads any drift of the machine over all cases.
    rounds = [{name: microseconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    print(f"µs for each of {CALLS} launches in a row: median (least to most) of {ROUNDS} rounds")
    for name in calls:
        times = [times_of_round[name] for times_of_round in rounds]
        print(f"{name:38} {median(times):5.1f} ({min(times):.1f} to {max(times):.1f})")


if __name__ == "__main__":
    main()
