"""Chained products that run under the elementwise work, in loops of any length."""

import ml_dtypes
import numpy as np
import pytest
from support.compiled import trace
from support.library_cases import check_library_kernel, library_arguments
from support.targets import on, runner_for

import portkit as pk
from portkit.compiler.block import nodes as b
from portkit.library import KERNELS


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


def issues_and_waits(kernel, arguments, index):
    """Of the last loop over `index`. A wait is the number of MMAs that it leaves running."""
    nodes = (node for one in trace(kernel, **arguments).after("place_waits") for node in b.walk(one.body))
    main = [loop for loop in nodes if isinstance(loop, b.Loop) and loop.source.index.name.startswith(index)][-1]
    return [getattr(node, "pending", "issue") for node in main.body if isinstance(node, b.Mma | b.WaitMma)]


def test_the_second_product_runs_under_the_elementwise_work():
    assert issues_and_waits(to_the_end, operands(), "j") == ["issue", "issue", 1, 0]


def test_a_branch_between_them_does_not_stop_that():
    arguments = library_arguments("relative_bias_attention", "bf16", s=4096, t=4096, d=128)
    assert issues_and_waits(KERNELS["relative_bias_attention"], arguments, "j") == ["issue", "issue", 1, 0]


def test_each_of_three_products_is_waited_for_only_when_it_is_needed():
    arguments = library_arguments("attention_backward", "bf16", s=4096, t=4096, d=64)
    assert issues_and_waits(KERNELS["attention_backward"], arguments, "j") == ["issue", "issue", 1, 0, "issue", 0]


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [64, 128])
@pytest.mark.parametrize("name", ["attention_backward", "soft_cap_backward", "relative_bias_attention"])
def test_two_warp_groups_with_ragged_ends(name, depth):
    tiles = {"i": 128, "row": 128} if name.endswith("backward") else {"i": 128}
    call = runner_for("cuda-gpu", KERNELS[name], pk.Schedule(tiles=tiles))
    check_library_kernel(name, call, dtype="bf16", b=1, s=333, t=421, d=depth)


@pk.kernel("m d, n d, n d -> m d:f32, m n:f32")
def capped(q: pk.Tensor, k: pk.Tensor, v: pk.Tensor, out: pk.Tensor, bent: pk.Tensor, *, scale: float):
    for i in pk.grid(q.shape[0]):
        acc = pk.zeros(i, q.shape[1])
        for j in pk.tiles(k.shape[0]):
            score = pk.tanh(pk.dot(q[i, :], k[j, :].T) * scale)
            bent[i, j] = score
            acc = pk.dot(score.to(v.dtype), v[j, :], acc)
        out[i, :] = acc


@pytest.mark.gpu
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**-7, 2.0**-6 * 1.5, 0.5])
def test_a_soft_cap_is_within_three_ulp_whether_its_arguments_are_small_or_large(scale):
    arrays = operands(1, 512, 600, 64)
    arrays["q"], out, bent = arrays["q"][0], np.empty((512, 64), np.float32), np.empty((512, 600), np.float32)
    runner_for("cuda-gpu", capped)(**arrays, out=out, bent=bent, scale=scale)
    exact = np.tanh(arrays["q"].astype(float) @ arrays["k"].astype(float).T * scale)
    np.testing.assert_array_max_ulp(bent, exact.astype(np.float32), 3)


@pk.kernel("m d, n d, n d -> m d:f32, m:f32, m:f32")
def stopping_short(
    q: pk.Tensor, k: pk.Tensor, v: pk.Tensor, out: pk.Tensor, tops: pk.Tensor, totals: pk.Tensor, *, end: int
):
    for i in pk.grid(q.shape[0]):
        acc, top, total = pk.zeros(i, q.shape[1]), pk.full(i, value=-1000), pk.zeros(i)
        for j in pk.tiles(end):
            score = pk.dot(q[i, :], k[j, :].T) - 100
            top, total = pk.maximum(top, pk.max(score, axis=1)), total + pk.sum(score, axis=1)
            acc = pk.dot(score.to(v.dtype), v[j, :], acc)
        out[i, :], tops[i], totals[i] = acc, top, total


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_one_tile_is_masked_in_turn_for_a_maximum_a_sum_and_a_product(runner):
    arrays = operands(1, 64, 200, 32)
    arrays["q"] = arrays["q"][0]
    q, k, v = (x.astype(float) for x in arrays.values())
    call = runner_for(runner, stopping_short, pk.Schedule(tiles={"i": 64, "j": 64}))
    for end in (1, 128, 131):
        out, (tops, totals) = np.empty((64, 32), np.float32), np.empty((2, 64), np.float32)
        call(**arrays, out=out, tops=tops, totals=totals, end=end)
        scores = q @ k[:end].T - 100
        np.testing.assert_array_equal(out, scores @ v[:end])
        np.testing.assert_array_equal([tops, totals], [scores.max(axis=1), scores.sum(axis=1)])


@pytest.mark.gpu
@pytest.mark.parametrize("schedule", [{}, {"stages": 2}, {"tiles": {"i": 64, "j": 32}, "warps": 4}], ids=str)
def test_loops_of_no_iteration_one_and_several(schedule):
    arrays, out = operands(), np.empty((7, 4096, 128), np.float32)
    runner_for("cuda-gpu", to_the_end, pk.Schedule(**schedule))(**arrays, out=out)
    np.testing.assert_array_equal(out, expected(**arrays, spans=[slice(128 * g, None) for g in range(7)]))

    lengths = np.array([0, 1, 2, 9, 0, 3, 1], np.int32)
    runner_for("cuda-gpu", from_the_start, pk.Schedule(**schedule))(**arrays, lengths=lengths, out=out)
    np.testing.assert_array_equal(out, expected(**arrays, spans=[slice(128 * count) for count in lengths]))


@pk.kernel("m d, n d -> m:f32, m:f32")
def row_sums(q: pk.Tensor, k: pk.Tensor, totals: pk.Tensor, others: pk.Tensor, *, start: pk.Const[int]):
    for i in pk.grid(q.shape[0]):
        total, watched, other = pk.full(i, value=start), pk.zeros(i), pk.zeros(i)
        for j in pk.tiles(k.shape[0]):
            score = pk.dot(q[i, :], k[j, :].T)
            total, watched = total + pk.sum(score, axis=1), watched + pk.sum(score * score, axis=1)
            other = pk.maximum(other, watched)
        totals[i], others[i] = total, other


@pytest.mark.parametrize("start", [0, 5])
@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_a_sum_from_zero_that_nothing_reads_is_joined_after_its_loop(runner, start):
    q, k = operands(1, 16, 600, 32)["q"][0], operands(1, 16, 600, 32)["k"]
    (totals, others), schedule = np.empty((2, 16), np.float32), {"tiles": {"i": 16, "j": 128}, "warps": 4, "split": 1}
    (kernel,) = trace(row_sums, q, k, start=start, schedule=schedule).after("defer_sums")
    assert sum(isinstance(node, b.JoinLanes) for node in b.walk(kernel.body)) == (start == 0)
    runner_for(runner, row_sums, pk.Schedule(**schedule))(q=q, k=k, totals=totals, others=others, start=start)
    scores = q.astype(float) @ k.astype(float).T
    np.testing.assert_array_equal([totals, others], [start + scores.sum(axis=1), (scores * scores).sum(axis=1)])
