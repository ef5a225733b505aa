"""Run tile kernels on PyTorch tensors and NumPy arrays: ``c = tilec.load("gemm")(a, b)``."""

from __future__ import annotations

import copy
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from . import _dlpack, _host, _precompile
from ._backward import Backward
from ._groups import GroupedCall
from ._library import Error, LoadedKernel, PerformanceWarning, Plan
from ._placement import example_of
from ._preshuffle import preshuffle

__all__ = ["Error", "GroupedCall", "Kernel", "PerformanceWarning", "Plan", "load", "preshuffle"]


def __getattr__(name: str) -> Any:
    """Imports tilec.nn, and with it PyTorch, only when it is used."""
    if name == "nn":
        return importlib.import_module(".nn", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class Kernel:
    """A kernel that is compiled for its arguments when it first meets them. `load` makes one."""

    def __init__(self, loaded: LoadedKernel) -> None:
        self._loaded = loaded
        self._call: Callable[[tuple[Any, ...], dict[str, Any]], Any] = self._call_before_torch
        self._adopt_torch()

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Takes the inputs in their declared order, and any argument or size by name.

        An optional input may be None, and a scalar a tensor of one element.

        Returns the output, a tuple of several, or None. Outputs that are not given are allocated.
        GPU tensors are used in place on the current stream; others are copied to the device and back.
        Another library's tensors are taken through DLPack.
        """
        return self._call(inputs, named)

    def precompile(self, *inputs: Any, **named: Any) -> None:
        """Compiles, in parallel, for every value of one size: ``gemm.precompile(a, b, M=range(1, 8193))``.

        The arguments are those of a call, with a range or a list for that size. The tensors are only examples,
        which may have any value of it; they give the device, the types and the layouts.
        """
        _precompile.run(self._loaded, self._arguments(inputs, named))

    def plan(self, *inputs: Any, **named: Any) -> Plan:
        """Says which variant a call with these arguments takes. It compiles and runs nothing."""
        return self._loaded.plan(*example_of(self._loaded, self._arguments(inputs, named)))

    def explain(self, *inputs: Any, **named: Any) -> str:
        """Says why a call with these arguments takes its variant, and how that runs, as `tilec explain` does."""
        return self._loaded.explain(*example_of(self._loaded, self._arguments(inputs, named)))

    def tune(self, *inputs: Any, most: int = 16, **named: Any) -> dict[str, float]:
        """Times at most so many schedules on a call's GPU tensors, which it leaves as they are.

        The fastest is stored. From now on this kernel takes it, and so do those that any process loads later.
        Returns each variant's time in microseconds, the fastest first.
        """
        from . import _tuning
        from ._torch import Caller

        times = _tuning.run(self._loaded, self._arguments(inputs, named), most)
        self._loaded = copy.copy(self._loaded)  # The winners are read once for each load.
        caller = Caller(self._loaded)
        caller.serve_traces()
        self._call = caller.call
        return times

    def group(self, groups: Iterable[Sequence[Any] | Mapping[str, Any]]) -> GroupedCall:
        """Makes one launch of several calls: ``gemm.group([(a1, b1), (a2, b2)])()``.

        A group is a tuple of inputs, or a dict of arguments. Groups share their types, and may differ in all else.
        """
        return GroupedCall(self._loaded, groups)

    def _arguments(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        return _dlpack.adopt(self._loaded.by_name(inputs, named))

    def __repr__(self) -> str:
        return f"<tilec kernel {self._loaded.signature}>"

    def __reduce__(self) -> tuple[type[Kernel], tuple[LoadedKernel]]:
        """A pickle holds the kernel's source and options, and nothing of this process."""
        return Kernel, (self._loaded,)

    def __deepcopy__(self, memo: object) -> Kernel:
        """What a kernel computes never changes, so copies of a module share it."""
        return self

    def _adopt_torch(self) -> bool:
        """Takes PyTorch's path if the program uses it. Importing it here would cost others seconds."""
        if "torch" not in sys.modules:
            return False
        from ._torch import Caller

        self._call = Caller(self._loaded).call
        return True

    def _call_before_torch(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if self._adopt_torch():
            return self._call(inputs, named)
        args = self._arguments(inputs, named)
        if self._adopt_torch():  # for another library's GPU tensors
            return self._call((), args)
        return _host.run(self._loaded, args, _host.NumPy())


def load(
    name: str | os.PathLike[str],
    *,
    set: Mapping[str, object] | None = None,
    schedule: str | None = None,
    kernel: str | None = None,
    source: str | None = None,
    device: str | None = None,
    preshuffled: str | Iterable[str] = (),
    backward: Kernel | None = None,
) -> Kernel:
    """Finds a stdlib name, a .tile file, or the manifest of a built object.

    Args:
        set: parameters and schedule keys, such as ``{"GN": 128, "block.k": 64}``.
        schedule: a declared schedule; by default the first that matches.
        kernel: which, of a file that has several.
        source: the text to read in place of the file.
        device: where tensors in host memory are run: "emu:gfx942", "interp", "hip:0" or "cuda:0".
            By default $TILEC_DEVICE, else the first usable GPU, else the emulator.
        preshuffled: the inputs that will come from `preshuffle`.
        backward: the kernel that gives autograd the gradients. It takes any of this kernel's arguments
            under their own names, and the gradient of an output y as dy, or of the first as grad.
            It gives that of an input x as dx.
    """
    settings = [f"{key}={str(v).lower() if isinstance(v, bool) else v}" for key, v in (set or {}).items()]
    if backward is not None and not isinstance(backward, Kernel):
        raise Error(f"backward is a {type(backward).__name__}, and must be a kernel from tilec.load")
    derivative = None if backward is None else Backward(backward._loaded, backward)
    packed = (preshuffled,) if isinstance(preshuffled, str) else tuple(preshuffled)
    return Kernel(
        LoadedKernel(os.fspath(name), source, kernel, schedule, settings, device, packed, derivative)
    )
