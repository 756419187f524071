"""Copies a large operand of `dot` to scratch memory first, if TMA could not deliver it as it is.

There its rows start on 16-byte boundaries, and run along the depth for instructions that need that. The copy reads it
once, and the product many times over.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from portkit.compiler.options import Options
from portkit.compiler.planning.cost.extents import Extents, typical_values
from portkit.compiler.planning.operand_plans import summed_dims
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import FreshNames, Writer, over_every_element, rewrite
from portkit.ir.formulas import product
from portkit.ir.ranges import formula_range
from portkit.ir.variant import Variant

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
    if not options.capabilities.warp_specialization:
        return program
    fresh = FreshNames(program)
    loads = dict(found for grid in program.grids for found in _worth_repacking(program, DefUse(grid), options))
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


def _worth_repacking(program: ir.Program, def_use: DefUse, options: Options) -> Iterator[tuple[ir.Value, _Packing]]:
    variant, profile = options.variant, options.profile
    for value, summed in summed_dims(def_use).items():
        load = def_use.definitions.get(value)
        if not isinstance(load, ir.Load) or load.tensor.role != "input":
            continue
        facts, slices = variant.tensor(load.tensor), [def_use.as_slice(index) for index in load.indices]
        order, is_ready = list(range(len(slices))), facts.aligned and facts.contiguous is not None
        depths = [axis for axis, along in enumerate(slices) if along and along.dim in summed]
        is_gather = any(index.axes and not along for index, along in zip(load.indices, slices, strict=True))
        # Only a slice can be copied as vectors, and tiles with no slice along the contiguous axis have none.
        is_scattered = facts.contiguous is None or not slices[facts.contiguous]
        is_depth_major = any(one.is_depth_major for one in profile.instructions_for(value.dtype))
        if len(depths) == 1 and (is_depth_major or is_scattered):
            order.append(order.pop(depths[0]))
            is_ready &= facts.contiguous == depths[0]
        if def_use.contiguous_dim(load, order[-1]) is None:
            continue
        reusing = [
            formula_range(extent, variant).high
            for index, extent in zip(def_use.grid.indices, def_use.grid.extents, strict=True)
            if isinstance(index, ir.LoopAxis) and index not in value.axes
        ]
        is_large = formula_range(product(load.tensor.shape), variant).high >= _FEWEST_ELEMENTS
        if is_gather or is_scattered:
            is_reused = _uses_of_an_element(program, def_use, value, variant) >= _SHORTEST_REUSING_AXIS
        else:
            is_reused = max(reusing, default=0) >= _SHORTEST_REUSING_AXIS
        if not is_ready and is_large and is_reused:
            yield value, _Packing(load.tensor, tuple(order))


def _uses_of_an_element(program: ir.Program, def_use: DefUse, load: ir.Value, variant: Variant) -> float:
    """In multiply-adds, on average over the tensor, of which a gather may read little."""
    extents = Extents(def_use, typical_values(program, variant))
    lets = {index: ir.walk(loop.body) for index, loop in def_use.loops.items()}
    around = (index for index, body in lets.items() if any(isinstance(x, ir.Let) and x.result is load for x in body))
    dots = (
        (value, dot)
        for value, dot in def_use.dots.items()
        for x in (dot.left, dot.right)
        if def_use.untransposed(x)[0] is load
    )
    axes = {*def_use.grid.indices, *around, *load.axes, *(axis for value, _ in dots for axis in value.axes)}
    work = math.prod(extents.of_axis(axis, defaultdict(lambda: 1)) for axis in axes)
    return work / math.prod(map(extents.of, def_use.load_of(load).tensor.shape))


def _copy(packing: _Packing, copy: ir.Tensor, fresh: FreshNames) -> ir.Grid:
    def store(writer: Writer, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]) -> ir.Store:
        tile = writer.let(ir.Load(packing.source, indices), copy.dtype, axes)
        return ir.Store(copy, packing.reordered(indices), tile, axes)

    return over_every_element(packing.source, fresh, store)
