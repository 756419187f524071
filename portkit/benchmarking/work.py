"""Counts the bytes and operations of a call from its IR."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.formulas import evaluate

# For a loop whose bounds come from data.
_ASSUMED_LENGTH = 64


@dataclass
class Work:
    """Of one grid, with the padding of its tiles."""

    programs: int = 1
    dot_flops: float = 0
    # Elements computed by anything but `dot`.
    elements: float = 0
    # Iterations of innermost loops, or 1 a program if it has none.
    steps: float = 0
    loaded: Counter[ir.Tensor] = field(default_factory=Counter)
    stored: Counter[ir.Tensor] = field(default_factory=Counter)


def count(grid: ir.Grid, values: Mapping[str, int | float], tiles: Mapping[ir.Axis, int]) -> Work:
    """An axis that is not in `tiles` is taken whole, which gives the least work that any schedule can do."""
    def_use, work, sizes = DefUse(grid), Work(), dict(tiles)

    def length(index: ir.Axis | ir.Value) -> int:
        lengths = (max(int(evaluate(size, values)), 0) for size in def_use.ceilings(index))
        return min((one for one in lengths if one != ir.ENDLESS), default=_ASSUMED_LENGTH)

    def trip_count(index: ir.Axis | ir.Value, step: int = 1) -> int:
        step = abs(step) if isinstance(index, ir.Value) else sizes.setdefault(index, length(index))
        return -(-length(index) // max(step, 1))

    def elements(axes: Sequence[ir.Axis]) -> int:
        return math.prod(sizes[axis] if axis in sizes else length(axis) for axis in axes)

    def visit(body: Sequence[ir.Statement], times: float) -> None:
        work.steps += 0 if any(isinstance(statement, ir.Loop) for statement in body) else times
        for statement in body:
            match statement:
                case ir.Loop(index, start, stop, step=step):
                    # A bound that moves with an outer tile, as a causal mask's does, leaves a triangle.
                    behind = (def_use.definitions.get(one) for one in def_use.sources(start) | def_use.sources(stop))
                    share = 0.5 if any(isinstance(node, ir.TileEdge) for node in behind) else 1
                    # A loop that is split among a fixed number of blocks.
                    splits = zip(grid.indices, grid.extents, strict=True)
                    share /= (
                        math.prod(n for at, n in splits if isinstance(n, int) and at in def_use.sources(start)) or 1
                    )
                    visit(statement.body, times * trip_count(index, step) * share)
                case ir.Branch():
                    visit(statement.if_true + statement.if_false, times / 2)
                case ir.Store():
                    work.stored[statement.tensor] += int(
                        times * elements(statement.axes) * statement.tensor.dtype.bytes
                    )
                case ir.Let(result, ir.Load(tensor)):
                    work.loaded[tensor] += int(times * elements(result.axes) * tensor.dtype.bytes)
                case ir.Let(result, ir.Dot(left)):
                    work.dot_flops += 2 * times * elements(result.axes) * elements(left.axes[-1:])
                case ir.Let(result, ir.Elementwise() | ir.Cast()):
                    work.elements += times * elements(result.axes)

    work.programs = math.prod(map(trip_count, grid.indices))
    visit(grid.body, work.programs)
    return work


def least_bytes(work: Work, values: Mapping[str, int | float]) -> int:
    """Each element that is read or written, once."""
    return sum(
        min(moved, math.prod(max(int(evaluate(size, values)), 0) for size in tensor.shape) * tensor.dtype.bytes)
        for traffic in (work.loaded, work.stored)
        for tensor, moved in traffic.items()
    )


def least_work(program: ir.Program, values: Mapping[str, int | float]) -> tuple[int, float]:
    """The bytes that the call must move, and the operations of its `dot`s."""
    works = [count(grid, values, {}) for grid in program.grids]
    # In a triangle the tiles are half as many, but together they still reach all of a tensor.
    finest = [count(grid, values, {i: 1 for i in grid.indices if isinstance(i, ir.LoopAxis)}) for grid in program.grids]
    return sum(least_bytes(work, values) for work in finest), sum(work.dot_flops for work in works)
