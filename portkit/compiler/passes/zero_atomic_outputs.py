"""Adds a grid that zeroes each output or scratch tensor that is added to atomically."""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.building import FreshNames, Writer, over_every_element


def zero_atomic_outputs(program: ir.Program, options: Options) -> ir.Program:
    added_to = dict.fromkeys(
        store.tensor
        for grid in program.grids
        for store in ir.walk(grid.body)
        if isinstance(store, ir.Store) and store.atomic_add and store.tensor.role != "inplace"
    )
    fresh = FreshNames(program)
    return replace(program, grids=(*(_zero_fill(tensor, fresh) for tensor in added_to), *program.grids))


def _zero_fill(tensor: ir.Tensor, fresh: FreshNames) -> ir.Grid:
    def store(writer: Writer, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]) -> ir.Store:
        zero = writer.host(0, tensor.dtype.compute)
        if tensor.dtype != zero.dtype:
            zero = writer.let(ir.Cast(zero), tensor.dtype)
        return ir.Store(tensor, indices, zero, axes)

    return over_every_element(tensor, fresh, store)
