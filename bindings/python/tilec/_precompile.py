"""Compiling for many values of a size, ahead of their calls."""

from __future__ import annotations

from typing import Any

from ._library import Error, LoadedKernel, number
from ._placement import example_of


def run(kernel: LoadedKernel, args: dict[str, Any]) -> None:
    varying = [name for name, given in args.items() if isinstance(given, (range, list, tuple))]
    if len(varying) != 1:
        raise Error(
            f"precompile takes a range or a list for one size, as in M=range(1, 513), not for {len(varying)}"
        )
    size = varying[0]
    values = [_integer(size, value) for value in args.pop(size)]
    device, example = example_of(kernel, args)
    kernel.precompile(device, example, size, values)


def _integer(size: str, given: object) -> int:
    value = number(size, given)
    if not isinstance(value, int):
        raise Error(f"the size {size} takes integers, not {value}")
    return value
