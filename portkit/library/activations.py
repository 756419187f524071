"""Softmax, cross entropy and SwiGLU."""

import math

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal


@pk.kernel("rows cols -> rows cols")
def softmax(x: Tensor, out: Tensor) -> None:
    """The softmax of each row."""
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        e = pk.exp(row - pk.max(row, axis=1, keepdims=True))
        out[r, :] = e / pk.sum(e, axis=1, keepdims=True)


@pk.kernel("rows classes, rows:i64 -> rows:f32")
def cross_entropy(logits: Tensor, labels: Tensor, out: Tensor) -> None:
    """Each row's loss, in one pass over its logits. A label that is not a class, such as -100, gives 0."""
    rows, classes = logits.shape
    for r in pk.grid(rows):
        top, total = pk.full(r, value=-math.inf), pk.zeros(r)
        for c in pk.tiles(classes):
            scores = logits[r, c]
            new_top = pk.maximum(top, pk.max(scores, axis=1))
            # While every logit so far is masked to -inf, subtracting the maximum would give NaN.
            shift = pk.where(new_top == -math.inf, 0.0, new_top)
            total = total * pk.exp(top - shift) + pk.sum(pk.exp(scores - shift[:, None]), axis=1)
            top = new_top
        label = labels[r]
        loss = top - pk.gather(logits, (r.index, label)) + pk.log(total)
        out[r] = pk.where((label >= 0) & (label < classes), loss, 0.0)


@pk.kernel("rows cols, rows cols -> rows cols")
def swiglu(gate: Tensor, up: Tensor, out: Tensor) -> None:
    """`silu(gate) * up`."""
    for r, c in pk.grid(*out.shape):
        g = gate[r, c]
        out[r, c] = g * pk.sigmoid(g) * up[r, c]


def log_sum_exp(x: Array) -> Array:
    """Along the last axis, which stays."""
    return np.asarray(np.logaddexp.reduce(x, axis=-1, keepdims=True))


def _softmax(x: Array) -> Array:
    return np.asarray(np.exp(x - log_sum_exp(x)))


def _cross_entropy(logits: Array, labels: Array) -> Array:
    is_label = labels[:, None] == np.arange(logits.shape[1])
    return np.asarray(np.sum(log_sum_exp(logits) - logits, axis=1, where=is_label))


def _swiglu(gate: Array, up: Array) -> Array:
    return np.asarray(gate * np.exp(-np.logaddexp(0, -gate)) * up)


def _softmax_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"x": normal(rng, dtype, rows, cols, scale=3)}


def _loss_inputs(rng: np.random.Generator, rows: int = 37, classes: int = 1001, dtype: str = "f32") -> Arguments:
    labels = rng.integers(max(classes, 1), size=rows)
    labels[4::5] = -100
    return {"logits": normal(rng, dtype, rows, classes, scale=3), "labels": labels}


def _swiglu_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"gate": normal(rng, dtype, rows, cols, scale=3), "up": normal(rng, dtype, rows, cols)}


softmax.case(_softmax_inputs, reference=_softmax)
cross_entropy.case(_loss_inputs, reference=_cross_entropy)
swiglu.case(_swiglu_inputs, reference=_swiglu)
