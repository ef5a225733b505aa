"""Convolution."""

import fcntl
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product
from statistics import quantiles
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from triton import cdiv, next_power_of_2

from ..peers.kernels.common import describe, launch
from ..peers.measure import BURST_SAMPLES, COOL_DOWN_S, ROTATION_BYTES, precompile, tune
from ..peers.ops import normal, random_scales
from ..peers.problem import DEVICE, GROUP, Peer, Tensors, Tile
from ..peers.replay import Replay
from ..peers.report import Record
from .problem import EPS, LOG2E, Case, Problem, aten, compiled, int32, nbytes, several, weights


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
