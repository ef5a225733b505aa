"""Timing by replays of a CUDA graph."""

import math
import time
from collections.abc import Callable
from itertools import pairwise
from statistics import mean

import torch
from torch import Tensor

GRAPH_US = 1000  # least duration of one graph replay
BURST_REST_S = 0.025
SUSTAIN_S = 2.0


class Replay:
    """A CUDA graph of whole passes over the operand sets that lasts at least GRAPH_US."""

    def __init__(self, run: Callable[..., Tensor], sets: list[tuple[Tensor, ...]]) -> None:
        self.run, self.sets = run, sets
        run(*sets[0])
        self.capture(passes=1)
        passes = math.ceil(GRAPH_US / (self.samples(2)[-1] * self.calls))
        if passes > 1:
            self.capture(passes)

    def capture(self, passes: int) -> None:
        self.graph, self.calls = torch.cuda.CUDAGraph(), passes * len(self.sets)
        self.outputs: dict[int, Tensor] = {}  # held, so that the output buffers rotate too
        self.graph.capture_begin()
        try:
            for index, args in passes * list(enumerate(self.sets)):
                self.outputs[index] = self.run(*args)
        finally:
            self.graph.capture_end()

    def samples(self, count: int) -> list[float]:
        """Microseconds per call of `count` back-to-back replays, after one untimed replay."""
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
        for mark in marks:
            self.graph.replay()
            mark.record()
        marks[-1].synchronize()
        return [1e3 * t0.elapsed_time(t1) / self.calls for t0, t1 in pairwise(marks)]

    def burst(self, count: int) -> list[float]:
        times = []
        for _ in range(count):
            time.sleep(BURST_REST_S)
            times += self.samples(1)
        return times

    def sustained(self, us: float) -> float:
        times = self.samples(math.ceil(1e6 * SUSTAIN_S / (us * self.calls)))
        return mean(times[len(times) // 8 :])

    def error(self, expected: Tensor) -> float:
        """Relative Frobenius error of a replay into a poisoned output."""
        out = self.outputs[0]
        out.fill_(math.nan if out.is_floating_point() else 99)
        self.graph.replay()
        expected = expected.double().flatten()
        return float((out.double().flatten() - expected).norm() / expected.norm())
