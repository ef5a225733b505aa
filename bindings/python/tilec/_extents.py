"""The formulas by which the library gives an output's extents for inputs of any size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ._tensors import holds_pairs

Evaluator = Callable[[Mapping[str, Any]], Any]

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda x, y: (x + y - 1) // y,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def evaluator(extent: Any, example: Mapping[str, Any]) -> Evaluator:
    """Returns a function of arguments that have the example's types and ranks."""
    match extent:
        case ["number", name]:
            return operator.itemgetter(name)
        case ["extent", name, dim]:
            factor = 2 if holds_pairs(example[name]) and dim == example[name].ndim - 1 else 1
            return lambda args: args[name].shape[dim] * factor
        case ["-", x, 0] | ["/", x, 1]:
            return evaluator(x, example)
        case [symbol, x, y]:
            apply, left, right = _OPERATORS[symbol], evaluator(x, example), evaluator(y, example)
            return lambda args: apply(left(args), right(args))
    return lambda _: extent
