"""Other libraries' tensors, which NumPy or PyTorch views through DLPack. The latter also orders their streams."""

from __future__ import annotations

import sys
from typing import Any

from ._library import Error

CPU = 1  # DLPack's kDLCPU


def _is_of(value: object, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def _is_foreign(value: object) -> bool:
    return (
        hasattr(type(value), "__dlpack__")
        and not _is_of(value, "torch", "Tensor")
        and not _is_of(value, "numpy", "ndarray")
    )


def any_foreign(args: dict[str, Any]) -> bool:
    return any(map(_is_foreign, args.values()))


def adopt(args: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments with views in place of foreign tensors: NumPy's if all are on the host, else PyTorch's."""
    foreign = {name: value for name, value in args.items() if _is_foreign(value)}
    if not foreign:
        return args
    on_gpu = any(value.__dlpack_device__()[0] != CPU for value in foreign.values())
    library = (
        "torch" if on_gpu or any(_is_of(value, "torch", "Tensor") for value in args.values()) else "numpy"
    )
    return {name: _view(name, value, library) if name in foreign else value for name, value in args.items()}


def _view(name: str, value: object, library: str) -> Any:
    try:
        return __import__(library).from_dlpack(value)
    except (ImportError, BufferError, RuntimeError, ValueError) as error:
        raise Error(
            f"argument {name} is a {type(value).__name__}, and {library}.from_dlpack fails on it: {error}"
        ) from error
