"""Finds what a loop can load ahead of the iteration that uses it."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.definitions import define
from portkit.compiler.lowering.expressions import Expr, assume, compare, lift
from portkit.ir import nodes as ir
from portkit.ir.variant import Range

_UNROLLED_STEPS, _MOST_UNROLLED_BYTES = 4, 96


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
        name, unroll = self.loop.index.name or "index", _is_worth_unrolling(ctx, self.loop) and _UNROLLED_STEPS
        with ctx.code.loop(name, self.start, self.stop, lift(self.step), unroll=unroll) as position:
            ctx.enter(self.loop.index, position, self.stop)
            yield position

    @contextmanager
    def ahead(self, ctx: Context, position: Expr) -> Iterator[Context]:
        """A context for another iteration, whose code runs if the loop gets there."""
        later, index = ctx.fork(), self.loop.index
        with ctx.code.when(compare("lt", position, self.stop)):
            later.enter(index, ctx.code.let(f"{index.name}_ahead", assume(position, self.positions)), self.stop)
            yield later


def _is_worth_unrolling(ctx: Context, loop: ir.Loop) -> bool:
    """A `range` of light elementwise steps would otherwise wait for memory once in each."""
    if ctx.profile.vendor != "nvidia" or ctx.survey.dots or not isinstance(loop.index, ir.Value):
        return False
    lets = [statement for statement in loop.body if isinstance(statement, ir.Let)]
    loaded = sum(
        layout.size * let.result.dtype.bytes
        for let in lets
        if isinstance(let.expression, ir.Load)
        for layout in ctx.layouts.computed.get(let.result, ())
    )
    return (
        0 < loaded <= _MOST_UNROLLED_BYTES
        and all(isinstance(statement, ir.Let | ir.Store) for statement in loop.body)
        and not any(isinstance(let.expression, ir.Reduce | ir.Scan) for let in lets)
    )


def feeding(ctx: Context, loop: ir.Loop, value: ir.Value) -> list[ir.Let] | None:
    """The loop's statements that a value needs, or None if they cannot be run ahead of their iteration."""
    sources = ctx.survey.sources(value) - {value}
    nested = (loop, *ir.walk(loop.body))
    changing = {v for one in nested if isinstance(one, ir.Loop) for c in one.carries for v in (c.inside, c.result)}
    changing |= {merge.result for one in nested if isinstance(one, ir.Branch) for merge in one.merges}
    lets = [let for let in loop.body if isinstance(let, ir.Let) and let.result in sources]
    if sources & changing or not all(is_repeatable(ctx, let) for let in lets):
        return None
    return lets


def define_indices(ctx: Context, loop: ir.Loop, loads: Collection[ir.Value]) -> None:
    needed = {let.result for load in loads for let in feeding(ctx, loop, load) or ()}
    for let in loop.body:
        if isinstance(let, ir.Let) and let.result in needed:
            define(ctx, let)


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
