"""PyTorch modules on the stdlib's kernels, and the calls that put them in a model or read them from a checkpoint."""

from ._attention import Attention
from ._experts import Experts
from ._linear import Linear
from ._load import load_linear, load_model
from ._norm import RMSNorm
from ._quantized import QuantizedLinear
from ._swap import Report, swap

__all__ = [
    "Attention",
    "Experts",
    "Linear",
    "QuantizedLinear",
    "RMSNorm",
    "Report",
    "load_linear",
    "load_model",
    "swap",
]
