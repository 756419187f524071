"""Compiles a spec's expressions."""

import abc
import ast
import contextlib
import difflib
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.language import api, indexing, intrinsics, tables, tile_parts
from portkit.language.arithmetic import combine, compute, power, select, truth
from portkit.language.builder import Builder
from portkit.language.products import dot
from portkit.language.python_functions import call_python, items_of, shape_of
from portkit.language.source import Source
from portkit.language.values import (
    Each,
    GridRange,
    Method,
    NeedsConstant,
    Operand,
    Steps,
    TileIndex,
    Unavailable,
    constant,
    describe,
    integer_scalar,
    is_operand,
    is_run_time,
    kind_of,
    operand,
    scalar,
)
from portkit.language.variables import is_same
from portkit.support.errors import SpecError

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "shr",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.USub: "neg", ast.Invert: "not",
}  # fmt: skip
# These are pk's functions too.
_METHODS = (
    "sum", "max", "min", "argmax", "argmin", "mean", "var", "std", "prod", "any", "all", "cumsum", "cumprod",
    "reshape", "transpose",
)  # fmt: skip
_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.Lambda: ("`lambda`", "define a function outside the spec, decorated with @pk.inline"),
    ast.ListComp: ("a comprehension", "operate on whole tiles, or write a `for` loop"),
    ast.GeneratorExp: ("a comprehension", "operate on whole tiles, or write a `for` loop"),
    ast.NamedExpr: ("`:=`", "assign on a line of its own"),
    ast.Dict: ("a dict", "use separate variables, or a tuple"),
    ast.Set: ("a set", "use a tuple"),
}


