"""Finds rows that may start off a 16-byte boundary, whose tiles can start a little before them instead."""

from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse, Slice
from portkit.ir.dtypes import u32
from portkit.ir.ranges import formula_range
from portkit.ir.variant import VECTOR_BYTES, Variant


@dataclass(frozen=True)
class Anchor:
    """The row whose address sets an axis's origin: for each axis of the tensor a grid index, or None along the row."""

    tensor: ir.Tensor
    row: tuple[ir.LoopAxis | ir.Value | None, ...]

    @property
    def reach(self) -> int:
        """How far before the row the origin can be."""
        return VECTOR_BYTES // self.tensor.dtype.bytes - 1


def anchor_of(def_use: DefUse, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], dim: int) -> Anchor | None:
    """The row that an access runs along in `dim`, if the grid's indices alone pick it."""
    sources = [
        axes[along.dim] if (along := def_use.as_slice(index)) and along == Slice(along.dim) else index
        for index in access.indices
    ]
    others = [index for index in def_use.grid.indices if index != axes[dim]]
    row = tuple(next((index for index in others if index == source), None) for source in sources)
    return Anchor(access.tensor, row) if row.count(None) == 1 and axes[dim] in sources else None


def find_anchors(def_use: DefUse, variant: Variant) -> dict[ir.Axis, Anchor]:
    anchors: dict[ir.Axis, Anchor] = {}
    aligned_outputs: dict[ir.Axis, Anchor] = {}
    most = max((len(access.indices) for access, _ in def_use.accesses()), default=0)
    for access, axes in def_use.accesses():
        facts = variant.tensor(access.tensor)
        dim = def_use.contiguous_dim(access, facts.contiguous)
        if dim is None or len(access.indices) < most or not _can_shift(def_use, variant, axes[dim]):
            continue
        if not (anchor := anchor_of(def_use, access, axes, dim)):
            continue
        if not facts.aligned:
            anchors.setdefault(axes[dim], anchor)
        elif isinstance(access, ir.Store) and not access.atomic and access.tensor.dtype.bytes < u32.bytes:
            # Whole words are stored one at a time about as fast as they would be cut from vectors.
            aligned_outputs.setdefault(axes[dim], anchor)
    # A load that is off the boundary can be cut from two vectors, but such a store goes an element at a time.
    if all(variant.tensor(store.tensor).aligned for store in def_use.stores if len(store.indices) == most):
        return {axis: aligned_outputs.get(axis, anchor) for axis, anchor in anchors.items()}
    return anchors


def _can_shift(def_use: DefUse, variant: Variant, axis: ir.Axis) -> bool:
    """A loop can if it runs from 0 over something, and the spec never asks where its tiles lie."""
    if def_use.moves_elements or any(loop.is_reversed for loop in def_use.loops.values()):
        return False
    if isinstance(axis, ir.WholeAxis):
        return True
    if any(isinstance(edge, ir.TileEdge) and edge.axis == axis for edge in def_use.definitions.values()):
        return False
    if loop := def_use.loops.get(axis):
        start, stop = def_use.definitions.get(loop.start), def_use.definitions.get(loop.stop)
        return start == ir.Host(0) and isinstance(stop, ir.Host) and formula_range(stop.formula, variant).low > 0
    return all(formula_range(extent, variant).low > 0 for extent in def_use.ceilings(axis))
