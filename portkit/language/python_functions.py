"""The builtins and the functions of `math` that a spec may call."""

import builtins
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from portkit.ir import nodes as ir
from portkit.language import api
from portkit.language.arithmetic import as_float, classify, combine, compute, power, round_to_integer, truth
from portkit.language.builder import Builder
from portkit.language.values import (
    NeedsConstant,
    Operand,
    Steps,
    TileLength,
    describe,
    hosted,
    integer_scalar,
    is_run_time,
    operand,
    scalar,
)
from portkit.support.errors import SpecError

UNROLL_LIMIT = 256
# These only move their arguments about, so they work on tuples of tiles too.
_STRUCTURAL = (enumerate, zip, reversed, tuple, list)
_PURE = (abs, all, any, bool, divmod, float, int, isinstance, len, max, min, pow, round, sorted, sum)


def shape_of(value: Any) -> tuple[Any, ...]:
    if isinstance(value, ir.Tensor):
        return tuple(hosted(size, int) for size in value.shape)
    axes = value.axes if isinstance(value, ir.Value) else ()
    return tuple(TileLength(axis) if isinstance(axis, ir.LoopAxis) else hosted(axis.size, int) for axis in axes)


def constant_range(steps: Steps) -> range | None:
    """The range, if it can be unrolled."""
    if steps.tiled or not (
        isinstance(steps.start, int) and isinstance(steps.stop, int) and isinstance(steps.step, int)
    ):
        return None
    numbers = range(steps.start, steps.stop, steps.step)
    return None if numbers[UNROLL_LIMIT:] else numbers


def items_of(value: Any) -> tuple[Any, ...]:
    """What unpacking or unrolling `value` gives."""
    if isinstance(value, Steps) and (numbers := constant_range(value)) is not None:
        return tuple(numbers)
    if isinstance(value, tuple | list | range):
        return tuple(value)
    raise SpecError(
        f"{describe(value)} cannot be unpacked or looped over here",
        "use a tuple, or a `for` directly over pk.grid(...), pk.tiles(...) or range(...)",
    )


