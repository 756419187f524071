"""Emits block IR as thread IR, node by node. Every decision has been made by now."""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import slots_in
from portkit.compiler.symbolic.expressions import TRUE, Expr, Op, assume, coerce, compare, lift, negated, select
from portkit.compiler.symbolic.program_ids import at_least_one, enter_program, program_count
from portkit.compiler.symbolic.scope import Bounds
from portkit.compiler.thread import (
    accesses,
    collectives,
    conversions,
    copies,
    mma,
    privatized_atomics,
    synchronisation,
    takes,
    tma,
    values,
)
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.context import Context, Iteration, PipelineState
from portkit.compiler.thread.direct_loads import load_directly
from portkit.ir.dtypes import i32

# Two warp groups of consumers get more than an even share by taking them from a whole group of producers.
_CONSUMER_REGISTERS, _PRODUCER_REGISTERS = 232, 40


def emit(ctx: Context, body: b.Body) -> None:
    for node in body:
        (_emit_control_flow if node.BODIES else _emit_step)(ctx, node)


def _emit_step(ctx: Context, node: b.Node) -> None:
    match node:
        case b.Comment(text):
            ctx.code.emit(st.Comment(text))
        case b.Compute(value):
            values.define(ctx, value)
        case b.Declare(names):
            values.declare(ctx, names)
        case b.Assign(pairs):
            values.assign(ctx, pairs)
        case b.Store(store):
            accesses.store(ctx, store)
        case b.Prefetch(value):
            accesses.prefetch(ctx, value)
        case b.PrefetchVector():
            accesses.prefetch_vector(ctx, node)
        case b.Shuffle(value, layout):
            conversions.shuffle(ctx, value, layout)
        case b.WriteTile():
            conversions.write_tile(ctx, node)
        case b.ReadTile():
            conversions.read_tile(ctx, node)
        case b.ReduceInWarps(value, stops_at_threads):
            collectives.reduce_in_warps(ctx, value, stops_at_threads)
        case b.JoinLanes():
            collectives.join_lanes(ctx, node)
        case b.WritePartials():
            collectives.write_partials(ctx, node)
        case b.JoinPartials(value, exchange):
            collectives.join_partials(ctx, value, exchange)
        case b.StartScan(value):
            collectives.start_scan(ctx, value)
        case b.WidenScan(value, digit, across_warps):
            collectives.widen_scan(ctx, value, digit, across_warps)
        case b.Reroute(value):
            takes.reroute(ctx, value)
        case b.WriteSource():
            takes.write_source(ctx, node)
        case b.ReadTaken():
            takes.read_taken(ctx, node)
        case b.WriteOld() | b.ReadOld():
            accesses.pass_on_old(ctx, node)
        case b.ClearSums():
            privatized_atomics.clear_sums(ctx, node)
        case b.AddToSums():
            privatized_atomics.add_to_sums(ctx, node)
        case b.FlushSums():
            privatized_atomics.flush_sums(ctx, node)
        case b.PrepareOperand(value):
            copies.prepare_operand(ctx, value)
        case b.WriteOperand(value, target):
            copies.write_operand(ctx, value, target)
        case b.AsyncCopy(value, target) if "direct_loads" in ctx.profile.features:
            load_directly(ctx, value, target)
        case b.AsyncCopy(value, target):
            copies.copy_asynchronously(ctx, value, target)
        case b.Allocate(buffer, fetched):
            copies.allocate(ctx, buffer, fetched)
        case b.StartFetch(fetch):
            copies.start_fetch(ctx, fetch)
        case b.TakeFetch(fetch):
            copies.take_fetch(ctx, fetch)
        case b.TmaCopy():
            tma.copy_boxes(ctx, node)
        case b.ClearTail(value, target):
            tma.clear_tail(ctx, value, target)
        case b.TmaStore():
            tma.store_boxes(ctx, node)
        case b.PrepareMma():
            mma.prepare_mma(ctx, node)
        case b.Mma():
            mma.issue_mma(ctx, node)
        case b.OpenPipeline(pipeline):
            synchronisation.open_pipeline(ctx, pipeline)
        case b.TrackPrevious(pipeline):
            synchronisation.track_previous(ctx, pipeline)
        case b.Advance(pipeline):
            synchronisation.advance(ctx, pipeline)
        case b.Synchronisation():
            synchronisation.synchronise(ctx, node)
        case _:
            raise NotImplementedError(node)


def _emit_control_flow(outer: Context, node: b.Node) -> None:
    ctx = outer.fork()
    match node:
        case b.If(condition, body, otherwise):
            ctx.code.emit(st.If(ctx.scalars[condition], _collected(ctx, body), _collected(ctx, otherwise)))
        case b.IfPrevious(pipeline, body):
            previous = ctx.pipelines[pipeline].previous
            assert previous
            _when(ctx, compare("ge", previous, 0), body)
        case b.OneThread(body):
            _when(ctx, compare("eq", ctx.thread_in_block, 0), body)
        case b.Loop():
            _loop(ctx, node)
        case b.Fill():
            _fill(ctx, node)
        case b.Ahead():
            _ahead(ctx, node)
        case b.Programs():
            _programs(ctx, node)
        case b.LaterProgram(waves, body):
            later = ctx.program_id + ctx.multiprocessors * waves
            with ctx.code.when(compare("lt", later, ctx.parameters.integer(program_count(ctx)))):
                _when(ctx, enter_program(ctx, ctx.let("later_program", assume(later, ctx.program_id.range))), body)
        case b.Roles():
            _roles(ctx, node)
        case _:
            raise NotImplementedError(node)


def _collected(ctx: Context, body: b.Body) -> st.Block:
    with ctx.code.nested() as statements:
        emit(ctx.fork(), body)
    return tuple(statements)


