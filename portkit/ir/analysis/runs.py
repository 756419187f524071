"""How a tile changes along an axis when it is made from `positions // size` and `positions % size`.

Scales that a block of elements shares, and the rows of a paged cache, are found that way.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.dtypes import i64
from portkit.ir.ranges import formula_range
from portkit.ir.variant import Variant

UNBROKEN = 1 << 62


@dataclass(frozen=True)
class Run:
    """From each position that is a multiple of `length`, so many elements are equal, or rise by one."""

    # A power of two.
    length: int
    rises: bool = False
    # It rises from a multiple of `length`.
    is_aligned: bool = False


@dataclass(frozen=True)
class Box:
    """An access of two dimensions, of which each run of `rows` is a rectangle of the tensor."""

    # For each dimension, the tensor's axis that runs along it.
    axes: Mapping[int, int]
    rows: int = UNBROKEN


@dataclass(frozen=True)
class Quotient:
    """The index of a tensor's contiguous `axis` is `(positions + sum(shifts)) // divisor`, along the tile's `dim`."""

    axis: int
    dim: int
    # A power of two, which divides the shifts and the start of the loop.
    divisor: int
    shifts: tuple[ir.Value, ...]


class Runs:
    def __init__(self, def_use: DefUse, variant: Variant) -> None:
        self._def_use, self._variant = def_use, variant
        self._known: dict[tuple[ir.Value, int], Run | None] = {}

    def along(self, value: ir.Value, dim: int) -> Run | None:
        if not value.axes or value.axes[dim] == ir.UNIT:
            return Run(UNBROKEN)
        if (value, dim) not in self._known:
            self._known[value, dim] = self._find(value, dim)
        return self._known[value, dim]

    def box(self, access: ir.Load | ir.Store, inner: int) -> Box | None:
        """Its rows lie along the dimension `inner`, and are unbroken."""
        if {len(index.axes) for index in access.indices} - {0} != {2}:
            return None
        axes, lengths = {}, {}
        for dim in (0, 1):
            runs = {axis: run for axis, index in enumerate(access.indices) if (run := self.along(index, dim))}
            rising = [axis for axis, run in runs.items() if run.rises]
            if len(runs) < len(access.indices) or len(rising) != 1:
                return None
            axes[dim], lengths[dim] = rising[0], min(run.length for run in runs.values())
        return Box(axes, lengths[1 - inner]) if axes[0] != axes[1] and lengths[inner] == UNBROKEN else None

    def quotient(self, load: ir.Load) -> Quotient | None:
        """If no other index changes along its dimension."""
        def_use, axis = self._def_use, self._variant.tensor(load.tensor).contiguous
        if axis is None or load.tensor in def_use.written:
            return None
        index, shifts = load.indices[axis], []
        dims = [dim for dim, one in enumerate(index.axes) if one != ir.UNIT]
        match def_use.definitions.get(def_use.behind_views(index)):
            case ir.Elementwise("floordiv", (dividend, size)) if len(dims) == 1 and def_use.as_slice(dividend):
                literal = def_use.definitions.get(size)
            case _:
                return None
        while isinstance(shift := def_use.definitions[def_use.behind_views(dividend)], ir.Elementwise):
            if shift.operation != "add":
                return None
            scalar, dividend = sorted(shift.operands, key=lambda operand: len(operand.axes))
            shifts.append(scalar)
        loop = def_use.loops.get(along) if isinstance(along := index.axes[dims[0]], ir.LoopAxis) else None
        others = (other for number, other in enumerate(load.indices) if number != axis and other.axes)
        divisor = literal.formula if isinstance(literal, ir.Host) and isinstance(literal.formula, int) else 0
        if divisor < 2 or divisor & (divisor - 1) or any(other.axes[dims[0]] != ir.UNIT for other in others):
            return None
        starts = (*shifts, loop.start) if loop else shifts
        is_aligned = all(self._divisor(start) % divisor == 0 for start in starts)
        return Quotient(axis, dims[0], divisor, tuple(shifts)) if is_aligned else None

    def _divisor(self, scalar: ir.Value, depth: int = 8) -> int:
        """A power of two that divides it, even if it has wrapped."""
        match self._def_use.definitions.get(scalar) if depth else None:
            case ir.Host(formula) if scalar.dtype == i64:
                divisor = formula_range(formula, self._variant).divisor
                return divisor & -divisor
            case ir.Elementwise("mul" | "add" | "sub" | "minimum" | "maximum" as operation, operands):
                divisors = [self._divisor(operand, depth - 1) for operand in operands]
                return math.prod(divisors) if operation == "mul" else min(divisors)
        return 1

    def _find(self, value: ir.Value, dim: int) -> Run | None:
        match expression := self._def_use.definitions.get(value):
            case ir.Positions():
                return Run(UNBROKEN, rises=True, is_aligned=True)
            case ir.Rearrange(source, order) if (inner := order[dim]) is not None:
                return self.along(source, inner)
            case ir.Broadcast(source):
                return self.along(source, dim)
            case ir.Elementwise() | ir.Cast() | ir.Bitcast() | ir.Load():
                runs = [run for operand in ir.operands(expression) if (run := self.along(operand, dim))]
                if len(runs) < len(ir.operands(expression)):
                    return None
                length = min(run.length for run in runs)
                if not any(run.rises for run in runs):
                    return Run(length)
                if isinstance(expression, ir.Elementwise) and value.dtype == i64:
                    return self._of_rising(expression, [replace(run, length=length) for run in runs])
        return None

    def _of_rising(self, expression: ir.Elementwise, runs: list[Run]) -> Run | None:
        match expression.operation, [run.rises for run in runs]:
            case ("add", [True, False] | [False, True]) | ("sub", [True, False]):
                return Run(runs[0].length, rises=True)
            case "floordiv" | "mod" as operation, [True, False] if runs[0].is_aligned:
                size = self._def_use.definitions.get(expression.operands[1])
                if isinstance(size, ir.Host) and (known := formula_range(size.formula, self._variant)).low > 0:
                    is_remainder = operation == "mod"
                    return Run(min(runs[0].length, known.divisor & -known.divisor), is_remainder, is_remainder)
        return None