def call_python(builder: Builder, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    if function is reversed and len(arguments) == 1 and isinstance(arguments[0], Steps):
        return _reversed(builder, arguments[0])
    if function is slice:
        return _fold(function, arguments, keywords)
    if any(function is known for known in _STRUCTURAL):
        sequences = [argument if isinstance(argument, int) else items_of(argument) for argument in arguments]
        return _fold(function, sequences, keywords)
    is_math = getattr(math, name, None) is function
    if not is_math and function is not range and not any(function is known for known in _PURE):
        raise SpecError(f"a spec cannot call `{name}`", _instead_of(name, function))
    if function is not range and not is_run_time((*arguments, *keywords.values())):
        return _fold(function, arguments, keywords)
    rule = (_MATH if is_math else _BUILTINS).get(name)
    if rule is None:
        raise NeedsConstant(f"`{name}` works only on compile-time values here", _instead_of(name, function))
    least, most, compile_call = rule
    if keywords or not least <= len(arguments) <= most:
        raise SpecError(f"`{name}` cannot take these arguments in a spec", f"give it {least}, by position")
    return compile_call(builder, *arguments)


def _instead_of(name: str, function: Any) -> str:
    if name in api.__all__:
        return f"use pk.{name}"
    if function is print:
        return "store what you want to see in an output"
    if getattr(builtins, name, None) is function or getattr(math, name, None) is function:
        return "write it with operators and pk's functions, or work it out in the caller and pass it in"
    return "decorate your own function with @pk.inline; NumPy, torch and other kernels do not run inside a spec"


def _fold(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        result = function(*arguments, **keywords)
        return tuple(result) if isinstance(result, Iterator | list) else result
    except (ArithmeticError, TypeError, ValueError) as error:
        raise SpecError(f"`{function.__name__}` failed: {error}", "check its arguments") from None


def _range(builder: Builder, *bounds: Any) -> Steps:
    checked = [integer_scalar(bound, "a range's bound") for bound in bounds]
    if checked[2:] == [0]:
        raise SpecError("a range's step cannot be zero", "give a positive or negative step")
    return (
        Steps(0, checked[0]) if len(checked) == 1 else Steps(checked[0], checked[1], checked[2] if checked[2:] else 1)
    )


def trip_count(builder: Builder, steps: Steps) -> Operand:
    """How many numbers a range has; zero or less for none."""
    behind = compute(builder, "floordiv", compute(builder, "sub", steps.start, steps.stop), steps.step)
    return compute(builder, "neg", behind)


def _reversed(builder: Builder, steps: Steps) -> Steps:
    if steps.tiled:
        return replace(steps, is_reversed=not steps.is_reversed)
    last = compute(builder, "sub", steps.stop, 1)
    if steps.step != 1:
        reach = compute(builder, "mul", compute(builder, "sub", trip_count(builder, steps), 1), steps.step)
        last = compute(builder, "add", steps.start, reach)
    return Steps(last, compute(builder, "sub", steps.start, steps.step), compute(builder, "neg", steps.step))


def _extreme(name: str, builder: Builder, *arguments: Any) -> Any:
    items = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple) else arguments
    if len(arguments) == 1 and items is arguments:
        raise SpecError(f"Python's `{name}` compares several values", f"reduce a tile with pk.{name}")
    return combine(builder, f"{name}imum", items[0], items[1:])


def _sum(builder: Builder, items: Any, start: Any = 0) -> Any:
    if not isinstance(items, tuple):
        raise SpecError("Python's `sum` adds the items of a tuple", "reduce a tile with pk.sum")
    return combine(builder, "add", start, items)


def _length(builder: Builder, value: Any) -> Any:
    if isinstance(value, tuple):
        return len(value)
    if not (shape := shape_of(value)):
        raise SpecError(
            f"{describe(value)} has no length", "`len` takes a tuple or a tensor; a tile `i` has `i.stop - i.start`"
        )
    return shape[0]


def _converted(value: Any, function: str) -> Operand:
    return scalar(value, f"the argument of `{function}`", "convert a tile with `.to(dtype)`")


def _elementwise(name: str) -> "_Rule":
    return 1, 1, lambda builder, x: compute(builder, name, x)


def _rounding(direction: str) -> "_Rule":
    return (
        1,
        1,
        lambda builder, x: round_to_integer(builder, _converted(x, direction.replace("trunc", "int")), direction),
    )


# The least and the most arguments, and how to compile a call.
_Rule = tuple[int, float, Callable[..., Any]]
_BUILTINS: dict[str, _Rule] = {
    "range": (1, 3, _range),
    "min": (1, math.inf, functools.partial(_extreme, "min")),
    "max": (1, math.inf, functools.partial(_extreme, "max")),
    "sum": (1, 2, _sum),
    "len": (1, 1, _length),
    "abs": _elementwise("abs"),
    "pow": (2, 2, lambda builder, x, y: power(builder, operand(x), operand(y))),
    "divmod": (2, 2, lambda builder, x, y: (compute(builder, "floordiv", x, y), compute(builder, "mod", x, y))),
    "int": _rounding("trunc"),
    "float": (1, 1, lambda builder, x: as_float(builder, _converted(x, "float"))),
    "bool": (1, 1, lambda builder, x: truth(builder, _converted(x, "bool"))),
}
_MATH: dict[str, _Rule] = {
    **{name: _elementwise(name) for name in ("exp", "exp2", "log", "log2", "sqrt", "tanh", "erf", "sin", "cos")},
    **{direction: _rounding(direction) for direction in ("floor", "ceil", "trunc")},
    **{name: _elementwise(name) for name in ("log1p", "expm1")},
    "atan2": (2, 2, lambda builder, y, x: compute(builder, "atan2", y, x)),
    "fabs": (1, 1, lambda builder, x: compute(builder, "abs", as_float(builder, operand(x)))),
    "pow": (2, 2, lambda builder, x, y: power(builder, as_float(builder, operand(x)), operand(y))),
    "prod": (
        1,
        1,
        lambda builder, items: combine(builder, "mul", 1, items_of(items)),
    ),
    "isnan": (1, 1, lambda builder, x: compute(builder, "ne", x, x)),
    "isinf": (1, 1, functools.partial(classify, "eq")),
    "isfinite": (1, 1, functools.partial(classify, "lt")),
}
