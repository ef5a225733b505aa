"""Swapped `transformers` models in f16, against the unswapped ones in f32 on the CPU."""

import copy
import subprocess
import sys

import pytest
import torch
from compare import assert_close
from models import assert_same_logits, tiny, tokens

import tilec
from tilec import nn

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("error:tilec's attention")]

SLIDING = {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}


def swapped(reference, where, **options):
    model = copy.deepcopy(reference).to(where, torch.float16)
    assert nn.swap(model, **options).swapped["attention"] == "Attention"
    return model


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "qwen2_moe", "qwen3_moe"])
@torch.no_grad()
def test_logits(where, kind):
    reference, ids = tiny(kind), tokens(2, 8)
    model = copy.deepcopy(reference).to(where, torch.float16)
    report = nn.swap(model)
    assert list(model.state_dict()) == list(reference.state_dict())
    routers = {f"model.layers.{i}.mlp.gate" for i in range(2) if "moe" in kind}
    assert set(report.left_alone) == {"model.embed_tokens", "model.rotary_emb", *routers}
    assert not any(type(m) is torch.nn.Linear for m in model.modules())
    assert_same_logits(model(ids.to(where)).logits, reference(ids).logits)


@pytest.mark.parametrize("padding", [[0, 1, 2], [6, 7], [0, 3, 4]], ids=["left", "right", "gaps"])
@torch.no_grad()
def test_padding(where, padding):
    reference, ids, mask = tiny("llama"), tokens(2, 8), torch.ones(2, 8, dtype=torch.bool)
    mask[0, padding] = False
    logits = swapped(reference, where)(ids.to(where), attention_mask=mask.long().to(where)).logits.cpu()
    assert logits.isfinite().all()
    assert_same_logits(logits[mask], reference(ids, attention_mask=mask).logits[mask])


@pytest.mark.parametrize(
    "kind, options, cache",
    [("llama", {}, None), ("llama", {}, "static"), ("qwen2", {}, "static"), ("qwen2", SLIDING, None)],
)
@torch.no_grad()
def test_generate(where, kind, options, cache):
    reference, ids, mask = tiny(kind, **options), tokens(2, 8), torch.ones(2, 8, dtype=torch.long)
    mask[0, :3] = 0
    result = swapped(reference, where).generate(
        ids.to(where),
        attention_mask=mask.to(where),
        max_new_tokens=3,
        do_sample=False,
        cache_implementation=cache,
        disable_compile=True,
        output_logits=True,
        return_dict_in_generate=True,
    )
    for row, start in enumerate((3, 0)):  # Each row alone, with no padding and no cache.
        expected = reference(result.sequences[row : row + 1, start:-1].cpu(), use_cache=False).logits[0, -3:]
        assert_same_logits(torch.stack(result.logits)[:, row], expected)


@torch.no_grad()
def test_several_tokens_after_a_cache():
    reference, ids = tiny("qwen3"), tokens(2, 8)
    model = swapped(reference, "cpu")
    cache = model(ids[:, :5]).past_key_values
    assert_same_logits(model(ids[:, 5:], past_key_values=cache).logits, reference(ids).logits[:, 5:])


@pytest.mark.parametrize("case", ["own mask", "packed", "window with a gap"])
@torch.no_grad()
def test_other_masks_fall_back_with_a_warning(case):
    reference, ids, gap = tiny("qwen2", **SLIDING), tokens(2, 8), torch.ones(2, 8, dtype=torch.long)
    gap[0, 4] = 0
    options = {
        "own mask": {"attention_mask": (torch.rand(2, 1, 8, 8) > 0.5) | torch.eye(8, dtype=torch.bool)},
        "packed": {"position_ids": torch.arange(8)[None] % 4, "use_cache": False},
        "window with a gap": {"attention_mask": gap},
    }[case]
    with pytest.warns(tilec.PerformanceWarning, match="does not take this mask"):
        logits = swapped(reference, "cpu")(ids, **options).logits
    assert_same_logits(logits[gap > 0], reference(ids, **options).logits[gap > 0])


@torch.no_grad()
def test_a_swapped_model_compiles(where):
    reference, ids, mask = tiny("qwen3_moe"), tokens(2, 8), torch.ones(2, 8, dtype=torch.bool)
    mask[0, :3] = False
    model = torch.compile(swapped(reference, where), backend="aot_eager", fullgraph=True)
    logits = model(ids.to(where), attention_mask=mask.to(where)).logits.cpu()
    assert_same_logits(logits[mask], reference(ids, attention_mask=mask).logits[mask])


