"""RMSNorm."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import Error, Kernel
from ._kernels import rows_of, stdlib


class RMSNorm(torch.nn.Module):
    """x / sqrt(mean x² + eps) · weight along the last dimension, in f32, rounded once to x's type."""

    def __init__(
        self,
        features: int,
        eps: float = 1e-6,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.features, self.eps = features, float(eps)
        self.weight = torch.nn.Parameter(torch.ones(features, device=device, dtype=dtype))
        self._kernel = stdlib("rmsnorm")

    @classmethod
    def from_torch(cls, norm: torch.nn.Module) -> RMSNorm:
        """Shares the weight of a torch.nn.RMSNorm, or of a module that computes the same, as Llama's does."""
        name, weight = type(norm).__name__, getattr(norm, "weight", None)
        if [key for key, _ in norm.named_parameters()] != ["weight"] or weight is None or weight.ndim != 1:
            raise Error(f"{name} must have one parameter, a weight of one dimension")
        eps = getattr(norm, "variance_epsilon", getattr(norm, "eps", None))
        if eps is None and isinstance(norm, torch.nn.RMSNorm):
            eps = torch.finfo(torch.float32).eps  # PyTorch's default, since it computes in f32
        if eps is None or not _is_plain(norm, len(weight), eps):
            raise Error(f"{name} does not compute x / sqrt(mean x² + eps) · weight")
        layer = cls(len(weight), eps, device="meta")
        layer.weight = weight
        return layer.train(norm.training)

    def forward(self, input: Tensor) -> Tensor:
        x = rows_of(input, self.features, "RMSNorm")
        gain = self.weight.to(x.dtype)
        if torch.is_grad_enabled() and (x.requires_grad or gain.requires_grad):
            y: Tensor = _Norm.apply(self._kernel, x, gain, self.eps)  # type: ignore[no-untyped-call]
        else:
            y = self._kernel(x, gain, self.eps)
        return y.view(input.shape)

    def extra_repr(self) -> str:
        return f"{self.features}, eps={self.eps}"


def _is_plain(norm: torch.nn.Module, features: int, eps: float) -> bool:
    """Tries the module, since its name does not tell: Gemma's multiplies by 1 + weight."""
    weight = torch.linspace(0.5, 2, features, dtype=torch.float32, device="cpu")
    x = (weight.flip(0) ** 2).view(1, 1, features)
    try:
        y = torch.func.functional_call(norm, {"weight": weight}, (x,))
    except (TypeError, RuntimeError):
        return False
    expected = torch.nn.functional.rms_norm(x, [features], weight, eps)
    return isinstance(y, Tensor) and y.shape == x.shape and torch.allclose(y.float(), expected, rtol=1e-4)


class _Norm(torch.autograd.Function):
    """The gradients are PyTorch's own operations, so that a swapped model can be trained."""

    @staticmethod
    def forward(context: Any, kernel: Kernel, x: Tensor, gain: Tensor, eps: float) -> Any:
        context.eps = eps
        context.save_for_backward(x, gain)
        return kernel(x, gain, eps)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (x, gain), dy = context.saved_tensors, gradients[0].float()
        factor = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + context.eps)
        normed, pull = x * factor, dy * gain
        dx = factor * (pull - normed * (pull * normed).mean(-1, keepdim=True))
        return None, dx.to(x.dtype), (dy * normed).sum(0).to(gain.dtype), None
