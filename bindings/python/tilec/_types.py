"""Element types, under the names that PyTorch, NumPy and ml_dtypes share."""

from __future__ import annotations

from typing import Any

from ._library import Error, Form

DTYPE_NAMES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u32": "uint32",
    "u16": "uint16",
    "u8": "uint8",
    "bool": "bool",
}
_TYPES = {dtype: name for name, dtype in DTYPE_NAMES.items()}
NIBBLES = ("i4", "u4", "f4e2m1")


def element_type(argument: str, dtype: str) -> str:
    if dtype not in _TYPES:
        raise Error(f"argument {argument} has type {dtype}; the types are {', '.join(_TYPES)}")
    return _TYPES[dtype]


def storage(output: Any, shape: list[Any]) -> tuple[str, list[Any]]:
    """Returns the dtype's name and the shape that hold an output: 4-bit elements go two to a byte."""
    if output["type"] in NIBBLES:
        return "uint8", [*shape[:-1], (shape[-1] + 1) // 2]
    return DTYPE_NAMES[output["type"]], shape


def output_form(output: Any, address: int = 0) -> Form:
    return Form(output["type"], tuple(output["shape"]), None, address)
