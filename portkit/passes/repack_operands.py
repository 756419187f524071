"""Copies a large misaligned operand of `dot` to scratch memory first, where its rows start on 16-byte boundaries.

The copy reads it once. The product, which reads it many times over, can then use the tensor copy engine.
"""

from dataclasses import replace

from portkit.ir import nodes as ir
from portkit.ir.formulas import product
from portkit.passes.building import FreshNames, Writer, rewrite
from portkit.passes.ranges import formula_range
from portkit.passes.survey import Survey
from portkit.variant import Variant

_FEWEST_ELEMENTS = 1 << 19
# A shorter grid axis reuses the operand too few times to pay for the copy.
_SHORTEST_REUSING_AXIS = 512


def repack_operands(program: ir.Program, variant: Variant) -> ir.Program:
    fresh = FreshNames(program)
    loads = [value for grid in program.grids for value in _worth_repacking(Survey(grid), variant)]
    copies = {
        tensor: replace(tensor, name=fresh(f"{tensor.name}_packed"), role="scratch")
        for tensor in dict.fromkeys(tensor for _, tensor in loads)
    }

    def redirect(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not (isinstance(statement, ir.Let) and isinstance(load := statement.expression, ir.Load)):
            return False
        if (statement.result, load.tensor) not in loads:
            return False
        writer.statements.append(replace(statement, expression=replace(load, tensor=copies[load.tensor])))
        return True

    grids = (*(_copy(source, copy, fresh) for source, copy in copies.items()), *rewrite(program, redirect).grids)
    return replace(program, tensors=(*program.tensors, *copies.values()), grids=grids)


def _worth_repacking(survey: Survey, variant: Variant) -> list[tuple[ir.Value, ir.Tensor]]:
    found = []
    for value in (survey.untransposed(side)[0] for dot in survey.dots.values() for side in (dot.left, dot.right)):
        load = survey.definitions.get(value)
        if not isinstance(load, ir.Load) or load.tensor.role != "input":
            continue
        facts = variant.tensor(load.tensor)
        reusing = [
            formula_range(extent, variant).high
            for index, extent in zip(survey.grid.indices, survey.grid.extents, strict=True)
            if isinstance(index, ir.LoopAxis) and index not in value.axes
        ]
        if (
            not (facts.aligned and facts.contiguous is not None)
            and all(not index.axes or survey.as_slice(index) for index in load.indices)
            and formula_range(product(load.tensor.shape), variant).high >= _FEWEST_ELEMENTS
            and max(reusing, default=0) >= _SHORTEST_REUSING_AXIS
        ):
            found.append((value, load.tensor))
    return found


def _copy(source: ir.Tensor, copy: ir.Tensor, fresh: FreshNames) -> ir.Grid:
    axes = tuple(ir.LoopAxis(fresh(f"{source.name}_{dim}")) for dim in range(len(source.shape)))
    writer = Writer()
    indices = tuple(writer.positions(axes, dim) for dim in range(len(axes)))
    tile = writer.let(ir.Load(source, indices), source.dtype, axes)
    return ir.Grid(axes, source.shape, (*writer.statements, ir.Store(copy, indices, tile, axes)))
