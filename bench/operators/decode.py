"""Attention of one token to a paged cache."""

from functools import partial
from itertools import product

import torch
from torch import Tensor

from ..peers.kernels.common import launch
from ..peers.ops import normal
from ..peers.problem import DEVICE, Peer, Tile
from .attention import attend, by_head, cudnn_sdpa, flash_sdpa, sequence_lengths
from .kernels.decode import decode_kernel, merge_kernel
from .problem import LOG2E, Problem, compiled, int32
from .rows import read_bound


def decode_tiles(batch: int, share: int, latent: int) -> list[Tile]:
    """`share` query heads use each key head."""
    if share > 16:
        return [Tile(64, n, 1, 8, stages) for n, stages in [(64, 2), (64, 3), (32, 5)]]
    blocks = (32, 64) if latent else (64, 128)
    splits = (1, 2) if latent else (4, 8) if batch > 8 else (16, 32, 64)
    return [Tile(16, n, 1, 4, s, split_k=k) for n, s, k in product(blocks, (3, 5), splits)]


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
    sequences = zip(grouped, flat[0], flat[-1], lengths, strict=True)
    expected = torch.stack([attend(q, k[:, :n], v[:, :n, :dv]) for q, k, v, n in sequences])
    own, args = partial(triton_decode, dv=dv), (q, table, int32(lengths), *caches)
    peers = [Peer("triton", own, args, decode_tiles(batch, heads // kv_heads, latent))]
    if latent:

        def unfused(q: Tensor, k: Tensor) -> Tensor:
            scores = torch.bmm(q, k.mT, out_dtype=torch.float32)
            shares: Tensor = scaled_softmax(scores)
            return shares @ k[..., :dv]

        scaled_softmax = compiled(lambda x: (x * d**-0.5).softmax(-1).bfloat16(), "default")
        peers.append(Peer("cublas unpaged", unfused, (q, flat[0][:, 0]), kind="bound"))
    elif not step:
        args = q[:, :, None], *flat
        peers += [
            Peer("cudnn unpaged", lambda *xs: cudnn_sdpa(xs)[0], args, kind="bound"),
            Peer("flash2 unpaged", lambda *xs: flash_sdpa(xs)[0], args, kind="bound"),
        ]
    size = sum(lengths) * len(caches) * kv_heads * d * 2 + q.nbytes + 2 * expected.numel()
    return Problem(2 * sum(lengths) * heads * (d + dv), size, expected, [*peers, read_bound(size)])
