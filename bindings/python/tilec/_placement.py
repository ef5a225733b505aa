"""Where a call's arguments would run, for the methods that are not on a launch's fast path."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ._host import Arrays, NumPy
from ._library import Form, LoadedKernel, Value

if TYPE_CHECKING:
    import torch


class Placement(NamedTuple):
    device: int
    arrays: Arrays
    gpu: torch.device | None  # None for tensors in host memory


def placement_of(kernel: LoadedKernel, arguments: Iterable[Any]) -> Placement:
    if "torch" in sys.modules:
        from ._tensors import Tensors, open_gpu, place

        where = place(arguments)
        if where is not None and where.type == "cuda":
            return Placement(open_gpu(where), Tensors(where), where)
        if where is not None:
            return Placement(kernel.open_host_device(), Tensors(where), None)
    return Placement(kernel.open_host_device(), NumPy(), None)


def example_of(kernel: LoadedKernel, args: dict[str, Any]) -> tuple[int, dict[str, Value]]:
    """Returns the device that a call would take, and the arguments as it would see them."""
    device, arrays, gpu = placement_of(kernel, args.values())
    values = {name: arrays.value(name, given, False) for name, given in args.items()}
    if gpu is None:  # A tensor in host memory is copied to an aligned place.
        values = {name: v._replace(address=0) if isinstance(v, Form) else v for name, v in values.items()}
    return device, values
