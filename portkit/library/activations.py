"""Softmax, cross entropy and SwiGLU, and their gradients."""

import math
from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal
from portkit.library.parts import linear, weigh


@pk.kernel("*rows cols -> *rows cols")
def softmax(x: Tensor, out: Tensor) -> None:
    """The softmax of each row."""
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        e = pk.exp(row - pk.max(row, axis=1, keepdims=True))
        out[r, :] = e / pk.sum(e, axis=1, keepdims=True)


@pk.kernel("*rows classes, *rows:i64 -> *rows:f32")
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


@pk.kernel("*rows d, classes d, *rows:i64 -> *rows:f32", autocast=True)
def linear_cross_entropy(hidden: Tensor, weight: Tensor, labels: Tensor, out: Tensor) -> None:
    """`cross_entropy(hidden @ weight.T, labels)`, without storing the logits."""
    classes = weight.shape[0]
    for r in pk.grid(hidden.shape[0]):
        label = labels[r]
        top, total, picked = pk.full(r, value=-math.inf), pk.zeros(r), pk.zeros(r)
        for c in pk.tiles(classes):
            logits = linear(hidden, weight, r, c)
            _, _, top, total = weigh(logits, top, total)
            picked += pk.sum(pk.where(c.index == label[:, None], logits, 0), axis=1)
        out[r] = pk.where((label >= 0) & (label < classes), top - picked + pk.log(total), 0.0)


@pk.kernel("*rows cols, *rows cols -> *rows cols")
def swiglu(gate: Tensor, up: Tensor, out: Tensor) -> None:
    """`silu(gate) * up`."""
    for r, c in pk.grid(*out.shape):
        g = gate[r, c]
        out[r, c] = g * pk.sigmoid(g) * up[r, c]


@pk.kernel("*rows cols, *rows cols -> *rows cols")
def softmax_backward(dy: Tensor, y: Tensor, dx: Tensor) -> None:
    """The gradient of softmax's input, from its output `y`."""
    for r in pk.grid(y.shape[0]):
        incoming, row = dy[r, :], y[r, :]
        dx[r, :] = row * (incoming - pk.sum(incoming * row, axis=1, keepdims=True))


@pk.kernel("*rows classes, *rows:i64, *rows -> *rows classes")
def cross_entropy_backward(logits: Tensor, labels: Tensor, dloss: Tensor, dlogits: Tensor) -> None:
    """The gradient of cross_entropy's logits. It is 0 in a row whose label is not a class."""
    rows, classes = logits.shape
    for r in pk.grid(rows):
        row, label = logits[r, :], labels[r][:, None]
        e = pk.exp(row - pk.max(row, axis=1, keepdims=True))
        chance = e / pk.sum(e, axis=1, keepdims=True)
        gradient = pk.where(pk.arange(classes) == label, chance - 1, chance) * dloss[r][:, None]
        dlogits[r, :] = pk.where((label >= 0) & (label < classes), gradient, 0.0)


@pk.kernel("*rows cols, *rows cols, *rows cols -> *rows cols, *rows cols")
def swiglu_backward(dy: Tensor, gate: Tensor, up: Tensor, dgate: Tensor, dup: Tensor) -> None:
    """The gradients of swiglu's inputs."""
    for r, c in pk.grid(*dy.shape):
        g, incoming = gate[r, c], dy[r, c]
        opening = pk.sigmoid(g)
        dgate[r, c] = incoming * up[r, c] * opening * (1 + g * (1 - opening))
        dup[r, c] = incoming * (g * opening)


@softmax.backward
def _softmax_gradient(dy: Any, *, out: Any) -> Any:
    return softmax_backward(dy, out)


@cross_entropy.backward
def _cross_entropy_gradient(dloss: Any, *, logits: Any, labels: Any) -> Any:
    return cross_entropy_backward(logits, labels, dloss), None


@swiglu.backward
def _swiglu_gradients(dy: Any, *, gate: Any, up: Any) -> Any:
    return swiglu_backward(dy, gate, up)


