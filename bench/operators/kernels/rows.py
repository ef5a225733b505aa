"""Triton kernels for operations on rows."""

import triton
import triton.language as tl


@triton.jit
def add_rmsnorm_kernel(x, residual, gain, out, total, eps, COLS: tl.constexpr):
    at = tl.program_id(0) * COLS + tl.arange(0, COLS)
    row = tl.load(x + at).to(tl.float32) + tl.load(residual + at)
    tl.store(total + at, row)
    scale = tl.rsqrt(tl.sum(row * row) / COLS + eps)
    tl.store(out + at, row * scale * tl.load(gain + tl.arange(0, COLS)))


@triton.jit
def layernorm_kernel(x, gain, bias, out, eps, COLS: tl.constexpr, BN: tl.constexpr):
    at, start = tl.arange(0, BN), tl.program_id(0) * COLS
    row = tl.load(x + start + at, at < COLS, 0.0).to(tl.float32)
    row = tl.where(at < COLS, row - tl.sum(row) / COLS, 0.0)
    row *= tl.rsqrt(tl.sum(row * row) / COLS + eps) * tl.load(gain + at, at < COLS).to(tl.float32)
    tl.store(out + start + at, row + tl.load(bias + at, at < COLS), at < COLS)


@triton.jit
def swiglu_kernel(x, out, scales, cols, GROUPS: tl.constexpr):
    groups = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)[:, None]
    at, row = groups * 128 + tl.arange(0, 128), tl.program_id(1)
    gate = tl.load(x + 2 * row * cols + at).to(tl.float32)
    y = gate * tl.sigmoid(gate) * tl.load(x + (2 * row + 1) * cols + at)
    scale = tl.max(tl.abs(y), 1, keep_dims=True) / 448
    tl.store(out + row * cols + at, y * (1 / scale))
    tl.store(scales + row * (cols // 128) + groups, scale)


@triton.jit
def exchange(value, board, arrived, wanted, missing, CHUNKS: tl.constexpr):
    """Posts `value`, waits for the row's other programs, and returns the first `wanted` posts."""
    row, chunks, each = tl.program_id(1), tl.num_programs(0), tl.arange(0, CHUNKS)
    tl.store(board + row * chunks + tl.program_id(0), value)
    count = tl.atomic_add(arrived + row, 1) + 1
    while count < chunks:
        count = tl.atomic_add(arrived + row, 0, sem="acquire")
    return tl.load(board + row * chunks + each, each < wanted, missing, volatile=True)


@triton.jit
def softmax_kernel(x, out, board, arrived, cols, CHUNKS: tl.constexpr, BN: tl.constexpr):
    at, row = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    chunk = tl.load(x + row * cols + at, at < cols, -float("inf")).to(tl.float32)
    top = tl.max(chunk)
    p = tl.exp(chunk - top)
    log = top + tl.log(tl.sum(p))
    logs = exchange(log, board, arrived, tl.num_programs(0), -float("inf"), CHUNKS)
    tl.store(out + row * cols + at, p * (1 / tl.sum(tl.exp(logs - top))), at < cols)


@triton.jit
def cumsum_kernel(x, out, board, arrived, cols, CHUNKS: tl.constexpr, BN: tl.constexpr):
    at, row = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    chunk = tl.load(x + row * cols + at, at < cols, 0.0)
    earlier = exchange(tl.sum(chunk), board, arrived, tl.program_id(0), 0.0, CHUNKS)
    tl.store(out + row * cols + at, tl.sum(earlier) + tl.cumsum(chunk), at < cols)


@triton.jit
def maxima_kernel(x, maxima, cols, BN: tl.constexpr):
    at, row = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    chunk = tl.load(x + row * cols + at, at < cols, -float("inf"))
    tl.store(maxima + row * tl.num_programs(0) + tl.program_id(0), tl.max(chunk))


@triton.jit
def argmax_kernel(x, maxima, out, cols, chunks, CHUNKS: tl.constexpr, BN: tl.constexpr):
    """Searches the chunk with the largest maximum."""
    row, each = tl.program_id(0), tl.arange(0, CHUNKS)
    start = BN * tl.argmax(tl.load(maxima + row * chunks + each, each < chunks, -float("inf")), 0)
    at = start + tl.arange(0, BN)
    chunk = tl.load(x + row * cols + at, at < cols, -float("inf"))
    tl.store(out + row, start + tl.argmax(chunk, 0))
