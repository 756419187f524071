"""The passes that reshape a grid: what each makes of a plain spec, and its values at the edges."""

import math

import ml_dtypes
import numpy as np
import pytest
from support.compiled import empty, run_planned, trace
from support.targets import on, runner_for

import portkit as pk
from portkit import Tensor

RUNNERS = ["planned", on("triton"), on("cuda-gpu"), on("triton-gpu")]
STREAMED, SPLIT = pk.Schedule(hold=32), pk.Schedule(hold=32, split=3)


def run(runner, kernel, schedule, **arguments):
    if runner == "planned":
        return run_planned(kernel, schedule, **arguments)
    runner_for(runner, kernel, schedule)(**arguments)
    return None


def loops_and_loads(kernel, *arrays, after="scale_exponents", tensor="x", **scalars):
    """For each launch."""
    grids = trace(kernel, *arrays, **scalars).listing(after).split("\n  grid")[1:]
    return [(grid.count(" in tiles(") + grid.count(" in range("), grid.count(f"load {tensor}[")) for grid in grids]


@pk.kernel("r c -> r c, r, r")
def softmax(x: Tensor, out: Tensor, tops: Tensor, totals: Tensor, *, guard: bool, heat: float = 1.0):
    for r in pk.grid(x.shape[0]):
        top = pk.max(x[r, :], axis=1)
        shift = pk.where(top == -math.inf, 0.0, top) if guard else top
        weight = pk.exp((x[r, :] - shift[:, None]) / heat)
        tops[r], totals[r] = top, pk.sum(weight, axis=1)
        out[r, :] = weight / pk.sum(weight, axis=1, keepdims=True)


@pk.kernel("r c -> r, r")
def online(x: Tensor, tops: Tensor, totals: Tensor):
    for r in pk.grid(x.shape[0]):
        top, total = pk.full(r, value=-3), pk.full(r, value=2)
        for c in pk.tiles(x.shape[1]):
            new = pk.maximum(top, pk.max(x[r, c], axis=1))
            top, total = new, total * pk.exp2(top - new) + pk.sum(pk.exp2(x[r, c] - new[:, None]), axis=1)
        tops[r], totals[r] = top, total


