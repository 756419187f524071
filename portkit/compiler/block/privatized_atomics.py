"""Adds up a tile's scattered additions to a small tensor in shared memory first, so that few reach global memory."""

import math

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.elements import read
from portkit.compiler.symbolic.facts import Facts
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.ranges import formula_range
from portkit.ir.variant import Range

# With fewer additions to each element, clearing and passing on the sums costs more than it saves.
_FEWEST_ADDITIONS = 2
_MOST_ELEMENTS = 8192


def privatized(facts: Facts, store: ir.Store) -> list[b.Node]:
    """Empty if it would not pay. Only 32-bit integers are added to quickly there."""
    tensor, layout = store.tensor, facts.layouts.stored[store]
    is_scatter = any(index.axes and not facts.def_use.as_slice(index) for index in store.indices)
    if not (store.atomic == "sum" and not store.old and is_scatter and tensor.dtype.is_integer):
        return []
    extents = tuple(formula_range(size, facts.variant).high for size in tensor.shape)
    elements, additions = math.prod(extents), math.prod(facts.tiling.shape(store.axes))
    if min(extents) < 1 or elements > min(additions // _FEWEST_ADDITIONS, _MOST_ELEMENTS):
        return []
    term = read(facts, store.value, facts.cursor(layout).anywhere_along(layout.registers)).range
    if not Range(term.low * additions, term.high * additions).fits_i32:
        return []
    sums = b.Slot(b.Buffer(f"{tensor.name}_sums", i32, elements))
    return [step(store, sums, extents) for step in (b.ClearSums, b.AddToSums, b.FlushSums)]
