"""Loads a matmul's scales into registers an iteration ahead.

On AMD's chips a wave's loads end in order, so a later wait for the scales would also wait for the next stage's
operands. And where each partial sum is scaled as it is made, the tensor cores would idle while the scales arrive.
An iteration is then shorter than a trip to L2, so the producer, which is stages ahead, asks L1 for them as well.
"""

from dataclasses import replace

from portkit.compiler.block import copies
from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.vectors import cache_lines, vectors, without_repeats
from portkit.ir import nodes as ir
from portkit.ir.dtypes import u8, u32
from portkit.ir.layouts import Layout

# For one vector of scales. The accumulators leave few.
_MOST_REGISTERS = 4
# More would keep the producer from its copies.
_MOST_LINES = 8


def fetch_scales(kernel: Kernel) -> Kernel:
    facts = kernel.facts
    requests: dict[ir.LoopAxis | ir.Value, list[b.Node]] = {}

    def rule(loop: b.Node) -> list[b.Node] | None:
        if not isinstance(loop, b.Loop) or loop.source.step < 0 or loop.peeled:
            return None
        mmas = [node for node in loop.body if isinstance(node, b.Mma)]
        if fetches := _for_instructions(facts, loop, mmas):
            return [_fetching(facts, loop, fetches, None)]
        in_parts = [mma for mma in mmas if mma.value in facts.layouts.scaled_sums]
        if not (fetches := _for_partial_sums(facts, loop, in_parts)):
            return None
        short = (one.value for one in fetches if cache_lines(facts, one.value).size <= _MOST_LINES)
        requests[loop.source.index] = [b.PrefetchVector(value, by_one_thread=True) for value in short]
        return [_fetching(facts, loop, fetches, in_parts[0])]

    def requesting(loop: b.Node) -> list[b.Node] | None:
        if isinstance(loop, b.Loop) and any(isinstance(node, b.TmaCopy) for node in loop.body):
            return [replace(loop, body=(*loop.body, *requests.get(loop.source.index, ())))]
        return None

    return kernel.rewritten(rule).rewritten(requesting) if facts.def_use.dots else kernel


def _for_instructions(facts: Facts, loop: b.Loop, mmas: list[b.Mma]) -> list[b.Fetch]:
    dots = (facts.def_use.dots[mma.value] for mma in mmas)
    scales = [scale for dot in dots if isinstance(dot, ir.ScaledDot) for scale in dot.scales]
    return [_in_words(facts, value, one) for value, one in _loads_behind(facts, loop, scales) if value.dtype == u8]


def _for_partial_sums(facts: Facts, loop: b.Loop, mmas: list[b.Mma]) -> list[b.Fetch]:
    factors = [factor for mma in mmas for factor in facts.layouts.scaled_sums[mma.value].scales]
    return [
        copies.new_fetch(facts, value, distinct)
        for value, layout in _loads_behind(facts, loop, factors)
        if facts.layouts.computed[value] == [layout]
        and value not in facts.layouts.staged
        and copies.can_run_ahead(facts, loop.source, value)
        and (distinct := without_repeats(facts, value, layout)).size <= _MOST_REGISTERS
        and (distinct == layout or vectors(facts, facts.def_use.load_of(value), value.axes, layout).width == 1)
    ]


def _loads_behind(facts: Facts, loop: b.Loop, scales: list[ir.Value]) -> list[tuple[ir.Value, Layout]]:
    behind = facts.def_use.sources(*scales)
    return [
        (node.value, layout)
        for node in loop.body
        if isinstance(node, b.Compute)
        and node.value in behind
        and isinstance(load := facts.def_use.definitions[node.value], ir.Load)
        and node.value.axes
        and copies.is_repeatable(facts, load)
        and copies.one_thread_can_compute(facts, load.indices)
        for layout in facts.layouts.computed.get(node.value, ())
    ]


def _fetching(facts: Facts, loop: b.Loop, fetches: list[b.Fetch], under: b.Mma | None) -> b.Loop:
    """The next iteration's loads start at once, or where the assembler can put them `under` a matmul."""
    loads = {fetch.value for fetch in fetches}
    needed = facts.def_use.sources(*loads) - loads
    indices = (node for node in loop.body if isinstance(node, b.Compute) and node.value in needed)
    start = b.Ahead(1, (*indices, *map(b.StartFetch, fetches)))
    prologue = (*(b.Allocate(one.slot.buffer, one) for one in fetches), b.Fill(range(-1, 0), (start,)))
    rest = [node for node in loop.body if not (isinstance(node, b.Compute) and node.value in loads)]
    rest.insert(rest.index(under) if under else 0, replace(start, is_clamped=under is not None))
    waits = [b.WaitFetches(tuple(fetches))] if copies.places_own_waits(facts) else []
    return replace(loop, prologue=prologue + loop.prologue, body=(*waits, *map(b.TakeFetch, fetches), *rest))


def _in_words(facts: Facts, value: ir.Value, layout: Layout) -> b.Fetch:
    """A word for each, since the compiler would wait for bytes in order to pack them."""
    buffer = b.Buffer(f"{facts.def_use.name_of(value)}_next", u32, layout.size, b.Space.REGISTERS)
    return b.Fetch(value, layout, b.Slot(buffer), None)
