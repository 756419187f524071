"""Long additive loops that are split among blocks."""

import ml_dtypes
import numpy as np
import pytest
from support.library_cases import check_library_kernel, library_arguments
from support.targets import on, runner_for

import portkit as pk
from portkit.compiler.pipeline import tile_program
from portkit.ir import interpreter
from portkit.library import w4a16_matmul


@pk.kernel("m k, k n, m n!")
def accumulate(a: pk.Tensor, b: pk.Tensor, c: pk.Tensor):
    for i, j in pk.grid(*c.shape):
        acc = c[i, j]
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        c[i, j] = pk.maximum(acc, -5)


@pk.kernel("g n d -> g d, g")
def moments(x: pk.Tensor, columns: pk.Tensor, squares: pk.Tensor, *, skip: int):
    groups, length, depth = x.shape
    for g in pk.grid(pk.each(groups)):
        by_column, total = pk.full(depth, value=7), 1.0
        for n in pk.tiles(skip, length):
            tile = x[g, n, :]
            by_column += pk.sum(tile, axis=0)
            total += pk.sum(tile * tile)
        columns[g, :], squares[g] = by_column, total


@pk.kernel("m k, k n -> m n")
def fading(a: pk.Tensor, b: pk.Tensor, out: pk.Tensor):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], pk.maximum(acc, 0))
        out[i, j] = acc


@pk.kernel("rows cols -> rows")
def row_sums(x: pk.Tensor, out: pk.Tensor):
    for r in pk.grid(x.shape[0]):
        total = pk.zeros(r)
        for c in pk.tiles(x.shape[1]):
            total += pk.sum(x[r, c], axis=1)
        out[r] = total


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape) + shape[0]).integers(-2, 3, shape).astype(dtype)


def tiled(kernel, *arrays, split=None, **scalars):
    job = kernel.using(target="cuda", schedule=pk.Schedule(split=split)).job(*arrays, **scalars)
    return tile_program(job.program, job.options("cuda")).program


@pytest.mark.parametrize(
    ("m", "k", "split", "grids"), [(64, 8192, None, 2), (64, 8192, 1, 1), (64, 512, None, 1), (8192, 8192, None, 1)]
)
def test_only_a_long_loop_of_a_small_grid_is_split(m, k, split, grids):
    a, b = np.empty((m, k), np.float16), np.empty((k, 128), np.float16)
    assert len(tiled(accumulate, a, b, np.empty((m, 128), np.float32), split=split).grids) == grids


def test_a_loop_that_does_more_than_add_stays_whole():
    a, b = np.empty((16, 8192), np.float16), np.empty((8192, 16), np.float16)
    assert len(tiled(fading, a, b).grids) == 1
    with pytest.raises(pk.ScheduleError, match="no loop that can be split"):
        tiled(fading, a, b, split=8)


def test_the_interpreter_gives_the_same_sums_after_the_split():
    x, columns, squares = integers(2, 900, 5), np.empty((2, 5), np.float32), np.empty(2, np.float32)
    program = tiled(moments, x, skip=13, split=3)
    assert len(program.grids) == 2
    interpreter.run(program, [x, columns, squares], {"g": 2, "n": 900, "d": 5, "skip": 13})
    np.testing.assert_array_equal(columns, 7 + x[:, 13:].sum(axis=1))
    np.testing.assert_array_equal(squares, 1 + (x[:, 13:] ** 2).sum(axis=(1, 2)))


@pytest.mark.parametrize(
    ("runner", "k", "split"),
    [
        on("hip", 333, 3),
        on("triton", 333, 3),
        *(on(gpu, k, None) for gpu in ("cuda-gpu", "triton-gpu") for k in (8192, 40001)),
    ],
)
def test_a_split_product_starts_from_its_accumulator_and_ends_with_its_epilogue(runner, k, split):
    a, b, c = integers(40, k, dtype=ml_dtypes.bfloat16), integers(k, 72, dtype=ml_dtypes.bfloat16), integers(40, 72)
    expected = np.maximum(c + a.astype(np.float64) @ b.astype(np.float64), -5)
    runner_for(runner, accumulate, pk.Schedule(split=split))(a=a, b=b, c=c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("runner", [on("hip"), on("triton"), on("cuda-gpu")])
def test_split_sums_of_tiles_and_scalars(runner):
    call, x = runner_for(runner, moments, pk.Schedule(split=8)), integers(3, 2100, 9)
    for skip in (0, 13, 5000):
        columns, squares = np.empty((3, 9), np.float32), np.empty(3, np.float32)
        call(x=x, columns=columns, squares=squares, skip=skip)
        np.testing.assert_array_equal(columns, 7 + x[:, skip:].sum(axis=1))
        np.testing.assert_array_equal(squares, 1 + (x[:, skip:] ** 2).sum(axis=(1, 2)))


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_split_rows_that_start_off_a_vector_boundary(runner):
    x, out = integers(3, 5003), np.empty(3, np.float32)
    runner_for(runner, row_sums, pk.Schedule(tiles={"r": 1, "c": 512}, split=4))(x=x, out=out)
    np.testing.assert_array_equal(out, x.sum(axis=1))


@pytest.mark.parametrize("runner", [on("hip"), on("triton"), on("cuda-gpu")])
def test_a_range_is_split_too(runner):
    assert len(tiled(w4a16_matmul, **library_arguments("w4a16_matmul", "f16"), split=3).grids) == 2
    check_library_kernel("w4a16_matmul", runner_for(runner, w4a16_matmul, pk.Schedule(split=3)), dtype="f16", groups=7)
