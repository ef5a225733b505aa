"""Products of several shapes in one launch."""

import sys

import triton
import triton.language as tl
from torch import Tensor

from ..problem import Tile
from .common import launch, store_halves, tile_origin

GROUPED_TILES = [
    Tile(128, 256, 64, 8, 3, per_sm=1),
    Tile(128, 256, 64, 8, 4, per_sm=1),
    Tile(128, 128, 64, 4, 3, per_sm=2),
]


@triton.jit
def grouped_kernel(
    a, b, c, table, GROUPS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Row g of `table` holds group g's m, n, k and its element offsets into a, b and c."""
    entries = table + 6 * tl.arange(0, GROUPS)
    counts = tl.cdiv(tl.load(entries), BM) * tl.cdiv(tl.load(entries + 1), BN)
    ends = tl.cumsum(counts, 0)
    for tile in range(tl.program_id(0), tl.sum(counts), tl.num_programs(0)):
        done = ends <= tile
        entry = table + 6 * tl.sum(done.to(tl.int32))
        m, n, k = tl.load(entry), tl.load(entry + 1), tl.load(entry + 2)
        lhs = tl.make_tensor_descriptor(a + tl.load(entry + 3), [m, k], [k, 1], [BM, BK])
        rhs = tl.make_tensor_descriptor(b + tl.load(entry + 4), [n, k], [k, 1], [BN, BK])
        out = tl.make_tensor_descriptor(c + tl.load(entry + 5), [m, n], [n, 1], [BM, BN // 2])
        row, col = tile_origin(tile - tl.sum(tl.where(done, counts, 0)), m, n, BM, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for at in range(0, k, BK):
            acc = tl.dot(lhs.load([row, at]), rhs.load([col, at]).T, acc)
        store_halves(out, row, col, acc)


def triton_grouped(a: Tensor, b: Tensor, table: Tensor, *, size: int, tile: Tile) -> Tensor:
    c = a.new_empty(size)
    programs = [tile.programs(sys.maxsize)]
    launch(grouped_kernel, programs, a, b, c, table, len(table), *tile[:3], **tile.options())
    return c
