"""Rounding weights to the nearest value of a narrow format. It runs where the weights lie."""

from __future__ import annotations

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import Error

Format = Literal["fp8", "int8", "int4"]

_EIGHT_BIT = {"fp8": (torch.float8_e4m3fn, 448), "int8": (torch.int8, 127)}
_LEAST_SCALE = 1e-30  # for a block of zeros


class Quantized(NamedTuple):
    """The weights are (weight - zero) · scale. 4-bit ones lie two to a byte, the even column in the low half."""

    weight: Tensor
    scale: Tensor
    zero: Tensor | None


def check_format(weights: object, group_size: int) -> None:
    if weights not in ("fp8", "int8", "int4"):
        raise Error(f'weights is {weights!r}; the formats are "fp8", "int8" and "int4"')
    if not isinstance(group_size, int) or group_size < 1:
        raise Error(f"group_size is {group_size!r}, and must be an integer above 0")


@torch.no_grad()
def quantize(weight: Tensor, weights: Format, rows: int, columns: int) -> Quantized:
    """Gives a matrix one scale for each block of so many rows and columns."""
    n, k = weight.shape
    if weights == "int4" and k % 2:
        raise Error(f"4-bit weights need an even number of input features, not {k}")
    if not weight.is_meta and not weight.isfinite().all():
        raise Error("the weights have a NaN or an infinity, so they cannot be quantised")
    padded = pad(weight.float(), (0, -k % columns, 0, -n % rows))
    blocks = padded.reshape(len(padded) // rows, rows, padded.shape[1] // columns, columns)

    def whole(codes: Tensor) -> Tensor:
        return codes.flatten(2).flatten(0, 1)[:n, :k].contiguous()

    if weights != "int4":
        dtype, largest = _EIGHT_BIT[weights]
        scale = (blocks.abs().amax((1, 3), keepdim=True) / largest).clamp(min=_LEAST_SCALE)
        codes = (blocks / scale).clamp(-largest, largest)
        return Quantized(
            whole(codes.round() if weights == "int8" else codes).to(dtype), scale[:, 0, :, 0], None
        )

    # The range includes 0, so that the zero point is one of the 16 codes.
    low, high = blocks.amin((1, 3), keepdim=True).clamp(max=0), blocks.amax((1, 3), keepdim=True).clamp(min=0)
    scale = _rounded_up((high - low) / 15, weight.dtype)
    zero = (-low / scale).round()
    codes = whole(((blocks / scale).round() + zero).clamp(0, 15)).to(torch.uint8)
    return Quantized(
        codes[:, 0::2] | codes[:, 1::2] << 4, scale[:, 0, :, 0], zero[:, 0, :, 0].to(torch.uint8)
    )


def _rounded_up(scale: Tensor, dtype: torch.dtype) -> Tensor:
    """A scale that was rounded down would clip the largest weights."""
    limits = torch.finfo(dtype)
    least = max(limits.tiny * limits.eps, _LEAST_SCALE)  # f16's subnormals are that far apart
    return (scale * (1 + limits.eps / 2) + least).to(dtype)
