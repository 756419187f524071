"""Run after installing the wheel. TARGET=sycl picks a target; otherwise a GPU is used if torch sees one."""

import os

import ml_dtypes
import numpy as np
import pytest
from gated import gated_norm, reference
from gated.kernels import gated_norm_backward

TARGET = os.environ.get("TARGET")
TOLERANCES = {np.float32: 1e-5, ml_dtypes.bfloat16: 2**-8}


def arrays(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("step", [1, -2])
@pytest.mark.parametrize(("rows", "cols"), [(256, 2048), (5, 2048), (3, 64), (7, 301), (0, 8)])
def test_the_kernels_match_numpy(rows, cols, step, dtype):
    wide = cols * abs(step)
    dy, x, gate, w = (one[..., ::step] for one in arrays(dtype, *[(rows, wide)] * 3, (wide,)))
    found = [gated_norm.using(target=TARGET)(x, gate, w), *gated_norm_backward.using(target=TARGET)(dy, x, gate, w)]
    dy, x, gate, w = (one.astype(np.float64) for one in (dy, x, gate, w))
    expected = [reference.gated_norm(x, gate, w), *reference.gated_norm_backward(dy, x, gate, w)]
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.astype(np.float64), exact, rtol=TOLERANCES[dtype], atol=1e-4)


def test_autograd_gives_the_gradients_of_plain_torch():
    torch = pytest.importorskip("torch")
    device = "cuda" if torch.cuda.is_available() and TARGET != "sycl" else "cpu"
    dy, *inputs = (torch.from_numpy(one).to(device) for one in arrays(np.float32, *[(9, 96)] * 3, (96,)))
    x, gate, w = (one.requires_grad_() for one in inputs)
    plain = torch.nn.functional.rms_norm(x, (96,), w, 1e-6) * torch.nn.functional.silu(gate)
    ours = gated_norm.using(target=TARGET)(x, gate, w)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs, dy), torch.autograd.grad(plain, inputs, dy))
