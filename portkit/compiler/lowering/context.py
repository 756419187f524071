"""What the lowering of one grid knows at a point of its code: where each value and each axis is."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.assign_layouts import assign_layouts
from portkit.compiler.lowering.clusters import Cluster, can_spread
from portkit.compiler.lowering.code import Code
from portkit.compiler.lowering.cursors import Cursor
from portkit.compiler.lowering.expressions import Address, Array, Expr, Op, lift
from portkit.compiler.lowering.parameters import Parameters
from portkit.compiler.lowering.shared_tiles import SharedTile
from portkit.compiler.passes.choose_tiles import Tiling
from portkit.compiler.passes.survey import Survey
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, i32
from portkit.ir.layouts import Digit, Layout
from portkit.ir.variant import Range, Variant
from portkit.profiles.model import Profile

_WARP_GROUP = 4


@dataclass(frozen=True)
class Span:
    """The current tile of an axis. Positions exist from `start`, or from 0 if `shifted`, up to `stop`."""

    start: Expr
    stop: Expr
    ragged: bool
    shifted: bool = False


@dataclass(frozen=True)
class Registers:
    array: Array
    layout: Layout

    def __getitem__(self, cursor: Cursor) -> Expr:
        return self.array[cursor.number(self.layout.registers)]

    def at(self, cursor: Cursor) -> Address:
        return self.array.at(cursor.number(self.layout.registers))


@dataclass(frozen=True)
class PackedRegisters(Registers):
    """Narrow elements, several to each word of the array. They can be read, but written only by whole words."""

    dtype: DType

    def __getitem__(self, cursor: Cursor) -> Expr:
        return Op(self.dtype, "unpack", (self.array.at(0), cursor.number(self.layout.registers)), (self.dtype,))

    def at(self, cursor: Cursor) -> Address:
        return self.array.at(cursor.number(self.layout.registers) // (self.array.dtype.bytes // self.dtype.bytes))


class Context:
    def __init__(self, program: ir.Program, grid: ir.Grid, tiling: Tiling, variant: Variant, profile: Profile) -> None:
        self.survey, self.tiling, self.variant, self.profile = Survey(grid), tiling, variant, profile
        self.layouts = assign_layouts(self.survey, tiling, variant, profile)
        self.code = Code()
        self.parameters = Parameters(program, self.survey, variant, self.code)
        self.threads = tiling.warps * profile.lanes
        self.cluster = Cluster(tiling.cluster) if tiling.cluster > 1 and can_spread(self.survey) else None
        blocks = self.cluster.blocks if self.cluster else 1
        self.thread_in_block = Op(i32, "thread_index", known=Range(0, self.threads // blocks - 1))
        block = Op(i32, "block_in_cluster", known=Range(0, blocks - 1)) if self.cluster else lift(0)
        self.thread = self.code.let("thread", block * (self.threads // blocks) + self.thread_in_block)
        groups = Range(0, max(tiling.warps // _WARP_GROUP - 1, 0))
        group = Op(i32, "warp_uniform", (self.thread // (_WARP_GROUP * profile.lanes),), known=groups)
        self.warp_group = self.code.let("warp_group", group)
        self.spans: dict[ir.Axis, Span] = {}
        self.scalars: dict[ir.Value, Expr] = {}
        # Where the first tile of a shifted axis starts.
        self.origin: Expr = lift(0)
        self.registers: dict[tuple[ir.Value, tuple[Digit, ...]], Registers] = {}
        self.shared: dict[ir.Value, SharedTile] = {}

    def fork(self) -> "Context":
        """A context for writing some statements again, at another iteration or for another role."""
        forked = copy.copy(self)
        forked.spans, forked.scalars = dict(self.spans), dict(self.scalars)
        forked.registers, forked.shared = dict(self.registers), dict(self.shared)
        return forked

    def span(self, axis: ir.Axis) -> Span:
        if isinstance(axis, ir.WholeAxis) and axis not in self.spans:
            size = self.parameters.integer(axis.size)
            return Span(lift(0), size, ragged=size != lift(self.tiling.sizes.get(axis, -1)))
        return self.spans[axis]

    def enter(self, index: ir.LoopAxis | ir.Value, position: Expr, stop: Expr) -> None:
        """Puts a loop's index at `position`, which is below `stop`."""
        if isinstance(index, ir.Value):
            self.scalars[index] = position
        else:
            size = self.tiling.sizes[index]
            ragged = bool(position.range.divisor % size or stop.range.divisor % size)
            self.spans[index] = Span(position, stop, ragged, index in self.tiling.shifted)

    def home(self, value: ir.Value) -> Registers:
        """The registers that a tile was first computed in."""
        return self.registers[value, self.layouts.computed[value][0].threads]

    def cursor(self, layout: Layout) -> Cursor:
        return Cursor.of(layout, self.thread)

    def declare(self, name: str, dtype: DType, layout: Layout, known: Range | None = None) -> Registers:
        return Registers(self.code.array(name, dtype, layout.size, known), layout)

    def fill(self, name: str, layout: Layout, element: Callable[[Cursor], Expr]) -> Registers:
        """New registers, of the type and range that `element` turns out to have."""
        name, place = self.code.name(name), len(self.code.statements)
        with self.code.each(self.cursor(layout), layout.registers) as cursor:
            value = element(cursor)
            registers = Registers(Array(name, value.dtype, layout.size, value.known), layout)
            self.code.assign(registers[cursor], value)
        self.code.statements.insert(place, st.Declare(registers.array))
        return registers

    def variable(self, name: str, dtype: DType, layout: Layout, element: Callable[[Cursor], Expr]) -> Registers:
        """New registers that will change, so that nothing known of their first contents is kept."""
        registers = self.declare(name, dtype, layout)
        self.overwrite(registers, element)
        return registers

    def overwrite(self, registers: Registers, element: Callable[[Cursor], Expr]) -> None:
        with self.code.each(self.cursor(registers.layout), registers.layout.registers) as cursor:
            self.code.assign(registers[cursor], element(cursor))

    def buffer(self, name: str, dtype: DType, elements: int, known: Range | None = None) -> st.Buffer:
        return st.Buffer(Array(self.code.name(name, kernel_wide=True), dtype, None, known), elements)

    def touch(self, memory: st.Buffer | ir.Tensor, mode: st.Mode) -> None:
        if isinstance(memory, st.Buffer) or memory in self.survey.written:
            self.code.emit(st.Touch(memory, mode))
