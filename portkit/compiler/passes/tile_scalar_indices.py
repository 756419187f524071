"""Lets a block take several values of a `pk.each` index, where one gives it too little to do."""

import math
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import FreshNames
from portkit.ir.copying import Copier
from portkit.ir.dtypes import i64
from portkit.ir.ranges import formula_range

_FEWEST_ELEMENTS = 2048
_MOST_DIMENSIONS = 4


def tile_scalar_indices(program: ir.Program, options: Options) -> ir.Program:
    fresh = FreshNames(program)
    return replace(program, grids=tuple(_tiled(grid, options, fresh) for grid in program.grids))


def _tiled(grid: ir.Grid, options: Options, fresh: FreshNames) -> ir.Grid:
    def_use = DefUse(grid)

    def longest(index: ir.Axis | ir.Value) -> float:
        return min((formula_range(size, options.variant).high for size in def_use.lengths(index)), default=math.inf)

    scalars = [index for index in grid.indices if isinstance(index, ir.Value) and longest(index) > 1]
    shapes = [axes for _, axes in def_use.accesses()]
    if (
        not scalars
        or def_use.dots
        or any(store.old for store in def_use.stores)
        or math.prod(map(longest, scalars)) < 4 * options.profile.units
    ):
        return grid
    if any(len(axes) >= _MOST_DIMENSIONS or math.prod(map(longest, axes)) >= _FEWEST_ELEMENTS for axes in shapes):
        return grid
    index = scalars[-1]
    varying = def_use.dependents([index])
    deciding = (
        ir.uses(one)[: 1 + isinstance(one, ir.Loop)]
        for one in def_use.statements
        if isinstance(one, ir.Loop | ir.Branch)
    )
    if not all(map(varying.isdisjoint, deciding)) or any(varying.isdisjoint(store.indices) for store in def_use.stores):
        return grid
    widener = _Widener(axis := ir.LoopAxis(fresh(index.name or "each")), varying)
    widener.values[index] = widener.writer.let(ir.Positions(), i64, (axis,), index.name)
    widener.write(grid.body)
    indices = tuple(axis if one is index else one for one in grid.indices)
    return _tiled(replace(grid, indices=indices, body=tuple(widener.writer.statements)), options, fresh)


class _Widener(Copier):
    """Gives each varying value a first axis."""

    def __init__(self, axis: ir.LoopAxis, varying: set[ir.Value]) -> None:
        super().__init__()
        self.axis, self.varying = axis, varying

    def new(self, value: ir.Value) -> ir.Value:
        self.values[value] = replace(value, axes=(self.axis, *value.axes)) if value in self.varying else replace(value)
        return self.values[value]

    def raised(self, value: ir.Value, rank: int) -> ir.Value:
        """For a use beside tiles that had `rank` axes."""
        copy = self(value)
        if not copy.axes or len(copy.axes) == rank + 1:
            return copy
        order = (0, *[None] * rank) if value in self.varying else (None, *range(rank))
        axes = tuple(ir.UNIT if dim is None else copy.axes[dim] for dim in order)
        return self.writer.let(ir.Rearrange(copy, order), copy.dtype, axes)

    def let(self, let: ir.Let) -> None:
        if let.result not in self.varying:
            super().let(let)
            return
        expression: ir.Expression
        match let.expression:
            case ir.Rearrange(source, order):
                expression = ir.Rearrange(self(source), (0, *(None if dim is None else dim + 1 for dim in order)))
            case ir.Reduce() | ir.Scan() as along:
                expression = replace(along, source=self(along.source), dim=along.dim + 1)
            case ir.Combine(sources=sources, dim=dim) as combine:
                expression = replace(combine, sources=tuple(self.fitted(x, let.result) for x in sources), dim=dim + 1)
            case ir.Take(dims=dims) as take:
                source, *indices = (self.raised(x, len(let.result.axes)) for x in ir.operands(take))
                expression = ir.Take(source, tuple(dim + 1 for dim in dims), tuple(indices))
            case other:
                expression = ir.with_operands(other, [self.raised(x, len(let.result.axes)) for x in ir.operands(other)])
        self.writer.statements.append(ir.Let(self.new(let.result), expression, let.location))

    def store(self, store: ir.Store) -> None:
        *indices, value = (self.raised(operand, len(store.axes)) for operand in ir.uses(store))
        self.writer.statements.append(
            replace(store, indices=tuple(indices), value=value, axes=(self.axis, *store.axes))
        )

    def fitted(self, source: ir.Value, variable: ir.Value) -> ir.Value:
        if source in self.varying or variable not in self.varying:
            return self(source)
        spread = ir.Broadcast(self.raised(source, len(source.axes)))
        return self.writer.let(spread, source.dtype, (self.axis, *source.axes))
