"""How long a grid's axes and loops are in a typical call of a variant, and in a typical program."""

import operator
from collections.abc import Callable, Mapping

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.formulas import Formula, evaluate, names_in
from portkit.ir.variant import Variant

# Where a variant leaves sizes open, they are taken to make a large tensor.
_LARGEST_KNOWN, _LARGE_AXIS, _LARGE_TENSOR = 1 << 16, 4096, 1 << 26
# For a loop whose end comes from data. That of a sparse matrix's row is the longest of several.
_UNKNOWN_LENGTH, _SPARSE_ROW_LENGTH = 1024, 32
_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": lambda a, b: a // b if b else 0,
    "minimum": min,
    "maximum": max,
}


def typical_values(program: ir.Program, variant: Variant) -> dict[str, float]:
    def size(name: str) -> float:
        known = variant.integer(name)
        if known.high <= _LARGEST_KNOWN:
            return known.high
        ranks = [len(x.shape) for x in program.tensors if any(name in names_in(size) for size in x.shape)]
        return max(known.low, _LARGE_AXIS, int(_LARGE_TENSOR ** (1 / max(ranks)))) if ranks else _UNKNOWN_LENGTH

    return {name: size(name) for name in (*program.sizes, *dict(program.scalars))} | dict(variant.hints)


class Extents:
    def __init__(self, def_use: DefUse, values: Mapping[str, float]) -> None:
        self._def_use, self._values = def_use, values
        self._formulas: dict[Formula, float] = {}
        self.of_grid = {
            index: self.of(size) for index, size in zip(def_use.grid.indices, def_use.grid.extents, strict=True)
        }

    def of(self, formula: Formula) -> float:
        return max(self._evaluated(formula), 1)

    def of_axis(self, axis: ir.Axis | ir.Value, sizes: Mapping[ir.Axis, int]) -> float:
        if isinstance(axis, ir.WholeAxis):
            return self.of(axis.size)
        if axis in self.of_grid:
            return self.of_grid[axis]
        def_use, loop = self._def_use, self._def_use.loops[axis]
        start, stop = self._scalar(loop.start, sizes), self._scalar(loop.stop, sizes)
        if stop == ir.ENDLESS:
            return _SPARSE_ROW_LENGTH
        if start is not None and stop is not None:
            return max((stop - start) / loop.step, 1)
        if isinstance(axis, ir.Value) and all(map(self._follows_a_tile, (loop.start, loop.stop))):
            # The runs of a ragged axis that one tile meets.
            return 1
        behind = [def_use.definitions.get(value) for value in def_use.sources(loop.stop)]
        guess = _SPARSE_ROW_LENGTH if any(isinstance(one, ir.Reduce) for one in behind) else _UNKNOWN_LENGTH
        return min([guess, *map(self.of, def_use.lengths(axis))])

    def _follows_a_tile(self, value: ir.Value) -> bool:
        return any(isinstance(self._def_use.definitions.get(x), ir.TileEdge) for x in self._def_use.sources(value))

    def _evaluated(self, formula: Formula) -> float:
        if formula not in self._formulas:
            self._formulas[formula] = evaluate(formula, self._values)
        return self._formulas[formula]

    def _scalar(self, value: ir.Value, sizes: Mapping[ir.Axis, int], depth: int = 8) -> float | None:
        """In the middle of the grid, and of every enclosing loop."""
        match self._def_use.definitions.get(value):
            case ir.Host(formula):
                return self._evaluated(formula)
            case ir.TileEdge(axis, edge):
                length = self.of_axis(axis, sizes)
                return (length + min(sizes[axis], length) * (1 if edge == "stop" else -1)) / 2
            case ir.Elementwise(operation, (left, right)) if operation in _OPERATIONS and depth:
                first, second = self._scalar(left, sizes, depth - 1), self._scalar(right, sizes, depth - 1)
                if first is not None and second is not None:
                    return _OPERATIONS[operation](first, second)
                # A bound that comes from data is taken not to bind.
                return (second if first is None else first) if operation in ("minimum", "maximum") else None
            case None if value in self.of_grid or value in self._def_use.loops:
                return (self.of_axis(value, sizes) - 1) // 2
        return None
