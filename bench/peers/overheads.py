"""Triton's costs on the host."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
import triton
import triton.language as tl

from .case import Case
from .kernels.common import compile_only
from .kernels.gemm import gemm_tiles, triton_gemm
from .ops import operands
from .problem import DEVICE
from .report import Record


@triton.jit
def trivial_kernel(x):
    tl.store(x, 1.0)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def triton_overheads() -> Record:
    """Compile and launch costs. Must run before any other Triton kernel of the process."""
    case = Case("", "gemm", "f16", "f16", "f16", "rc", "1", "4096x4096x4096")
    call = partial(triton_gemm, *operands(case), case=case, tile=gemm_tiles(64)[0])
    x = torch.empty(1, device=DEVICE)

    def launches() -> None:
        for _ in range(1000):
            trivial_kernel[(1,)](x)
        torch.cuda.synchronize()

    with tempfile.TemporaryDirectory() as cache, triton.knobs.cache.scope():
        triton.knobs.cache.dir = cache
        start_up = seconds(lambda: trivial_kernel[(1,)](x))
        token = compile_only.set(True)
        compile_s = seconds(call)
        compile_only.reset(token)
        first_launch = seconds(call)
    return {
        "id": "triton_overheads",
        "first_kernel_s": round(start_up, 3),
        "gemm_compile_s": round(compile_s, 3),
        "gemm_first_launch_s": round(first_launch, 3),
        "launch_us": round(1e3 * median(seconds(launches) for _ in range(11)), 2),
    }
