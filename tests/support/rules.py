"""The machinery behind the specs in `support.rule_specs`: each states one rule of the language, with NumPy's answer."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from portkit import Kernel

RULES = {}
bf16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


@dataclass(frozen=True)
class Rule:
    kernel: Kernel
    # Gives the arguments by name, and what each written tensor must then hold.
    example: Callable
    tolerance: float

    def check(self, call):
        """`call(**arguments)` must write into the arrays that it is given."""
        with np.errstate(all="ignore"):
            arguments, expected = self.example(np.random.default_rng(0))
        written = [tensor for tensor in self.kernel.spec.tensors if tensor.role != "input"]
        assert [tensor.name for tensor in written] == list(expected)
        for tensor in written:
            if tensor.role == "output":
                dtype = tensor.dtype.array_name if tensor.dtype else arguments[self.kernel.spec.tensors[0].name].dtype
                arguments[tensor.name] = np.full(np.shape(expected[tensor.name]), 77).astype(dtype)
        call(**arguments)
        for name, wanted in expected.items():
            found = arguments[name]
            if found.dtype.kind in "iub":
                np.testing.assert_array_equal(found, wanted, err_msg=name)
            else:
                wide = found.astype(np.float64), np.asarray(wanted).astype(np.float64)
                np.testing.assert_allclose(*wide, rtol=self.tolerance, atol=self.tolerance, err_msg=name)


def rule(kernel, tolerance=0.0):
    def register(example):
        RULES[kernel.spec.name] = Rule(kernel, example, tolerance)

    return register


def whole(rng, *shape, dtype=np.float32, low=-8, high=9):
    """Small whole numbers, whose sums and products no order of evaluation rounds."""
    return np.asarray(rng.integers(low, high, shape)).astype(dtype)


def padded(array, positions, axis=0):
    """`array` at `positions` along `axis`, and 0 where they are out of range."""
    inside = (positions >= 0) & (positions < array.shape[axis])
    return np.take(np.insert(array, 0, 0, axis), np.where(inside, positions + 1, 0), axis)