def masked_rows():
    x = np.random.default_rng(0).standard_normal((6, 300)).astype(np.float32) * 30
    x[0], x[1, :250], x[2, 100:170], x[3, 7], x[4, 290] = -np.inf, -np.inf, -np.inf, np.nan, np.inf
    return x


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("schedule", [STREAMED, SPLIT], ids=["streamed", "split"])
@pytest.mark.parametrize("guard", [False, True])
def test_an_online_softmax_keeps_the_values_of_masked_rows(runner, schedule, guard):
    x = masked_rows()
    found = {"out": np.empty_like(x), "tops": np.empty(6, np.float32), "totals": np.empty(6, np.float32)}
    run(runner, softmax, schedule, x=x, **found, guard=guard, heat=2.5)
    for array, expected in zip(found.values(), softmax(x, guard=guard, heat=2.5), strict=True):
        np.testing.assert_allclose(array, expected, rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("columns", [0, 20, 300])
def test_a_split_online_softmax_counts_its_first_values_once(runner, columns):
    x, (tops, totals) = masked_rows()[:3, :columns], np.empty((2, 3), np.float32)
    run(runner, online, pk.Schedule(tiles={"c": 16}, split=4), x=x, tops=tops, totals=totals)
    top = x.astype(float).max(axis=1, initial=-3)
    np.testing.assert_array_equal(tops, top)
    np.testing.assert_allclose(totals, 2 * np.exp2(-3 - top) + np.exp2(x - top[:, None]).sum(axis=1), rtol=1e-5)


def test_one_long_row_is_read_twice_by_many_blocks():
    assert loops_and_loads(softmax, empty(1, 1 << 20), guard=False)[:2] == [(1, 1), (1, 1)]


@pk.kernel("s d, t d, t d -> s d:f32")
def textbook(q: Tensor, k: Tensor, v: Tensor, out: Tensor):
    for i in pk.grid(q.shape[0]):
        score = q[i, :] @ k[:, :].T / math.sqrt(q.shape[1])
        e = pk.exp(score - score.max(axis=1, keepdims=True))
        out[i, :] = (e / e.sum(axis=1, keepdims=True)).to(v.dtype) @ v[:, :]


def test_textbook_attention_becomes_flash_attention():
    heads = empty(65536, 128), empty(4096, 128), empty(4096, 128)
    assert loops_and_loads(textbook, *heads, tensor="k") == [(1, 1)]
    assert "tma_copy v[" in trace(textbook, *heads).listing("ping_pong")


@pytest.mark.parametrize("runner", RUNNERS)
def test_attention_over_no_key_gives_zeros(runner):
    q, out = np.ones((3, 16), np.float16), np.empty((3, 16), np.float32)
    run(runner, textbook, pk.Schedule(split=2), q=q, k=q[:0], v=q[:0], out=out)
    np.testing.assert_array_equal(out, 0)


@pk.kernel("r c -> c")
def variance(x: Tensor, out: Tensor):
    for c in pk.grid(x.shape[1]):
        gap = x[:, c] - x[:, c].sum(axis=0) / x.shape[0]
        out[c] = (gap * gap).sum(axis=0) / x.shape[0]


def test_a_variance_reads_its_data_once():
    assert [loads for _, loads in loops_and_loads(variance, empty(1 << 20, 64, dtype=np.float32))] == [1, 0]


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("schedule", [STREAMED, SPLIT], ids=["streamed", "split"])
def test_a_variance_survives_a_large_mean_a_trend_and_an_outlier(runner, schedule):
    x, out = np.random.default_rng(0).standard_normal((1000, 5)), np.empty(5, np.float32)
    x = (x * [1, 1, 1, 1, 0] + [0, 3e3, 1e4, 0, 0.3] + np.arange(1000)[:, None] * [0, 0, 0.1, 0, 0]).astype(np.float32)
    x[0, 3] = 1e5
    run(runner, variance, schedule, x=x, out=out)
    np.testing.assert_allclose(out, x.astype(float).var(axis=0), rtol=2e-6, atol=1e-13)


@pk.kernel("n -> n")
def running_sum(x: Tensor, out: Tensor):
    out[:] = pk.cumsum(x[:], axis=0) + 1


@pytest.mark.parametrize("runner", [*RUNNERS, on("hip")])
def test_a_scan_is_split_in_two_passes(runner):
    assert loops_and_loads(running_sum, empty(1 << 22, dtype=np.int32)) == [(1, 1), (1, 1)]
    x, out = np.random.default_rng(0).integers(-9, 9, 1001).astype(np.float32), np.empty(1001, np.float32)
    run(runner, running_sum, SPLIT, x=x, out=out)
    np.testing.assert_array_equal(out, x.cumsum() + 1)


@pk.kernel("b c h w, c, w -> b c h w")
def affine(x: Tensor, scale: Tensor, shift: Tensor, out: Tensor):
    for b, c, i in pk.grid(pk.each(x.shape[0]), pk.each(x.shape[1]), x.shape[2]):
        out[b, c, i, :] = x[b, c, i, :] * scale[c] + shift[:] + i.index[:, None] + b


@pytest.mark.parametrize("runner", [*RUNNERS, on("hip")])
@pytest.mark.parametrize("is_dense", [True, False])
def test_small_images_are_flattened_if_dense_and_else_tiled_by_channel(runner, is_dense):
    x = np.arange(3 * 5 * 7 * 12, dtype=np.float32).reshape(3, 5, 7, 12)[..., : 12 if is_dense else 11]
    scale, shift, out = (
        np.arange(5, dtype=np.float32),
        np.arange(x.shape[3], dtype=np.float32),
        np.empty(x.shape, np.float32),
    )
    if program := run(runner, affine, None, x=x, scale=scale, shift=shift, out=out):
        assert [type(index).__name__ for index in program.grids[0].indices].count("LoopAxis") == (1 if is_dense else 2)
    expected = x * scale[:, None, None] + shift + np.arange(7)[:, None] + np.arange(3)[:, None, None, None]
    np.testing.assert_array_equal(out, expected)


@pk.kernel("n! ->")
def shifted_in_place(x: Tensor):
    x[1:] = x[: x.shape[0] - 1]


def test_an_axis_that_reads_what_it_overwrites_stays_in_one_program():
    x = np.arange(1000, dtype=np.float32)
    assert run_planned(shifted_in_place, x=x).grids[0].extents == (1,)
    np.testing.assert_array_equal(x, [0, *range(999)])


@pk.kernel("m k, k n -> m n:f32")
def centred_matmul(x: Tensor, y: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        acc = pk.zeros(i, y.shape[1])
        for k in pk.tiles(x.shape[1]):
            acc = pk.dot(x[i, k], y[k, :], acc)
        out[i, :] = acc - acc.max(axis=1, keepdims=True)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("columns", "launches"), [(512, 1), (1000, 2)])
def test_a_wide_accumulator_never_goes_through_memory_in_its_loop(runner, columns, launches):
    listing = trace(centred_matmul, empty(16384, 1024), empty(1024, columns)).listing("scale_exponents")
    assert (listing.count("\n  grid"), "_scratch" in listing) == (launches, False)
    x, y = (np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16) for shape in ((70, 80), (80, columns)))
    run(runner, centred_matmul, None, x=x, y=y, out=(out := np.empty((70, columns), np.float32)))
    np.testing.assert_array_equal(out, x @ y - (x @ y).max(axis=1, keepdims=True))


