"""Compiling for many values of a size, ahead of their calls."""

from __future__ import annotations

import sys
from typing import Any

from ._host import NumPy
from ._library import Error, Form, LoadedKernel, Value, number, open_device


def run(kernel: LoadedKernel, args: dict[str, Any]) -> None:
    varying = [name for name, given in args.items() if isinstance(given, (range, list, tuple))]
    if len(varying) != 1:
        raise Error(
            f"precompile takes a range or a list for one size, as in M=range(1, 513), not for {len(varying)}"
        )
    size = varying[0]
    values = [_integer(size, value) for value in args.pop(size)]
    device, example = _example(kernel, args)
    kernel.precompile(device, example, size, values)


def _integer(size: str, given: object) -> int:
    value = number(size, given)
    if not isinstance(value, int):
        raise Error(f"the size {size} takes integers, not {value}")
    return value


def _example(kernel: LoadedKernel, args: dict[str, Any]) -> tuple[int, dict[str, Value]]:
    """Returns the device that a call would take, and the arguments as it would see them."""
    if "torch" in sys.modules:
        from ._tensors import HostTensors, open_gpu, place

        where = place(args.values())
        if where is not None:
            values = {name: HostTensors().value(name, given, False) for name, given in args.items()}
            if where.type == "cuda":
                return open_gpu(where), values
            return open_device(kernel.host_device), _copied(values)
    values = {name: NumPy().value(name, given, False) for name, given in args.items()}
    return open_device(kernel.host_device), _copied(values)


def _copied(values: dict[str, Value]) -> dict[str, Value]:
    """A tensor in host memory is copied to an aligned place."""
    return {name: v._replace(address=0) if isinstance(v, Form) else v for name, v in values.items()}
