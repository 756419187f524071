"""One run of a kernel and of its spec: the launch, the arguments and the data, as plain values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from portkit.ir.dtypes import DType
from portkit.ir.operations import Array
from portkit.runtime.arrays import numpy_dtype
from portkit.support.errors import PortkitError
from portkit.translators.lift.algebra.terms import Buffer, Term
from portkit.translators.lift.execution.kernel import Parameter

# No integer that is used as an index is larger.
LARGEST_INDEX = 4096
# Around each tensor, so that a stray access is seen and harms nothing.
MARGIN_BYTES = 1 << 16

_MARK = 0x7B

# Any values, small indices, indices that do not repeat, or the rising offsets of a sparse matrix.
Filling = Literal["values", "indices", "distinct", "rising"]


class StrayStore(PortkitError):
    pass


@dataclass(frozen=True)
class Operand:
    name: str
    shape: tuple[int, ...]
    dtype: DType
    is_written: bool
    filling: Filling = "values"
    # The original may go past its end, where a spec reads 0 and stores nothing.
    is_open: bool = False
    # The variable in device memory that it stands for.
    symbol: str = ""
    # How many values its indices take.
    index_count: int = 64

    def __str__(self) -> str:
        return f"`{self.name}`" if self.name else "an array that the spec does not have"


@dataclass(frozen=True)
class Argument:
    content: bytes
    # The offset of each pointer in it, and which operand that points to.
    pointers: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Trial:
    seed: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Argument, ...]
    operands: tuple[Operand, ...]
    # The sizes and scalars, by their names in the spec.
    numbers: Mapping[str, float]
    # Dynamic shared memory: enough for any use that a lifted kernel can make of it at these sizes.
    shared_bytes: int = 0
    # It compares or truncates a rounded value that does not come from an array of floats.
    has_thresholds: bool = False

    def __str__(self) -> str:
        return ", ".join(f"{name}={value:.10g}" for name, value in self.numbers.items()) or "fixed sizes"

    def arrays(self) -> list[Array]:
        """An even seed gives positive values, on which logarithms and roots say more."""
        random = np.random.default_rng(self.seed)
        return [_filled(each, random, self.seed % 2 == 0).astype(numpy_dtype(each.dtype)) for each in self.operands]


def _filled(operand: Operand, random: np.random.Generator, is_positive: bool) -> Array:
    shape, count = operand.shape, math.prod(operand.shape)
    if operand.dtype.is_float:
        uniform = random.random(shape, np.float32 if operand.dtype.bytes < 8 else np.float64)
        return np.asarray(uniform * 2 + 0.125 if is_positive else uniform * 6 - 3)
    low, high = operand.dtype.limits
    if operand.filling == "distinct":
        return np.asarray(random.permutation(count).reshape(shape) % min(high + 1, LARGEST_INDEX))
    if operand.filling == "rising":
        return np.asarray(np.minimum(np.cumsum(random.integers(0, 4, count)), min(high, LARGEST_INDEX)).reshape(shape))
    if operand.filling == "indices" and operand.dtype.bytes > 1:
        return random.integers(0, operand.index_count, shape)
    most = high if operand.dtype.bytes == 1 else 9 if is_positive else 1000
    return random.integers(0 if is_positive else max(low, -most), most + 1, shape)


def dynamic_shared_bytes(source: str) -> int:
    return 32 << 10 if "extern __shared__" in source or "__shared__ extern" in source else 0


def with_margins(array: Array, operand: Operand) -> Array:
    margin = np.full(0 if operand.symbol else MARGIN_BYTES, 0 if operand.is_open else _MARK, np.uint8)
    return np.concatenate([margin, array.reshape(-1).view(np.uint8), margin])


def without_margins(memory: Array, like: Array, operand: Operand) -> Array:
    edge = 0 if operand.symbol else MARGIN_BYTES
    if not operand.is_open and not ((memory[:edge] == _MARK).all() and (memory[edge + like.nbytes :] == _MARK).all()):
        raise StrayStore(f"the original writes outside {operand}")
    return memory[edge : edge + like.nbytes].view(like.dtype).reshape(like.shape)


def packed(
    parameters: Sequence[Parameter], values: Mapping[Term, float], buffers: Sequence[Buffer]
) -> tuple[Argument, ...]:
    """`buffers` has what each operand stands for."""
    found = []
    for parameter in parameters:
        content, pointers = bytearray(parameter.size), []
        for offset, part in parameter.parts:
            if isinstance(part, Buffer):
                pointers.append((offset, buffers.index(part)))
            else:
                content[offset : offset + part.data.bytes] = (
                    np.array(values[part]).astype(numpy_dtype(part.data)).tobytes()
                )
        found.append(Argument(bytes(content), tuple(pointers)))
    return tuple(found)
