"""Rings of shared-memory stages that the block's own threads fill, ahead of the iterations that read them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from portkit.compiler.lowering import staging
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.expressions import Expr, lift
from portkit.compiler.lowering.pipelines import Bounds, define_indices, loads_ahead
from portkit.compiler.lowering.register_rings import RegisterRing, to_relay
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.variant import Range


class ThreadRings:
    """Every staged tile of a loop that can come early, and that the tensor copy engine does not bring."""

    def __init__(self, ctx: Context, bounds: Bounds, by_engine: Collection[ir.Value]) -> None:
        copied = [one for one in loads_ahead(ctx, bounds, staging.can_copy_asynchronously) if one not in by_engine]
        self._rings: list[_CopyRing | RegisterRing] = [_CopyRing(ctx, bounds, copied)] if copied else []
        # What is left for an iteration to do itself.
        self.body = bounds.loop.body
        if relayed := to_relay(ctx, bounds, {*copied, *by_engine}):
            self._rings.append(RegisterRing(ctx, bounds, relayed))
            self.body = _still_needed(ctx, bounds.loop, relayed)

    def run(self, ctx: Context, bounds: Bounds) -> AbstractContextManager[Expr]:
        """The loop, which gives its position."""
        ring = self._rings[-1] if self._rings else None
        return ring.run_in_pairs(ctx) if isinstance(ring, RegisterRing) and ring.is_paired else bounds.run(ctx)

    @contextmanager
    def iteration(self, ctx: Context, position: Expr) -> Iterator[None]:
        with ExitStack() as stack:
            for ring in self._rings:
                stack.enter_context(ring.iteration(ctx, position))
            yield


class _CopyRing:
    """Every thread copies its share asynchronously. One group of copies is committed for each iteration."""

    def __init__(self, ctx: Context, bounds: Bounds, loads: Sequence[ir.Value]) -> None:
        self.bounds, self.stages = bounds, ctx.tiling.stages
        self.tiles = {load: staging.new_tile(ctx, load, self.stages) for load in loads}
        with ctx.code.repeat(self.stages - 1, "stage") as stage:
            self._issue(ctx, bounds.start + stage * bounds.step, stage)
        self.slot = ctx.code.variable("slot", i32, lift(0), Range(0, self.stages - 1))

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
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "issue")
        with self.bounds.ahead(ctx, position) as later:
            slot = ctx.code.let("free_slot", slot)
            define_indices(later, self.bounds.loop, self.tiles)
            for load, tile in self.tiles.items():
                staging.copy_asynchronously(later, load, staging.in_slot(tile, slot))
        ctx.code.do("commit_copies")


def _still_needed(ctx: Context, loop: ir.Loop, relayed: Collection[ir.Value]) -> tuple[ir.Statement, ...]:
    """The loop's body, without the statements that only the relayed operands need."""
    live, kept = {carry.updated for carry in loop.carries}, []
    for statement in reversed(loop.body):
        if isinstance(statement, ir.Let) and statement.result not in live:
            continue
        kept.append(statement)
        for one in ir.walk((statement,)):
            used = list(ir.uses(one))
            if isinstance(one, ir.Let) and isinstance(dot := one.expression, ir.Dot):
                shared = [dot.right] if one.result in ctx.layouts.left_in_registers else [dot.left, dot.right]
                for side in shared:
                    if ctx.survey.untransposed(side)[0] in relayed:
                        used.remove(side)
            live.update(used)
    return tuple(reversed(kept))