def _when(ctx: Context, condition: Expr, body: b.Body) -> None:
    with ctx.code.when(condition):
        emit(ctx, body)


def _loop(ctx: Context, loop: b.Loop) -> None:
    code, index, bounds = ctx.code, loop.source.index, ctx.bounds_of(loop.source)
    name, start = index.name or "index", bounds.start
    is_entered = compare("lt", start, bounds.stop) if loop.peeled else TRUE
    ctx.iteration = Iteration(index, bounds, start)
    emit(ctx, loop.prologue)
    if loop.peeled:
        with code.when(is_entered):
            _iteration(ctx, bounds, assume(start, bounds.positions), loop.peeled)
        start += bounds.step
    copies_of_body = loop.unrolled_over.stages if loop.unrolled_over else 1
    unroll = loop.unroll > 1 and loop.unroll
    with (
        code.loop(name, start, bounds.stop, lift(copies_of_body * bounds.step), unroll=unroll) as first,
        code.repeat(copies_of_body, "stage") as stage,
    ):
        position: Expr = first
        if condition := loop.source.condition:
            code.emit(st.If(negated(ctx.scalars[condition]), (st.Break(),)))
        if loop.unrolled_over:
            ctx.pipelines[loop.unrolled_over] = PipelineState(stage, is_unrolled=True)
            position = ctx.let(f"{name}_now", assume(first + stage * bounds.step, bounds.positions))
        _iteration(ctx, bounds, position, loop.body)
    _when(ctx, is_entered, loop.epilogue)


def _iteration(outer: Context, bounds: Bounds, position: Expr, body: b.Body) -> None:
    ctx = outer.fork()
    assert ctx.iteration
    ctx.enter(ctx.iteration.index, position, bounds.stop)
    ctx.iteration = replace(ctx.iteration, anchor=position)
    inner = (node for loop in body if isinstance(loop, b.Loop) for node in loop.body)
    plans = [ctx.layouts.matrices[node.value] for node in inner if isinstance(node, b.Mma)]
    if any(plan.by_columns for plan in plans) or (len(plans) > 1 and "direct_loads" in ctx.profile.features):
        # Otherwise this body's indices are hoisted, and kept all through the inner loop, whose matmuls need the room.
        anew = Op(i32, "thread_index_anew", parameters=(ctx.threads,), known=ctx.thread.range)
        ctx.thread = ctx.let("thread", anew)
    emit(ctx, body)


def _fill(ctx: Context, fill: b.Fill) -> None:
    assert ctx.iteration
    with ctx.code.repeat(len(fill.iterations), "stage") as turn:
        ctx.iteration = replace(ctx.iteration, turn=turn, bias=fill.iterations.start)
        for slot in slots_in(fill.body, ctx.kernel.plan):
            if slot.buffer.pipeline:
                ctx.pipelines[slot.buffer.pipeline] = PipelineState(turn, fill.iterations.start)
        emit(ctx, fill.body)


def _ahead(ctx: Context, ahead: b.Ahead) -> None:
    assert ctx.iteration
    index, bounds, position = ctx.iteration.index, ctx.iteration.bounds, ctx.iteration.position(ahead.lead)
    is_reached = TRUE if ahead.is_unconditional else compare("lt", position, bounds.stop)
    if ahead.is_clamped:
        position, is_reached = select(is_reached, position, ctx.iteration.anchor), TRUE
    with ctx.code.when(is_reached):
        if not ahead.is_unconditional:
            ctx.enter(index, ctx.let(f"{index.name}_ahead", assume(position, bounds.positions)), bounds.stop)
        for pipeline in filter(None, dict.fromkeys(x.buffer.pipeline for x in slots_in(ahead.body, ctx.kernel.plan))):
            stage = ctx.let("free_stage", ctx.pipelines[pipeline].past(pipeline, ahead.lead))
            ctx.pipelines[pipeline] = PipelineState(stage, -ahead.lead)
        emit(ctx, ahead.body)


def _programs(ctx: Context, programs: b.Programs) -> None:
    own = Op(i32, "cluster_index" if ctx.spread > 1 else "block_index")
    with ctx.code.nested() as body:
        _when(ctx, enter_program(ctx, ctx.program_id), programs.body)
    if programs.is_persistent:
        stop = coerce(at_least_one(ctx.parameters.integer(program_count(ctx))), i32)
        ctx.code.emit(st.For(ctx.program_id, own, stop, ctx.multiprocessors, tuple(body)))
    else:
        ctx.code.emit(st.Declare(ctx.program_id, own), *body)


def _roles(ctx: Context, roles: b.Roles) -> None:
    # `ctx.thread` is known to be a consumer's, which would fold these tests away.
    code, anyone = ctx.code, Op(i32, "thread_index")
    with code.nested() as producer:
        code.emit(st.Comment("The producer: one thread keeps the pipelines full."))
        if roles.moves_registers:
            code.sync(st.Primitive.GIVE_UP_REGISTERS, count=_PRODUCER_REGISTERS)
        code.emit(st.If(compare("eq", anyone, ctx.threads), _collected(ctx, roles.producer)))
    with code.nested() as consumers:
        if roles.moves_registers:
            code.sync(st.Primitive.TAKE_REGISTERS, count=_CONSUMER_REGISTERS)
        ctx.is_consumer = True
        emit(ctx, roles.consumers)
    # Moving registers already shows the compiler that a warp takes one branch together.
    role = anyone if roles.moves_registers else Op(i32, "warp_uniform", (anyone,))
    code.emit(st.If(compare("ge", role, ctx.threads), tuple(producer), tuple(consumers)))
