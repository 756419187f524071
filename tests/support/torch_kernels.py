"""Small kernels with every kind of parameter, for the tests of PyTorch."""

import pytest

import portkit as pk
from portkit import Tensor

torch = pytest.importorskip("torch")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def leaves(*shapes, device="cpu", dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device, dtype).requires_grad_() for shape in shapes]


def times(factor):
    """A new kernel with no backward."""

    @pk.kernel("n -> n", differentiable=False)
    def scaled(x: Tensor, out: Tensor):
        for i in pk.grid(x.shape[0]):
            out[i] = x[i] * factor

    return scaled


@pk.kernel("n -> n")
def cube(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * x[i] * x[i]


@cube.backward
def _(dy, *, x):
    return 3 * x * x * dy


@pk.kernel("n!, n ->")
def scale_in_place(total: Tensor, by: Tensor):
    for i in pk.grid(by.shape[0]):
        total[i] = total[i] * by[i]


@scale_in_place.backward
def _(dtotal, *, total, by):
    return dtotal * by, dtotal * total


@pk.kernel("n -> n, n:i32, n")
def split(x: Tensor, size: Tensor, sign: Tensor, square: Tensor):
    for i in pk.grid(x.shape[0]):
        sign[i] = pk.where(x[i] < 0, -1, 1)
        size[i] = pk.abs(x[i])
        square[i] = x[i] * x[i]


@split.backward
def _(dsize, dsquare, **kept):
    return dsize * kept["sign"] + 2 * dsquare * kept["x"]


@pk.kernel("k//2 -> k, n")
def pad(x: Tensor, twice: Tensor, out: Tensor, *, n: int):
    for i in pk.grid(twice.shape[0]):
        twice[i] = x[i.index // 2]
    for j in pk.grid(n):
        out[j] = x[j]


@pk.kernel("n -> bins:i32")
def histogram(ids: Tensor, out: Tensor, *, bins: int):
    for i in pk.grid(ids.shape[0]):
        pk.atomic_add(out, (ids[i],), 1)


@pk.kernel("-> n")
def ramp(out: Tensor, *, n: int):
    for i in pk.grid(n):
        out[i] = i.index
