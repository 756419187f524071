"""Operations that look alike must not share a recording in Triton's interpreter."""

import numpy as np
import pytest

from portkit.backends.triton import worker
from portkit.backends.triton.isolation import INTERPRETER
from portkit.support.errors import LaunchError

pytestmark = pytest.mark.needs("triton")

X = np.array([[1, -2, 3, 4], [5, 6, -7, 8], [9, 9, 0.5, 1]], np.float32)
Y = X[::-1, ::-1].copy()
EXPECTED = {
    "x != x": X != X,
    "x != y": X != Y,
    "x * 0.0": X * np.float32(0.0),
    "x * -0.0": X * np.float32(-0.0),
    "x - 1": X - 1,
    "1 - x": 1 - X,
    "(x > 0) + 1": (X > 0) + 1,
    "(x > 0) ^ True": X <= 0,
    "x.to(tl.int32)": np.trunc(X),
    "x.to(tl.int32, bitcast=True)": X.view(np.int32),
    "x + tl.program_id(0)": X + np.arange(3)[:, None],
    "x + tl.sum(x, 0)": X + X.sum(1, keepdims=True),
    "x + tl.argmax(x, 0)": X + X.argmax(1)[:, None],
    "tl.cumsum(x, 0)": X.cumsum(1),
    "tl.sum(x[:, None] * y[None, :], 0)": X.sum(1, keepdims=True) * Y,
    "tl.sum(x[None, :] * y[:, None], 0)": Y.sum(1, keepdims=True) * X,
    "tl.load(xs + at, mask=x > 2, other=-1.0)": np.where(X > 2, X, -1),
    "tl.load(xs + at, other=-1.0, mask=y > 2)": np.where(Y > 2, X, -1),
}
SOURCE = """
import triton
import triton.language as tl

@triton.jit
def kernel(xs, ys, out):
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    x = tl.load(xs + at)
    y = tl.load(ys + at)
{stores}

def _run(xs, ys, out):
    kernel[(3,)](xs, ys, out)
"""


def interpret(lines, rows):
    arrays = [X.ravel(), Y.ravel(), np.zeros(12 * rows, np.float32)]
    tensors = [worker.HostTensor(a.view(np.int32), "float32", a.shape, (1,), n == 2) for n, a in enumerate(arrays)]
    source = SOURCE.format(stores="\n".join(f"    {line}" for line in lines))
    [bits] = INTERPRETER.call(LaunchError, "run", worker.interpret, source, tensors, [])
    return bits.reshape(rows, 3, 4)


def test_each_operation_gives_its_own_result_in_every_program():
    stores = [f"tl.store(out + {12 * n} + at, ({text}).to(tl.float32))" for n, text in enumerate(EXPECTED)]
    for (text, expected), actual in zip(EXPECTED.items(), interpret(stores, len(stores)), strict=True):
        np.testing.assert_array_equal(actual, expected.astype(np.float32).view(np.int32), err_msg=text)


def test_an_access_is_made_each_time_although_its_operands_are_the_same():
    body = ["tl.store(out + at, tl.load(out + at) + x)", "tl.atomic_add(out + at, y)"]
    actual = interpret(["for _ in range(4):", *(f"    {line}" for line in body)], 1)
    np.testing.assert_array_equal(actual[0].view(np.float32), 4 * (X + Y))
