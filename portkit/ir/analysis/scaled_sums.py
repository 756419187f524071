"""Finds the matmuls that are only scaled and added to a sum, as those of quantised blocks are."""

from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse


@dataclass(frozen=True)
class ScaledSum:
    """`total = addend + products[-1]`. The first product is of the matmul, and each later one of that before it."""

    products: tuple[ir.Value, ...]
    # The other factor of each.
    scales: tuple[ir.Value, ...]
    addend: ir.Value
    total: ir.Value


def scaled_sums(def_use: DefUse) -> dict[ir.Value, ScaledSum]:
    """By matmul, for those that start from zero in a loop. A sum that two of them reach counts for the later."""
    found: dict[ir.Value, tuple[ir.Value, ScaledSum]] = {}
    for loop in def_use.loops.values():
        lets = [let for let in loop.body if isinstance(let, ir.Let)]
        users = {operand: let for let in lets for operand in ir.uses(let) if def_use.use_counts[operand] == 1}
        for matmul in (let.result for let in lets if let.result in def_use.dots):
            chain = [matmul]
            while (user := users.get(chain[-1])) and _is(user, "mul", matmul):
                chain.append(user.result)
            if user and _is(user, "add", matmul) and chain[1:] and def_use.is_zero(def_use.dots[matmul].accumulator):
                *scales, addend = (other for link in chain for other in ir.uses(users[link]) if other is not link)
                found[user.result] = matmul, ScaledSum(tuple(chain[1:]), tuple(scales), addend, user.result)
    return dict(found.values())


def _is(let: ir.Let, operation: str, like: ir.Value) -> bool:
    expression, result = let.expression, let.result
    is_alike = (result.dtype, result.axes) == (like.dtype, like.axes)
    return is_alike and isinstance(expression, ir.Elementwise) and expression.operation == operation
