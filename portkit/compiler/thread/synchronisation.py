"""Barriers, waits, and the cursors of pipelines."""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.expressions import lift
from portkit.compiler.thread import copies, mma
from portkit.compiler.thread.context import Context, PipelineState
from portkit.compiler.thread.statements import Primitive
from portkit.ir.dtypes import i32
from portkit.ir.variant import Range


def synchronise(ctx: Context, node: b.Synchronisation) -> None:
    sync = ctx.code.sync
    match node:
        case b.Barrier(fences_async):
            if fences_async:
                sync(Primitive.FENCE_ASYNC)
            sync(Primitive.SYNC_CONSUMERS, count=ctx.threads) if ctx.is_consumer else sync(Primitive.SYNC_BLOCK)
        case b.CommitCopies():
            sync(Primitive.COMMIT_COPIES)
        case b.WaitCopies(pending):
            sync(Primitive.WAIT_FOR_COPIES, count=pending)
        case b.WaitMma(pending, results):
            mma.wait_for_mma(ctx, pending, map(ctx.home, results))
        case b.WaitFetches(fetches):
            copies.wait_for_fetches(ctx, fetches)
        case b.WaitStores():
            sync(Primitive.WAIT_FOR_STORES, count=0)
        case b.Pin(values):
            for value in values:
                mma.pin(ctx, ctx.home(value))
        case b.InitBarrier(barrier, arrivals):
            with ctx.code.repeat(barrier.stages) as stage:
                sync(Primitive.INIT_BARRIER, ctx.array(barrier).at(stage), arrivals)
        case b.ExpectBytes(barrier, count):
            sync(Primitive.EXPECT_BYTES, ctx.mbarrier(barrier), count)
        case b.Arrive(barrier, fences_async):
            if fences_async:
                sync(Primitive.FENCE_ASYNC)
            is_paired = barrier.buffer.pipeline and barrier.buffer.pipeline.is_multicast
            sync(Primitive.ARRIVE_IN_PAIR if is_paired else Primitive.ARRIVE, ctx.mbarrier(barrier))
        case b.WaitPhase(barrier, of_last_trip):
            phase = ctx.pipelines[barrier.buffer.pipeline].phase if barrier.buffer.pipeline else lift(0)
            sync(Primitive.WAIT_FOR_PHASE, ctx.mbarrier(barrier), phase ^ int(of_last_trip))
        case b.ArriveAtCluster():
            sync(Primitive.ARRIVE_AT_CLUSTER)
        case b.WaitForCluster():
            sync(Primitive.WAIT_FOR_CLUSTER)
        case b.StartPingPong():
            sync(Primitive.START_PING_PONG, ctx.warp_group)
        case b.TakeTurn():
            sync(Primitive.TAKE_TURN, ctx.warp_group)
        case b.PassTurn():
            sync(Primitive.PASS_TURN, ctx.warp_group)
        case _:
            raise NotImplementedError(node)


def open_pipeline(ctx: Context, pipeline: b.Pipeline) -> None:
    state = PipelineState(ctx.code.variable(f"{pipeline.name}_stage", i32, lift(0), Range(0, pipeline.stages - 1)))
    if pipeline.kind is b.CopyKind.TMA:
        state = replace(state, phase=ctx.code.variable(f"{pipeline.name}_phase", i32, lift(0), Range(0, 1)))
    ctx.pipelines[pipeline] = state


def track_previous(ctx: Context, pipeline: b.Pipeline) -> None:
    previous = ctx.code.variable("previous_stage", i32, lift(-1))
    ctx.pipelines[pipeline] = replace(ctx.pipelines[pipeline], previous=previous)


def advance(ctx: Context, pipeline: b.Pipeline) -> None:
    state = ctx.pipelines[pipeline]
    if state.previous:
        ctx.code.assign(state.previous, state.stage)
    if pipeline.kind is b.CopyKind.TMA:
        ctx.code.do("advance", state.stage, state.phase, parameters=[pipeline.stages])
    elif not state.is_unrolled:
        ctx.code.assign(state.stage, state.past(pipeline, 1))
