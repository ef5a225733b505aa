"""The linear layer with 8-bit or 4-bit weights."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from .. import Error
from ._kernels import rows_of, stdlib
from ._quantize import Format, check_format, quantize
from ._storage import FixedBuffers, for_single_rows

_SCALES = ("scale", "zero", "row_scale", "x_scale")
_FOUR_BIT = ("u4", "i4", "f4e2m1")


class QuantizedLinear(FixedBuffers):
    """A linear layer for inference, on the stdlib's `linear` or `linear_w8a8`. It returns its input's type.

    `from_torch` quantises a layer. The constructor takes weights that are quantised already.

    Args:
        weight: [N, K], or for a 4-bit type uint8 [N, K / 2], with the type as TW in set.
        bias, scale, zero, row_scale, x_scale: the kernel's inputs of those names.
        set: the kernel's parameters, such as ``{"TW": "u4", "GK": 64}``.
        quantize_input: takes `linear_w8a8`, which rounds the input to the weights' type.
        order: the layer takes ``x[..., order]``, as for GPTQ's act-order.
    """

    weight: Tensor
    order: Tensor | None

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        scale: Tensor | None = None,
        zero: Tensor | None = None,
        row_scale: Tensor | None = None,
        x_scale: Tensor | None = None,
        set: Mapping[str, object] | None = None,
        quantize_input: bool = False,
        order: Tensor | None = None,
    ) -> None:
        super().__init__()
        settings = {key: str(value) for key, value in sorted((set or {}).items())}
        if weight.ndim != 2:
            raise Error(f"weight must have two dimensions, and has the shape {list(weight.shape)}")
        per_element = 2 * weight.element_size() if settings.get("TW") in _FOUR_BIT else 1
        self.in_features = weight.shape[1] * per_element
        self.out_features = weight.shape[0] // (2 if settings.get("GATED") == "1" else 1)
        if order is not None and order.shape != (self.in_features,):
            raise Error(f"order must have the shape [{self.in_features}], not {list(order.shape)}")
        if settings.get("GN", "128" if quantize_input else "1") == "1":
            scale, zero = (t if t is None or t.ndim != 2 else for_single_rows(t) for t in (scale, zero))
        x_scale = None if x_scale is None else x_scale.reshape(-1)
        self._hold(weight=weight, scale=scale, zero=zero, row_scale=row_scale, x_scale=x_scale, order=order)
        self.bias = None if bias is None else torch.nn.Parameter(bias.detach(), requires_grad=False)
        self.quantize_input, self._settings = quantize_input, settings
        self._scales = [name for name in _SCALES if getattr(self, name) is not None]
        self._kernel = stdlib("linear_w8a8" if quantize_input else "linear", None, **settings)

    @classmethod
    def from_torch(
        cls, linear: torch.nn.Linear, weights: Format, *, group_size: int = 128, quantize_input: bool = False
    ) -> QuantizedLinear:
        """Rounds a layer's weights to the nearest values of a format.

        Args:
            weights: "fp8" and "int8" have a scale for each output. "int4" has a scale and a zero point
                for each group_size of an output's weights.
            quantize_input: also rounds each row of the input to fp8 or int8, and multiplies in that type.
        """
        check_options(weights, group_size, quantize_input)
        if weights == "int4":
            weight, scale, zero = quantize(linear.weight, weights, 1, group_size)
            layer = cls(weight, linear.bias, scale=scale, zero=zero, set={"TW": "u4", "GK": group_size})
        else:
            weight, scale, _ = quantize(linear.weight, weights, 1, linear.in_features)
            layer = cls(weight, linear.bias, row_scale=scale.flatten(), quantize_input=quantize_input)
        return layer.train(linear.training)

    def forward(self, input: Tensor) -> Tensor:
        x = rows_of(input, self.in_features, "QuantizedLinear")
        if self.order is not None:
            x = x.index_select(1, self.order)
        named = {name: getattr(self, name) for name in self._scales}
        if self.bias is not None:
            named["bias"] = self.bias.to(x.dtype)
        y: Tensor = self._kernel(x, self.weight, **named)
        return y.view(*input.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        kind = self._settings.get("TW", str(self.weight.dtype).removeprefix("torch."))
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}, "
            f"weights={kind}, quantize_input={self.quantize_input}"
        )


def check_options(weights: Format, group_size: int, quantize_input: bool) -> None:
    check_format(weights, group_size)
    if quantize_input and weights == "int4":
        raise Error('quantize_input needs "fp8" or "int8" weights')
