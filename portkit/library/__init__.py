"""Ready-made kernels. Each is an ordinary spec, with inputs to check it on and a float64 NumPy reference.

Wheels record the module that defines each kernel, so a kernel must stay in its module.
"""

from portkit.library.activations import (
    cross_entropy,
    cross_entropy_backward,
    softmax,
    softmax_backward,
    swiglu,
    swiglu_backward,
)
from portkit.library.attention_gradients import attention_backward, sliding_window_backward, soft_cap_backward
from portkit.library.attentions import (
    grouped_query_attention,
    relative_bias_attention,
    sliding_window_attention,
    soft_cap_attention,
    varlen_attention,
)
from portkit.library.decoding import gumbel_sample, paged_decode, rope
from portkit.library.experts import grouped_swiglu
from portkit.library.low_precision import int8_matmul, quantize_fp8, quantize_int8, scaled_matmul, w4a16_matmul
from portkit.library.norms import (
    add_rmsnorm,
    add_rmsnorm_backward,
    layernorm,
    layernorm_backward,
    rmsnorm,
    rmsnorm_backward,
)
from portkit.library.products import attention, matmul
from portkit.library.science import axpy, gemv, histogram, jacobi, spmv
from portkit.library.training import adamw, causal_conv1d, dora_compose
from portkit.runtime.kernel import Kernel

# In the order of the docs.
__all__ = [  # noqa: RUF022
    "softmax", "rmsnorm", "layernorm", "add_rmsnorm", "swiglu", "cross_entropy", "matmul", "attention",
    "grouped_query_attention", "sliding_window_attention", "soft_cap_attention", "relative_bias_attention",
    "varlen_attention", "attention_backward", "paged_decode",
    "scaled_matmul", "int8_matmul", "w4a16_matmul", "quantize_int8", "quantize_fp8",
    "grouped_swiglu", "gumbel_sample", "rope", "adamw", "dora_compose", "causal_conv1d",
    "spmv", "jacobi", "axpy", "gemv", "histogram",
    "softmax_backward", "rmsnorm_backward", "layernorm_backward", "add_rmsnorm_backward", "swiglu_backward",
    "cross_entropy_backward", "sliding_window_backward", "soft_cap_backward",
    "KERNELS",
]  # fmt: skip

KERNELS: dict[str, Kernel] = {name: globals()[name] for name in __all__ if name != "KERNELS"}
