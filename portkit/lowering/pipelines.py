"""Loads the operands of a loop's products some iterations ahead, through a ring of shared-memory stages."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.lowering import staging
from portkit.lowering.context import Context
from portkit.lowering.definitions import define
from portkit.lowering.expressions import Expr, assume, compare, lift
from portkit.variant import Range


@dataclass(frozen=True)
class Bounds:
    """A loop as the threads run it."""

    loop: ir.Loop
    start: Expr
    stop: Expr
    step: int

    @staticmethod
    def of(ctx: Context, loop: ir.Loop) -> "Bounds":
        name = loop.index.name or "index"
        start = ctx.code.let(
            f"{name}_first", ctx.origin if loop.index in ctx.tiling.shifted else ctx.scalars[loop.start]
        )
        stop = ctx.code.let(f"{name}_end", ctx.scalars[loop.stop])
        return Bounds(
            loop, start, stop, ctx.tiling.sizes[loop.index] if isinstance(loop.index, ir.LoopAxis) else loop.step
        )

    @property
    def positions(self) -> Range:
        """Of a loop that counts upwards."""
        first = self.start.range
        return Range(first.low, max(first.low, self.stop.range.high - 1), math.gcd(first.divisor, self.step))

    @contextmanager
    def run(self, ctx: Context) -> Iterator[Expr]:
        with ctx.code.loop(self.loop.index.name or "index", self.start, self.stop, lift(self.step)) as position:
            ctx.enter(self.loop.index, position, self.stop)
            yield position


def feeding(ctx: Context, loop: ir.Loop, load: ir.Value) -> list[ir.Let] | None:
    """The loop's statements that a load's indices need, or None if they cannot be run ahead of their iteration."""
    sources = ctx.survey.sources(load) - {load}
    nested = (loop, *ir.walk(loop.body))
    changing = {v for one in nested if isinstance(one, ir.Loop) for c in one.carries for v in (c.inside, c.result)}
    changing |= {merge.result for one in nested if isinstance(one, ir.Branch) for merge in one.merges}
    lets = [let for let in loop.body if isinstance(let, ir.Let) and let.result in sources]
    if sources & changing or not all(is_repeatable(ctx, let) for let in lets):
        return None
    return lets


def is_repeatable(ctx: Context, let: ir.Let) -> bool:
    if isinstance(let.expression, ir.Load) and let.expression.tensor in ctx.survey.written:
        return False
    return let.result not in ctx.layouts.staged and not isinstance(let.expression, ir.Dot | ir.Reduce | ir.Scan)


def loads_ahead(ctx: Context, bounds: Bounds, can_copy: Callable[[Context, ir.Value], bool]) -> list[ir.Value]:
    """The loop's staged loads that `can_copy` accepts, judged as if inside the loop."""
    if ctx.tiling.stages < 2 or bounds.step < 0:
        return []
    found = []
    for let in bounds.loop.body:
        if not (isinstance(let, ir.Let) and isinstance(let.expression, ir.Load) and let.result in ctx.layouts.staged):
            continue
        if (lets := feeding(ctx, bounds.loop, let.result)) is not None:
            trial = ctx.fork()
            with ctx.code.nested(), bounds.run(trial):
                for needed in lets:
                    define(trial, needed)
                found += [let.result] if can_copy(trial, let.result) else []
    return found


class CopyRing:
    """Every thread copies its share asynchronously. One group of copies is committed for each iteration."""

    def __init__(self, ctx: Context, bounds: Bounds, loads: Sequence[ir.Value]) -> None:
        self.bounds, self.stages = bounds, ctx.tiling.stages
        self.tiles = {load: staging.new_tile(ctx, load, self.stages) for load in loads}
        with ctx.code.repeat(self.stages - 1, "stage") as stage:
            self._issue(ctx, bounds.start + stage * bounds.step, stage)
        self.slot = ctx.code.variable("slot", lift(0).dtype, lift(0), Range(0, self.stages - 1))

    @contextmanager
    def iteration(self, ctx: Context, position: Expr) -> Iterator[None]:
        ahead = self.stages - 1
        ctx.code.do("wait_for_copies", parameters=[ahead - 1])
        for load, tile in self.tiles.items():
            ctx.touch(tile.buffer, "land")
            ctx.shared[load] = staging.in_slot(tile, self.slot)
        self._issue(ctx, position + ahead * self.bounds.step, (self.slot + ahead) % self.stages)
        yield
        ctx.code.assign(self.slot, (self.slot + 1) % self.stages)

    def _issue(self, ctx: Context, position: Expr, slot: Expr) -> None:
        loop, later = self.bounds.loop, ctx.fork()
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "issue")
        with ctx.code.when(compare("lt", position, self.bounds.stop)):
            position = ctx.code.let(f"{loop.index.name}_ahead", assume(position, self.bounds.positions))
            later.enter(loop.index, position, self.bounds.stop)
            slot = ctx.code.let("free_slot", slot)
            needed = {let.result for load in self.tiles for let in feeding(ctx, loop, load) or ()}
            for let in loop.body:
                if isinstance(let, ir.Let) and let.result in needed:
                    define(later, let)
            for load, tile in self.tiles.items():
                staging.copy_asynchronously(later, load, staging.in_slot(tile, slot))
        ctx.code.do("commit_copies")
