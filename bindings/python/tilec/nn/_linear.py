"""The linear layer with 16-bit weights, which can be trained."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import Kernel
from ._kernels import rows_of, stdlib


class Linear(torch.nn.Linear):
    """torch.nn.Linear on the stdlib's `linear`, forwards and backwards. It computes in its input's type."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self._kernel = stdlib("linear")

    @classmethod
    def from_torch(cls, linear: torch.nn.Linear) -> Linear:
        """Shares the parameters, so tied weights stay tied and an optimiser keeps working."""
        layer = cls(linear.in_features, linear.out_features, bias=False, device="meta")
        layer.weight, layer.bias = linear.weight, linear.bias
        return layer.train(linear.training)

    def forward(self, input: Tensor) -> Tensor:
        x = rows_of(input, self.in_features, "Linear")
        bias = None if self.bias is None else self.bias.to(x.dtype)
        y = _linear(self._kernel, x, self.weight.to(x.dtype), bias)
        return y.view(*input.shape[:-1], self.out_features)


def _linear(kernel: Kernel, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_trained = x.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
    run: Any = _Product.apply if is_trained and torch.is_grad_enabled() else _launch
    y: Tensor = run(kernel, x, weight, bias)
    return y


def _launch(kernel: Kernel, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    return kernel(x, weight) if bias is None else kernel(x, weight, bias)


class _Product(torch.autograd.Function):
    """Both gradients are the same kernel on transposed views. A frozen weight saves one launch, and x."""

    @staticmethod
    def forward(context: Any, kernel: Kernel, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        context.kernel = kernel
        context.save_for_backward(x if weight.requires_grad else None, weight)
        return _launch(kernel, x, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (x, weight), dy = context.saved_tensors, gradients[0].contiguous()
        _, for_x, for_weight, for_bias = context.needs_input_grad
        return (
            None,
            _linear(context.kernel, dy, weight.T, None) if for_x else None,
            _linear(context.kernel, dy.T, x.T, None) if for_weight else None,
            dy.sum(0) if for_bias else None,
        )
