"""The first half of a mixture of experts' feed-forward layer."""

import itertools

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal, run_starts
from portkit.library.parts import cut_runs, silu


@pk.kernel("tokens k, experts n k, experts n k, experts+1:i32 -> tokens n", differentiable=False)
def grouped_swiglu(
    x: Tensor, gate: Tensor, up: Tensor, starts: Tensor, out: Tensor, *, span: pk.Const[int] = 128
) -> None:
    """`silu(x @ gate[e].T) * (x @ up[e].T)` for tokens sorted by expert e. `starts` ascends from 0 to `tokens`.

    Each `span` tokens of an expert are worked on apart, which changes nothing in the result.
    """
    tokens, depth = x.shape
    pieces = cut_runs(starts, tokens, span)
    for piece, j in pk.grid(pk.each(pieces.shape[0]), out.shape[1]):
        e, first = pieces[piece, 0], max(pieces[piece, 1], 0)
        for i in pk.tiles(first, min(first + span, pieces[piece, 2], tokens)):
            gated, raised = pk.zeros(i, j), pk.zeros(i, j)
            for k in pk.tiles(depth):
                rows = x[i, k]
                gated = pk.dot(rows, gate[e, j, k].T, gated)
                raised = pk.dot(rows, up[e, j, k].T, raised)
            out[i, j] = silu(gated) * raised


def _grouped_swiglu(x: Array, gate: Array, up: Array, starts: Array) -> Array:
    out = np.zeros((len(x), gate.shape[1]))
    for e, (first, end) in enumerate(itertools.pairwise(starts)):
        gated = x[first:end] @ gate[e].T
        out[first:end] = gated / (1 + np.exp(-gated)) * (x[first:end] @ up[e].T)
    return out


def _inputs(
    rng: np.random.Generator, tokens: int = 150, k: int = 83, experts: int = 5, n: int = 45, dtype: str = "f32"
) -> Arguments:
    gate, up = (normal(rng, dtype, experts, n, k, scale=max(k, 1) ** -0.5) for _ in range(2))
    return {"x": normal(rng, dtype, tokens, k), "gate": gate, "up": up, "starts": run_starts(rng, experts, tokens)}


grouped_swiglu.case(_inputs, reference=_grouped_swiglu)
