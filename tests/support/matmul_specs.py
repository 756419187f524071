"""Products in the arrangements that take different paths to the tensor cores, each with its answer in NumPy.

On small integers every one is exact, whatever the order of summation.
"""

import ml_dtypes
import numpy as np

import portkit as pk
from portkit import Tensor


@pk.kernel("m k, k n -> m n:f32")
def plain(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m n:i32")
def integers(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j, dtype=pk.i32)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m n")
def tf32(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc, precision="tf32")
        out[i, j] = acc


@pk.kernel("m k, k n -> m n:f32")
def shortened(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(8, a.shape[1] - 16):
            acc = pk.dot(a[i, k], b[k + 8, j], acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m n:f32")
def gathered(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i.index * 7 % a.shape[0], k], b[k, j], acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m n:f32")
def computed(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], (b[k, j] + 1).to(a.dtype), acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m n:f32")
def unpacked_left(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot((a[i, k] - b[k, 0]).to(pk.bf16), b[k, j].to(pk.bf16), acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m n:f32")
def nibbles(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            byte, zero = a[i, k].view(pk.u8), a[i, 0, None].view(pk.u8)
            acc = pk.dot(((byte >> 4) - zero).to(pk.bf16), b[k, j].to(pk.bf16), acc)
            acc = pk.dot((byte & 7).to(pk.f16), ((b[k, j].view(pk.u8) >> 1) % 4 - 2).to(pk.f16), acc)
        out[i, j] = acc


@pk.kernel("m k, k n -> m:f32")
def nested(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i in pk.grid(a.shape[0]):
        best = pk.full(i, value=-1e9)
        for j in pk.tiles(b.shape[1]):
            acc = pk.zeros(i, j)
            for k in pk.tiles(a.shape[1]):
                acc = pk.dot(a[i, k], b[k, j], acc)
            best = pk.maximum(best, pk.max(acc, axis=1))
        out[i] = best


@pk.kernel("m k, k n -> m n:f32")
def swapping(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        this, that = pk.zeros(i, j), pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            this, that = that, pk.dot(a[i, k], b[k, j], this)
        out[i, j] = this + that


@pk.kernel("m k, k n -> m k:f32")
def chained(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i in pk.grid(a.shape[0]):
        rows, acc = a[i, :], pk.zeros(i, a.shape[1])
        for j in pk.tiles(b.shape[1]):
            columns = b[:, j]
            hidden = pk.where(i.index[:, None] + 40 >= j.index[None, :], pk.dot(rows, columns), 0.0)
            acc = pk.dot(pk.minimum(pk.maximum(hidden, 0.0), 8.0).to(a.dtype), columns.T, acc)
        out[i, :] = acc


@pk.kernel("m k, k n -> k n:f32")
def chained_transposed(a: Tensor, b: Tensor, out: Tensor) -> None:
    for j in pk.grid(b.shape[1]):
        columns, acc = b[:, j], pk.zeros(a.shape[1], j)
        for i in pk.tiles(a.shape[0]):
            rows = a[i, :]
            acc = pk.dot(rows.T, pk.minimum(pk.maximum(pk.dot(rows, columns), 0.0), 8.0).to(a.dtype), acc)
        out[:, j] = acc


REFERENCES = {
    plain: np.matmul,
    integers: np.matmul,
    tf32: np.matmul,
    shortened: lambda a, b: a[:, 8:-16] @ b[16:-8],
    gathered: lambda a, b: a[np.arange(len(a)) * 7 % len(a)] @ b,
    computed: lambda a, b: a @ (b + 1),
    unpacked_left: lambda a, b: (a - b[:, 0]) @ b,
    nibbles: lambda a, b: (a % 256 // 16 - a[:, :1] % 256) @ b + a % 8 @ (b % 256 // 2 % 4 - 2),
    nested: lambda a, b: (a @ b).max(axis=1),
    swapping: np.matmul,
    chained: lambda a, b: np.clip(np.tril(a @ b, 40), 0, 8) @ b.T,
    chained_transposed: lambda a, b: a.T @ np.clip(a @ b, 0, 8),
}


def name_of(value):
    return getattr(value, "__name__", None)


def check_matmul(call, kernel, m, n, k, dtype=ml_dtypes.bfloat16, orders="CC"):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-2, 3, (m, k)).astype(float), rng.integers(-2, 3, (k, n)).astype(float)
    expected = REFERENCES[kernel](a, b)
    out = np.full(expected.shape, 77, np.int32 if kernel is integers else np.float32)
    call(a=a.astype(dtype, order=orders[0]), b=b.astype(dtype, order=orders[1]), out=out)
    np.testing.assert_array_equal(out, expected)
