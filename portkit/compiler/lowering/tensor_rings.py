"""A ring filled by the tensor copy engine. A producer warp runs ahead of the others, meeting them only at mbarriers."""

from collections.abc import Sequence
from dataclasses import replace

from portkit.compiler.lowering import staging
from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.cursors import Cursor
from portkit.compiler.lowering.definitions import define
from portkit.compiler.lowering.elements import read
from portkit.compiler.lowering.expressions import Expr, Op, Var, coerce, compare, integer, lift
from portkit.compiler.lowering.multicast import PAIR, is_multicast
from portkit.compiler.lowering.pipelines import is_repeatable
from portkit.compiler.lowering.plan import TensorMap
from portkit.compiler.lowering.ring_tails import clear_tail, overrun_dims
from portkit.compiler.lowering.shared_tiles import SharedTile
from portkit.compiler.passes.ranges import formula_range
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32, i64
from portkit.ir.layouts import Layout, digits
from portkit.ir.variant import VECTOR_BYTES, Range

_MOST_AXES = 5
_LARGEST_BOX = 256
_LONGEST_AXIS = 1 << 30


def producer_needs(ctx: Context, values: Sequence[ir.Value]) -> set[ir.Value] | None:
    """All that `values` are computed from, or None if one thread could not work that out by itself."""
    needs = {source for value in values for source in ctx.survey.sources(value)}
    indices = {*ctx.survey.grid.indices, *ctx.survey.loops}
    for value in needs - indices:
        expression = ctx.survey.definitions.get(value)
        if expression is None or value in ctx.layouts.computed or not is_repeatable(ctx, ir.Let(value, expression)):
            return None
    return needs


def can_describe(ctx: Context, tensor: ir.Tensor) -> bool:
    """Whether a tensor map can."""
    facts, sizes = ctx.variant.tensor(tensor), [formula_range(size, ctx.variant) for size in tensor.shape]
    is_small = len(sizes) <= _MOST_AXES and all(size.low > 0 and size.high <= _LONGEST_AXIS for size in sizes)
    return facts.aligned and facts.forward and is_small


def can_copy(ctx: Context, value: ir.Value) -> bool:
    load, staged = ctx.survey.definitions[value], ctx.layouts.staged[value]
    assert isinstance(load, ir.Load)
    tensor, facts = load.tensor, ctx.variant.tensor(load.tensor)
    sliced = _sliced_axes(ctx, load)
    shape = ctx.tiling.shape(value.axes)
    probe = SharedTile(st.Buffer(ctx.parameters.pointer(tensor), 0), shape, staged.inner)
    if not (
        tensor not in ctx.survey.written
        and producer_needs(ctx, load.indices) is not None
        and can_describe(ctx, tensor)
        and sum(bool(index.axes) for index in load.indices) == len(sliced) == 2
        and sliced[staged.inner] == facts.contiguous
        and probe.is_swizzled
        and probe.rows <= _LARGEST_BOX
    ):
        return False
    corner = _corner(ctx, load, Cursor((), {}))
    if corner[sliced[staged.inner]].range.divisor * tensor.dtype.bytes % VECTOR_BYTES:
        return False
    # Rows from past a loop's end can be cleared afterwards, but not parts of rows.
    return staged.inner not in overrun_dims(ctx, value)


def loop_invariant_loads(ctx: Context) -> list[ir.Value]:
    """The tiles that a cell loads once, and the products in its loops then read in every iteration."""
    survey, body = ctx.survey, ctx.survey.grid.body
    looped = {
        survey.untransposed(side)[0]
        for let in ir.walk(tuple(loop for loop in body if isinstance(loop, ir.Loop)))
        if isinstance(let, ir.Let) and isinstance(dot := let.expression, ir.Dot)
        for side in (dot.left, dot.right)
    }
    lets, found = [let for let in body if isinstance(let, ir.Let)], []
    for let in lets:
        if not (let.result in looped & ctx.layouts.staged.keys() and isinstance(let.expression, ir.Load)):
            continue
        if (needed := producer_needs(ctx, let.expression.indices)) is not None:
            trial = ctx.fork()
            with ctx.code.nested():
                for source in lets:
                    if source.result in needed:
                        define(trial, source)
                found += [let.result] if can_copy(trial, let.result) else []
    return found


def _is_read_once(ctx: Context, value: ir.Value) -> bool:
    """Whether no other cell or iteration loads the same tile. It is a hint, and may be wrong."""
    load, grid = ctx.survey.definitions[value], ctx.survey.grid
    assert isinstance(load, ir.Load)
    own = {*value.axes, *load.indices}
    return len(ctx.survey.loops) == 1 and all(
        formula_range(extent, ctx.variant).high <= (ctx.tiling.sizes[index] if isinstance(index, ir.LoopAxis) else 1)
        for index, extent in zip(grid.indices, grid.extents, strict=True)
        if index not in own
    )


