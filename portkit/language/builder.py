"""Collects the IR's statements as a spec is compiled, and makes conversions and broadcasts explicit."""

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, f64, i64
from portkit.ir.formulas import Formula, Name, apply
from portkit.language.codings import Coding
from portkit.language.constants import Constants
from portkit.language.promotion import common_axes, own_dtype
from portkit.language.sizes import Multiple, canonical, given_multiples, whole_axis
from portkit.language.values import SERIAL_MARK, Known, Operand
from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError


@dataclass
class Block:
    # Only the outermost block holds grids.
    statements: list[Any] = field(default_factory=list)
    # Pure expressions already computed here.
    computed: dict[object, ir.Value] = field(default_factory=dict)
    # Whether it runs depends on a run-time loop or condition.
    conditional: bool = True


class ConvertingStore(NamedTuple):
    tensor: ir.Tensor
    source: Operand
    location: Location | None


class CodedTensor(NamedTuple):
    coding: Coding
    # The parameter, and what the spec's loads and stores go to: that, or a scratch tensor with a byte for each code.
    stored: ir.Tensor
    codes: ir.Tensor


class Builder:
    def __init__(
        self, constants: Constants, default_float: DType, never_negative: set[Formula], taken_names: set[str]
    ) -> None:
        self.constants = constants
        # For floats that have no other float to take their width from.
        self.default_float = default_float
        self.never_negative = never_negative
        self.taken_names = taken_names
        self.blocks = [Block(conditional=False)]
        self.location: Location | None = None
        # The variable that the current statement assigns.
        self.target = ""
        self.names: dict[ir.Value, str] = {}
        self.definitions: dict[ir.Value, ir.Expression] = {}
        self.scratch: list[ir.Tensor] = []
        self.requirements: list[ir.Requirement] = []
        # From `pk.zeros` with no dtype, which an i8 `dot` takes as i32; and the results of such dots.
        self.untyped_zeros: set[ir.Value] = set()
        self.integer_dots: set[ir.Value] = set()
        self.stores = 0
        self.converting_stores: list[ConvertingStore] = []
        self.atomics: dict[ir.Tensor, ir.FoldKind] = {}
        self.multiples: list[Multiple] = []
        # By the tensor that the spec sees; and the codes behind decoded scales.
        self.coded: dict[ir.Tensor, CodedTensor] = {}
        self.scale_codes: dict[ir.Value, Operand] = {}
        # The constant tables that have been written to scratch, by their contents.
        self.tables: dict[object, ir.Tensor] = {}
        self.first_grids: list[ir.Grid] = []
        # How many of the loops around this point could be unrolled.
        self.unrollable = 0
        self._serials = itertools.count()

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self.blocks.append(block)
        try:
            yield block
        finally:
            self.blocks.pop()

    def emit(self, statement: ir.Statement | ir.Grid) -> None:
        self.stores += isinstance(statement, ir.Store)
        self.blocks[-1].statements.append(statement)

    def loop_axis(self, name: str) -> ir.LoopAxis:
        return ir.LoopAxis(f"{name}{SERIAL_MARK}{next(self._serials)}")

    def new_scratch(self, name: str, dtype: DType, shape: tuple[Formula, ...]) -> ir.Tensor:
        self.scratch.append(ir.Tensor(unique_name(name, self.taken_names), dtype, shape, "scratch"))
        return self.scratch[-1]

    def let(self, expression: ir.Expression, dtype: DType, axes: tuple[ir.Axis, ...] = ()) -> ir.Value:
        # 0.0 and -0.0 compare equal, but print apart.
        key = (repr(expression) if isinstance(expression, ir.Host) else expression, dtype, axes)
        for block in self.blocks:
            if key in block.computed:
                return block.computed[key]
        result = ir.Value(dtype, axes)
        self.emit(ir.Let(result, expression, self.location))
        self.definitions[result] = expression
        # Memory may change between loads, and each accumulator is a tile of its own.
        if not isinstance(expression, ir.Load | ir.Broadcast | ir.Dot):
            self.blocks[-1].computed[key] = result
        return result

    def positions(self, axis: ir.Axis) -> ir.Value:
        return self.let(ir.Positions(), i64, (axis,))

    def along(self, axes: Sequence[ir.Axis], dim: int) -> ir.Value:
        """The positions along `axes[dim]`, with the rank of `axes`."""
        return self.rearrange(self.positions(axes[dim]), [0 if other == dim else None for other in range(len(axes))])

    def axis(self, size: Formula) -> ir.WholeAxis:
        return whole_axis(given_multiples(canonical(size), self.multiples))

    def require(self, condition: Formula, message: str, help: str) -> None:
        """Before the launch, or now if it is a constant."""
        if not condition:
            raise SpecError(message, help)
        if condition is not True:
            self.requirements.append(ir.Requirement(condition, self.location))

    def require_multiple(self, size: Formula, divisor: Formula, help: str = "") -> None:
        self.require(apply("==", apply("%", size, divisor), 0), f"{divisor} does not divide {size}", help)
        if isinstance(size, Name) and (size, divisor) not in self.multiples:
            self.multiples.append((size, divisor))

    def value(self, source: Operand) -> ir.Value:
        """As a value of its natural dtype."""
        weak = i64 if isinstance(source, int) else self.default_float
        return self.convert(source, own_dtype(source) or weak)

    def convert(self, source: Operand, dtype: DType) -> ir.Value:
        if isinstance(source, ir.Value):
            return source if source.dtype == dtype else self.let(ir.Cast(source), dtype, source.axes)
        if not isinstance(source, Known):
            return self.convert(self.let(ir.Host(_literal(source, dtype.compute)), dtype.compute), dtype)
        if source.kind is bool or dtype == boolean:
            value = self.let(
                ir.Host(source.formula if source.kind is bool else apply("!=", source.formula, 0)), boolean
            )
        else:
            via = dtype.compute if dtype.is_float else i64 if source.kind is int else f64
            value = self.let(ir.Host(source.formula), via)
        if source.name:
            self.names.setdefault(value, source.name)
        return self.convert(value, dtype)

    def rearrange(self, source: ir.Value, order: Sequence[int | None]) -> ir.Value:
        if isinstance(earlier := self.definitions.get(source), ir.Rearrange) and source not in self.names:
            source, order = earlier.source, [None if dim is None else earlier.order[dim] for dim in order]
        axes = tuple(ir.UNIT if dim is None else source.axes[dim] for dim in order)
        if list(order) == list(range(len(source.axes))):
            return source
        return self.let(ir.Rearrange(source, tuple(order)) if source.axes else ir.Broadcast(source), source.dtype, axes)

    def to_rank(self, source: ir.Value, rank: int) -> ir.Value:
        """With leading UNIT axes. A scalar stays one."""
        own = len(source.axes)
        return self.rearrange(source, [*[None] * (rank - own), *range(own)]) if own else source

    def align(self, values: Sequence[ir.Value]) -> tuple[tuple[ir.Value, ...], tuple[ir.Axis, ...]]:
        """The values at one rank, and the axes that they span."""
        axes = common_axes(*(value.axes for value in values))
        return tuple(self.to_rank(value, len(axes)) for value in values), axes

    def broadcast(self, source: Operand, dtype: DType, axes: tuple[ir.Axis, ...]) -> ir.Value:
        """`axes` must be ones that the source broadcasts to."""
        if source in self.untyped_zeros:
            source = source if isinstance(source, ir.Value) and source.dtype == dtype else 0
        value = self.to_rank(self.convert(source, dtype), len(axes))
        return value if value.axes == axes else self.let(ir.Broadcast(value), dtype, axes)


def unique_name(name: str, taken: set[str]) -> str:
    """`name`, `name_2`, ..., whichever is first free; it is then taken."""
    candidates = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
    free = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(free)
    return free


def _literal(number: int | float, dtype: DType) -> int | float:
    """As a cast would convert it."""
    if dtype.is_float:
        too_large = isinstance(number, int) and abs(number) > sys.float_info.max
        return (math.inf if number > 0 else -math.inf) if too_large else float(number)
    if dtype == boolean:
        return number != 0
    low, high = dtype.limits
    return 0 if number != number else round(max(low, min(high, number)))
