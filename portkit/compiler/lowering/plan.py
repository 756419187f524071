"""A call as data: the launches to make, in order, and how the host builds each argument."""

from dataclasses import dataclass
from typing import TypeAlias

from portkit.compiler.lowering.statements import Block, Buffer, For, walk
from portkit.ir.dtypes import DType
from portkit.ir.formulas import Formula, apply, ceil_div
from portkit.ir.nodes import Program, Tensor
from portkit.ir.variant import VECTOR_BYTES

# The copy engine is much slower on rows that straddle cache lines. Padding adds at most an eighth to a row this long.
_LINE_BYTES, _LINES_IN_A_LONG_ROW = 128, 8


def allocated_shape(tensor: Tensor) -> tuple[Formula, ...]:
    """The dense shape that a tensor's strides come from. A workspace's rows are padded to vectors, or to lines."""
    if tensor.role != "scratch" or not tensor.shape:
        return tensor.shape
    *rows, length = (apply("max", size, 0) for size in tensor.shape)
    per_vector, per_line = VECTOR_BYTES // tensor.dtype.bytes, _LINE_BYTES // tensor.dtype.bytes
    in_vectors, in_lines = (apply("*", ceil_div(length, step), step) for step in (per_vector, per_line))
    if not rows:
        return (in_vectors,)
    is_long = apply("min", apply("//", length, _LINES_IN_A_LONG_ROW * per_line), 1)
    return (*rows, apply("max", in_vectors, apply("*", is_long, in_lines)))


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
    """A descriptor for the tensor copy engine. `axes` and `box` go from the contiguous axis outwards."""

    tensor: Tensor
    axes: tuple[int, ...]
    box: tuple[int, ...]
    swizzle_bytes: int


Argument: TypeAlias = Pointer | Stride | Number | TensorMap


@dataclass(frozen=True)
class Launch:
    name: str
    parameters: tuple[tuple[str, Argument], ...]
    # Each with its byte offset in the block's shared memory.
    buffers: tuple[tuple[Buffer, int], ...]
    body: Block
    blocks: Formula
    threads: int
    lanes: int
    # What the reader of the source is told about the schedule.
    summary: str
    # How many blocks must fit on a multiprocessor, if that is to bound the registers.
    resident_blocks: int | None = None
    # The blocks in a cluster. The kernel declares it, so a launcher need not.
    cluster: int = 1

    @property
    def is_persistent(self) -> bool:
        """Whether a block works on one cell after another."""
        return any(isinstance(loop, For) and loop.over_cells for loop in walk(self.body))

    @property
    def shared_bytes(self) -> int:
        return max((offset + buffer.bytes for buffer, offset in self.buffers), default=0)


@dataclass(frozen=True)
class LaunchPlan:
    """Zero-fills are launches like any other, and the workspaces are the program's scratch tensors."""

    program: Program
    launches: tuple[Launch, ...]

    @property
    def has_tensor_maps(self) -> bool:
        return any(isinstance(one, TensorMap) for launch in self.launches for _, one in launch.parameters)

    @property
    def workspaces(self) -> tuple[Tensor, ...]:
        return tuple(tensor for tensor in self.program.tensors if tensor.role == "scratch")
