"""tilec.nn's layers, against PyTorch's operations in float64. Few shapes are used, since a GPU compiles for each."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from compare import assert_close, exact, normal
from torch.nn import functional

import tilec
from tilec import nn

pytestmark = pytest.mark.usefixtures("interpreted")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="this test needs a GPU")

FORMATS = [("fp8", False), ("int8", False), ("int4", False), ("fp8", True), ("int8", True)]


def torch_linear(where):
    return torch.nn.Linear(256, 64).to(where, torch.bfloat16)


def dequantized(weight, scale, zero, rows, columns):
    codes = weight.cpu()
    if zero is not None:
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2)
    n, k = codes.shape[-2:]

    def spread(blocks):
        return exact(blocks).repeat_interleave(rows, -2).repeat_interleave(columns, -1)[..., :n, :k]

    return (codes.double() - (0 if zero is None else spread(zero))) * spread(scale)


def weights_of(layer):
    if layer.scale is None:
        return dequantized(layer.weight, layer.row_scale[:, None], None, 1, 256)
    return dequantized(layer.weight, layer.scale, layer.zero, 1, 128)


def test_importing_tilec_needs_no_torch():
    check = "import sys, tilec; assert 'torch' not in sys.modules; tilec.nn.Linear; assert 'transformers' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_linear_and_its_gradients(where, backend):
    source = torch_linear(where)
    layer, reference = nn.Linear.from_torch(source), copy.deepcopy(source).cpu().double()
    assert layer.weight is source.weight and layer.bias is source.bias
    x, dy = normal(2, 8, 256, device=where).requires_grad_(), normal(2, 8, 64, device=where)
    x64 = exact(x).requires_grad_()
    y = (torch.compile(layer, backend=backend, fullgraph=True) if backend else layer)(x)
    assert y.dtype == torch.bfloat16
    y.backward(dy)
    reference(x64).backward(exact(dy))
    assert_close(y, reference(x64))
    for got, expected in ((x, x64), (layer.weight, reference.weight), (layer.bias, reference.bias)):
        assert_close(got.grad, expected.grad)


def test_linear_in_other_uses():
    layer = nn.Linear(16, 8, bias=False)
    assert layer(torch.ones(16)).shape == (8,) and layer(torch.ones(0, 3, 16)).shape == (0, 3, 8)
    x = normal(3, 16, dtype=torch.float16)
    y = layer(x)
    y.sum().backward()
    assert (y.dtype, layer.weight.grad.dtype) == (torch.float16, torch.float32), (
        "f32 weights serve a 16-bit input"
    )
    assert_close(layer.weight.grad.half(), exact(x).sum(0).expand(8, 16))

    x = normal(3, 16, dtype=torch.float32).requires_grad_()
    second = []
    for f in (layer, lambda x: x @ layer.weight.T):
        (dx,) = torch.autograd.grad(f(x).square().sum(), x, create_graph=True)
        second += torch.autograd.grad(dx.square().sum(), layer.weight)
    torch.testing.assert_close(*second)


@pytest.mark.parametrize("weights, quantize_input", FORMATS)
def test_quantized_linear(where, weights, quantize_input):
    source, x = torch_linear(where), normal(2, 8, 256, device=where)
    layer = nn.QuantizedLinear.from_torch(source, weights, quantize_input=quantize_input)
    inputs = exact(x)
    if quantize_input:
        step = x.cpu().float().abs().amax(-1, keepdim=True) / (448 if weights == "fp8" else 127)
        codes = x.cpu().float() / step
        inputs = (codes.to(torch.float8_e4m3fn) if weights == "fp8" else codes.round()).double() * step
    y = layer(x)
    assert y.dtype == torch.bfloat16
    assert_close(y, inputs @ weights_of(layer).T + exact(source.bias))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("weights", ["fp8", "int8", "int4"])
def test_quantising_is_off_by_at_most_half_a_step(weights, dtype):
    source = torch.nn.Linear(200, 6, dtype=dtype)  # The second group is short.
    with torch.no_grad():
        source.weight[0], source.weight[1], source.weight[2] = (
            0,
            source.weight[1].abs() + 1,
            source.weight[2] * 1000,
        )
    w = exact(source.weight)
    largest = w.abs().amax(1, keepdim=True)
    groups = functional.pad(w, (0, 56)).view(6, 2, 128)
    spans = (groups.amax(2).clamp(min=0) - groups.amin(2).clamp(max=0)).repeat_interleave(128, 1)[:, :200]
    half_step = {
        "fp8": torch.maximum(w.abs() / 16, largest / 448 / 1024),
        "int8": largest / 254,
        "int4": spans / 30,
    }
    error = (weights_of(nn.QuantizedLinear.from_torch(source, weights)) - w).abs()
    assert (error <= half_step[weights] * (1 + 2 * torch.finfo(dtype).eps)).all(), "the scale is rounded too"


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_rmsnorm_and_its_gradients(where, backend):
    source = torch.nn.RMSNorm(256, eps=0.25)
    source.weight = torch.nn.Parameter(normal(256, device=where))
    layer, x, dy = (
        nn.RMSNorm.from_torch(source),
        normal(2, 8, 256, device=where).requires_grad_(),
        normal(2, 8, 256, device=where),
    )
    x64, gain = exact(x).requires_grad_(), exact(source.weight).requires_grad_()
    y = (torch.compile(layer, backend=backend, fullgraph=True) if backend else layer)(x)
    expected = functional.rms_norm(x64, [256], gain, 0.25)
    y.backward(dy)
    expected.backward(exact(dy))
    for got, wanted in ((y, expected), (x.grad, x64.grad), (source.weight.grad, gain.grad)):
        assert_close(got, wanted)


def plain_attention(q, k, v, key_mask, causal=False, scale=None, window=None, cap=None):
    k, v = (t.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for t in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if cap:
        scores = cap * torch.tanh(scores / cap)
    queries, keys = scores.shape[-2:]
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    visible = key_mask[..., None, None, :].expand(scores.shape)
    if causal:
        visible = (
            visible
            & (behind >= 0)
            & (behind < (window or keys))
            & key_mask[..., None, keys - queries :, None]
        )
    return (scores.masked_fill(~visible, -1e30).softmax(-1) * visible) @ v


@pytest.mark.parametrize(
    "options, queries, padding, backend",
    [
        ({"causal": True}, 24, [], None),
        ({"causal": True}, 24, [], "aot_eager"),
        ({"causal": True, "scale": 0.2, "window": 5}, 20, [0, 1, 2, 3, 4, 5], None),
        ({"causal": True}, 24, [0, 7, 8, 23], "aot_eager"),
        ({"cap": 2.0}, 20, [3, 22, 23], None),
    ],
    ids=["causal", "compiled", "window", "gaps", "full"],
)
def test_attention_and_its_gradients(where, options, queries, padding, backend):
    shapes = (2, 4, queries, 64), (2, 2, 24, 64), (2, 2, 24, 64)
    inputs = [normal(*shape, device=where).requires_grad_() for shape in shapes]
    inputs64, do = [exact(t).requires_grad_() for t in inputs], normal(*shapes[0], device=where)
    key_mask = torch.ones(2, 24, dtype=torch.bool)
    key_mask[0, padding] = False
    layer = nn.Attention(**options)
    run = torch.compile(layer, backend=backend, fullgraph=True, dynamic=True) if backend else layer
    o = run(*inputs, key_mask.to(where) if padding else None)
    expected = plain_attention(*inputs64, key_mask, **options)
    o.backward(do)
    expected.backward(exact(do))
    assert_close(o, expected)
    for got, wanted in zip(inputs, inputs64, strict=True):
        assert_close(got.grad, wanted.grad, roundings=2)  # the probabilities, and the result


@pytest.mark.parametrize("leading", [(), (2, 3)])
def test_attention_agrees_with_pytorchs(leading):
    q, k, v = (normal(*leading, 2, 5, width, dtype=torch.float32) for width in (16, 16, 8))
    for causal in (False, True):
        torch.testing.assert_close(
            nn.Attention(causal)(q, k, v), functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
        )


class TorchExperts(torch.nn.Module):
    def __init__(self, where):
        super().__init__()
        self.gate_up_proj = torch.nn.Parameter(normal(4, 256, 256, device=where) / 16)
        self.down_proj = torch.nn.Parameter(normal(4, 256, 128, device=where) / 16)


def routes(where):
    chosen = torch.rand(2, 8, 5).argsort(-1)[..., :2]  # There is no expert 4.
    return chosen.to(where), torch.rand(2, 8, 2).to(where, torch.bfloat16)


@pytest.mark.parametrize("weights", [None, "fp8", "int8", "int4"])
def test_experts(where, weights):
    source, x, (chosen, shares) = TorchExperts(where), normal(2, 8, 256, device=where), routes(where)
    layer = nn.Experts.from_torch(source, weights)
    gate_up, down = exact(source.gate_up_proj), exact(source.down_proj)
    if weights:
        block = (128 if weights == "fp8" else 1, 128)
        rounded = [
            dequantized(layer.gate_up_proj, layer.gate_up_scale, layer.gate_up_zero, *block),
            dequantized(layer.down_proj, layer.down_scale, layer.down_zero, *block),
        ]
        # For normal values that lie within 3 deviations, and fp8's 3 bits of fraction: a step over the root of 12.
        noise = {"fp8": 1 / 8, "int8": 6 / 254, "int4": 6 / 15}[weights] / 12**0.5
        assert all((r - w).norm() < noise * w.norm() for r, w in zip(rounded, (gate_up, down), strict=True))
        gate_up, down = rounded
    expected = 0
    for e in range(4):
        gate, up = (exact(x) @ gate_up[e].T).chunk(2, -1)
        expected += (exact(shares) * (chosen.cpu() == e)).sum(-1, keepdim=True) * (
            (functional.silu(gate) * up) @ down[e].T
        )
    assert_close(layer(x, chosen, shares), expected, roundings=2)


class Everything(torch.nn.Module):
    """One of each layer, at the shapes of the tests above."""

    def __init__(self, where):
        super().__init__()
        self.norm = nn.RMSNorm(256, device=where, dtype=torch.bfloat16)
        quantized = [
            nn.QuantizedLinear.from_torch(torch_linear(where), w, quantize_input=q) for w, q in FORMATS
        ]
        self.linears = torch.nn.ModuleList([nn.Linear.from_torch(torch_linear(where)), *quantized])
        self.attention = nn.Attention(causal=True)
        self.experts = nn.Experts.from_torch(TorchExperts(where), "fp8")

    def forward(self, x, key_mask, chosen, shares):
        normed = self.norm(x)
        heads = normed.view(*x.shape[:2], 4, 64).transpose(1, 2)
        attended = self.attention(heads, heads[:, :2], heads[:, 2:], key_mask)
        return [attended, self.experts(normed, chosen, shares), *(linear(normed) for linear in self.linears)]


def example(where):
    return normal(2, 8, 256, device=where), (torch.rand(2, 8) > 0.2).to(where), *routes(where)


def same(results, expected):
    return all(torch.equal(a, b) for a, b in zip(results, expected, strict=True))


@torch.no_grad()
def test_layers_survive_saving_and_moving(where):
    model, other, inputs = Everything(where), Everything(where), example(where)
    expected = model(*inputs)
    assert not same(other(*inputs), expected)
    other.load_state_dict(model.state_dict())
    moved = copy.deepcopy(model).cpu().float().to(where, torch.bfloat16)
    for twin in (other, pickle.loads(pickle.dumps(model)), moved):
        assert same(twin(*inputs), expected)
        assert twin.linears[3].scale.stride() == (1, 64)


@torch.no_grad()
def test_casts_leave_quantised_buffers_as_they_are():
    model = Everything("cpu")
    before = {name: (b.dtype, b.contiguous().view(torch.uint8).clone()) for name, b in model.named_buffers()}
    for cast in (model.half, model.bfloat16, model.double, lambda: model.type(torch.float32), model.half):
        cast()
        for name, buffer in model.named_buffers():
            assert buffer.dtype == before[name][0] and torch.equal(
                buffer.contiguous().view(torch.uint8), before[name][1]
            )
    x, *rest = example("cpu")
    assert {y.dtype for y in model(x.half(), *rest)} == {model.linears[1].bias.dtype} == {torch.float16}
    assert {buffer.device.type for buffer in model.to("meta").buffers()} == {"meta"}


@torch.no_grad()
def test_layers_compile(where):
    model, inputs = Everything(where), example(where)
    assert same(torch.compile(model, fullgraph=True, dynamic=True)(*inputs), model(*inputs))


@needs_gpu
@torch.no_grad()
def test_layers_in_a_cuda_graph():
    model, inputs = Everything("cuda"), example("cuda")
    model(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = model(*inputs)
    for _ in range(2):
        for old, new in zip(inputs, example("cuda"), strict=True):
            old.copy_(new)
        graph.replay()
        assert same(results, model(*inputs))


def test_a_state_of_another_format_is_refused():
    fp8, int8 = (nn.QuantizedLinear.from_torch(torch_linear("cpu"), weights) for weights in ("fp8", "int8"))
    with pytest.raises(RuntimeError, match="weight is torch.float8_e4m3fn in the state"):
        int8.load_state_dict(fp8.state_dict())


def test_a_quantised_layer_has_no_gradient():
    y = nn.QuantizedLinear.from_torch(torch_linear("cpu"), "int8")(normal(1, 256).requires_grad_())
    with pytest.raises(tilec.Error, match="no gradient"):
        y.sum().backward()


def test_mistakes():
    linear, head, spoilt = torch_linear("cpu"), normal(1, 2, 3, 16), torch_linear("cpu")
    spoilt.weight.data[0, 0] = torch.nan
    quantize, experts = nn.QuantizedLinear.from_torch, nn.Experts.from_torch(TorchExperts("cpu"))
    for call, message in [
        (
            lambda: nn.Linear(4, 4)(torch.ones(2, 8)),
            r"floats of shape \[\.\.\., 4\], and was given torch.float32 \[2, 8\]",
        ),
        (lambda: nn.RMSNorm(4)(torch.ones(4, dtype=torch.int32)), "takes floats"),
        (lambda: nn.RMSNorm.from_torch(torch.nn.LayerNorm(4, bias=False)), "LayerNorm does not compute"),
        (lambda: quantize(linear, "int3"), "the formats are"),
        (lambda: quantize(linear, "int4", group_size=0), "group_size is 0"),
        (lambda: quantize(linear, "int4", quantize_input=True), "quantize_input needs"),
        (lambda: quantize(torch.nn.Linear(3, 4), "int4"), "even number"),
        (lambda: quantize(spoilt, "fp8"), "NaN"),
        (lambda: nn.Attention(window=4), "needs causal"),
        (lambda: nn.Attention()(head, normal(1, 3, 3, 16), normal(1, 3, 3, 16)), "multiple of HK"),
        (lambda: nn.Attention()(head[..., :12], head[..., :12], head), "12 and 16 wide"),
        (lambda: nn.Attention()(head, head, head, torch.ones(1, 3)), r"key_mask must be bool \[1, 3\]"),
        (lambda: nn.Experts.from_torch(linear), "takes just gate_up_proj and down_proj"),
        (lambda: experts(normal(3, 256), *routes("cpu")), r"\[\.\.\., TOP\]"),
    ]:
        with pytest.raises(tilec.Error, match=message):
            call()
