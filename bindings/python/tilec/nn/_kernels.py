"""What the layers share in calling the stdlib."""

from __future__ import annotations

import functools

from torch import Tensor

from .. import Error, Kernel, load


@functools.cache
def stdlib(name: str, backward: str | None = None, **settings: object) -> Kernel:
    """Layers share a kernel, and with it the launches that it has prepared."""
    return load(name, set=settings, backward=None if backward is None else load(backward, set=settings))


def rows_of(x: Tensor, width: int, layer: str) -> Tensor:
    """Joins the leading dimensions."""
    if x.ndim == 0 or x.shape[-1] != width or not x.is_floating_point():
        raise Error(f"{layer} takes floats of shape [..., {width}], and was given {x.dtype} {list(x.shape)}")
    return x.reshape(-1, width)
