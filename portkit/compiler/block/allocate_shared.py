"""Gives each buffer its place in shared memory, reusing the bytes of those that are finished."""

import itertools
import math
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import slots_in
from portkit.compiler.block.kernel import Kernel

# Below this, a buffer keeps its own bytes: reusing them would cost a barrier.
_SMALLEST_REUSED_BYTES = 1024


def allocate_shared(kernel: Kernel) -> Kernel:
    lifetimes = _lifetimes(kernel)
    offsets: dict[b.Buffer, int] = {}
    for buffer in sorted(lifetimes, key=lambda buffer: (-buffer.alignment, -buffer.bytes)):
        first, last = lifetimes[buffer]
        offset = 0
        for other, start in sorted(offsets.items(), key=lambda placed: placed[1]):
            meets = lifetimes[other][0] <= last and first <= lifetimes[other][1]
            if meets and offset + buffer.bytes > start:
                offset = max(offset, -(-(start + other.bytes) // buffer.alignment) * buffer.alignment)
        offsets[buffer] = offset
    return replace(kernel, offsets=offsets)


def _lifetimes(kernel: Kernel) -> dict[b.Buffer, tuple[float, float]]:
    spans: dict[b.Buffer, tuple[float, float]] = {}
    clock = itertools.count()

    def visit(body: b.Body) -> None:
        for node in body:
            now = next(clock)
            for slot in () if node.BODIES else slots_in([node], kernel.plan):
                if slot.buffer.space is b.Space.SHARED:
                    spans[slot.buffer] = (spans.get(slot.buffer, (now, now))[0], now)
            for name, nested in zip(node.BODIES, node.bodies, strict=True):
                start = next(clock)
                visit(nested)
                if isinstance(node, b.Loop | b.Fill) and name == "body":
                    # What comes into a loop from before it is needed again in the next iteration.
                    end = next(clock)
                    spans.update({one: (first, end) for one, (first, last) in spans.items() if first < start < last})

    visit(kernel.body)
    return {
        buffer: (0, math.inf) if buffer.is_permanent or buffer.bytes < _SMALLEST_REUSED_BYTES else span
        for buffer, span in spans.items()
    }
