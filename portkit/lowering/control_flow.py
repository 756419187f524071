"""Lowers the statements of a grid's cell: loops with their carried variables and rings, and branches."""

from collections.abc import Sequence
from contextlib import ExitStack

from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.lowering import accesses, products, staging, tensor_rings
from portkit.lowering import statements as st
from portkit.lowering.assign_layouts import untransposed
from portkit.lowering.context import Context, Registers
from portkit.lowering.definitions import define, distribute
from portkit.lowering.elements import read
from portkit.lowering.expressions import lift
from portkit.lowering.pipelines import Bounds, CopyRing, loads_ahead
from portkit.lowering.tensor_rings import TensorRing, producer_needs


class CellWriter:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        # By the loop's index.
        self.tensor_rings: dict[ir.LoopAxis | ir.Value, TensorRing] = {}
        self._enclosing: list[ir.Loop | ir.Branch] = []
        self._left_running: set[ir.Value] = set()
        self._quoted = ""

    def block(self, body: tuple[ir.Statement, ...], carries: Sequence[ir.Carry] = ()) -> None:
        own = {let.result for let in body if isinstance(let, ir.Let)} | {carry.inside for carry in carries}
        for statement in body:
            self._quote(statement)
            match statement:
                case ir.Let(value, ir.Dot(accumulator=accumulator)):
                    in_place = accumulator in own and self.ctx.survey.use_counts[accumulator] == 1
                    define(self.ctx, statement, in_place=in_place, leave_running=value in self._left_running)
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

    def _registers(self, variable: ir.Value) -> Registers:
        return self.ctx.registers[variable, self.ctx.layouts.computed[variable][0].threads]

    def _set(self, variable: ir.Value, source: ir.Value) -> None:
        ctx = self.ctx
        if not variable.axes:
            ctx.code.assign(ctx.scalars[variable], ctx.scalars[source])
        elif ctx.registers.get((source, (target := self._registers(variable)).layout.threads)) != target:
            ctx.overwrite(target, lambda cursor: read(ctx, source, cursor))

    def _update(self, carries: Sequence[ir.Carry]) -> None:
        """All at once: an update that may still read another variable is copied before any is changed."""
        ctx, sources = self.ctx, []
        for carry in carries:
            source = carry.updated
            is_settled = source in ctx.survey.definitions and source in ctx.layouts.computed
            if len(carries) > 1 and not is_settled:
                source = self._snapshot(carry)
            sources.append(source)
        for carry, source in zip(carries, sources, strict=True):
            self._set(carry.inside, source)

    def _snapshot(self, carry: ir.Carry) -> ir.Value:
        ctx, saved = self.ctx, ir.Value(carry.inside.dtype, carry.inside.axes)
        name = f"next_{carry.inside.name or 'carried'}"
        if saved.axes:
            layout = self._registers(carry.inside).layout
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
        running = self._can_run_on(loop, by_engine) if ring else []
        self._left_running.update(carry.updated for carry in running)
        previous = ctx.code.variable("busy_slot", i32, lift(-1)) if running else None
        with bounds.run(ctx) as position, ExitStack() as stages:
            if copy_ring:
                stages.enter_context(copy_ring.iteration(ctx, position))
            if ring:
                stages.enter_context(ring.iteration(ctx, len(running), previous))
            for carry in loop.carries:
                distribute(ctx, carry.inside)
            self.block(loop.body, loop.carries)
            self._update(loop.carries)
        if ring and previous:
            products.finish(ctx, [self._registers(carry.inside) for carry in running])
            ring.release(ctx, previous)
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

    def _can_run_on(self, loop: ir.Loop, in_ring: Sequence[ir.Value]) -> list[ir.Carry]:
        """The carries whose products may run on into the next iteration: those of all the loop's products, or none."""
        ctx, layouts = self.ctx, self.ctx.layouts
        inside = {let.result for let in ir.walk(loop.body) if isinstance(let, ir.Let)}
        found = [
            carry
            for carry in loop.carries
            if (dot := ctx.survey.dots.get(carry.updated))
            and dot.accumulator is carry.inside
            and ctx.survey.use_counts[carry.inside] == ctx.survey.use_counts[carry.updated] == 1
            and (plan := layouts.matrices[carry.updated]).is_asynchronous
            and layouts.computed[carry.inside] == [plan.accumulator]
            and carry.updated not in layouts.left_in_registers
            and all(
                (root := untransposed(ctx.survey, operand)[0]) in in_ring or root in ctx.shared
                for operand in (dot.left, dot.right)
            )
        ]
        return found if {carry.updated for carry in found} == inside & ctx.survey.dots.keys() else []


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
