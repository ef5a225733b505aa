"""A mixture of SwiGLU experts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .. import Error
from ._kernels import rows_of, stdlib
from ._quantize import Format, check_format, quantize
from ._storage import FixedBuffers, for_single_rows

FP8_BLOCK = 128


class Experts(FixedBuffers):
    """The sum of share · down(silu(gate) · up) over each token's experts, by the stdlib's `moe_routed`.

    Args:
        gate_up_proj: [E, 2 I, H], with the gate's rows first.
        down_proj: [E, H, I]. A 4-bit type lies two to a uint8 in both, and is named as TW in set.
        gate_up_scale, down_scale, gate_up_zero, down_zero: for quantised weights, one for each block.
        set: the kernel's parameters, such as a block's rows and columns in ``{"GN": 1, "GK": 128}``.
    """

    gate_up_proj: Tensor
    down_proj: Tensor

    def __init__(
        self,
        gate_up_proj: Tensor,
        down_proj: Tensor,
        *,
        gate_up_scale: Tensor | None = None,
        down_scale: Tensor | None = None,
        gate_up_zero: Tensor | None = None,
        down_zero: Tensor | None = None,
        set: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__()
        if gate_up_proj.ndim != 3 or down_proj.ndim != 3 or len(gate_up_proj) != len(down_proj):
            raise Error(
                f"Experts takes [E, 2 I, H] and [E, H, I], not {list(gate_up_proj.shape)} and {list(down_proj.shape)}"
            )
        settings = {key: str(value) for key, value in sorted((set or {}).items())}
        self.num_experts, self.features = down_proj.shape[:2]
        scales = {
            "gate_up_scale": gate_up_scale,
            "down_scale": down_scale,
            "gate_up_zero": gate_up_zero,
            "down_zero": down_zero,
        }
        if settings.get("GN") == "1":
            scales = {name: t if t is None else for_single_rows(t) for name, t in scales.items()}
        self._hold(**scales)
        for name, weight in (("gate_up_proj", gate_up_proj), ("down_proj", down_proj)):
            if weight.is_floating_point() and weight.element_size() > 1:
                is_shared = isinstance(weight, torch.nn.Parameter)
                setattr(self, name, weight if is_shared else torch.nn.Parameter(weight, requires_grad=False))
            else:
                self._hold(**{name: weight})
        arguments = ("scale1", "scale2", "zero1", "zero2")
        self._scales = {
            argument: name
            for argument, name in zip(arguments, scales, strict=True)
            if scales[name] is not None
        }
        self._kernel = stdlib("moe_routed", None, **settings)

    @classmethod
    def from_torch(
        cls, experts: torch.nn.Module, weights: Format | None = None, *, group_size: int = 128
    ) -> Experts:
        """Takes a module with gate_up_proj, down_proj and a SiLU, such as Qwen's experts in `transformers`.

        Without weights it shares the parameters. "fp8" has a scale for each 128 × 128 of them. "int8" has one, and
        "int4" one with a zero point, for each group_size of a row.
        """
        gate_up, down = parameters_of(experts)
        if weights is None:
            return cls(gate_up, down).train(experts.training)
        check_format(weights, group_size)
        rows, columns = (FP8_BLOCK, FP8_BLOCK) if weights == "fp8" else (1, group_size)
        parts: dict[str, Tensor] = {}
        for prefix, stack in (("gate_up", gate_up), ("down", down)):
            each = [
                quantize(matrix, weights, rows, columns) for matrix in stack.detach()
            ]  # to bound the f32 copies
            for suffix, tensors in zip(("proj", "scale", "zero"), zip(*each, strict=True), strict=True):
                if tensors[0] is not None:
                    parts[f"{prefix}_{suffix}"] = stacked(tensors)
        settings = {"GN": rows, "GK": columns, **({"TW": "u4"} if weights == "int4" else {})}
        return cls(**parts, set=settings).train(experts.training)

    def forward(self, input: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """Takes [..., H], and each token's experts and their shares as [..., TOP].

        An index outside 0 to E - 1 is skipped. There is no gradient.
        """
        x = rows_of(input, self.features, "Experts")
        if (
            top_k_index.shape != top_k_weights.shape
            or top_k_index.shape[:-1] != input.shape[:-1]
            or top_k_index.is_floating_point()
        ):
            raise Error(
                f"for an input of shape {list(input.shape)}, Experts takes integers and shares of shape "
                f"[..., TOP], not {top_k_index.dtype} {list(top_k_index.shape)} and {list(top_k_weights.shape)}"
            )
        top = top_k_index.shape[-1]
        matrices = [self.gate_up_proj, self.down_proj]
        if isinstance(self.down_proj, torch.nn.Parameter):
            matrices = [matrix.to(x.dtype) for matrix in matrices]
        scales = {argument: getattr(self, name) for argument, name in self._scales.items()}
        y: Tensor = self._kernel(
            x, top_k_weights.reshape(-1, top).float(), top_k_index.reshape(-1, top).int(), *matrices, **scales
        )
        return y.view(input.shape)

    def extra_repr(self) -> str:
        return f"num_experts={self.num_experts}, features={self.features}, dtype={self.down_proj.dtype}"


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """Stacks bytes, since PyTorch lacks that operation for some 8-bit floats."""
    if tensors[0].element_size() > 1:
        return torch.stack(list(tensors))
    return torch.stack([tensor.view(torch.uint8) for tensor in tensors]).view(tensors[0].dtype)


def parameters_of(experts: torch.nn.Module) -> tuple[Tensor, Tensor]:
    """Returns gate_up_proj and down_proj, unless the module computes something else with them than the kernel does."""
    name, parameters = type(experts).__name__, dict(experts.named_parameters())
    if sorted(parameters) != ["down_proj", "gate_up_proj"]:
        raise Error(
            f"{name} has {', '.join(parameters) or 'no parameters'}, "
            "and the kernel takes just gate_up_proj and down_proj"
        )
    if getattr(experts, "is_transposed", False) or not getattr(experts, "is_concatenated", True):
        raise Error(f"{name} has transposed or interleaved weights")
    # Large values show a clamp.
    gate, up = torch.linspace(-200, 200, 801, device="cpu"), torch.linspace(150, -150, 801, device="cpu")
    if apply_gate := getattr(experts, "_apply_gate", None):
        gated = apply_gate(torch.cat([gate, up])[None])[0]
    else:
        gated = getattr(experts, "act_fn", torch.nn.functional.silu)(gate) * up
    if not torch.allclose(gated, torch.nn.functional.silu(gate) * up):
        raise Error(f"{name} does not gate by silu(gate) · up")
    return parameters["gate_up_proj"], parameters["down_proj"]
