"""Chooses sizes for trials: awkward ones, that a CPU can run and that the spec allows."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from portkit.checking.recipes import LONGEST_RANGE, Pins, Recipe
from portkit.ir import nodes as ir
from portkit.ir.formulas import Apply, Formula, apply, evaluate, names_in
from portkit.runtime.sizes import size_of

Sizes = tuple[tuple[str, int], ...]

_MOST_ELEMENTS = 1 << 17
_MOST_WORK = 1 << 19
_MOST_DOT_WORK = 1 << 23
# Of scalar indices, each of which the interpreters take in Python.
_MOST_ITERATIONS = 200
_LONGEST_DOT_DEPTH = 128
_USUAL_RANGE = 13
_MOST_TRIES = 5000


class Sizer:
    def __init__(self, recipe: Recipe, pins: Pins) -> None:
        self._recipe, flow = recipe, recipe.flow
        self._pinned = {name: int(value) for name, value in pins.numbers.items() if name in recipe.variable}
        parameters = [tensor for tensor in flow.program.tensors if tensor.role != "scratch"]
        bare = {str(size) for tensor in parameters for size in tensor.shape}
        self.names = [name for name in recipe.variable if name in flow.program.sizes or name in bare]
        self._depths = flow.dot_depth_names
        self._ranges = flow.range_names
        self._batches = flow.each_names - flow.serial_names - self._ranges
        self._longest = (
            dict.fromkeys(self._depths, _LONGEST_DOT_DEPTH)
            | dict.fromkeys(self._ranges | flow.each_names, LONGEST_RANGE)
            | dict.fromkeys(self._batches, 2)
        )
        innermost = {name for tensor in parameters for size in tensor.shape[-1:] for name in names_in(size)}
        # Length along these costs few blocks, and is where rounding builds up.
        self.long_names = [n for n in self.names if n in flow.serial_names | innermost and n not in self._longest]
        self._rules = [part for rule in flow.program.requirements for part in _conjuncts(rule.condition)]
        self._rules += [apply(">=", size, 0) for tensor in parameters for size in tensor.shape]

    def usual(self) -> Sizes | None:
        """The author's sizes, or else odd ones that all differ."""
        if self._recipe.case:
            return self.exactly({})
        tiled = [name for name in self.names if name not in self._longest]
        return self.each((37, 301) if len(tiled) == 2 else (301,) if len(tiled) == 1 else (67, 83, 45, 37), depth=40)

    def exactly(self, sizes: Mapping[str, int]) -> Sizes | None:
        return self.allowed({name: int(self._recipe.usual[name]) for name in self._recipe.variable} | dict(sizes))

    def each(self, lengths: Sequence[int], depth: int, focus: tuple[str, int] | None = None) -> Sizes | None:
        """The names take `lengths` in turn, as far as the budget goes. The `focus` gives way last."""
        tiled, batches = itertools.cycle(lengths), itertools.cycle((3, 2) if max(lengths) % 2 else (2, 1))
        sizes = {}
        for name in self.names:
            if name in self._batches:
                sizes[name] = min(next(batches), max(lengths))
            elif name in self._longest:
                sizes[name] = depth if name in self._depths else min(next(tiled), _USUAL_RANGE)
            else:
                sizes[name] = next(tiled)
        if focus:
            if focus[1] > self._longest.get(*focus):
                return None
            sizes.update([focus])
        sizes |= self._pinned
        while not self.is_affordable(sizes) and (large := [n for n in sizes if sizes[n] > 3 and n not in self._pinned]):
            others = [name for name in large if not (focus and name == focus[0])]
            size = sizes[name := max(others or large, key=sizes.__getitem__)]
            # About half, and still odd or still a multiple of 16.
            sizes[name] = size // 32 * 16 if size % 16 == 0 and size > 16 else size // 2 | size % 2
        found = self.exactly(sizes)
        return found if found is None or self.is_affordable(dict(found), 4) or self._pinned else None

    def is_affordable(self, sizes: Mapping[str, int], allowance: int = 1) -> bool:
        flow, known = self._recipe.flow, self._recipe.usual | dict(sizes)
        elements = max(math.prod(size_of(size, known) for size in tensor.shape) for tensor in flow.program.tensors)
        work = math.prod(max(int(known[name]), 1) for name in self.names)
        programs = (
            math.prod(
                size_of(size, known)
                for index, size in zip(grid.indices, grid.extents, strict=True)
                # No size changes a fixed count, such as that of the mostly empty programs for a size from data.
                if isinstance(index, ir.Value) and not isinstance(size, int)
            )
            for grid in flow.program.grids
        )
        iterations = max(programs, default=1) * max(
            (int(known[name]) for name in self._ranges & sizes.keys()), default=1
        )
        budgets = (
            (elements, _MOST_ELEMENTS),
            (work, _MOST_DOT_WORK if flow.dots else _MOST_WORK),
            (iterations, _MOST_ITERATIONS),
        )
        return all(cost <= budget * allowance for cost, budget in budgets)

    def allowed(self, sizes: Mapping[str, int]) -> Sizes | None:
        """Sizes near these that meet the spec's requirements, if a short search finds some."""
        tries = iter(range(_MOST_TRIES))

        def search(sizes: Mapping[str, int], free: frozenset[str]) -> Mapping[str, int] | None:
            known = self._recipe.usual | dict(sizes)
            broken = next((rule for rule in self._rules if not evaluate(rule, known)), None)
            if broken is None:
                return sizes
            numbers = {*_literals(broken), *(int(known[name]) for name in names_in(broken) if type(known[name]) is int)}
            moves = [
                (abs(math.log((size + 1) / (max(sizes[name], 0) + 1))), name, size)
                for name in names_in(broken)
                if name in free
                for size in _neighbours(sizes[name], numbers)
            ]
            mending = (move for move in sorted(moves) if evaluate(broken, known | {move[1]: move[2]}))
            for (_, name, size), _ in zip(itertools.chain(mending, sorted(moves)), tries, strict=False):
                if found := search({**sizes, name: size}, free - {name}):
                    return found
            return None

        found = search({**sizes, **self._pinned}, frozenset(sizes.keys() - self._pinned.keys()))
        return None if found is None else tuple(found.items())


def _conjuncts(condition: Formula) -> Iterator[Formula]:
    if isinstance(condition, Apply) and condition.operator == "and":
        for operand in condition.operands:
            yield from _conjuncts(operand)
    else:
        yield condition


def _literals(formula: Formula) -> Iterator[int]:
    if isinstance(formula, Apply):
        for operand in formula.operands:
            yield from _literals(operand)
    elif isinstance(formula, int):
        yield formula


def _neighbours(size: int, numbers: set[int]) -> set[int]:
    positive = {number for number in numbers if 0 < number <= 1 << 16}
    found = {*range(size - 8, size + 9), *(1 << bits for bits in range(13))}
    found |= {number + step for number in positive for step in (-1, 0, 1)}
    found |= {(size // number + step) * number for number in positive for step in (0, 1)}
    found |= {combined for a in positive for b in positive for combined in (a * b, a // b, a + b, a - b)}
    return {candidate for candidate in found if candidate >= min(size, 1) and candidate >= 0}
