"""Sizes that a kernel has not met: the path that GPU tensors take, and compiling ahead of time."""

import gc
import tracemalloc

import numpy as np
import pytest
import torch

import tilec
from tilec import _gpu, _library, _tensors, _torch

HEADS = """kernel heads<D = 4>(x: f32[M, D], empty: f32[N]) -> (y: f32[2 * M + 1, N, D]) {
    grid m in 2 * M + 1, n in N, d in D { y[m, n, d] = x[m / 3, d] + empty[n] }
}"""


@pytest.fixture
def descriptions(monkeypatch):
    """Lets the emulator pass for a GPU, and lists the slow calls. It cannot reach PyTorch's memory,
    so the launches must have empty outputs."""
    emulator, calls, describe = _library.open_device("emu:gfx942"), [], _library.LoadedKernel.describe

    def counted(kernel, device, args):
        if device:
            calls.append(args)
        return describe(kernel, device, args)

    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: 0, raising=False)
    monkeypatch.setattr(_torch, "place", lambda values: torch.device("meta"))
    monkeypatch.setattr(_gpu, "open_gpu", lambda where: emulator)
    monkeypatch.setattr(_tensors, "open_gpu", lambda where: emulator)
    monkeypatch.setattr(_library.LoadedKernel, "describe", counted)
    return calls


def test_new_sizes_share_a_family_until_a_parameter_changes(descriptions):
    heads, empty = tilec.load("heads.tile", source=HEADS), torch.ones(0)
    for m in (3, 4, 50):
        for d in (4, 8):
            assert heads(torch.ones(m, d), empty).shape == (2 * m + 1, 0, d)
    assert heads(torch.ones(8, 7).T, empty).shape == (15, 0, 8)
    assert len(descriptions) == 2


def test_a_size_given_by_name_decides_a_shape(descriptions):
    source = "kernel zeros(x: f32[N]) -> (y: f32[M, N]) { grid m in M, n in N { y[m, n] = x[n] } }"
    zeros, empty = tilec.load("zeros.tile", source=source), torch.ones(0)
    assert [zeros(empty, M=m).shape[0] for m in (5, 6, 0)] == [5, 6, 0]
    assert len(descriptions) == 1
    with pytest.raises(tilec.Error, match="sizes go from 0"):
        zeros(empty, M=-1)
    with pytest.raises(tilec.Error, match="does not fit in 64 bits"):
        zeros(empty, M=2**70)


def test_a_new_shape_is_still_checked(descriptions):
    gemm, b = tilec.load("gemm"), torch.ones(0, 64, dtype=torch.float16)
    gemm(torch.ones(3, 64, dtype=torch.float16), b)
    with pytest.raises(tilec.Error, match=r"b has shape \[0, 64\], but \[0, 32\] is needed"):
        gemm(torch.ones(3, 32, dtype=torch.float16), b)


def test_many_shapes_take_bounded_memory(descriptions, monkeypatch):
    monkeypatch.setattr(_torch, "MOST_LAUNCHES", 100)
    heads, row, empty = tilec.load("heads.tile", source=HEADS), torch.ones(1, 4), torch.ones(0)

    def held_after(sizes):
        for m in sizes:
            heads(row.expand(m, 4), empty)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(range(5000, 5500))
        assert held_after(range(5500, 8000)) - before < 20_000
    finally:
        tracemalloc.stop()
    assert len(descriptions) == 1


@pytest.fixture
def compilations(monkeypatch):
    """Lists the launches on GPU tensors that found their code missing."""
    calls, compile = [], _library.LoadedKernel.compile

    def counted(kernel, *args):
        calls.append(args)
        return compile(kernel, *args)

    monkeypatch.setattr(_library.LoadedKernel, "compile", counted)
    return calls


@pytest.mark.parametrize("example", ["sizes", "numpy", "torch"])
def test_precompiled_sizes_find_their_code(example, descriptions, compilations):
    source = HEADS.replace("heads", "heads_" + example)
    heads, empty = tilec.load("heads.tile", source=source, device="emu:gfx942"), torch.ones(0)
    args = {
        "sizes": {"N": 0},
        "numpy": {"x": np.ones((1, 4), np.float32), "N": 0},
        "torch": {"x": torch.ones(1, 4), "empty": empty},
    }
    heads.precompile(**args[example], M=range(1, 300))
    for m in (1, 17, 299):
        heads(torch.ones(m, 4), empty)
    assert not compilations
    heads(torch.ones(300, 8), empty)
    assert len(compilations) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="this test needs a GPU")
@pytest.mark.parametrize("settings", [{}, {"split.k": 4}], ids=["plain", "with a workspace"])
def test_every_precompiled_size_on_a_gpu(settings, compilations):
    gemm = tilec.load("gemm", set={"TC": "f32", **settings})
    a, b = (torch.randint(-3, 4, (rows, 2048), device="cuda").half() for rows in (300, 256))
    gemm.precompile(a[:1], b, M=range(1, 301))
    for m in range(1, 301, 7):
        assert torch.equal(gemm(a[:m], b), (a[:m].double() @ b.double().T).float())
    assert not compilations


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"N": 4}, "a range or a list for one size"),
        ({"N": [1.5]}, "the size N takes integers"),
        ({"N": []}, "there are no sizes"),
        ({"M": [1]}, 'convert has no size "M"'),
        ({"N": [-1]}, "sizes go from 0"),
    ],
)
def test_precompile_mistakes(args, message):
    with pytest.raises(tilec.Error, match=message):
        tilec.load("convert", device="emu:gfx942").precompile(**args)
