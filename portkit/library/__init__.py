"""Ready-made kernels. Each is an ordinary spec, with inputs to check it on and a float64 NumPy reference."""

from portkit.language.kernel import Kernel
from portkit.library.activations import cross_entropy, softmax, swiglu
from portkit.library.norms import add_rmsnorm, layernorm, rmsnorm
from portkit.library.products import attention, matmul

__all__ = [
    "KERNELS",
    "add_rmsnorm",
    "attention",
    "cross_entropy",
    "layernorm",
    "matmul",
    "rmsnorm",
    "softmax",
    "swiglu",
]

KERNELS: dict[str, Kernel] = {
    kernel.spec.name: kernel
    for kernel in (softmax, rmsnorm, layernorm, add_rmsnorm, swiglu, cross_entropy, matmul, attention)
}
