"""An fp8 product with a scale for each group along K."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..problem import GROUP, Tile
from .common import describe, launch_split_k, tile_origin

SCALED_TILES = [Tile(m, 128, GROUP, m // 16, s) for m, s in [(64, 3), (64, 4), (128, 5)]]
SCALED_DECODE_TILES = [
    *(Tile(64, n, GROUP, 4, s) for n, s in [(32, 8), (64, 4), (64, 8), (128, 8)]),
    *(Tile(64, n, GROUP, 4, 4, split_k=4) for n in (64, 128)),
]


@triton.jit
def group_scaled_kernel(a, b, sa, sb, c, m, n, groups, STAGES: tl.constexpr):
    """With `sa`: 1x128 scales on A and 128x128 on B. Without: one scale per B column and group."""
    BM: tl.constexpr = a.block_shape[0]
    BN: tl.constexpr = b.block_shape[0]
    row, col = tile_origin(tl.program_id(0), m, n, BM, BN)
    rows, cols, part = row + tl.arange(0, BM), col + tl.arange(0, BN), tl.program_id(1)
    acc = tl.zeros((BM, BN), tl.float32)
    for g in tl.range(part * groups, (part + 1) * groups, num_stages=STAGES):
        if sa is None:
            scale = tl.load(sb + g * n + cols)[None, :]
        else:
            block = tl.load(sb + col // 128 * groups * tl.num_programs(1) + g)
            scale = (tl.load(sa + g * m + rows, rows < m) * block)[:, None]
        acc += tl.dot(a.load([row, g * 128]), b.load([col, g * 128]).T) * scale
    tl.store(c + (part * m + rows[:, None]) * n + cols[None, :], acc, rows[:, None] < m)


def triton_group_scaled(a: Tensor, b: Tensor, *scales: Tensor, tile: Tile) -> Tensor:
    sa, sb = scales if len(scales) == 2 else (None, *scales)
    c = a.new_empty(len(a), b.shape[1], dtype=torch.bfloat16)
    inputs = describe(a, tile.m, GROUP), describe(b.T, tile.n, GROUP), sa, sb
    return launch_split_k(group_scaled_kernel, c, len(b), tile, *inputs)
