"""Stores a matmul's tile through TMA, so that the epilogue ends while the warps start on the next program.

Each warp passes its own 16 rows through its own shared memory, a box at a time, so none waits for another.
"""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.allocate_shared import allocate_shared
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.tma import can_describe, tensor_map
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.shared_layouts import BANK_BYTES, TILE_ALIGNMENT
from portkit.ir import nodes as ir
from portkit.ir.formulas import Formula
from portkit.ir.layouts import Digit, Layout, digits
from portkit.ir.ranges import formula_range
from portkit.ir.variant import VECTOR_BYTES

_ELEMENT_BYTES = 2
BOX = _ROWS, _COLUMNS = 16, BANK_BYTES // _ELEMENT_BYTES
# The matrix store takes a pair of neighbours from each lane for each of four 8 x 8 matrices.
_LANES = (*digits(1, 2, 8), *digits(0, 1, 8))
MATRICES = (Digit(0, 8), Digit(1, 8))
STEPS = digits(1, 16, _COLUMNS)
IN_A_BOX = (Digit(1, 1), *MATRICES, *STEPS)


def store_by_tma(kernel: Kernel) -> Kernel:
    """For as many stores as shared memory has room for."""
    facts, tiling, roles = kernel.facts, kernel.plan.tiling, kernel.roles
    if not (tiling.store_stages and kernel.is_persistent and roles):
        return kernel
    room = max(facts.profile.shared_bytes - allocate_shared(kernel).shared_bytes, 0)
    stores = [one for one in facts.def_use.grid.body if isinstance(one, ir.Store) and _can_store(facts, one)]
    if not (chosen := stores[: room // (tiling.warps * tiling.store_stages * _ROWS * BANK_BYTES)]):
        return kernel
    # They are read in the layout that they were computed in.
    unconverted = {store.value for store in chosen if facts.def_use.use_counts[store.value] == 1}

    def rule(node: b.Node) -> list[b.Node] | None:
        if isinstance(node, b.Store) and node.store in chosen:
            return [_through_boxes(facts, node.store)]
        if isinstance(node, b.Programs):
            return [node, b.WaitStores()]
        return [] if isinstance(node, b.Shuffle | b.WriteTile | b.ReadTile) and node.value in unconverted else None

    return replace(kernel, body=(*kernel.body[:-1], replace(roles, consumers=b.rewrite(roles.consumers, rule))))


def _through_boxes(facts: Facts, store: ir.Store) -> b.TmaStore:
    tensor, stages = store.tensor, facts.tiling.store_stages
    boxes = facts.layouts.computed[store.value][0].registers[len(IN_A_BOX) :]
    in_flight = stages if boxes and boxes[0].count == stages else 1
    elements = facts.tiling.warps * in_flight * _ROWS * _COLUMNS
    buffer = b.Buffer(f"{tensor.name}_boxes", tensor.dtype, elements, alignment=TILE_ALIGNMENT, is_permanent=True)
    return b.TmaStore(store, b.Slot(buffer), tensor_map(facts, store, 1, (_COLUMNS, _ROWS)), in_flight)


def _can_store(facts: Facts, store: ir.Store) -> bool:
    def_use, tensor = facts.def_use, store.tensor
    homes, inner = facts.layouts.computed.get(store.value), facts.variant.tensor(tensor).contiguous
    if inner is None or not (
        homes
        and store.value.axes == store.axes
        and _suits(homes[0])
        and not store.atomic
        and tensor.dtype.bytes == _ELEMENT_BYTES
        and can_describe(facts, tensor)
        and def_use.contiguous_dim(store, inner) == 1
        # Nothing else in the grid is ordered with TMA's writes.
        and sum(access.tensor == tensor for access, _ in def_use.accesses()) == 1
    ):
        return False

    def is_clipped_alike(index: ir.Value, size: Formula) -> bool:
        """TMA stops only at the tensor's end, and takes no negative index."""
        along = def_use.as_slice(index)
        own = store.axes[along.dim] if along and not along.shifted else index
        return (own in def_use.grid.indices or isinstance(own, ir.WholeAxis)) and def_use.ceilings(own) == {size}

    return (
        sum(bool(index.axes) for index in store.indices) == len(store.axes) == 2
        and formula_range(tensor.shape[inner], facts.variant).divisor * _ELEMENT_BYTES % VECTOR_BYTES == 0
        and all(map(is_clipped_alike, store.indices, tensor.shape))
    )


def _suits(layout: Layout) -> bool:
    is_whole = all(digit.dim is not None for digit in layout.warps)
    return layout.lanes == _LANES and layout.registers[: len(IN_A_BOX)] == IN_A_BOX and is_whole
