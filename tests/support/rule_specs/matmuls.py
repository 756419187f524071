import numpy as np

import portkit as pk
from support.rules import bf16, e4m3, rule, whole


@pk.inline
def product(a, b, out):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        out[i, j] = acc


@pk.kernel("m k:i8, k n:i8 -> m n:i32")
def i8_accumulates_in_i32(a, b, out):
    product(a, b, out)


@rule(i8_accumulates_in_i32)
def _(rng):
    a, b = (whole(rng, *shape, dtype=np.int8, low=120, high=128) for shape in ((5, 1301), (1301, 9)))
    return {"a": a, "b": b}, {"out": a.astype(int) @ b.astype(int)}


@pk.kernel("m k:f64, k n:f64 -> m n")
def f64_accumulates_in_f64(a, b, out):
    product(a, b, out)


@rule(f64_accumulates_in_f64, 1e-13)
def _(rng):
    a, b = rng.standard_normal((19, 45)), rng.standard_normal((45, 21))
    return {"a": a, "b": b}, {"out": np.einsum("mk,kn", a, b)}


@pk.kernel("m k:e4m3, k n:e4m3 -> m n:f32")
def fp8_accumulates_in_f32(a, b, out):
    product(a, b, out)


@rule(fp8_accumulates_in_f32)
def _(rng):
    a, b = whole(rng, 19, 75, dtype=e4m3), whole(rng, 75, 21, dtype=e4m3)
    return {"a": a, "b": b}, {"out": a.astype(float) @ b.astype(float)}


@pk.kernel("m k:f16, k n:f16 -> m n:f32")
def dot_ignores_what_does_not_exist(a, b, out):
    for i, j in pk.grid(*out.shape):
        acc = 0
        for k in pk.tiles(1, a.shape[1] - 2):
            acc += (1 / a[i, k]).to(pk.f16) @ (b[k, j] + 1).to(pk.f16)
        out[i, j] = acc


@rule(dot_ignores_what_does_not_exist)
def _(rng):
    a, b = (2 ** whole(rng, 19, 45, low=-2, high=3)).astype(np.float16), whole(rng, 45, 21, dtype=np.float16)
    b[0] = b[-2:] = np.nan
    return {"a": a, "b": b}, {"out": (1 / a.astype(float))[:, 1:-2] @ (b.astype(float) + 1)[1:-2]}


@pk.kernel("m n, n, m -> m:f32, n:f32, ():f32")
def vectors_dot_too(a, x, y, right, left, inner):
    for i in pk.grid(a.shape[0]):
        acc = pk.full(i, value=1)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], x[k], acc)
        right[i] = acc
    for j in pk.grid(a.shape[1]):
        left[j] = y[:] @ a[:, j]
    inner[()] = pk.dot(x[:], x[:], 2)


@rule(vectors_dot_too)
def _(rng):
    a, x, y = whole(rng, 21, 37), whole(rng, 37), whole(rng, 21)
    arguments = {"a": a.astype(bf16), "x": x.astype(bf16), "y": y.astype(bf16)}
    return arguments, {"right": a @ x + 1, "left": y @ a, "inner": x @ x + 2}


@pk.kernel("m k, k n -> m n")
def f32_operands_keep_every_bit(a, b, out):
    product(a, b, out)


@rule(f32_operands_keep_every_bit)
def _(rng):
    a, b = whole(rng, 33, 20, low=1 << 15, high=1 << 16), whole(rng, 20, 17)
    return {"a": a, "b": b}, {"out": a.astype(float) @ b}


@pk.kernel("m k, n k -> m n")
def tf32_is_close(a, b, out):
    for i, j in pk.grid(*out.shape):
        out[i, j] = pk.dot(a[i, :], b[j, :].T, precision="tf32")


@rule(tf32_is_close, 2.0**-9)
def _(rng):
    a, b = rng.random((33, 24), np.float32), rng.random((17, 24), np.float32)
    return {"a": a, "b": b}, {"out": a.astype(float) @ b.T}
