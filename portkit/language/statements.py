"""Compiles a spec's statements: assignments, branches, loops and grids."""

import ast
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Formula
from portkit.language import api, indexing, tile_parts, variables
from portkit.language.arithmetic import compute
from portkit.language.builder import Block
from portkit.language.expressions import Evaluator
from portkit.language.python_functions import UNROLL_LIMIT, constant_range, items_of, trip_count
from portkit.language.sizes import at_least_zero, size_formula
from portkit.language.values import (
    SERIAL_MARK,
    Each,
    GridRange,
    Known,
    NeedsConstant,
    Operand,
    Steps,
    TileIndex,
    Unavailable,
    describe,
    is_run_time,
)
from portkit.support.errors import SpecError

# The variable that holds a function's result; no Python name is empty.
_RESULT = ""
_DEEPEST_CALL = 24
# A grid whose size is loaded has this many programs along its first such axis, and along each later one.
_CHUNKS = (256, 8)
_CHUNK_GRANULE = 128
_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.Assert: ("`assert`", "use `pk.require(condition)`, which checks sizes and scalars before the launch"),
    ast.Raise: ("`raise`", "use `pk.require(condition)`, which checks sizes and scalars before the launch"),
    ast.FunctionDef: ("a nested function", "define it outside the spec, decorated with @pk.inline"),
    ast.Import: ("`import`", "import at the top of the file"),
    ast.ImportFrom: ("`import`", "import at the top of the file"),
    ast.Try: ("`try`", "remove it: nothing in a kernel raises"),
    ast.With: ("`with`", "remove it"),
    ast.Match: ("`match`", "use `if` and `elif`"),
}


