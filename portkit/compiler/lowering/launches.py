"""Lowers one grid to one launch, giving its warps their roles."""

from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.allocate_shared import allocate_shared
from portkit.compiler.lowering.barriers import insert_barriers
from portkit.compiler.lowering.cells import MOST_BLOCKS, at_least_one, cell_count, enter_cell
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.control_flow import CellWriter, write_producer
from portkit.compiler.lowering.expressions import Op, Var, coerce, compare, lift
from portkit.compiler.lowering.multicast import PAIR, cells_are_alike
from portkit.compiler.lowering.overlap import settle_turns
from portkit.compiler.lowering.plan import Launch
from portkit.compiler.lowering.prefetch import prefetch_later_cell
from portkit.compiler.lowering.prune import prune
from portkit.ir import nodes as ir
from portkit.ir.dtypes import boolean, i32
from portkit.ir.formulas import apply
from portkit.ir.variant import Range

# Two warp groups of consumers get more registers than an even share by taking them from a whole group of producers.
_REBALANCED_WARPS = 8
_CONSUMER_REGISTERS, _PRODUCER_REGISTERS = 232, 40
_THREADS_PER_MULTIPROCESSOR = 2048


def lower_grid(ctx: Context, name: str) -> Launch:
    code, cells = ctx.code, cell_count(ctx)
    block = Var(i32, code.name("block", kernel_wide=True), known=Range(0, MOST_BLOCKS - 1))
    writer, producer = CellWriter(ctx), ctx.fork()
    with code.nested() as cell, code.when(enter_cell(ctx, block)):
        prefetch_later_cell(ctx, block)
        with code.nested() as work:
            writer.cell(may_persist=cells_are_alike(ctx))
        if ctx.cluster:
            ctx.cluster.open(code, ctx.thread_in_block)
        code.emit(*work)
    rings, spread = list(writer.tensor_rings.values()), ctx.cluster.blocks if ctx.cluster else 1
    # A block that fills a multiprocessor stays on it, so that the next cell's loads overlap this one's stores.
    persistent = 2 * sum(ring.bytes for ring in rings) > ctx.profile.shared_bytes and cells_are_alike(ctx)

    def over_cells(body: list[st.Statement]) -> st.Block:
        if not persistent:
            return (st.Declare(block, Op(i32, "cluster_index" if ctx.cluster else "block_index")), *body)
        stop = coerce(at_least_one(ctx.parameters.integer(cells)), i32)
        return (st.For(block, Op(i32, "block_index"), stop, lift(ctx.profile.units), tuple(body), over_cells=True),)

    threads, is_paired = ctx.threads // spread, any(ring.multicast for ring in rings)
    if rings:
        with code.nested() as copies:
            enter_cell(producer, block)
            write_producer(producer, writer.tensor_rings)
        for ring in rings:
            ring.initialise(ctx)
        code.emit(st.Barrier(fence_async=True))
        # Neither block of a pair may use the other's shared memory before it is ready, or after it has gone.
        meeting = (st.Do(Op(boolean, "sync_cluster")),) if is_paired else ()
        code.emit(*meeting)
        with code.nested() as leaving:
            if ctx.tiling.stored_by_engine:
                code.do("wait_for_stores", parameters=[0])
        threads += _split_roles(ctx, over_cells(copies), (*over_cells(cell), *leaving, *meeting))
    else:
        code.emit(*over_cells(cell))
    offsets = allocate_shared(tuple(code.statements))
    body, names = prune(settle_turns(insert_barriers(tuple(code.statements), offsets, ctx.threads if rings else None)))
    return Launch(
        name,
        ctx.parameters.used(names),
        tuple(sorted(offsets.items(), key=lambda placed: placed[1])),
        body,
        apply("min", cells, ctx.profile.units) if persistent else apply("*", cells, spread),
        threads,
        ctx.profile.lanes,
        _summary(ctx),
        resident_blocks=_resident_blocks(ctx, threads) or (1 if rings else None),
        cluster=PAIR if is_paired else spread,
    )


def _resident_blocks(ctx: Context, threads: int) -> int | None:
    return ctx.tiling.resident and min(ctx.tiling.resident, _THREADS_PER_MULTIPROCESSOR // threads)


def _split_roles(ctx: Context, producing: st.Block, consuming: st.Block) -> int:
    """Returns the number of threads added for the producer."""
    code, rebalanced = ctx.code, ctx.tiling.warps == _REBALANCED_WARPS and (ctx.tiling.resident or 1) == 1
    # `ctx.thread` is known to be a consumer's, which would fold these tests away.
    anyone = Op(i32, "thread_index")
    with code.nested() as producer:
        code.emit(st.Comment("The producer: one thread keeps the rings full."))
        if rebalanced:
            code.do("give_up_registers", parameters=[_PRODUCER_REGISTERS])
        code.emit(st.If(compare("eq", anyone, ctx.threads), producing))
    with code.nested() as consumers:
        if rebalanced:
            code.do("take_registers", parameters=[_CONSUMER_REGISTERS])
        code.do("open_turns", ctx.warp_group)
        code.emit(*consuming)
    # Trading registers already shows the compiler that a warp takes one branch together.
    role = anyone if rebalanced else Op(i32, "warp_uniform", (anyone,))
    code.emit(st.If(compare("ge", role, ctx.threads), tuple(producer), tuple(consumers)))
    return ctx.profile.lanes * (4 if rebalanced else 1)


def _summary(ctx: Context) -> str:
    sizes = [
        f"{axis.name if isinstance(axis, ir.LoopAxis) else axis.size} = {size}"
        for axis, size in ctx.tiling.sizes.items()
        if axis != ir.UNIT
    ]
    spread = f", over a cluster of {ctx.cluster.blocks} blocks" if ctx.cluster else ""
    return f"Tiles: {', '.join(sizes) or 'none'}. Warps: {ctx.tiling.warps}{spread}."
