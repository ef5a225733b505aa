"""Convolution."""

import torch.nn.functional as F
from torch import Tensor

from ..peers.ops import normal
from ..peers.problem import Peer
from .problem import Problem, nbytes


def conv(batch: int, size: int, channels: int, filters: int, window: int, stride: int) -> Problem:
    def run(x: Tensor, w: Tensor) -> Tensor:
        x, w = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)
        return F.conv2d(x, w, stride=stride, padding=window // 2).permute(0, 2, 3, 1)

    x = normal("bf16", batch, size, size, channels)
    w = normal("bf16", filters, window, window, channels)
    expected, peers = run(x.double(), w.double()), [Peer("cudnn", run, (x, w))]
    if window == stride == 1:
        peers.append(Peer("cublas", lambda x, w: x @ w.flatten(1).T, (x, w)))
    flops = 2 * expected.numel() * w[0].numel()
    return Problem(flops, nbytes(x, w) + 2 * expected.numel(), expected, peers)
