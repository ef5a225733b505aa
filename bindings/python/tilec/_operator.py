"""Kernels as custom operators, which is how torch.compile and PyTorch's other tracers see them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import torch

from . import _gradients
from ._extents import evaluator
from ._library import Error, LoadedKernel, Value, missing_outputs, one_or_many
from ._tensors import form, open_gpu, place
from ._types import storage

Eager = Callable[[tuple[Any, ...], dict[str, Any]], Any]

_kernels: dict[str, tuple[LoadedKernel, Eager]] = {}
_operators: dict[str, object] = {}
_library = torch.library.Library("tilec", "FRAGMENT")  # type: ignore[no-untyped-call]


def enrol(kernel: LoadedKernel, eager: Eager) -> str:
    """Returns a key that means this kernel in every process, since PyTorch's caches hold it."""
    _kernels.setdefault(kernel.digest, (kernel, eager))
    return kernel.digest


def replace(kernel: LoadedKernel, eager: Eager) -> None:
    _kernels[kernel.digest] = kernel, eager


def call(key: str, kernel: LoadedKernel, args: dict[str, Any]) -> Any:
    """Is traced in place of a launch."""
    names = " ".join(args)
    tensors = " ".join([name for name in args if isinstance(args[name], torch.Tensor)])
    made = getattr(torch.ops.tilec, _define(key, names, tensors))(*args.values())
    missing = [name for name in kernel.outputs if name not in args]
    return kernel.result(
        {**args, **dict(zip(missing, [made] if len(missing) == 1 else made or (), strict=True))}
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _define(key: str, spaced_names: str, spaced_tensors: str) -> str:
    """Registers the operator that takes these arguments and returns the other outputs, and names it."""
    kernel, _ = _kernels[key]
    suffix = hashlib.sha256(repr((key, spaced_names, spaced_tensors)).encode()).hexdigest()[:16]
    name = f"{kernel.name if kernel.name.isascii() else 'kernel'}_{suffix}"
    if name in _operators:
        return name
    names, tensors = spaced_names.split(), spaced_tensors.split()
    missing = [output for output in kernel.outputs if output not in names]

    def run(*values: Any) -> Any:
        _, eager = _kernels[key]
        result = eager((), dict(zip(names, values, strict=True)))
        outputs = [result] if len(kernel.outputs) == 1 else result or ()
        return one_or_many([t for n, t in zip(kernel.outputs, outputs, strict=True) if n in missing])

    def run_below_autograd(values: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return getattr(torch.ops.tilec, name).default(*values)

    def run_guarded(*values: Any) -> Any:
        args = dict(zip(names, values, strict=True))
        return _gradients.guarded(kernel, args, lambda: run_below_autograd(values))

    # A kernel's own names for its arguments need not be ones that a schema allows.
    mutated = [f"x{i}" for i, n in enumerate(names) if n in kernel.written]
    kinds = {n: "Tensor" for n in tensors} | {
        n: f"Tensor(a{i}!)" for i, n in enumerate(names) if n in kernel.written
    }
    parameters = ", ".join(f"{kinds.get(n, 'Scalar')} x{i}" for i, n in enumerate(names))
    results = "Tensor" if len(missing) == 1 else f"({', '.join(['Tensor'] * len(missing))})"
    op = torch.library.custom_op(
        f"tilec::{name}", run, mutates_args=mutated, schema=f"({parameters}) -> {results}"
    )
    op.register_fake(lambda *values: _fake_outputs(kernel, dict(zip(names, values, strict=True))))
    # custom_op's own handling of autograd overlooks the arguments that are written.
    for dispatch_key in ("AutogradCPU", "AutogradCUDA"):
        _library.impl(name, run_guarded, dispatch_key)  # type: ignore[no-untyped-call]
    _operators[name] = op
    return name


def _example(number: Any) -> Any:
    """Returns the value that a symbol had when it was traced, without tying the graph to it."""
    if not isinstance(number, (torch.SymInt, torch.SymFloat)):
        return number
    if number.node.hint is None:
        raise Error("a size that depends on a tensor's contents cannot be traced")
    return number.node.hint


def _fake_outputs(kernel: LoadedKernel, args: dict[str, Any]) -> Any:
    where = place(args.values()) or torch.device("cpu")
    device = open_gpu(where) if where.type == "cuda" else kernel.open_host_device()
    values: dict[str, Value] = {
        name: form(name, given, _example) if isinstance(given, torch.Tensor) else _example(given)
        for name, given in args.items()
    }
    description = kernel.describe(device, values)
    for name, dim in description.get("fixed", ()):
        int(args[name].shape[dim])  # This ties the graph to the extent.
    outputs = []
    for output in missing_outputs(description, args):
        dtype, shape = storage(output, [evaluator(extent, args)(args) for extent in output["extents"]])
        outputs.append(torch.empty(shape, dtype=getattr(torch, dtype), device=where))
    return one_or_many(outputs)
