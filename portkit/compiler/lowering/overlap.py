"""Leaves a loop's asynchronous products running across its back edge, so that the tensor cores do not drain."""

from collections.abc import Sequence

from portkit.compiler.lowering import products
from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.definitions import define
from portkit.compiler.lowering.elements import read
from portkit.compiler.lowering.expressions import compare, lift
from portkit.compiler.lowering.tensor_rings import TensorRing
from portkit.ir import nodes as ir
from portkit.ir.dtypes import f32, i32

_TURN_CALLS = ("open_turns", "take_turn", "pass_turn")
_TWO_WARP_GROUPS = 8
_DEEPEST_PRODUCT_IN_TURNS = 64


class Overlap(products.Waiting):
    """The plain case: every product is waited for at once, and a ring's slot is free at the end of its iteration."""

    # Whether the first iteration is written apart from the others.
    peels = False

    def __init__(self, ring: TensorRing) -> None:
        self.ring = ring

    def before_statement(self, ctx: Context, statement: ir.Statement) -> None:
        pass

    def multiply(self, ctx: Context, let: ir.Let, *, in_place: bool) -> None:
        define(ctx, let, self, in_place=in_place)

    def end_iteration(self, ctx: Context) -> None:
        self.ring.release(ctx, self.ring.slot)

    def end_loop(self, ctx: Context) -> None:
        pass


class _LateRelease(Overlap):
    def __init__(self, ctx: Context, ring: TensorRing, running: Sequence[ir.Carry]) -> None:
        super().__init__(ring)
        self.totals = [ctx.home(carry.inside) for carry in running]
        # The slot that the running products read, or -1 before the first.
        self.busy = ctx.code.variable("busy_slot", i32, lift(-1))

    def end_loop(self, ctx: Context) -> None:
        products.finish(ctx, self.totals)
        self.ring.release(ctx, self.busy)


class _Accumulating(_LateRelease):
    """Every product only adds to a carried variable, so one iteration's are waited for after the next's are issued."""

    def after_issue(self, ctx: Context, product: ir.Value, total: Registers) -> None:
        pass

    def end_iteration(self, ctx: Context) -> None:
        ctx.code.do("wait_for_products", parameters=[len(self.totals)])
        self.ring.release(ctx, self.busy)
        ctx.code.assign(self.busy, self.ring.slot)


class _Alternating(_LateRelease):
    """An iteration's last product and the next one's first go to the tensor cores together.

    Two warp groups take turns at that, so that one's elementwise work falls under the other's products.
    """

    def __init__(self, ctx: Context, ring: TensorRing, first: ir.Value, last: ir.Carry) -> None:
        super().__init__(ctx, ring, [last])
        self.first, self.last = first, last.updated
        # With deeper products the tensor cores are busy enough to keep the groups apart, and waiting only costs.
        self.takes_turns = _has_two_groups(ctx) and _is_shallow(ctx, first)

    def before_issue(self, ctx: Context, product: ir.Value) -> None:
        if product is self.last and self.takes_turns:
            ctx.code.do("take_turn", ctx.warp_group)

    def after_issue(self, ctx: Context, product: ir.Value, total: Registers) -> None:
        if product is self.first:
            self._pass_turn(ctx)
            products.finish(ctx, [total, *self.totals])
            self.ring.release(ctx, self.busy)
        elif product is not self.last:
            products.finish(ctx, [total])

    def end_iteration(self, ctx: Context) -> None:
        ctx.code.assign(self.busy, self.ring.slot)

    def end_loop(self, ctx: Context) -> None:
        self._pass_turn(ctx)
        super().end_loop(ctx)

    def _pass_turn(self, ctx: Context) -> None:
        if self.takes_turns:
            with ctx.code.when(compare("ge", self.busy, 0)):
                ctx.code.do("pass_turn", ctx.warp_group)


