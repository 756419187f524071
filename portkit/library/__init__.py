"""Ready-made kernels. Each is an ordinary spec, with inputs to check it on and a float64 NumPy reference.

Wheels record the module that defines each kernel, so a kernel must stay in its module.
"""

from portkit.library.activations import (
    cross_entropy,
    cross_entropy_backward,
    linear_cross_entropy,
    softmax,
    softmax_backward,
    swiglu,
    swiglu_backward,
)
from portkit.library.attention_gradients import attention_backward, sliding_window_backward, soft_cap_backward
from portkit.library.attentions import (
    block_sparse_attention,
    grouped_query_attention,
    relative_bias_attention,
    sliding_window_attention,
    soft_cap_attention,
    varlen_attention,
)
from portkit.library.decoding import gumbel_sample, mla_decode, paged_decode, rope, top_k_top_p_sample
from portkit.library.experts import grouped_swiglu
from portkit.library.low_precision import (
    block_scaled_matmul,
    hadamard,
    int8_matmul,
    mxfp4_matmul,
    quantize_fp8,
    quantize_int8,
    scaled_matmul,
    w4a16_matmul,
)
from portkit.library.norms import (
    add_rmsnorm,
    add_rmsnorm_backward,
    layernorm,
    layernorm_backward,
    rmsnorm,
    rmsnorm_backward,
)
from portkit.library.products import attention, matmul
from portkit.library.recurrences import gated_delta_rule, selective_scan
from portkit.library.routing import moe_route, moe_sort
from portkit.library.science import axpy, gemv, histogram, jacobi, spmv
from portkit.library.training import adamw, causal_conv1d, dora_compose
from portkit.library.vision import conv2d, group_norm
from portkit.runtime.kernel import Kernel

# In the order of the docs.
__all__ = [  # noqa: RUF022
    "softmax", "rmsnorm", "layernorm", "add_rmsnorm", "swiglu", "cross_entropy", "matmul", "attention",
    "grouped_query_attention", "sliding_window_attention", "soft_cap_attention", "relative_bias_attention",
    "varlen_attention", "attention_backward", "paged_decode",
    "scaled_matmul", "int8_matmul", "w4a16_matmul", "quantize_int8", "quantize_fp8",
    "grouped_swiglu", "gumbel_sample", "rope", "adamw", "dora_compose", "causal_conv1d",
    "linear_cross_entropy", "block_sparse_attention", "mla_decode", "block_scaled_matmul", "mxfp4_matmul", "hadamard",
    "top_k_top_p_sample", "moe_route", "moe_sort", "selective_scan", "gated_delta_rule", "conv2d", "group_norm",
    "spmv", "jacobi", "axpy", "gemv", "histogram",
    "softmax_backward", "rmsnorm_backward", "layernorm_backward", "add_rmsnorm_backward", "swiglu_backward",
    "cross_entropy_backward", "sliding_window_backward", "soft_cap_backward",
    "KERNELS",
]  # fmt: skip

KERNELS: dict[str, Kernel] = {name: globals()[name] for name in __all__ if name != "KERNELS"}
