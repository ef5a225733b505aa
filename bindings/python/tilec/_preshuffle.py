"""The packed layout of docs/api.md, made where the tensor lies."""

from __future__ import annotations

from typing import Any

from . import _dlpack
from ._library import Error

BLOCK_ROWS, BLOCK_BYTES, ROW_BYTES = 16, 16, 64


def preshuffle(weights: Any) -> Any:
    """Returns weights [..., N, K] in the order that matrix instructions read them, for `load`'s preshuffled inputs.

    The result is a plain tensor [..., N / 16, K / e, 16, e], with e elements in 16 bytes.
    N must be a multiple of 16, and a row of 64 bytes.
    """
    weights = _dlpack.adopt({"weights": weights})["weights"]
    if len(getattr(weights, "shape", ())) < 2:
        raise Error("preshuffle takes a tensor of two dimensions or more")
    *leading, rows, columns = weights.shape
    size = weights.dtype.itemsize
    if rows % BLOCK_ROWS or columns * size % ROW_BYTES:
        raise Error(
            f"preshuffle takes a multiple of {BLOCK_ROWS} rows of a multiple of {ROW_BYTES} bytes, "
            f"not {rows} of {columns * size}; pad them with zeros"
        )
    each = BLOCK_BYTES // size
    blocks = weights.reshape(*leading, rows // BLOCK_ROWS, BLOCK_ROWS, columns // each, each).swapaxes(-3, -2)
    return blocks.reshape(-1).reshape(blocks.shape)  # Flattening makes the copy, in NumPy and in PyTorch.
