"""Each test runs on CPU tensors through the interpreter, and on a GPU if there is one."""

import copy
import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import tilec

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="this test needs a GPU")

COUNT = "kernel count(ids: i32[N]) -> (counts: i32[B]) { grid n in N { atomic counts[ids[n]] += n * 0 + 1 } }"
AXPY = "kernel axpy(a: f32, x: f32[N], inout y: f32[N]) { grid n in N { y[n] = a * x[n] + y[n] } }"


def load(name, **options):
    return tilec.load(name, device="interp", **options)


def integers(*shape, dtype=torch.float16, device):
    """Small integers, whose products and sums every type here holds exactly."""
    return torch.randint(-3, 4, shape, device=device).to(dtype)


def product(a, b):
    return (a.double() @ b.double().T).float()


def test_block_scaled_gemm(where):
    a, b = (integers(rows, 256, dtype=torch.float8_e4m3fn, device=where) for rows in (70, 384))
    aq, bq = (integers(rows, 2, dtype=torch.float32, device=where) for rows in (70, 3))
    c = load("gemm_abquant", set={"GN": 128, "TC": "f32"})(a, aq, b, bq)
    weights = b.float() * bq.repeat_interleave(128, 0).repeat_interleave(128, 1)
    torch.testing.assert_close(c, product(a.float() * aq.repeat_interleave(128, 1), weights), rtol=0, atol=0)


def test_one_kernel_meets_other_tensors_strides_and_alignments(where):
    gemm = load("gemm", set={"TC": "f32"})
    store = integers(3 * 64 * 64, device=where)
    b = integers(48, 64, device=where)
    for start in (0, 4096, 1, 0):
        a = store[start : start + 4096].view(64, 64)
        assert torch.equal(gemm(a, b), product(a, b))
        assert torch.equal(gemm(a.T, b), product(a.T, b))
    around = torch.full((64, 50), 99.0, device=where)
    gemm(a, b, c=around[:, 1:49])
    assert torch.equal(around[:, 1:49], product(a, b)) and (around[:, [0, 49]] == 99).all()


def test_scalars_and_inout(where):
    axpy, x, y = load("axpy.tile", source=AXPY), torch.ones(5, device=where), torch.zeros(5, device=where)
    for a in (0.5, 8.0, 2, True):
        assert axpy(a, x, y) is None
    assert y.tolist() == [11.5] * 5


def test_an_output_that_is_added_to_starts_as_zeros(where):
    count, ids = load("count.tile", source=COUNT), torch.tensor([2, 0, 2], dtype=torch.int32, device=where)
    for bins in (3, 3, 4):
        assert count(ids, B=bins).tolist() == [1, 0, 2, 0][:bins]


def test_pairs_of_four_bit_floats(where):
    x = torch.tensor([0x21, 0xF7], dtype=torch.uint8, device=where).view(torch.float4_e2m1fn_x2)
    assert load("convert")(x).tolist() == [0.5, 1, 6, -6]


def test_bad_tensors(where):
    convert, x = load("convert"), torch.ones(4, device=where)
    convert(torch.complex(x, x).imag)
    with pytest.raises(tilec.Error, match="negated"):
        convert(torch.complex(x, x).conj().imag)
    with pytest.raises(tilec.Error, match="float64"):
        convert(x.double())
    with pytest.raises(tilec.Error, match="on one GPU"):
        convert(x, y=x.to("meta"))


def test_one_compiled_graph_serves_every_size(where):
    quantize = load("quantize", set={"TQ": "i8", "GK": 32})
    gemm = load("gemm", set={"TC": "f32"})

    def layer(x, w):
        q, scale = quantize(x + 1)
        return gemm(q, w) * 2, scale

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(layer, backend=counter, fullgraph=True, dynamic=True)
    for m, k in ((5, 64), (33, 160)):
        x, w = integers(m, k, device=where), integers(16, k, dtype=torch.int8, device=where)
        c, scale = compiled(x, w)
        torch.testing.assert_close(scale, (x + 1).float().view(m, -1, 32).abs().amax(-1) / 127)
        assert torch.equal(c, 2 * product(quantize(x + 1)[0], w))
    assert counter.frame_count == 1


def test_compiled_code_sees_what_a_kernel_writes(where):
    axpy, convert, count = load("axpy.tile", source=AXPY), load("convert"), load("count.tile", source=COUNT)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def steps(x, y, ids):
        before = y.clone()
        axpy(3.0, x, y)
        return before, convert(y, y=torch.empty_like(y, dtype=torch.int32)), count(ids, B=y.shape[0])

    x, y = torch.ones(3, device=where), torch.ones(3, device=where)
    results = steps(x, y, torch.tensor([1, 1], dtype=torch.int32, device=where))
    assert [t.tolist() for t in (*results, y)] == [[1, 1, 1], [4, 4, 4], [0, 2, 0], [4, 4, 4]]


