"""The elementwise operations, each with its meaning in NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from portkit.ir.dtypes import DTYPES, DType, boolean, f32, f64, i32, i64, u32

Array: TypeAlias = NDArray[Any]

FLOATS = (f32, f64)
INTEGERS = (i32, i64, u32)
NUMBERS = FLOATS + INTEGERS


@dataclass(frozen=True)
class Operation:
    """Operands share one dtype among `dtypes`, but for the bool that `where` takes first. Integers wrap."""

    arity: int
    dtypes: tuple[DType, ...]
    meaning: Callable[..., Any]
    # None if it is the operands' dtype.
    result: DType | None = None


def philox(key: tuple[Array, Array], counter: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
    """Philox4x32-10, on 32-bit words held in uint64 arrays."""
    mask, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    for _ in range(10):
        first, second = counter[0] * np.uint64(0xD2511F53), counter[2] * np.uint64(0xCD9E8D57)
        counter = (
            second >> half ^ counter[1] ^ key[0],
            second & mask,
            first >> half ^ counter[3] ^ key[1],
            first & mask,
        )
        key = (key[0] + np.uint64(0x9E3779B9) & mask, key[1] + np.uint64(0xBB67AE85) & mask)
    return counter


def _words(value: Array) -> tuple[Array, Array]:
    bits = value.astype(np.uint64)
    return bits & np.uint64(0xFFFFFFFF), bits >> np.uint64(32)


def _uniform(seed: Array, counter: Array) -> Array:
    zero = np.zeros((), np.uint64)
    word = philox(_words(seed), (*_words(counter), zero, zero))[0]
    return ((word >> np.uint64(9)).astype(np.float64) + 0.5) * 2.0**-23


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


OPERATIONS: dict[str, Operation] = {
    "add": Operation(2, NUMBERS, np.add),
    "sub": Operation(2, NUMBERS, np.subtract),
    "mul": Operation(2, NUMBERS, np.multiply),
    "div": Operation(2, FLOATS, np.divide),
    # Both floor, as in Python. An integer divided by zero gives 0.
    "floordiv": Operation(2, NUMBERS, np.floor_divide),
    "mod": Operation(2, NUMBERS, np.mod),
    "neg": Operation(1, NUMBERS, np.negative),
    "abs": Operation(1, NUMBERS, np.abs),
    # NaN propagates.
    "minimum": Operation(2, NUMBERS, np.minimum),
    "maximum": Operation(2, NUMBERS, np.maximum),
    "pow": Operation(2, FLOATS, np.power),
    "and": Operation(2, (*INTEGERS, boolean), np.bitwise_and),
    "or": Operation(2, (*INTEGERS, boolean), np.bitwise_or),
    "xor": Operation(2, (*INTEGERS, boolean), np.bitwise_xor),
    "not": Operation(1, (*INTEGERS, boolean), np.invert),
    # A count that is negative, or the width or more, shifts every bit out.
    "shl": Operation(2, INTEGERS, np.left_shift),
    "shr": Operation(2, INTEGERS, np.right_shift),
    "eq": Operation(2, (*NUMBERS, boolean), np.equal, boolean),
    "ne": Operation(2, (*NUMBERS, boolean), np.not_equal, boolean),
    "lt": Operation(2, NUMBERS, np.less, boolean),
    "le": Operation(2, NUMBERS, np.less_equal, boolean),
    "gt": Operation(2, NUMBERS, np.greater, boolean),
    "ge": Operation(2, NUMBERS, np.greater_equal, boolean),
    "where": Operation(3, tuple(DTYPES.values()), np.where),
    "exp": Operation(1, FLOATS, np.exp),
    "exp2": Operation(1, FLOATS, np.exp2),
    "log": Operation(1, FLOATS, np.log),
    "log2": Operation(1, FLOATS, np.log2),
    "log1p": Operation(1, FLOATS, np.log1p),
    "expm1": Operation(1, FLOATS, np.expm1),
    "atan2": Operation(2, FLOATS, np.arctan2),
    "sqrt": Operation(1, FLOATS, np.sqrt),
    "rsqrt": Operation(1, FLOATS, lambda x: 1 / np.sqrt(x)),
    "tanh": Operation(1, FLOATS, np.tanh),
    "sigmoid": Operation(1, FLOATS, lambda x: 1 / (1 + np.exp(-x))),
    "erf": Operation(1, FLOATS, _erf),
    "sin": Operation(1, FLOATS, np.sin),
    "cos": Operation(1, FLOATS, np.cos),
    "floor": Operation(1, FLOATS, np.floor),
    "ceil": Operation(1, FLOATS, np.ceil),
    "round": Operation(1, FLOATS, np.rint),
    # Of a seed, which is Philox's key, and a counter.
    "uniform": Operation(2, (i64,), _uniform, f32),
}
