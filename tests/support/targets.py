"""The places where a kernel can run, each behind a function that takes NumPy arrays by name and writes into them."""

import os

import numpy as np
import pytest

_GPU = pytest.mark.gpu
RUNNERS = {
    "hip": [pytest.mark.needs("hip")],
    "sycl": [pytest.mark.needs("sycl")],
    "triton": [pytest.mark.needs("triton")],
    "cuda-gpu": [_GPU, pytest.mark.needs("cuda")],
    "triton-gpu": [_GPU, pytest.mark.needs("triton")],
}


def on(runner, *values):
    return pytest.param(runner, *values, marks=RUNNERS[runner])


def seeds(default):
    """PORTKIT_TEST_SEEDS is a count, or `first:end`."""
    return range(*map(int, os.environ.get("PORTKIT_TEST_SEEDS", str(default)).split(":")))


def runner_for(runner, kernel, schedule=None):
    target, _, gpu = runner.partition("-")
    chosen = kernel.using(target=target, schedule=schedule)
    if not gpu:
        return chosen

    def call(**arguments):
        tensors = {name: _to_gpu(value) for name, value in arguments.items() if isinstance(value, np.ndarray)}
        chosen(**arguments | tensors)
        for name, tensor in tensors.items():
            _bits(arguments[name])[...] = tensor.view(_torch_bits(tensor.element_size())).cpu().numpy()

    return call


def _bits(array):
    return array.view(f"i{array.itemsize}")


def _torch_bits(itemsize):
    import torch

    return getattr(torch, f"int{8 * itemsize}")


def _to_gpu(array):
    """With the array's misalignment and strides, though forward, since torch has no negative ones."""
    import torch

    strides = [abs(stride) // array.itemsize for stride in array.strides]
    offset = array.ctypes.data % 16 // array.itemsize
    span = offset + 1 + sum(stride * max(size - 1, 0) for stride, size in zip(strides, array.shape, strict=True))
    storage = torch.ones(span, dtype=_torch_bits(array.itemsize), device="cuda")
    tensor = storage.as_strided(array.shape, strides, offset).copy_(torch.from_numpy(_bits(array).copy()))
    return tensor.view(getattr(torch, array.dtype.name))
