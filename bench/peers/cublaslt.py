"""cuBLASLt, called through ctypes."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int8, c_int64, c_void_p, sizeof
from typing import Any

import torch
from torch import Tensor

from .case import Case
from .problem import DEVICE, DTYPES, Heuristic

# Enumeration values of cublasLt.h.
LT_TYPES = {"f32": 0, "f16": 2, "i8": 3, "bf16": 14, "e4m3": 28}
LT_COMPUTE_F32, LT_COMPUTE_I32, LT_MAX_WORKSPACE = 68, 72, 1
LT_TRANSA, LT_SCALE_POINTERS, LT_FAST_ACCUM, LT_SCALE_MODES = 3, (17, 18), 25, (31, 32)
LT_SCALING = {"scale_rowcol": (3, 3), "scale_block": (5, 4), "scale_b": (4, 4)}  # for B, A


class CublasLt:
    """One product through cuBLASLt itself: PyTorch offers neither its int8 output nor a search.

    The library is column-major, so it is asked for the transposed product: B comes before A.
    """

    def __init__(
        self, case: Case, args: Sequence[Tensor], alpha: float = 1.0, fast_accum: bool = False
    ) -> None:
        a, b, *scales = args
        (m, k), n, b_col = a.shape, b.shape[1], b.stride(0) == 1
        self.lib = ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).split('.')[0]}")
        self.alpha, self.dtype = c_float(alpha), DTYPES[case.out]
        self.workspace = torch.empty(64 << 20, dtype=torch.uint8, device=DEVICE)
        self.capacity = c_int64(self.workspace.nbytes)
        self.handle = self.create("Create")
        compute = LT_COMPUTE_I32 if case.a == "i8" else LT_COMPUTE_F32
        self.op = self.create("MatmulDescCreate", compute, LT_TYPES["f32"])
        self.set(LT_TRANSA, c_int(b_col))
        self.set(LT_FAST_ACCUM, c_int8(fast_accum))
        for attribute, mode in zip(LT_SCALE_MODES, LT_SCALING.get(case.op, ()), strict=False):
            self.set(attribute, c_int(mode))
        self.bind(scales)
        self.b = self.layout(case.b, k, n) if b_col else self.layout(case.b, n, k)
        self.a, self.c = self.layout(case.a, k, m), self.layout(case.out, n, m)
        limits = self.create("MatmulPreferenceCreate")
        workspace = LT_MAX_WORKSPACE, byref(self.capacity), c_int64(8)
        self.call("MatmulPreferenceSetAttribute", limits, *workspace)
        self.found, count = (c_int64 * 12 * 8)(), c_int()  # eight cublasLtMatmulHeuristicResult_t
        problem = self.handle, self.op, self.b, self.a, self.c, self.c, limits
        self.call("MatmulAlgoGetHeuristic", *problem, len(self.found), self.found, byref(count))
        self.tiles = [Heuristic(rank) for rank in range(count.value)]

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self.lib, "cublasLt" + name)(*args):
            raise RuntimeError(f"cublasLt{name} returned status {status}")

    def create(self, name: str, *args: Any) -> c_void_p:
        self.call(name, byref(handle := c_void_p()), *args)
        return handle

    def layout(self, dtype: str, rows: int, cols: int) -> c_void_p:
        return self.create("MatrixLayoutCreate", LT_TYPES[dtype], *map(c_int64, (rows, cols, rows)))

    def set(self, attribute: int, value: Any) -> None:
        self.call("MatmulDescSetAttribute", self.op, attribute, byref(value), c_int64(sizeof(value)))

    def bind(self, scales: Sequence[Tensor]) -> None:
        for attribute, scale in zip(LT_SCALE_POINTERS, reversed(scales), strict=False):
            self.set(attribute, c_void_p(scale.data_ptr()))

    def __call__(self, a: Tensor, b: Tensor, *scales: Tensor, tile: Heuristic) -> Tensor:
        c = a.new_empty(len(a), b.shape[1], dtype=self.dtype)
        pb, pa, pc, workspace = (c_void_p(x.data_ptr()) for x in (b, a, c, self.workspace))
        self.bind(scales)
        self.call(
            "Matmul", self.handle, self.op, byref(self.alpha), pb, self.b, pa, self.a,
            byref(c_float(0)), pc, self.c, pc, self.c, self.found[tile.rank],
            workspace, self.capacity, c_void_p(torch.cuda.current_stream().cuda_stream),
        )  # fmt: skip
        return c
