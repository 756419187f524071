"""Stores a product's tile through the tensor copy engine, which finishes while the warps start on the next cell.

Each warp passes its own 16 rows through its own shared memory, a box at a time, so none waits for another.
"""

from dataclasses import replace

from portkit.compiler.lowering import accesses
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.elements import read
from portkit.compiler.lowering.expressions import coerce
from portkit.compiler.lowering.plan import Launch, TensorMap
from portkit.compiler.lowering.shared_tiles import BANK_BYTES, TILE_ALIGNMENT, SharedTile
from portkit.compiler.lowering.tensor_rings import can_describe
from portkit.compiler.passes.ranges import formula_range
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.formulas import Formula
from portkit.ir.layouts import Digit, Layout, digits
from portkit.ir.variant import VECTOR_BYTES

_ELEMENT_BYTES = 2
_BOX = _ROWS, _COLUMNS = 16, BANK_BYTES // _ELEMENT_BYTES
# The matrix store takes a pair of neighbours from each lane for each of four 8 x 8 matrices.
_LANES = (*digits(1, 2, 8), *digits(0, 1, 8))
_MATRICES = (Digit(0, 8), Digit(1, 8))
_STEPS = digits(1, 16, _COLUMNS)
_IN_A_BOX = (Digit(1, 1), *_MATRICES, *_STEPS)


def stored_by_engine(ctx: Context, launch: Launch) -> dict[ir.Tensor, Layout]:
    """The tensors that it can write, and for which `launch`, lowered without, has room."""
    if not (ctx.tiling.store_stages and launch.is_persistent):
        return {}
    stores = (one for one in ctx.survey.grid.body if isinstance(one, ir.Store))
    found = [(store.tensor, ctx.layouts.computed[store.value][0]) for store in stores if _can_store(ctx, store)]
    each = ctx.tiling.warps * ctx.tiling.store_stages * _ROWS * BANK_BYTES
    return dict(found[: max(ctx.profile.shared_bytes - launch.shared_bytes, 0) // each])


def _can_store(ctx: Context, store: ir.Store) -> bool:
    survey, tensor = ctx.survey, store.tensor
    homes = ctx.layouts.computed.get(store.value)
    if not (
        homes
        and store.value.axes == store.axes
        and _suits(homes[0])
        and not store.atomic_add
        and tensor.dtype.bytes == _ELEMENT_BYTES
        and can_describe(ctx, tensor)
        and survey.contiguous_dim(store, inner := ctx.variant.tensor(tensor).contiguous) == 1
        # Nothing else in the grid is ordered with the engine's writes.
        and sum(access.tensor == tensor for access, _ in survey.accesses()) == 1
    ):
        return False
    assert inner is not None

    def is_clipped_alike(index: ir.Value, size: Formula) -> bool:
        """The engine stops only at the tensor's end, and takes no negative index."""
        along = survey.as_slice(index)
        own = store.axes[along.dim] if along and not along.shifted else index
        return (own in survey.grid.indices or isinstance(own, ir.WholeAxis)) and survey.ceilings(own) == {size}

    return (
        sum(bool(index.axes) for index in store.indices) == len(store.axes) == 2
        and formula_range(tensor.shape[inner], ctx.variant).divisor * _ELEMENT_BYTES % VECTOR_BYTES == 0
        and all(map(is_clipped_alike, store.indices, tensor.shape))
    )


def _suits(layout: Layout) -> bool:
    is_whole = all(digit.dim is not None for digit in layout.warps)
    return layout.lanes == _LANES and layout.registers[: len(_IN_A_BOX)] == _IN_A_BOX and is_whole


def store_by_engine(ctx: Context, store: ir.Store) -> None:
    code, layout, tensor = ctx.code, ctx.layouts.stored[store], store.tensor
    source, boxes = accesses.stored_registers(ctx, store), layout.registers[len(_IN_A_BOX) :]
    slots = ctx.tiling.store_stages if boxes and boxes[0].count == ctx.tiling.store_stages else 1
    buffer = ctx.buffer(f"{tensor.name}_boxes", tensor.dtype, ctx.tiling.warps * slots * _ROWS * _COLUMNS)
    buffer = replace(buffer, alignment=TILE_ALIGNMENT, permanent=True)
    sliced = {along.dim: axis for axis, index in enumerate(store.indices) if (along := ctx.survey.as_slice(index))}
    axes = [sliced[1], sliced[0], *(axis for axis in reversed(range(len(tensor.shape))) if axis not in sliced.values())]
    descriptor = ctx.parameters.tensor_map(
        TensorMap(tensor, tuple(axes), (_COLUMNS, _ROWS, *[1] * (len(axes) - 2)), BANK_BYTES)
    )
    everywhere = ctx.cursor(layout)
    warp = replace(everywhere, fields={d: at for d, at in everywhere.fields.items() if d in layout.warps})
    # This only claims the memory: no barrier is needed.
    ctx.touch(buffer, "read")
    with code.each(warp, boxes, "box") as box:
        slot = ctx.thread // ctx.profile.lanes * slots + (box.number(boxes[:1]) if slots > 1 else 0)
        tile = SharedTile(buffer, _BOX, 1, slot * (_ROWS * _COLUMNS))
        code.do("wait_for_stores", parameters=[slots - 1])
        with code.each(box, _STEPS, "step") as step:
            within = replace(step, fields={d: at for d, at in step.fields.items() if d in _STEPS})
            row = tile.offset(within.over((*digits(0, 1, 8), *_MATRICES), ctx.thread))
            code.do("store_matrices", buffer.array.at(row), source.at(step))
        corner = (coerce(read(ctx, store.indices[axis], box), i32) for axis in axes)
        code.do("store_tensor", descriptor, buffer.array.at(tile.base), *corner)
