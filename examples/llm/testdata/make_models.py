"""Writes tiny random models, each with the logits that transformers gives for some tokens,
in f32, and the largest relative error that it makes of a token's logits in f16.

    python make_models.py FOLDER [WIDTH]

WIDTH is that of a head, 16 by default. The models in this folder were written with that.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def families(width: int) -> dict[str, dict[str, Any]]:
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": width}
    return {
        "llama": {"rope_scaling": LLAMA3_ROPE},
        "qwen2": {"tie_word_embeddings": True},
        "qwen3_moe": {**experts, "norm_topk_prob": True, "mlp_only_layers": [0]},
    }


def write(folder: Path, family: str, width: int, own: dict[str, Any]) -> None:
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        family, hidden_size=2 * width, intermediate_size=2 * width, head_dim=width, num_attention_heads=4,
        num_key_value_heads=2, num_hidden_layers=2, vocab_size=48, **own,
    )  # fmt: skip
    model = AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        spread = weight.shape[-1] ** -0.5 if weight.dim() > 1 else 0.3
        weight.normal_(1 if "norm" in name else 0, spread)
    model.half().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    tokens = torch.randint(config.vocab_size, (2, width + 3))
    rounded, logits = model(tokens).logits, model.float()(tokens).logits
    error = ((rounded - logits).norm(dim=-1) / logits.norm(dim=-1)).max()
    expected = {"tokens": tokens.int(), "logits": logits, "f16_error": error}
    save_file(expected, folder.with_suffix(".safetensors"))


if __name__ == "__main__":
    width = int(sys.argv[2]) if len(sys.argv) > 2 else 16
    with torch.no_grad():
        for family, own in families(width).items():
            write(Path(sys.argv[1]) / family, family, width, own)
