"""Has each thread keep its own share of a sum that a loop of matmuls only adds to, as a softmax's denominator.

The shares are joined once after the loop, which spares every iteration its shuffles, and perhaps a barrier.
"""

from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir import nodes as ir


def defer_sums(kernel: Kernel) -> Kernel:
    if not kernel.plan.def_use.dots:
        return kernel
    return kernel.rewritten(lambda node: _deferring(kernel.plan, node) if isinstance(node, b.Loop) else None)


def _deferring(plan: GridPlan, loop: b.Loop) -> list[b.Node]:
    reduced = {node.value for node in loop.body if isinstance(node, b.ReduceInWarps)}
    joins = {join.value: join for carry in loop.source.carries for join in _joins(plan, carry) if join.value in reduced}
    across = [x for x in loop.body if isinstance(x, b.WritePartials | b.JoinPartials) and x.value in joins]
    body = (
        replace(node, stops_at_threads=True) if isinstance(node, b.ReduceInWarps) and node.value in joins else node
        for node in loop.body
        if node not in across
    )
    return [replace(loop, body=tuple(body)), *joins.values(), *across]


def _joins(plan: GridPlan, carry: ir.Carry) -> Iterator[b.JoinLanes]:
    """For `total = total * fade + sum(...)` from zero, with or without the fade, if nothing else reads those terms."""
    def_use, layouts = plan.def_use, plan.layouts
    for earlier, term in _either_way(plan, carry.updated, "add"):
        view = def_use.definitions.get(term)
        value, order = (view.source, view.order) if isinstance(view, ir.Rearrange) else (term, range(len(term.axes)))
        reduction, products = def_use.definitions.get(value), _either_way(plan, earlier, "mul")
        chain = (carry.inside, earlier, value, term, carry.updated)
        if (
            isinstance(reduction, ir.Reduce)
            and reduction.kind == "sum"
            and term.axes == carry.inside.axes != ()
            and def_use.is_zero(carry.initial)
            and (earlier is carry.inside or any(x is carry.inside and _is_fade(plan, y) for x, y in products))
            and all(def_use.use_counts[link] == 1 and not layouts.converted.get(link) for link in chain)
        ):
            yield b.JoinLanes(value, carry.result, tuple(order))


def _either_way(plan: GridPlan, value: ir.Value, operation: str) -> list[tuple[ir.Value, ...]]:
    found = plan.def_use.definitions.get(value)
    is_it = isinstance(found, ir.Elementwise) and found.operation == operation
    return [ir.operands(found), ir.operands(found)[::-1]] if found and is_it else []


def _is_fade(plan: GridPlan, factor: ir.Value) -> bool:
    """It follows from a running maximum. Any other might be infinite, and make NaN of a share that is still zero."""
    behind = map(plan.def_use.definitions.get, plan.def_use.sources(factor))
    return any(isinstance(one, ir.Reduce) and one.kind == "max" for one in behind)