class _Queueing(Overlap):
    """A product is waited for where its result is first needed, or with the iteration's last. They end in order."""

    def __init__(self, ring: TensorRing, last: ir.Value) -> None:
        super().__init__(ring)
        self.last = last
        self.queue: dict[ir.Value, Registers] = {}

    def before_statement(self, ctx: Context, statement: ir.Statement) -> None:
        self._wait_for(ctx, {value for one in ir.walk((statement,)) for value in ir.uses(one)})

    def after_issue(self, ctx: Context, product: ir.Value, total: Registers) -> None:
        self.queue[product] = total
        if product is self.last or ctx.layouts.converted[product] or product in ctx.layouts.staged:
            self._wait_for(ctx, {product})

    def _wait_for(self, ctx: Context, needed: set[ir.Value]) -> None:
        if count := max((n + 1 for n, product in enumerate(self.queue) if product in needed), default=0):
            ctx.code.do("wait_for_products", parameters=[len(self.queue) - count])
            for product in list(self.queue)[:count]:
                products.pin(ctx, self.queue.pop(product))


class _Deferring(Overlap):
    """Of two chained products, the second is put off until just after the next iteration's first.

    It then runs under this warp group's own elementwise work, up to the statement that needs its result or its
    operand's registers.
    """

    peels = True

    def __init__(self, ctx: Context, ring: TensorRing, loop: ir.Loop, first: ir.Let, last: ir.Carry) -> None:
        super().__init__(ring)
        self.first, self.last, self.total = first.result, last.updated, ctx.home(last.inside)
        self.dot, self.plan = ctx.survey.dots[self.last], ctx.layouts.matrices[self.last]
        assert self.plan.whole_left
        self.left = ctx.declare("next_left", self.dot.left.dtype, self.plan.whole_left)
        self.busy = ctx.code.variable("busy_slot", i32, lift(0), ring.slot.known)
        self.needs_result = next(
            statement
            for statement in loop.body[loop.body.index(first) + 1 :]
            if any(last.inside in ir.uses(one) for one in ir.walk((statement,)))
            or (isinstance(statement, ir.Let) and statement.result in (self.dot.left, self.last))
        )
        end = loop.body.index(self.needs_result)
        later = {source for one in loop.body[end:] for used in ir.uses(one) for source in _held_sources(ctx, used)}
        later |= {source for carry in loop.carries for source in _held_sources(ctx, carry.updated)}
        before = (let.result for let in loop.body[loop.body.index(first) + 1 : end] if isinstance(let, ir.Let))
        self.overlapped = [value for value in before if value in later and value.dtype == f32]
        self.takes_turns = _has_two_groups(ctx)
        self.is_owed = False

    def before_issue(self, ctx: Context, product: ir.Value) -> None:
        if self.takes_turns:
            ctx.code.do("take_turn", ctx.warp_group)

    def after_issue(self, ctx: Context, product: ir.Value, total: Registers) -> None:
        if self.is_owed:
            self._issue(ctx)
        if self.takes_turns:
            ctx.code.do("pass_turn", ctx.warp_group)
        ctx.code.do("wait_for_products", parameters=[int(self.is_owed)])
        products.pin(ctx, total)

    def before_statement(self, ctx: Context, statement: ir.Statement) -> None:
        if statement is self.needs_result and self.is_owed:
            for value in self.overlapped:
                products.pin(ctx, ctx.home(value))
            # This returns at once, but it is a branch, and the assembler moves no wait up across one.
            self.ring.acquire(ctx)
            self._finish(ctx)

    def multiply(self, ctx: Context, let: ir.Let, *, in_place: bool) -> None:
        if let.result is not self.last:
            super().multiply(ctx, let, in_place=in_place)
            return
        left = products.left_registers(ctx, self.dot, self.plan)
        size = left.layout.size * left.array.dtype.bytes
        ctx.code.do("copy_registers", self.left.array.at(0), left.array.at(0), parameters=[size])
        ctx.overwrite(self.total, lambda at: read(ctx, self.dot.accumulator, at))
        products.pin(ctx, self.left)
        products.pin(ctx, self.total)
        ctx.registers[self.last, self.total.layout.threads] = self.total

    def end_iteration(self, ctx: Context) -> None:
        ctx.code.assign(self.busy, self.ring.slot)
        self.is_owed = True

    def end_loop(self, ctx: Context) -> None:
        self._issue(ctx)
        self._finish(ctx)

    def _issue(self, ctx: Context) -> None:
        earlier = ctx.fork()
        earlier.shared |= self.ring.in_slot(self.busy)
        right = products.shared_operand(earlier, self.dot.right)
        ctx.touch(right.buffer, "read")
        products.by_warp_groups(ctx, self.plan, self.total, self.left, right, False)

    def _finish(self, ctx: Context) -> None:
        products.finish(ctx, [self.total])
        self.ring.release(ctx, self.busy)