class Tracer(Evaluator):
    depth = 0
    # The spec's own output parameters; none in an inline function.
    outputs: Collection[str] = ()
    # The variable that says whether the innermost loop goes on. None in a grid.
    going: str | None = None

    def run_function(self) -> Any:
        self.variables[_RESULT] = None
        self.run_block(self.source.tree.body)
        return self.read(_RESULT)

    def call_inline(self, function: api.Inline, arguments: dict[str, Any]) -> Any:
        if self.depth == _DEEPEST_CALL:
            raise SpecError(f"`{function.source.tree.name}` calls itself without end", "write it as a loop")
        callee = Tracer(self.builder, function.source, arguments)
        callee.depth = self.depth + 1
        location, target = self.builder.location, self.builder.target
        result = callee.run_function()
        self.builder.location, self.builder.target = location, target
        return result

    def run_block(self, block: list[ast.stmt]) -> None:
        for position, node in enumerate(block):
            self.builder.location, self.builder.target = self.source.locate(node), ""
            with self.at(node):
                if isinstance(node, ast.If) and _may_leave(node):
                    # What follows runs only in the branches that do not leave.
                    return self.run_if(node, block[position + 1 :])
                if isinstance(node, ast.Return):
                    return self.run_return(node)
                if isinstance(node, ast.Break):
                    if self.going is None:
                        raise SpecError("a grid has no order to `break` from", "end one program with `continue`")
                    self.variables[self.going] = False
                if isinstance(node, ast.Continue | ast.Break):
                    return None
                self.run_statement(node)
        return None

    def run_return(self, node: ast.Return) -> None:
        self.variables[_RESULT] = node.value and self.evaluate(node.value)
        if self.depth == 0 and self.variables[_RESULT] is not None:
            raise SpecError("a spec returns nothing", "store the result in an output: `out[...] = value`")

    def run_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr():
                if is_run_time(self.evaluate(node.value)) and not self.has_effect(node.value):
                    raise SpecError("this value is not used", "assign it to a variable; no operation works in place")
            case (
                ast.Assign(targets=[target, *_], value=ast.expr() as source)
                | ast.AnnAssign(target=target, value=ast.expr() as source)
            ):
                self.builder.target = target.id if isinstance(target, ast.Name) else ""
                value = self.evaluate(source)
                for each_target in node.targets if isinstance(node, ast.Assign) else [target]:
                    self.assign(each_target, value)
            case ast.AugAssign():
                self.assign(node.target, self.binary(node.op, self.evaluate(node.target), self.evaluate(node.value)))
            case ast.If():
                self.run_if(node, [])
            case ast.For():
                self.run_for(node)
            case ast.While():
                self.run_while(node)
            case _:
                what, help = _UNSUPPORTED.get(type(node), ("this statement", "use assignments, `for` and `if`"))
                raise SpecError(f"{what} is not part of the spec language", help)

    def has_effect(self, node: ast.expr) -> bool:
        function = self.evaluate(node.func) if isinstance(node, ast.Call) else None
        return isinstance(function, api.Inline) or function in (api.atomic_add, api.atomic_max, api.atomic_min)

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            match target:
                case ast.Name():
                    self.bind(target.id, value)
                case ast.Tuple() | ast.List():
                    self.unpack(target.elts, items_of(value))
                case ast.Subscript():
                    owner = self.evaluate(target.value)
                    if isinstance(owner, ir.Tensor):
                        indexing.store(self.builder, owner, self.evaluate(target.slice), value)
                    elif isinstance(owner, ir.Value) and owner.axes and isinstance(target.value, ast.Name):
                        changed = tile_parts.with_part(self.builder, owner, self.evaluate(target.slice), value)
                        self.bind(target.value.id, changed)
                    else:
                        raise SpecError(
                            f"{describe(owner)} cannot be changed in part",
                            "assign to a tensor, or to a variable that holds a tile, with one subscript: `out[i, j]`",
                        )
                case _:
                    raise SpecError("this cannot be assigned to", "assign to a variable, or to part of a tensor")

    def bind(self, name: str, value: Any) -> None:
        if name in self.outputs and isinstance(value, ir.Value):
            raise SpecError(
                f"this renames `{name}`, and writes nothing to it", f"store with a subscript: `{name}[...] =`"
            )
        if isinstance(value, ir.Value) and not value.name:
            self.builder.names.setdefault(value, name)
        self.variables[name] = replace(value, name=name) if isinstance(value, Known) and not value.name else value

    def unpack(self, targets: list[ast.expr], items: tuple[Any, ...]) -> None:
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                end = len(items) - (len(targets) - at - 1)
                items = (*items[:at], items[at:end], *items[end:])
        if len(items) != len(targets):
            raise SpecError(f"{len(targets)} names cannot take {len(items)} values", "give one name for each value")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def run_if(self, node: ast.If, rest: list[ast.stmt]) -> None:
        holds = self.condition(node.test, "`pk.where(condition, x, y)`")
        self.branch(holds, *(functools.partial(self.run_block, arm + rest) for arm in (node.body, node.orelse)))

    def branch(self, holds: Operand, then: Callable[[], None], otherwise: Callable[[], None] = lambda: None) -> None:
        builder, location = self.builder, self.builder.location
        if isinstance(holds, bool):
            (then if holds else otherwise)()
            return
        condition, before = builder.value(holds), self.variables
        blocks, outcomes = (Block(), Block()), []
        for block, run_arm in zip(blocks, (then, otherwise), strict=True):
            self.variables = dict(before)
            with builder.inside(block):
                run_arm()
            outcomes.append(self.variables)
        self.variables, builder.location, merges = {}, location, []
        for name in outcomes[0] | outcomes[1]:
            missing = Unavailable(f"`{name}` is set in only one branch of an `if`", "give it a value before the `if`")
            if_true, if_false = (outcome.get(name, missing) for outcome in outcomes)
            self.variables[name] = variables.merged(builder, name, if_true, if_false)
            for result, first, second in variables.changes(self.variables[name], if_true, if_false):
                merges.append(ir.Merge(self.fit(blocks[0], first, result), self.fit(blocks[1], second, result), result))
        builder.emit(
            ir.Branch(condition, tuple(blocks[0].statements), tuple(blocks[1].statements), tuple(merges), location)
        )

    def fit(self, block: Block, source: Operand, like: ir.Value) -> ir.Value:
        with self.builder.inside(block):
            return self.builder.broadcast(source, like.dtype, like.axes)

    def refuse_other_exits(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise SpecError("a loop's `else` is not part of the spec language", "put the code after the loop")
        if returns := [inner for inner in ast.walk(node) if isinstance(inner, ast.Return)]:
            help = "leave the loop with `break`, and return after it"
            raise SpecError("`return` cannot be inside a loop", help, self.source.locate(returns[0]))

    def run_while(self, node: ast.While) -> None:
        self.refuse_other_exits(node)
        going = _going(node)
        self.variables[going] = self.condition(node.test, "`pk.any(...)` or `pk.all(...)`")
        before = dict(self.variables)
        if before[going] is False:
            return
        try:
            self.run_loop(node, Steps(0, ir.ENDLESS))
        except NeedsConstant:
            self.variables = before
            for turn in itertools.count():
                if self.variables[going] is False:
                    break
                if self.variables[going] is not True or turn == UNROLL_LIMIT:
                    raise
                self.run_turn(node)

    def run_turn(self, node: ast.For | ast.While, begin: Callable[[], None] = lambda: None) -> None:
        """One iteration. It does nothing once the loop has ended, so that no pass need know how loops end."""
        going, outer = _going(node), self.going

        def test_again(test: ast.expr) -> None:
            self.builder.location = self.source.locate(node)
            self.variables[going] = self.condition(test, "`pk.any(...)` or `pk.all(...)`")

        def run() -> None:
            self.variables[going], self.going = True, going
            try:
                begin()
                self.run_block(node.body)
            finally:
                self.going = outer
            if isinstance(node, ast.While):
                self.branch(self.variables[going], functools.partial(test_again, node.test))

        self.branch(self.variables[going], run)

    def run_for(self, node: ast.For) -> None:
        self.refuse_other_exits(node)
        over, self.variables[_going(node)] = self.evaluate(node.iter), True
        if isinstance(over, GridRange):
            with self.at(node.iter):
                self.run_grid(node, over)
        elif isinstance(over, Steps):
            before, numbers, outer = dict(self.variables), constant_range(over), self.builder.unrollable
            try:
                self.builder.unrollable += numbers is not None
                self.run_loop(node, over)
            except NeedsConstant:
                if numbers is None:
                    raise
                self.variables, self.builder.unrollable = before, outer
                self.unroll(node, numbers)
            finally:
                self.builder.unrollable = outer
        else:
            with self.at(node.iter):
                if isinstance(over, Each):
                    raise SpecError(
                        "pk.each is only for pk.grid", "write `pk.grid(pk.each(n))`, or `range(n)` inside one"
                    )
                items = items_of(over)
            self.unroll(node, items)

    def unroll(self, node: ast.For, items: Iterable[Any]) -> None:
        for item in items:
            self.run_turn(node, functools.partial(self.assign, node.target, item))

    def index_names(self, target: ast.expr, count: int) -> list[str]:
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        if len(parts) != count or not all(isinstance(part, ast.Name) for part in parts):
            raise SpecError(
                f"this loop has {count} {'index' if count == 1 else 'indices'}",
                "give exactly one plain name for each",
                self.source.locate(target),
            )
        return [part.id for part in parts if isinstance(part, ast.Name)]

    def new_index(self, name: str, steps: Steps) -> tuple[ir.LoopAxis | ir.Value, TileIndex | ir.Value]:
        """As the IR has it, and as the spec's variable."""
        index = self.builder.loop_axis(name) if steps.tiled else ir.Value(i64, (), name)
        return index, TileIndex(index) if isinstance(index, ir.LoopAxis) else index

    def run_loop(self, node: ast.For | ast.While, steps: Steps) -> None:
        builder, location, before = self.builder, self.builder.location, self.variables
        going = _going(node)
        (name,) = self.index_names(node.target, 1) if isinstance(node, ast.For) else (f"turn{SERIAL_MARK}",)
        index, variable = self.new_index(name.removesuffix(SERIAL_MARK), steps)
        start, stop, step = (
            (steps.start, steps.stop, steps.step) if isinstance(steps.step, int) else (0, trip_count(builder, steps), 1)
        )
        bounds = builder.convert(start, i64), builder.convert(stop, i64)
        assigned = [*_assigned_names(node.body, before), going]
        inside = {each: before[each] for each in assigned if each in before and each != name}
        # The first trace sees the initial values; each later one sees types wide enough for what the last one left.
        while True:
            self.variables = before | inside | {name: variable}
            with builder.inside(Block()) as body:
                if not isinstance(steps.step, int):
                    self.bind(name, compute(builder, "add", steps.start, compute(builder, "mul", variable, steps.step)))
                self.run_turn(node)
            wider = {
                each: variables.carried(builder, each, index, before[each], value, self.variables[each])
                for each, value in inside.items()
            }
            if all(wider[each] is inside[each] for each in inside):
                break
            inside = wider
        if isinstance(node, ast.While) and inside[going] is before[going]:
            raise SpecError("nothing in this loop can end it", "change what its condition tests, or add a `break`")
        builder.location, carries = location, []
        for each, joined in inside.items():
            for value, initial, updated in variables.changes(joined, before[each], self.variables[each]):
                first = builder.broadcast(initial, value.dtype, value.axes)
                carries.append(ir.Carry(first, value, self.fit(body, updated, value), replace(value), each == going))
        builder.emit(ir.Loop(index, *bounds, tuple(body.statements), tuple(carries), step, location, steps.is_reversed))
        results = {carry.inside: carry.result for carry in carries}
        self.variables = before | _ended(assigned, "set only inside a loop", "give it a value before the loop")
        self.variables |= _ended([name], "the index of a loop that has ended", "use it inside its loop")
        self.variables |= {each: variables.replaced(joined, results) for each, joined in inside.items()}

    def run_grid(self, node: ast.For, grid: GridRange) -> None:
        builder, location, before = self.builder, self.builder.location, self.variables
        if len(builder.blocks) > 1:
            raise NeedsConstant(
                "pk.grid belongs at a spec's top level, outside every loop and run-time `if`",
                "give one grid several sizes, as in `pk.grid(m, n)`, and loop inside it with pk.tiles or range",
            )
        names = self.index_names(node.target, len(grid.dimensions))
        assigned = _assigned_names(node.body, before)
        apart = "a grid's programs are independent; use a new name, or combine them with pk.atomic_add or pk.scratch"
        self.variables = before | _ended(
            [each for each in assigned if each in before], "changed by every program", apart
        )
        indices: list[ir.LoopAxis | ir.Value] = []
        extents: list[Formula] = []
        chunks: list[tuple[ir.LoopAxis | ir.Value, ir.Value, ir.Value]] = []
        with builder.inside(Block(conditional=False)) as outer:
            for name, steps in zip(names, grid.dimensions, strict=True):
                index, self.variables[name] = self.new_index(name, steps)
                if isinstance(steps.stop, ir.Value):
                    chunk, count = ir.Value(i64, (), f"{name}_chunk"), _CHUNKS[bool(chunks)]
                    chunks.append((index, *self.chunk_bounds(steps, chunk, count)))
                    indices.append(chunk)
                    extents.append(count)
                else:
                    indices.append(index)
                    extents.append(at_least_zero(size_formula(steps.stop, "a grid's size"), builder.never_negative))
            with builder.inside(Block(conditional=False)) as inner:
                going, self.going = self.going, None
                self.run_block(node.body)
                self.going = going
        body = tuple(inner.statements)
        for index, start, stop in reversed(chunks):
            body = (ir.Loop(index, start, stop, body, location=location),)
        builder.emit(ir.Grid(tuple(indices), tuple(extents), (*outer.statements, *body), location))
        self.variables = before | _ended(
            [*assigned, *names], "local to each program of a grid", "pass it on through pk.scratch"
        )

    def chunk_bounds(self, steps: Steps, chunk: ir.Value, count: int) -> tuple[ir.Value, ir.Value]:
        """The part of a loaded size that one of `count` programs loops over."""
        builder, granule = self.builder, _CHUNK_GRANULE if steps.tiled else 1
        size = compute(builder, "maximum", builder.convert(steps.stop, i64), 0)
        granules = compute(builder, "floordiv", compute(builder, "add", size, count * granule - 1), count * granule)
        length = compute(builder, "mul", granules, granule) if steps.tiled else granules
        start = compute(builder, "mul", chunk, length)
        return builder.value(start), builder.value(
            compute(builder, "minimum", compute(builder, "add", start, length), size)
        )


def _ended(names: Iterable[str], reason: str, help: str) -> dict[str, Unavailable]:
    return {name: Unavailable(f"`{name}` has no value here: it is {reason}", help) for name in names}


def _going(loop: ast.For | ast.While) -> str:
    """The name of a variable that no spec can name."""
    return f"goes_on{SERIAL_MARK}{loop.lineno}"


def _assigned_names(body: list[ast.stmt], known: Mapping[str, Any]) -> list[str]:
    """With the tiles among `known` of which a part is assigned to."""
    names = []
    for node in (node for statement in body for node in ast.walk(statement)):
        match node:
            case ast.Name(name, ast.Store()):
                names.append(name)
            case ast.Subscript(ast.Name(name), _, ast.Store()) if isinstance(known.get(name), ir.Value):
                names.append(name)
    return list(dict.fromkeys(names))


def _may_leave(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return any(map(_may_leave, node.body + node.orelse))
    return isinstance(node, ast.Return | ast.Continue | ast.Break)
