"""Checks the form of block IR. Whether its synchronisation is enough is for the simulator to say."""

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import defined_values, slots_in, used_values
from portkit.compiler.block.kernel import Kernel
from portkit.ir import nodes as ir


def verify_kernel(kernel: Kernel) -> None:
    indices = (index for index in kernel.plan.def_use.grid.indices if isinstance(index, ir.Value))
    _verify_values(kernel, kernel.body, set(indices))
    turned = {node.pipeline for node in b.walk(kernel.body) if isinstance(node, b.Advance)}
    for slot in slots_in(kernel.body, kernel.plan):
        buffer = slot.buffer
        assert -1 <= slot.offset < buffer.stages, f"{buffer.name} has no stage {slot.offset:+}"
        assert buffer.pipeline in {None, *turned}, f"nothing advances the pipeline of {buffer.name}"
        if kernel.offsets and buffer.space is b.Space.SHARED:
            assert buffer in kernel.offsets, f"{buffer.name} has no place in shared memory"
            assert kernel.offsets[buffer] % buffer.alignment == 0, f"{buffer.name} is misaligned"
    if roles := kernel.roles:
        assert not any(isinstance(node, b.TmaCopy) for node in b.walk(roles.consumers)), "a consumer starts a TMA copy"
        assert not any(isinstance(node, b.Barrier | b.Mma) for node in b.walk(roles.producer)), (
            "the producer is one thread"
        )


def _verify_values(kernel: Kernel, body: b.Body, outer: set[ir.Value]) -> None:
    scope = set(outer)
    for node in body:
        for value in used_values(node, kernel.plan):
            assert value in scope, (
                f"{type(node).__name__} uses {kernel.plan.def_use.name_of(value)}, which is not in scope"
            )
        inner = {node.source.index} if isinstance(node, b.Loop) and isinstance(node.source.index, ir.Value) else set()
        for nested in node.bodies:
            _verify_values(kernel, nested, scope | inner)
        scope.update(defined_values(node))
