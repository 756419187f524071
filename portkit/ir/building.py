"""What passes use to write new tile IR."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, i64
from portkit.ir.formulas import Formula
from portkit.support.diagnostics import Location

# The elementwise operation that joins two partial results of a reduction.
JOIN = {"sum": "add", "max": "maximum", "min": "minimum"}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def identity(kind: str, dtype: DType) -> int | float:
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return {"sum": 0, "max": least, "min": greatest}[kind]


def spanned_axes(operands: Sequence[ir.Value]) -> tuple[ir.Axis, ...]:
    columns = zip(*(operand.axes for operand in operands if operand.axes), strict=True)
    return tuple(next((axis for axis in column if axis != ir.UNIT), ir.UNIT) for column in columns)


class Writer:
    def __init__(self) -> None:
        self.statements: list[ir.Statement] = []
        self.location: Location | None = None

    @contextmanager
    def nested(self) -> Iterator[list[ir.Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def let(self, expression: ir.Expression, dtype: DType, axes: Sequence[ir.Axis] = (), name: str = "") -> ir.Value:
        result = ir.Value(dtype, tuple(axes), name)
        self.statements.append(ir.Let(result, expression, self.location))
        return result

    def host(self, formula: Formula, dtype: DType = i64) -> ir.Value:
        return self.let(ir.Host(formula), dtype)

    def full(self, number: int | float, dtype: DType, axes: Sequence[ir.Axis]) -> ir.Value:
        return self.let(ir.Broadcast(self.host(number, dtype)), dtype, axes) if axes else self.host(number, dtype)

    def alias(self, result: ir.Value, source: ir.Value) -> None:
        """Defines `result`, which other statements already use, as `source`."""
        self.statements.append(ir.Let(result, ir.Rearrange(source, tuple(range(len(source.axes)))), self.location))

    def aligned(self, value: ir.Value, axes: Sequence[ir.Axis]) -> ir.Value:
        """With the rank of `axes`, and each of its own where that has it."""
        order = tuple(value.axes.index(axis) if axis in value.axes and axis != ir.UNIT else None for axis in axes)
        shape = tuple(ir.UNIT if dim is None else value.axes[dim] for dim in order)
        return (
            value if shape == value.axes or not value.axes else self.let(ir.Rearrange(value, order), value.dtype, shape)
        )

    def apply(self, operation: str, *operands: ir.Value, name: str = "") -> ir.Value:
        dtype = boolean if operation in COMPARISONS else operands[-1].dtype
        return self.let(ir.Elementwise(operation, operands), dtype, spanned_axes(operands), name)

    def take(self, source: ir.Value, dim: int, index: ir.Value) -> ir.Value:
        """`index` varies along no dimension that the source lacks, but `dim`."""
        axes = ir.with_axis(source.axes, dim, index.axes[dim] if index.axes else ir.UNIT)
        return self.let(ir.Take(source, (dim,), (index,)), source.dtype, axes)

    def spread(self, value: ir.Value, axes: Sequence[ir.Axis]) -> ir.Value:
        return value if value.axes == tuple(axes) else self.let(ir.Broadcast(value), value.dtype, axes)

    def combined(self, combiner: ir.Combiner, firsts: Sequence[ir.Value], thens: Sequence[ir.Value]) -> list[ir.Value]:
        """Applies it to tiles of one rank."""
        values = dict(zip(combiner.firsts + combiner.thens, (*firsts, *thens), strict=True))
        for let in combiner.body:
            operands = [values[operand] for operand in ir.operands(let.expression)]
            expression = ir.with_operands(let.expression, operands)
            values[let.result] = self.let(expression, let.result.dtype, spanned_axes(operands))
        return [values[result] for result in combiner.results]

    def length(self, axis: ir.Axis) -> ir.Value:
        """How many of its elements exist."""
        if isinstance(axis, ir.WholeAxis):
            return self.host(axis.size)
        return self.apply("sub", self.let(ir.TileEdge(axis, "stop"), i64), self.let(ir.TileEdge(axis, "start"), i64))

    def positions(self, axes: Sequence[ir.Axis], dim: int, *, from_tile_start: bool = False) -> ir.Value:
        """The positions along `axes[dim]`, with the rank of `axes`."""
        axis = axes[dim]
        along = self.let(ir.Positions(), i64, (axis,))
        if from_tile_start and isinstance(axis, ir.LoopAxis):
            along = self.apply("sub", along, self.let(ir.TileEdge(axis, "start"), i64))
        order = tuple(0 if other == dim else None for other in range(len(axes)))
        return self.let(ir.Rearrange(along, order), i64, [ir.UNIT if source is None else axis for source in order])


Rule: TypeAlias = Callable[[ir.Let | ir.Store, Writer], bool]
LoopWriter: TypeAlias = Callable[[ir.Loop, Writer], None]


def _keep_loop(loop: ir.Loop, writer: Writer) -> None:
    writer.statements.append(loop)


def rewrite(program: ir.Program, rule: Rule, write_loop: LoopWriter = _keep_loop) -> ir.Program:
    return replace(program, grids=tuple(rewrite_grid(grid, rule, write_loop) for grid in program.grids))


def rewrite_grid(grid: ir.Grid, rule: Rule, write_loop: LoopWriter = _keep_loop) -> ir.Grid:
    """Offers each simple statement to `rule`, which writes a replacement and returns True, or returns False.

    `write_loop` gets each loop once its body is rewritten.
    """

    def block(body: tuple[ir.Statement, ...]) -> tuple[ir.Statement, ...]:
        writer = Writer()
        for statement in body:
            writer.location = statement.location
            if isinstance(statement, ir.Loop):
                write_loop(replace(statement, body=block(statement.body)), writer)
            elif isinstance(statement, ir.Branch):
                arms = block(statement.if_true), block(statement.if_false)
                writer.statements.append(replace(statement, if_true=arms[0], if_false=arms[1]))
            elif not rule(statement, writer):
                writer.statements.append(statement)
        return tuple(writer.statements)

    return replace(grid, body=block(grid.body))


class FreshNames:
    """Names for new loop axes and scratch tensors that clash with none of a program's."""

    def __init__(self, program: ir.Program) -> None:
        self._taken = {tensor.name for tensor in program.tensors} | {axis.name for axis in loop_axes(program)}
        self._taken |= {*program.sizes, *(name for name, _ in program.scalars)}

    def __call__(self, stem: str) -> str:
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def over_every_element(
    tensor: ir.Tensor,
    fresh: FreshNames,
    store_for: Callable[[Writer, tuple[ir.Value, ...], tuple[ir.Axis, ...]], ir.Store],
) -> ir.Grid:
    """A grid that tiles each of the tensor's axes. `store_for` gets the indices of a tile, and its axes."""
    axes = tuple(ir.LoopAxis(fresh(f"{tensor.name}_{dim}")) for dim in range(len(tensor.shape)))
    writer = Writer()
    store = store_for(writer, tuple(writer.positions(axes, dim) for dim in range(len(axes))), axes)
    return ir.Grid(axes, tensor.shape, (*writer.statements, store))


def loop_axes(program: ir.Program) -> list[ir.LoopAxis]:
    indices = [index for grid in program.grids for index in grid.indices]
    indices += [loop.index for grid in program.grids for loop in ir.walk(grid.body) if isinstance(loop, ir.Loop)]
    return [index for index in indices if isinstance(index, ir.LoopAxis)]
