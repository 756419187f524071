"""What the host passes to a kernel."""

from dataclasses import dataclass
from typing import TypeAlias

from portkit.ir.dtypes import DType
from portkit.ir.formulas import Formula
from portkit.ir.nodes import Tensor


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
