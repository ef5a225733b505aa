"""A checkpoint's tensors and layers as PyTorch's tensors. All that concerns the formats is done by the library."""

from __future__ import annotations

import json
import os
from ctypes import c_char_p
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._library import Error, check, create, encode, fetch, library, release
from .._types import NIBBLES, storage

_INPUT_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}


class Layer(NamedTuple):
    kernel: str
    settings: dict[str, str]
    tensors: dict[str, Tensor]  # by the kernel's names for its arguments


class Checkpoint:
    """An open folder, whose layers are read for inputs of one type."""

    def __init__(
        self, folder: str | os.PathLike[str], dtype: torch.dtype | None, device: torch.device | str | None
    ) -> None:
        if dtype is not None and dtype not in _INPUT_TYPES:
            raise Error(f"dtype is {dtype}, and must be float16, bfloat16 or float32")
        self.folder = os.fspath(folder)
        self.device = torch.get_default_device() if device is None else torch.device(device)
        self._handle = create(library().tilec_open_checkpoint, encode(self.folder))
        description = json.loads(fetch(library().tilec_describe_checkpoint, self._handle))
        self.config: dict[str, Any] = description["config"]
        self.names: frozenset[str] = frozenset(description["names"] or ())
        stored = f"torch.{self.config.get('dtype') or self.config.get('torch_dtype')}"
        self.dtype = dtype or next((known for known in _INPUT_TYPES if str(known) == stored), torch.bfloat16)

    def close(self) -> None:
        release(self._handle)

    def tensor(self, name: str) -> Tensor:
        return self._read(library().tilec_read_tensor, encode(name)).tensors[name]

    def layer(self, *names: str) -> Layer:
        texts = (c_char_p * (len(names) + 1))(*map(encode, names))
        return self._read(library().tilec_read_layer, encode(_INPUT_TYPES[self.dtype]), texts)

    def experts(self, name: str, count: int) -> Layer:
        projections = b"gate_proj", b"up_proj", b"down_proj"
        return self._read(
            library().tilec_read_experts, encode(_INPUT_TYPES[self.dtype]), encode(name), count, *projections
        )

    def _read(self, function: Any, *request: object) -> Layer:
        arrays = create(function, self._handle, *request)
        try:
            description = json.loads(fetch(library().tilec_describe_arrays, arrays))
            layer = Layer(description.get("kernel", ""), description.get("set", {}), {})
            for name, array in description["arrays"].items():
                dtype, shape = storage(array, array["shape"])
                tensor = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
                check(library().tilec_copy_array(arrays, encode(name), tensor.data_ptr(), tensor.nbytes))
                layer.tensors[name] = tensor.to(self.device)
                if array["type"] in NIBBLES:  # Bytes do not show their type.
                    layer.settings["TW"] = array["type"]
            return layer
        finally:
            release(arrays)
