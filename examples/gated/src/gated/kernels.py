import portkit as pk
from gated import reference
from portkit import Tensor

# What `portkit tune` tunes for, and what the wheel is fastest at.
SHAPES = [{"rows": 4096, "cols": 2048, "dtype": "bf16"}]


@pk.inline
def inverse_rms(row, cols, eps):
    return pk.rsqrt(pk.sum(row * row, axis=1, keepdims=True) / cols + eps)


@pk.kernel("rows cols, rows cols, cols -> rows cols")
def gated_norm(x: Tensor, gate: Tensor, w: Tensor, out: Tensor, *, eps: float = 1e-6) -> None:
    """`rmsnorm(x) * w * silu(gate)`."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row, g = x[r, :], gate[r, :]
        out[r, :] = row * inverse_rms(row, cols, eps) * w[:] * g * pk.sigmoid(g)


@pk.kernel("rows cols, rows cols, rows cols, cols -> rows cols, rows cols, cols:f32", differentiable=False)
def gated_norm_backward(
    dy: Tensor, x: Tensor, gate: Tensor, w: Tensor, dx: Tensor, dgate: Tensor, dw: Tensor, *, eps: float = 1e-6
) -> None:
    rows, cols = x.shape
    for r in pk.grid(rows):
        row, g = x[r, :], gate[r, :]
        scale, sigmoid = inverse_rms(row, cols, eps), pk.sigmoid(g)
        normed, gated = row * scale, dy[r, :] * g * sigmoid
        inner = gated * w[:]
        dx[r, :] = (inner - normed * pk.sum(inner * normed, axis=1, keepdims=True) / cols) * scale
        dgate[r, :] = dy[r, :] * normed * w[:] * sigmoid * (1 + g * (1 - sigmoid))
        pk.atomic_add(dw, (pk.arange(cols),), pk.sum(gated * normed, axis=0))


@gated_norm.backward
def gradients(dy, *, x, gate, w, eps):
    return gated_norm_backward(dy, x, gate, w, eps=eps)


@gated_norm.case(reference=reference.gated_norm, ship=SHAPES)
def inputs(rng, rows=37, cols=301, dtype="f32"):
    # portkit rounds these to `dtype`.
    return {"x": rng.normal(size=(rows, cols)), "gate": rng.normal(size=(rows, cols)), "w": rng.normal(size=cols)}


@gated_norm_backward.case(reference=reference.gated_norm_backward, ship=SHAPES)
def backward_inputs(rng, rows=37, cols=301, dtype="f32"):
    return dict(dy=rng.normal(size=(rows, cols)), **inputs(rng, rows, cols))
