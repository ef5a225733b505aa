"""Launches on PyTorch's GPU tensors. What a launch runs, even at a new size, is counted in microseconds."""

from __future__ import annotations

import struct
from ctypes import c_int64
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from ._extents import evaluator
from ._library import (
    Form,
    LoadedKernel,
    Value,
    check_only_unready,
    library,
    missing_outputs,
    number,
    one_or_many,
)
from ._tensors import form, holds_pairs, open_gpu
from ._types import output_form, storage

_Size = c_int64 * 1  # The library can write to it.


def _values(args: dict[str, Any]) -> dict[str, Value]:
    return {
        name: form(name, given) if isinstance(given, Tensor) else number(name, given)
        for name, given in args.items()
    }


class Family:
    """What launches share whose tensors differ only in their sizes and strides."""

    def __init__(self, kernel: LoadedKernel, args: dict[str, Any], gpu: torch.device) -> None:
        self._kernel, self._device = kernel, open_gpu(gpu)
        values = _values(args)
        description = kernel.describe(self._device, values)
        self._outputs = missing_outputs(description, args)
        self._extents = [[evaluator(e, args) for e in output["extents"]] for output in self._outputs]
        self._fixed = [(name, dim, args[name].shape[dim]) for name, dim in description.get("fixed", ())]
        self._integers = {name: value for name, value in values.items() if isinstance(value, int)}
        # The library gives an extent as a number if it has no formula for it, and an integer may have gone into that.
        self._fixes_integers = any(isinstance(e, int) for output in self._outputs for e in output["extents"])
        self._tensors = [(name, holds_pairs(t)) for name, t in args.items() if isinstance(t, Tensor)]
        values.update({output["name"]: output_form(output) for output in self._outputs})

        self.handle = kernel.prepare(self._device, values, owner=self)
        # The workspace's address and size follow the arguments.
        codes = "".join("d" if isinstance(v, float) else "q" for v in values.values())
        self.pack = struct.Struct(codes + "qq").pack
        forms = [value for value in values.values() if isinstance(value, Form)]
        self._pack_shapes = struct.Struct(f"{sum(len(f.shape) + len(f.strides or ()) for f in forms)}q").pack
        self.overwritten = [i for i, name in enumerate(args) if name in kernel.written]
        self.results = [list(values).index(name) for name in kernel.outputs]
        self.gpu, self.index = gpu, gpu.index
        self.try_launch = library().tilec_try_launch_shapes
        # The public way to the same number builds a Stream, which takes microseconds.
        self.current_stream = torch._C._cuda_getCurrentRawStream
        self._names = list(args)

    def first_launch(self, args: dict[str, Any]) -> Launch:
        """Returns the launch for the arguments that the family was made for."""
        return self._launch(args, [output["shape"] for output in self._outputs])

    def launch_for(self, args: dict[str, Any]) -> Launch | None:
        """Returns None for arguments that need a family of their own, or that the library would refuse."""
        for name, dim, extent in self._fixed:
            if args[name].shape[dim] != extent:
                return None
        for name, value in self._integers.items():
            if number(name, args[name]) != value and self._fixes_integers:
                return None
        shapes = [[extent(args) for extent in extents] for extents in self._extents]
        for shape in shapes:
            if min(shape) < 0 or max(shape) >= 2**31:
                return None
        return self._launch(args, shapes)

    def _launch(self, args: dict[str, Any], output_shapes: list[list[int]]) -> Launch:
        numbers: list[int] = []
        for name, is_pairs in self._tensors:
            if is_pairs:
                pairs = form(name, args[name])
                numbers += (*pairs.shape, *(pairs.strides or ()))
            else:
                numbers += args[name].shape
                numbers += args[name].stride()
        allocations = []
        for output, shape in zip(self._outputs, output_shapes, strict=True):
            numbers += shape
            dtype, stored = storage(output, shape)
            allocate = torch.zeros if output.get("atomic") else torch.empty
            allocations.append((allocate, tuple(stored), getattr(torch, dtype)))
        return Launch(self, allocations, output_shapes, self._pack_shapes(*numbers))

    def compile(self, arguments: tuple[Any, ...], output_shapes: list[list[int]], packed: bytes) -> int:
        """Loads the code for one launch, and returns its workspace's size."""
        values = _values(dict(zip(self._names, arguments, strict=False)))
        for output, shape in zip(self._outputs, output_shapes, strict=True):
            values[output["name"]] = Form(output["type"], tuple(shape))
        return self._kernel.compile(self._device, values, packed)


class Launch:
    """A launch for arguments of some types, shapes and strides, wherever they lie."""

    __slots__ = ("_allocations", "_family", "_output_shapes", "_shapes", "_workspace_bytes")

    def __init__(
        self, family: Family, allocations: list[Any], output_shapes: list[list[int]], shapes: bytes
    ) -> None:
        self._family, self._allocations = family, allocations
        self._output_shapes, self._shapes = output_shapes, shapes
        self._workspace_bytes = _Size()

    def enqueue(self, values: tuple[Any, ...], words: list[Any]) -> Any:
        family, needed = self._family, self._workspace_bytes
        for allocate, shape, dtype in self._allocations:
            output = allocate(shape, dtype=dtype, device=family.gpu)
            values += (output,)
            words.append(output.data_ptr())
        for i in family.overwritten:
            increment_version(values[i])
        while True:
            size, address = needed[0], 0
            if size:
                # Once this is freed, PyTorch gives it only to later work on the same stream.
                workspace = torch.empty(size, dtype=torch.uint8, device=family.gpu)
                address = workspace.data_ptr()
            packed = family.pack(*words, address, size) + self._shapes
            failure = family.try_launch(family.handle, family.current_stream(family.index), packed, needed)
            if not failure:
                break
            check_only_unready(failure)
            if needed[0] == size:
                needed[0] = max(size, family.compile(values, self._output_shapes, packed))
        if len(family.results) == 1:
            return values[family.results[0]]
        return one_or_many([values[i] for i in family.results])
