"""Tiny `transformers` models with random weights, and how their logits are compared."""

import torch
import transformers

SIZES = {
    "vocab_size": 128,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "initializer_range": 0.09,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
OPTIONS = {"qwen2_moe": {**EXPERTS, "shared_expert_intermediate_size": 128}, "qwen3_moe": EXPERTS}


def tiny(kind, **options):
    """In f32, with values that f16 holds exactly, and with no bias or gain left at its neutral value."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **{**SIZES, **OPTIONS.get(kind, {}), **options})
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data = (
            (parameter.data + (parameter.ndim == 1) * 0.2 * torch.randn_like(parameter)).half().float()
        )
    return model


def tokens(*shape):
    return torch.randint(1, 128, shape, generator=torch.Generator().manual_seed(1))


def assert_same_logits(got, expected):
    """Each token's f16 logits may be off by eps for each of about ten roundings in a row. A wrong mask gives 100 times that."""
    assert got.shape == expected.shape and got.numel() > 0
    errors = (got.detach().cpu().float() - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.max() <= 10 * torch.finfo(torch.float16).eps