def test_a_hold_that_cannot_be_honoured_is_an_error():
    with pytest.raises(pk.ScheduleError, match="hold=4096 would keep"):
        trace(textbook, empty(64, 128), empty(4096, 128), empty(4096, 128), schedule={"hold": 4096})


@pk.kernel("p c, 3 2 c f -> p f:f32")
def taps(x: Tensor, w: Tensor, out: Tensor):
    for i, j in pk.grid(*out.shape):
        acc = pk.full(i, j, value=1)
        for r in range(-1, 2):
            row = i.index + 5 * r
            for s in range(2):
                for k in pk.tiles(x.shape[1]):
                    acc = pk.dot(x[row + s, k], w[r + 1, s, k, j], acc)
        out[i, j] = acc


@pytest.mark.parametrize("runner", [*RUNNERS, on("hip")])
def test_a_nest_of_matmul_loops_becomes_one(runner):
    x, w = (np.random.default_rng(0).integers(-2, 3, n).astype(ml_dtypes.bfloat16) for n in ((90, 40), (3, 2, 40, 24)))
    assert loops_and_loads(taps, x, w, after="merge_loops") == [(1, 1)]
    run(runner, taps, None, x=x, w=w, out=(out := np.empty((90, 24), np.float32)))
    np.testing.assert_array_equal(out, taps(x, w))


@pk.kernel("n d, n:i64 -> v d:f32")
def index_add(x: Tensor, ids: Tensor, out: Tensor, *, v: int):
    for i, j in pk.grid(*x.shape):
        pk.atomic_add(out, (ids[i], j), x[i, j])


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
@pytest.mark.parametrize("width", [64, 132, 45])
def test_atomic_rows(runner, width):
    rng = np.random.default_rng(0)
    x, ids = rng.integers(-3, 4, (50, width)).astype(np.float16), rng.integers(-1, 8, 50)
    run(runner, index_add, None, x=x, ids=ids, out=(out := np.empty((7, width), np.float32)), v=7)
    np.testing.assert_array_equal(out, (ids == np.arange(7)[:, None]) @ x.astype(np.float32))


