"""Attention and its gradient."""

import fcntl
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product
from statistics import quantiles
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from triton import cdiv, next_power_of_2

from ..peers.kernels.common import describe, launch
from ..peers.measure import BURST_SAMPLES, COOL_DOWN_S, ROTATION_BYTES, precompile, tune
from ..peers.ops import normal, random_scales
from ..peers.problem import DEVICE, GROUP, Peer, Tensors, Tile
from ..peers.replay import Replay
from ..peers.report import Record
from .problem import EPS, LOG2E, Case, Problem, aten, compiled, int32, nbytes, several, weights


ATTENTION_TILES = [
    Tile(m, n, 1, m // 16, stages)
    for m, n, stages in [(64, 64, 2), (64, 64, 3), (64, 128, 2), (128, 64, 3), (128, 128, 3)]
]


@triton.jit
def softmax_step(scores, scale, values, acc, top, total):
    """Folds one block of keys into a running softmax in base 2."""
    new_top = tl.maximum(top, tl.max(scores, 1) * scale)
    p, decay = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
    acc = tl.dot(p.to(values.dtype), values, acc * decay[:, None])
    return acc, new_top, total * decay + tl.sum(p, 1)


@triton.jit
def attention_kernel(
    q, k, v, q_tail, k_tail, out, starts, scale,
    D: tl.constexpr, SHARE: tl.constexpr, CAUSAL: tl.constexpr, WINDOW: tl.constexpr,
):  # fmt: skip
    """A head is DV wide plus an optional tail. SHARE query heads use each key head."""
    BM: tl.constexpr = q.block_shape[0]
    BN: tl.constexpr = v.block_shape[0]
    DV: tl.constexpr = v.block_shape[1]
    row, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM, tl.program_id(1)
    start, kv = tl.load(starts + tl.program_id(2)), head // SHARE
    length = tl.load(starts + tl.program_id(2) + 1) - start
    if row >= length:
        return
    rows, queries = row + tl.arange(0, BM)[:, None], q.load([start + row, head * D])
    if D > DV:
        tails = q_tail.load([start + row, head * D + DV])
    acc = tl.zeros((BM, DV), tl.float32)
    top, total = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    edges = (  # only the keys between the middle two need no mask
        tl.maximum(row - WINDOW + 1, 0) // BN * BN,
        tl.cdiv(tl.maximum(row + BM - WINDOW, 0), BN) * BN if WINDOW else 0,
        (row if CAUSAL else length) // BN * BN,
        tl.minimum(row + BM, length) if CAUSAL else length,
    )
    for stretch in tl.static_range(0 if WINDOW else 1, 3):
        for col in range(edges[stretch], edges[stretch + 1], BN):
            scores = tl.dot(queries, k.load([start + col, kv * D]).T)
            if D > DV:
                scores = tl.dot(tails, k_tail.load([start + col, kv * D + DV]).T, scores)
            if stretch != 1:
                cols = col + tl.arange(0, BN)[None, :]
                if stretch == 0:
                    seen = cols > rows - WINDOW
                else:
                    seen = cols <= rows if CAUSAL else cols < length
                scores = tl.where(seen, scores, -float("inf"))
            values = v.load([start + col, kv * DV])
            acc, top, total = softmax_step(scores, scale, values, acc, top, total)
    at = ((start + rows) * tl.num_programs(1) + head) * DV + tl.arange(0, DV)
    tl.store(out + at, acc / total[:, None], rows < length)


def triton_attention(
    q: Tensor, k: Tensor, v: Tensor, *,
    starts: Tensor, seq: int, causal: int, window: int, tile: Tile,
) -> Tensor:  # fmt: skip
    (tokens, heads, d), (_, kv_heads, dv) = q.shape, v.shape
    out, (q, k, v) = q.new_empty(tokens, heads, dv), (x.flatten(1) for x in (q, k, v))
    tails = [describe(x, n, d - dv) if d > dv else None for x, n in [(q, tile.m), (k, tile.n)]]
    launch(
        attention_kernel, [cdiv(seq, tile.m), heads, len(starts) - 1],
        describe(q, tile.m, dv), describe(k, tile.n, dv), describe(v, tile.n, dv), *tails, out,
        starts, LOG2E * d**-0.5, d, heads // kv_heads, causal, window, **tile.options(),
    )  # fmt: skip
    return out


def attend(q: Tensor, k: Tensor, v: Tensor, seen: Tensor | None = None) -> Tensor:
    """The float64 reference, over the last two axes."""
    scores = q.double() @ k.double().mT * q.shape[-1] ** -0.5
    return (scores if seen is None else scores.where(seen, -math.inf)).softmax(-1) @ v.double()


def visible(length: int, causal: int, window: int = 0) -> Tensor:
    seen = torch.ones(length, length, dtype=torch.bool, device=DEVICE)
    return seen.tril().triu(1 - (window or length)) if causal else seen


def sequence_lengths(batch: int, seq: int, step: int) -> list[int]:
    return [seq - step * i % seq for i in range(batch)]


def by_head(x: Tensor, batch: int) -> Tensor:
    """Views (tokens, heads, d) as (batch, heads, seq, d)."""
    return x.unflatten(0, (batch, -1)).transpose(1, 2)


def cudnn_sdpa(q: Tensor, k: Tensor, v: Tensor, causal: int = 0, training: bool = False) -> Any:
    return aten._scaled_dot_product_cudnn_attention(q, k, v, None, training, 0.0, bool(causal))


def flash_sdpa(q: Tensor, k: Tensor, v: Tensor, causal: int = 0) -> Any:
    return aten._scaled_dot_product_flash_attention(q, k, v, 0.0, bool(causal))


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

    mask = create_block_mask(allowed, None, None, *2 * [tokens // rows], DEVICE) if causal else None
    flex_kernel = compiled(flex_attention, "default")
    ragged = (starts, starts, seq, seq) if step else (None, None, seq, seq)

    def flex(*xs: Tensor) -> Tensor:
        xs = [by_head(x, rows) for x in xs]
        return flex_kernel(*xs, block_mask=mask, enable_gqa=True).transpose(1, 2)

    def cudnn(*xs: Tensor) -> Tensor:
        return cudnn_sdpa(*(by_head(x, batch) for x in xs), causal)[0].transpose(1, 2)

    def flash(*xs: Tensor) -> Tensor:
        xs = xs if step else [x.unflatten(0, (batch, seq)) for x in xs]
        sides = {"window_size_left": window - 1, "window_size_right": 0} if window else {}
        return aten._flash_attention_forward(*xs, *ragged, 0.0, bool(causal), False, **sides)[0]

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
        xs = [x[b, h].double().requires_grad_() for x in qkv]
        grads = torch.autograd.grad(attend(*xs, seen), xs, grad[b, h].double())
        expected[:, b, h] = torch.stack(grads)

    cudnn_out, cudnn_lse, *cudnn_sizes, seed, offset, _ = cudnn_sdpa(*qkv, causal, training=True)
    flash_out, flash_lse, *flash_sizes, state, unused, _ = flash_sdpa(*qkv, causal)

    def cudnn(*xs: Tensor) -> Tensors:
        rest = seed, offset, None, *cudnn_sizes, 0.0, bool(causal)
        return aten._scaled_dot_product_cudnn_attention_backward(*xs, *rest)

    def flash(*xs: Tensor) -> Tensors:
        rest = *flash_sizes, 0.0, bool(causal), state, unused
        return aten._scaled_dot_product_flash_attention_backward(*xs, *rest)

    peers = [
        Peer("cudnn", cudnn, (grad, *qkv, cudnn_out, cudnn_lse)),
        Peer("flash2", flash, (grad, *qkv, flash_out, flash_lse)),
    ]
    flops = 10 * int(seen.sum()) * batch * heads * d
    return Problem(flops, 8 * grad.nbytes + flash_lse.nbytes, expected.unbind(), peers)
