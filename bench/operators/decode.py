"""Attention of one token to a paged cache."""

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
from .attention import attend, by_head, cudnn_sdpa, flash_sdpa, sequence_lengths, softmax_step
from .rows import read_bound


def decode_tiles(batch: int, share: int, latent: int) -> list[Tile]:
    """`share` query heads use each key head."""
    if share > 16:
        return [Tile(64, n, 1, 8, stages) for n, stages in [(64, 2), (64, 3), (32, 5)]]
    blocks = (32, 64) if latent else (64, 128)
    splits = (1, 2) if latent else (4, 8) if batch > 8 else (16, 32, 64)
    return [Tile(16, n, 1, 4, s, split_k=k) for n, s, k in product(blocks, (3, 5), splits)]


@triton.jit
def decode_kernel(
    q, k, v, table, lengths, parts, logs, scale, pages, chunk,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, D: tl.constexpr, DV: tl.constexpr,
    PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    """Attends to `chunk` keys. Without `v`, a value is the first DV elements of its key."""
    ROWS: tl.constexpr = min(BM, HEADS // KV_HEADS)
    head, part, seq = tl.program_id(0) * ROWS, tl.program_id(1), tl.program_id(2)
    rows, live = seq * HEADS + head + tl.arange(0, BM), tl.arange(0, BM) < ROWS
    queries = tl.load(q + rows[:, None] * D + tl.arange(0, DV), live[:, None], 0.0)
    if D > DV:
        tails = tl.load(q + rows[:, None] * D + DV + tl.arange(0, D - DV), live[:, None], 0.0)
    acc = tl.zeros((BM, DV), tl.float32)
    top, total = tl.full((BM,), -1e30, tl.float32), tl.full((BM,), 1e-30, tl.float32)
    end = tl.minimum(tl.load(lengths + seq), (part + 1) * chunk)
    for col in range(part * chunk, end, BN):
        cols = col + tl.arange(0, BN)
        if BN <= PAGE:
            page = tl.load(table + seq * pages + col // PAGE)
        else:
            page = tl.load(table + seq * pages + cols // PAGE)
        at = ((page * PAGE + cols % PAGE) * KV_HEADS + head * KV_HEADS // HEADS)[:, None] * D
        keys = tl.load(k + at + tl.arange(0, DV))
        scores = tl.dot(queries, keys.T)
        if D > DV:
            scores = tl.dot(tails, tl.load(k + at + DV + tl.arange(0, D - DV)).T, scores)
        values = keys if v is None else tl.load(v + at + tl.arange(0, DV))
        scores = tl.where(cols[None, :] < end, scores, -float("inf"))
        acc, top, total = softmax_step(scores, scale, values, acc, top, total)
    slots = rows * tl.num_programs(1) + part
    tl.store(parts + slots[:, None] * DV + tl.arange(0, DV), acc / total[:, None], live[:, None])
    tl.store(logs + slots, top + tl.log2(total), live)


@triton.jit
def merge_kernel(parts, logs, out, PARTS: tl.constexpr, DV: tl.constexpr):
    slots, cols = tl.program_id(0) * PARTS + tl.arange(0, PARTS)[:, None], tl.arange(0, DV)
    log = tl.load(logs + slots)
    share = tl.exp2(log - tl.max(log))
    merged = tl.sum(tl.load(parts + slots * DV + cols) * share, 0) / tl.sum(share)
    tl.store(out + tl.program_id(0) * DV + cols, merged)


def triton_decode(
    q: Tensor, table: Tensor, lengths: Tensor, k: Tensor, v: Tensor | None = None, *,
    dv: int, tile: Tile,
) -> Tensor:  # fmt: skip
    (batch, heads, d), (_, page, kv_heads, _), pages = q.shape, k.shape, table.shape[1]
    out, split = q.new_empty(batch, heads, dv), tile.split_k
    logs = q.new_empty(batch, heads, split, dtype=torch.float32)
    parts = logs.new_empty(*logs.shape, dv) if split > 1 else out
    launch(
        decode_kernel, [max(kv_heads, heads // tile.m), split, batch],
        q, k, v, table, lengths, parts, logs, LOG2E * d**-0.5, pages, pages * page // split,
        heads, kv_heads, d, dv, page, tile.m, tile.n, **tile.options(),
    )  # fmt: skip
    if split > 1:
        launch(merge_kernel, [batch * heads], parts, logs, out, split, dv)
    return out


def paged_decode(
    batch: int, seq: int, heads: int, kv_heads: int, d: int, page: int,
    latent: int = 0, step: int = 0,
) -> Problem:  # fmt: skip
    lengths, dv = sequence_lengths(batch, seq, step), latent or d
    table = torch.randperm(batch * seq // page, device=DEVICE).int().view(batch, -1)
    q = normal("bf16", batch, heads, d)
    caches = [normal("bf16", table.numel(), page, kv_heads, d) for _ in range(1 if latent else 2)]
    flat = [by_head(cache[table].flatten(0, 2), batch) for cache in caches]
    grouped = q.unflatten(1, (kv_heads, -1))
    sequences = zip(grouped, flat[0], flat[-1], lengths)
    expected = torch.stack([attend(q, k[:, :n], v[:, :n, :dv]) for q, k, v, n in sequences])
    own, args = partial(triton_decode, dv=dv), (q, table, int32(lengths), *caches)
    peers = [Peer("triton", own, args, decode_tiles(batch, heads // kv_heads, latent))]
    if latent:

        def unfused(q: Tensor, k: Tensor) -> Tensor:
            scores = torch.bmm(q, k.mT, out_dtype=torch.float32)
            return scaled_softmax(scores) @ k[..., :dv]

        scaled_softmax = compiled(lambda x: (x * d**-0.5).softmax(-1).bfloat16(), "default")
        peers.append(Peer("cublas unpaged", unfused, (q, flat[0][:, 0]), kind="bound"))
    elif not step:
        args = q[:, :, None], *flat
        peers += [
            Peer("cudnn unpaged", lambda *xs: cudnn_sdpa(*xs)[0], args, kind="bound"),
            Peer("flash2 unpaged", lambda *xs: flash_sdpa(*xs)[0], args, kind="bound"),
        ]
    size = sum(lengths) * len(caches) * kv_heads * d * 2 + q.nbytes + 2 * expected.numel()
    return Problem(2 * sum(lengths) * heads * (d + dv), size, expected, [*peers, read_bound(size)])