@pk.kernel("n -> n:i64, n:i64")
def divided_positions(x: Tensor, quotients: Tensor, remainders: Tensor, *, by: int):
    for i in pk.grid(x.shape[0]):
        place = (i.index - 300) * 2_000_003
        quotients[i], remainders[i] = place // by, place % by


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_positions_divide_as_in_numpy_by_any_scalar(runner):
    x, places = np.empty(1000, np.float32), (np.arange(1000) - 300) * 2_000_003
    assert "floordiv_index" in trace(divided_positions, x, by=1).listing("name_indices")
    quotients, remainders = np.empty((2, 1000), np.int64)
    sizes = (0, 1, 2, 7, 2_000_003, 1_398_002_097, 2**31 - 1, 2**31, 2**32 + 5, 2**63 - 1)
    for by in (*sizes, *(-size for size in sizes), -(2**63)):
        run(runner, divided_positions, None, x=x, quotients=quotients, remainders=remainders, by=by)
        with np.errstate(divide="ignore"):
            np.testing.assert_array_equal((quotients, remainders), np.divmod(places, by))


@pk.kernel("p c, 3 c f -> p f:f32")
def deep_taps(x: Tensor, w: Tensor, out: Tensor):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for r in range(3):
            for k in pk.tiles(x.shape[1]):
                acc = pk.dot(x[(i.index * 7 + r) % 95, k], w[r, k, j], acc)
        out[i, j] = acc


@pytest.mark.parametrize("runner", [*RUNNERS, on("hip")])
@pytest.mark.parametrize("depth", [72, 200])
def test_a_deep_inner_loop_joins_the_nest_in_parts(runner, depth):
    shapes = (90, depth), (3, depth, 24)
    x, w = (np.random.default_rng(0).integers(-2, 3, shape).astype(ml_dtypes.bfloat16) for shape in shapes)
    assert loops_and_loads(deep_taps, x, w, after="merge_loops") == [(1, 1)]
    run(runner, deep_taps, None, x=x, w=w, out=(out := np.empty((90, 24), np.float32)))
    np.testing.assert_array_equal(out, deep_taps(x, w))


@pk.kernel("b c w, c, b c -> b c w")
def per_channel(x: Tensor, scale: Tensor, shift: Tensor, out: Tensor):
    for b, c in pk.grid(pk.each(x.shape[0]), pk.each(x.shape[1])):
        out[b, c, :] = x[b, c, :] * scale[c] + shift[b, c]


@pytest.mark.parametrize("runner", ["planned", on("hip"), on("cuda-gpu")])
@pytest.mark.parametrize("width", [3, 7, 9, 15])
def test_a_run_of_flattened_elements_may_cross_into_the_next_row(runner, width):
    shapes = (5, 37, width), (37,), (5, 37)
    x, scale, shift = (np.random.default_rng(0).integers(-9, 9, shape).astype(np.float16) for shape in shapes)
    assert "\n    if " in trace(per_channel, x, scale, shift).listing("flatten_axes")
    run(runner, per_channel, None, x=x, scale=scale, shift=shift, out=(out := np.empty_like(x)))
    np.testing.assert_array_equal(out, x * scale[:, None] + shift[..., None])


@pk.kernel("r n -> r n")
def butterflies(x: Tensor, out: Tensor, *, levels: int, fixed: pk.Const[bool]):
    for r in pk.grid(x.shape[0]):
        row, places, span = x[r, :], pk.arange(x.shape[1])[None, :], 1
        while span < (x.shape[1] if fixed else 1 << levels):
            row = pk.take_along_axis(row, places ^ span, axis=1) + span * row
            span *= 2
        out[r, :] = row


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_loop_that_steers_a_take_is_unrolled_if_its_length_is_known(runner, fixed):
    x = np.random.default_rng(0).integers(-3, 4, (3, 32)).astype(np.float32)
    arguments = {"x": x, "out": np.empty_like(x), "levels": 3, "fixed": fixed}
    listing = trace(butterflies, **arguments).listing("unroll_takes")
    assert listing.count("= take ") == (5 if fixed else 1)
    run(runner, butterflies, None, **arguments)
    for span in (1, 2, 4, 8, 16)[: 5 if fixed else 3]:
        x = x[:, np.arange(32) ^ span] + span * x
    np.testing.assert_array_equal(arguments["out"], x)
