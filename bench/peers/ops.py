"""The problem of each op."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from .case import Case
from .cublaslt import CublasLt
from .kernels.gemm import DECODE_TILES, gemm_tiles, triton_gemm, triton_requant
from .kernels.grouped import GROUPED_TILES, triton_grouped
from .kernels.int4 import INT4_DECODE_TILES, INT4_TILES, pack_int4, triton_dequant, triton_int4
from .kernels.scaled import SCALED_DECODE_TILES, SCALED_TILES, triton_group_scaled
from .kernels.transpose import NARROW_TRANSPOSE_TILES, TRANSPOSE_TILES, triton_transpose
from .problem import DEVICE, DTYPES, GROUP, Peer, Problem, Tile


def normal(dtype: str, *shape: int) -> Tensor:
    x = torch.randn(shape, device=DEVICE)
    return ((40 * x).round().clamp(-128, 127) if dtype == "i8" else x).to(DTYPES[dtype])


def random_scales(*shape: int) -> Tensor:
    return torch.rand(shape, device=DEVICE) + 0.5


def operands(case: Case) -> tuple[Tensor, Tensor]:
    m, n, k = case.dims()
    b = normal(case.b, n, k).T if case.layout == "rc" else normal(case.b, k, n)
    return normal(case.a, m, k), b


def product(case: Case, inputs: Sequence[Tensor], expected: Tensor, peers: list[Peer]) -> Problem:
    size = sum(x.nbytes for x in inputs) + expected.numel() * DTYPES[case.out].itemsize
    return Problem(2 * math.prod(case.dims()), size, expected, peers)


def gemm(case: Case) -> Problem:
    a, b = args = operands(case)
    tiles = gemm_tiles(64) if len(a) > 64 else DECODE_TILES
    lt = CublasLt(case, args)
    peers = [
        Peer("cublas", torch.matmul, args),
        Peer("cublaslt", lt, args, lt.tiles),
        Peer("triton", partial(triton_gemm, case=case), args, tiles),
    ]
    return product(case, args, a.double() @ b.double(), peers)


def transposing_b(run: Callable[..., Tensor], a: Tensor, b: Tensor, **options: Any) -> Tensor:
    return run(a, triton_transpose(b[None], tile=Tile(128, 128, 1, 8, 1))[0].T, **options)


def requant(case: Case) -> Problem:
    a, b = args = operands(case)
    scale = 1 / (40 * math.sqrt(len(b)))
    acc = a.double() @ b.double()
    fused = partial(triton_gemm, case=case, scale=scale)
    lt = CublasLt(case, (a, b.T.contiguous().T), alpha=scale)
    peers = [
        Peer("int_mm", torch._int_mm, args, kind="bound", expected=acc),
        Peer("int_mm+requant", lambda a, b: triton_requant(torch._int_mm(a, b), scale), args),
        Peer("triton", fused, args, gemm_tiles(128)),
    ]
    if case.layout == "rc":
        peers.append(Peer("cublaslt", lt, args, lt.tiles))
    else:  # Hopper's 8-bit MMA wants both operands contiguous along K
        peers += [
            Peer("transpose+triton", partial(transposing_b, fused), args, gemm_tiles(128)),
            Peer("transpose+cublaslt", partial(transposing_b, lt), args, lt.tiles),
        ]
    return product(case, args, (acc.float() * scale).clamp(-128, 127).round(), peers)


scaled_mm = partial(torch._scaled_mm, out_dtype=torch.bfloat16)


def scale_outer(case: Case) -> Problem:
    a, b = operands(case)
    m, n = (len(a), b.shape[1]) if case.op == "scale_rowcol" else (1, 1)
    sa, sb = random_scales(m, 1), random_scales(1, n)
    args, fused, tiles = (a, b, sa, sb), partial(triton_gemm, case=case), gemm_tiles(128)
    lt, fast_lt = CublasLt(case, args), CublasLt(case, args, fast_accum=True)
    peers = [
        Peer("scaled_mm", scaled_mm, args),
        Peer("cublaslt", lt, args, lt.tiles),
        Peer("triton", partial(fused, promote=128), args, tiles),
        Peer("scaled_mm fast-accum", partial(scaled_mm, use_fast_accum=True), args, kind="approx"),
        Peer("cublaslt fast-accum", fast_lt, args, fast_lt.tiles, kind="approx"),
        Peer("triton fast-accum", fused, args, tiles, kind="approx"),
    ]
    return product(case, args, a.double() @ b.double() * sa * sb, peers)


def scale_block(case: Case) -> Problem:
    (m, n, k), (a, b) = case.dims(), operands(case)
    sa, sb = random_scales(k // GROUP, m).T, random_scales(n // GROUP, k // GROUP).T
    args = a, b, sa, sb
    lhs = a.double() * sa.repeat_interleave(GROUP, 1)
    rhs = b.double() * sb.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)
    lt = CublasLt(case, args)
    peers = [
        Peer("scaled_mm", scaled_mm, args),
        Peer("cublaslt", lt, args, lt.tiles),
        Peer("triton", triton_group_scaled, args, SCALED_TILES if m > 64 else SCALED_DECODE_TILES),
    ]
    return product(case, args, lhs @ rhs, peers)


def scale_b(case: Case) -> Problem:
    (m, n, k), (a, b) = case.dims(), operands(case)
    sb = random_scales(k // GROUP, n)
    args, rhs = (a, b, sb), b.double() * sb.repeat_interleave(GROUP, 0)
    # cuBLASLt wants scales on A too, and a multiple of four rows.
    padded = a if m % 4 == 0 else torch.cat([a.float(), a.float().new_zeros(-m % 4, k)]).to(a.dtype)
    own = padded, b, sb.new_ones(k // GROUP, len(padded)).T, sb
    lt = CublasLt(case, own)
    peers = [
        Peer("scaled_mm", lambda *xs: scaled_mm(*xs)[:m], own),
        Peer("cublaslt", lambda *xs, tile: lt(*xs, tile=tile)[:m], own, lt.tiles),
        Peer("triton", triton_group_scaled, args, SCALED_TILES if m > 64 else SCALED_DECODE_TILES),
    ]
    return product(case, args, a.double() @ rhs, peers)


def int4(case: Case) -> Problem:
    m, n, k = case.dims()
    a = normal(case.a, m, k)
    q = (3 * normal("f32", n, k) + 8).round().clamp(0, 15).to(torch.uint8)
    scales = random_scales(k // GROUP, n).to(a.dtype)
    weights = (q.double() - 8) * scales.T.repeat_interleave(GROUP, 1)
    args = a, pack_int4(q), scales
    peers = [
        Peer("triton", triton_int4, args, INT4_TILES if m > 64 else INT4_DECODE_TILES),
        Peer("dequant+cublas", lambda a, w, s: a @ triton_dequant(w, s), args),
        Peer("cublas 16-bit weights", torch.matmul, (a, weights.to(a.dtype).T), kind="bound"),
    ]
    if case.a == "bf16":  # the only activation type of this kernel
        packed = torch._convert_weight_to_int4pack(q[:, ::2] << 4 | q[:, 1::2], 8)
        own = a, packed, torch.stack([scales, torch.zeros_like(scales)], -1)
        peers.append(Peer("int4pack_mm", lambda a, w, s: torch._weight_int4pack_mm(a, w, GROUP, s), own))
    return product(case, args, a.double() @ weights.T, peers)


def grouped(case: Case) -> Problem:
    dims = [case.dims(g) for g in range(int(case.groups))]
    sizes = list(zip(*[(m * k, n * k, m * n) for m, n, k in dims], strict=False))
    a, b, size = normal(case.a, sum(sizes[0])), normal(case.b, sum(sizes[1])), sum(sizes[2])
    offsets = zip(*[accumulate(s, initial=0) for s in sizes], strict=False)
    table = torch.tensor(
        [[*d, *o] for d, o in zip(dims, offsets, strict=False)], dtype=torch.int32, device=DEVICE
    )

    def loop(a: Tensor, b: Tensor, streams: Sequence[torch.cuda.Stream] = ()) -> Tensor:
        c, main = a.new_empty(size), torch.cuda.current_stream()
        for stream in streams:
            stream.wait_stream(main)
        for g, (x, y, z) in enumerate(zip(*map(Tensor.split, (a, b, c), sizes), strict=False)):
            m, n, k = dims[g]
            with torch.cuda.stream(streams[g % len(streams)] if streams else main):
                torch.mm(x.view(m, k), y.view(n, k).T, out=z.view(m, n))
        for stream in streams:
            main.wait_stream(stream)
        return c

    streams = [torch.cuda.Stream() for _ in range(4)]
    peers = [
        Peer("cublas loop", loop, (a, b)),
        Peer("cublas loop, 4 streams", partial(loop, streams=streams), (a, b)),
        Peer("triton", partial(triton_grouped, size=size), (a, b, table), GROUPED_TILES),
    ]
    _, n, k = dims[0]
    if case.a == "bf16" and all(d[1:] == [n, k] for d in dims):
        args = a.view(-1, k), b.view(-1, n, k).mT, table[:, 0].cumsum(0, dtype=torch.int32)
        peers.append(Peer("grouped_mm", torch._grouped_mm, args))
    flops = sum(2 * math.prod(d) for d in dims)
    return Problem(flops, a.nbytes + b.nbytes + size * a.itemsize, loop(a.double(), b.double()), peers)


def complex_mm_add(a: Tensor, b: Tensor) -> Tensor:
    c = a.new_empty(2, a.shape[1], b.shape[2])
    torch.sub(a[0] @ b[0], a[1] @ b[1], out=c[0])
    torch.add(a[0] @ b[1], a[1] @ b[0], out=c[1])
    return c


def complex_addmm(a: Tensor, b: Tensor) -> Tensor:
    c = a.new_empty(2, a.shape[1], b.shape[2])
    torch.mm(a[0], b[0], out=c[0]).addmm_(a[1], b[1], alpha=-1)
    torch.mm(a[0], b[1], out=c[1]).addmm_(a[1], b[0])
    return c


def complex_gauss(a: Tensor, b: Tensor) -> Tensor:
    c, shared = a.new_empty(2, a.shape[1], b.shape[2]), (a[0] + a[1]) @ b[0]
    torch.addmm(shared, a[1], b[0] + b[1], alpha=-1, out=c[0])
    torch.addmm(shared, a[0], b[1] - b[0], out=c[1])
    return c


def planes(z: Tensor) -> Tensor:
    return torch.view_as_real(z).permute(2, 0, 1)


def complex_gemm(case: Case) -> Problem:
    m, n, k = case.dims()
    a, b = args = normal(case.a, 2, m, k), normal(case.b, 2, k, n)
    peers = [
        Peer("4 cublas + adds", complex_mm_add, args),
        Peer("4 cublas, beta=1", complex_addmm, args),
        Peer("3 cublas (Gauss)", complex_gauss, args, kind="approx"),
    ]
    if case.a == "f32":
        interleaved = torch.complex(*a), torch.complex(*b)
        peers += [
            Peer(
                "complex64",
                lambda a, b: planes(torch.complex(*a) @ torch.complex(*b)).contiguous(),
                args,
            ),
            Peer("complex64 interleaved", lambda a, b: planes(a @ b), interleaved, kind="bound"),
        ]
    expected = planes(torch.complex(*a.double()) @ torch.complex(*b.double()))
    return Problem(8 * m * n * k, a.nbytes + b.nbytes + 2 * m * n * a.itemsize, expected, peers)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 4, 1).contiguous()


def transpose(case: Case) -> Problem:
    x = normal(case.a, *case.dims())
    tiles = TRANSPOSE_TILES if x.shape[1] > 4 else NARROW_TRANSPOSE_TILES
    peers = [
        Peer("permute", channels_last, (x,)),
        Peer("torch.compile", torch.compile(channels_last, dynamic=False), (x,)),
        Peer("triton", triton_transpose, (x.flatten(2),), tiles),
        Peer("memcpy", torch.clone, (x,), kind="bound", expected=x),
        Peer("copy kernel", lambda x: x * 1, (x,), kind="bound", expected=x),
    ]
    return Problem(0, 2 * x.nbytes, channels_last(x.cpu()).to(DEVICE), peers, exact=True)


PROBLEMS: dict[str, Callable[[Case], Problem]] = {
    "gemm": gemm,
    "requant": requant,
    "scale_tensor": scale_outer,
    "scale_rowcol": scale_outer,
    "scale_block": scale_block,
    "scale_b": scale_b,
    "int4": int4,
    "grouped": grouped,
    "complex": complex_gemm,
    "transpose": transpose,
}
