"""A kernel that no library ships: add a residual, normalise each row, and gate it, in one trip through memory.

python examples/fused_norm.py [cuda|hip|sycl|triton]
portkit render examples/fused_norm.py --to cuda
"""

import sys

import numpy as np

import portkit as pk
from portkit import Tensor


@pk.inline
def silu(x):
    return x * pk.sigmoid(x)


@pk.kernel("rows cols, rows cols, rows cols, cols -> rows cols")
def fused_norm(x: Tensor, residual: Tensor, gate: Tensor, weight: Tensor, out: Tensor, *, eps: float = 1e-6) -> None:
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :] + residual[r, :]
        mean_square = pk.sum(row * row, axis=1, keepdims=True) / cols
        out[r, :] = row * pk.rsqrt(mean_square + eps) * weight[:] * silu(gate[r, :])


def in_numpy(x, residual, gate, weight, eps=1e-6):
    row = x + residual
    return row / np.sqrt(np.mean(row**2, axis=1, keepdims=True) + eps) * weight * gate / (1 + np.exp(-gate))


def main(target=None):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in [(37, 1000)] * 3 + [(1000,)]]
    result = fused_norm.using(target=target)(*arrays)
    expected = in_numpy(*(array.astype(np.float64) for array in arrays))
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
    error = np.abs(result - expected).max()
    print(f"fused_norm on {target or 'the interpreter'} matches float64 NumPy; the largest error is {error:.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
