"""Modules whose buffers have the types that a format fixes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class FixedBuffers(torch.nn.Module):
    """Its buffers move with it, but half(), to(dtype) and load_state_dict never convert them."""

    def _hold(self, **buffers: Tensor | None) -> None:
        for name, buffer in buffers.items():
            self.register_buffer(name, None if buffer is None else buffer.detach())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        fixed = {id(buffer) for buffer in self._buffers.values()}

        def keeping_type(tensor: Tensor) -> Tensor:
            if id(tensor) not in fixed:
                return fn(tensor)
            bits = tensor.view(_INTEGERS[tensor.element_size()])
            moved = fn(bits)  # Of the casts, only Module.type touches integers.
            return moved.view(tensor.dtype) if moved.dtype == bits.dtype else tensor.to(moved.device)

        return super()._apply(keeping_type, recurse)  # type: ignore[no-untyped-call]

    def __getstate__(self) -> dict[str, Any]:
        """Outside torch.save, PyTorch cannot unpickle 8-bit floats, so they travel as bytes."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        narrow = {name: b for name, b in self._buffers.items() if b is not None and b.element_size() == 1}
        state["_buffers"] = {**self._buffers, **{name: b.view(torch.uint8) for name, b in narrow.items()}}
        state["_byte_types"] = {name: b.dtype for name, b in narrow.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, dtype in state.pop("_byte_types").items():
            state["_buffers"][name] = state["_buffers"][name].view(dtype)
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *rest: Any) -> None:
        errors: list[str] = rest[-1]
        mismatched = [
            f"{prefix}{name} is {state[prefix + name].dtype} in the state, and this layer's format has {buffer.dtype}"
            for name, buffer in self.named_buffers(recurse=False)
            if isinstance(state.get(prefix + name), Tensor) and state[prefix + name].dtype != buffer.dtype
        ]
        errors += mismatched
        if not mismatched:
            super()._load_from_state_dict(state, prefix, *rest)


def for_single_rows(tensor: Tensor) -> Tensor:
    """Lays out scales or zero points with GN = 1 as they load fastest: column-major, but for the MX formats'."""
    return tensor if tensor.dtype == torch.float8_e8m0fnu else tensor.mT.contiguous().mT
