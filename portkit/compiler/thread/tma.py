"""Copies and stores by TMA, a box at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.store_by_tma import BOX, IN_A_BOX, MATRICES, STEPS
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import box_corner, read
from portkit.compiler.symbolic.expressions import Expr, Op, assume, coerce, compare, lift
from portkit.compiler.symbolic.shared_layouts import SharedLayout
from portkit.compiler.thread import accesses
from portkit.compiler.thread.context import WARP_GROUP, Context
from portkit.compiler.thread.statements import Primitive
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.layouts import digits
from portkit.ir.variant import VECTOR_BYTES, Range


def copy_boxes(ctx: Context, node: b.TmaCopy) -> None:
    """Each block of a pair copies half the rows of a multicast tile."""
    assert node.arrival
    tile, arrival = ctx.tile(node.target), ctx.mbarrier(node.arrival)
    layout, descriptor = tile.layout, ctx.parameters.tensor_map(node.tensor_map)
    rank = Op(i32, "block_in_cluster", known=Range(0, 1)) if node.is_multicast else lift(0)
    first_row = rank * node.tensor_map.box[1]
    rows = node.tensor_map.box[1] if node.is_multicast else layout.rows
    with _each_box(ctx, node, layout, first_row, rows) as (cursor, at):
        target = tile.array.at(layout.offset(cursor, swizzle=False) + first_row * layout.panel)
        if node.is_multicast:
            ctx.code.do("tma_multicast", target, descriptor, arrival, *at)
        else:
            ctx.code.do("tma_load", target, descriptor, arrival, *at, parameters=[node.is_read_once])


@contextmanager
def _each_box(
    ctx: Context, node: b.TmaCopy, layout: SharedLayout, first_row: Expr, rows: int
) -> Iterator[tuple[Cursor, list[Expr]]]:
    """Its corner in the tile, and its coordinates in the tensor map."""
    load, axes = ctx.def_use.load_of(node.value), node.tensor_map.axes
    with ctx.code.each(Cursor((), {}), digits(1 - layout.inner, node.tensor_map.box[1], rows), "run") as run:
        # A page is looked up once for all its panels.
        looked_up = {
            axis: ctx.let(f"{load.tensor.name}_place", at)
            for axis, at in enumerate(box_corner(ctx, load, run))
            if axis != axes[0] and load.indices[axis].axes and not ctx.def_use.as_slice(load.indices[axis])
        }
        with ctx.code.each(run, digits(layout.inner, layout.panel, layout.shape[layout.inner]), "panel") as cursor:
            corner = dict(enumerate(box_corner(ctx, load, cursor))) | looked_up
            corner[axes[1]] += first_row
            yield cursor, [coerce(corner[axis], i32) for axis in axes]


def clear_tail(ctx: Context, value: ir.Value, target: b.Slot) -> None:
    """Each warp group clears all of it, so that none waits for another, which may be waiting for its turn."""
    code, tile, threads = ctx.code, ctx.tile(target), min(ctx.threads, WARP_GROUP * ctx.profile.lanes)
    layout, piece = tile.layout, VECTOR_BYTES // value.dtype.bytes
    span, panel_elements = ctx.span(value.axes[1 - layout.inner]), layout.rows * layout.panel
    with code.when(compare("lt", span.stop - span.start, layout.rows)):
        rows = code.let("rows_kept", coerce(assume(span.stop - span.start, Range(0, layout.rows)), i32))
        zeros = code.array("zeros", value.dtype, piece)
        code.do("zero_vector", zeros.at(0), parameters=[piece])
        first = rows * layout.panel + ctx.thread % threads * piece
        with (
            code.loop("at", first, lift(panel_elements), lift(threads * piece)) as at,
            code.repeat(layout.shape[layout.inner] // layout.panel, "panel") as panel,
        ):
            place = tile.array.at(layout.base + panel * panel_elements + at)
            code.do("store_vector", place, zeros.at(0), parameters=[piece])
        code.sync(Primitive.SYNC_WARP_GROUP, ctx.warp_group, count=threads)


def store_boxes(ctx: Context, node: b.TmaStore) -> None:
    code, store, layout = ctx.code, node.store, ctx.layouts.computed[node.store.value][0]
    source, boxes = accesses.stored_registers(ctx, store, layout), layout.registers[len(IN_A_BOX) :]
    shared, descriptor = ctx.array(node.boxes.buffer), ctx.parameters.tensor_map(node.tensor_map)
    everywhere = ctx.cursor(layout)
    warp = replace(everywhere, fields={d: at for d, at in everywhere.fields.items() if d in layout.warps})
    with code.each(warp, boxes, "box") as box:
        stage = ctx.thread // ctx.profile.lanes * node.in_flight + (box.number(boxes[:1]) if node.in_flight > 1 else 0)
        tile = SharedLayout(shared.dtype, BOX, 1, stage * (BOX[0] * BOX[1]))
        code.sync(Primitive.WAIT_FOR_STORES, count=node.in_flight - 1)
        with code.each(box, STEPS, "step") as step:
            within = replace(step, fields={d: at for d, at in step.fields.items() if d in STEPS})
            row = tile.offset(within.over((*digits(0, 1, 8), *MATRICES), ctx.thread))
            code.do("store_matrices", shared.at(row), source.at(step))
        corner = (coerce(read(ctx, store.indices[axis], box), i32) for axis in node.tensor_map.axes)
        code.do("tma_store", descriptor, shared.at(tile.base), *corner)
