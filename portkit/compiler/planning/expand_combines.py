"""Writes each general scan as Sklansky's: at every step, one half of each block takes in the other half's total."""

import functools
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dead_values import without_dead_values


def expand_combines(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(_expanded)


def _expanded(grid: ir.Grid, tiling: Tiling) -> Replacement | None:
    written: dict[ir.Combine, list[ir.Value]] = {}

    def rule(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not (isinstance(statement, ir.Let) and isinstance(node := statement.expression, ir.Combine)):
            return False
        if (group := replace(node, part=0)) not in written:
            written[group] = _parts(writer, node, tiling)
        writer.alias(statement.result, written[group][node.part])
        return True

    body = rewrite_grid(grid, rule).body
    return ([(replace(grid, body=without_dead_values(body)), tiling)], []) if written else None


def _parts(writer: Writer, node: ir.Combine, tiling: Tiling) -> list[ir.Value]:
    """A reduction gathers towards the first element, whose place does not depend on the length."""
    parts, dim, axes, apply = list(node.sources), node.dim, node.sources[0].axes, writer.apply
    positions, length = writer.positions(axes, dim, from_tile_start=True), writer.length(axes[dim])
    for span in (1 << level for level in range((tiling.sizes[axes[dim]] - 1).bit_length())):
        block = apply("mul", apply("floordiv", positions, writer.host(2 * span)), writer.host(2 * span))
        partner = apply("add", block, writer.host(span - 1 if node.kind == "scan" else span))
        others = [writer.take(part, dim, partner) for part in parts]
        changes = apply(
            "ne" if node.kind == "scan" else "eq", apply("and", positions, writer.host(span)), writer.host(0)
        )
        if node.kind != "scan":
            changes = apply("and", changes, apply("lt", partner, length))
        combined = writer.combined(node.combiner, *((parts, others) if node.kind == "reduce" else (others, parts)))
        parts = list(map(functools.partial(apply, "where", changes), combined, parts))
    if node.kind != "reduce":
        return parts
    exists = apply("gt", length, writer.host(0))
    return [
        apply("where", exists, writer.take(part, dim, writer.host(0)), writer.host(0, part.dtype)) for part in parts
    ]