@torch.no_grad()
def test_generate_compiles_its_steps():
    from transformers import CompileConfig

    model, mask = (
        swapped(tiny("llama", num_hidden_layers=1), "cpu"),
        torch.tensor([[0, 1, 1, 1], [1, 1, 1, 1]]),
    )
    graphs = []
    config = CompileConfig(
        backend=lambda graph, inputs, **_: graphs.append(graph) or graph, fullgraph=True, mode=None
    )
    config._compile_all_devices = True
    options = {"attention_mask": mask, "max_new_tokens": 5, "do_sample": False}
    compiled = model.generate(tokens(2, 4), cache_implementation="static", compile_config=config, **options)
    assert torch.equal(compiled, model.generate(tokens(2, 4), **options)) and len(graphs) == 1


def test_a_swapped_model_trains():
    reference, ids = tiny("qwen3", tie_word_embeddings=True), tokens(2, 8)
    model = swapped(reference, "cpu")
    assert model.lm_head.weight is model.model.embed_tokens.weight
    for each in (model, reference):
        each.train()(ids, labels=ids).loss.backward()
    for got, expected in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(got.grad, expected.grad, roundings=10)


@torch.no_grad()
def test_quantising_a_model():
    """Weights that are whole steps, with one of 127 in each row, lose nothing in int8."""
    reference, ids = tiny("qwen2_moe"), tokens(2, 8)
    for name, parameter in reference.named_parameters():
        if "_proj" in name and parameter.ndim > 1:
            parameter.copy_((parameter * 256).round().clamp(-127, 127) / 256)[..., 0] = 127 / 256
    model = copy.deepcopy(reference).half()
    nn.swap(model)
    report = nn.swap(model, "int8", skip="*.1.self_attn")
    first = model.model.layers[0]
    assert first.self_attn.q_proj.weight.dtype == first.mlp.experts.down_proj.dtype == torch.int8
    assert report.swapped["lm_head"] == report.swapped["model.layers.0.mlp.shared_expert_gate"] == "Linear"
    assert report.left_alone["model.layers.1.self_attn"] == "it matches skip"
    assert_same_logits(model(ids).logits, reference(ids).logits)


@torch.no_grad()
def test_a_pickled_model_runs_in_another_process(tmp_path):
    model, ids = swapped(tiny("llama", num_hidden_layers=1), "cpu", weights="int4"), tokens(1, 4)
    torch.save((model, ids, model(ids).logits), tmp_path / "saved")
    run = "import sys, torch; m, x, y = torch.load(sys.argv[1], weights_only=False); assert torch.equal(m(x).logits, y)"
    subprocess.run([sys.executable, "-c", run, tmp_path / "saved"], check=True)


@torch.no_grad()
def test_what_computes_something_else_is_left_alone():
    reference, ids = tiny("gemma", attention_dropout=0.1), tokens(2, 8)
    model = copy.deepcopy(reference).half()
    model.lm_head.register_forward_hook(lambda *_: None)
    assert str(nn.swap(model)).splitlines() == [
        "Swapped: 14 Linear",
        "Left alone: model.embed_tokens: tilec.nn has no GemmaTextScaledWordEmbedding",
        "Left alone: model.layers.*.input_layernorm (2): GemmaRMSNorm does not compute x / sqrt(mean x² + eps) · weight",
        "Left alone: model.layers.*.post_attention_layernorm (2): GemmaRMSNorm does not compute x / sqrt(mean x² + eps) · weight",
        "Left alone: model.norm: GemmaRMSNorm does not compute x / sqrt(mean x² + eps) · weight",
        "Left alone: model.rotary_emb: tilec.nn has no GemmaRotaryEmbedding",
        "Left alone: lm_head: it has hooks, which a new module would lose",
        "Left alone: attention: attention_dropout is 0.1, and the kernel has no dropout",
    ]
    assert_same_logits(model(ids).logits, reference(ids).logits)
    left = nn.swap(tiny("qwen3_moe", hidden_act="gelu")).left_alone
    assert left["model.layers.0.mlp.experts"] == "Qwen3MoeExperts does not gate by silu(gate) · up"


def test_a_module_in_two_places_stays_one():
    shared = torch.nn.Linear(8, 8)
    model = torch.nn.Sequential(shared, torch.nn.ReLU(), shared)
    assert nn.swap(model, "fp8") == nn.Report({"0": "QuantizedLinear", "2": "QuantizedLinear"}, {})
    assert model[0] is model[2]


def test_mistakes_change_nothing():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8))
    for options, message in [
        ({"weights": "fp4"}, "the formats are"),
        ({"quantize_input": True}, "quantize_input needs"),
        ({"skip": ["lm_head"]}, "matches no module"),
    ]:
        with pytest.raises(tilec.Error, match=message):
            nn.swap(model, **options)
    with pytest.raises(tilec.Error, match="use from_torch"):
        nn.swap(model[0])
    assert type(model[0]) is torch.nn.Linear