def _sliced_axes(ctx: Context, load: ir.Load) -> dict[int, int]:
    """For each dimension of the tile, the tensor's axis that runs along it."""
    return {along.dim: axis for axis, index in enumerate(load.indices) if (along := ctx.survey.as_slice(index))}


def _corner(ctx: Context, load: ir.Load, cursor: Cursor) -> list[Expr]:
    """A coordinate that may not fit 32 bits is clamped to one that does, and is still outside the tensor."""
    corner = (read(ctx, index, cursor) for index in load.indices)
    return [
        at
        if at.range.fits_i32
        else integer("minimum", integer("maximum", at, lift(-_LONGEST_AXIS)), lift(_LONGEST_AXIS))
        for at in corner
    ]


class TensorRing:
    """Each slot has a `full` barrier that its copies complete, and an `empty` one that every consuming warp signals."""

    def __init__(self, ctx: Context, loads: Sequence[ir.Value], stages: int) -> None:
        self.stages = stages
        self.tiles = {load: staging.new_tile(ctx, load, self.stages, permanent=True) for load in loads}
        # Those that a pair of blocks copies together. A slot is then free only when both have finished with it.
        self.multicast = {load for load, tile in self.tiles.items() if is_multicast(ctx, load, tile.rows)}
        self.full, self.empty = (replace(ctx.buffer(n, i64, self.stages), permanent=True) for n in ("full", "empty"))
        self.slot = Var(i32, ctx.code.name("slot", kernel_wide=True), known=Range(0, self.stages - 1))
        self.phase = Var(i32, ctx.code.name("phase", kernel_wide=True), known=Range(0, 1))

    @property
    def bytes(self) -> int:
        return sum(tile.buffer.bytes for tile in self.tiles.values())

    def initialise(self, ctx: Context) -> None:
        ctx.code.emit(*(st.Declare(counter, lift(0), mutable=True) for counter in (self.slot, self.phase)))
        ctx.touch(self.full, "read")
        ctx.touch(self.empty, "read")
        with ctx.code.when(compare("eq", ctx.thread, 0)), ctx.code.repeat(self.stages, "stage") as stage:
            ctx.code.do("init_barrier", self.full.array.at(stage), 1)
            ctx.code.do("init_barrier", self.empty.array.at(stage), ctx.tiling.warps * (PAIR if self.multicast else 1))

    def produce(self, ctx: Context) -> None:
        full = self.full.array.at(self.slot)
        ctx.code.do("wait_for_phase", self.empty.array.at(self.slot), self.phase ^ 1)
        ctx.code.do("expect_bytes", full, self.bytes // self.stages)
        for value, ring in self.tiles.items():
            load, tile = ctx.survey.definitions[value], staging.in_slot(ring, self.slot)
            assert isinstance(load, ir.Load)
            sliced = _sliced_axes(ctx, load)
            axes = [sliced[tile.inner], sliced[1 - tile.inner]]
            axes += [axis for axis in reversed(range(len(load.indices))) if axis not in axes]
            rows = tile.rows // PAIR if value in self.multicast else tile.rows
            first_row = Op(i32, "block_in_cluster", known=Range(0, 1)) * rows if value in self.multicast else lift(0)
            box = (tile.panel, rows, *[1] * (len(axes) - 2))
            descriptor = ctx.parameters.tensor_map(TensorMap(load.tensor, tuple(axes), box, tile.panel_bytes))
            panels = Layout(digits(tile.inner, tile.panel, tile.shape[tile.inner]), ())
            with ctx.code.each(ctx.cursor(panels), panels.registers, "panel") as cursor:
                corner = _corner(ctx, load, cursor)
                corner[axes[1]] += first_row
                target = tile.buffer.array.at(tile.offset(cursor, swizzle=False) + first_row * tile.panel)
                at = (coerce(corner[axis], i32) for axis in axes)
                if value in self.multicast:
                    ctx.code.do("copy_tensor_to_pair", target, descriptor, full, *at)
                else:
                    ctx.code.do("copy_tensor", target, descriptor, full, *at, parameters=[_is_read_once(ctx, value)])
        self.advance(ctx)

    def acquire(self, ctx: Context) -> None:
        ctx.code.do("wait_for_phase", self.full.array.at(self.slot), self.phase)
        ctx.shared |= self.in_slot(self.slot)

    def clear_tails(self, ctx: Context) -> None:
        for load, tile in self.in_slot(self.slot).items():
            clear_tail(ctx, load, tile)

    def in_slot(self, slot: Expr) -> dict[ir.Value, SharedTile]:
        return {load: staging.in_slot(tile, slot) for load, tile in self.tiles.items()}

    def release(self, ctx: Context, slot: Expr) -> None:
        with ctx.code.when(compare("ge", slot, 0)):
            ctx.code.do("arrive_in_pair" if self.multicast else "arrive_once_per_warp", self.empty.array.at(slot))

    def advance(self, ctx: Context) -> None:
        ctx.code.do("advance", self.slot, self.phase, parameters=[self.stages])
