"""Writes random weights as each tool stores them. A writer returns its tensors, and the weights that they mean."""

import json

import torch
from safetensors.torch import save_file

GROUP = 64
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def words(nibbles, order=range(8)):
    """Packs the last dimension, eight to an i32, from the lowest bits up."""
    eights = nibbles.unflatten(-1, (-1, 8)).long()
    return sum(eights[..., source] << 4 * place for place, source in enumerate(order)).int().contiguous()


def scales(*shape, typical):
    """Short fractions, which every 16-bit type holds."""
    return torch.randint(8, 16, shape) / 16 * typical


def integers(n, k, groups):
    codes, zeros, scale = (
        torch.randint(0, 16, (n, k)),
        torch.randint(7, 9, (n, k // GROUP)),
        scales(n, k // GROUP, typical=2**-6),
    )
    return codes, zeros, scale, (codes - zeros[:, groups]) * scale[:, groups]


def gptq(n, k, act_order=False):
    groups = (torch.randperm(k) if act_order else torch.arange(k)) // GROUP
    codes, zeros, scale, weights = integers(n, k, groups)
    return {
        "qweight": words(codes).T,
        "qzeros": words(zeros.T - 1),
        "scales": scale.T.half(),
        "g_idx": groups.int(),
    }, weights


def awq(n, k):
    codes, zeros, scale, weights = integers(n, k, torch.arange(k) // GROUP)
    order = 0, 2, 4, 6, 1, 3, 5, 7
    return {
        "qweight": words(codes.T, order),
        "qzeros": words(zeros.T, order),
        "scales": scale.T.half(),
    }, weights


def fp8_block(n, k):
    codes, scale = torch.randn(n, k).to(torch.float8_e4m3fn), scales(-(-n // 128), k // 128, typical=2**-3)
    return {"weight": codes, "weight_scale_inv": scale}, codes.float() * scale.repeat_interleave(
        128, 0
    ).repeat_interleave(128, 1)[:n]


def fp8_static(n, k):
    codes = torch.randn(n, k).to(torch.float8_e4m3fn)
    return {
        "weight": codes,
        "weight_scale": torch.tensor(0.375),
        "input_scale": torch.tensor(0.25),
    }, codes.float() * 0.375


def int8(n, k):
    codes, scale = torch.randint(-127, 128, (n, k), dtype=torch.int8), scales(n, 1, typical=2**-9)
    return {"weight": codes, "weight_scale": scale}, codes * scale


def half_floats(*shape):
    codes = torch.randint(0, 16, shape)
    return (codes[..., 0::2] | codes[..., 1::2] << 4).to(torch.uint8), E2M1[codes]


def nvfp4(n, k):
    (packed, values), scale = half_floats(n, k), scales(n, k // 16, typical=2)
    tensors = {
        "weight": packed,
        "weight_scale": scale.to(torch.float8_e4m3fn),
        "weight_scale_2": torch.tensor(2**-6),
    }
    return tensors, values * scale.repeat_interleave(16, 1) * 2**-6


def mxfp4_experts(e, n, k):
    (blocks, values), exponents = half_floats(e, n, k // 32, 32), torch.randint(-6, -4, (e, n, k // 32))
    return {"blocks": blocks, "scales": (exponents + 127).to(torch.uint8)}, (
        values * 2.0 ** exponents[..., None]
    ).flatten(2)


INT8 = {"num_bits": 8, "type": "int", "symmetric": True}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": GROUP}
FORMATS = {
    "gptq": (gptq, GPTQ),
    "act-order": (lambda n, k: gptq(n, k, act_order=True), {**GPTQ, "desc_act": True}),
    "awq": (awq, {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}),
    "fp8 block": (
        fp8_block,
        {"quant_method": "fp8", "weight_block_size": [128, 128], "activation_scheme": "dynamic"},
    ),
    "fp8 static": (fp8_static, {"quant_method": "fp8", "activation_scheme": "static"}),
    "w8a8": (
        int8,
        {
            "quant_method": "compressed-tensors",
            "config_groups": {"all": {"weights": INT8, "input_activations": {**INT8, "dynamic": True}}},
        },
    ),
    "w8a16": (int8, {"quant_method": "compressed-tensors", "config_groups": {"all": {"weights": INT8}}}),
    "nvfp4": (nvfp4, {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
}


def write(folder, config, tensors):
    """In two shards, so that a layer's tensors lie in both."""
    files = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file(
            {name: t.contiguous().clone() for name, t in tensors.items() if files[name] == file},
            folder / file,
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text(json.dumps(config))
