"""What the host passes to a kernel."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from portkit.ir.dtypes import DType
from portkit.ir.formulas import Apply, Formula, apply, ceil_div, product
from portkit.ir.nodes import Program, Tensor
from portkit.ir.ranges import formula_range
from portkit.ir.variant import VECTOR_BYTES, TensorFacts, Variant

# TMA is much slower on rows that straddle cache lines. Padding adds at most an eighth to a row this long.
_LINE_BYTES, _LINES_IN_A_LONG_ROW = 128, 8


def allocated_shape(tensor: Tensor) -> tuple[Formula, ...]:
    """The dense shape that a tensor's strides come from. A workspace's rows are padded to vectors, or to lines."""
    if tensor.role != "scratch" or not tensor.shape:
        return tensor.shape
    *rows, length = map(_at_least_zero, tensor.shape)
    per_vector, per_line = VECTOR_BYTES // tensor.dtype.bytes, _LINE_BYTES // tensor.dtype.bytes
    in_vectors, in_lines = (apply("*", ceil_div(length, step), step) for step in (per_vector, per_line))
    if not rows:
        return (in_vectors,)
    is_long = apply("min", apply("//", length, _LINES_IN_A_LONG_ROW * per_line), 1)
    return (*rows, apply("max", in_vectors, apply("*", is_long, in_lines)))


def _at_least_zero(size: Formula) -> Formula:
    is_clamped = isinstance(size, Apply) and size.operator == "max" and 0 in size.operands
    return size if is_clamped else apply("max", size, 0)


def with_workspaces(variant: Variant, program: Program) -> Variant:
    """With the facts of the program's scratch tensors, which portkit allocates."""

    def facts(tensor: Tensor) -> TensorFacts:
        small = formula_range(product(allocated_shape(tensor)), variant).fits_i32
        return replace(variant.tensor(tensor), aligned=True, small=small, forward=True)

    workspaces = {tensor.name: facts(tensor) for tensor in program.tensors if tensor.role == "scratch"}
    return replace(variant, tensors=tuple((dict(variant.tensors) | workspaces).items()))


@dataclass(frozen=True)
class Pointer:
    tensor: Tensor
    written: bool = False
    # Nothing that the kernel reads through it changes meanwhile.
    restrict: bool = False


@dataclass(frozen=True)
class Stride:
    tensor: Tensor
    axis: int
    dtype: DType


@dataclass(frozen=True)
class Number:
    formula: Formula
    dtype: DType


@dataclass(frozen=True)
class TensorMap:
    """A descriptor for TMA. `axes` and `box` go from the contiguous axis outwards."""

    tensor: Tensor
    axes: tuple[int, ...]
    box: tuple[int, ...]
    swizzle_bytes: int


Argument: TypeAlias = Pointer | Stride | Number | TensorMap
