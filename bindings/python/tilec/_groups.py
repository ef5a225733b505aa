"""Several calls of one kernel as one launch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _dlpack, _host
from ._library import Error, LoadedKernel, Plan, check, library, missing_outputs
from ._placement import placement_of


class GroupedCall:
    """One launch on fixed tensors, which can be repeated as their contents change. `Kernel.group` makes one.

    Making it compiles, allocates the outputs that were not given, and waits for the current stream.
    """

    def __init__(self, kernel: LoadedKernel, groups: Iterable[Sequence[Any] | Mapping[str, Any]]) -> None:
        self._kernel = kernel
        self._groups = [_dlpack.adopt(_by_name(kernel, group)) for group in groups]
        if not self._groups:
            raise Error("a grouped call needs at least one group")
        given = [value for args in self._groups for value in args.values()]
        self._device, arrays, self._gpu = placement_of(kernel, given)
        self._tensors = [value for value in given if hasattr(value, "requires_grad")]  # PyTorch's
        # The library has their addresses, so the memory must outlive an assignment to a tensor's data.
        self._storages = [tensor.untyped_storage() for tensor in self._tensors]
        self._values, self._sums = [], []
        for index, args in enumerate(self._groups):
            absent = set(kernel.outputs).difference(args)
            try:
                values = _host.complete(kernel, self._device, args, arrays)
            except Error as error:
                raise Error(f"group {index}: {error}") from None
            self._values.append(values)
            outputs = missing_outputs(kernel.describe(self._device, values), {})
            self._sums += [args[o["name"]] for o in outputs if o.get("atomic") and o["name"] in absent]
        self._written = [args[name] for args in self._groups for name in kernel.written]
        self.plan: Plan = kernel.plan(self._device, self._values)
        if self._gpu is not None:
            self._bind()

    def _bind(self) -> None:
        import torch

        with torch.cuda.device(self._gpu):
            if torch.cuda.is_current_stream_capturing():
                raise Error("make a grouped call before a graph's capture, and only call it there")
        self._workspace = torch.empty(self.plan.workspace, dtype=torch.uint8, device=self._gpu)
        # The groups' table is copied to the workspace now, and work on this stream may still use that memory.
        torch.cuda.current_stream(self._gpu).synchronize()
        self._bound = self._kernel.bind(
            self._device, self._values, self._workspace.data_ptr(), self.plan.workspace, owner=self
        )

    def __call__(self) -> list[Any]:
        """Launches, on a GPU without waiting. Returns what each group's call would, in the same tensors every time."""
        if self._tensors:
            self._tell_autograd()
        for total in self._sums:
            total[...] = 0
        if self._gpu is None:
            self._kernel.run(self._device, self._values)
        else:
            import torch

            check(library().tilec_launch_bound(self._bound, torch.cuda.current_stream(self._gpu).cuda_stream))
        return [self._kernel.result(args) for args in self._groups]

    def _tell_autograd(self) -> None:
        import torch

        from ._torch import is_recording

        if is_recording():
            raise Error("a grouped call cannot be traced")
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in self._tensors):
            raise Error("a grouped call has no gradient; detach its arguments, or use torch.no_grad()")
        torch.autograd.graph.increment_version(self._written)

    def __reduce__(self) -> Any:
        raise Error("a grouped call holds its tensors' addresses, so it cannot be copied or pickled")


def _by_name(kernel: LoadedKernel, group: object) -> dict[str, Any]:
    if isinstance(group, Mapping):
        return kernel.by_name((), dict(group))
    if isinstance(group, (tuple, list)):
        return kernel.by_name(tuple(group), {})
    raise Error(f"a group is a tuple of inputs or a dict of arguments, not a {type(group).__name__}")
