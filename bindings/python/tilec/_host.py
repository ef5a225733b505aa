"""Calls on tensors in host memory, which are copied to the device and back."""

from __future__ import annotations

from typing import Any, Protocol

from ._library import Error, Form, LoadedKernel, Value, missing_outputs, number
from ._types import element_type, output_form, storage


class Arrays(Protocol):
    """A library of tensors."""

    def value(self, name: str, given: Any, written: bool) -> Value: ...

    def zeros(self, dtype: str, shape: list[int]) -> tuple[Any, int]:
        """Returns a tensor and its address."""


class NumPy:
    def __init__(self) -> None:
        import numpy

        self._numpy = numpy

    def value(self, name: str, given: Any, written: bool) -> Value:
        if isinstance(given, (self._numpy.ndarray, self._numpy.generic)) and given.ndim == 0:
            given = given.item()
        if not isinstance(given, self._numpy.ndarray):
            return number(name, given)
        element = element_type(name, str(given.dtype))
        if written and not given.flags.writeable:
            raise Error(f"argument {name} is written, and the array is read-only")
        if any(stride < 0 or stride % given.itemsize for stride in given.strides):
            raise Error(f"argument {name} has the strides {given.strides}, in bytes; pass a copy of it")
        strides = tuple(stride // given.itemsize for stride in given.strides)
        return Form(element, given.shape, strides, given.ctypes.data)

    def zeros(self, dtype: str, shape: list[int]) -> tuple[Any, int]:
        if not hasattr(self._numpy, dtype):
            import ml_dtypes  # noqa: F401  It teaches NumPy the narrow floats' names.
        array = self._numpy.zeros(shape, dtype)
        return array, array.ctypes.data


def complete(kernel: LoadedKernel, device: int, args: dict[str, Any], arrays: Arrays) -> dict[str, Value]:
    """Adds zeros for the outputs that args lacks, and returns all as the library sees them."""
    values = {name: arrays.value(name, given, name in kernel.written) for name, given in args.items()}
    for output in missing_outputs(kernel.describe(device, values), args):
        args[output["name"]], address = arrays.zeros(*storage(output, output["shape"]))
        values[output["name"]] = output_form(output, address)
    return values


def run(kernel: LoadedKernel, args: dict[str, Any], arrays: Arrays) -> Any:
    device = kernel.open_host_device()
    kernel.run(device, complete(kernel, device, args, arrays))
    return kernel.result(args)
