"""The problem of each op."""

from collections.abc import Callable

from .attention import attention, attention_backward
from .conv import conv
from .decode import paged_decode
from .experts import moe, topk_softmax
from .problem import Case, Problem
from .rows import add_rmsnorm, argmax, cumsum, layernorm, rope, softmax, swiglu_fp8

OPS: list[Callable[..., Problem]] = [
    attention, attention_backward, paged_decode, add_rmsnorm, layernorm, softmax, rope,
    swiglu_fp8, topk_softmax, cumsum, argmax, moe, conv,
]  # fmt: skip


def parse_case(row: dict[str, str]) -> Case:
    sizes = (term.split("=") for term in row["sizes"].split())
    op = {op.__name__: op for op in OPS}[row["op"]]
    return Case(row["id"], op, {name: int(value) for name, value in sizes})
