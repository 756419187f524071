"""The order in which a wave goes through a function's blocks.

Each block comes after all that can reach it without going round a loop, and a loop's blocks come together. Running
the earliest parked lanes first therefore reconverges a wave at post-dominators, provided that going round a loop
counts as its last step.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from portkit.backends.hip.executor.llvm import Block

Edges = dict[int, list[int]]


@dataclass(frozen=True)
class LoopEnd:
    """Going round a loop. Only a loop that `goto` enters in several places has several headers."""

    headers: tuple[int, ...]
    blocks: frozenset[int]


class Flow:
    """Blocks are known by their position, and a set of them is a mask of bits."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        positions = {block.label: position for position, block in enumerate(blocks)}
        self._edges = {position: [positions[to] for to in block.successors] for position, block in enumerate(blocks)}
        self._returns = [block.instructions[-1].opcode == "ret" for block in blocks]
        self.steps = list(_steps(self._edges))

    @cached_property
    def reachable(self) -> list[int]:
        """For each block, those that can follow it. It is among them only if it is in a loop."""
        masks = [0] * len(self._edges)
        changed = True
        while changed:
            changed = False
            for block in self._backwards():
                before = masks[block]
                for successor in self._edges[block]:
                    masks[block] |= masks[successor] | 1 << successor
                changed |= masks[block] != before
        return masks

    @cached_property
    def post_dominators(self) -> list[int]:
        """For each block, those on every path from it that returns."""
        masks = [-1] * len(self._edges)
        changed = True
        while changed:
            changed = False
            for block in self._backwards():
                common = 0 if self._returns[block] else -1
                for successor in self._edges[block]:
                    common &= masks[successor]
                changed |= masks[block] != common | 1 << block
                masks[block] = common | 1 << block
        return masks

    def _backwards(self) -> Iterator[int]:
        return (step for step in reversed(self.steps) if isinstance(step, int))


def _steps(edges: Edges) -> Iterator[int | LoopEnd]:
    sources: Edges = {block: [] for block in edges}
    for block, successors in edges.items():
        for successor in successors:
            sources[successor].append(block)
    for part in _ordered_components(edges, sources):
        first = min(part)
        if len(part) == 1 and first not in edges[first]:
            yield first
            continue
        headers = tuple(block for block in sorted(part) if not part.issuperset(sources[block])) or (first,)
        yield from _steps({block: [to for to in edges[block] if to in part and to not in headers] for block in part})
        yield LoopEnd(headers, part)


def _ordered_components(edges: Edges, sources: Edges) -> Iterator[frozenset[int]]:
    """The strongly connected components in topological order, and otherwise in the order of the text."""
    leader: dict[int, int] = {}
    parts: dict[int, frozenset[int]] = {}
    claimed: set[int] = set()
    for root in reversed(_postorder(edges, sorted(edges), set())):
        if part := frozenset(_postorder(sources, [root], claimed)):
            parts[min(part)] = part
            leader |= dict.fromkeys(part, min(part))
    waits = {key: sum(leader[by] != key for block in part for by in sources[block]) for key, part in parts.items()}
    ready = sorted(key for key, count in waits.items() if not count)
    while ready:
        key = heapq.heappop(ready)
        yield parts[key]
        for successor in (leader[to] for block in parts[key] for to in edges[block] if leader[to] != key):
            waits[successor] -= 1
            if not waits[successor]:
                heapq.heappush(ready, successor)


def _postorder(edges: Edges, roots: Sequence[int], seen: set[int]) -> list[int]:
    order = []
    stack = [(-1, iter(roots))]
    while stack:
        following = next((block for block in stack[-1][1] if block not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(edges[following])))
    return order[:-1]
