"""The three steps of an atomic addition that is summed in shared memory first."""

import math

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.cursors import is_owner
from portkit.compiler.symbolic.elements import locate, read
from portkit.compiler.symbolic.expressions import Op, assume, coerce, compare, lift
from portkit.compiler.thread.context import Context
from portkit.ir.dtypes import i32
from portkit.ir.variant import Range


def clear_sums(ctx: Context, node: b.Privatized) -> None:
    with ctx.code.loop("place", ctx.thread, lift(node.sums.buffer.elements), lift(ctx.threads)) as place:
        ctx.code.assign(ctx.array(node.sums.buffer)[place], lift(0))


def add_to_sums(ctx: Context, node: b.Privatized) -> None:
    code, store, layout = ctx.code, node.store, ctx.layouts.stored[node.store]
    with code.when(is_owner(layout.threads, ctx.thread)), code.each(ctx.cursor(layout), layout.registers) as cursor:
        site = locate(ctx, store, store.axes, cursor)
        with code.when(site.is_valid):
            inside = (assume(at, Range(0, extent - 1)) for at, extent in zip(site.indices, node.extents, strict=True))
            offset = sum((coerce(at, i32) * step for at, step in zip(inside, _steps(node), strict=True)), lift(0))
            code.do("atomic_add", ctx.array(node.sums.buffer).at(offset), coerce(read(ctx, store.value, cursor), i32))


def flush_sums(ctx: Context, node: b.Privatized) -> None:
    code, tensor = ctx.code, node.store.tensor
    with code.loop("place", ctx.thread, lift(node.sums.buffer.elements), lift(ctx.threads)) as place:
        total = code.let("total", ctx.array(node.sums.buffer)[place])
        # A place beyond the tensor's real size has had nothing added to it.
        with code.when(compare("ne", total, 0)):
            dtype = ctx.parameters.offset_type(tensor)
            offset = coerce(lift(0), dtype)
            for axis, (step, extent) in enumerate(zip(_steps(node), node.extents, strict=True)):
                at = coerce(place // step % extent, dtype)
                offset = Op(dtype, "add", (offset, Op(dtype, "mul", (at, ctx.parameters.stride(tensor, axis)))))
            code.do("atomic_add", ctx.parameters.pointer(tensor).at(offset), coerce(total, tensor.dtype))


def _steps(node: b.Privatized) -> list[int]:
    return [math.prod(node.extents[axis + 1 :]) for axis in range(len(node.extents))]
