"""Attention on tensors in PyTorch's layout. The kernel takes sequences that lie end to end."""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

import torch
from torch import Tensor

from .. import Error, Kernel
from ._kernels import stdlib

WIDEST_HEAD = 256


class Attention(torch.nn.Module):
    """softmax(scale · q kᵀ) v, forwards and backwards. It has no parameters.

    Args:
        causal: hides the keys after a query's own. The last query stands at the last key, as with a cache.
        scale: by default 1 / sqrt(D).
        window: hides the keys that are so many or more behind. It needs causal.
        cap: turns a score s into cap · tanh(s / cap).
    """

    def __init__(
        self,
        causal: bool = False,
        scale: float | None = None,
        window: int | None = None,
        cap: float | None = None,
    ) -> None:
        super().__init__()
        if window is not None and (window < 1 or not causal):
            raise Error(f"window is {window}; it must be at least 1, and needs causal=True")
        if cap is not None and not cap > 0:
            raise Error(f"cap is {cap}, and must be above 0")
        self.causal, self.scale, self.window, self.cap = causal, scale, window, cap
        self._kernel = attention_kernel(causal)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor | None = None) -> Tensor:
        """Takes query [..., HQ, SQ, D], key [..., HK, SK, D] and value [..., HK, SK, DV], and gives [..., HQ, SQ, DV].

        HQ is a multiple of HK. key_mask is bool [..., SK], and False for padding. With causal, a query that
        stands at padding gives zeros, and a window counts only the keys that are kept.
        """
        _check(query, key, value, key_mask)
        leading = query.shape[:-3]
        batch = math.prod(leading)
        q, k, v = (t.reshape(batch, *t.shape[-3:]) for t in (query, key, value))
        packing = None
        if key_mask is not None:
            keys, queries = key_mask.reshape(batch, k.shape[2]), q.shape[2]
            if self.causal and queries > k.shape[2]:
                raise Error(
                    f"with causal and a key_mask, {queries} queries need as many keys, not {k.shape[2]}"
                )
            packing = pack(
                keys[:, k.shape[2] - queries :] if self.causal else keys.new_ones(batch, queries), keys
            )
        o = attend(self._kernel, q, k, v, packing, self.scale, self.window or 0, self.cap).transpose(1, 2)
        return o.reshape(*leading, *o.shape[1:])

    def extra_repr(self) -> str:
        options = {"causal": self.causal, "scale": self.scale, "window": self.window, "cap": self.cap}
        return ", ".join(f"{name}={value}" for name, value in options.items() if value is not None)


def attention_kernel(causal: bool) -> Kernel:
    return stdlib("attention", "attention_backward", CAUSAL=int(causal))


def takes_head(width: int) -> bool:
    return 0 < width <= WIDEST_HEAD and width % 8 == 0


def _check(query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor | None) -> None:
    if not (
        query.ndim == key.ndim >= 3
        and query.shape[:-3] == key.shape[:-3]
        and key.shape[:-1] == value.shape[:-1]
        and query.shape[-1] == key.shape[-1]
        and key.shape[-3] > 0
        and query.shape[-3] % key.shape[-3] == 0
    ):
        raise Error(
            "Attention takes [..., HQ, SQ, D], [..., HK, SK, D] and [..., HK, SK, DV] with HQ a multiple of HK, "
            f"not {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
        )
    if not takes_head(key.shape[-1]) or not takes_head(value.shape[-1]):
        raise Error(
            f"the heads are {key.shape[-1]} and {value.shape[-1]} wide, and must be multiples of 8 up to {WIDEST_HEAD}"
        )
    if key_mask is not None and (
        key_mask.dtype != torch.bool or key_mask.shape != (*key.shape[:-3], key.shape[-2])
    ):
        raise Error(
            f"key_mask must be bool {[*key.shape[:-3], key.shape[-2]]}, not {key_mask.dtype} {list(key_mask.shape)}"
        )


class Packing(NamedTuple):
    """An order of a padded batch's tokens that puts all the padding last. Making it needs no wait for the GPU.

    After the real sequences come two more: the padded queries without keys, and the padded keys without queries.
    So the kernels write zeros for all padding, in the output and in the gradients.
    """

    queries: Tensor  # indices into [B · SQ]
    keys: Tensor  # indices into [B · SK]
    places: Tensor  # the inverse of queries
    q_start: Tensor
    k_start: Tensor


def pack(kept_queries: Tensor, kept_keys: Tensor) -> Packing:
    """Takes bool [B, SQ] and [B, SK]."""
    queries, keys = (
        torch.argsort((~kept).flatten().int(), stable=True) for kept in (kept_queries, kept_keys)
    )
    query_counts, key_counts = kept_queries.sum(1), kept_keys.sum(1)
    none = query_counts.new_zeros(1)
    q_start = torch.cat([none, query_counts, (~kept_queries).sum().view(1), none]).cumsum(0).int()
    k_start = torch.cat([none, key_counts, none, (~kept_keys).sum().view(1)]).cumsum(0).int()
    return Packing(queries, keys, torch.argsort(queries), q_start, k_start)


def attend(
    kernel: Kernel,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    packing: Packing | None,
    scale: float | None,
    window: int,
    cap: float | None,
) -> Tensor:
    """Takes [B, H, S, D], and returns [B, SQ, HQ, DV]."""
    batch, heads, queries, width = q.shape
    keys = k.shape[2]
    if packing is None:
        steps = torch.arange(batch + 1, dtype=torch.int32, device=q.device)
        inputs = [t.transpose(1, 2).flatten(0, 1) for t in (q, k, v)] + [steps * queries, steps * keys]
    else:
        rows, places = packing.keys // keys, packing.keys % keys
        packed = q.transpose(1, 2)[packing.queries // queries, packing.queries % queries]
        inputs = [
            packed,
            k.transpose(1, 2)[rows, places],
            v.transpose(1, 2)[rows, places],
            packing.q_start,
            packing.k_start,
        ]
    options = {} if cap is None else {"cap": float(cap)}
    o: Tensor = kernel(*inputs, _scale_for(width) if scale is None else float(scale), window, **options)[0]
    if packing is not None:
        o = o.index_select(0, packing.places)
    return o.view(batch, queries, heads, v.shape[3])


def _scale_for(width: int) -> float:
    """The width is compiled into the kernel, so torch.compile need not keep it symbolic."""
    return 1 / math.sqrt(operator.index(width))
