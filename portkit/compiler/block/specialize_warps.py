"""Warp specialization: moves the TMA copies to a producer, which runs the same loops ahead of the consumers."""

from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.copies import one_thread_can_compute
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.planning.multicast import PAIR, programs_are_alike
from portkit.compiler.planning.tiling import Tiling

_TWO_WARP_GROUPS = 8


def specialize_warps(kernel: Kernel) -> Kernel:
    buffers = {node.target.buffer for node in b.walk(kernel.body) if isinstance(node, b.TmaCopy)}
    if not buffers:
        return kernel
    (programs,), facts = kernel.body, kernel.facts
    assert isinstance(programs, b.Programs)
    # A block that fills a multiprocessor stays on it, so that the next program's loads overlap this one's epilogue.
    fills = 2 * sum(buffer.bytes for buffer in buffers) > facts.profile.shared_bytes
    programs = replace(programs, is_persistent=fills and programs_are_alike(facts.def_use))
    producer = replace(programs, body=tuple(_producing(kernel, programs.body)))
    consumers = b.rewrite((programs,), lambda node: [] if isinstance(node, b.TmaCopy) else None)
    is_paired = any(buffer.pipeline and buffer.pipeline.is_multicast for buffer in buffers)
    roles = b.Roles((producer,), consumers, moves_registers=has_two_warp_groups(facts.tiling))
    return replace(kernel, body=(roles,), cluster=PAIR if is_paired else 1)


def has_two_warp_groups(tiling: Tiling) -> bool:
    """On the whole multiprocessor."""
    return tiling.warps == _TWO_WARP_GROUPS and (tiling.resident or 1) == 1


def _producing(kernel: Kernel, body: b.Body) -> Iterator[b.Node]:
    """A level's own stage is filled before its inner loops run, since the consumers wait for it first."""
    copies = [node for node in body if isinstance(node, b.TmaCopy)]
    yield from (x for x in body if isinstance(x, b.Compute) and one_thread_can_compute(kernel.facts, [x.value]))
    yield from copies
    yield from map(b.Advance, dict.fromkeys(filter(None, (copy.target.buffer.pipeline for copy in copies))))
    for loop in body:
        if isinstance(loop, b.Loop) and any(isinstance(node, b.TmaCopy) for node in b.walk(loop.body)):
            yield b.Loop(loop.source, tuple(_producing(kernel, loop.body)))
