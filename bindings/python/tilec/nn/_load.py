"""Layers and whole models from checkpoints as they are published."""

from __future__ import annotations

import os
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from .. import Error
from ._checkpoint import Checkpoint, Layer
from ._experts import Experts, parameters_of
from ._linear import Linear
from ._looped_experts import LoopedExperts
from ._quantized import QuantizedLinear
from ._swap import swap

_PLAIN = (torch.float16, torch.bfloat16, torch.float32)
_EXPERTS_ARGUMENTS = {
    "w1": "gate_up_proj",
    "scale1": "gate_up_scale",
    "zero1": "gate_up_zero",
    "w2": "down_proj",
    "scale2": "down_scale",
    "zero2": "down_zero",
}


def load_linear(
    folder: str | os.PathLike[str],
    *names: str,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Linear | QuantizedLinear:
    """Reads a layer such as "model.layers.0.mlp.up_proj".

    Several that share an input become one, with their outputs end to end.
    dtype is the type of the inputs that it will get, by default that of config.json.
    """
    with closing(Checkpoint(folder, dtype, device)) as checkpoint:
        return _linear(checkpoint.layer(*names))


def load_model(
    folder: str | os.PathLike[str],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Any:
    """Reads a causal language model of `transformers`, with tilec's layers as `swap` would place them.

    Quantised weights stay quantised, and need no package of their format. dtype is by default that of config.json.
    """
    with closing(Checkpoint(folder, dtype, device)) as checkpoint:
        model = _empty_model(checkpoint)
        loader = _Loader(checkpoint, model)
        loader.load_layers()
        loader.load_tensors()
        loader.warn_of_unused()
    swap(model)
    return model.to(checkpoint.device).eval()


def _linear(layer: Layer) -> Linear | QuantizedLinear:
    others = dict(layer.tensors)
    weight = others.pop("w")
    if weight.dtype not in _PLAIN:
        return QuantizedLinear(
            weight, **others, set=layer.settings, quantize_input=layer.kernel == "linear_w8a8"
        )
    linear = Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    linear.weight = Parameter(weight)
    if "bias" in others:
        linear.bias = Parameter(others["bias"])
    return linear


def _empty_model(checkpoint: Checkpoint) -> Any:
    """Returns the model with parameters that take no memory. Its buffers, which it may compute for itself, are real."""
    import transformers

    options = {
        key: value
        for key, value in checkpoint.config.items()
        if key not in ("quantization_config", "compression_config")
    }
    kind = options.pop("model_type", None)
    config = (
        transformers.AutoConfig.for_model(kind, **options) if kind in transformers.CONFIG_MAPPING else None
    )
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise Error(
            f"{checkpoint.folder} has the model_type {kind!r}, for which transformers has no causal language model"
        )

    def to_meta(module: Module, name: str, parameter: Parameter) -> Any:
        return parameter if parameter.is_meta else Parameter(parameter.to("meta"), parameter.requires_grad)

    with torch.nn.modules.module.register_module_parameter_registration_hook(to_meta), torch.device("cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=checkpoint.dtype)  # type: ignore[no-untyped-call]
    if Path(checkpoint.folder, "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(checkpoint.folder)
    return model


class _Loader:
    def __init__(self, checkpoint: Checkpoint, model: Module) -> None:
        self._checkpoint, self._model = checkpoint, model
        self._owners = {name.rpartition(".")[0] for name in checkpoint.names}
        self._used: set[str] = set()  # the names of tensors and of modules

    def load_layers(self) -> None:
        for name, module in list(self._model.named_modules()):
            layer: Module
            if (
                type(module) is torch.nn.Linear and name in self._owners
            ):  # An output layer may be tied instead.
                layer = self._linear(name, module)
            elif f"{name}.gate_up_proj_blocks" in self._checkpoint.names:
                layer = self._looped_experts(name, module)
            elif f"{name}.0.gate_proj" in self._owners and isinstance(
                getattr(module, "down_proj", None), Tensor
            ):
                layer = self._experts(name, module)
            else:
                continue
            self._model.set_submodule(name, layer)
            self._used.add(name)

    def _linear(self, name: str, empty: torch.nn.Linear) -> Module:
        layer = _linear(self._checkpoint.layer(name))
        self._check_shape(name, (layer.out_features, layer.in_features), empty.weight)
        if empty.bias is not None and layer.bias is None:
            raise Error(f"{self._checkpoint.folder} has no tensor {name}.bias")
        return layer

    def _experts(self, name: str, empty: Module) -> Module:
        _, down = parameters_of(empty)
        layer = self._checkpoint.experts(name, len(down))
        count, rows, _ = layer.tensors["w1"].shape
        self._check_shape(name, (count, layer.tensors["w2"].shape[1], rows // 2), down)
        return Experts(
            **{_EXPERTS_ARGUMENTS[key]: tensor for key, tensor in layer.tensors.items()}, set=layer.settings
        )

    def _looped_experts(self, name: str, empty: Any) -> Module:
        projections = []
        for projection in ("gate_up_proj", "down_proj"):
            whole, (count, depth, rows) = f"{name}.{projection}", getattr(empty, projection).shape
            layer = self._checkpoint.layer(whole)
            stored_rows, stored_bytes = layer.tensors["w"].shape
            self._check_shape(
                whole, (stored_rows, 2 * stored_bytes), torch.empty(count * rows, depth, device="meta")
            )
            if "bias" not in layer.tensors:
                raise Error(f"{self._checkpoint.folder} has no tensor {whole}_bias")
            parts = [
                {key: t[e * rows : (e + 1) * rows].clone() for key, t in layer.tensors.items()}
                for e in range(count)
            ]
            projections.append([_linear(layer._replace(tensors=part)) for part in parts])
        return LoopedExperts(projections[0], projections[1], empty.alpha, empty.limit)

    def load_tensors(self) -> None:
        """Reads what the layers left. Of several names for a tied parameter, the checkpoint needs only one."""
        names_of: dict[Tensor, list[str]] = {}
        for name, tensor in self._model.state_dict(keep_vars=True).items():
            if not self._is_used(name):
                names_of.setdefault(tensor, []).append(name)
        for empty, names in names_of.items():
            source = next((name for name in names if name in self._checkpoint.names), names[0])
            stored = self._checkpoint.tensor(source)
            self._check_shape(source, tuple(stored.shape), empty)
            if empty.is_floating_point() and stored.dtype not in _PLAIN:
                raise Error(
                    f"{source} in {self._checkpoint.folder} is {stored.dtype}; "
                    "only linear layers and experts may be quantised"
                )
            stored = stored.to(empty.dtype)
            loaded = Parameter(stored, empty.requires_grad) if isinstance(empty, Parameter) else stored
            for name in names:
                owner, _, attribute = name.rpartition(".")
                setattr(self._model.get_submodule(owner), attribute, loaded)
            self._used.update(names)

    def warn_of_unused(self) -> None:
        unused = sorted(name for name in self._checkpoint.names if not self._is_used(name))
        if unused:
            message = (
                f"the model has no place for {len(unused)} of the tensors "
                f"in {self._checkpoint.folder}, such as {unused[0]}"
            )
            warnings.warn(message, stacklevel=3)

    def _is_used(self, name: str) -> bool:
        while name and name not in self._used:
            name = name.rpartition(".")[0]
        return bool(name)

    def _check_shape(self, name: str, shape: tuple[int, ...], empty: Tensor) -> None:
        if shape != empty.shape:
            raise Error(
                f"{name} in {self._checkpoint.folder} has the shape {list(shape)}, "
                f"and config.json asks for {list(empty.shape)}"
            )
