"""The first half of a mixture of experts' feed-forward layer."""

import itertools

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal, run_starts
from portkit.library.parts import find_runs, silu


@pk.kernel("tokens k, experts n k, experts n k, experts+1:i32 -> tokens n")
def grouped_swiglu(x: Tensor, gate: Tensor, up: Tensor, starts: Tensor, out: Tensor) -> None:
    """`silu(x @ gate[e].T) * (x @ up[e].T)` for tokens sorted by expert e. `starts` ascends from 0 to `tokens`."""
    tokens, depth = x.shape
    expert_of = find_runs(starts, tokens)
    for block, j in pk.grid(*out.shape):
        for e in range(expert_of[block.start], expert_of[block.stop - 1] + 1):
            for i in pk.tiles(max(block.start, starts[e]), min(block.stop, starts[e + 1])):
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
