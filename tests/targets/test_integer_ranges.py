"""Facts about integers remove masks and clamps, so each must be believed only where it holds."""

import numpy as np
import pytest
from support.targets import on, runner_for

import portkit as pk


@pk.kernel("m k, k n -> m n:i16, m n:i16, m k:i8")
def narrowed_sums(a, b, from_zero, from_bits, counts):
    for i, j in pk.grid(*from_zero.shape):
        from_zero[i, j] = pk.dot(a[i, :], b[:, j])
        bits = ((i.index[:, None] + j.index[None, :]) * 3 % 2).to(pk.i32)
        from_bits[i, j] = pk.dot(a[i, :], b[:, j], bits)
    for r in pk.grid(a.shape[0]):
        counts[r, :] = pk.cumsum((a[r, :] > -100).to(pk.i32), axis=1)


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_sums_that_outgrow_their_start_saturate(runner):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (20, 200), np.int8), rng.integers(-128, 128, (200, 24), np.int8)
    from_zero, from_bits = np.zeros((2, 20, 24), np.int16)
    counts = np.zeros(a.shape, np.int8)
    runner_for(runner, narrowed_sums)(a=a, b=b, from_zero=from_zero, from_bits=from_bits, counts=counts)
    product, bits = a.astype(int) @ b.astype(int), np.add.outer(np.arange(20), np.arange(24)) % 2
    np.testing.assert_array_equal(from_zero, np.clip(product, -32768, 32767))
    np.testing.assert_array_equal(from_bits, np.clip(product + bits, -32768, 32767))
    np.testing.assert_array_equal(counts, np.minimum(np.cumsum(a > -100, axis=1), 127))


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_a_tensor_shorter_than_a_vector_is_not_overrun(runner):
    @pk.kernel("m -> m")
    def shifted_by_sum(x, out):
        for i in pk.tiles(x.shape[0]):
            out[i] = x[i] + pk.sum(x[:])

    x, out = np.array([1, 2], np.float32), np.zeros(2, np.float32)
    runner_for(runner, shifted_by_sum, pk.Schedule(tiles={"i": 4}))(x=x, out=out)
    assert out.tolist() == [4, 5]