def log_sum_exp(x: Array) -> Array:
    """Along the last axis, which stays."""
    return np.asarray(np.logaddexp.reduce(x, axis=-1, keepdims=True))


def _softmax(x: Array) -> Array:
    return np.asarray(np.exp(x - log_sum_exp(x)))


def _cross_entropy(logits: Array, labels: Array) -> Array:
    is_label = labels[:, None] == np.arange(logits.shape[1])
    return np.asarray(np.sum(log_sum_exp(logits) - logits, axis=1, where=is_label))


def _linear_cross_entropy(hidden: Array, weight: Array, labels: Array) -> Array:
    return _cross_entropy(hidden @ weight.T, labels)


def _swiglu(gate: Array, up: Array) -> Array:
    return np.asarray(gate * np.exp(-np.logaddexp(0, -gate)) * up)


def _softmax_backward(dy: Array, y: Array) -> Array:
    return np.asarray(dy * y - y * np.einsum("rc,rc->r", dy, y)[:, None])


def _cross_entropy_backward(logits: Array, labels: Array, dloss: Array) -> Array:
    is_label = labels[:, None] == np.arange(logits.shape[1])
    return np.where(is_label.any(axis=1, keepdims=True), (_softmax(logits) - is_label) * dloss[:, None], 0)


def _swiglu_backward(dy: Array, gate: Array, up: Array) -> tuple[Array, Array]:
    opening, closing = np.exp(-np.logaddexp(0, -gate)), np.exp(-np.logaddexp(0, gate))
    return dy * up * (opening + gate * opening * closing), _swiglu(gate, dy)


def _softmax_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"x": normal(rng, dtype, rows, cols, scale=3)}


def _labels(rng: np.random.Generator, rows: int, classes: int) -> Array:
    labels = rng.integers(max(classes, 1), size=rows)
    labels[4::5] = -100
    return labels


def _loss_inputs(rng: np.random.Generator, rows: int = 37, classes: int = 1001, dtype: str = "f32") -> Arguments:
    labels = _labels(rng, rows, classes)
    return {"logits": normal(rng, dtype, rows, classes, scale=3), "labels": labels}


def _linear_loss_inputs(
    rng: np.random.Generator, rows: int = 37, d: int = 40, classes: int = 301, dtype: str = "f32"
) -> Arguments:
    hidden, weight = normal(rng, dtype, rows, d), normal(rng, dtype, classes, d, scale=3 * max(d, 1) ** -0.5)
    return {"hidden": hidden, "weight": weight, "labels": _labels(rng, rows, classes)}


def _swiglu_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"gate": normal(rng, dtype, rows, cols, scale=3), "up": normal(rng, dtype, rows, cols)}


def _dsoftmax_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    dy = normal(rng, dtype, rows, cols)
    return {"dy": dy, "y": _softmax(normal(rng, "f32", rows, cols, scale=3)).astype(dy.dtype)}


def _dloss_inputs(rng: np.random.Generator, rows: int = 37, classes: int = 1001, dtype: str = "f32") -> Arguments:
    return {**_loss_inputs(rng, rows, classes, dtype), "dloss": normal(rng, "f32", rows)}


def _dswiglu_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"dy": normal(rng, dtype, rows, cols), **_swiglu_inputs(rng, rows, cols, dtype)}


softmax.case(_softmax_inputs, reference=_softmax)
cross_entropy.case(_loss_inputs, reference=_cross_entropy)
linear_cross_entropy.case(_linear_loss_inputs, reference=_linear_cross_entropy)
swiglu.case(_swiglu_inputs, reference=_swiglu)
softmax_backward.case(_dsoftmax_inputs, reference=_softmax_backward)
cross_entropy_backward.case(_dloss_inputs, reference=_cross_entropy_backward)
swiglu_backward.case(_dswiglu_inputs, reference=_swiglu_backward)
