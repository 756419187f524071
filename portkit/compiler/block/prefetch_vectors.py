"""Has the vectors beside a loop of matmuls, such as scales and biases, reach the first-level cache before their loads.

Few warps share a multiprocessor there, so a wait for L2 leaves the tensor cores idle. No register is spent on this.
"""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.copies import can_run_ahead, is_repeatable, one_thread_can_index
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.facts import Facts
from portkit.ir import nodes as ir

# In iterations, of which one may be shorter than a trip to memory.
_LEAD = 2


def prefetch_vectors(kernel: Kernel) -> Kernel:
    facts = kernel.facts
    if "prefetch" not in facts.profile.features or not any(x.reads_shared for x in facts.layouts.matrices.values()):
        return kernel

    def rule(node: b.Node) -> list[b.Node] | None:
        if isinstance(node, b.Programs):
            return [replace(node, body=_for_epilogue(facts, node.body))]
        return [_for_later_iteration(facts, node)] if isinstance(node, b.Loop) and node.source.step > 0 else None

    return kernel.rewritten(rule)


def _for_later_iteration(facts: Facts, loop: b.Loop) -> b.Loop:
    mma = next((node for node in loop.body if isinstance(node, b.Mma)), None)
    vectors = [value for value in _vectors(facts, loop.body) if can_run_ahead(facts, loop.source, value)]
    if not (mma and vectors) or loop.peeled:
        return loop
    # Nothing runs under partial sums but what the assembler puts there, and their iterations are short.
    lead, place = (_LEAD, loop.body.index(mma) + 1) if mma.is_asynchronous else (2 * _LEAD, loop.body.index(mma))
    ahead = b.Ahead(lead, _requests(facts, loop.body, vectors), is_clamped=True)
    return replace(loop, body=(*loop.body[:place], ahead, *loop.body[place:]))


def _for_epilogue(facts: Facts, body: b.Body) -> b.Body:
    """Before the last loop of matmuls."""
    loops = [n for n, node in enumerate(body) if node.BODIES and any(isinstance(x, b.Mma) for x in b.walk([node]))]
    if not loops:
        return body
    later = body[loops[-1] :]
    return (*body[: loops[-1]], *_requests(facts, later, _vectors(facts, later)), *later)


def _vectors(facts: Facts, body: b.Body) -> list[ir.Value]:
    definitions = facts.def_use.definitions
    return [
        node.value
        for node in body
        if isinstance(node, b.Compute)
        and isinstance(load := definitions[node.value], ir.Load)
        and sum(axis != ir.UNIT for axis in node.value.axes) == 1
        and facts.layouts.computed.get(node.value)
        and is_repeatable(facts, load)
        and one_thread_can_index(facts, load)
        # Its place would take a wait for memory itself.
        and not any(isinstance(definitions.get(x), ir.Load) for x in facts.def_use.sources(*load.indices) if x.axes)
    ]


def _requests(facts: Facts, body: b.Body, vectors: list[ir.Value]) -> b.Body:
    needed = {source for value in vectors for source in facts.def_use.sources(value) if not source.axes}
    needed = facts.def_use.sources(*needed)
    scalars = (node for node in body if isinstance(node, b.Compute) and node.value in needed)
    return (*scalars, *map(b.PrefetchVector, vectors))
