"""Shares each of a grid's loops among several blocks, where the grid alone has too few to fill the chip.

This is split-K, split reduction, flash decoding and a scan in two passes. Each loop gets a launch, which leaves every
part's results in a workspace. Later launches join them in a fixed order, so results are the same in every run.
"""

import functools
import math
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.choose_tiles import tiling_for
from portkit.compiler.planning.splitting import Phase, phases_of
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.exponentials import fading, guarded, undefined_if_empty
from portkit.ir.building import JOIN, FreshNames, Writer, identity, rewrite_grid
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Apply, apply, ceil_div
from portkit.ir.ranges import next_power_of_two
from portkit.ir.workspaces import Workspace, with_workspaces

_MOST_JOINED_AT_ONCE = 4096


def split_loops(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(functools.partial(_split, tiled.program, options, FreshNames(tiled.program)))


def _split(
    program: ir.Program, options: Options, fresh: FreshNames, grid: ir.Grid, tiling: Tiling
) -> Replacement | None:
    if tiling.split < 2:
        return None
    splitter, phases = _Splitter(grid, tiling, fresh), phases_of(DefUse(grid))
    grids, rest = [], list[ir.Statement]()
    for statement in grid.body:
        if isinstance(statement, ir.Loop):
            grids += [splitter.launch(phase) for phase in phases if phase.loop is statement]
        else:
            (splitter.known.statements if isinstance(statement, ir.Let) else rest).append(statement)
    # The model has also guessed at the launch that joins the parts, which gets a plan of its own.
    estimated = zip(grids, tiling.estimates, strict=False)
    pairs = [(one, replace(splitter.tiling_of(one), estimates=(estimate,))) for one, estimate in estimated]
    if rest:
        last = replace(grid, body=without_dead_values((*splitter.known.statements, *rest)))
        variant = with_workspaces(options.variant, replace(program, tensors=tuple(splitter.tensors)))
        pairs.append((last, tiling_for(program, last, replace(options, variant=variant, schedule=Schedule(split=1)))))
    return pairs, splitter.tensors


class _Splitter:
    def __init__(self, grid: ir.Grid, tiling: Tiling, fresh: FreshNames) -> None:
        self.grid, self.tiling, self.fresh, self.def_use = grid, tiling, fresh, DefUse(grid)
        # As a formula, the axis differs from any of the spec's that is as long.
        self.part, self.parts = ir.Value(i64, (), "part"), ir.WholeAxis(Apply("max", (tiling.split, 1)))
        # All that has been worked out so far. Each launch works out again what it needs of that.
        self.known = Writer()
        self.partials: dict[ir.Carry, Workspace] = {}
        self.tensors: list[ir.Tensor] = []

    def launch(self, phase: Phase) -> ir.Grid:
        loop, writer = phase.loop, Writer()
        writer.statements, writer.location = list(self.known.statements), loop.location
        self.known.location = loop.location
        start, stop = self.bounds(writer, loop)
        if phase.stores:
            # Every variable starts from what the parts before this one have made of it.
            carries = [replace(x, initial=self.before_part(writer, x, phase.folds[x].kind)) for x in loop.carries]
            carries = [replace(carry, result=replace(carry.result)) for carry in carries]
            writer.statements.append(replace(loop, start=start, stop=stop, carries=tuple(carries)))
        else:
            self.write_partials(writer, replace(loop, start=start, stop=stop), phase)
            self.join(phase)
        body = without_dead_values(tuple(writer.statements))
        return ir.Grid(
            (self.part, *self.grid.indices), (self.tiling.split, *self.grid.extents), body, self.grid.location
        )

    def bounds(self, writer: Writer, loop: ir.Loop) -> tuple[ir.Value, ir.Value]:
        tile, parts = self.tiling.step(loop.index), self.tiling.split
        match self.def_use.definitions.get(loop.start), self.def_use.definitions.get(loop.stop):
            case ir.Host(first), ir.Host(end):
                share = writer.host(apply("*", ceil_div(apply("max", apply("-", end, first), 0), parts * tile), tile))
            case _:
                length = writer.apply("maximum", writer.apply("sub", loop.stop, loop.start), writer.host(0))
                rounded = writer.apply("add", length, writer.host(parts * tile - 1))
                share = writer.apply(
                    "mul", writer.apply("floordiv", rounded, writer.host(parts * tile)), writer.host(tile)
                )
        start = writer.apply("add", loop.start, writer.apply("mul", self.part, share))
        return start, writer.apply("minimum", writer.apply("add", start, share), loop.stop)

    def write_partials(self, writer: Writer, loop: ir.Loop, phase: Phase) -> None:
        """A maximum may start from its own first value, which a sum must count only once."""
        carries = [
            replace(x, initial=writer.full(0, x.inside.dtype, x.inside.axes)) if phase.folds[x].kind == "sum" else x
            for x in loop.carries
        ]
        differences = {one for fold in phase.folds.values() if fold.softmax for one in fold.softmax.differences}

        def rule(statement: ir.Let | ir.Store, inner: Writer) -> bool:
            """A part may begin with scores that are all masked, even where the whole loop does not."""
            if isinstance(statement, ir.Let) and statement.result in differences:
                scores, maximum = ir.operands(statement.expression)
                inner.statements.append(
                    replace(statement, expression=ir.Elementwise("sub", (scores, guarded(inner, maximum))))
                )
            return isinstance(statement, ir.Store) or statement.result in differences

        body = rewrite_grid(replace(self.grid, body=loop.body), rule).body
        writer.statements.append(replace(loop, body=body, carries=tuple(carries)))
        for carry in loop.carries:
            name = self.fresh(f"{carry.inside.name or 'sum'}_parts")
            workspace = self.partials[carry] = Workspace(self.grid, carry.result, name, self.tiling.split)
            workspace.store(writer, self.part)
            self.tensors.append(workspace.tensor)

    def join(self, phase: Phase) -> None:
        writer = self.known
        parts = {carry: self.partials[carry].load(writer, self.parts) for carry in phase.folds}
        for carry, fold in phase.folds.items():
            start, terms = carry.initial, parts[carry]
            if fold.maximum:
                top, tops = fold.maximum.result, parts[fold.maximum]
                fades = fading(writer, tops, writer.aligned(top, tops.axes), fold.rate)
                terms = writer.apply("mul", terms, writer.aligned(fades, terms.axes))
                first_fade = fading(writer, fold.maximum.initial, top, fold.rate)
                start = writer.apply("mul", start, writer.aligned(first_fade, start.axes))
            total = writer.apply(JOIN[fold.kind], start, _reduced(writer, terms, fold.kind))
            if fold.maximum and fold.softmax and not fold.softmax.is_guarded:
                has_run = writer.apply("lt", phase.loop.start, phase.loop.stop)
                total = writer.apply("where", has_run, undefined_if_empty(writer, total, fold.maximum.result), total)
            writer.alias(carry.result, total)

    def before_part(self, writer: Writer, carry: ir.Carry, kind: ir.FoldKind) -> ir.Value:
        parts, dtype = self.partials[carry].load(writer, self.parts), carry.inside.dtype
        is_earlier = writer.apply("lt", writer.positions(parts.axes, 0), self.part)
        earlier = writer.apply("where", is_earlier, parts, writer.host(identity(kind, dtype), dtype))
        return writer.apply(JOIN[kind], carry.initial, _reduced(writer, earlier, kind))

    def tiling_of(self, grid: ir.Grid) -> Tiling:
        """A shifted origin needs a loop that starts at 0."""
        tiling = replace(self.tiling, split=1, shifted={})
        joined = (value.axes for value in DefUse(grid).definitions if self.parts in value.axes)
        largest = max((math.prod(tiling.sizes.get(axis, 1) for axis in axes) for axes in joined), default=0)
        if not largest:
            return tiling
        room = next_power_of_two(max(_MOST_JOINED_AT_ONCE // largest, 1))
        sizes = {**tiling.sizes, self.parts: min(room, next_power_of_two(self.tiling.split))}
        return replace(tiling, sizes=sizes, streamed=frozenset([self.parts] * (room < self.tiling.split)))


def _reduced(writer: Writer, parts: ir.Value, kind: ir.FoldKind) -> ir.Value:
    total = writer.let(ir.Reduce(kind, parts, 0), parts.dtype, (ir.UNIT, *parts.axes[1:]))
    return writer.let(ir.Rearrange(total, tuple(range(1, len(parts.axes)))), parts.dtype, parts.axes[1:])
