"""The experts of gpt-oss, whose biases and clamped gate the stdlib's moe lacks."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import Module, ModuleList


class LoopedExperts(Module):
    """Runs each chosen expert's two linear layers in turn. It waits for the GPU to learn which were chosen."""

    def __init__(self, gate_up: Sequence[Module], down: Sequence[Module], alpha: float, limit: float) -> None:
        super().__init__()
        self.gate_up, self.down = ModuleList(gate_up), ModuleList(down)
        self.alpha, self.limit = alpha, limit

    def forward(self, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
        routes = chosen.flatten().argsort(stable=True)
        counts = chosen.flatten().bincount(minlength=len(self.down)).tolist()
        total = torch.zeros_like(x, dtype=torch.float32)
        for gate_up, down, own in zip(self.gate_up, self.down, routes.split(counts), strict=True):  # type: ignore[no-untyped-call]
            if len(own) == 0:
                continue
            tokens = own // chosen.shape[1]
            gate, up = gate_up(x[tokens]).unflatten(1, (-1, 2)).unbind(2)
            gate, up = gate.clamp(max=self.limit), up.clamp(-self.limit, self.limit)
            result = down(gate * torch.sigmoid(self.alpha * gate) * (up + 1))
            total.index_add_(0, tokens, result.float() * shares.flatten()[own, None])
        return total.to(x.dtype)
