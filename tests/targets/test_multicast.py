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


@pytest.mark.parametrize(("rows", "cluster"), [(4096, 2), (4096 + 128, 1)])
def test_blocks_are_paired_only_if_none_would_be_left_over(rows, cluster):
    a, b = np.empty((rows, 512), np.float16), np.empty((512, 4096), np.float16)
    job = specs.plain.using(target="cuda", schedule=PAIRED).job(a, b)
    assert [launch.cluster for launch in backend("cuda").kernels(job)[0].launches] == [cluster]


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.parametrize("sizes", [(256, 200, 72), (4352, 2312, 648)], ids=str)
@pytest.mark.parametrize("name", ["plain", "shortened", "gathered", "computed"])
def test_products(name, sizes, orders):
    kernel = getattr(specs, name)
    specs.check_matmul(runner_for("cuda-gpu", kernel, PAIRED), kernel, *sizes, orders=orders)


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [64, 128])
def test_attention(depth):
    call = runner_for("cuda-gpu", attention, PAIRED)
    check_library_kernel("attention", call, dtype="bf16", b=2, h=20, s=512, t=600, d=depth, causal=False)
