"""Kernels in autograd. Without a backward kernel, what one writes gets a place in the graph that says so.

Without that, backward() on x + gemm(x, w) would take the product for a constant. The error waits
for the backward pass, so that a model whose weights require gradients can still run forwards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._library import Error, LoadedKernel


def guarded(kernel: LoadedKernel, args: dict[str, Any], launch: Callable[[], Any]) -> Any:
    """Returns what launch does. A backward pass through it runs the backward kernel, or else fails."""
    tensors = [value for value in args.values() if isinstance(value, Tensor)]
    if any(map(torch._C._functorch.is_functorch_wrapped_tensor, tensors)):
        raise Error(f"the kernel {kernel.name} cannot be transformed by torch.func, as by grad or vmap")
    if any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):  # type: ignore[no-untyped-call]
        _refuse(kernel.name)  # Forward mode wants the derivative at once.
    sources = [tensor for tensor in tensors if tensor.requires_grad]
    if not sources or not torch.is_grad_enabled():
        return launch()
    if kernel.backward is not None:
        if given := [name for name in kernel.outputs if name in args]:
            raise Error(
                f"the output {given[0]} was given, so {kernel.name} cannot record its gradient; leave it out"
            )
        return _BackwardKernel.apply(kernel, launch, tuple(args), *args.values())  # type: ignore[no-untyped-call]
    # These come first so that a write that autograd forbids, as to a leaf, is never made.
    for name, value in args.items():
        if name in kernel.written:
            _guard(kernel.name, value, sources)
    result = launch()
    for output in result if isinstance(result, tuple) else [result]:
        if not any(output is tensor for tensor in tensors):
            _guard(kernel.name, output, sources)
    return result


def _guard(kernel: str, written: object, sources: list[Tensor]) -> None:
    if isinstance(written, Tensor) and written.is_floating_point():
        others = [source for source in sources if source is not written]
        NoGradient.apply(written, *others, kernel)  # type: ignore[no-untyped-call]


class NoGradient(torch.autograd.Function):
    """An in-place operation on its first argument that changes nothing. The last is the kernel's name."""

    @staticmethod
    def forward(context: Any, *args: Any) -> Any:
        *tensors, context.kernel = args
        context.forms = [(tensor.shape, tensor.dtype) for tensor in tensors]
        context.mark_dirty(tensors[0])
        return tensors[0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return *(_no_gradient(context.kernel, gradients[0], *form) for form in context.forms), None


class _BackwardKernel(torch.autograd.Function):
    """A launch whose gradients another kernel computes."""

    @staticmethod
    def forward(context: Any, kernel: Any, launch: Any, names: tuple[str, ...], *values: Any) -> Any:
        result = launch()
        outputs = result if isinstance(result, tuple) else (result,)
        known = dict(zip((*names, *kernel.outputs), (*values, *outputs), strict=True))
        kept = {name: known[name] for name in kernel.backward.kernel.inputs if name in known}
        tensors = {name: value for name, value in kept.items() if isinstance(value, Tensor)}
        context.save_for_backward(*tensors.values())
        context.kernel, context.names, context.saved_names = kernel, names, list(tensors)
        context.numbers = {name: value for name, value in kept.items() if name not in tensors}
        context.forms = {name: (t.shape, t.dtype) for name, t in known.items() if isinstance(t, Tensor)}
        context.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        kernel = context.kernel
        arrived = {name: g for name, g in zip(kernel.outputs, gradients, strict=True) if g is not None}
        needed = [
            name
            for name, is_needed in zip(context.names, context.needs_input_grad[3:], strict=True)
            if is_needed
        ]
        if not arrived:
            return (None,) * len(context.needs_input_grad)
        any_gradient = next(iter(arrived.values()))
        takes = kernel.backward.gradient_inputs(kernel)
        ignored = [name for name in arrived if name not in takes]

        args = {**dict(zip(context.saved_names, context.saved_tensors, strict=True)), **context.numbers}
        for output, argument in takes.items():
            shape, dtype = context.forms[output]
            # A sum's gradient has strides of 0, which would take a slow variant.
            args[argument] = (
                arrived[output].contiguous()
                if output in arrived
                else any_gradient.new_zeros(shape, dtype=dtype)
            )
        found = kernel.backward.run(args)
        for name in needed:
            if ignored or name not in found:
                lacking = f"through {ignored[0]}" if ignored else f"for {name}"
                found[name] = _no_gradient(f"{kernel.name} {lacking}", any_gradient, *context.forms[name])
        return None, None, None, *(found[name] if name in needed else None for name in context.names)


@torch.library.custom_op("tilec::no_gradient", mutates_args=())
def _no_gradient(kernel: str, gradient: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    """torch.compile traces the backward pass with the forward one. An operator fails only if it is run."""
    _refuse(kernel)


_no_gradient.register_fake(lambda kernel, gradient, shape, dtype: gradient.new_empty(shape, dtype=dtype))


def _refuse(kernel: str) -> NoReturn:
    """After the kernel's name may come which gradient its backward kernel lacks."""
    name, _, which = kernel.partition(" ")
    if which:
        raise Error(
            f"the kernel {name} has no gradient {which}: its backward kernel has no argument for that"
        )
    raise Error(f"the kernel {name} has no gradient; detach its arguments, or load it with a backward kernel")