def test_copies_of_a_module_compile(where):
    class Linear(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gemm = load("gemm", set={"TC": "f32"})
            self.weight = torch.nn.Parameter(integers(16, 32, device=where), requires_grad=False)

        def forward(self, x):
            return self.gemm(x, self.weight)

    layer, x = Linear(), integers(8, 32, device=where)
    layer(x)
    compiled = torch.compile(copy.deepcopy(layer), backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(x), product(x, layer.weight))


def test_a_saved_module_keeps_its_kernel(where):
    module, x, file = torch.nn.Module(), torch.ones(3, device=where), io.BytesIO()
    module.axpy = load("axpy.tile", source=AXPY)
    module.axpy(1.0, x, x.clone())
    torch.save(module, file)
    del module
    axpy, y = torch.load(io.BytesIO(file.getvalue()), weights_only=False).axpy, x.clone()
    torch.compile(lambda: axpy(2.0, x, y), backend="aot_eager", fullgraph=True)()
    assert y.tolist() == [3, 3, 3]


def test_compiled_code_tells_apart_kernels_that_differ_only_in_an_import(where, tmp_path):
    """PyTorch's caches know an operator by its name alone."""
    source = 'import "f.tile"\nkernel k(x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = f(x[n]) } }'
    (tmp_path / "k.tile").write_text(source)
    names = []

    def backend(graph, inputs):
        names.extend(str(node.target) for node in graph.graph.nodes if node.op == "call_function")
        return graph

    compiled = torch.compile(lambda kernel, x: kernel(x), backend=backend, fullgraph=True)
    for factor in (2, 3, 2):
        (tmp_path / "f.tile").write_text(f"fn f(x: f32) -> f32 = {factor} * x")
        assert compiled(load(tmp_path / "k.tile"), torch.ones(1, device=where)).item() == factor
    assert len(names) == len(set(names)) == 2, "one operator for each text, whatever was loaded before it"


def test_an_extent_that_fixes_a_parameter_is_not_left_dynamic(where):
    source = """kernel twice<D>(x: f32[N, D]) -> (y: f32[N, 2 * D]) {
        grid n in N, d in 2 * D { y[n, d] = x[n, d / 2] }
    }"""
    twice = load("twice.tile", source=source)
    compiled = torch.compile(
        lambda x: twice(x).shape[1] + x, backend="aot_eager", fullgraph=True, dynamic=True
    )
    assert [compiled(torch.zeros(7, d, device=where))[0, 0].item() for d in (4, 6)] == [8, 12]


def test_compiled_code_follows_a_vector_that_comes_as_a_row(where):
    convert = load("convert")
    compiled = torch.compile(
        lambda x: convert(x).shape[0] + x, backend="aot_eager", fullgraph=True, dynamic=True
    )
    assert [compiled(torch.zeros(1, n, device=where))[0, 0].item() for n in (4, 6)] == [4, 6]


@needs_gpu
def test_a_launch_waits_for_the_current_stream():
    convert, x = load("convert"), torch.zeros(1 << 20, device="cuda")
    convert(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(7)
        assert (convert(x) == 7).all()


@needs_gpu
@pytest.mark.parametrize("settings", [{}, {"split.k": 4}], ids=["plain", "with a workspace"])
def test_cuda_graph(settings):
    gemm = load("gemm", set={"TC": "f32", **settings})
    a, b = integers(64, 2048, device="cuda"), integers(128, 2048, device="cuda")
    gemm(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = gemm(a, b) + 1
    for _ in range(3):
        a.copy_(integers(64, 2048, device="cuda"))
        graph.replay()
        assert torch.equal(c, product(a, b) + 1)


@needs_gpu
def test_a_split_launch_takes_its_workspace_from_pytorch():
    gemm = load("gemm", set={"TC": "f32", "split.k": 4})
    a, b = integers(64, 2048, device="cuda"), integers(128, 2048, device="cuda")
    c = gemm(a, b)
    torch.cuda.synchronize()
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            gemm(a, b, c=c.zero_())
            assert torch.cuda.max_memory_allocated() - before >= 4 * c.nbytes, "four partial sums"
            assert torch.cuda.memory_allocated() == before
            assert torch.equal(c, product(a, b))


@needs_gpu
def test_compiled_into_a_cuda_graph():
    gemm, b = load("gemm", set={"TC": "f32"}), integers(128, 256, device="cuda")
    compiled = torch.compile(lambda a: gemm(a, b).relu(), mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        a = integers(64, 256, device="cuda")
        assert torch.equal(compiled(a), product(a, b).relu())


@needs_gpu
def test_an_output_may_not_overlap_an_input():
    convert, x = load("convert"), torch.ones(128, device="cuda")
    convert(x[:64], y=x[64:])
    with pytest.raises(tilec.Error, match="must not share memory"):
        convert(x[:64], y=x[32:96])


def test_an_optional_input_and_a_scalar_in_a_tensor(where):
    source = (
        "kernel f(x: f32[N], b?: f32[N], s: f32) -> (y: f32[N]) { grid n in N { y[n] = x[n] * s + b[n] } }"
    )
    f = load("f.tile", source=source)
    x, s = integers(5, dtype=torch.float32, device=where), torch.tensor(3.0, device=where)
    for call in (f, f, torch.compile(lambda *inputs: f(*inputs), backend="aot_eager", fullgraph=True)):
        assert torch.equal(call(x, None, 2.0), 2 * x)
        assert torch.equal(call(x, x, s), 4 * x)
        assert torch.equal(call(x, None, s.reshape(1, 1)), 3 * x)
