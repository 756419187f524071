"""Tiles that leave through TMA."""

import numpy as np
import pytest
from support.targets import runner_for

import portkit as pk
from portkit import Tensor
from portkit.backends.protocol import backend
from portkit.library import matmul


@pk.kernel("b m k, b k n -> b m n, b m n")
def two_outputs(a: Tensor, w: Tensor, linear: Tensor, rectified: Tensor) -> None:
    for b, i, j in pk.grid(pk.each(a.shape[0]), a.shape[1], w.shape[2]):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[2]):
            acc = pk.dot(a[b, i, k], w[b, k, j], acc)
        linear[b, i, j] = acc
        rectified[b, i, j] = pk.maximum(acc, 0.0)


@pk.kernel("m k, k n, m n! ->")
def all_but_the_last_rows(a: Tensor, b: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(a.shape[0] - 5, b.shape[1]):
        acc = pk.zeros(i, j)
        for k in pk.tiles(a.shape[1]):
            acc = pk.dot(a[i, k], b[k, j], acc)
        out[i, j] = acc


def small_integers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-2, 3, shape).astype(np.float16) for shape in shapes]


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


@pytest.mark.parametrize(
    ("kernel", "columns", "expected"),
    [(matmul, 4096, True), (matmul, 4092, False), (all_but_the_last_rows, 4096, False)],
)
def test_tma_stores_only_where_it_would_stop_at_the_same_edges(kernel, columns, expected):
    a, b, out = (np.empty((4096, 4096), np.float16) for _ in range(3))
    job = kernel.using(target="cuda", schedule=pk.Schedule(store_stages=2)).job(a, b[:, :columns], out=out[:, :columns])
    assert ("tma_store" in backend("cuda").kernels(job)[1]) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("tiles", [(128, 256), (128, 128), (256, 128), (128, 64)], ids=str)
def test_nothing_is_written_past_a_ragged_edge(tiles):
    import torch

    a, b = small_integers((2309, 136), (136, 2312))
    expected = np.full((2320, 2328), 77, np.float16)
    left, right, around = (torch.from_numpy(x).cuda() for x in (a, b, expected))
    expected[3:2312, 8:2320] = product(a, b)
    schedule = pk.Schedule(tiles=dict(zip("ij", tiles, strict=True)), stages=4 if tiles[1] > 64 else 6, store_stages=2)
    matmul.using(target="cuda", schedule=schedule)(left, right, out=around[3:2312, 8:2320])
    np.testing.assert_array_equal(around.cpu().numpy(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("store_stages", [1, 2])
def test_two_outputs_of_a_batch(store_stages):
    a, w = small_integers((7, 901, 72), (7, 72, 1000))
    linear, rectified = np.empty((2, 7, 901, 1000), np.float16)
    runner_for("cuda-gpu", two_outputs, pk.Schedule(stages=4, store_stages=store_stages))(
        a=a, w=w, linear=linear, rectified=rectified
    )
    np.testing.assert_array_equal(linear, product(a, w))
    np.testing.assert_array_equal(rectified, np.maximum(product(a, w), 0))