def did_you_mean(name: str, candidates: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(name, [known for known in candidates if not known.startswith("_")], 1, 0.75)
    return f"did you mean `{close[0]}`?" if close else otherwise


class Evaluator(abc.ABC):
    """One call of a spec or of an inline function."""

    def __init__(self, builder: Builder, source: Source, variables: dict[str, Any]) -> None:
        self.builder, self.source, self.variables = builder, source, variables

    @abc.abstractmethod
    def call_inline(self, function: api.Inline, arguments: dict[str, Any]) -> Any: ...

    @contextlib.contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Points an error that has no place yet at `node`."""
        try:
            yield
        except SpecError as error:
            if error.diagnostic.location is None:
                placed = type(error)(error.diagnostic.message, error.diagnostic.help, self.source.locate(node))
                vars(placed).update(vars(error), diagnostic=placed.diagnostic)
                raise placed from None
            raise

    def adopt(self, value: Any) -> Any:
        """A value from outside the spec, as the frontend holds it."""
        if isinstance(value, np.number | np.bool_):
            return value.item()
        value = self.builder.constants.contents(value)
        if type(value) in (tuple, list):
            return tuple(map(self.adopt, value))
        return int(value) if isinstance(value, int) and not isinstance(value, bool) else value

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            match node:
                case ast.Constant():
                    return node.value
                case ast.Name():
                    return self.read(node.id)
                case ast.Tuple() | ast.List():
                    return tuple(self.spread(node.elts))
                case ast.Slice():
                    return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))
                case ast.Attribute():
                    return self.attribute(self.evaluate(node.value), node.attr)
                case ast.Subscript():
                    return self.subscript(self.evaluate(node.value), self.evaluate(node.slice))
                case ast.BinOp():
                    return self.binary(node.op, self.evaluate(node.left), self.evaluate(node.right))
                case ast.UnaryOp(op=ast.Not()):
                    return compute(self.builder, "not", self.condition(node.operand, "`~`"))
                case ast.UnaryOp(op=ast.UAdd()):
                    return operand(self.evaluate(node.operand))
                case ast.UnaryOp():
                    return compute(self.builder, _OPERATORS[type(node.op)], self.evaluate(node.operand))
                case ast.BoolOp():
                    return self.logical(isinstance(node.op, ast.And), node.values)
                case ast.Compare():
                    return self.comparison(node)
                case ast.IfExp():
                    return self.conditional(node)
                case ast.Call():
                    return self.call(node)
            what, help = _UNSUPPORTED.get(type(node), ("this kind of expression", "write it with pk's operations"))
            raise SpecError(f"{what} is not part of the spec language", help)

    def spread(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            with self.at(node):
                values += (
                    items_of(self.evaluate(node.value)) if isinstance(node, ast.Starred) else [self.evaluate(node)]
                )
        return values

    def read(self, name: str) -> Any:
        if name in self.variables:
            value = self.variables[name]
            if isinstance(value, Unavailable):
                raise SpecError(value.message, value.help)
            return value
        if name in self.source.function.__code__.co_varnames:
            raise SpecError(
                f"`{name}` is used before it is set", "give it a value first, before any loop that updates it"
            )
        try:
            return self.adopt(self.builder.constants.name(self.source, name))
        except KeyError:
            help = "define or import it; an axis of the signature is not a variable, so read its size from `.shape`"
            help = f"write `pk.{name}`" if name in api.__all__ else did_you_mean(name, self.variables, help)
            raise SpecError(f"`{name}` is not defined", help) from None

    def attribute(self, owner: Any, name: str) -> Any:
        builder = self.builder
        known: dict[str, Callable[[], Any]] = {}
        if isinstance(owner, TileIndex):
            known = {
                "index": lambda: indexing.positions_of(builder, owner),
                "start": lambda: compute(
                    builder, "add", builder.let(ir.TileEdge(owner.axis, "start"), i64), owner.offset
                ),
                "stop": lambda: compute(
                    builder, "add", builder.let(ir.TileEdge(owner.axis, "stop"), i64), owner.offset
                ),
            }
        elif isinstance(owner, ir.Tensor):
            dtype = builder.coded[owner].coding if owner in builder.coded else owner.dtype
            known = {"shape": lambda: shape_of(owner), "ndim": lambda: len(owner.shape), "dtype": lambda: dtype}
        elif is_operand(owner):
            known = {
                "shape": lambda: shape_of(owner),
                "ndim": lambda: len(shape_of(owner)),
                "dtype": lambda: builder.value(owner).dtype,
                "T": lambda: builder.rearrange(builder.value(owner), range(len(shape_of(owner)))[::-1]),
                **{method: functools.partial(Method, method, owner) for method in ("to", "view", *_METHODS)},
            }
        elif not is_run_time(owner) and not isinstance(owner, Steps | GridRange | Each | Method):
            with contextlib.suppress(AttributeError):
                return self.adopt(builder.constants.attribute(owner, name))
        if name in known:
            return known[name]()
        help = f"it has {', '.join(known)}" if known else did_you_mean(name, dir(owner), "check the name")
        if isinstance(owner, ir.Tensor):
            help += "; index it to get a tile"
        elif is_operand(owner) and name in api.__all__:
            help = f"write `pk.{name}(...)`"
        elif name in ("index", "start", "stop") and is_operand(owner):
            help = "an index from `pk.each` or `range` is already the position"
        raise SpecError(f"{describe(owner)} has no `{name}`", help)

    def subscript(self, owner: Any, subscript: Any) -> Any:
        if isinstance(owner, ir.Tensor):
            return indexing.load(self.builder, owner, subscript)
        if is_operand(owner):
            return tile_parts.part(self.builder, self.builder.value(owner), subscript)
        if owner is None:
            raise SpecError("this indexes None", "put it under `if x is not None:`, which is decided at compile time")
        if (table := tables.as_table(owner)) is not None and self.is_look_up(owner, subscript):
            return tables.look_up(self.builder, table, subscript)
        if not isinstance(owner, tuple | dict | str | np.ndarray):
            operand(owner)
        for part in (subscript.start, subscript.stop, subscript.step) if isinstance(subscript, slice) else (subscript,):
            constant(part, object, f"an index into {describe(owner)}")
        try:
            return self.adopt(owner[subscript])
        except (LookupError, TypeError, ValueError):
            raise SpecError(f"{describe(owner)} has no item {subscript!r}", "items count from 0") from None

    def is_look_up(self, owner: Any, subscript: Any) -> bool:
        """A tuple's item is a constant if unrolling can make its index one, and a part of an array is a tile."""
        items = subscript if isinstance(subscript, tuple) else (subscript,)
        if isinstance(owner, np.ndarray):
            return not all(type(item) is int for item in items)
        if isinstance(subscript, ir.Value) and not subscript.axes:
            return not self.builder.unrollable
        return is_run_time(subscript) or len(items) > 1

    def binary(self, symbol: ast.operator, left: Any, right: Any) -> Any:
        if isinstance(symbol, ast.Add) and isinstance(right, TileIndex):
            left, right = right, left
        if isinstance(left, TileIndex) and isinstance(symbol, ast.Add | ast.Sub):
            shift = scalar(right, "a tile index's shift", "for a tile of positions, add to the index's `.index`")
            shift = integer_scalar(shift, "a tile index's shift")
            wide = self.builder.convert(shift, i64) if isinstance(shift, ir.Value) else shift
            return replace(left, offset=compute(self.builder, _OPERATORS[type(symbol)], left.offset, wide))
        if isinstance(left, tuple) and isinstance(right, tuple) and isinstance(symbol, ast.Add):
            return left + right
        if isinstance(left, tuple) and isinstance(symbol, ast.Mult):
            return left * constant(right, int, "a tuple's repeat count")
        if isinstance(symbol, ast.MatMult):
            return dot(self.builder, left, right)
        if isinstance(symbol, ast.Pow):
            return power(self.builder, operand(left), operand(right))
        if (
            isinstance(symbol, ast.Div | ast.FloorDiv | ast.Mod)
            and isinstance(left, int)
            and type(right) is int
            and not right
        ):
            raise SpecError("this divides by zero", "check the constants that it is made from")
        return compute(self.builder, _OPERATORS[type(symbol)], left, right)

    def condition(self, node: ast.expr, for_tiles: str) -> Operand:
        with self.at(node):
            return self.truth_of(self.evaluate(node), for_tiles)

    def truth_of(self, value: Any, for_tiles: str) -> Operand:
        if value is None or isinstance(value, tuple | str):
            return bool(value)
        return truth(self.builder, scalar(value, "a condition", f"on tiles use {for_tiles}"))

    def without_stores(self, evaluate: Callable[[], Any]) -> Any:
        """For what Python might skip, but a kernel computes anyway."""
        before, value = self.builder.stores, evaluate()
        if self.builder.stores != before:
            raise SpecError(
                "a function that stores cannot be called in a conditional expression", "use an `if` statement"
            )
        return value

    def logical(self, is_and: bool, nodes: list[ast.expr]) -> Any:
        first, for_tiles = self.evaluate(nodes[0]), "`&` or `|`, with comparisons in parentheses"
        if len(nodes) == 1:
            return first
        with self.at(nodes[0]):
            holds = self.truth_of(first, for_tiles)
        if isinstance(holds, bool):
            return self.logical(is_and, nodes[1:]) if holds == is_and else first
        rest = self.without_stores(lambda: self.logical(is_and, nodes[1:]))
        if kind_of(first) is bool and kind_of(scalar(rest, "a condition", f"on tiles use {for_tiles}")) is bool:
            return compute(self.builder, "and" if is_and else "or", first, rest)
        return select(self.builder, holds, *((rest, first) if is_and else (first, rest)))

    def comparison(self, node: ast.Compare) -> Operand:
        result: Operand = True
        left = self.evaluate(node.left)
        for symbol, right_node in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(right_node)
            holds = self.compare(symbol, left, right)
            result, left = holds if result is True else compute(self.builder, "and", result, holds), right
        return result

    def compare(self, symbol: ast.cmpop, left: Any, right: Any) -> Operand:
        if isinstance(symbol, ast.Is | ast.IsNot):
            if is_run_time(left) and is_run_time(right):
                raise SpecError("`is` only compares with None or another constant", "use `==`")
            return (left is right) == isinstance(symbol, ast.Is)
        if isinstance(symbol, ast.In | ast.NotIn):
            matches = [self.compare(ast.Eq(), left, item) for item in items_of(right)]
            found = combine(self.builder, "or", False, matches)
            return found if isinstance(symbol, ast.In) else compute(self.builder, "not", found)
        name = _OPERATORS[type(symbol)]
        if name in ("eq", "ne") and isinstance(left, tuple) and isinstance(right, tuple):
            pairs = [self.compare(ast.Eq(), *pair) for pair in zip(left, right, strict=False)]
            equal = combine(self.builder, "and", len(left) == len(right), pairs)
            return equal if name == "eq" else compute(self.builder, "not", equal)
        if (
            name in ("eq", "ne")
            and not is_run_time((left, right))
            and not any(hasattr(side, "shape") for side in (left, right))
        ):
            return bool(getattr(operator, name)(left, right))
        return compute(self.builder, name, left, right)

    def conditional(self, node: ast.IfExp) -> Any:
        holds = self.condition(node.test, "`pk.where(condition, x, y)`")
        if isinstance(holds, bool):
            return self.evaluate(node.body if holds else node.orelse)

        def choose(if_true: Any, if_false: Any) -> Any:
            if is_same(if_true, if_false):
                return if_true
            if isinstance(if_true, tuple) and isinstance(if_false, tuple) and len(if_true) == len(if_false):
                return tuple(map(choose, if_true, if_false))
            if not is_operand(if_true) or not is_operand(if_false):
                raise NeedsConstant(
                    f"a run-time condition cannot choose between {describe(if_true)} and {describe(if_false)}",
                    "choose between tiles or scalars, or test a `bool` parameter",
                )
            return select(self.builder, holds, if_true, if_false)

        return choose(*self.without_stores(lambda: (self.evaluate(node.body), self.evaluate(node.orelse))))

    def call(self, node: ast.Call) -> Any:
        function, arguments = self.evaluate(node.func), self.spread(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise SpecError("`**` arguments are not part of the spec language", "name each argument")
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        return self.apply(function, arguments, keywords)

    def apply(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, Method):
            if function.name not in _METHODS:
                if len(arguments) + len(keywords) != 1 or keywords.keys() - {"dtype"}:
                    raise SpecError(
                        f"`.{function.name}` takes one dtype", f"write `.{function.name}(pk.f32)`, for example"
                    )
                convert = intrinsics.cast if function.name == "to" else intrinsics.view
                return convert(self.builder, function.receiver, *arguments, **keywords)
            function, arguments = getattr(api, function.name), [function.receiver, *arguments]
        if isinstance(function, api.Inline):
            bound = _bind(function.source.function, function.source.tree.name, arguments, keywords)
            return self.call_inline(function, {name: self.adopt(value) for name, value in bound.arguments.items()})
        if isinstance(function, FunctionType) and function in intrinsics.INTRINSICS:
            bound = _bind(function, f"pk.{function.__name__}", arguments, keywords)
            if "combine" in bound.arguments:
                given = bound.arguments["combine"]
                if not callable(given):
                    help = f"write pk.{function.__name__}(combine, tile, axis=1), where `combine` is @pk.inline"
                    raise SpecError(f"pk.{function.__name__} takes a function first, and got {describe(given)}", help)
                bound.arguments["combine"] = lambda first, then: self.apply(given, [first, then], {})
            return intrinsics.INTRINSICS[function](self.builder, *bound.args, **bound.kwargs)
        if not callable(function):
            help = (
                "index with `[]`"
                if isinstance(function, ir.Tensor)
                else "remove the parentheses; convert with `.to(dtype)`"
            )
            raise SpecError(f"{describe(function)} cannot be called", help)
        return self.adopt(call_python(self.builder, function, arguments, keywords))


def _bind(function: FunctionType, name: str, arguments: list[Any], keywords: dict[str, Any]) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        raise SpecError(f"bad call of {name}: {error}", f"it is {name}{inspect.Signature(bare)}") from None
    bound.apply_defaults()
    return bound
