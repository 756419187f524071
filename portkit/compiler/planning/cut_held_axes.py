"""Holds a long, misaligned row as two tiles: 5,003 elements as 4,096 that need no mask and 1,024, not as 8,192.

Triton's tiles are powers of two, and it reads such a row an element at a time, paying for the padding in instructions
and registers. Where it reads vectors, memory is the limit and a cut gains nothing.
"""

import functools
import math
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import JOIN, Writer
from portkit.ir.dtypes import i64
from portkit.ir.formulas import apply
from portkit.ir.ranges import formula_range, next_power_of_two

# Each tile is reduced by itself, which in a shorter row costs more than the padding does.
_SHORTEST_CUT = 2048
# Triton takes a mask to be even across a vector only if its bound is a multiple of this.
_KNOWN_MULTIPLE = 16
_HEAD_ELEMENTS_A_THREAD = 32


def cut_held_axes(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(functools.partial(_cut, options)) if options.capabilities.scalar_misaligned_loads else tiled


def _cut(options: Options, grid: ir.Grid, tiling: Tiling) -> Replacement | None:
    """Cuts the longest held axis, if that saves a quarter of its tile."""
    variant, profile, schedule = options.variant, options.profile, options.schedule
    held = [axis for axis in tiling.sizes if isinstance(axis, ir.WholeAxis)]
    axis = max(held, key=tiling.sizes.__getitem__)
    length, head = formula_range(axis.size, variant), tiling.sizes[axis] // 2
    if 2 * head < _SHORTEST_CUT or not head < length.low <= length.high <= head + head // 2:
        return None
    def_use = DefUse(grid)
    rows = (variant.tensor(access.tensor) for access, axes in def_use.accesses() if axis in axes)
    is_by_element = length.divisor % _KNOWN_MULTIPLE != 0 or not all(facts.aligned for facts in rows)
    if not (is_by_element and _can_cut(def_use, axis)):
        return None
    parts = ir.WholeAxis(head), ir.WholeAxis(apply("-", axis.size, head))
    cutter = _Cutter(axis, parts, head)
    for statement in grid.body:
        cutter.write(statement)
    sizes = {**tiling.sizes, parts[0]: head, parts[1]: next_power_of_two(length.high - head)}
    largest = max(math.prod(tiling.shape(value.axes)) for value in def_use.definitions if axis in value.axes) // 2
    warps = schedule.warps or min(max(largest // (profile.lanes * _HEAD_ELEMENTS_A_THREAD), 2), tiling.warps)
    return [(replace(grid, body=tuple(cutter.writer.statements)), replace(tiling, sizes=sizes, warps=warps))], []


def _can_cut(def_use: DefUse, axis: ir.Axis) -> bool:
    shapes = [*(value.axes for value in def_use.definitions), *(store.axes for store in def_use.stores)]
    is_straight = all(isinstance(statement, ir.Let | ir.Store) for statement in def_use.grid.body)
    is_plain = not any(isinstance(expression, ir.Dot | ir.Scan) for expression in def_use.definitions.values())
    is_plain &= not def_use.moves_elements
    return is_straight and is_plain and max((shape.count(axis) for shape in shapes), default=0) == 1


class _Cutter:
    def __init__(self, axis: ir.Axis, parts: tuple[ir.Axis, ir.Axis], head: int) -> None:
        self.writer = Writer()
        self._axis, self._parts, self._head = axis, parts, head
        self._halves: dict[tuple[ir.Value, ir.Axis], ir.Value] = {}

    def write(self, statement: ir.Statement) -> None:
        writer = self.writer
        writer.location = statement.location
        match statement:
            case ir.Store() if self._axis in statement.axes:
                for part in self._parts:
                    *indices, value = (self._half(operand, part) for operand in ir.uses(statement))
                    axes = self._axes(statement.axes, part)
                    writer.statements.append(replace(statement, indices=tuple(indices), value=value, axes=axes))
            case ir.Let(result, expression) if self._axis in result.axes:
                for part in self._parts:
                    self._halves[result, part] = self._let(result, expression, part)
            case ir.Let(result, ir.Reduce() as reduce) if self._axis in reduce.source.axes:
                partial = tuple(self._let(replace(result, name=""), reduce, part) for part in self._parts)
                writer.statements.append(replace(statement, expression=ir.Elementwise(JOIN[reduce.kind], partial)))
            case _:
                writer.statements.append(statement)

    def _let(self, result: ir.Value, expression: ir.Expression, part: ir.Axis) -> ir.Value:
        writer, axes, is_tail = self.writer, self._axes(result.axes, part), part is self._parts[1]
        if is_tail and isinstance(expression, ir.Positions):
            return writer.apply("add", writer.let(expression, i64, axes), writer.host(self._head))
        operands = [self._half(operand, part) for operand in ir.operands(expression)]
        name = result.name and result.name + "_tail" * is_tail
        return writer.let(ir.with_operands(expression, operands), result.dtype, axes, name)

    def _half(self, value: ir.Value, part: ir.Axis) -> ir.Value:
        return self._halves.get((value, part), value)

    def _axes(self, axes: tuple[ir.Axis, ...], part: ir.Axis) -> tuple[ir.Axis, ...]:
        return tuple(part if axis == self._axis else axis for axis in axes)
