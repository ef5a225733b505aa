"""Operations on rows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from triton import cdiv, next_power_of_2

from ..peers.kernels.common import launch
from ..peers.ops import normal, random_scales
from ..peers.problem import DEVICE, GROUP, Peer, Tensors, Tile
from .kernels.rows import (
    add_rmsnorm_kernel,
    argmax_kernel,
    cumsum_kernel,
    layernorm_kernel,
    maxima_kernel,
    softmax_kernel,
    swiglu_kernel,
)
from .problem import EPS, Problem, compiled, nbytes, several

ONE_PASS_TILES = [
    Tile(1, n, 1, n // per_warp, 1) for n, per_warp in product((4096, 8192, 16384), (1024, 2048))
]
ARGMAX_TILES = [Tile(1, n, 1, 4, 1) for n in (1024, 2048, 4096)]


def row_tiles(cols: int) -> list[Tile]:
    return [Tile(1, next_power_of_2(cols), 1, warps, 1) for warps in (4, 8, 16)]


def triton_add_rmsnorm(x: Tensor, residual: Tensor, gain: Tensor, *, tile: Tile) -> Tensors:
    outs = torch.empty_like(x), torch.empty_like(x)
    launch(add_rmsnorm_kernel, [len(x)], x, residual, gain, *outs, EPS, len(gain), **tile.options())
    return outs


def triton_layernorm(x: Tensor, gain: Tensor, bias: Tensor, *, tile: Tile) -> Tensor:
    out, sizes = torch.empty_like(x), (len(gain), tile.n)
    launch(layernorm_kernel, [len(x)], x, gain, bias, out, EPS, *sizes, **tile.options())
    return out


def triton_swiglu(x: Tensor, *, tile: Tile) -> Tensors:
    rows, _, cols = x.shape
    out = x.new_empty(rows, cols, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(rows, cols // GROUP, dtype=torch.float32)
    programs = [cols // tile.n, rows]
    launch(swiglu_kernel, programs, x, out, scales, cols, tile.n // GROUP, **tile.options())
    return out, scales


def one_pass(kernel: Any, x: Tensor, *, tile: Tile) -> Tensor:
    """Reads long rows once: programs hold their chunks in registers while they `exchange`."""
    (rows, cols), out = x.shape, torch.empty_like(x)
    chunks, arrived = cdiv(cols, tile.n), x.new_zeros(rows, dtype=torch.int32)
    board = x.new_empty(rows, chunks, dtype=torch.float32)
    args = x, out, board, arrived, cols, next_power_of_2(chunks), tile.n
    launch(kernel, [chunks, rows], *args, **tile.options())
    return out


def chunk_maxima(x: Tensor, *, tile: Tile) -> Tensor:
    maxima = x.new_empty(len(x), cdiv(x.shape[1], tile.n))
    launch(maxima_kernel, maxima.shape[::-1], x, maxima, x.shape[1], tile.n, **tile.options())
    return maxima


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
