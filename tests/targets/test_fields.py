"""Tensors of short records, whose fields are read and written one at a time."""

import numpy as np
import pytest
from support.targets import RUNNERS, on, runner_for

import portkit as pk
from portkit.backends.protocol import backend


@pk.kernel("rows n 2, n 2 -> rows n 2")
def complex_product(a: pk.Tensor, b: pk.Tensor, out: pk.Tensor):
    for r, i in pk.grid(a.shape[0], a.shape[1]):
        out[r, i, 0] = a[r, i, 0] * b[i, 0][None, :] - a[r, i, 1] * b[i, 1][None, :]
        out[r, i, 1] = a[r, i, 0] * b[i, 1][None, :] + a[r, i, 1] * b[i, 0][None, :]


@pytest.mark.parametrize("runner", [on(runner) for runner in RUNNERS])
def test_a_complex_product(runner):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((3, 301, 2), (301, 2)))
    out = np.empty_like(a)
    runner_for(runner, complex_product)(a=a, b=b, out=out)
    np.testing.assert_array_equal(out.view(np.complex64), a.view(np.complex64) * b.view(np.complex64))


@pytest.mark.needs("triton")
def test_stores_to_different_fields_do_not_wait_for_each_other():
    job = complex_product.using(target="triton").job(np.empty((3, 301, 2), np.float32), np.empty((301, 2), np.float32))
    assert "barrier" not in backend("triton").kernels(job)[0]
