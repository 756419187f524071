"""Lowers the statements of a grid's cell: loops with their carried variables and rings, and branches."""

from collections.abc import Sequence
from contextlib import nullcontext

from portkit.ir import nodes as ir
from portkit.lowering import accesses, staging, tensor_rings
from portkit.lowering import statements as st
from portkit.lowering.context import Context
from portkit.lowering.definitions import define, distribute
from portkit.lowering.elements import read
from portkit.lowering.overlap import Overlap, plan_overlap
from portkit.lowering.pipelines import Bounds, CopyRing, loads_ahead
from portkit.lowering.prefetch import prefetch_later_iteration
from portkit.lowering.tensor_rings import TensorRing, producer_needs


class CellWriter:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        # By the loop's index.
        self.tensor_rings: dict[ir.LoopAxis | ir.Value, TensorRing] = {}
        self._enclosing: list[ir.Loop | ir.Branch] = []
        self._quoted = ""

    def block(
        self, body: tuple[ir.Statement, ...], carries: Sequence[ir.Carry] = (), overlap: Overlap | None = None
    ) -> None:
        own = {let.result for let in body if isinstance(let, ir.Let)} | {carry.inside for carry in carries}
        for statement in body:
            self._quote(statement)
            match statement:
                case ir.Let(_, ir.Dot(accumulator=accumulator)):
                    in_place = accumulator in own and self.ctx.survey.use_counts[accumulator] == 1
                    define(self.ctx, statement, overlap, in_place=in_place)
                case ir.Let():
                    define(self.ctx, statement)
                case ir.Store():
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
        by_threads = [one for one in loads_ahead(ctx, bounds, staging.can_copy_asynchronously) if one not in by_engine]
        copy_ring = CopyRing(ctx, bounds, by_threads) if by_threads else None
        ring = self.tensor_rings.setdefault(loop.index, TensorRing(ctx, by_engine)) if by_engine else None
        overlap = plan_overlap(ctx, loop, ring) if ring else None
        with bounds.run(ctx) as position, copy_ring.iteration(ctx, position) if copy_ring else nullcontext():
            if overlap:
                overlap.ring.acquire(ctx)
            prefetch_later_iteration(ctx, bounds, position)
            for carry in loop.carries:
                distribute(ctx, carry.inside)
            self.block(loop.body, loop.carries, overlap)
            self._update(loop.carries)
            if overlap:
                overlap.end_iteration(ctx)
                overlap.ring.advance(ctx)
        if overlap:
            overlap.end_loop(ctx)
        for carry in loop.carries:
            distribute(ctx, carry.result)

    def _producer_can_follow(self) -> bool:
        ctx, loops = self.ctx, [one for one in self._enclosing if isinstance(one, ir.Loop)]
        return (
            "tensor_copy" in ctx.profile.features
            and ctx.threads < ctx.profile.max_threads
            and len(loops) == len(self._enclosing)
            and producer_needs(ctx, [bound for loop in loops for bound in (loop.start, loop.stop)]) is not None
        )


def write_producer(ctx: Context, rings: dict[ir.LoopAxis | ir.Value, TensorRing]) -> None:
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

    block(ctx.survey.grid.body, None)
