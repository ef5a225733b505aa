"""PyTorch's tensors as the library sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.autograd.graph import increment_version

from ._library import Error, Form, Value, number, open_device
from ._types import element_type

PAIRS = "float4_e2m1fn_x2"


def holds_pairs(tensor: torch.Tensor) -> bool:
    return str(tensor.dtype).endswith(PAIRS)


def form(name: str, tensor: torch.Tensor, concrete: Callable[[Any], int] = int) -> Form:
    if tensor.layout != torch.strided or tensor.is_neg():
        raise Error(f"argument {name} is sparse, or a lazily negated view; pass a plain copy of it")
    dtype = str(tensor.dtype).removeprefix("torch.")
    shape, strides = tuple(map(concrete, tensor.shape)), tuple(map(concrete, tensor.stride()))
    if dtype != PAIRS:
        return Form(element_type(name, dtype), shape, strides)
    if strides[-1:] != (1,):
        raise Error(f"argument {name} holds pairs of 4-bit floats, so its last dimension must be contiguous")
    return Form("f4e2m1", (*shape[:-1], 2 * shape[-1]), (*(2 * stride for stride in strides[:-1]), 1))


def place(values: Iterable[Any]) -> torch.device | None:
    """Returns the one device that holds the tensors, or None if there are none."""
    devices = {value.device for value in values if isinstance(value, torch.Tensor)}
    if len(devices) > 1 or any(device.type not in ("cpu", "cuda") for device in devices):
        names = " and ".join(sorted(map(str, devices)))
        raise Error(f"the tensors are on {names}; they must all be on one GPU, or on the CPU")
    return devices.pop() if devices else None


def open_gpu(device: torch.device) -> int:
    return open_device(f"{'hip' if torch.version.hip else 'cuda'}:{device.index}")


class Tensors:
    """PyTorch's tensors on one device."""

    def __init__(self, where: torch.device) -> None:
        self._where = where

    def value(self, name: str, given: Any, written: bool) -> Value:
        if not isinstance(given, torch.Tensor):
            return number(name, given)
        if given.ndim == 0 and not given.is_cuda:
            return number(name, given.item())
        if written:
            increment_version(given)
        return form(name, given)._replace(address=given.data_ptr())

    def zeros(self, dtype: str, shape: list[int]) -> tuple[Any, int]:
        tensor = torch.zeros(shape, dtype=getattr(torch, dtype), device=self._where)
        return tensor, tensor.data_ptr()
