"""Pairs of blocks that copy a shared operand together."""

import numpy as np
import pytest
from support import matmul_specs as specs
from support.library_cases import check_library_kernel
from support.targets import runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.library import attention

PAIRED = pk.Schedule(tiles={"i": 128}, cluster=2)


def launch_for(rows, depth, schedule, kernel=specs.plain):
    a, b = np.empty((rows, depth), np.float16), np.empty((3072, depth), np.float16).T
    return backend("cuda").kernels(kernel.using(target="cuda", schedule=schedule).job(a, b))[0].launches[-1]


@pytest.mark.parametrize(("depth", "cluster"), [(3000, 2), (3008, 1)])
def test_blocks_pair_up_by_default_where_rows_split_sectors(depth, cluster):
    assert launch_for(3000, depth, None).cluster == cluster


@pk.kernel("m k, k n -> m n:f32")
def added(a: pk.Tensor, b: pk.Tensor, out: pk.Tensor):
    for i, j in pk.grid(*out.shape):
        pk.atomic_add(out, (i, j), a[i, :] @ b[:, j])


def test_a_tile_is_run_twice_only_if_that_does_no_harm():
    assert [launch_for(4096 + 128, 1024, PAIRED, kernel).cluster for kernel in (specs.plain, added)] == [2, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.parametrize("sizes", [(256, 200, 72), (100, 200, 72), (2200, 520, 264), (4352, 2312, 648)], ids=str)
@pytest.mark.parametrize("name", ["plain", "shortened", "gathered", "computed"])
def test_products(name, sizes, orders):
    kernel = getattr(specs, name)
    specs.check_matmul(runner_for("cuda-gpu", kernel, PAIRED), kernel, *sizes, orders=orders)


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [64, 128])
def test_attention(depth):
    call = runner_for("cuda-gpu", attention, PAIRED)
    check_library_kernel("attention", call, dtype="bf16", b=2, h=20, s=512, t=600, d=depth, causal=False)
