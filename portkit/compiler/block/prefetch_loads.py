"""Asks L2 for what a later program or iteration will load, so that memory stays busy while the block computes."""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.copies import one_thread_can_compute
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.facts import Facts
from portkit.ir import nodes as ir


def prefetch_loads(kernel: Kernel) -> Kernel:
    facts, distance = kernel.facts, kernel.plan.tiling.prefetch
    if not distance or "prefetch" not in facts.profile.features:
        return kernel

    def rule(node: b.Node) -> list[b.Node] | None:
        if isinstance(node, b.Programs) and (requests := _requests(facts, node.body)):
            return [replace(node, body=(b.LaterProgram(distance, requests), *node.body))]
        if isinstance(node, b.Loop) and node.source.step > 0 and (requests := _requests(facts, node.body)):
            return [replace(node, body=(b.Ahead(distance, requests), *node.body))]
        return None

    return kernel.rewritten(rule)


def _requests(facts: Facts, body: b.Body) -> b.Body:
    """For the loads of the highest rank whose indices need nothing but positions and scalars."""
    def_use, computed = facts.def_use, [node for node in body if isinstance(node, b.Compute)]
    most = max((len(access.indices) for access, _ in def_use.accesses()), default=0)
    loads = [
        node.value
        for node in computed
        if isinstance(load := def_use.definitions[node.value], ir.Load)
        and len(load.indices) == most
        and facts.layouts.computed.get(node.value)
        and def_use.contiguous_dim(load, facts.variant.tensor(load.tensor).contiguous) is not None
        and one_thread_can_compute(facts, load.indices)
    ]
    needed = {source for value in loads for source in def_use.sources(value)} - set(loads)
    return (*(node for node in computed if node.value in needed), *map(b.Prefetch, loads))
