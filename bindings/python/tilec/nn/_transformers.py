"""The attention implementation "tilec" of `transformers`. Importing this registers it.

A model asks for its mask once in each forward pass, and hands that to every layer. Where the kernel can
express the mask, that is a `Causal`. Any other is SDPA's tensor, and SDPA then computes the attention.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import causal_mask_function, prepare_padding_mask, sdpa_mask
from transformers.utils.import_utils import is_tracing

from .. import Error, PerformanceWarning
from ._attention import WIDEST_HEAD, Packing, attend, attention_kernel, pack, takes_head

NAME = "tilec"
_CAUSAL, _FULL = attention_kernel(True), attention_kernel(False)


class Causal(NamedTuple):
    packing: Packing | None  # None if no token is padding, and the last query stands at the last key
    window: int
    # With a static cache, generate makes the mask and the model asks for it again. This tells it from padding.
    ndim: int = 4


def adopt(model: Any) -> None:
    """Makes a model use the kernel, or says why it cannot."""
    config = model.config.get_text_config()
    if not model.is_backend_compatible() or not model._supports_sdpa:
        raise Error("the model does not take both SDPA and other attention implementations")
    if getattr(config, "attention_dropout", 0):
        raise Error(f"attention_dropout is {config.attention_dropout}, and the kernel has no dropout")
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    if not takes_head(width):
        raise Error(f"the heads are {width} wide, and the kernel takes multiples of 8 up to {WIDEST_HEAD}")
    model.set_attn_implementation(NAME)
    if model.config._attn_implementation != NAME:
        raise Error("the model cannot change its attention implementation")
    model._tilec_attention = attention  # Unpickling then imports this module.


def mask(**request: Any) -> Causal | Tensor | None:
    padding = request.get("attention_mask")
    if isinstance(padding, Causal):
        return padding
    queries, keys, key_offset = request["q_length"], request["kv_length"], request["kv_offset"]
    if padding is not None:
        padding = prepare_padding_mask(padding, keys, key_offset)[:, key_offset : key_offset + keys]  # type: ignore[index]
    window = _window(request, padding)
    if window is None:
        dense: Tensor | None = sdpa_mask(**{**request, "allow_is_causal_skip": False})
        return dense
    first = (
        request["q_offset"] - key_offset
    )  # the key at which the first query stands; a tensor with a static cache
    if padding is None and not isinstance(first, Tensor) and first + queries == keys:
        return Causal(None, window)
    places = torch.arange(keys, device=request["device"])
    kept = (places < first + queries).expand(request["batch_size"], keys)
    if padding is not None:
        kept = kept & padding
    return Causal(pack(kept.index_select(1, places[:queries] + first), kept), window)


def _window(request: dict[str, Any], padding: Tensor | None) -> int | None:
    """Returns 0 for a plain causal mask, the size of a sliding window, or None for a mask that the kernel lacks."""
    if request["mask_function"] is causal_mask_function:
        return 0
    window: int | None = request.get("local_size")
    config = request["config"]
    # `transformers` forbids the skip whenever it has added a rule of its own, as for packed sequences.
    is_sliding = request.get("allow_is_causal_skip") and window == getattr(config, "sliding_window", None)
    if window is None or not is_sliding or getattr(config, "attention_chunk_size", None):
        return None
    if request["kv_length"] <= window:
        return 0
    return window if padding is None or _has_no_gaps(padding) else None


def _has_no_gaps(padding: Tensor) -> bool:
    """The model's window counts padding and the kernel's does not, which matters only between two tokens."""
    if is_tracing(padding):
        return False
    runs = padding[:, 0].int() + (padding[:, 1:] & ~padding[:, :-1]).sum(1)
    return bool((runs <= 1).all())


def attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Causal | Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if options.get("output_attentions"):
        raise Error(
            'the kernel keeps no attention weights; call model.set_attn_implementation("eager") for those'
        )
    lacking = (
        "dropout" if dropout else "a position bias" if options.get("position_bias") is not None else None
    )
    if not takes_head(key.shape[-1]) or not takes_head(value.shape[-1]):
        lacking = "heads of this width"
    key, value, cap = key.to(query.dtype), value.to(query.dtype), options.get("softcap")
    if isinstance(attention_mask, Causal):
        if lacking:
            raise Error(f'the kernel does not take {lacking}; call model.set_attn_implementation("sdpa")')
        return attend(
            _CAUSAL, query, key, value, attention_mask.packing, scaling, attention_mask.window, cap
        ), None
    is_causal = (
        getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    )
    if attention_mask is None and not is_causal and not lacking:
        return attend(_FULL, query, key, value, None, scaling, 0, cap), None
    if not torch.compiler.is_compiling():
        message = f"tilec's attention does not take {lacking or 'this mask'}, so PyTorch's runs in its place"
        warnings.warn(message, PerformanceWarning, stacklevel=1)
    return sdpa_attention_forward(module, query, key, value, attention_mask, dropout, scaling, **options)


AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, mask)
