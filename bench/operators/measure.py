"""Checks and times the peers, in several processes."""

import fcntl
import json
import math
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import torch
import triton

from ..peers.measure import failed, measure, precompile
from ..peers.problem import Peer
from ..peers.replay import Replay
from ..peers.report import Record
from .problem import Case, Problem, several

PEAK_TFLOPS, PEAK_GBPS = 800, 3000  # what the best bf16 product and a large copy reach
TOLERANCE = {torch.bfloat16: 8e-3, torch.float8_e4m3fn: 8e-3, torch.float32: 1e-5}  # integers: 0


def check(problem: Problem, peer: Peer, replay: Replay) -> float:
    """The worst relative Frobenius error of a replay into poisoned outputs."""
    expected = problem.expected if peer.expected is None else peer.expected
    outs = several(replay.outputs[0])
    errors: list[float] = []
    for out in outs:
        out.fill_(math.nan if out.is_floating_point() else -1)
    replay.graph.replay()
    for out, want in zip(outs, several(expected), strict=True):
        want = want.double().flatten()
        errors.append(((out.double().flatten() - want).norm() / want.norm()).item())
        if not errors[-1] <= max(problem.tolerance, TOLERANCE.get(out.dtype, 0)):
            raise ValueError(f"wrong result: relative error {errors[-1]:.2e}")
    return max(errors)


def prepare(case: Case) -> Problem:
    """Builds the problem and compiles its peers.

    cuDNN's convolutions and `torch.compile` choose by timing, so they wait for a quiet card.
    """
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=False):
        problem = case.op(**case.sizes)
        torch.cuda.empty_cache()
        precompile(problem.peers)
        for peer in problem.peers:
            with suppress(Exception):  # it recurs, and is recorded, when the peer is timed
                if not peer.tiles and peer.name != "torch.compile":
                    peer.run(*peer.args)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return problem


def time_case(case: Case, problem: Problem) -> list[Record]:
    records: list[Record] = []
    exact: list[tuple[Record, Replay]] = []
    for peer in problem.peers:
        record: Record = {"id": case.id, "peer": peer.name, "kind": peer.kind}
        records.append(record)
        try:
            judge = partial(check, problem, peer)
            result, replay = measure(peer, problem.flops, problem.bytes, judge)
        except Exception as failure:  # noqa: BLE001 - one refusing peer must not end the suite
            record.update(failed(failure))
        else:
            record.update(result)
            if peer.kind == "exact":
                exact.append((record, replay))
    if exact:
        record, replay = min(exact, key=lambda pair: pair[0]["us"])
        limit = max(problem.flops / PEAK_TFLOPS / 1e6, problem.bytes / PEAK_GBPS / 1e3)
        record.update(best=True, sustained_us=round(replay.sustained(record["us"]), 2))
        record.update(flops=problem.flops, bytes=problem.bytes, limit_us=round(limit, 2))
    return records


def run_cases(cases: Sequence[Case]) -> Iterator[Record]:
    """Any number of processes may prepare at once, but one that times has the card to itself."""
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = 64
    with open(__file__) as card:
        fcntl.flock(card, fcntl.LOCK_SH)
        ready = []
        for case in cases:
            try:
                ready.append((case, prepare(case)))
            except Exception as failure:  # noqa: BLE001 - nor must one case
                yield {"id": case.id, "peer": "reference"} | failed(failure)
        fcntl.flock(card, fcntl.LOCK_EX)
        while ready:
            yield from time_case(*ready.pop(0))
            torch.cuda.empty_cache()


def work(cases: Sequence[Case], log: str) -> None:
    for record in run_cases(cases):
        with open(log, "a") as copy:
            for stream in (sys.stdout, copy):
                print(json.dumps(record), file=stream, flush=True)


def run_suite(cases: Sequence[Case], jobs: int) -> list[Record]:
    """Prints JSON lines as they come; returns them in the order of `cases`."""
    environment = {
        "id": "environment",
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "triton": triton.__version__,
        "cuda": torch.version.cuda,
        "cudnn": torch.backends.cudnn.version(),
    }
    print(json.dumps(environment), flush=True)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    spawn, jobs = multiprocessing.get_context("spawn"), min(jobs, len(cases))
    with tempfile.NamedTemporaryFile("r") as log:
        workers = [spawn.Process(target=work, args=(cases[i::jobs], log.name)) for i in range(jobs)]
        for process in workers:
            process.start()
        for process in workers:
            process.join()
        records = [json.loads(line) for line in log]
    died = {"peer": "", "failure": "its process died"}
    return [
        record
        for case in cases
        for record in [r for r in records if r["id"] == case.id] or [{"id": case.id} | died]
    ]
