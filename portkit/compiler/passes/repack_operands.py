"""Copies a large operand of `dot` to scratch memory first, if TMA could not deliver it as it is.

There its rows start on 16-byte boundaries, and run along the depth for instructions that need that. The copy reads it
once, and the product many times over.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from portkit.compiler.options import Options
from portkit.compiler.planning.operand_plans import summed_dims
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import FreshNames, Writer, over_every_element, rewrite
from portkit.ir.formulas import product
from portkit.ir.ranges import formula_range
from portkit.ir.variant import Variant
from portkit.profiles.model import Profile

_T = TypeVar("_T")
_FEWEST_ELEMENTS = 1 << 19
# A shorter grid axis reuses the operand too few times to pay for the copy.
_SHORTEST_REUSING_AXIS = 512


@dataclass(frozen=True)
class _Packing:
    source: ir.Tensor
    # The source's axes, in the copy's order.
    order: tuple[int, ...]

    def reordered(self, by_axis: Sequence[_T]) -> tuple[_T, ...]:
        return tuple(by_axis[axis] for axis in self.order)


def repack_operands(program: ir.Program, options: Options) -> ir.Program:
    variant, profile = options.variant, options.profile
    if not options.capabilities.warp_specialization:
        return program
    fresh = FreshNames(program)
    loads = dict(found for grid in program.grids for found in _worth_repacking(DefUse(grid), variant, profile))
    copies = {
        one: replace(
            one.source, name=fresh(f"{one.source.name}_packed"), shape=one.reordered(one.source.shape), role="scratch"
        )
        for one in dict.fromkeys(loads.values())
    }

    def redirect(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not (isinstance(statement, ir.Let) and (packing := loads.get(statement.result))):
            return False
        indices = packing.reordered(ir.operands(statement.expression))
        writer.statements.append(replace(statement, expression=ir.Load(copies[packing], indices)))
        return True

    grids = (*(_copy(packing, copy, fresh) for packing, copy in copies.items()), *rewrite(program, redirect).grids)
    return replace(program, tensors=(*program.tensors, *copies.values()), grids=grids)


def _worth_repacking(def_use: DefUse, variant: Variant, profile: Profile) -> Iterator[tuple[ir.Value, _Packing]]:
    for value, summed in summed_dims(def_use).items():
        load = def_use.definitions.get(value)
        if not isinstance(load, ir.Load) or load.tensor.role != "input":
            continue
        facts, slices = variant.tensor(load.tensor), [def_use.as_slice(index) for index in load.indices]
        order, is_ready = list(range(len(slices))), facts.aligned and facts.contiguous is not None
        depths = [axis for axis, along in enumerate(slices) if along and along.dim in summed]
        if len(depths) == 1 and any(one.is_depth_major for one in profile.instructions_for(value.dtype)):
            order.append(order.pop(depths[0]))
            is_ready &= facts.contiguous == depths[0]
        reusing = [
            formula_range(extent, variant).high
            for index, extent in zip(def_use.grid.indices, def_use.grid.extents, strict=True)
            if isinstance(index, ir.LoopAxis) and index not in value.axes
        ]
        if (
            not is_ready
            and all(along or not index.axes for index, along in zip(load.indices, slices, strict=True))
            and formula_range(product(load.tensor.shape), variant).high >= _FEWEST_ELEMENTS
            and max(reusing, default=0) >= _SHORTEST_REUSING_AXIS
        ):
            yield value, _Packing(load.tensor, tuple(order))


def _copy(packing: _Packing, copy: ir.Tensor, fresh: FreshNames) -> ir.Grid:
    def store(writer: Writer, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]) -> ir.Store:
        tile = writer.let(ir.Load(packing.source, indices), copy.dtype, axes)
        return ir.Store(copy, packing.reordered(indices), tile, axes)

    return over_every_element(packing.source, fresh, store)
