"""Routing, and a mixture of experts."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..peers.kernels.common import describe, launch
from ..peers.ops import normal, random_scales
from ..peers.problem import DEVICE, Peer, Tensors, Tile
from .kernels.experts import combine_kernel, expert_kernel, route_kernel
from .problem import Problem, compiled, nbytes, weights
from .rows import read_bound, rowwise

MOE_TILES = [Tile(128, 256, 64, 8, 3), Tile(128, 256, 64, 8, 4), Tile(128, 128, 64, 4, 3)]
MOE_DECODE_TILES = [
    Tile(16, n, k, 4, s) for n, k, s in [(64, 128, 4), (64, 256, 3), (128, 64, 4), (128, 128, 3)]
]


def triton_route(
    logits: Tensor, counts: Tensor | None = None, members: Tensor | None = None, *,
    top: int, tile: Tile,
) -> Tensors:  # fmt: skip
    tokens, experts = logits.shape
    outs = logits.new_empty(tokens, top), logits.new_empty(tokens, top, dtype=torch.int32)
    args = logits, *outs, counts, members, tokens, experts, top, tile.m
    launch(route_kernel, [tokens // tile.m], *args, **tile.options())
    return outs


def triton_moe(x: Tensor, logits: Tensor, w1: Tensor, w2: Tensor, *, top: int, tile: Tile) -> Tensor:
    tokens, (experts, hidden, inner) = len(x), w2.shape
    counts = x.new_zeros(experts, dtype=torch.int32)
    members = counts.new_empty(experts, tokens)
    shares, _ = triton_route(logits, counts, members, top=top, tile=Tile(4, 1, 1, 4, 1))
    tiles = min(tokens * top // tile.m + experts, tokens * top)
    middle, parts = x.new_empty(tiles * tile.m, inner), x.new_empty(tokens * top, hidden)
    for src, w, dst, scales, width in [
        (x, w1, middle, None, tile.n // 2),
        (describe(middle, tile.m, tile.k), w2, parts, shares, tile.n),
    ]:
        launch(
            expert_kernel, [dst.shape[1] // width, tiles],
            src, describe(w.flatten(0, 1), width, tile.k), dst, scales, counts, members, tokens,
            dst.shape[1], w.shape[2], experts, top, tile.m, **tile.options(),
        )  # fmt: skip
    out = torch.empty_like(x)
    launch(combine_kernel, [hidden // 1024, tokens], parts, out, hidden, top, 1024)
    return out


def route(logits: Tensor, top: int) -> Tensors:
    values, chosen = logits.topk(top)
    return values.softmax(-1), chosen.int()


def router_logits(tokens: int, experts: int) -> Tensor:
    """No ties: each row is a shuffled and scaled copy of the same evenly spaced values."""
    ranks = torch.rand(tokens, experts, device=DEVICE).argsort()
    return (8 * ranks / experts - 4) * random_scales(tokens, 1)


def topk_softmax(tokens: int, experts: int, top: int) -> Problem:
    tiles = [Tile(m, 1, 1, warps, 1) for m, warps in [(4, 4), (8, 4), (16, 4), (8, 8), (32, 8)]]
    args = (router_logits(tokens, experts),)
    return rowwise(partial(route, top=top), args, partial(triton_route, top=top), tiles)


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


def moe(tokens: int, hidden: int, inner: int, experts: int, top: int) -> Problem:
    x, logits = normal("bf16", tokens, hidden), router_logits(tokens, experts)
    w1, w2 = weights(experts, 2 * inner, hidden), weights(experts, hidden, inner)
    shares, chosen = route(logits.double(), top)
    used, expected = chosen.unique().tolist(), torch.zeros_like(x, dtype=torch.float64)
    for e in used:
        rows, ranks = (chosen == e).nonzero().T
        y = swiglu(x[rows].double() @ w1[e].double().T) @ w2[e].double().T
        expected[rows] += y * shares[rows, ranks, None]

    def grouped(x: Tensor, logits: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
        shares, chosen = route(logits, top)
        owners, order = chosen.flatten().sort()
        everyone = torch.arange(experts, dtype=torch.int32, device=DEVICE)
        ends = torch.searchsorted(owners, everyone, right=True, out_int32=True)
        middle = swiglu(torch._grouped_mm(x[order // top], w1.mT, ends))
        back = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=DEVICE))
        parts = torch._grouped_mm(middle, w2.mT, ends)[back.view(tokens, top)]
        return (parts * shares[..., None]).sum(1).to(x.dtype)

    args, tiles = (x, logits, w1, w2), MOE_TILES if tokens > 64 else MOE_DECODE_TILES
    peers = [
        Peer("grouped_mm", grouped, args),
        Peer("grouped_mm compiled", compiled(grouped, "default"), args),
        Peer("triton", partial(triton_moe, top=top), args, tiles),
    ]
    size = nbytes(x, x, logits) + len(used) * nbytes(w1[0], w2[0])
    if tokens <= 64:
        peers.append(read_bound(size))
    return Problem(6 * tokens * top * hidden * inner, size, expected, peers)
