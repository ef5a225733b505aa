"""Calls in a program that uses PyTorch. What a warm launch on a GPU runs is counted in microseconds."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _dlpack, _gradients, _host, _operator
from ._gpu import Family, Launch
from ._library import LoadedKernel, number
from ._tensors import Tensors, place

MOST_LAUNCHES, MOST_KINDS, MOST_FAMILIES = 4096, 256, 16


def is_recording() -> bool:
    """Reports whether make_fx, jit.trace or the like is watching. They see operators and nothing else."""
    if _len_torch_dispatch_stack() or _is_tracing():
        return True
    return _is_torch_function_mode_enabled() and torch._C._dispatch_tls_is_dispatch_key_included(
        torch._C.DispatchKey.PreDispatch
    )


def _may_differentiate(values: tuple[Any, ...]) -> bool:
    if is_grad_enabled():
        for value in values:
            if isinstance(value, Tensor) and value.requires_grad:
                return True
    return forward_ad._current_level >= 0 or _are_functorch_transforms_active()


class Caller:
    """Routes a kernel's calls: to its operator while PyTorch traces, else to where the tensors are."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self._kernel = kernel
        self._launches: OrderedDict[tuple[Any, ...], Launch] = OrderedDict()
        # A kind has several families only where an extent fixes a parameter.
        self._families: OrderedDict[tuple[Any, ...], list[Family]] = OrderedDict()
        self._key = _operator.enrol(kernel, self._eager)

    def serve_traces(self) -> None:
        """Takes the calls of compiled code from any kernel that was loaded earlier with the same options."""
        _operator.replace(self._kernel, self._eager)

    def call(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if is_compiling():
            return _operator.call(self._key, self._kernel, self._kernel.by_name(inputs, named))
        values = (*inputs, *named.values()) if named else inputs
        if is_recording() and any(isinstance(value, Tensor) for value in values):
            return _operator.call(self._key, self._kernel, self._kernel.by_name(inputs, named))
        if _may_differentiate(values):
            launch = partial(self._eager, inputs, named)
            return _gradients.guarded(self._kernel, self._kernel.by_name(inputs, named), launch)
        return self._eager(inputs, named)

    def _eager(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        values = (*inputs, *named.values()) if named else inputs
        key: list[Any] = [*named]
        words = []
        for value in values:
            if isinstance(value, Tensor) and value.is_cuda:
                key.append((value.dtype, value.shape, value.stride(), value.get_device(), value.is_neg()))
                words.append(value.data_ptr())
            else:
                # An integer can decide a shape.
                key.append(value if type(value) is int else type(value))
                words.append(value)
        launch = self._launches.get(tuple(key))
        if launch is None:
            return self._first(tuple(key), self._kernel.by_name(inputs, named), words)
        return launch.enqueue(values, words)

    def _first(self, key: tuple[Any, ...], args: dict[str, Any], words: list[Any]) -> Any:
        if len(args) < len(words):  # None stood for an optional input.
            return self._eager((), args)
        kind = _kind(key)
        for family in self._families.get(kind, ()):
            launch = family.launch_for(args)
            if launch is not None:
                _keep(self._launches, key, launch, MOST_LAUNCHES)
                return launch.enqueue(tuple(args.values()), words)
        if _dlpack.any_foreign(args):
            return self.call((), _dlpack.adopt(args))
        device = place(args.values())
        if device is None:
            return _host.run(self._kernel, args, _host.NumPy())
        if device.type == "cpu":
            return _host.run(self._kernel, args, Tensors(device))
        plain = {name: v if isinstance(v, Tensor) else number(name, v) for name, v in args.items()}
        if any(type(plain[name]) is not type(given) for name, given in args.items()):
            return self._eager((), plain)
        family = Family(self._kernel, args, device)
        _keep(self._families, kind, [family, *self._families.get(kind, ())][:MOST_FAMILIES], MOST_KINDS)
        launch = family.first_launch(args)
        _keep(self._launches, key, launch, MOST_LAUNCHES)
        return launch.enqueue(tuple(args.values()), words)


def _kind(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """Leaves the extents, strides and integers out of a launch's key."""
    return tuple(
        [
            (part[0], len(part[1]), *part[3:]) if type(part) is tuple else int if type(part) is int else part
            for part in key
        ]
    )


def _keep(cache: OrderedDict[Any, Any], key: object, value: object, most: int) -> None:
    cache[key] = value
    if len(cache) > most:
        cache.popitem(last=False)
