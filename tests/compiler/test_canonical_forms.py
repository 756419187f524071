"""Softmax attention keeps its fast exponent, and its values, however the scale and the masks are written."""

import math

import ml_dtypes
import numpy as np
import pytest
from support.compiled import empty, trace
from support.targets import on, runner_for

import portkit as pk

LEAST = float(np.finfo(np.float32).min)
# The starting maximum and the masked score.
FLOORS = [(-math.inf, -math.inf), (-1e30, -1e30), (-1e30, -math.inf), (-1e30, -1e4), (LEAST, LEAST), (-5e4, -1e9)]


def online_softmax(form, start, masked):
    @pk.kernel("m d, n d, n d -> m d:f32, m:f32")
    def attend(q: pk.Tensor, k: pk.Tensor, v: pk.Tensor, out: pk.Tensor, tops: pk.Tensor, *, gain: float):
        depth = q.shape[1]
        for i in pk.grid(q.shape[0]):
            top, total, acc = pk.full(i, value=start), pk.zeros(i), pk.zeros(i, depth)
            for j in pk.tiles(k.shape[0]):
                raw = pk.dot(q[i, :], k[j, :].T)
                if form == 0:
                    score = raw * (gain / math.sqrt(depth))
                elif form == 1:
                    score = raw / (math.sqrt(depth) / gain)
                else:
                    score = gain * (raw / math.sqrt(depth))
                score = pk.where(j.index[None, :] < i.index[:, None], score, masked)
                new_top = pk.maximum(top, pk.max(score, axis=1))
                weight, fade = pk.exp(score - new_top[:, None]), pk.exp(top - new_top)
                total = total * fade + pk.sum(weight, axis=1)
                update = pk.dot(weight.to(v.dtype), v[j, :])
                acc, top = acc * fade[:, None] + update, new_top
            out[i, :], tops[i] = acc / total[:, None], top

    return attend


def after(name, kernel):
    return trace(kernel, *[empty(4096, 128)] * 3, gain=1.0, schedule={"split": 1}).listing(name)


@pytest.mark.parametrize("form", range(3))
def test_a_scale_becomes_one_factor_and_a_sum_an_accumulator(form):
    lines = after("canonicalize", online_softmax(form, *FLOORS[0])).splitlines()
    made = {line.split(":")[0].strip(): line.partition(" = ")[2] for line in lines}
    assert made["%score"].startswith("mul %raw, ")
    assert sum(text.startswith("div") for text in made.values()) == 1
    assert made["%acc.2"].startswith("dot ")


@pytest.mark.parametrize("floors", FLOORS, ids=str)
@pytest.mark.parametrize("form", range(3))
def test_the_scale_moves_into_the_exponent(form, floors):
    listing = after("scale_exponents", online_softmax(form, *floors))
    assert (listing.count("= exp2 "), listing.count("= exp ")) == (2, 0)


@pytest.mark.parametrize("floors", FLOORS, ids=str)
@pytest.mark.parametrize("runner", [on("triton"), on("cuda-gpu")])
def test_values(runner, floors):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((70, 32)).astype(ml_dtypes.bfloat16) for _ in range(3))
    call = runner_for(runner, online_softmax(FLOORS.index(floors) % 3, *floors), pk.Schedule(tiles={"i": 64, "j": 32}))
    start, masked = np.float32(floors).astype(float)
    for gain in (1.0, 1e-9, 20.0, -1.0):
        out, tops = np.empty((70, 32), np.float32), np.empty(70, np.float32)
        call(q=q, k=k, v=v, out=out, tops=tops, gain=gain)
        scores = np.where(np.tri(70, k=-1), q.astype(float) @ k.astype(float).T * gain / math.sqrt(32), masked)
        top = np.maximum(scores.max(axis=1), start)
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - top[:, None])
            expected = weights @ v.astype(float) / weights.sum(axis=1)[:, None]
        np.testing.assert_allclose(out, expected, rtol=0, atol=0.02)
        np.testing.assert_allclose(tops, top, rtol=1e-5, atol=1e-5 * abs(gain))
        # The first row sees no key, and a spec may tell that from its maximum.
        assert tops[0] == top[0]
