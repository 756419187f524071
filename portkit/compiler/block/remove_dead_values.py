"""Removes the work on values that nothing uses, such as indices that only another role or iteration needs."""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import defined_values, used_values
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir import nodes as ir


def remove_dead_values(kernel: Kernel) -> Kernel:
    return replace(kernel, body=_live(kernel.body, kernel.plan, set()))


def _live(body: b.Body, plan: GridPlan, needed_before: set[ir.Value]) -> b.Body:
    """Adds what the body needs from before it to `needed_before`."""
    kept: list[b.Node] = []
    needed: set[ir.Value] = set()
    for node in reversed(body):
        if isinstance(node, b.Compute | b.Shuffle | b.WriteTile | b.ReadTile) and node.value not in needed:
            continue
        if isinstance(node, b.Compute | b.TakeFetch):
            needed.difference_update(defined_values(node))
        kept.append(node.with_bodies(lambda nested: _live(nested, plan, needed)) if node.BODIES else node)
        needed.update(used_values(node, plan))
    needed_before |= needed
    return tuple(reversed(kept))
