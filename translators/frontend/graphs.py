"""Walks over directed graphs, in linear time and with no recursion, so that a chain may have any length."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(roots: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[T]:
    """The roots and all that they lead to, the nearest first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def components(roots: Iterable[T], successors: Callable[[T], Iterable[T]]) -> Iterator[list[T]]:
    """The strongly connected components, each after all those that it leads to (Tarjan's algorithm)."""
    lowest: dict[T, float] = {}
    waiting: list[T] = []
    for root in roots:
        if root in lowest:
            continue
        lowest[root] = 0
        waiting.append(root)
        path = [(root, 0, iter(successors(root)))]
        while path:
            node, place, rest = path[-1]
            for successor in rest:
                if successor not in lowest:
                    lowest[successor] = len(waiting)
                    path.append((successor, len(waiting), iter(successors(successor))))
                    waiting.append(successor)
                    break
                lowest[node] = min(lowest[node], lowest[successor])
            else:
                path.pop()
                if lowest[node] == place:
                    group, waiting[place:] = waiting[place:], []
                    lowest.update(dict.fromkeys(group, float("inf")))
                    yield group
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
