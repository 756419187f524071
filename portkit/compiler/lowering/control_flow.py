"""Lowers the statements of a grid's cell: loops with their carried variables and rings, and branches."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from portkit.compiler.lowering import accesses, tensor_rings
from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.definitions import define, distribute
from portkit.compiler.lowering.elements import read
from portkit.compiler.lowering.expressions import TRUE, Expr, assume, compare
from portkit.compiler.lowering.overlap import Overlap, plan_overlap
from portkit.compiler.lowering.pipelines import Bounds, loads_ahead
from portkit.compiler.lowering.prefetch import prefetch_later_iteration
from portkit.compiler.lowering.private_sums import add_privately
from portkit.compiler.lowering.tensor_rings import TensorRing, producer_needs
from portkit.compiler.lowering.tensor_stores import store_by_engine
from portkit.compiler.lowering.thread_rings import ThreadRings
from portkit.ir import nodes as ir

# By the index of the loop that turns them, or None for the one that turns with the cells.
Rings: TypeAlias = dict[ir.LoopAxis | ir.Value | None, TensorRing]
# Up to this size, the next cell's loop-invariant tiles have a slot of their own to arrive in.
_MOST_DOUBLED_BYTES = 16 * 1024


class CellWriter:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.tensor_rings: Rings = {}
        self._enclosing: list[ir.Loop | ir.Branch] = []
        self._quoted = ""

    def cell(self, *, may_persist: bool) -> None:
        ctx, body = self.ctx, self.ctx.survey.grid.body
        has_producer = may_persist and self._producer_can_follow() and ctx.tiling.stages > 1
        if not (loads := tensor_rings.loop_invariant_loads(ctx) if has_producer else []):
            self.block(body)
            return
        ring = self.tensor_rings[None] = TensorRing(ctx, loads, _slots_for_invariants(ctx, loads))
        end = 1 + max(
            place
            for place, statement in enumerate(body)
            for one in ir.walk((statement,))
            if any(ctx.survey.untransposed(value)[0] in loads for value in ir.uses(one))
        )
        ring.acquire(ctx)
        ring.clear_tails(ctx)
        self.block(body[:end])
        ring.release(ctx, ring.slot)
        ring.advance(ctx)
        self.block(body[end:])

    def block(
        self, body: tuple[ir.Statement, ...], carries: Sequence[ir.Carry] = (), overlap: Overlap | None = None
    ) -> None:
        own = {let.result for let in body if isinstance(let, ir.Let)} | {carry.inside for carry in carries}
        for statement in body:
            if overlap:
                overlap.before_statement(self.ctx, statement)
            self._quote(statement)
            match statement:
                case ir.Let(_, ir.Dot(accumulator=accumulator)):
                    in_place = accumulator in own and self.ctx.survey.use_counts[accumulator] == 1
                    (overlap.multiply if overlap else define)(self.ctx, statement, in_place=in_place)
                case ir.Let():
                    define(self.ctx, statement)
                case ir.Store() if statement.tensor in self.ctx.tiling.stored_by_engine:
                    store_by_engine(self.ctx, statement)
                case ir.Store():
                    if not add_privately(self.ctx, statement):
                        accesses.store(self.ctx, statement)
                case ir.Loop() | ir.Branch():
                    self._enclosing.append(statement)
                    self._loop(statement) if isinstance(statement, ir.Loop) else self._branch(statement)
                    self._enclosing.pop()

    def _quote(self, statement: ir.Statement) -> None:
        line = statement.location.text.strip().rstrip("\\? ") if statement.location else ""
        if line and line != self._quoted:
            self.ctx.code.emit(st.Comment(line))
            self._quoted = line

    def _declare(self, *names: ir.Value) -> None:
        """One variable, which each of `names` stands for."""
        ctx, first = self.ctx, names[0]
        if first.axes:
            layout = ctx.layouts.computed[first][0]
            registers = ctx.declare(first.name or "carried", first.dtype, layout)
            ctx.registers |= {(name, layout.threads): registers for name in names}
        else:
            ctx.scalars |= dict.fromkeys(names, ctx.code.variable(first.name or "carried", first.dtype))

    def _set(self, variable: ir.Value, source: ir.Value) -> None:
        ctx = self.ctx
        if not variable.axes:
            ctx.code.assign(ctx.scalars[variable], ctx.scalars[source])
        elif ctx.registers.get((source, (target := ctx.home(variable)).layout.threads)) != target:
            ctx.overwrite(target, lambda cursor: read(ctx, source, cursor))

    def _update(self, carries: Sequence[ir.Carry]) -> None:
        """All at once: an update that may still read another variable is copied before any is changed."""
        ctx, sources = self.ctx, []
        for carry in carries:
            source = carry.updated
            is_settled = source in ctx.survey.definitions and source in ctx.layouts.computed
            # A product may have accumulated in another variable's registers.
            others = [ctx.home(other.inside) for other in carries if other is not carry and other.inside.axes]
            is_settled = is_settled and ctx.home(source) not in others
            if len(carries) > 1 and not is_settled:
                source = self._snapshot(carry)
            sources.append(source)
        for carry, source in zip(carries, sources, strict=True):
            self._set(carry.inside, source)

    def _snapshot(self, carry: ir.Carry) -> ir.Value:
        ctx, saved = self.ctx, ir.Value(carry.inside.dtype, carry.inside.axes)
        name = f"next_{carry.inside.name or 'carried'}"
        if saved.axes:
            layout = ctx.home(carry.inside).layout
            ctx.registers[saved, layout.threads] = ctx.fill(name, layout, lambda at: read(ctx, carry.updated, at))
        else:
            ctx.scalars[saved] = ctx.code.variable(name, saved.dtype, ctx.scalars[carry.updated])
        return saved

    def _branch(self, branch: ir.Branch) -> None:
        for merge in branch.merges:
            self._declare(merge.result)
        arms = []
        for taken, body in ((True, branch.if_true), (False, branch.if_false)):
            with self.ctx.code.nested() as arm:
                self.block(body)
                for merge in branch.merges:
                    self._set(merge.result, merge.if_true if taken else merge.if_false)
            arms.append(tuple(arm))
        self.ctx.code.emit(st.If(self.ctx.scalars[branch.condition], *arms))
        for merge in branch.merges:
            distribute(self.ctx, merge.result)

    def _loop(self, loop: ir.Loop) -> None:
        ctx = self.ctx
        for carry in loop.carries:
            self._declare(carry.inside, carry.result)
            self._set(carry.inside, carry.initial)
        bounds = Bounds.of(ctx, loop)
        by_engine = loads_ahead(ctx, bounds, tensor_rings.can_copy) if self._producer_can_follow() else []
        by_threads, overlap = ThreadRings(ctx, bounds, by_engine), None
        if by_engine:
            stages = _slots_for_invariants(ctx, by_engine) if _multiplies_further_in(loop) else ctx.tiling.stages
            ring = self.tensor_rings[loop.index] = TensorRing(ctx, by_engine, stages)
            overlap = plan_overlap(ctx, loop, ring)
        is_entered: Expr = TRUE
        remaining = bounds
        if overlap and overlap.peels:
            is_entered = compare("lt", bounds.start, bounds.stop)
            with ctx.code.when(is_entered):
                first, position = CellWriter(ctx.fork()), assume(bounds.start, bounds.positions)
                first.ctx.enter(loop.index, position, bounds.stop)
                first._iteration(bounds, position, by_threads, overlap)
            remaining = replace(bounds, start=bounds.start + bounds.step)
        with by_threads.run(ctx, remaining) as position:
            self._iteration(bounds, position, by_threads, overlap)
        if overlap:
            with ctx.code.when(is_entered):
                overlap.end_loop(ctx)
        for carry in loop.carries:
            distribute(ctx, carry.result)

    def _iteration(self, bounds: Bounds, position: Expr, by_threads: ThreadRings, overlap: Overlap | None) -> None:
        ctx, loop = self.ctx, bounds.loop
        with by_threads.iteration(ctx, position):
            if overlap:
                overlap.ring.acquire(ctx)
                overlap.ring.clear_tails(ctx)
            prefetch_later_iteration(ctx, bounds, position)
            for carry in loop.carries:
                distribute(ctx, carry.inside)
            self.block(by_threads.body, loop.carries, overlap)
            self._update(loop.carries)
            if overlap:
                overlap.end_iteration(ctx)
                overlap.ring.advance(ctx)

    def _producer_can_follow(self) -> bool:
        ctx, loops = self.ctx, [one for one in self._enclosing if isinstance(one, ir.Loop)]
        return (
            "tensor_copy" in ctx.profile.features
            and ctx.threads < ctx.profile.max_threads
            and len(loops) == len(self._enclosing)
            and producer_needs(ctx, [bound for loop in loops for bound in (loop.start, loop.stop)]) is not None
        )


def _slots_for_invariants(ctx: Context, loads: Sequence[ir.Value]) -> int:
    size = sum(math.prod(ctx.tiling.shape(load.axes)) * load.dtype.bytes for load in loads)
    return 2 if size <= _MOST_DOUBLED_BYTES else 1


def _multiplies_further_in(loop: ir.Loop) -> bool:
    """Whether it has an inner loop of products, whose ring has more use for the memory than its own."""
    inner = ir.walk(tuple(statement for statement in loop.body if isinstance(statement, ir.Loop)))
    return any(isinstance(let, ir.Let) and isinstance(let.expression, ir.Dot) for let in inner)


def write_producer(ctx: Context, rings: Rings) -> None:
    """The cell again, with nothing but the loops that lead to a ring and the indices that its copies need."""

    def leads_to_ring(statement: ir.Statement) -> bool:
        return any(isinstance(loop, ir.Loop) and loop.index in rings for loop in ir.walk((statement,)))

    loops = [loop for loop in ctx.survey.loops.values() if leads_to_ring(loop)]
    indices = [
        index for ring in rings.values() for load in ring.tiles for index in ir.operands(ctx.survey.definitions[load])
    ]
    needed = producer_needs(ctx, [*indices, *(bound for loop in loops for bound in (loop.start, loop.stop))]) or set()

    def block(body: tuple[ir.Statement, ...], ring: TensorRing | None) -> None:
        for statement in body:
            if isinstance(statement, ir.Let) and statement.result in needed:
                define(ctx, statement)
        # A slot is filled before the rings of inner loops are, since the consumers wait for it first.
        if ring:
            ring.produce(ctx)
        for statement in body:
            if isinstance(statement, ir.Loop) and leads_to_ring(statement):
                with Bounds.of(ctx, statement).run(ctx):
                    block(statement.body, rings.get(statement.index))

    block(ctx.survey.grid.body, rings.get(None))
