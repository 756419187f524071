"""Tensors laid out between guard bands, in memory that is poisoned wherever it holds no input."""

from dataclasses import dataclass, replace

import numpy as np

from portkit.ir.dtypes import DType
from portkit.ir.operations import Array
from portkit.ir.variant import VECTOR_BYTES, Geometry, dense
from portkit.runtime.arrays import aligned_empty, numpy_dtype

_GUARD_BYTES = 512
# The first reads as NaN or -1, and the second as a large finite number, in every dtype.
POISONS = (0xFF, 0x5A)


@dataclass(frozen=True)
class Buffer:
    memory: Array
    dtype: DType
    geometry: Geometry
    # Of the first element, in elements.
    offset: int

    def view(self) -> Array:
        width = self.dtype.bytes
        strides = [stride * width for stride in self.geometry.strides]
        return np.ndarray(self.geometry.shape, numpy_dtype(self.dtype), self.memory, self.offset * width, strides)

    def holding(self, memory: Array) -> "Buffer":
        aligned = aligned_empty(memory.shape, memory.dtype)
        aligned[...] = memory
        return replace(self, memory=aligned)


def lay_out(shape: tuple[int, ...], dtype: DType, layout: str, poison: int) -> Buffer:
    strides, shift = _strides(shape, layout) if shape and 0 not in shape else (dense(shape).strides, 0)
    reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
    guard = _GUARD_BYTES // dtype.bytes
    offset = guard + shift - sum(min(reach, 0) for reach in reaches)
    elements = offset + sum(max(reach, 0) for reach in reaches) + 1 + guard
    memory = np.full(elements * dtype.bytes, poison, np.uint8)
    return Buffer(memory, dtype, Geometry(shape, strides, offset * dtype.bytes % VECTOR_BYTES), offset)


def _strides(shape: tuple[int, ...], layout: str) -> tuple[tuple[int, ...], int]:
    """And how many elements off alignment the tensor starts."""
    *outer, last = shape
    match layout:
        case "transposed":
            return dense(shape[::-1]).strides[::-1], 0
        case "swapped" if outer:
            *rest, rows, columns = dense((*outer[:-1], last, outer[-1])).strides
            return (*rest, columns, rows), 0
        case "padded":
            return dense((*outer, last + 3)).strides, 1
        case "sliced":
            return tuple(2 * stride for stride in dense((*outer, last + 1)).strides), 3
        case "reversed":
            return tuple(-stride for stride in dense(shape).strides), 0
        case "broadcast":
            return (0, *dense(shape).strides[1:]), 0
    return dense(shape).strides, 0
