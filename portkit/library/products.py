"""Matrix multiplication and attention."""

import math
from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.activations import log_sum_exp
from portkit.library.inputs import Arguments, normal


@pk.kernel("m k, k n -> m n", autocast=True)
def matmul(a: Tensor, b: Tensor, out: Tensor) -> None:
    """`a @ b`."""
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        out[i, j] = acc


@pk.kernel("b h s d, b h t d, b h t d -> b h s d", autocast=True)
def attention(q: Tensor, k: Tensor, v: Tensor, out: Tensor, *, scale: float, causal: bool = False) -> None:
    """`softmax(q @ k.T * scale) @ v` for each batch and head. If `causal`, query i sees keys 0 to i."""
    batch, heads, queries, depth = q.shape
    keys = k.shape[2]
    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query = q[b, h, i, :]
        top, total, acc = pk.full(i, value=-math.inf), pk.zeros(i), pk.zeros(i, depth)
        for j in pk.tiles(min(i.stop, keys) if causal else keys):
            score = pk.dot(query, k[b, h, j, :].T) * scale
            if causal:
                score = pk.where(j.index[None, :] <= i.index[:, None], score, -math.inf)
            new_top = pk.maximum(top, pk.max(score, axis=1))
            weight, fade = pk.exp(score - new_top[:, None]), pk.exp(top - new_top)
            total = total * fade + pk.sum(weight, axis=1)
            acc = pk.dot(weight.to(v.dtype), v[b, h, j, :], acc * fade[:, None])
            top = new_top
        out[b, h, i, :] = acc / total[:, None]


@matmul.backward
def _matmul_gradients(dy: Any, *, a: Any, b: Any, needs: frozenset[str]) -> Any:
    return _product_like(a, dy, b.T) if "a" in needs else None, _product_like(b, a.T, dy) if "b" in needs else None


def _product_like(model: Any, left: Any, right: Any) -> Any:
    """`left @ right`, column-major if `model` is, as a layer's `weight.T` is. Autograd would else copy it so."""
    return matmul(right.T, left.T).T if model.stride(0) == 1 and model.stride(1) != 1 else matmul(left, right)


def _matmul(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64))


def _attention(q: Array, k: Array, v: Array, scale: float, causal: bool = False) -> Array:
    if not k.shape[2]:
        # An average of nothing.
        return np.full(q.shape, math.nan)
    scores = q @ k.swapaxes(2, 3) * scale
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=np.bool_), scores, -math.inf)
    return np.asarray(np.exp(scores - log_sum_exp(scores)) @ v)


def _matmul_inputs(rng: np.random.Generator, m: int = 67, k: int = 83, n: int = 45, dtype: str = "f32") -> Arguments:
    return {"a": normal(rng, dtype, m, k), "b": normal(rng, dtype, k, n)}


def _attention_inputs(
    rng: np.random.Generator,
    b: int = 2,
    h: int = 2,
    s: int = 75,
    t: int = 83,
    d: int = 40,
    causal: bool = True,
    dtype: str = "f32",
) -> Arguments:
    q, k, v = (normal(rng, dtype, b, h, length, d) for length in (s, t, t))
    return {"q": q, "k": k, "v": v, "scale": max(d, 1) ** -0.5, "causal": causal}


matmul.case(_matmul_inputs, reference=_matmul)
attention.case(_attention_inputs, reference=_attention)
