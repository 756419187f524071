"""The spec that frozen.portkit was built from. Neither may change."""

import math
from types import SimpleNamespace

import portkit as pk

SETTINGS = SimpleNamespace(factors=(1.5, -1.0))


@pk.inline
def scaled(x, settings, which=0):
    return x * settings.factors[which]


@pk.kernel("rows cols -> cols")
def centred(x: pk.Tensor, out: pk.Tensor, *, gain: float, width: pk.Const[int] = 1) -> None:
    means = pk.scratch((x.shape[0], width), pk.f32)
    for r in pk.grid(x.shape[0]):
        means[r, 0] = pk.sum(x[r, :], axis=1) / x.shape[1]
    for r, c in pk.grid(*x.shape):
        total = pk.sum(x[r, c] - means[r, 0][:, None], axis=0)
        pk.atomic_add(out, (c,), scaled(total, SETTINGS) * math.sqrt(min(gain, math.inf)))
