"""The bounds must hold whatever a correct target does, and little else."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import portkit as pk
from portkit import Tensor
from portkit.checking.flow import Flow
from portkit.checking.oracle import elementwise
from portkit.checking.oracle.intervals import Interval
from portkit.checking.oracle.machine import Reading, Undecidable, expect
from portkit.ir.dtypes import f32, i32
from portkit.ir.operations import OPERATIONS
from portkit.library import matmul, softmax
from portkit.runtime.binding import bind

FLOATS = np.array([-np.inf, -3e38, -1e20, -88, -3, -1, -0.3, -1e-30, 0, 1e-30, 0.3, 1, 2, 2.5, 90, 1e20, np.inf], "f4")
INTEGERS = np.array([-(2**31), -70000, -3, -1, 0, 1, 2, 5, 70000, 2**31 - 1], "i4")


@pk.kernel("n -> ()")
def total(x: Tensor, out: Tensor):
    for _ in pk.grid(pk.each(1)):
        out[()] = pk.sum(x[:])


@pk.kernel("n -> n")
def branch_on_rounding(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        if pk.sum(x[:]) > 1:
            out[i] = x[i]


def bounds_of(kernel, **arguments):
    call = bind(kernel.spec, (), arguments)
    return expect(Flow(call.program), arguments, call.values, Reading(128, 128))["out"].bounds


def holds(bounds, found):
    found = np.asarray(found)
    found = found if found.dtype.kind in "iub" else found.astype(np.float64)
    inside = (bounds.low <= found) & (found <= bounds.high)
    return inside | (np.isnan(found) & (np.isnan(bounds.low) | bounds.unknown))


@pytest.mark.parametrize(("dtype", "numbers"), [(f32, FLOATS), (i32, INTEGERS)], ids=["f32", "i32"])
def test_an_operation_on_points_of_its_intervals_stays_in_bounds(dtype, numbers):
    places = np.array(list(itertools.combinations_with_replacement(range(len(numbers)), 3))).T
    for name, operation in OPERATIONS.items():
        if dtype not in operation.dtypes or name == "where":
            continue
        ends = [numbers[places][:, :, None], numbers[places][:, None, :]][: operation.arity]
        wide = np.float64 if dtype.is_float else numbers.dtype
        with np.errstate(all="ignore"):
            bounds = elementwise.apply(name, [Interval(x[0].astype(wide), x[2].astype(wide)) for x in ends], dtype)
            found = operation.meaning(*(x[1] for x in ends))
        assert holds(bounds, found.astype(numbers.dtype) if found.dtype.kind == "f" else found).all(), name


@pytest.mark.parametrize("kind", ["equal", "cancelling", "normal"])
def test_a_sum_may_take_any_order(kind):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(20_000).astype("f4")
    x = {"equal": np.full_like(x, 0.1), "cancelling": np.concatenate([x * 1e6, x, -x * 1e6]), "normal": x}[kind]
    bounds = bounds_of(total, x=x)
    for ordered in (x, x[::-1], np.sort(x), rng.permutation(x)):
        assert holds(bounds, np.cumsum(ordered)[-1])
        assert holds(bounds, ordered.sum())


def test_a_dot_may_truncate_as_tensor_cores_do_but_not_drop_to_16_bits():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0.5, 1, (8, 256)).astype("f4"), rng.uniform(0.5, 1, (256, 8)).astype("f4")
    truncated = np.zeros((8, 8))
    for k in range(256):
        truncated += np.outer(a[:, k].astype(float), b[k])
        truncated = (truncated.view("u8") >> np.uint64(29) << np.uint64(29)).view("f8")
    bounds = bounds_of(matmul, a=a, b=b)
    assert holds(bounds, truncated).all()
    assert holds(bounds, (a @ b).astype("f2")).mean() < 0.25


def test_a_narrow_result_has_about_one_right_value():
    x = np.random.default_rng(0).standard_normal((20, 50)).astype(ml_dtypes.bfloat16)
    bounds = bounds_of(softmax, x=x)
    wide = x.astype("f4")
    fast = np.exp2((wide - wide.max(1, keepdims=True)) * np.float32(1.442695))
    assert holds(bounds, (fast * (1 / fast.sum(1, keepdims=True))).astype(x.dtype)).all()
    assert (bounds.low == bounds.high).mean() > 0.99


def test_a_branch_that_rounding_decides_is_not_guessed():
    assert (bounds_of(branch_on_rounding, x=np.full(10, 0.2, "f4")).low == np.float32(0.2)).all()
    with pytest.raises(Undecidable):
        bounds_of(branch_on_rounding, x=np.full(10, 0.1, "f4"))
