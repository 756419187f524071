"""Zeroes the rows that the tensor copy engine has brought in from past the end of a loop.

The engine stops only at the tensor's end. A product that sums over a loop with an earlier one would take in real data.
"""

from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.expressions import assume, coerce, compare, lift
from portkit.compiler.lowering.shared_tiles import SharedTile
from portkit.compiler.passes.survey import Slice
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.variant import VECTOR_BYTES, Range

_WARP_GROUP_THREADS = 128


def overrun_dims(ctx: Context, value: ir.Value) -> set[int]:
    """The summed dimensions of a load whose tile may reach past its axis's end, but not past its tensor's."""
    load = ctx.survey.definitions[value]
    assert isinstance(load, ir.Load)
    ends = {
        (along, ctx.parameters.integer(size))
        for index, size in zip(load.indices, load.tensor.shape, strict=True)
        if (along := ctx.survey.as_slice(index))
    }
    spans = {dim: ctx.span(value.axes[dim]) for dim in ctx.layouts.staged[value].summed}
    return {dim for dim, span in spans.items() if span.ragged and (Slice(dim), span.stop) not in ends}


def clear_tail(ctx: Context, value: ir.Value, tile: SharedTile) -> None:
    """Each warp group clears all of it, so that none waits for another, which may be waiting for its turn."""
    if not overrun_dims(ctx, value):
        return
    code, span, threads = ctx.code, ctx.span(value.axes[1 - tile.inner]), min(ctx.threads, _WARP_GROUP_THREADS)
    piece, panel_elements = VECTOR_BYTES // value.dtype.bytes, tile.rows * tile.panel
    with code.when(compare("lt", span.stop - span.start, tile.rows)):
        rows = code.let("rows_kept", coerce(assume(span.stop - span.start, Range(0, tile.rows)), i32))
        zeros = code.array("zeros", value.dtype, piece)
        code.do("zero_vector", zeros.at(0), parameters=[piece])
        first = rows * tile.panel + ctx.thread % threads * piece
        with (
            code.loop("at", first, lift(panel_elements), lift(threads * piece)) as at,
            code.repeat(tile.shape[tile.inner] // tile.panel, "panel") as panel,
        ):
            target = tile.buffer.array.at(tile.base + panel * panel_elements + at)
            code.do("store_vector", target, zeros.at(0), parameters=[piece])
        code.do("sync_warp_group", ctx.warp_group, parameters=[threads])
