"""A batch of transposes."""

import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv

from ..problem import Tile
from .common import launch

TRANSPOSE_TILES = [Tile(m, n, 1, 4, 1) for m, n in [(64, 64), (64, 128), (128, 16), (128, 32)]]
NARROW_TRANSPOSE_TILES = [Tile(4, n, 1, 4, 1) for n in (128, 256, 512)]


@triton.jit
def transpose_kernel(src, dst, R: tl.constexpr, C: tl.constexpr, BR: tl.constexpr, BC: tl.constexpr):
    tile, base = tl.program_id(0), tl.program_id(1) * R * C
    rows = tile % tl.cdiv(R, BR) * BR + tl.arange(0, BR)[:, None]
    cols = tile // tl.cdiv(R, BR) * BC + tl.arange(0, BC)[None, :]
    inside = (rows < R) & (cols < C)
    tl.store(dst + base + cols * R + rows, tl.load(src + base + rows * C + cols, inside), inside)


def triton_transpose(x: Tensor, *, tile: Tile) -> Tensor:
    """(batch, rows, columns) to (batch, columns, rows)."""
    batch, rows, cols = x.shape
    out = x.new_empty(batch, cols, rows)
    programs = [cdiv(rows, tile.m) * cdiv(cols, tile.n), batch]
    launch(transpose_kernel, programs, x, out, rows, cols, tile.m, tile.n, **tile.options())
    return out
