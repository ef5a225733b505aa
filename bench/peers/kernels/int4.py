"""A product with 4-bit weights, and their packing."""

from typing import cast

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..problem import GROUP, Tile
from .common import describe, launch, launch_split_k, tile_origin

INT4_TILES = [Tile(m, 128, GROUP, 8, 3) for m in (128, 256)]
INT4_DECODE_TILES = [Tile(16, 64, GROUP, w, 3, split_k=split) for w in (2, 4) for split in (4, 8)]


@triton.constexpr_function
def nibble_ptx(index: int, bf16: bool) -> str:
    """Two nibbles at a time to q - 8: each lands in the mantissa of 128 (bf16) or 1024 (f16)."""
    base, kind = (0x43004300, "bf16x2") if bf16 else (0x64006400, "f16x2")
    return (
        f"{{ .reg .b32 q, bias; shr.u32 q, $1, {4 * index};"
        f" lop3.b32 q, q, 0x000f000f, {base}, 0xea;"
        f" mov.b32 bias, {base + 0x00080008}; sub.{kind} $0, q, bias; }}"
    )


@triton.jit
def nibbles(words, scale, INDEX: tl.constexpr):
    ptx: tl.constexpr = nibble_ptx(INDEX, scale.dtype == tl.bfloat16)
    return tl.inline_asm_elementwise(ptx, "=r,r", [words], scale.dtype, True, pack=2) * scale


@triton.jit
def unpack(words, scale):
    """(columns, 32) words and (columns, 1) scales to (columns, 128) weights."""
    even = tl.join(nibbles(words, scale, 0), nibbles(words, scale, 2))
    odd = tl.join(nibbles(words, scale, 1), nibbles(words, scale, 3))
    return tl.join(even, odd).permute(0, 2, 3, 1).reshape(words.shape[0], 128)


def pack_int4(q: Tensor) -> Tensor:
    """(N, K) to (K / 128 * N, 32) words; nibble j of word w holds its group's weight 32 j + w."""
    parts = q.view(len(q), -1, 4, 32).transpose(0, 1).to(torch.int16)
    return cast(Tensor, sum(parts[:, :, j] << 4 * j for j in range(4))).flatten(0, 1).contiguous()


@triton.jit
def dequant_kernel(words, scales, out, n, k, BN: tl.constexpr):
    g, cols = tl.program_id(0), tl.program_id(1) * BN + tl.arange(0, BN)[:, None]
    packed = tl.load(words + (g * n + cols) * 32 + tl.arange(0, 32))
    weights = unpack(packed, tl.load(scales + g * n + cols))
    tl.store(out + cols * k + g * 128 + tl.arange(0, 128), weights)


def triton_dequant(words: Tensor, scales: Tensor) -> Tensor:
    groups, n = scales.shape
    out = scales.new_empty(n, groups * GROUP)
    launch(dequant_kernel, [groups, n // 32], words, scales, out, *out.shape, BN=32)
    return out.T


@triton.jit
def int4_kernel(a, words, scales, c, m, n, groups, STAGES: tl.constexpr):
    """Computes the transposed product, so that unpacked weights feed the MMA from registers."""
    BM: tl.constexpr = a.block_shape[0]
    BN: tl.constexpr = words.block_shape[0]
    row, col = tile_origin(tl.program_id(0), m, n, BM, BN)
    rows, cols, part = row + tl.arange(0, BM), col + tl.arange(0, BN), tl.program_id(1)
    acc = tl.zeros((BN, BM), tl.float32)
    for g in tl.range(part * groups, (part + 1) * groups, num_stages=STAGES):
        weights = unpack(words.load([g * n + col, 0]), scales.load([g, col]).reshape(BN, 1))
        acc = tl.dot(weights, a.load([row, g * 128]).T, acc)
    tl.store(c + (part * m + rows[None, :]) * n + cols[:, None], acc, rows[None, :] < m)


def triton_int4(a: Tensor, words: Tensor, scales: Tensor, *, tile: Tile) -> Tensor:
    c = a.new_empty(len(a), scales.shape[1])
    inputs = describe(a, tile.m, GROUP), describe(words, tile.n, 32), describe(scales, 1, tile.n)
    return launch_split_k(int4_kernel, c, a.shape[1], tile, *inputs)
