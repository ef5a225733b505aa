"""Run tile kernels on PyTorch tensors and NumPy arrays: ``c = tilec.load("gemm")(a, b)``."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from . import _host, _precompile
from ._library import Error, LoadedKernel, PerformanceWarning

__all__ = ["Error", "Kernel", "PerformanceWarning", "load"]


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
        """
        return self._call(inputs, named)

    def precompile(self, *inputs: Any, **named: Any) -> None:
        """Compiles, in parallel, for every value of one size: ``gemm.precompile(a, b, M=range(1, 8193))``.

        The arguments are those of a call, with a range or a list for that size. The tensors are only examples,
        which may have any value of it; they give the device, the types and the layouts.
        """
        _precompile.run(self._loaded, self._loaded.by_name(inputs, named))

    def __repr__(self) -> str:
        return f"<tilec kernel {self._loaded.signature}>"

    def __reduce__(self) -> tuple[type[Kernel], tuple[LoadedKernel]]:
        """A pickle holds the kernel's source and options, and nothing of this process."""
        return Kernel, (self._loaded,)

    def __deepcopy__(self, memo: object) -> Kernel:
        """A kernel never changes, so copies of a module share it."""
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
        return _host.run(self._loaded, self._loaded.by_name(inputs, named), _host.NumPy())


def load(
    name: str | os.PathLike[str],
    *,
    set: Mapping[str, object] | None = None,
    schedule: str | None = None,
    kernel: str | None = None,
    source: str | None = None,
    device: str | None = None,
) -> Kernel:
    """Finds a stdlib name, a .tile file, or the manifest of a built object.

    Args:
        set: parameters and schedule keys, such as ``{"GN": 128, "block.k": 64}``.
        schedule: a declared schedule; by default the first that matches.
        kernel: which, of a file that has several.
        source: the text to read in place of the file.
        device: where tensors in host memory are run: "emu:gfx942", "interp", "hip:0" or "cuda:0".
            By default $TILEC_DEVICE, else the first usable GPU, else the emulator.
    """
    settings = [f"{key}={str(v).lower() if isinstance(v, bool) else v}" for key, v in (set or {}).items()]
    return Kernel(LoadedKernel(os.fspath(name), source, kernel, schedule, settings, device))
