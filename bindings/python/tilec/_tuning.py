"""Timing a kernel's candidate schedules on the caller's own tensors."""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _host
from ._library import Error, LoadedKernel, PerformanceWarning
from ._placement import placement_of
from ._tensors import holds_pairs
from ._torch import Caller

SAMPLES = 21
FLUSH_BYTES = 512 << 20  # twice the largest cache of a target
LEAST_TOLERANCE = 1e-3  # an f32 output may have been summed by 8-bit instructions, which round more

Timer = Callable[[Callable[[], object]], float]


@torch.no_grad()
def run(kernel: LoadedKernel, given: dict[str, Any], most: int) -> dict[str, float]:
    """Stores the fastest candidate that agrees with the untuned one, and returns the microseconds of each."""
    if most < 1:
        raise Error(f"most is {most}, and tuning needs at least one candidate")
    device, arrays, gpu = placement_of(kernel, given.values())
    time = timer_on(gpu)
    args = {name: _scratch_copy(value) if name in kernel.written else value for name, value in given.items()}
    values = _host.complete(kernel, device, args, arrays)
    before = {name: args[name].clone() for name in kernel.written}
    candidates = kernel.candidates(device, values, most)
    with ThreadPoolExecutor() as pool:  # Binding compiles, and launches nothing.
        compiled = [pool.submit(c.bind, device, values, 0, 0, owner=c) for c in candidates]

    timed: list[tuple[float, str, LoadedKernel]] = []
    expected: dict[str, Tensor] = {}
    for candidate, compilation in zip(candidates, compiled, strict=True):
        variant, launch = candidate.plan(device, values).variant, partial(Caller(candidate).call, (), args)
        if expected and compilation.exception():
            _pass_over(variant, f"it does not compile: {compilation.exception()}")
            continue
        for name, contents in before.items():
            args[name].copy_(contents)
        launch()
        expected = expected or {name: args[name].clone() for name in before}
        if wrong := [name for name in before if not _agree(args[name], expected[name])]:
            _pass_over(variant, f"its {wrong[0]} differs from the untuned variant's")
            continue
        timed.append((time(launch), variant, candidate))
    timed.sort(key=lambda entry: entry[0])
    fastest, _, winner = timed[0]
    winner.store(fastest)
    return {variant: microseconds for microseconds, variant, _ in timed}


def timer_on(gpu: torch.device | None) -> Timer:
    if gpu is None:
        raise Error("tuning times a kernel, so its tensors must be on a GPU")
    flush, stream = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device=gpu), torch.cuda.current_stream(gpu)

    def time(launch: Callable[[], object]) -> float:
        new_event: Any = partial(torch.cuda.Event, enable_timing=True)
        samples = [(new_event(), new_event()) for _ in range(SAMPLES)]
        for start, end in samples:
            flush.zero_()  # This also keeps the GPU busy while the host enqueues the launch.
            start.record(stream)
            launch()
            end.record(stream)
        stream.synchronize()
        return 1000 * float(statistics.median(start.elapsed_time(end) for start, end in samples))

    return time


def _scratch_copy(tensor: Tensor) -> Tensor:
    """Keeps the strides, which decide the variant."""
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _agree(result: Tensor, expected: Tensor) -> bool:
    """Schedules sum in different orders, so floats need only agree to their rounding, in norm."""
    if not result.is_floating_point():
        return torch.equal(result, expected)
    if holds_pairs(result):
        return torch.equal(result.view(torch.uint8), expected.view(torch.uint8))
    got, wanted = result.double(), expected.double()
    finite = wanted.isfinite()
    allowed = max(torch.finfo(result.dtype).eps, LEAST_TOLERANCE) * wanted[finite].norm()
    return torch.equal(got.isfinite(), finite) and bool((got - wanted)[finite].norm() <= allowed)


def _pass_over(variant: str, reason: str) -> None:
    warnings.warn(f"tuning passes over {variant}: {reason}", PerformanceWarning, stacklevel=2)
