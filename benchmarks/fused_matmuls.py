"""Two fused matmuls, written as a user would, each beside the same thing in torch."""

import math

import portkit as pk
from portkit import Tensor


@pk.kernel("m k, k n, n -> m n")
def matmul_bias_gelu(a: Tensor, b: Tensor, bias: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        x = acc + bias[j][None, :]
        out[i, j] = 0.5 * x * (1 + pk.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@pk.kernel("m k, k n, k n -> m n")
def gate_up_swiglu(x: Tensor, w_gate: Tensor, w_up: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        gate, up = pk.zeros(i, j), pk.zeros(i, j)
        for k in pk.tiles(x.shape[1]):
            tokens = x[i, k]
            gate = pk.dot(tokens, w_gate[k, j], gate)
            up = pk.dot(tokens, w_up[k, j], up)
        out[i, j] = gate * pk.sigmoid(gate) * up


def matmul_bias_gelu_in_torch(a, b, bias):
    from torch import addmm, nn

    return nn.functional.gelu(addmm(bias, a, b), approximate="tanh")


def gate_up_swiglu_in_torch(x, w_gate, w_up):
    from torch import nn

    return nn.functional.silu(x @ w_gate) * (x @ w_up)
