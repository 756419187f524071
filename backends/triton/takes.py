"""Emits the picking of elements from a tile, as `tl.gather`."""

import functools
import math
from collections.abc import Sequence

from portkit.backends.triton.axes import Axes
from portkit.backends.triton.elementwise import apply
from portkit.backends.triton.operands import Binding, Operand, literal, typed
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.dtypes import boolean, i32, i64

# Along one axis of several, Triton keeps a gather within a warp, where the work grows as the square of the length.
_LONGEST_WITHIN_A_WARP = 64


def take(node: ir.Take, result: ir.Value, operands: Sequence[Operand], axes: Axes, tiling: Tiling) -> Operand:
    before, after = tiling.shape(node.source.axes), tiling.shape(result.axes)
    source, places = typed(operands[0], result.dtype), {}
    source_text = source.within(Binding.ATOM) + ".to(tl.int8)" * (result.dtype == boolean)
    for dim, index in zip(node.dims, operands[1:], strict=True):
        index = apply("maximum", i64, index, literal(0, i32)) if index.bounds.low < 0 else index
        index = (
            apply("minimum", i64, index, literal(before[dim] - 1, i32)) if index.bounds.high >= before[dim] else index
        )
        places[dim] = Operand(f"{typed(index, index.dtype).within(Binding.ATOM)}.to(tl.int32)", i32)
    dim, shape = node.dims[0], axes.shape(result.axes)
    # Triton's layout for that fails an assertion unless the result has the source's shape.
    is_within_a_warp = len(node.dims) == 1 and before == after and before[dim] <= _LONGEST_WITHIN_A_WARP
    if len(before) == len(after) == 1 or is_within_a_warp:
        text = f"tl.gather({source_text}, tl.broadcast_to({places[dim].text}, {shape}), {dim})"
    else:
        for kept in (other for other, size in enumerate(before) if other not in places and size > 1):
            slices = ", ".join(":" if other == kept else "None" for other in range(len(before)))
            places[kept] = Operand(f"tl.arange(0, {before[kept]})[{slices}]", i32)
        terms = (apply("mul", i32, at, literal(math.prod(before[one + 1 :]), i32)) for one, at in places.items())
        flat = functools.reduce(functools.partial(apply, "add", i32), terms)
        text = f"_take({source_text}, tl.broadcast_to({flat.text}, {shape}))"
    return Operand(f"({text} != 0)" if result.dtype == boolean else text, result.dtype)
