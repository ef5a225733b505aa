"""Triton kernels for paged decoding."""

import triton
import triton.language as tl

from .attention import softmax_step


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
