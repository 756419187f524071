"""Rows whose warps are spread over a cluster of blocks."""

import numpy as np
import pytest
from support.library_cases import check_library_kernel
from support.targets import runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.library import KERNELS


@pk.kernel("rows cols -> rows, rows:i64")
def total_and_place(x: pk.Tensor, total: pk.Tensor, place: pk.Tensor):
    for r in pk.grid(x.shape[0]):
        total[r] = pk.sum(x[r, :], axis=1)
        place[r] = pk.argmax(x[r, :], axis=1)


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


def launch_of(kernel, profile="hopper", **schedule):
    chosen = kernel.using(target="cuda", profile=profile, schedule=pk.Schedule(**schedule))
    return backend("cuda").kernels(chosen.job(np.empty((64, 32768), np.float32)))[0].launches[0]


def test_a_long_row_is_shared_among_blocks():
    whole, spread = (launch_of(KERNELS["softmax"], warps=32, cluster=blocks) for blocks in (1, 4))
    assert (whole.threads, whole.cluster, spread.threads, spread.cluster) == (1024, 1, 256, 4)


@pytest.mark.parametrize("kernel", [reversed_and_centred, running], ids=lambda kernel: kernel.__name__)
def test_warps_that_need_a_barrier_stay_in_one_block(kernel):
    launch = launch_of(kernel, warps=32, cluster=4)
    assert (launch.threads, launch.cluster) == (1024, 1)


def test_a_streamed_row_stays_in_one_block():
    assert launch_of(KERNELS["softmax"], hold=4096, warps=8, cluster=4).cluster == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["softmax", "layernorm", "add_rmsnorm"])
@pytest.mark.parametrize(
    ("cols", "schedule"),
    [
        (32768, {}),
        (20001, {"warps": 32, "cluster": 8}),
        (1000, {"warps": 8, "cluster": 2, "tiles": {"r": 4}}),
        (7, {"warps": 4, "cluster": 4}),
    ],
)
def test_row_kernels_over_a_cluster(name, cols, schedule):
    call = runner_for("cuda-gpu", KERNELS[name], pk.Schedule(**schedule))
    check_library_kernel(name, call, dtype="bf16", rows=301, cols=cols)


@pytest.mark.gpu
def test_wide_partial_results_cross_a_cluster():
    x = np.random.default_rng(0).integers(-99, 99, (700, 9000)).astype(np.float64)
    total, place = np.empty(700), np.empty(700, np.int64)
    runner_for("cuda-gpu", total_and_place, pk.Schedule(warps=16, cluster=4))(x=x, total=total, place=place)
    np.testing.assert_array_equal(total, x.sum(axis=1))
    np.testing.assert_array_equal(place, x.argmax(axis=1))
