"""A plain product, with scales or requantisation in its epilogue."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv
from triton.language.extra import libdevice

from ..case import Case
from ..problem import DTYPES, Tile
from .common import describe, launch, store_halves, tile_origin

DECODE_TILES = [Tile(16, n, k, 4, s) for n, k, s in [(64, 128, 8), (64, 256, 5), (32, 256, 4)]]


def gemm_tiles(k: int) -> list[Tile]:
    """Candidates for large products; `k` elements make 128 bytes."""
    return [
        Tile(128, 256, k, 8, 3, per_sm=1),
        Tile(128, 256, k, 8, 4, per_sm=1),
        Tile(256, 128, k, 8, 4, per_sm=1),
        Tile(128, 128, k, 4, 3, per_sm=2),
        Tile(128, 256, k, 8, 4),
        Tile(128, 128, k, 4, 3),
    ]


@triton.jit
def requantise(acc, scale):
    return libdevice.float2int_rn(tl.clamp(acc.to(tl.float32) * scale, -128.0, 127.0)).to(tl.int8)


@triton.jit
def requant_kernel(src, dst, scale, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(dst + at, requantise(tl.load(src + at, at < size), scale), at < size)


def triton_requant(acc: Tensor, scale: float) -> Tensor:
    out = torch.empty_like(acc, dtype=torch.int8)
    launch(requant_kernel, [cdiv(acc.numel(), 2048)], acc, out, scale, acc.numel(), BLOCK=2048)
    return out


@triton.jit
def gemm_kernel(
    a, b, c, sa, sb, scale, m, n, k,
    B_COL: tl.constexpr, EPILOGUE: tl.constexpr, PROMOTE: tl.constexpr, PERSISTENT: tl.constexpr,
):  # fmt: skip
    BM: tl.constexpr = a.block_shape[0]
    BK: tl.constexpr = a.block_shape[1]
    BN: tl.constexpr = 2 * c.block_shape[1]
    tiles = tl.cdiv(m, BM) * tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=PERSISTENT):
        row, col = tile_origin(tile, m, n, BM, BN)
        acc = tl.zeros((BM, BN), tl.int32 if EPILOGUE == "requant" else tl.float32)
        for at in range(0, k, BK):
            rhs = b.load([col, at]).T if B_COL else b.load([at, col])
            acc = tl.dot(a.load([row, at]), rhs, acc, max_num_imprecise_acc=PROMOTE, out_dtype=acc.dtype)
        if EPILOGUE == "requant":
            acc = requantise(acc, scale)
        elif EPILOGUE == "scale_tensor":
            acc *= tl.load(sa) * tl.load(sb)
        elif EPILOGUE == "scale_rowcol":
            rows, cols = row + tl.arange(0, BM), col + tl.arange(0, BN)
            acc = acc * tl.load(sa + rows, rows < m)[:, None] * tl.load(sb + cols, cols < n)
        store_halves(c, row, col, acc)


def triton_gemm(
    a: Tensor, b: Tensor, sa: Tensor | None = None, sb: Tensor | None = None, *,
    tile: Tile, case: Case, scale: float = 1.0, promote: int | None = None,
) -> Tensor:  # fmt: skip
    """`promote` adds the fp8 tensor-core sum to a true f32 accumulator every so many products."""
    (m, k), n, b_col = a.shape, b.shape[1], b.stride(0) == 1
    c = a.new_empty(m, n, dtype=DTYPES[case.out])
    rhs = describe(b.T, tile.n, tile.k) if b_col else describe(b, tile.k, tile.n)
    launch(
        gemm_kernel, [tile.programs(cdiv(m, tile.m) * cdiv(n, tile.n))],
        describe(a, tile.m, tile.k), rhs, describe(c, tile.m, tile.n // 2),
        sa, sb, scale, m, n, k, b_col, case.op, promote, tile.per_sm > 0, **tile.options(),
    )  # fmt: skip
    return c
