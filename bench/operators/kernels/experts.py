"""Triton kernels for routing and experts."""

import triton
import triton.language as tl


@triton.jit
def route_kernel(
    logits, shares, chosen, counts, members, tokens,
    EXPERTS: tl.constexpr, TOP: tl.constexpr, BM: tl.constexpr,
):  # fmt: skip
    """With `counts`, also appends each choice to its expert's row of `members`."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    experts, ranks = tl.arange(0, EXPERTS)[None, :], tl.arange(0, TOP)[None, :]
    left = tl.load(logits + rows * EXPERTS + experts)
    values, indices = tl.zeros((BM, TOP), tl.float32), tl.zeros((BM, TOP), tl.int32)
    for rank in tl.static_range(TOP):
        value = tl.max(left, 1, keep_dims=True)
        index = tl.min(tl.where(left == value, experts, EXPERTS), 1, keep_dims=True)
        values = tl.where(ranks == rank, value, values)
        indices = tl.where(ranks == rank, index, indices)
        left = tl.where(experts == index, -float("inf"), left)
    p, at = tl.exp(values - tl.max(values, 1, keep_dims=True)), rows * TOP + ranks
    tl.store(shares + at, p / tl.sum(p, 1, keep_dims=True))
    tl.store(chosen + at, indices)
    if counts is not None:
        tl.store(members + indices * tokens + tl.atomic_add(counts + indices, 1, sem="relaxed"), at)


@triton.jit
def expert_kernel(
    src, w, dst, shares, counts, members, tokens,
    N: tl.constexpr, K: tl.constexpr, EXPERTS: tl.constexpr, TOP: tl.constexpr, BM: tl.constexpr,
):  # fmt: skip
    """Without `shares`: gather, gate and up products, SwiGLU. With: down product, scatter."""
    BN: tl.constexpr = w.block_shape[0]
    BK: tl.constexpr = w.block_shape[1]
    tiles, tile = tl.cdiv(tl.load(counts + tl.arange(0, EXPERTS)), BM), tl.program_id(1)
    done = tl.cumsum(tiles) <= tile
    expert, col = tl.sum(done.to(tl.int32)), tl.program_id(0) * BN
    if expert == EXPERTS:
        return
    slots = (tile - tl.sum(tl.where(done, tiles, 0))) * BM + tl.arange(0, BM)[:, None]
    live, cols = slots < tl.load(counts + expert), col + tl.arange(0, BN)
    choices = tl.load(members + expert * tokens + slots, live, 0)
    acc = tl.zeros((BM, BN), tl.float32)
    if shares is None:
        up = tl.zeros((BM, BN), tl.float32)
        for at in range(0, K, BK):
            x = tl.load(src + choices // TOP * K + at + tl.arange(0, BK))
            acc = tl.dot(x, w.load([2 * expert * N + col, at]).T, acc)
            up = tl.dot(x, w.load([(2 * expert + 1) * N + col, at]).T, up)
        rows = tile * BM + tl.arange(0, BM)[:, None]
        tl.store(dst + rows * N + cols, acc * tl.sigmoid(acc) * up)
    else:
        for at in range(0, K, BK):
            acc = tl.dot(src.load([tile * BM, at]), w.load([expert * N + col, at]).T, acc)
        tl.store(dst + choices * N + cols, acc * tl.load(shares + choices), live)


@triton.jit
def combine_kernel(parts, out, N: tl.constexpr, TOP: tl.constexpr, BN: tl.constexpr):
    cols, token = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    rows = tl.load(parts + (token * TOP + tl.arange(0, TOP)[:, None]) * N + cols)
    tl.store(out + token * N + cols, tl.sum(rows.to(tl.float32), 0))
