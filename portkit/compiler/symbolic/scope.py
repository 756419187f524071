"""Where a grid's indices stand at some point of a block's code, and what its scalars are there."""

import abc
import math
from dataclasses import dataclass

from portkit.compiler.options import Options
from portkit.compiler.planning.assign_layouts import Layouts
from portkit.compiler.planning.tiling import Tiling
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.expressions import Expr, lift
from portkit.compiler.symbolic.names import Names
from portkit.compiler.symbolic.parameters import Parameters
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.layouts import REPLICATED, Layout
from portkit.ir.variant import Range


@dataclass(frozen=True)
class GridPlan:
    """A grid with its tile sizes and layouts."""

    program: ir.Program
    def_use: DefUse
    tiling: Tiling
    layouts: Layouts
    options: Options


@dataclass(frozen=True)
class Span:
    """The current tile of an axis. Positions exist from `start`, or from 0 if `shifted`, up to `stop`."""

    start: Expr
    stop: Expr
    ragged: bool
    shifted: bool = False


@dataclass(frozen=True)
class Bounds:
    """A loop as the threads run it."""

    start: Expr
    stop: Expr
    step: int

    @property
    def positions(self) -> Range:
        """Of a loop that counts upwards."""
        first = self.start.range
        return Range(first.low, max(first.low, self.stop.range.high - 1), math.gcd(first.divisor, self.step))


class Scope(abc.ABC):
    # A thread's number among those that work on tiles.
    thread: Expr

    def __init__(self, plan: GridPlan, names: Names) -> None:
        self.def_use, self.tiling, self.layouts = plan.def_use, plan.tiling, plan.layouts
        self.variant, self.profile, self.can = plan.options.variant, plan.options.profile, plan.options.capabilities
        self.parameters = Parameters(plan.program, plan.def_use, self.variant, names)
        self.threads = self.tiling.warps * self.profile.lanes
        self.spans: dict[ir.Axis, Span] = {}
        self.scalars: dict[ir.Value, Expr] = {}
        # Where the first tile of a shifted axis starts.
        self.origin: Expr = lift(0)

    @abc.abstractmethod
    def let(self, stem: str, value: Expr) -> Expr:
        """`value`, in a form that is cheap to repeat."""

    @abc.abstractmethod
    def held(self, value: ir.Value, cursor: Cursor) -> Expr | None:
        """An element of a tile, unless it is to be worked out from the tile's definition."""

    def span(self, axis: ir.Axis) -> Span:
        if isinstance(axis, ir.WholeAxis) and axis not in self.spans:
            size = self.parameters.integer(axis.size)
            return Span(lift(0), size, ragged=size != lift(self.tiling.sizes.get(axis, -1)))
        return self.spans[axis]

    def enter(self, index: ir.LoopAxis | ir.Value, position: Expr, stop: Expr) -> None:
        """Puts a loop's index at `position`, which is below `stop`."""
        if isinstance(index, ir.Value):
            self.scalars[index] = position
        else:
            size = self.tiling.sizes[index]
            ragged = bool(position.range.divisor % size or stop.range.divisor % size)
            self.spans[index] = Span(position, stop, ragged, index in self.tiling.shifted)

    def bounds_of(self, loop: ir.Loop) -> Bounds:
        name = loop.index.name or "index"
        start = self.let(
            f"{name}_first", self.origin if loop.index in self.tiling.shifted else self.scalars[loop.start]
        )
        stop = self.let(f"{name}_end", self.scalars[loop.stop])
        return Bounds(start, stop, loop.step * self.tiling.step(loop.index))

    def cursor(self, layout: Layout) -> Cursor:
        return Cursor.of(layout, self.thread)

    @property
    def everyone(self) -> Cursor:
        """For a scalar, which every thread holds."""
        return Cursor((REPLICATED,) * (self.threads.bit_length() - 1), {})
