"""Plain specs with no backward, each beside the same function in torch, at a model's shapes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

import portkit as pk
from portkit import Tensor, library


@pk.kernel("rows cols, cols -> rows cols")
def rmsnorm(x: Tensor, w: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        out[r, :] = row * pk.rsqrt(pk.sum(row * row, axis=1, keepdims=True) / x.shape[1] + 1e-6) * w[:]


@pk.kernel("rows cols, cols, cols -> rows cols")
def layernorm(x: Tensor, w: Tensor, b: Tensor, out: Tensor):
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :]
        centred = row - pk.sum(row, axis=1, keepdims=True) / cols
        variance = pk.sum(centred * centred, axis=1, keepdims=True) / cols
        out[r, :] = centred * pk.rsqrt(variance + 1e-5) * w[:] + b[:]


@pk.kernel("b channels pixels, channels, channels -> b channels pixels")
def instance_norm(x: Tensor, w: Tensor, bias: Tensor, out: Tensor):
    batch, channels, pixels = x.shape
    for b, c in pk.grid(pk.each(batch), channels):
        plane = x[b, c, :]
        centred = plane - pk.sum(plane, axis=1, keepdims=True) / pixels
        variance = pk.sum(centred * centred, axis=1, keepdims=True) / pixels
        out[b, c, :] = centred * pk.rsqrt(variance + 1e-5) * w[c][:, None] + bias[c][:, None]


@pk.kernel("rows cols -> rows cols")
def softmax(x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        e = pk.exp(row - pk.max(row, axis=1, keepdims=True))
        out[r, :] = e / pk.sum(e, axis=1, keepdims=True)


@pk.kernel("rows classes, rows:i64 -> rows")
def cross_entropy(logits: Tensor, labels: Tensor, out: Tensor):
    for r in pk.grid(logits.shape[0]):
        row = logits[r, :]
        top = pk.max(row, axis=1)
        log_total = top + pk.log(pk.sum(pk.exp(row - top[:, None]), axis=1))
        out[r] = log_total - pk.gather(logits, (r.index, labels[r]))


@pk.kernel("rows cols, rows cols -> rows")
def cosine(x: Tensor, y: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        a, b = x[r, :], y[r, :]
        out[r] = pk.sum(a * b, axis=1) * pk.rsqrt(pk.sum(a * a, axis=1) * pk.sum(b * b, axis=1))


@pk.kernel("rows cols, rows cols -> rows cols")
def swiglu(gate: Tensor, up: Tensor, out: Tensor):
    for r, c in pk.grid(*out.shape):
        g = gate[r, c]
        out[r, c] = g * pk.sigmoid(g) * up[r, c]


@pk.inline
def gelu(z):
    return 0.5 * z * (1 + pk.erf(z * math.sqrt(0.5)))


@pk.kernel("rows cols, cols -> rows cols")
def bias_gelu(x: Tensor, bias: Tensor, out: Tensor):
    for r, c in pk.grid(*out.shape):
        out[r, c] = gelu(x[r, c] + bias[c])


@pk.kernel("b t d, b d, b d -> b t d")
def modulate(x: Tensor, scale: Tensor, shift: Tensor, out: Tensor):
    batch, time, depth = x.shape
    for b, t, c in pk.grid(pk.each(batch), time, depth):
        out[b, t, c] = x[b, t, c] * (1 + scale[b, c]) + shift[b, c]


@pk.kernel("t h 2*half, t half, t half -> t h 2*half")
def rope(x: Tensor, cos: Tensor, sin: Tensor, out: Tensor):
    time, heads, half = x.shape[0], x.shape[1], cos.shape[1]
    for t, h in pk.grid(pk.each(time), heads):
        first, second = x[t, h, :half], x[t, h, half:]
        out[t, h, :half] = first * cos[t, :] - second * sin[t, :]
        out[t, h, half:] = second * cos[t, :] + first * sin[t, :]


@pk.kernel("words d, n:i64 -> n d")
def embedding(table: Tensor, ids: Tensor, out: Tensor):
    for i, c in pk.grid(*out.shape):
        out[i, c] = table[ids[i], c]


@pk.kernel("b time channels, 4 channels -> b time channels")
def short_conv(x: Tensor, w: Tensor, out: Tensor):
    batch, time, channels = x.shape
    for b, t, c in pk.grid(pk.each(batch), time, channels):
        acc = pk.zeros(t, c)
        for lag in range(4):
            acc += x[b, t - lag, c] * w[lag, c]
        out[b, t, c] = acc


@pk.kernel("rows cols -> rows cols")
def running_sum(x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        out[r, :] = pk.cumsum(x[r, :], axis=1)


@pk.kernel("m k, n k, n -> m n")
def linear_gelu(x: Tensor, w: Tensor, bias: Tensor, out: Tensor):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(x.shape[1]):
            acc = pk.dot(x[i, k], w[j, k].T, acc)
        out[i, j] = gelu(acc + bias[j])


@pk.kernel("m k, k n -> m n")
def matmul(a: Tensor, b: Tensor, out: Tensor):
    for i, j in pk.grid(*out.shape):
        out[i, j] = a[i, :] @ b[:, j]


@pk.kernel("b h s d, b h t d, b h t d -> b h s d")
def attention(q: Tensor, k: Tensor, v: Tensor, out: Tensor):
    for b, h, i in pk.grid(pk.each(q.shape[0]), pk.each(q.shape[1]), q.shape[2]):
        score = q[b, h, i, :] @ k[b, h, :, :].T / math.sqrt(q.shape[3])
        e = pk.exp(score - pk.max(score, axis=1, keepdims=True))
        out[b, h, i, :] = e.to(v.dtype) @ v[b, h, :, :] / pk.sum(e, axis=1, keepdims=True)


@dataclass(frozen=True)
class Case:
    kernel: pk.Kernel
    function: Callable
    # A shape stands for floats that want a gradient, and a function of the sizes' scale for any other input.
    inputs: tuple
    # Other implementations, each with a backward of its own. One is imported only when it is called.
    others: dict[str, Callable] = field(default_factory=dict)
    scale: float = 1.0

    def tensors(self, device, dtype, size=int):
        generator = torch.Generator(device).manual_seed(0)

        def normal(*shape):
            return torch.randn([*map(size, shape)], generator=generator, device=device).to(dtype)

        def below(limit, count):
            return torch.randint(size(limit), (size(count),), generator=generator, device=device)

        return [x(normal, below) if callable(x) else (normal(*x) * self.scale).requires_grad_() for x in self.inputs]


def liger(module, name, *settings):
    def call(*tensors):
        return getattr(__import__(f"liger_kernel.ops.{module}", fromlist=[name]), name).apply(*tensors, *settings)

    return call


def rotated(x, cos, sin):
    (first, second), cos, sin = x.chunk(2, dim=2), cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=2)


def filtered(x, w):
    return sum(F.pad(x, (0, 0, lag, 0))[:, : x.shape[1]] * w[lag] for lag in range(4))


ROWS, HEADS = (16384, 4096), (4, 16, 2048, 64)
CASES = {
    "rmsnorm": Case(
        rmsnorm,
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        (ROWS, ROWS[1:]),
        {"written": library.rmsnorm, "Liger": liger("rms_norm", "LigerRMSNormFunction", 1e-6, 0.0, "llama", False)},
    ),
    "layernorm": Case(
        layernorm,
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        (ROWS, ROWS[1:], ROWS[1:]),
        {"written": library.layernorm, "Liger": liger("layer_norm", "LigerLayerNormFunction", 1e-5)},
    ),
    "instance norm": Case(
        instance_norm, lambda x, w, b: F.instance_norm(x, weight=w, bias=b), ((32, 256, 3136), (256,), (256,))
    ),
    "softmax": Case(softmax, lambda x: x.softmax(1), (ROWS,), {"written": library.softmax}),
    "cross entropy": Case(
        cross_entropy,
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        ((4096, 32000), lambda normal, below: below(32000, 4096)),
    ),
    "cosine": Case(cosine, F.cosine_similarity, (ROWS, ROWS)),
    "swiglu": Case(swiglu, lambda g, up: F.silu(g) * up, ((4096, 14336),) * 2, {"written": library.swiglu}),
    "bias and gelu": Case(bias_gelu, lambda x, b: F.gelu(x + b), (ROWS, ROWS[1:])),
    "modulate": Case(
        modulate, lambda x, a, b: x * (1 + a[:, None]) + b[:, None], ((16, 1024, 3072), (16, 3072), (16, 3072))
    ),
    "rope": Case(rope, rotated, ((16384, 32, 128), *[lambda normal, below: normal(16384, 64)] * 2)),
    "embedding": Case(
        embedding, lambda x, ids: F.embedding(ids, x), ((32000, 2048), lambda normal, below: below(32000, 16384))
    ),
    "short convolution": Case(short_conv, filtered, ((8, 2048, 2048), (4, 2048))),
    "running sum": Case(running_sum, lambda x: x.cumsum(1), (ROWS,)),
    "linear and gelu": Case(
        linear_gelu, lambda x, w, b: F.gelu(F.linear(x, w, b)), ((8192, 1024), (4096, 1024), (4096,)), scale=0.2
    ),
    "matmul": Case(matmul, torch.matmul, ((4096, 4096),) * 2, {"written": library.matmul}),
    "attention": Case(
        attention,
        lambda q, k, v: (q @ k.mT / math.sqrt(q.shape[3])).softmax(3) @ v,
        (HEADS,) * 3,
        {
            "written": lambda q, k, v: library.attention(q, k, v, scale=q.shape[3] ** -0.5),
            "SDPA": F.scaled_dot_product_attention,
        },
    ),
}


def shrunk(size):
    """Small enough for the interpreter. A length that is twice another stays so."""
    return {64: 8, 128: 16, 4: 4}.get(size, 3 + size % 29)
