"""Chained products whose second is put off until the next iteration, in loops of any length."""

import ml_dtypes
import numpy as np
import pytest
from support.targets import runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.lowering import statements


@pk.kernel("g m d, n d, n d, g:i32 -> g m d:f32")
def from_the_start(q: pk.Tensor, k: pk.Tensor, v: pk.Tensor, lengths: pk.Tensor, out: pk.Tensor):
    groups, rows, depth = q.shape
    for g, i in pk.grid(pk.each(groups), rows):
        query, acc = q[g, i, :], pk.full(i, depth, value=3)
        for j in pk.tiles(min(lengths[g] * 128, k.shape[0])):
            acc = pk.dot(pk.maximum(pk.dot(query, k[j, :].T), 0).to(v.dtype), v[j, :], acc)
        out[g, i, :] = acc


@pk.kernel("g m d, n d, n d -> g m d:f32")
def to_the_end(q: pk.Tensor, k: pk.Tensor, v: pk.Tensor, out: pk.Tensor):
    groups, rows, depth = q.shape
    for g, i in pk.grid(pk.each(groups), rows):
        query, acc = q[g, i, :], pk.full(i, depth, value=3)
        for j in pk.tiles(g * 128, k.shape[0]):
            acc = pk.dot(pk.maximum(pk.dot(query, k[j, :].T), 0).to(v.dtype), v[j, :], acc)
        out[g, i, :] = acc


def operands(groups=7, rows=4096, keys=600, depth=128):
    rng = np.random.default_rng(0)
    shapes = {"q": (groups, rows, depth), "k": (keys, depth), "v": (keys, depth)}
    return {name: rng.integers(-1, 2, shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}


def expected(q, k, v, spans):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    return np.stack([3 + np.maximum(q[g] @ k[span].T, 0) @ v[span] for g, span in enumerate(spans)])


def test_the_second_product_runs_under_the_elementwise_work():
    (launch,) = backend("cuda").kernels(to_the_end.using(target="cuda").job(**operands()))[0].launches
    loops = [loop for loop in statements.walk(launch.body) if isinstance(loop, statements.For)]
    main = [loop for loop in loops if loop.variable.name.startswith("j")][-1]
    calls = [one.call for one in main.body if isinstance(one, statements.Do)]
    order = [(call.name, *call.parameters) for call in calls if call.name in ("commit_products", "wait_for_products")]
    assert order == [("commit_products",), ("commit_products",), ("wait_for_products", 1), ("wait_for_products", 0)]


@pytest.mark.gpu
@pytest.mark.parametrize("schedule", [{}, {"stages": 2}, {"tiles": {"i": 64, "j": 32}, "warps": 4}], ids=str)
def test_loops_of_no_iteration_one_and_several(schedule):
    arrays, out = operands(), np.empty((7, 4096, 128), np.float32)
    runner_for("cuda-gpu", to_the_end, pk.Schedule(**schedule))(**arrays, out=out)
    np.testing.assert_array_equal(out, expected(**arrays, spans=[slice(128 * g, None) for g in range(7)]))

    lengths = np.array([0, 1, 2, 9, 0, 3, 1], np.int32)
    runner_for("cuda-gpu", from_the_start, pk.Schedule(**schedule))(**arrays, lengths=lengths, out=out)
    np.testing.assert_array_equal(out, expected(**arrays, spans=[slice(128 * count) for count in lengths]))
