"""Layers and models from quantised folders, against the weights that the folders were written from."""

import pickle

import pytest
import torch
from compare import assert_close, exact, normal
from formats import FORMATS, mxfp4_experts, write
from models import assert_same_logits, tiny, tokens

import tilec
from tilec import nn

pytestmark = pytest.mark.usefixtures("interpreted")


def stored_layer(name, format, n, k):
    tensors, weights = FORMATS[format][0](n, k)
    return {f"{name}.{part}": tensor for part, tensor in tensors.items()}, weights


@pytest.mark.parametrize("format", ["act-order", "awq", "fp8 block", "fp8 static", "w8a8", "nvfp4"])
@torch.no_grad()
def test_a_layer(where, format, tmp_path):
    (tensors, weights), bias = stored_layer("up", format, 64, 256), normal(64)
    write(tmp_path, {"quantization_config": FORMATS[format][1]}, {**tensors, "up.bias": bias})
    layer = nn.load_linear(tmp_path, "up", device=where)
    assert layer.quantize_input == ("8" in format)
    x = torch.randint(-8, 9, (2, 8, 256)).bfloat16()
    # With this as each block's largest, rounding the input to 8 bits loses nothing.
    x[..., ::128] = {"w8a8": 127, "fp8 block": 14}.get(format, 1)
    for twin in (
        layer,
        pickle.loads(pickle.dumps(layer.half())).bfloat16(),
        torch.compile(layer, backend="aot_eager", fullgraph=True),
    ):
        assert_close(twin(x.to(where)), exact(x) @ exact(weights).T + exact(bias))


def test_layers_are_joined_and_plain_ones_stay_plain(tmp_path):
    (k, k_weights), (v, v_weights) = stored_layer("k", "gptq", 16, 64), stored_layer("v", "gptq", 8, 64)
    head, x = normal(8, 64), normal(3, 64, dtype=torch.float16)
    write(
        tmp_path,
        {"quantization_config": FORMATS["gptq"][1], "torch_dtype": "float16"},
        {**k, **v, "head.weight": head},
    )
    assert_close(nn.load_linear(tmp_path, "k", "v")(x), exact(x) @ exact(torch.cat([k_weights, v_weights])).T)
    for dtype, expected in ((None, torch.float16), (torch.float32, torch.float32)):
        layer = nn.load_linear(tmp_path, "head", dtype=dtype)
        assert (
            type(layer) is nn.Linear
            and layer.weight.dtype == expected
            and torch.equal(layer.weight, head.to(expected))
        )


@torch.no_grad()
def stored_model(kind, format, **options):
    """Returns a model in f32, and the configuration and tensors of a checkpoint that has the same weights."""
    model, tensors = tiny(kind, **options), {}

    def quantise(layer, weight):
        stored, weights = stored_layer(layer, format, *weight.shape)
        tensors.update(stored)
        weight.copy_(weights)

    for name, parameter in model.named_parameters():
        owner = name.rpartition(".")[0]
        if name.endswith("_proj.weight") and format:
            quantise(owner, parameter)
        elif name.endswith("_proj") and kind == "gpt_oss":
            stored, weights = mxfp4_experts(*parameter.mT.shape)
            tensors.update({f"{name}_{part}": tensor for part, tensor in stored.items()})
            parameter.copy_(weights.mT)
        elif name.endswith("_proj"):
            projections = ["gate_proj", "up_proj"] if name.endswith("gate_up_proj") else ["down_proj"]
            for e, matrix in enumerate(parameter):
                for projection, rows in zip(projections, matrix.chunk(len(projections)), strict=True):
                    quantise(f"{owner}.{e}.{projection}", rows)
        else:
            tensors[name] = parameter.half()
    quantization = {"quant_method": "mxfp4"} if kind == "gpt_oss" else format and FORMATS[format][1]
    return (
        model,
        {**model.config.to_diff_dict(), "dtype": "float16", "quantization_config": quantization},
        tensors,
    )


@pytest.mark.parametrize(
    "kind, format, options",
    [
        ("llama", "act-order", {"tie_word_embeddings": True}),
        ("qwen3_moe", "awq", {}),
        ("gpt_oss", None, {"num_local_experts": 3, "num_experts_per_tok": 2, "num_hidden_layers": 1}),
    ],
)
@torch.no_grad()
def test_a_model(where, kind, format, options, tmp_path):
    reference, config, tensors = stored_model(kind, format, **options)
    write(tmp_path, config, tensors)
    model, ids = nn.load_model(tmp_path, device=where), tokens(2, 8)
    assert model.dtype == torch.float16 and torch.uint8 in {buffer.dtype for buffer in model.buffers()}
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == ("tie_word_embeddings" in options)
    assert_same_logits(model(ids.to(where)).logits, reference(ids).logits)


@pytest.mark.parametrize("kind, format", [("qwen2", None), ("qwen2_moe", "w8a16"), ("qwen3_moe", "nvfp4")])
@torch.no_grad()
def test_a_model_generates(kind, format, tmp_path):
    reference, config, tensors = stored_model(kind, format, num_hidden_layers=1)
    write(tmp_path, config, tensors)
    (tmp_path / "generation_config.json").write_text('{"max_new_tokens": 3}')
    generated = nn.load_model(tmp_path, dtype=torch.float32).generate(tokens(1, 4))
    assert torch.equal(generated, reference.generate(tokens(1, 4), max_new_tokens=3))


UP, NORM = "model.layers.0.mlp.up_proj", "model.norm.weight"


@pytest.mark.parametrize(
    "changes, settings, message",
    [
        ({f"{UP}.scales": None}, {}, f"{UP}.scales"),
        ({f"{UP}.scales": torch.ones(3, 128)}, {}, f"{UP}.scales"),
        ({NORM: None}, {}, f"has no tensor {NORM}"),
        ({NORM: torch.ones(7)}, {}, rf"{NORM} in .* has the shape \[7\], and config.json asks for \[128\]"),
        ({NORM: torch.ones(128).to(torch.float8_e4m3fn)}, {}, f"{NORM} in .* is torch.float8_e4m3fn"),
        ({}, {"intermediate_size": 256}, r"gate_proj in .* has the shape \[128, 128\]"),
        ({}, {"attention_bias": True}, "has no tensor model.layers.0.self_attn.q_proj.bias"),
        ({}, {"quantization_config": {"quant_method": "novel"}}, r"q_proj\..*novel"),
        ({}, {"model_type": "novel"}, "the model_type 'novel'"),
    ],
)
def test_an_inconsistent_checkpoint(changes, settings, message, tmp_path):
    _, config, tensors = stored_model("llama", "awq", num_hidden_layers=1)
    write(
        tmp_path,
        {**config, **settings},
        {name: t for name, t in {**tensors, **changes}.items() if t is not None},
    )
    with pytest.raises(tilec.Error, match=message):
        nn.load_model(tmp_path)


def test_other_mistakes(tmp_path):
    with pytest.raises(tilec.Error, match="config.json"):
        nn.load_model(tmp_path)
    _, config, tensors = stored_model("llama", "awq")
    write(tmp_path, {**config, "num_hidden_layers": 1}, tensors)
    with pytest.warns(UserWarning, match="no place for 23 of the tensors .* such as model.layers.1"):
        nn.load_model(tmp_path)
    with pytest.raises(tilec.Error, match="has no layer absent"):
        nn.load_linear(tmp_path, "absent")
    with pytest.raises(tilec.Error, match="dtype is torch.int8"):
        nn.load_linear(tmp_path, UP, dtype=torch.int8)
