"""Putting tilec's layers in place of a model's own."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

import torch
from torch.nn import Module

from .. import Error
from ._experts import Experts
from ._linear import Linear
from ._norm import RMSNorm
from ._quantize import Format
from ._quantized import QuantizedLinear, check_options

_FLOATS = (torch.float16, torch.bfloat16, torch.float32)


@dataclasses.dataclass
class Report:
    """What `swap` did, by the modules' names. The attention of a `transformers` model is under "attention"."""

    swapped: dict[str, str] = dataclasses.field(default_factory=dict)  # to the name of the tilec.nn layer
    left_alone: dict[str, str] = dataclasses.field(default_factory=dict)  # to the reason

    def __str__(self) -> str:
        lines = [
            f"Swapped: {', '.join(f'{n} {kind}' for kind, n in Counter(self.swapped.values()).items()) or 'nothing'}"
        ]
        alike = Counter(
            (re.sub(r"(?<![^.])\d+(?![^.])", "*", name), why) for name, why in self.left_alone.items()
        )
        lines += [
            f"Left alone: {name}{f' ({n})' if n > 1 else ''}: {why}" for (name, why), n in alike.items()
        ]
        return "\n".join(lines)


def swap(
    model: Module,
    weights: Format | None = None,
    *,
    group_size: int = 128,
    quantize_input: bool = False,
    skip: str | Iterable[str] = (),
) -> Report:
    """Replaces a model's linear layers, RMSNorms and experts in place, and in a `transformers` model its attention.

    Args:
        weights, group_size, quantize_input: as for `QuantizedLinear.from_torch`. The output layer and the routers
            are never quantised. Without weights, the layers share the model's parameters.
        skip: patterns such as "*.down_proj" for the modules to leave alone with all that they hold, or "attention".
    """
    if weights is not None:
        check_options(weights, group_size, quantize_input)
    elif quantize_input:
        raise Error('quantize_input needs "fp8" or "int8" weights')
    patterns = [skip] if isinstance(skip, str) else list(skip)
    names = [name for name, _ in model.named_modules(remove_duplicate=False)]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in [*names, "attention"]):
            raise Error(f"skip has {pattern!r}, which matches no module's name")
    if _kind_of(model):
        raise Error(
            f"swap replaces the modules inside a model; for one {type(model).__name__}, use from_torch"
        )
    output = model.get_output_embeddings() if _is_transformers(model) else None  # type: ignore[operator]
    swapper = _Swapper(weights, group_size, quantize_input, patterns, output)
    swapper.swap_children(model, "")
    swapper.swap_attention(model)
    return swapper.report


@dataclasses.dataclass
class _Swapper:
    weights: Format | None
    group_size: int
    quantize_input: bool
    skip: list[str]
    output_layer: Module | None
    report: Report = dataclasses.field(default_factory=Report)
    # A module that is used in several places stays one. Weak keys let each old layer's memory go at once.
    made: WeakKeyDictionary[Module, Module] = dataclasses.field(default_factory=WeakKeyDictionary)

    def swap_children(self, parent: Module, prefix: str) -> None:
        for attribute in list(parent._modules):
            name, module = prefix + attribute, parent._modules[attribute]
            if module is None:
                continue
            if any(fnmatchcase(name, pattern) for pattern in self.skip):
                self.report.left_alone[name] = "it matches skip"
            elif isinstance(module, (Linear, QuantizedLinear, RMSNorm, Experts)) and not self._requantizes(
                attribute, module
            ):
                self.report.swapped[name] = type(module).__name__
            elif _kind_of(module):
                self._swap(parent, attribute, name, module)
            else:
                if [*module.parameters(recurse=False), *module.buffers(recurse=False)]:
                    self.report.left_alone[name] = f"tilec.nn has no {type(module).__name__}"
                self.swap_children(module, name + ".")

    def _requantizes(self, attribute: str, module: Module) -> bool:
        is_wide = isinstance(module, Linear) or isinstance(
            getattr(module, "down_proj", None), torch.nn.Parameter
        )
        return is_wide and self.weights is not None and not self._stays_wide(attribute, module)

    def _stays_wide(self, attribute: str, module: Module) -> bool:
        """Rounding these would change which token or which expert is picked."""
        return module is self.output_layer or attribute in ("lm_head", "gate", "router", "shared_expert_gate")

    def _swap(self, parent: Module, attribute: str, name: str, module: Module) -> None:
        try:
            if module not in self.made:
                self.made[module] = self._replacement(attribute, module)
        except Error as error:
            self.report.left_alone[name] = str(error)
        else:
            setattr(parent, attribute, self.made[module])
            self.report.swapped[name] = type(self.made[module]).__name__

    def _replacement(self, attribute: str, module: Module) -> Module:
        if (
            module._forward_hooks
            or module._forward_pre_hooks
            or module._backward_hooks
            or "forward" in vars(module)
        ):
            raise Error("it has hooks, which a new module would lose")
        for parameter in module.parameters():
            if type(parameter) is not torch.nn.Parameter or parameter.dtype not in _FLOATS:
                raise Error(f"it has a {type(parameter).__name__} of {parameter.dtype}")
        if _kind_of(module) is RMSNorm:
            return RMSNorm.from_torch(module)
        if not isinstance(module, torch.nn.Linear):
            return Experts.from_torch(module, self.weights, group_size=self.group_size)
        if type(module) not in (torch.nn.Linear, Linear):
            raise Error(f"{type(module).__name__} is a subclass of Linear, and may compute something else")
        if self.weights is None or self._stays_wide(attribute, module):
            return Linear.from_torch(module)
        return QuantizedLinear.from_torch(
            module, self.weights, group_size=self.group_size, quantize_input=self.quantize_input
        )

    def swap_attention(self, model: Module) -> None:
        if not _is_transformers(model):
            return
        if "attention" in self.skip:
            self.report.left_alone["attention"] = "it matches skip"
            return
        try:
            from ._transformers import adopt

            adopt(model)
        except ImportError as error:
            self.report.left_alone["attention"] = f"it needs transformers 5: {error}"
        except Error as error:
            self.report.left_alone["attention"] = str(error)
        else:
            self.report.swapped["attention"] = "Attention"


def _is_transformers(model: Module) -> bool:
    return "transformers" in sys.modules and isinstance(model, sys.modules["transformers"].PreTrainedModel)


def _kind_of(module: Module) -> type[Module] | None:
    if isinstance(module, torch.nn.Linear):
        return Linear
    if type(module).__name__.endswith("RMSNorm"):
        return RMSNorm
    return Experts if isinstance(getattr(module, "gate_up_proj", None), torch.Tensor) else None
