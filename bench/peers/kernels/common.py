"""What the Triton kernels share: launching, the order of tiles, stores and split sums."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv
from triton.tools.tensor_descriptor import TensorDescriptor

from ..problem import GROUP, Tile

compile_only = ContextVar("compile_only", default=False)


def launch(kernel: Any, programs: Sequence[int], *args: Any, **kwargs: Any) -> None:
    kernel.run(*args, grid=tuple(programs), warmup=compile_only.get(), **kwargs)


def describe(x: Tensor, *block: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(x, list(block))


@triton.jit
def tile_origin(tile, m, n, BM: tl.constexpr, BN: tl.constexpr):
    """Walks the output in bands of eight tile rows, so that neighbours share operands in L2."""
    band_tiles = 8 * tl.cdiv(n, BN)
    top = tile // band_tiles * 8
    height = tl.minimum(tl.cdiv(m, BM) - top, 8)
    within = tile % band_tiles
    return (top + within % height) * BM, within // height * BN


@triton.jit
def store_halves(out, row, col, tile):
    """Stores the left half, then the right: half the staging memory buys a pipeline stage."""
    HALF: tl.constexpr = tile.shape[1] // 2
    left, right = tile.reshape(tile.shape[0], 2, HALF).permute(0, 2, 1).split()
    out.store([row, col], left.to(out.dtype))
    out.store([row, col + HALF], right.to(out.dtype))


@triton.jit
def sum_kernel(parts, out, size, PARTS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.sum(tl.load(parts + tl.arange(0, PARTS)[:, None] * size + at), 0))


def launch_split_k(kernel: Any, c: Tensor, k: int, tile: Tile, *inputs: Any) -> Tensor:
    """Divides the scale groups among `split_k` programs per tile, then adds their f32 results."""
    (m, n), split = c.shape, tile.split_k
    parts = c.new_empty(split, m, n, dtype=torch.float32) if split > 1 else c
    programs = [cdiv(m, tile.m) * (n // tile.n), split]
    launch(kernel, programs, *inputs, parts, m, n, k // GROUP // split, tile.stages, **tile.options())
    if split > 1:
        launch(sum_kernel, [m * n // 512], parts, c, m * n, PARTS=split, BLOCK=512)
    return c
