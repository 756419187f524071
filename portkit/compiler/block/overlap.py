"""Chooses which of a loop's asynchronous MMAs overlap its next iteration, so that the tensor cores do not drain."""

from collections.abc import Collection
from dataclasses import dataclass

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import used_within
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir import nodes as ir

_DEEPEST_SHALLOW_MMA = 64


@dataclass(frozen=True)
class Overlap:
    # Issued in their own iteration, and waited for in the next.
    running: frozenset[ir.Value] = frozenset()
    # Put off until just after the next iteration's first MMA, so that it runs under the elementwise work between them.
    deferred: ir.Carry | None = None

    @property
    def late(self) -> frozenset[ir.Value]:
        """The MMAs that still read an iteration's operands during the next one."""
        return self.running | ({self.deferred.updated} if self.deferred else set())


def choose_overlap(plan: GridPlan, loop: b.Loop, lasting: Collection[ir.Value]) -> Overlap:
    """`lasting` has the loop's operands that can stay in shared memory for one more iteration."""
    def_use, layouts = plan.def_use, plan.layouts
    mmas = [node for node in loop.body if isinstance(node, b.Mma)]
    if sum(isinstance(node, b.Mma) for node in b.walk(loop.body)) > len(mmas) or not all(
        x.is_asynchronous for x in mmas
    ):
        return Overlap()
    rewritten = {node.value for node in b.walk(loop.body) if isinstance(node, b.WriteOperand | b.AsyncCopy)}

    def can_wait(mma: b.Mma) -> bool:
        return all(root in lasting or root not in rewritten for root in shared_operands(plan, mma.value))

    def can_run_on(carry: ir.Carry) -> bool:
        return (
            def_use.use_counts[carry.updated] == 1
            and layouts.computed[carry.inside] == [layouts.matrices[carry.updated].accumulator]
            and not layouts.converted[carry.inside]
            and not layouts.converted[carry.updated]
            and carry.inside not in layouts.staged
        )

    free = [mma.value for mma in mmas if can_wait(mma)]
    carried = {carry.updated: carry for carry in loop.source.carries if carry.updated in free and can_run_on(carry)}
    if len(free) == len(mmas) and all(_only_accumulates(plan, value, carried) for value in free):
        return Overlap(frozenset(free))
    # With three or more, there is enough to overlap within an iteration, and no register to spare.
    if len(mmas) < 2 or len(free) == len(mmas) > 2 or not (last := carried.get(mmas[-1].value)):
        return Overlap()
    if last.inside in used_within(loop.body[: loop.body.index(mmas[0]) + 1], plan):
        return Overlap()
    return Overlap(deferred=last) if _is_worth_deferring(plan, loop, mmas) else Overlap(frozenset([last.updated]))


def shared_operands(plan: GridPlan, value: ir.Value) -> list[ir.Value]:
    """The tiles that an MMA reads from shared memory."""
    dot = plan.def_use.dots[value]
    sides = [dot.right] if value in plan.layouts.left_in_registers else [dot.left, dot.right]
    return [plan.def_use.untransposed(side)[0] for side in sides]


def is_shallow(plan: GridPlan, value: ir.Value) -> bool:
    return plan.tiling.sizes[plan.def_use.dots[value].left.axes[1]] <= _DEEPEST_SHALLOW_MMA


def _only_accumulates(plan: GridPlan, value: ir.Value, carried: dict[ir.Value, ir.Carry]) -> bool:
    carry = carried.get(value)
    return (
        carry is not None
        and plan.def_use.dots[value].accumulator is carry.inside
        and plan.def_use.use_counts[carry.inside] == 1
        and value not in plan.layouts.left_in_registers
    )


def _is_worth_deferring(plan: GridPlan, loop: b.Loop, mmas: list[b.Mma]) -> bool:
    """Shallow MMAs end so soon that ping-pong hides them as well."""
    return (
        len(mmas) == 2
        and all(isinstance(statement, ir.Let | ir.Branch) for statement in ir.walk(loop.source.body))
        and mmas[1].left is None
        and plan.def_use.dots[mmas[1].value].left.dtype.bytes == 2
        and not is_shallow(plan, mmas[0].value)
    )
