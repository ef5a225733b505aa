"""Times one step of a randomly initialised bf16 model shaped like Llama 3 8B."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..peers.ops import normal, random_scales
from ..peers.problem import DEVICE, Peer
from ..peers.report import print_table
from .experts import swiglu
from .measure import run_suite
from .problem import EPS, Case, Problem, compiled, nbytes, weights
from .rows import angles, rotate

LAYERS, HIDDEN, INNER, HEADS, KV_HEADS, D, VOCABULARY = 32, 4096, 14336, 32, 8, 128, 128256
TOLERANCE = 5e-2  # of bf16 logits against an f32 run


@cache
def parameters() -> tuple[Tensor, list[list[Tensor]], list[Tensor]]:
    """The embedding, each layer's arguments and the head's."""

    def gain() -> Tensor:
        return random_scales(HIDDEN).bfloat16()

    qkv = (HEADS + 2 * KV_HEADS) * D
    shapes = (qkv, HIDDEN), (HIDDEN, HEADS * D), (2 * INNER, HIDDEN), (HIDDEN, INNER)
    layers = [[gain(), gain(), *(weights(*shape) for shape in shapes)] for _ in range(LAYERS)]
    return normal("bf16", VOCABULARY, HIDDEN), layers, [gain(), weights(VOCABULARY, HIDDEN)]


def layer(
    x: Tensor, delta: Tensor, positions: Tensor, cos: Tensor, sin: Tensor,
    keys: Tensor, values: Tensor, gain1: Tensor, gain2: Tensor,
    w_qkv: Tensor, w_out: Tensor, w_gate_up: Tensor, w_down: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The input and the output are each the sum of a pair, so that the add fuses with a norm."""
    x = x + delta
    qkv = F.linear(F.rms_norm(x, [HIDDEN], gain1, EPS), w_qkv).unflatten(-1, (-1, D))
    q, k, v = qkv.split([HEADS, KV_HEADS, KV_HEADS], -2)
    q, k = (rotate(y, cos[positions], sin[positions]) for y in (q, k))
    keys[:, positions], values[:, positions] = k, v
    q, k, v = (y.transpose(1, 2) for y in (q, keys, values))
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=len(positions) > 1, enable_gqa=True)
    x = x + F.linear(mixed.transpose(1, 2).flatten(2), w_out)
    return x, F.linear(swiglu(F.linear(F.rms_norm(x, [HIDDEN], gain2, EPS), w_gate_up)), w_down)


def head(x: Tensor, delta: Tensor, gain: Tensor, w: Tensor) -> Tensor:
    return F.linear(F.rms_norm(x[:, -1] + delta[:, -1], [HIDDEN], gain, EPS), w)


def in_f32(run: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: run(*(x.float() if x.is_floating_point() else x for x in xs))


def llama(batch: int, context: int, new: int) -> Problem:
    """Fills the last `new` of `context` cache slots (one, or all) and returns the last logits."""
    (embedding, layers, final), tables = parameters(), angles(context, D)
    caches = [[normal("bf16", batch, context, KV_HEADS, D) for _ in "kv"] for _ in layers]
    tokens = torch.randint(VOCABULARY, (batch, new), device=DEVICE)
    positions = torch.arange(context - new, context, device=DEVICE)

    def step(
        tokens: Tensor,
        parts: Sequence[Callable[..., Any]],
        backend: SDPBackend = SDPBackend.CUDNN_ATTENTION,
    ) -> Tensor:
        x = embedding[tokens]
        state = x, torch.zeros_like(x)
        with sdpa_kernel(backend):
            for kv, own in zip(caches, layers, strict=True):
                state = parts[0](*state, positions, *tables, *kv, *own)
        logits: Tensor = parts[1](*state, *final)
        return logits

    expected = step(tokens, parts=[in_f32(layer), in_f32(head)], backend=SDPBackend.MATH)
    variants = {"eager": [layer, head], "compile": [compiled(f, "default") for f in (layer, head)]}
    if batch * new == 1:  # this option turns the products into tuned reductions
        tuned = partial(torch.compile, dynamic=False, options={"coordinate_descent_tuning": True})
        variants["compile tuned"] = [tuned(layer), tuned(head)]
    peers = [Peer(name, partial(step, parts=parts), (tokens,)) for name, parts in variants.items()]
    pairs = new * (2 * context - new + 1) // 2
    per_layer = new * sum(w.numel() for w in layers[0][2:]) + 2 * pairs * HEADS * D
    flops = 2 * batch * (LAYERS * per_layer + final[1].numel())
    size = LAYERS * nbytes(*layers[0], *caches[0]) + nbytes(*final)
    return Problem(flops, size, expected, peers, TOLERANCE)


CASES = [
    Case("llama_decode_b1", llama, {"batch": 1, "context": 1024, "new": 1}),
    Case("llama_decode_b32", llama, {"batch": 32, "context": 1024, "new": 1}),
    Case("llama_prefill_2k", llama, {"batch": 1, "context": 2048, "new": 2048}),
]


def main() -> int:
    records = run_suite(CASES, jobs=1)
    print_table(records)
    tokens = {case.id: case.sizes["batch"] * case.sizes["new"] for case in CASES}
    for r in records:
        if "best" in r:
            rates = (1e6 * tokens[r["id"]] / r[key] for key in ("us", "sustained_us", "limit_us"))
            line = "{}: {:.0f} tokens/s, {:.0f} sustained, {:.0f} at the card's limit"
            print(line.format(r["id"], *rates), file=sys.stderr)
    return int(any("failure" in r for r in records))


if __name__ == "__main__":
    sys.exit(main())
