"""Where each value, buffer and pipeline is at a point of one thread's code."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.expressions import Address, Array, Expr, Op, Var, assume, labelled, lift
from portkit.compiler.symbolic.program_ids import MOST_BLOCKS
from portkit.compiler.symbolic.scope import Bounds, Scope
from portkit.compiler.symbolic.shared_layouts import SharedLayout
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.code import Code
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, i32
from portkit.ir.layouts import Digit, Layout
from portkit.ir.variant import Range

WARP_GROUP = 4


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


@dataclass(frozen=True)
class SharedTile:
    """One stage of an operand's buffer."""

    array: Array
    layout: SharedLayout

    def __getitem__(self, cursor: Cursor) -> Expr:
        return self.array[self.offset(cursor)]

    def at(self, cursor: Cursor) -> Address:
        return self.array.at(self.offset(cursor))

    def offset(self, cursor: Cursor, *, swizzle: bool = True) -> Expr:
        return labelled(self.layout.offset(cursor, swizzle=swizzle), f"{self.array.name}_offset")


@dataclass(frozen=True)
class PipelineState:
    """The pipeline's cursor is `bias` stages past `stage`."""

    stage: Expr
    bias: int = 0
    # The parity of the trips round a TMA pipeline.
    phase: Expr = lift(0)  # noqa: RUF009 (immutable)
    # The stage of the iteration before, or -1, where that is tracked.
    previous: Expr | None = None
    # `stage` is the counter of an unrolled loop, which advances by itself.
    is_unrolled: bool = False

    def past(self, pipeline: b.Pipeline, offset: int) -> Expr:
        steps = (self.bias + offset) % pipeline.stages
        return lift(1) - self.stage if (pipeline.stages, steps) == (2, 1) else (self.stage + steps) % pipeline.stages


@dataclass(frozen=True)
class Iteration:
    """The innermost loop is `turn + bias` iterations past the position `anchor`."""

    index: ir.LoopAxis | ir.Value
    bounds: Bounds
    anchor: Expr
    turn: Expr = lift(0)  # noqa: RUF009 (immutable)
    bias: int = 0

    def position(self, lead: int) -> Expr:
        return self.anchor + (self.turn + (self.bias + lead)) * self.bounds.step


class Context(Scope):
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.code = kernel, Code()
        super().__init__(kernel.plan, self.code.name)
        self.spread = kernel.cluster if kernel.is_spread else 1
        self.thread_in_block = Op(i32, "thread_index", known=Range(0, self.threads // self.spread - 1))
        rank = Op(i32, "block_in_cluster", known=Range(0, self.spread - 1))
        self.thread = self.let("thread", rank * (self.threads // self.spread) + self.thread_in_block)
        groups = Range(0, max(self.tiling.warps // WARP_GROUP - 1, 0))
        group = Op(i32, "warp_uniform", (self.thread // (WARP_GROUP * self.profile.lanes),), known=groups)
        self.warp_group = self.let("warp_group", group)
        self.program_id = Var(i32, self.code.name("program_id", kernel_wide=True), known=Range(0, MOST_BLOCKS - 1))
        units = lift(self.profile.units)
        self.multiprocessors = Var(i32, self.code.name("multiprocessors"), known=units.range)
        self.code.emit(st.Declare(self.multiprocessors, units))
        self.is_consumer = False
        self.iteration: Iteration | None = None
        self.pipelines: dict[b.Pipeline, PipelineState] = {}
        self.registers: dict[tuple[ir.Value, tuple[Digit, ...]], Registers] = {}
        # What one step leaves in registers for the next: an operand, or the partial results of a reduction or a scan.
        self.operands: dict[ir.Value, Registers] = {}
        self.lefts: dict[ir.Value, Registers] = {}
        self.partials: dict[ir.Value, Registers] = {}
        # The registers that are known to hold zeros past the end of a dimension of their tile.
        self.zero_tails: dict[Array, int] = {}
        # Forks share these.
        self.arrays: dict[b.Buffer, Array] = {}
        self.corner_offsets: dict[b.Fetch, Registers] = {}

    def fork(self) -> "Context":
        """For a nested body, whose definitions end with it."""
        forked = copy.copy(self)
        forked.spans, forked.scalars, forked.pipelines = dict(self.spans), dict(self.scalars), dict(self.pipelines)
        forked.registers, forked.operands = dict(self.registers), dict(self.operands)
        forked.zero_tails = dict(self.zero_tails)
        return forked

    def let(self, stem: str, value: Expr) -> Expr:
        return self.code.let(stem, value)

    def held(self, value: ir.Value, cursor: Cursor) -> Expr | None:
        registers = self.registers.get((value, cursor.threads))
        return registers[cursor] if registers else None

    def array(self, buffer: b.Buffer, dtype: DType | None = None) -> Array:
        """With `dtype`, it holds integers in fewer bits than it has room for."""
        if buffer not in self.arrays:
            self.arrays[buffer] = Array(self.code.name(buffer.name, kernel_wide=True), dtype or buffer.dtype)
        return self.arrays[buffer]

    def stage(self, slot: b.Slot) -> Expr:
        if not (pipeline := slot.buffer.pipeline):
            return lift(0)
        state = self.pipelines[pipeline]
        if slot.offset == -1 and state.previous:
            return assume(state.previous, Range(0, pipeline.stages - 1))
        return state.past(pipeline, slot.offset)

    def tile(self, slot: b.Slot) -> SharedTile:
        buffer = slot.buffer
        assert buffer.layout
        return SharedTile(self.array(buffer), replace(buffer.layout, base=self.stage(slot) * buffer.elements))

    def mbarrier(self, slot: b.Slot) -> Address:
        return self.array(slot.buffer).at(self.stage(slot))

    def home(self, value: ir.Value) -> Registers:
        """The registers that a tile was first computed in."""
        return self.registers[value, self.layouts.computed[value][0].threads]

    def hold(self, value: ir.Value, registers: Registers, layout: Layout | None = None) -> None:
        """As the value's home, or as its copy in `layout`."""
        self.registers[value, (layout or self.layouts.computed[value][0]).threads] = registers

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
