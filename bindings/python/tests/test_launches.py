"""DLPack, grouped launches and preshuffled inputs. CPU tensors run on the emulator, where layouts matter."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import tilec

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="this test needs a GPU")

COUNT = "kernel count(ids: i32[N]) -> (counts: i32[B]) { grid n in N { atomic counts[ids[n]] += n * 0 + 1 } }"


def load_gemm(**options):
    return tilec.load("gemm", set={"TC": "f32"}, **{"device": "emu:gfx942", **options})


def integers(*shape, device):
    return torch.randint(-3, 4, shape, device=device).half()


def product(a, b):
    return (a.double() @ b.double().T).float()


class Foreign:
    """Another library's tensor, which has DLPack and nothing else."""

    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._tensor.__dlpack_device__()


def test_dlpack(where):
    gemm, a, b = load_gemm(device="interp"), integers(64, 64, device=where).T, integers(48, 64, device=where)
    c = gemm(Foreign(a), Foreign(b))
    assert isinstance(c, torch.Tensor if where == "cuda" else np.ndarray)
    assert torch.equal(torch.from_dlpack(c), product(a, b))
    given = torch.zeros(64, 48, device=where)
    gemm(a, Foreign(b), c=Foreign(given))
    assert torch.equal(given, product(a, b))


def test_dlpack_on_the_host_needs_no_torch():
    program = """if True:
        import sys, numpy, tilec
        x = numpy.arange(3, dtype="f")
        foreign = type("", (), {"__dlpack__": x.__dlpack__, "__dlpack_device__": x.__dlpack_device__})()
        print(tilec.load("convert", device="interp")(foreign).tolist(), "torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[0.0, 1.0, 2.0] False\n"


def test_dlpack_mistakes():
    convert, fixed = tilec.load("convert", device="interp"), np.ones(4, np.float32)
    fixed.flags.writeable = False
    with pytest.raises(tilec.Error, match="y is written, and the array is read-only"):
        convert(np.ones(4, np.float32), y=Foreign(fixed))
    with pytest.raises(tilec.Error, match="argument x is a Foreign, and numpy.from_dlpack fails"):
        convert(Foreign(torch.ones(4, dtype=torch.bfloat16)))


def test_a_grouped_call(where):
    pairs = [
        (integers(m, k, device=where), integers(n, k, device=where))
        for m, n, k in ((5, 32, 64), (70, 16, 128), (0, 16, 64))
    ]
    given = torch.zeros(70, 16, device=where)
    call = load_gemm().group([pairs[0], {"a": pairs[1][0], "b": pairs[1][1], "c": given}, pairs[2]])
    assert call.plan.workspace > 0, "the table of groups"
    for _ in range(2):
        results = call()
        assert results[1] is given
        for c, (a, b) in zip(results, pairs, strict=True):
            assert torch.equal(c, product(a, b))
            a.copy_(integers(*a.shape, device=where))


def test_a_grouped_call_clears_its_own_sums():
    ids, own = np.array([2, 0, 2], np.int32), np.zeros(3, np.int32)
    call = tilec.load("count.tile", source=COUNT, device="interp").group(
        [{"ids": ids, "B": 4}, {"ids": ids, "counts": own}]
    )
    call()
    assert [counts.tolist() for counts in call()] == [[1, 0, 2, 0], [2, 0, 4]]


@needs_gpu
def test_a_grouped_call_in_a_cuda_graph():
    pairs = [
        (integers(m, k, device="cuda"), integers(n, k, device="cuda"))
        for m, n, k in ((5, 32, 64), (70, 16, 128))
    ]
    call, graph = load_gemm().group(pairs), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = call()
    for a, _ in pairs:
        a.copy_(integers(*a.shape, device="cuda"))
    graph.replay()
    assert all(torch.equal(c, product(*pair)) for c, pair in zip(results, pairs, strict=True))


def test_grouped_mistakes():
    gemm, a = load_gemm(device="interp"), torch.ones(4, 8).half()
    for use, message in [
        (lambda: gemm.group([]), "at least one group"),
        (lambda: gemm.group([a, a]), "a group is a tuple of inputs or a dict of arguments, not a Tensor"),
        (lambda: gemm.group([(a, a), (a, a.T)]), "group 1"),
        (lambda: gemm.group([(a, a), (a.float(), a)]), "group 1"),
        (lambda: gemm.group([(a.clone().requires_grad_(), a)])(), "no gradient"),
        (lambda: pickle.dumps(gemm.group([(a, a)])), "cannot be copied or pickled"),
    ]:
        with pytest.raises(tilec.Error, match=message):
            use()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
def test_preshuffle_makes_the_documented_layout(dtype):
    weights = np.random.default_rng(0).integers(0, 256, (2, 32, 128)).astype(dtype)
    e, (n, k) = 16 // weights.itemsize, np.indices((32, 128))
    places = ((n // 16) * (128 // e) + k // e) * 16 * e + (n % 16) * e + k % e
    for packed in (tilec.preshuffle(weights), tilec.preshuffle(torch.from_numpy(weights)).numpy()):
        assert packed.flags.c_contiguous and (packed.reshape(2, -1)[:, places] == weights).all()


def test_a_preshuffled_input(where):
    gemm = pickle.loads(pickle.dumps(load_gemm(preshuffled="b")))
    compiled = torch.compile(lambda a, b: gemm(a, b) + 1, backend="aot_eager", fullgraph=True, dynamic=True)
    for n in (32, 48):
        a, b = integers(8, 128, device=where), integers(n, 128, device=where)
        assert torch.equal(gemm(a, tilec.preshuffle(b)), product(a, b))
        assert torch.equal(compiled(a, tilec.preshuffle(b)), product(a, b) + 1)
    assert gemm.plan(a, tilec.preshuffle(b)).variant != load_gemm().plan(a, b).variant


def test_preshuffled_four_bit_weights_in_a_group():
    x, codes = integers(3, 128, device="cpu"), torch.randint(0, 16, (32, 128), dtype=torch.uint8)
    linear = tilec.load("linear", set={"TW": "u4"}, preshuffled=["w"], device="interp")
    (y,) = linear.group([(x, tilec.preshuffle(codes[:, 0::2] | codes[:, 1::2] << 4))])()
    assert torch.equal(y.float(), product(x, codes))


def test_preshuffled_mistakes():
    a = torch.ones(16, 64).half()
    for use, message in [
        (lambda: tilec.preshuffle(a[:15]), "not 15 of 128"),
        (lambda: tilec.preshuffle(a[0]), "two dimensions"),
        (lambda: load_gemm(preshuffled="c"), "not an input"),
        (lambda: load_gemm(preshuffled="b")(a, a), r"f16\[16, 64\] is not preshuffled"),
        (lambda: load_gemm()(a, tilec.preshuffle(a)), "its rank is 4"),
    ]:
        with pytest.raises(tilec.Error, match=message):
            use()
