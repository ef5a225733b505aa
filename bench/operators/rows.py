"""Operations on rows."""

import fcntl
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product
from statistics import quantiles
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from triton import cdiv, next_power_of_2

from ..peers.kernels.common import describe, launch
from ..peers.measure import BURST_SAMPLES, COOL_DOWN_S, ROTATION_BYTES, precompile, tune
from ..peers.ops import normal, random_scales
from ..peers.problem import DEVICE, GROUP, Peer, Tensors, Tile
from ..peers.replay import Replay
from ..peers.report import Record
from .problem import EPS, LOG2E, Case, Problem, aten, compiled, int32, nbytes, several, weights


ONE_PASS_TILES = [
    Tile(1, n, 1, n // per_warp, 1) for n, per_warp in product((4096, 8192, 16384), (1024, 2048))
]
ARGMAX_TILES = [Tile(1, n, 1, 4, 1) for n in (1024, 2048, 4096)]


def row_tiles(cols: int) -> list[Tile]:
    return [Tile(1, next_power_of_2(cols), 1, warps, 1) for warps in (4, 8, 16)]


@triton.jit
def add_rmsnorm_kernel(x, residual, gain, out, total, eps, COLS: tl.constexpr):
    at = tl.program_id(0) * COLS + tl.arange(0, COLS)
    row = tl.load(x + at).to(tl.float32) + tl.load(residual + at)
    tl.store(total + at, row)
    scale = tl.rsqrt(tl.sum(row * row) / COLS + eps)
    tl.store(out + at, row * scale * tl.load(gain + tl.arange(0, COLS)))


def triton_add_rmsnorm(x: Tensor, residual: Tensor, gain: Tensor, *, tile: Tile) -> Tensors:
    outs = torch.empty_like(x), torch.empty_like(x)
    launch(add_rmsnorm_kernel, [len(x)], x, residual, gain, *outs, EPS, len(gain), **tile.options())
    return outs


@triton.jit
def layernorm_kernel(x, gain, bias, out, eps, COLS: tl.constexpr, BN: tl.constexpr):
    at, start = tl.arange(0, BN), tl.program_id(0) * COLS
    row = tl.load(x + start + at, at < COLS, 0.0).to(tl.float32)
    row = tl.where(at < COLS, row - tl.sum(row) / COLS, 0.0)
    row *= tl.rsqrt(tl.sum(row * row) / COLS + eps) * tl.load(gain + at, at < COLS).to(tl.float32)
    tl.store(out + start + at, row + tl.load(bias + at, at < COLS), at < COLS)


def triton_layernorm(x: Tensor, gain: Tensor, bias: Tensor, *, tile: Tile) -> Tensor:
    out, sizes = torch.empty_like(x), (len(gain), tile.n)
    launch(layernorm_kernel, [len(x)], x, gain, bias, out, EPS, *sizes, **tile.options())
    return out


@triton.jit
def swiglu_kernel(x, out, scales, cols, GROUPS: tl.constexpr):
    groups = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)[:, None]
    at, row = groups * 128 + tl.arange(0, 128), tl.program_id(1)
    gate = tl.load(x + 2 * row * cols + at).to(tl.float32)
    y = gate * tl.sigmoid(gate) * tl.load(x + (2 * row + 1) * cols + at)
    scale = tl.max(tl.abs(y), 1, keep_dims=True) / 448
    tl.store(out + row * cols + at, y * (1 / scale))
    tl.store(scales + row * (cols // 128) + groups, scale)


def triton_swiglu(x: Tensor, *, tile: Tile) -> Tensors:
    rows, _, cols = x.shape
    out = x.new_empty(rows, cols, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(rows, cols // GROUP, dtype=torch.float32)
    programs = [cols // tile.n, rows]
    launch(swiglu_kernel, programs, x, out, scales, cols, tile.n // GROUP, **tile.options())
    return out, scales


@triton.jit
def exchange(value, board, arrived, wanted, missing, CHUNKS: tl.constexpr):
    """Posts `value`, waits for the row's other programs, and returns the first `wanted` posts."""
    row, chunks, each = tl.program_id(1), tl.num_programs(0), tl.arange(0, CHUNKS)
    tl.store(board + row * chunks + tl.program_id(0), value)
    count = tl.atomic_add(arrived + row, 1) + 1
    while count < chunks:
        count = tl.atomic_add(arrived + row, 0, sem="acquire")
    return tl.load(board + row * chunks + each, each < wanted, missing, volatile=True)


@triton.jit
def softmax_kernel(x, out, board, arrived, cols, CHUNKS: tl.constexpr, BN: tl.constexpr):
    at, row = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    chunk = tl.load(x + row * cols + at, at < cols, -float("inf")).to(tl.float32)
    top = tl.max(chunk)
    p = tl.exp(chunk - top)
    log = top + tl.log(tl.sum(p))
    logs = exchange(log, board, arrived, tl.num_programs(0), -float("inf"), CHUNKS)
    tl.store(out + row * cols + at, p * (1 / tl.sum(tl.exp(logs - top))), at < cols)


@triton.jit
def cumsum_kernel(x, out, board, arrived, cols, CHUNKS: tl.constexpr, BN: tl.constexpr):
    at, row = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    chunk = tl.load(x + row * cols + at, at < cols, 0.0)
    earlier = exchange(tl.sum(chunk), board, arrived, tl.program_id(0), 0.0, CHUNKS)
    tl.store(out + row * cols + at, tl.sum(earlier) + tl.cumsum(chunk), at < cols)


def one_pass(kernel: Any, x: Tensor, *, tile: Tile) -> Tensor:
    """Reads long rows once: programs hold their chunks in registers while they `exchange`."""
    (rows, cols), out = x.shape, torch.empty_like(x)
    chunks, arrived = cdiv(cols, tile.n), x.new_zeros(rows, dtype=torch.int32)
    board = x.new_empty(rows, chunks, dtype=torch.float32)
    args = x, out, board, arrived, cols, next_power_of_2(chunks), tile.n
    launch(kernel, [chunks, rows], *args, **tile.options())
    return out


@triton.jit
def maxima_kernel(x, maxima, cols, BN: tl.constexpr):
    at, row = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    chunk = tl.load(x + row * cols + at, at < cols, -float("inf"))
    tl.store(maxima + row * tl.num_programs(0) + tl.program_id(0), tl.max(chunk))


def chunk_maxima(x: Tensor, *, tile: Tile) -> Tensor:
    maxima = x.new_empty(len(x), cdiv(x.shape[1], tile.n))
    launch(maxima_kernel, maxima.shape[::-1], x, maxima, x.shape[1], tile.n, **tile.options())
    return maxima


@triton.jit
def argmax_kernel(x, maxima, out, cols, chunks, CHUNKS: tl.constexpr, BN: tl.constexpr):
    """Searches the chunk with the largest maximum."""
    row, each = tl.program_id(0), tl.arange(0, CHUNKS)
    start = BN * tl.argmax(tl.load(maxima + row * chunks + each, each < chunks, -float("inf")), 0)
    at = start + tl.arange(0, BN)
    chunk = tl.load(x + row * cols + at, at < cols, -float("inf"))
    tl.store(out + row, start + tl.argmax(chunk, 0))


def triton_argmax(x: Tensor, *, tile: Tile) -> Tensor:
    maxima, out = chunk_maxima(x, tile=tile), x.new_empty(len(x), dtype=torch.int32)
    sizes = x.shape[1], maxima.shape[1], next_power_of_2(maxima.shape[1]), tile.n
    launch(argmax_kernel, [len(x)], x, maxima, out, *sizes, **tile.options())
    return out


def copy_bound(size: int) -> Peer:
    """Reads half of `size` bytes and writes the other half."""
    x = normal("f32", size // 8192, 1024)
    return Peer("copy kernel", lambda x: x * 1, (x,), kind="bound", expected=x)


def read_bound(size: int) -> Peer:
    """Reads `size` bytes and writes next to nothing."""
    x, run = normal("f32", size // 16384, 4096), partial(chunk_maxima, tile=Tile(1, 4096, 1, 4, 1))
    return Peer("read kernel", run, (x,), kind="bound", expected=x.amax(1))


def rowwise(
    run: Callable[..., Tensors], args: tuple[Tensor, ...],
    own: Callable[..., Tensors] | None = None, tiles: Sequence[Tile] = (),
    bound: Callable[[int], Peer] = copy_bound,
) -> Problem:  # fmt: skip
    """`run` is both the PyTorch peer and, given float64 inputs, the reference."""
    peers = [Peer("torch", run, args), Peer("torch.compile", compiled(run), args)]
    if own:
        peers.append(Peer("triton", own, args, tiles))
    expected = run(*(x.double() if x.is_floating_point() else x for x in args))
    size = nbytes(*args, *several(run(*args)))
    return Problem(0, size, expected, [*peers, bound(size)])


def widen(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def add_rmsnorm(rows: int, cols: int) -> Problem:
    def run(x: Tensor, residual: Tensor, gain: Tensor) -> Tensors:
        total = x + residual
        return F.rms_norm(total, [cols], gain, EPS), total

    args = normal("bf16", rows, cols), normal("bf16", rows, cols), random_scales(cols).bfloat16()
    return rowwise(run, args, triton_add_rmsnorm, row_tiles(cols))


def layernorm(rows: int, cols: int) -> Problem:
    def run(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x, [cols], gain, bias, EPS)

    args = normal("bf16", rows, cols), random_scales(cols).bfloat16(), normal("bf16", cols)
    return rowwise(run, args, triton_layernorm, row_tiles(cols))


def softmax(rows: int, cols: int) -> Problem:
    x = normal("bf16", rows, cols)
    return rowwise(lambda x: x.softmax(-1), (x,), partial(one_pass, softmax_kernel), ONE_PASS_TILES)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turns elements i and i + d / 2 of each head by the token's i-th angle."""
    (low, high), cos, sin = x.chunk(2, -1), cos[..., None, :], sin[..., None, :]
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1).to(x.dtype)


def angles(tokens: int, d: int) -> tuple[Tensor, Tensor]:
    rates = 500_000 ** -(torch.arange(0, d, 2, device=DEVICE) / d)
    turns = torch.arange(tokens, device=DEVICE)[:, None] * rates
    return turns.cos(), turns.sin()


def rope(tokens: int, heads: int, d: int) -> Problem:
    return rowwise(rotate, (normal("bf16", tokens, heads, d), *angles(tokens, d)))


def swiglu_fp8(rows: int, cols: int) -> Problem:
    def run(x: Tensor) -> Tensors:
        y = (F.silu(widen(x[:, 0])) * x[:, 1]).unflatten(1, (-1, GROUP))
        scales = y.abs().amax(-1, keepdim=True) / 448
        return (y / scales).to(torch.float8_e4m3fn), scales

    tiles = [Tile(1, n, 1, warps, 1) for n, warps in [(1024, 2), (1024, 4), (2048, 4), (2048, 8)]]
    return rowwise(run, (normal("bf16", rows, 2, cols),), triton_swiglu, tiles)


def cumsum(rows: int, cols: int) -> Problem:
    x = normal("f32", rows, cols).softmax(-1)
    return rowwise(lambda x: x.cumsum(-1), (x,), partial(one_pass, cumsum_kernel), ONE_PASS_TILES)


def argmax(rows: int, cols: int) -> Problem:
    x = normal("f32", rows, cols)
    return rowwise(lambda x: x.argmax(-1), (x,), triton_argmax, ARGMAX_TILES, read_bound)
