"""Tunes, checks and times a case's peers."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import quantiles

import torch
import triton
from torch import Tensor
from triton import cdiv

from .case import Case
from .kernels.common import compile_only
from .ops import PROBLEMS
from .problem import Heuristic, Peer, Problem, Tile
from .replay import Replay
from .report import Record

ROTATION_BYTES = 256 << 20  # least memory one pass over the operand sets touches
BURST_SAMPLES = 11
COOL_DOWN_S = 0.1
QUICK_PEERS = ("cublaslt", "scaled_mm", "grouped_mm")  # these need no compiling
TOLERANCE = {"f16": 1e-3, "bf16": 8e-3, "f32": 1e-5, "i8": 0.0}


def precompile(peers: list[Peer]) -> None:
    """Compiles every Triton candidate in parallel without launching it."""
    token = compile_only.set(True)
    try:
        with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for peer in peers:
                for tile in peer.tiles:
                    if isinstance(tile, Tile):
                        peer.run(*peer.args, tile=tile)
    finally:
        compile_only.reset(token)


def tune(peer: Peer, sets: list[tuple[Tensor, ...]]) -> dict[Tile | Heuristic, float]:
    times = {}
    for tile in peer.tiles:
        try:
            times[tile] = min(Replay(partial(peer.run, tile=tile), sets).burst(2))
        except triton.OutOfResources:
            continue
    return times


def check(case: Case, problem: Problem, peer: Peer, replay: Replay) -> float:
    error = replay.error(problem.expected if peer.expected is None else peer.expected)
    if not error <= (0 if problem.exact else TOLERANCE[case.out]):
        raise ValueError(f"wrong result: relative error {error:.2e}")
    return error


def failed(failure: Exception) -> Record:
    return {"failure": f"{type(failure).__name__}: {failure}"[:400]}


def measure(
    peer: Peer, flops: float, traffic: int, checked_error: Callable[[Replay], float]
) -> tuple[Record, Replay]:
    """Times a peer whose calls each do so many FLOPs, and read and write `traffic` bytes."""
    count = max(2, cdiv(ROTATION_BYTES, traffic))
    sets = [tuple(x.clone() for x in peer.args) for _ in range(count)]
    run, tuning = peer.run, {}
    if peer.tiles:
        times = tune(peer, sets)
        tile = min(times, key=times.__getitem__)
        run = partial(run, tile=tile)
        tuning = {"tile": tile._asdict(), "tuning": [[*t, round(us, 2)] for t, us in times.items()]}
    replay = Replay(run, sets)
    error = checked_error(replay)
    time.sleep(COOL_DOWN_S)
    low, us, high = quantiles(replay.burst(BURST_SAMPLES))
    record = {
        "us": round(us, 2),
        "tflops": round(flops / us / 1e6, 1),
        "gbps": round(traffic / us / 1e3),
        "spread": round((high - low) / us, 4),
        "error": float(f"{error:.2e}"),
    }
    return record | tuning, replay


def run_case(case: Case, quick: bool, sustained: bool) -> list[Record]:
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    problem = PROBLEMS[case.op](case)
    peers = [p for p in problem.peers if not quick or p.name in QUICK_PEERS]
    precompile(peers)
    records: list[Record] = []
    timed = []
    for peer in peers:
        record: Record = {"id": case.id, "peer": peer.name, "kind": peer.kind}
        records.append(record)
        try:
            judge = partial(check, case, problem, peer)
            result, replay = measure(peer, problem.flops, problem.bytes, judge)
        except Exception as failure:  # noqa: BLE001 - one refusing peer must not end the suite
            record.update(failed(failure))
        else:
            record.update(result)
            timed.append((record, replay))
    for kind in ("exact", "approx"):
        if rivals := [pair for pair in timed if pair[0]["kind"] == kind]:
            record, replay = min(rivals, key=lambda pair: pair[0]["us"])
            record["best"] = True
            if sustained:
                record["sustained_us"] = round(replay.sustained(record["us"]), 2)
    return records
