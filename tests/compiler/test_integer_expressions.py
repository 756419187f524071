"""Simplified integer expressions keep their values, where they wrap too."""

import operator
import random

import pytest

from portkit.compiler.symbolic.arithmetic import elementwise
from portkit.compiler.symbolic.expressions import Const, Var, constant
from portkit.ir.dtypes import i32, i64, u32
from portkit.ir.variant import Range

MEANINGS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "and": operator.and_,
    "minimum": min,
    "maximum": max,
}
BY_CONSTANTS = ("floordiv", "mod", "shl", "shr")


def wrapped(number, dtype):
    low, high = dtype.limits
    return (number - low) % (high - low + 1) + low


def evaluate(expression, values):
    if isinstance(expression, Const | Var):
        return expression.value if isinstance(expression, Const) else values[expression.name]
    operands, name = [evaluate(one, values) for one in expression.operands], expression.name
    if name in ("div", "rem"):
        assert operands[0] >= 0
    meaning = {"div": operator.floordiv, "rem": operator.mod, "convert": int}.get(name)
    exact = (meaning or MEANINGS[name.removeprefix("wrapping_")])(*operands)
    if name in ("add", "sub", "mul") and expression.dtype != u32:
        assert exact == wrapped(exact, expression.dtype), "C leaves this undefined"
    return wrapped(exact, expression.dtype)


def draw(rng, dtype, leaves, numbers, depth):
    """An expression and its value."""
    if not depth:
        return rng.choice(leaves)
    operation = rng.choice([*MEANINGS, "add", "mul", "floordiv"])
    left = draw(rng, dtype, leaves, numbers, depth - 1)
    if operation in BY_CONSTANTS or rng.random() < 0.6:
        number = rng.choice(numbers)
        number = number.bit_length() - 1 if operation in ("shl", "shr") else number
        right = constant(number, dtype), number
    else:
        right = draw(rng, dtype, leaves, numbers, rng.randrange(depth))
    return elementwise(operation, (left[0], right[0]), dtype), wrapped(MEANINGS[operation](left[1], right[1]), dtype)


@pytest.mark.parametrize("dtype", [u32, i32, i64], ids=str)
def test_random_expressions_keep_their_values(dtype):
    rng, (least, most) = random.Random(0), dtype.limits
    for _ in range(4000):
        numbers, leaves, values = rng.sample([2, 3, 6, 16, 256, 1 << 24], 2), [], {}
        for name in "xyz":
            step = rng.choice([1, *numbers])
            low, high = rng.choice([(0, 2), (0, 255), (0, most // step), (-(-least // step), most // step)])
            values[name] = step * rng.choice([low, high, rng.randint(low, high)])
            leaves.append((Var(dtype, name, known=Range(low * step, high * step, step)), values[name]))
        expression, value = draw(rng, dtype, leaves, numbers, rng.randint(2, 4))
        assert evaluate(expression, values) == value, (expression, values)
        assert expression.range.low <= value <= expression.range.high
        assert value % expression.range.divisor == 0
