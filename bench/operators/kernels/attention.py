"""Triton kernels for attention."""

import triton
import triton.language as tl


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
