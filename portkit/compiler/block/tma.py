"""Which tiles TMA can bring, and which of them a pair of blocks can multicast."""

import math

from portkit.compiler.block import nodes as b
from portkit.compiler.block.copies import is_repeatable, one_thread_can_index
from portkit.compiler.planning.multicast import PAIR, paired_axis
from portkit.compiler.planning.operand_plans import FEWEST_BOX_ROWS
from portkit.compiler.symbolic.arguments import TensorMap
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import LONGEST_MAPPED_AXIS, box_corner
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.shared_layouts import SharedLayout
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import Slice
from portkit.ir.analysis.runs import UNBROKEN
from portkit.ir.ranges import formula_range
from portkit.ir.variant import VECTOR_BYTES

_MOST_AXES = 5
_LARGEST_BOX = 256
# Each half of a multicast tile must be whole groups of swizzled rows.
_FEWEST_MULTICAST_ROWS = 16


def can_describe(facts: Facts, tensor: ir.Tensor) -> bool:
    """Whether a tensor map can."""
    known, sizes = facts.variant.tensor(tensor), [formula_range(size, facts.variant) for size in tensor.shape]
    is_small = len(sizes) <= _MOST_AXES and all(size.low > 0 and size.high <= LONGEST_MAPPED_AXIS for size in sizes)
    return known.aligned and known.forward and is_small


def can_copy(facts: Facts, value: ir.Value) -> bool:
    load, inner = facts.def_use.load_of(value), facts.layouts.staged[value].inner
    tensor, box = load.tensor, facts.runs.box(load, inner)
    layout = SharedLayout(value.dtype, facts.tiling.shape(value.axes), inner)
    if not (
        box
        and is_repeatable(facts, load)
        and one_thread_can_index(facts, load)
        and can_describe(facts, tensor)
        and box.axes[inner] == facts.variant.tensor(tensor).contiguous
        and layout.is_swizzled
        and min(layout.rows, FEWEST_BOX_ROWS) <= _box_rows(facts, value) <= _LARGEST_BOX
    ):
        return False
    if box_corner(facts, load, Cursor((), {}))[box.axes[inner]].range.divisor * tensor.dtype.bytes % VECTOR_BYTES:
        return False
    # Rows from past a loop's end can be cleared afterwards, but not parts of rows.
    return inner not in overrun_dims(facts, value)


def _box_rows(facts: Facts, value: ir.Value) -> int:
    """How many of a tile's rows one copy can bring. Those of a paged cache follow each other only within a page."""
    inner = facts.layouts.staged[value].inner
    box, axis = facts.runs.box(facts.def_use.load_of(value), inner), value.axes[1 - inner]
    assert box
    rows = facts.tiling.sizes[axis]
    return rows if box.rows == UNBROKEN else math.gcd(rows, box.rows, facts.span(axis).start.range.divisor)


def overrun_dims(facts: Facts, value: ir.Value) -> set[int]:
    """The summed dimensions of a load whose tile may reach past its axis's end. TMA stops only at the tensor's."""
    load = facts.def_use.load_of(value)
    ends = {
        (along, facts.parameters.integer(size))
        for index, size in zip(load.indices, load.tensor.shape, strict=True)
        if (along := facts.def_use.as_slice(index))
    }
    spans = {dim: facts.span(value.axes[dim]) for dim in facts.layouts.staged[value].summed}
    return {dim for dim, span in spans.items() if span.ragged and (Slice(dim), span.stop) not in ends}


def tma_copy(facts: Facts, value: ir.Value, buffer: b.Buffer) -> b.TmaCopy:
    layout, is_halved = buffer.layout, is_multicast(facts, value)
    assert layout
    rows = layout.rows // PAIR if is_halved else _box_rows(facts, value)
    described = tensor_map(facts, facts.def_use.load_of(value), layout.inner, (layout.panel, rows))
    return b.TmaCopy(
        value, b.Slot(buffer), described, is_halved, facts.def_use.load_of(value).tensor in facts.tiling.read_once
    )


def tensor_map(facts: Facts, access: ir.Load | ir.Store, inner: int, box: tuple[int, int]) -> TensorMap:
    """For boxes that run along the tile's dimension `inner` first."""
    found = facts.runs.box(access, inner)
    assert found
    axes = [found.axes[inner], found.axes[1 - inner]]
    axes += [axis for axis in reversed(range(len(access.indices))) if axis not in axes]
    return TensorMap(access.tensor, tuple(axes), (*box, *[1] * (len(axes) - 2)), box[0] * access.tensor.dtype.bytes)


def is_multicast(facts: Facts, load: ir.Value) -> bool:
    """Whether neighbouring blocks need the same tile, so that each can copy half of it to both."""
    rows = facts.tiling.shape(load.axes)[1 - facts.layouts.staged[load].inner]
    axis = paired_axis(facts.def_use, facts.tiling.cluster, facts.profile)
    if not axis or rows % _FEWEST_MULTICAST_ROWS or _box_rows(facts, load) < rows:
        return False
    sources = facts.def_use.sources(load)
    edges = (edge for edge in map(facts.def_use.definitions.get, sources) if isinstance(edge, ir.TileEdge))
    return not any(axis in source.axes for source in sources) and not any(edge.axis == axis for edge in edges)
