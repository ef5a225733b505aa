"""Attention and its gradient."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from triton import cdiv

from ..peers.kernels.common import describe, launch
from ..peers.ops import normal
from ..peers.problem import DEVICE, Peer, Tile
from .kernels.attention import attention_kernel
from .problem import LOG2E, Problem, aten, compiled, int32, nbytes

ATTENTION_TILES = [
    Tile(m, n, 1, m // 16, stages)
    for m, n, stages in [(64, 64, 2), (64, 64, 3), (64, 128, 2), (128, 64, 3), (128, 128, 3)]
]


def triton_attention(
    q: Tensor, k: Tensor, v: Tensor, *,
    starts: Tensor, seq: int, causal: int, window: int, tile: Tile,
) -> Tensor:  # fmt: skip
    (tokens, heads, d), (_, kv_heads, dv) = q.shape, v.shape
    out, q, k, v = q.new_empty(tokens, heads, dv), q.flatten(1), k.flatten(1), v.flatten(1)
    tails = [describe(x, n, d - dv) if d > dv else None for x, n in [(q, tile.m), (k, tile.n)]]
    launch(
        attention_kernel, [cdiv(seq, tile.m), heads, len(starts) - 1],
        describe(q, tile.m, dv), describe(k, tile.n, dv), describe(v, tile.n, dv), *tails, out,
        starts, LOG2E * d**-0.5, d, heads // kv_heads, causal, window, **tile.options(),
    )  # fmt: skip
    return out


def attend(q: Tensor, k: Tensor, v: Tensor, seen: Tensor | None = None) -> Tensor:
    """The float64 reference, over the last two axes."""
    scores: Tensor = q.double() @ k.double().mT * q.shape[-1] ** -0.5
    return (scores if seen is None else scores.where(seen, -math.inf)).softmax(-1) @ v.double()


def visible(length: int, causal: int, window: int = 0) -> Tensor:
    seen = torch.ones(length, length, dtype=torch.bool, device=DEVICE)
    return seen.tril().triu(1 - (window or length)) if causal else seen


def sequence_lengths(batch: int, seq: int, step: int) -> list[int]:
    return [seq - step * i % seq for i in range(batch)]


def by_head(x: Tensor, batch: int) -> Tensor:
    """Views (tokens, heads, d) as (batch, heads, seq, d)."""
    return torch.unflatten(x, 0, (batch, -1)).transpose(1, 2)


def cudnn_sdpa(qkv: Sequence[Tensor], causal: int = 0, training: bool = False) -> Any:
    return aten._scaled_dot_product_cudnn_attention(*qkv, None, training, 0.0, bool(causal))


def flash_sdpa(qkv: Sequence[Tensor], causal: int = 0) -> Any:
    return aten._scaled_dot_product_flash_attention(*qkv, 0.0, bool(causal))


def attention(
    batch: int, seq: int, heads: int, kv_heads: int, d: int,
    dv: int = 0, causal: int = 0, window: int = 0, step: int = 0,
) -> Problem:  # fmt: skip
    bounds = list(accumulate(sequence_lengths(batch, seq, step), initial=0))
    tokens, dv, starts = bounds[-1], dv or d, int32(bounds)
    shapes = (heads, d), (kv_heads, d), (kv_heads, dv)
    q, k, v = args = tuple(normal("bf16", tokens, *shape) for shape in shapes)
    expected, pairs = q.new_empty(tokens, heads, dv, dtype=torch.float32), 0
    for lo, hi in pairwise(bounds):
        seen = visible(hi - lo, causal, window)
        pairs += int(seen.sum())
        for head in range(heads):
            kv = head * kv_heads // heads
            expected[lo:hi, head] = attend(q[lo:hi, head], k[lo:hi, kv], v[lo:hi, kv], seen)

    rows = 1 if step else batch  # FlexAttention takes ragged sequences as one long masked one
    first = starts[:-1].repeat_interleave(starts.diff())

    def allowed(_b: Tensor, _h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (j >= (first[i] if step else i - window + 1 if window else 0))

    length = tokens // rows
    mask = create_block_mask(allowed, None, None, length, length, DEVICE) if causal else None
    flex_kernel = compiled(flex_attention, "default")
    ragged = (starts, starts, seq, seq) if step else (None, None, seq, seq)

    def flex(*xs: Tensor) -> Tensor:
        out: Tensor = flex_kernel(*(by_head(x, rows) for x in xs), block_mask=mask, enable_gqa=True)
        return out.transpose(1, 2)

    def cudnn(*xs: Tensor) -> Tensor:
        out: Tensor = cudnn_sdpa([by_head(x, batch) for x in xs], causal)[0]
        return out.transpose(1, 2)

    def flash(*xs: Tensor) -> Tensor:
        qkv = xs if step else [x.unflatten(0, (batch, seq)) for x in xs]
        sides = {"window_size_left": window - 1, "window_size_right": 0} if window else {}
        out: Tensor = aten._flash_attention_forward(*qkv, *ragged, 0.0, bool(causal), False, **sides)[0]
        return out

    own = partial(triton_attention, starts=starts, seq=seq, causal=causal, window=window)
    peers = [Peer("flex", flex, args), Peer("triton", own, args, ATTENTION_TILES)]
    if not (window or step):  # PyTorch passes cuDNN no window, and cannot capture its ragged form
        peers.append(Peer("cudnn", cudnn, args))
    if dv == d:
        peers.append(Peer("flash2", flash, args))
    size = nbytes(*args) + 2 * expected.numel()
    return Problem(2 * pairs * heads * (d + dv), size, expected, peers)


def attention_backward(batch: int, seq: int, heads: int, d: int, causal: int = 0) -> Problem:
    grad, *qkv = (by_head(normal("bf16", batch * seq, heads, d), batch) for _ in range(4))
    expected, seen = grad.new_empty(3, *grad.shape, dtype=torch.float32), visible(seq, causal)
    for b, h in product(range(batch), range(heads)):
        q, k, v = (x[b, h].double().requires_grad_() for x in qkv)
        grads = torch.autograd.grad(attend(q, k, v, seen), (q, k, v), grad[b, h].double())
        expected[:, b, h] = torch.stack(grads)

    cudnn_out, cudnn_lse, *cudnn_sizes, seed, offset, _ = cudnn_sdpa(qkv, causal, training=True)
    flash_out, flash_lse, *flash_sizes, state, unused, _ = flash_sdpa(qkv, causal)

    def cudnn(*xs: Tensor) -> Any:
        rest = seed, offset, None, *cudnn_sizes, 0.0, bool(causal)
        return aten._scaled_dot_product_cudnn_attention_backward(*xs, *rest)

    def flash(*xs: Tensor) -> Any:
        rest = *flash_sizes, 0.0, bool(causal), state, unused
        return aten._scaled_dot_product_flash_attention_backward(*xs, *rest)

    peers = [
        Peer("cudnn", cudnn, (grad, *qkv, cudnn_out, cudnn_lse)),
        Peer("flash2", flash, (grad, *qkv, flash_out, flash_lse)),
    ]
    flops = 10 * int(seen.sum()) * batch * heads * d
    return Problem(flops, 8 * grad.nbytes + flash_lse.nbytes, expected.unbind(), peers)
