"""Long odd rows, which Triton holds as two tiles."""

import numpy as np
import pytest
from support.library_cases import check_library_kernel
from support.targets import on, runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.library import KERNELS

TRITON = [on("triton"), on("triton-gpu")]


@pk.kernel("rows cols -> rows, rows:i64, cols")
def extremes_and_column_sums(x: pk.Tensor, least: pk.Tensor, place: pk.Tensor, sums: pk.Tensor):
    for r in pk.grid(x.shape[0]):
        least[r] = pk.min(x[r, :], axis=1)
        place[r] = pk.argmax(x[r, :], axis=1)
        pk.atomic_add(sums, pk.arange(x.shape[1]), pk.sum(x[r, :], axis=0))


@pk.kernel("rows cols -> rows cols")
def reversed_and_centred(x: pk.Tensor, out: pk.Tensor):
    rows, cols = x.shape
    for r in pk.grid(rows):
        out[r, :] = x[r, :] - pk.max(x[r, :], axis=1, keepdims=True)
        out[r, :] = out[r, cols - 1 - pk.arange(cols)]


@pk.kernel("rows cols -> rows cols")
def running(x: pk.Tensor, out: pk.Tensor):
    for r in pk.grid(x.shape[0]):
        out[r, :] = pk.cumsum(x[r, :], axis=1)


def source_of(kernel, cols):
    job = kernel.using(target="triton", profile="hopper").job(np.empty((64, cols), np.float32))
    return backend("triton").kernels(job)[0]


def is_cut(kernel, cols):
    return "cols - 4096" in source_of(kernel, cols)


@pytest.mark.needs("triton")
def test_only_a_row_that_gains_is_cut():
    assert [cols for cols in (4095, 4096, 4097, 5003, 5120, 6143, 8191) if is_cut(KERNELS["softmax"], cols)] == [
        4097,
        5003,
        6143,
    ]
    assert not is_cut(running, 5003)


@pytest.mark.needs("triton")
def test_the_two_stores_wait_for_each_other_only_if_they_are_read_back():
    assert "barrier" not in source_of(KERNELS["softmax"], 5003)
    assert "barrier" in source_of(reversed_and_centred, 5003)


@pytest.mark.parametrize("runner", TRITON)
@pytest.mark.parametrize("name", ["softmax", "layernorm", "add_rmsnorm"])
@pytest.mark.parametrize("cols", [1025, 6143])
def test_row_kernels(runner, name, cols):
    check_library_kernel(name, runner_for(runner, KERNELS[name]), dtype="bf16", rows=5, cols=cols)


@pytest.mark.parametrize("runner", TRITON)
@pytest.mark.parametrize("tile", [1, 2])
def test_reductions_along_and_across_a_cut_row(runner, tile):
    assert is_cut(extremes_and_column_sums, 5003)
    x = np.random.default_rng(0).integers(1, 99, (5, 5003)).astype(np.float32)
    x[1, 4096] = x[2, 4095] = x[3, [7, 5002]] = x[4, 5002] = 100
    x[0, 5002] = 0.5
    least, place, sums = np.empty(5, np.float32), np.empty(5, np.int64), np.empty(5003, np.float32)
    call = runner_for(runner, extremes_and_column_sums, pk.Schedule(tiles={"r": tile}))
    call(x=x, least=least, place=place, sums=sums)
    for actual, expected in ((least, x.min(1)), (place, x.argmax(1)), (sums, x.sum(0))):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("runner", TRITON)
def test_a_cut_row_is_read_back_whole(runner):
    assert is_cut(reversed_and_centred, 5003)
    x = np.random.default_rng(0).integers(-99, 0, (300 if "gpu" in runner else 3, 5003)).astype(np.float32)
    out = np.empty_like(x)
    runner_for(runner, reversed_and_centred)(x=x, out=out)
    np.testing.assert_array_equal(out, (x - x.max(1, keepdims=True))[:, ::-1])
