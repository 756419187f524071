"""An optimiser step, an adapter's compose step, and the short convolution of state-space models."""

import math

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal, positive
from portkit.library.parts import silu


@pk.kernel("*n!, *n, *n!, *n!", differentiable=False)
def adamw(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    *,
    step: int,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
) -> None:
    """Updates `param` and its gradient's running `mean` and mean `square` in place. The first `step` is 1."""
    pk.require(step >= 1 and 0 <= beta1 < 1 and 0 <= beta2 < 1)
    rate, unbias = lr / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)
    for i in pk.grid(param.shape[0]):
        p, g = param[i], grad[i]
        m = beta1 * mean[i] + (1 - beta1) * g
        v = beta2 * square[i] + (1 - beta2) * g * g
        param[i] = p * (1 - lr * weight_decay) - rate * m / (pk.sqrt(v) * unbias + eps)
        mean[i], square[i] = m, v


@pk.kernel("*rows cols, *rows cols, cols, cols -> *rows cols")
def dora_compose(base: Tensor, lora: Tensor, magnitude: Tensor, norm: Tensor, out: Tensor, *, scale: float) -> None:
    """What DoRA adds to a layer's `base` output: `(g - 1) * base + g * scale * lora`, where `g = magnitude / norm`.

    g stays near 1, so `g * (base + scale * lora) - base` would cancel.
    """
    for r, c in pk.grid(*out.shape):
        g = magnitude[c] / norm[c]
        out[r, c] = (g - 1) * base[r, c] + g * scale * lora[r, c]


@pk.kernel("b time channels, width channels, channels -> b time channels")
def causal_conv1d(x: Tensor, w: Tensor, bias: Tensor, out: Tensor, *, activate: bool = False) -> None:
    """Filters each channel over its last `width` steps, with `w[-1]` on the newest. `activate` applies SiLU."""
    batch, time, channels = x.shape
    width = w.shape[0]
    for b, t, c in pk.grid(pk.each(batch), time, channels):
        acc = pk.zeros(t, c) + bias[c]
        for lag in range(width):
            acc += x[b, t - lag, c] * w[width - 1 - lag, c]
        out[b, t, c] = silu(acc) if activate else acc


def _adamw(
    param: Array,
    grad: Array,
    mean: Array,
    square: Array,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> tuple[Array, Array, Array]:
    mean, square = mean + (grad - mean) * (1 - beta1), square + (grad**2 - square) * (1 - beta2)
    direction = mean / (1 - beta1**step) / (np.sqrt(square / (1 - beta2**step)) + eps)
    return param - lr * (direction + weight_decay * param), mean, square


def _dora_compose(base: Array, lora: Array, magnitude: Array, norm: Array, scale: float) -> Array:
    return np.asarray(magnitude * (base + scale * lora) / norm - base)


def _causal_conv1d(x: Array, w: Array, bias: Array, activate: bool = False) -> Array:
    padded = np.pad(x, ((0, 0), (len(w), 0), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(w), axis=1)[:, 1:]
    out = np.einsum("btcw,wc->btc", windows, w) + bias
    return np.asarray(out / (1 + np.exp(-out)) if activate else out)


def _adamw_inputs(rng: np.random.Generator, n: int = 5003, dtype: str = "f32") -> Arguments:
    tensors = {name: normal(rng, dtype, n) for name in ("param", "grad", "mean")} | {"square": positive(rng, dtype, n)}
    return tensors | {"step": 3, "lr": 0.25, "beta1": 0.8, "beta2": 0.95, "eps": 0.01, "weight_decay": 0.125}


def _dora_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    base, lora = normal(rng, dtype, rows, cols), normal(rng, dtype, rows, cols)
    magnitude, norm = positive(rng, dtype, cols), positive(rng, dtype, cols)
    return {"base": base, "lora": lora, "magnitude": magnitude, "norm": norm, "scale": 0.5}


def _conv_inputs(
    rng: np.random.Generator, b: int = 2, time: int = 37, channels: int = 75, width: int = 4, dtype: str = "f32"
) -> Arguments:
    x, w = normal(rng, dtype, b, time, channels), normal(rng, dtype, width, channels)
    return {"x": x, "w": w, "bias": normal(rng, dtype, channels), "activate": True}


adamw.case(_adamw_inputs, reference=_adamw)
dora_compose.case(_dora_inputs, reference=_dora_compose)
causal_conv1d.case(_conv_inputs, reference=_causal_conv1d)
