"""Counts a tile's scattered additions to a small tensor in shared memory first, so that few reach global memory."""

import math

from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.cursors import is_owner
from portkit.compiler.lowering.elements import locate, read
from portkit.compiler.lowering.expressions import Op, assume, coerce, compare, lift
from portkit.compiler.passes.ranges import formula_range
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.variant import Range

# With fewer additions to each element, clearing and passing on the sums costs more than it saves.
_FEWEST_ADDITIONS = 2
_MOST_ELEMENTS = 8192


def add_privately(ctx: Context, store: ir.Store) -> bool:
    """Writes nothing, and returns False, if it would not pay. Only 32-bit integers are added to quickly there."""
    tensor, layout, code = store.tensor, ctx.layouts.stored[store], ctx.code
    is_scatter = any(index.axes and not ctx.survey.as_slice(index) for index in store.indices)
    if not (store.atomic_add and is_scatter and tensor.dtype.is_integer) or ctx.cluster:
        return False
    extents = [formula_range(size, ctx.variant).high for size in tensor.shape]
    elements, additions = math.prod(extents), math.prod(ctx.tiling.shape(store.axes))
    if min(extents) < 1 or elements > min(additions // _FEWEST_ADDITIONS, _MOST_ELEMENTS):
        return False
    with code.nested(), code.each(ctx.cursor(layout), layout.registers) as cursor:
        term = read(ctx, store.value, cursor).range
    if not Range(term.low * additions, term.high * additions).fits_i32:
        return False

    sums = ctx.buffer(f"{tensor.name}_sums", i32, elements)
    steps = [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]
    ctx.touch(sums, "write")
    with code.loop("place", ctx.thread, lift(elements), lift(ctx.threads)) as place:
        code.assign(sums.array[place], lift(0))

    ctx.touch(sums, "atomic")
    with code.when(is_owner(layout.threads, ctx.thread)), code.each(ctx.cursor(layout), layout.registers) as cursor:
        site = locate(ctx, store, store.axes, cursor)
        with code.when(site.is_valid):
            inside = (assume(at, Range(0, extent - 1)) for at, extent in zip(site.indices, extents, strict=True))
            offset = sum((coerce(at, i32) * step for at, step in zip(inside, steps, strict=True)), lift(0))
            code.do("atomic_add", sums.array.at(offset), coerce(read(ctx, store.value, cursor), i32))

    ctx.touch(sums, "read")
    ctx.touch(tensor, "atomic")
    with code.loop("place", ctx.thread, lift(elements), lift(ctx.threads)) as place:
        total = code.let("total", sums.array[place])
        # A place beyond the tensor's real size has had nothing added to it.
        with code.when(compare("ne", total, 0)):
            dtype = ctx.parameters.offset_type(tensor)
            offset = coerce(lift(0), dtype)
            for axis, (step, extent) in enumerate(zip(steps, extents, strict=True)):
                at = coerce(place // step % extent, dtype)
                offset = Op(dtype, "add", (offset, Op(dtype, "mul", (at, ctx.parameters.stride(tensor, axis)))))
            code.do("atomic_add", ctx.parameters.pointer(tensor).at(offset), coerce(total, tensor.dtype))
    return True