def _can_defer(ctx: Context, loop: ir.Loop, dots: Sequence[ir.Value]) -> bool:
    """Shallow products end so soon that taking turns hides them as well."""
    return (
        len(dots) == 2
        and all(isinstance(statement, ir.Let | ir.Branch) for statement in ir.walk(loop.body))
        and dots[1] in ctx.layouts.left_in_registers
        and ctx.survey.dots[dots[1]].left.dtype.bytes == 2
        and not _is_shallow(ctx, dots[0])
    )


def _has_two_groups(ctx: Context) -> bool:
    """On the multiprocessor. More keep the tensor cores busy without taking turns."""
    return ctx.tiling.warps == _TWO_WARP_GROUPS and (ctx.tiling.resident or 1) == 1


def _is_shallow(ctx: Context, product: ir.Value) -> bool:
    return ctx.tiling.sizes[ctx.survey.dots[product].left.axes[1]] <= _DEEPEST_PRODUCT_IN_TURNS


def _held_sources(ctx: Context, value: ir.Value) -> set[ir.Value]:
    """The tiles in registers that reading `value` reads."""
    if ctx.layouts.computed.get(value):
        return {value}
    operands = ir.operands(expression) if (expression := ctx.survey.definitions.get(value)) else ()
    return {source for operand in operands if operand.axes for source in _held_sources(ctx, operand)}


def plan_overlap(ctx: Context, loop: ir.Loop, ring: TensorRing) -> Overlap:
    survey, layouts = ctx.survey, ctx.layouts
    dots = [let for let in ir.walk(loop.body) if isinstance(let, ir.Let) and let.result in survey.dots]
    if not dots or not all(let in loop.body and layouts.matrices[let.result].is_asynchronous for let in dots):
        return Overlap(ring)

    def has_lasting_operands(product: ir.Value) -> bool:
        dot = survey.dots[product]
        shared = [dot.right] if product in layouts.left_in_registers else [dot.left, dot.right]
        return all((root := survey.untransposed(side)[0]) in ring.tiles or root in ctx.shared for side in shared)

    def can_run_on(carry: ir.Carry) -> bool:
        return (
            survey.use_counts[carry.updated] == 1
            and layouts.computed[carry.inside] == [layouts.matrices[carry.updated].accumulator]
            and not layouts.converted[carry.inside]
            and carry.inside not in layouts.staged
            and has_lasting_operands(carry.updated)
        )

    results = [let.result for let in dots]
    running = {carry.updated: carry for carry in loop.carries if carry.updated in results and can_run_on(carry)}
    if all(
        result in running
        and survey.dots[result].accumulator is running[result].inside
        and survey.use_counts[running[result].inside] == 1
        and result not in layouts.left_in_registers
        for result in results
    ):
        return _Accumulating(ctx, ring, list(running.values()))
    if len(dots) > 2 and all(has_lasting_operands(result) and layouts.computed[result] for result in results):
        return _Queueing(ring, results[-1])
    if len(dots) > 1 and (last := running.get(results[-1])):
        until_first = ir.walk(loop.body[: loop.body.index(dots[0]) + 1])
        if not any(last.inside in ir.uses(statement) for statement in until_first):
            if _can_defer(ctx, loop, results):
                return _Deferring(ctx, ring, loop, dots[0], last)
            return _Alternating(ctx, ring, results[0], last)
    return Overlap(ring)


def settle_turns(body: st.Block) -> st.Block:
    """Keeps the turns only if no barrier can come while one is held, which would leave both groups waiting."""
    loops = [
        loop for loop in st.walk(body) if isinstance(loop, st.For) and any(_calls(s, "take_turn") for s in loop.body)
    ]
    if loops and not any(isinstance(statement, st.Barrier) for loop in loops for statement in st.walk(loop.body)):
        return body
    return _without_turns(body)


def _calls(statement: st.Statement, *names: str) -> bool:
    return isinstance(statement, st.Do) and statement.call.name in names


def _without_turns(body: st.Block) -> st.Block:
    kept = (statement for statement in body if not _calls(statement, *_TURN_CALLS))
    return tuple(st.with_blocks(one, [_without_turns(block) for block in st.blocks_of(one)]) for one in kept)
