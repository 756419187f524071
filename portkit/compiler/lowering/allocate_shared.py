"""Gives each buffer its place in shared memory, reusing the bytes of those that are finished."""

import itertools
import math

from portkit.compiler.lowering import statements as st

# Below this, a buffer keeps its own bytes: reusing them would cost a barrier.
_SMALLEST_REUSED_BYTES = 1024


def allocate_shared(body: st.Block) -> dict[st.Buffer, int]:
    lifetimes = _lifetimes(body)
    offsets: dict[st.Buffer, int] = {}
    for buffer in sorted(lifetimes, key=lambda buffer: (-buffer.alignment, -buffer.bytes)):
        first, last = lifetimes[buffer]
        offset = 0
        for other, start in sorted(offsets.items(), key=lambda placed: placed[1]):
            meets = lifetimes[other][0] <= last and first <= lifetimes[other][1]
            if meets and offset + buffer.bytes > start:
                offset = max(offset, -(-(start + other.bytes) // buffer.alignment) * buffer.alignment)
        offsets[buffer] = offset
    return offsets


def _lifetimes(body: st.Block) -> dict[st.Buffer, tuple[float, float]]:
    spans: dict[st.Buffer, tuple[float, float]] = {}
    clock = itertools.count()

    def visit(block: st.Block) -> None:
        for statement in block:
            now = next(clock)
            if isinstance(statement, st.Touch) and isinstance(buffer := statement.memory, st.Buffer):
                spans[buffer] = (spans.get(buffer, (now, now))[0], now)
            for nested in st.blocks_of(statement):
                visit(nested)
            if isinstance(statement, st.For):
                end = next(clock)
                spans.update({buffer: (first, end) for buffer, (first, last) in spans.items() if first < now < last})

    visit(body)
    return {
        buffer: (0, math.inf) if buffer.permanent or buffer.bytes < _SMALLEST_REUSED_BYTES else span
        for buffer, span in spans.items()
    }
