"""Adds a grid that fills each output or scratch tensor that is written atomically with the operation's identity."""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.building import FreshNames, Writer, identity, over_every_element


def zero_atomic_outputs(program: ir.Program, options: Options) -> ir.Program:
    folds = {
        store.tensor: store.atomic
        for grid in program.grids
        for store in ir.walk(grid.body)
        if isinstance(store, ir.Store) and store.atomic and store.tensor.role != "inplace"
    }
    fresh = FreshNames(program)
    return replace(program, grids=(*(_fill(tensor, kind, fresh) for tensor, kind in folds.items()), *program.grids))


def _fill(tensor: ir.Tensor, kind: ir.FoldKind, fresh: FreshNames) -> ir.Grid:
    def store(writer: Writer, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]) -> ir.Store:
        start = writer.host(identity(kind, tensor.dtype), tensor.dtype.compute)
        if tensor.dtype != start.dtype:
            start = writer.let(ir.Cast(start), tensor.dtype)
        return ir.Store(tensor, indices, start, axes)

    return over_every_element(tensor, fresh, store)
