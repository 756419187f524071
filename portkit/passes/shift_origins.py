"""Finds long rows that start off a 16-byte boundary, whose tile can start a little before them instead."""

from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.passes.survey import Slice, Survey
from portkit.variant import Variant


@dataclass(frozen=True)
class Anchor:
    """The row whose address sets an axis's origin: for each axis of the tensor a grid index, or None along the row."""

    tensor: ir.Tensor
    row: tuple[ir.LoopAxis | ir.Value | None, ...]


def find_anchors(survey: Survey, variant: Variant) -> dict[ir.Axis, Anchor]:
    anchors: dict[ir.Axis, Anchor] = {}
    for access, axes in survey.accesses():
        facts = variant.tensor(access.tensor)
        dim = survey.contiguous_dim(access, facts.contiguous)
        if dim is None or facts.aligned or not isinstance(axes[dim], ir.WholeAxis):
            continue
        sources = [
            axes[along.dim] if (along := survey.as_slice(index)) and along == Slice(along.dim) else index
            for index in access.indices
        ]
        row = [next((index for index in survey.grid.indices if index == source), None) for source in sources]
        if row.count(None) == 1 and len(row) > 1 and axes[dim] in sources:
            anchors.setdefault(axes[dim], Anchor(access.tensor, tuple(row)))
    return anchors
