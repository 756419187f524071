"""Tests, once for a whole tile, whether a mask made from positions is true throughout it."""

from portkit.compiler.symbolic.expressions import FALSE, Expr, all_of, any_of, compare
from portkit.compiler.symbolic.scope import Scope
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64

_MIRRORED = {"gt": "lt", "ge": "le"}


def holds_throughout(scope: Scope, mask: ir.Value) -> Expr:
    """A scalar condition that implies `mask` everywhere in the tile; FALSE if none is known."""
    if not mask.axes:
        return scope.scalars[mask]
    match scope.def_use.definitions.get(mask):
        case ir.Rearrange(source) | ir.Broadcast(source):
            return holds_throughout(scope, source)
        case ir.Elementwise("and", operands):
            return all_of(holds_throughout(scope, operand) for operand in operands)
        case ir.Elementwise("or", operands):
            return any_of(holds_throughout(scope, operand) for operand in operands)
        case ir.Elementwise("lt" | "le" | "gt" | "ge" as comparison, operands):
            small, large = (_extremes(scope, one) for one in (operands[::-1] if comparison in _MIRRORED else operands))
            if small and large:
                return compare(_MIRRORED.get(comparison, comparison), small[1], large[0])
    return FALSE


def _extremes(scope: Scope, value: ir.Value) -> tuple[Expr, Expr] | None:
    """The least and greatest element of a tile of sums of positions and scalars."""
    if value.dtype != i64:
        return None
    if not value.axes:
        return scope.scalars[value], scope.scalars[value]
    match scope.def_use.definitions.get(value):
        case ir.Positions():
            start = scope.span(value.axes[0]).start
            return start, start + (scope.tiling.sizes[value.axes[0]] - 1)
        case ir.Rearrange(source) | ir.Broadcast(source):
            return _extremes(scope, source)
        case ir.Elementwise("add" | "sub" as operation, (left, right)):
            if (a := _extremes(scope, left)) and (b := _extremes(scope, right)):
                ends = (a[0] + b[0], a[1] + b[1]) if operation == "add" else (a[0] - b[1], a[1] - b[0])
                # A sum that may wrap has no order.
                return ends if all(end.known for end in ends) else None
    return None
