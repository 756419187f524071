"""Loads the scales that a matrix instruction takes an iteration ahead.

A wave's loads end in order, so a later wait for them would also wait for the next stage's operands.
"""

from dataclasses import replace

from portkit.compiler.block import copies
from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.facts import Facts
from portkit.ir import nodes as ir
from portkit.ir.dtypes import u8, u32
from portkit.ir.layouts import Layout


def fetch_scales(kernel: Kernel) -> Kernel:
    facts, def_use = kernel.facts, kernel.plan.def_use

    def rule(loop: b.Node) -> list[b.Node] | None:
        if not isinstance(loop, b.Loop) or loop.source.step < 0:
            return None
        dots = (def_use.dots[node.value] for node in loop.body if isinstance(node, b.Mma))
        behind = def_use.sources(*(scale for dot in dots if isinstance(dot, ir.ScaledDot) for scale in dot.scales))
        computed = [node for node in loop.body if isinstance(node, b.Compute) and node.value in behind]
        loads = [
            node.value
            for node in computed
            if isinstance(load := def_use.definitions[node.value], ir.Load)
            and node.value.axes
            and node.value.dtype == u8
            and copies.is_repeatable(facts, load)
            and copies.one_thread_can_compute(facts, load.indices)
        ]
        if not loads:
            return None
        fetches = [_in_words(facts, value, one) for value in loads for one in facts.layouts.computed[value]]
        indices = def_use.sources(*loads) - set(loads)
        start = b.Ahead(1, (*(node for node in computed if node.value in indices), *map(b.StartFetch, fetches)))
        prologue = (*(b.Allocate(one.slot.buffer, one) for one in fetches), b.Fill(range(-1, 0), (start,)))
        taking = (b.WaitFetches(tuple(fetches)), *map(b.TakeFetch, fetches))
        rest = (node for node in loop.body if not (isinstance(node, b.Compute) and node.value in loads))
        return [replace(loop, prologue=prologue + loop.prologue, body=(*taking, start, *rest))]

    return kernel.rewritten(rule) if any(isinstance(dot, ir.ScaledDot) for dot in def_use.dots.values()) else kernel


def _in_words(facts: Facts, value: ir.Value, layout: Layout) -> b.Fetch:
    """A word for each, since the compiler would wait for bytes in order to pack them."""
    buffer = b.Buffer(f"{facts.def_use.name_of(value)}_next", u32, layout.size, b.Space.REGISTERS)
    return b.Fetch(value, layout, b.Slot(buffer), None)
