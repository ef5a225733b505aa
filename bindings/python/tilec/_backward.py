"""How a backward kernel's arguments are matched with those of its forward kernel: by their names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ._library import Error, LoadedKernel


class Backward(NamedTuple):
    kernel: LoadedKernel
    call: Callable[..., Any]

    def gradient_inputs(self, forward: LoadedKernel) -> dict[str, str]:
        """Returns, by output of the forward kernel, the input that takes its gradient."""
        free = [name for name in self.kernel.inputs if name not in (*forward.inputs, *forward.outputs)]
        takes = {output: "d" + output for output in forward.outputs if "d" + output in free}
        if "grad" in free and forward.outputs:
            takes.setdefault(forward.outputs[0], "grad")
        return takes

    def check(self, forward: LoadedKernel) -> None:
        prefix = f"{self.kernel.name} cannot be the backward kernel of {forward.name}"
        for kernel in (forward, self.kernel):
            for name in kernel.written.intersection(kernel.inputs):
                raise Error(f"{prefix}: {kernel.name} overwrites its input {name}")
        takes = self.gradient_inputs(forward).values()
        for name in self.kernel.inputs:
            if name not in (*forward.inputs, *forward.outputs, *takes):
                raise Error(
                    f"{prefix}: its input {name} is neither an argument of that, "
                    "nor named as an output's gradient, such as dy for y"
                )
        for name in self.kernel.outputs:
            if not name.startswith("d") or name[1:] not in forward.inputs:
                raise Error(
                    f"{prefix}: its output {name} is not named as an input's gradient, such as dx for x"
                )
        if not takes:
            raise Error(f"{prefix}: it takes no output's gradient, such as dy for y")

    def run(self, args: dict[str, Any]) -> dict[str, Any]:
        """Returns the gradients, by input of the forward kernel."""
        result = self.call(**args)
        gradients = result if isinstance(result, tuple) else (result,)
        return {name[1:]: gradient for name, gradient in zip(self.kernel.outputs, gradients, strict=True)}
