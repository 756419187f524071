"""Masks a loop's last tile behind a branch, so that the whole tiles before it pay nothing for the ragged end."""

from portkit.compiler.symbolic.elements import or_else
from portkit.compiler.symbolic.expressions import Expr, compare
from portkit.compiler.thread.context import Context, Registers
from portkit.ir import nodes as ir

_FEWEST_REGISTERS = 16


def is_seldom_ragged(ctx: Context, axis: ir.Axis, registers: int) -> bool:
    """Only beside the tensor cores are instructions scarce enough to be worth a branch."""
    if axis not in ctx.def_use.loops or not ctx.layouts.uses_tensor_cores or registers < _FEWEST_REGISTERS:
        return False
    return ctx.span(axis).ragged and not ctx.span(axis).shifted


def fill_missing(ctx: Context, registers: Registers, axis: ir.Axis, dim: int, missing: Expr) -> None:
    """In place, since no other reader counts on what a computed tile holds where it does not exist."""
    span = ctx.span(axis)
    with ctx.code.when(compare("lt", span.stop - span.start, ctx.tiling.sizes[axis])):
        ctx.overwrite(registers, lambda at: or_else(ctx, registers[at], axis, at, dim, missing))


def has_zero_tail(ctx: Context, value: ir.Value, dim: int) -> bool:
    """Whether it is narrowed from a tile whose missing elements a sum had zeroed, as a softmax's weights are."""
    homes = [ctx.registers.get((value, layout.threads)) for layout in ctx.layouts.computed.get(value, ())]
    return bool(homes) and all(home and ctx.zero_tails.get(home.array) == dim for home in homes)
