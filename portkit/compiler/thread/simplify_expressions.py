"""Writes expressions as a person would. The machine code is the same."""

from dataclasses import replace

from portkit.compiler.symbolic.expressions import Const, Expr, Op, all_of, constant, operands_of, with_operands
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.launches import Launch
from portkit.ir.dtypes import i32, i64

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


def simplify_expressions(launch: Launch) -> Launch:
    return replace(launch, body=_in_block(launch.body))


def _in_block(body: st.Block) -> st.Block:
    simple = (st.with_expressions(statement, _simplified) for statement in body)
    return tuple(st.with_blocks(one, [_in_block(block) for block in st.blocks_of(one)]) for one in simple)


def _simplified(value: Expr) -> Expr:
    match value := with_operands(value, _simplified):
        case Op(name="not", operands=(Op(name="not", operands=(condition,)),)):
            return condition
        # Where a float is NaN, neither order holds.
        case Op(name="not", operands=(Op(name=name, operands=(left, _)) as test,)) if name in _OPPOSITES:
            return replace(test, name=_OPPOSITES[name]) if name in ("eq", "ne") or left.dtype.is_integer else value
        case Op(name="both"):
            return all_of(_conjuncts(value))
        case Op(name="ge", operands=(Op(name="sub", operands=(Const() as limit, index)), Const(value=0))):
            return replace(value, name="le", operands=(index, limit)) if limit.dtype in (i32, i64) else value
        case Op(dtype, "add", (first, Const(value=int(step)))) if 0 < -step <= dtype.limits[1]:
            return replace(value, name="sub", operands=(first, constant(-step, dtype)))
        case Op(dtype, "mul", (Op(name="mul", operands=(first, Const(value=int(inner)))), Const(value=int(outer)))):
            fits = abs(inner * outer) <= dtype.limits[1]
            return replace(value, operands=(first, constant(inner * outer, dtype))) if fits else value
        case Op(dtype, "mul", (first, Const(value=int(1)))) if first.dtype == dtype:
            return first
        case Op(dtype, "convert", (Op(narrow, "convert", (first,)),)) if (dtype, narrow, first.dtype) == (
            i64,
            i32,
            i64,
        ):
            return first if first.range.fits_i32 else value
    return value


def _conjuncts(value: Expr) -> list[Expr]:
    is_conjunction = isinstance(value, Op) and value.name == "both"
    return [part for operand in operands_of(value) for part in _conjuncts(operand)] if is_conjunction else [value]
