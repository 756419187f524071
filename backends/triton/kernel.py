"""Lowers one grid of the tile IR to the body of a Triton kernel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from portkit.backends.triton.arguments import Arguments, Parameter
from portkit.backends.triton.ascend.cores import is_ascend
from portkit.backends.triton.axes import Axes, subscript
from portkit.backends.triton.casts import bitcast, cast
from portkit.backends.triton.elementwise import apply
from portkit.backends.triton.lines import Body, Line, Names
from portkit.backends.triton.memory import Memory
from portkit.backends.triton.operands import Binding, Operand, is_fp8, literal, repeatable, tuple_text, type_name, typed
from portkit.backends.triton.takes import take
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import identity
from portkit.ir.dtypes import bf16, f16, f32, f64, i8, i64
from portkit.ir.variant import Variant
from portkit.profiles.capabilities import capabilities_of
from portkit.profiles.model import Profile
from portkit.support.errors import UnsupportedError

_LONGEST_INLINED = 70
_KEEP_DIMS = ", keep_dims=True"
# The shortest inner axis that tl.dot takes, for the types that it takes.
_DOT_DEPTHS = {f16: 16, bf16: 16, f32: 16, f64: 16, i8: 32}


@dataclass(frozen=True)
class Kernel:
    parameters: tuple[Parameter, ...]
    lines: tuple[Line, ...]


def lower_grid(
    grid: ir.Grid,
    tiling: Tiling,
    variant: Variant,
    variables: Mapping[str, str],
    wide: frozenset[ir.Tensor],
    profile: Profile,
) -> Kernel:
    """`variables` has the launcher's name for each tensor, size and scalar."""
    return _Lowering(grid, tiling, variant, variables, wide, profile).lower()


def _inlinable(body: Sequence[ir.Statement], last: Sequence[ir.Value], def_use: DefUse) -> Iterator[ir.Value]:
    """Temporaries whose one use comes before any store or control flow does. `last` are used at the body's end."""
    pending: set[ir.Value] = set()
    for statement in body:
        if isinstance(statement, ir.Loop):
            yield from pending & {statement.start, statement.stop, *(carry.initial for carry in statement.carries)}
            yield from _inlinable(statement.body, [carry.updated for carry in statement.carries], def_use)
        elif isinstance(statement, ir.Branch):
            yield from pending & {statement.condition}
            yield from _inlinable(statement.if_true, [merge.if_true for merge in statement.merges], def_use)
            yield from _inlinable(statement.if_false, [merge.if_false for merge in statement.merges], def_use)
        else:
            yield from pending.intersection(ir.uses(statement))
        if not isinstance(statement, ir.Let):
            pending.clear()
        elif def_use.use_counts[statement.result] == 1 and not statement.result.name:
            pending.add(statement.result)
    yield from pending.intersection(last)


class _Lowering:
    def __init__(
        self,
        grid: ir.Grid,
        tiling: Tiling,
        variant: Variant,
        variables: Mapping[str, str],
        wide: frozenset[ir.Tensor],
        profile: Profile,
    ) -> None:
        self.profile, self.for_ascend = profile, is_ascend(profile)
        self.grid, self.tiling, self.def_use = grid, tiling, DefUse(grid)
        self.body = Body(Names(variables.values()))
        self.arguments = Arguments(self.body, variant, variables, f64 if f64 in profile.dtypes else f32)
        self.axes = Axes(self.body, self.arguments, self.def_use, tiling)
        has_hints = capabilities_of("triton", profile).eviction_hints and not self.def_use.dots
        evicted_first = tiling.read_once if has_hints else frozenset()
        self.memory = Memory(self.body, self.arguments, self.axes, self.def_use, variant, wide, evicted_first)
        self.inlined = set(_inlinable(grid.body, (), self.def_use))
        tests = (branch.condition for branch in self.def_use.statements if isinstance(branch, ir.Branch))
        self.conditions = {value for value in tests if self.def_use.use_counts[value] == 1}
        self.values: dict[ir.Value, Operand] = {}

    def lower(self) -> Kernel:
        with self.axes.within_grid(self.grid, in_turns=self.for_ascend) as scalars:
            self.values.update(scalars)
            self.block(self.grid.body)
        lines = self.body.finish()
        return Kernel(self.arguments.used_by({name for line in lines for name in line.reads}), tuple(lines))

    def full_type(self, value: ir.Value) -> Operand:
        return typed(self.values[value], value.dtype)

    def block(self, body: Sequence[ir.Statement]) -> None:
        spare = set()
        for statement in body:
            match statement:
                case ir.Let(result, expression):
                    self.require_dtype(statement)
                    operand = self.expression(expression, result)
                    longest = _LONGEST_INLINED + len(_KEEP_DIMS) * isinstance(expression, ir.Reduce)
                    if not (operand.simple or (result in self.inlined and len(operand.text) <= longest)):
                        operand = self.body.bind(operand, result.name or _describe(expression))
                        if self.def_use.use_counts[result] == 1:
                            spare.add(result)
                    self.values[result] = operand
                case ir.Store():
                    indices = [self.values[index] for index in statement.indices]
                    if self.for_ascend or not self.memory.count(statement, indices, self.tiling.shape(statement.axes)):
                        old = self.memory.store(statement, indices, self.values[statement.value])
                        self.values |= dict.fromkeys(ir.variables(statement), old)
                case ir.Loop():
                    self.loop(statement, spare)
                case ir.Branch():
                    self.branch(statement)

    def require_dtype(self, let: ir.Let) -> None:
        """Tensors and tiles were looked at before. What is left is arithmetic on scalars that the host cannot do."""
        if let.result.dtype == f64 and f64 not in self.profile.dtypes:
            message = f"this is worked out in f64 within the kernel, which {self.profile.name} lacks"
            raise UnsupportedError(message, "cast its operands with .to(pk.f32)", let.location)

    def loop(self, loop: ir.Loop, spare: set[ir.Value]) -> None:
        """`spare` has the values whose variables only their one user needs, and so may overwrite."""
        start, stop = self.values[loop.start], self.body.share(self.values[loop.stop], "stop")
        for carry in loop.carries:
            variable = Operand(self.full_type(carry.initial).text, carry.inside.dtype, simple=True)
            if not (carry.initial in spare and variable.text == self.values[carry.initial].text):
                variable = self.body.bind(variable, carry.inside.name or carry.result.name or "carried")
            self.values[carry.inside] = self.values[carry.result] = variable
        # Pipelining would fetch a later turn's tile before this turn has stored to it.
        stores = (statement for statement in ir.walk(loop.body) if isinstance(statement, ir.Store))
        header, counter = self.axes.loop_header(loop, start, stop, not any(map(self.memory.needs_barriers, stores)))
        updates = {}
        if loop.condition:
            # Triton has no `break`.
            self.body.add(typed(start, counter.dtype).text, counter.text)
            counter, step = replace(counter, bare=False), literal(loop.step * self.tiling.step(loop.index), i64)
            header = f"while {self.values[loop.condition].text} & ({counter.text} {'<>'[loop.step < 0]} {stop.text}):"
            updates[counter.text] = Operand(f"{counter.text} + {step.text}", counter.dtype, Binding.SUM)
        with self.body.block(header):
            if isinstance(loop.index, ir.Value):
                self.values[loop.index] = counter
            else:
                self.axes.enter_loop(loop.index, counter, start, stop)
            self.block(loop.body)
            self.body.update({self.values[x.inside].text: self.full_type(x.updated) for x in loop.carries} | updates)

    def branch(self, branch: ir.Branch) -> None:
        variables = [self.body.names(merge.result.name or "chosen") for merge in branch.merges]
        for header, body, results in (
            (f"if {self.values[branch.condition].text}:", branch.if_true, [m.if_true for m in branch.merges]),
            ("else:", branch.if_false, [m.if_false for m in branch.merges]),
        ):
            with self.body.block(header):
                self.block(body)
                for variable, result in zip(variables, results, strict=True):
                    self.body.add(self.full_type(result).text, variable)
        for variable, merge in zip(variables, branch.merges, strict=True):
            self.values[merge.result] = Operand(variable, merge.result.dtype, simple=True)

    def expression(self, node: ir.Expression, result: ir.Value) -> Operand:
        operands = [self.values[operand] for operand in ir.operands(node)]
        operand = self.emit(node, result, operands)
        is_test = operand.binding == Binding.COMPARISON and not result.axes
        return repeatable(operand) if is_test and result not in self.conditions else operand

    def emit(self, node: ir.Expression, result: ir.Value, operands: Sequence[Operand]) -> Operand:
        match node:
            case ir.Host():
                return self.arguments.host(node.formula, result.dtype, result.name)
            case ir.Positions():
                return self.axes.tile(result.axes[0]).positions
            case ir.TileEdge():
                return self.axes.edge(node)
            case ir.Elementwise("div") if result.dtype == f32 and self.for_ascend:
                return Operand(f"_divide({', '.join(typed(one, f32).text for one in operands)})", f32)
            case ir.Elementwise("div", (_, divisor)) if result.dtype == f32 and divisor.axes != result.axes:
                arguments = ", ".join(typed(one, f32).text for one in operands)
                return Operand(f"_divide_by_shared({arguments}, {result not in self.def_use.only_narrowed})", f32)
            case ir.Elementwise():
                return apply(node.operation, node.operands[-1].dtype, *operands)
            case ir.Cast():
                return cast(operands[0], result.dtype)
            case ir.Bitcast():
                return bitcast(operands[0], node.source.dtype, result.dtype)
            case ir.Rearrange():
                return self.rearrange(node, result)
            case ir.Broadcast():
                return self.broadcast(operands[0], node.source.axes, result.axes)
            case ir.Reduce():
                return self.reduce(node, keep=True)
            case ir.Scan():
                source = self.full_type(node.source)
                if self.tiling.sizes[result.axes[node.dim]] == 1:
                    return source
                return Operand(f"tl.cumsum({source.text}, axis={node.dim})", result.dtype)
            case ir.Dot():
                return self.dot(node)
            case ir.Take():
                return take(node, result, operands, self.axes, self.tiling)
        assert isinstance(node, ir.Load), "passes have expanded the other nodes"
        return self.memory.load(node, operands, result.axes, as_fp8=self.only_feeds_fp8_dot(result))

    def broadcast(self, source: Operand, before: Sequence[ir.Axis], after: Sequence[ir.Axis]) -> Operand:
        if before == after:
            return source
        shape = self.axes.shape(after)
        if before:
            text = f"tl.broadcast_to({source.text}, {shape})"
        elif source.simple and source.text.startswith("tl.full((), "):
            text = source.text.replace("()", shape, 1)
        elif source.text in ("0", "0.0"):
            text = f"tl.zeros({shape}, {type_name(source.dtype)})"
        else:
            text = f"tl.full({shape}, {source.text}, {type_name(source.dtype)})"
        return Operand(text, source.dtype, known=source.known)

    def rearrange(self, node: ir.Rearrange, result: ir.Value) -> Operand:
        source, dims = self.values[node.source], list(range(len(node.source.axes)))
        if not dims:
            return self.broadcast(source, (), result.axes)
        origin = self.def_use.definitions.get(node.source)
        # If the reduction has no variable, it was not emitted and can be written anew.
        if isinstance(origin, ir.Reduce) and origin.dim not in node.order and not source.simple:
            source = self.reduce(origin, keep=False)
            dims.remove(origin.dim)
        kept = [dim for dim in node.order if dim is not None]
        if len(kept) < len(dims):
            shape = self.axes.shape([node.source.axes[dim] for dim in sorted(kept)])
            to_scalar = self.for_ascend and not kept
            source = source.respelled(f"_only({source.text})" if to_scalar else f"tl.reshape({source.text}, {shape})")
        if not kept:
            return self.broadcast(source, (), result.axes)
        if kept != sorted(kept):
            order = "" if len(kept) == 2 else f", {tuple_text([str(sorted(kept).index(dim)) for dim in kept])}"
            source = source.respelled(f"tl.trans({source.text}{order})")
        return subscript(source, node.order)

    def padded(self, value: ir.Value, dim: int, source: Operand, fill: int | float) -> Operand:
        """`source`, which stands for `value`, with `fill` for the elements along `dim` that do not exist."""
        exists = self.axes.exists(value.axes, dim)
        if exists is None or (fill == 0 and source.zero_padded):
            return source
        filler = cast(literal(fill, source.dtype.compute), source.dtype)
        return apply("where", source.dtype, exists, source, filler)

    def reduce(self, node: ir.Reduce, keep: bool) -> Operand:
        dtype = node.source.dtype
        source = self.padded(node.source, node.dim, self.full_type(node.source), identity(node.kind, dtype))
        function = f"_{node.kind}" if dtype.is_float and node.kind != "sum" else f"tl.{node.kind}"
        text = f"{function}({source.text}, axis={node.dim}{_KEEP_DIMS if keep else ''})"
        if dtype.is_float and not keep and self.looks_like_accumulation(node):
            return Operand(f"{text} + 0.0", dtype, Binding.SUM)
        return Operand(text, dtype)

    def looks_like_accumulation(self, node: ir.Reduce) -> bool:
        """Whether it updates a carry, but not as `total += sum(...)` does with a total that nothing else reads.

        Triton's OptimizeThreadLocality takes any such update for that one, and then crashes or reorders it.
        """
        definitions, combiner = self.def_use.definitions, {"sum": "add", "max": "maximum", "min": "minimum"}[node.kind]
        for carry in (carry for loop in self.def_use.loops.values() for carry in loop.carries):
            if isinstance(update := definitions.get(carry.updated), ir.Elementwise):
                views = (view for view in map(definitions.get, update.operands) if isinstance(view, ir.Rearrange))
                is_plain = carry.inside in update.operands and self.def_use.use_counts[carry.inside] == 1
                if any(definitions.get(view.source) is node for view in views):
                    is_direct = len(node.source.axes) > 1 and self.def_use.use_counts[carry.updated] == 1
                    return is_direct and not (is_plain and update.operation == combiner)
        return False

    def dot(self, node: ir.Dot) -> Operand:
        total = self.full_type(node.accumulator)
        sides, native = [], self.is_native_fp8(node)
        for value, dim in ((node.left, 1), (node.right, 0)):
            side = self.full_type(value)
            side = self.padded(value, dim, cast(side, f16) if is_fp8(side.dtype) and not native else side, 0)
            if side.dtype == f64 and any(origin.dtype.bytes < 8 for origin in self.loads_behind(value)):
                side = side.respelled(f"_widened_operand({side.text})")
            if len(side.text) >= _LONGEST_INLINED // 2:
                side = self.body.share(side, self.tile_name(value))
            sides.append(side)
        left, right = sides
        if native:
            return Operand(f"_{left.dtype}_dot({left.text}, {right.text}, {total.text})", total.dtype)
        # Huawei's compiler crashes on some matmuls of vectors.
        is_thin = self.for_ascend and ir.UNIT in node.accumulator.axes
        if is_thin or self.tiling.sizes[node.left.axes[1]] < _DOT_DEPTHS.get(left.dtype, i64.limits[1]):
            left, right = (typed(cast(side, total.dtype), total.dtype) for side in sides)
            return Operand(f"_short_dot({left.text}, {right.text}, {total.text})", total.dtype)
        options = {
            f32: f', input_precision="{"tf32" if node.precision == "tf32" and not self.for_ascend else "ieee"}"',
            f64: ', input_precision="ieee", out_dtype=tl.float64',
            i8: ", out_dtype=tl.int32",
        }
        function = "_bf16_dot" if left.dtype == bf16 else "tl.dot"
        return Operand(f"{function}({left.text}, {right.text}, {total.text}{options.get(left.dtype, '')})", total.dtype)

    def is_native_fp8(self, dot: ir.Dot) -> bool:
        has_instruction = any(instruction.operand == dot.left.dtype for instruction in self.profile.instructions)
        return is_fp8(dot.left.dtype) and has_instruction and self.tiling.sizes[dot.left.axes[1]] >= _DOT_DEPTHS[i8]

    def only_feeds_fp8_dot(self, value: ir.Value) -> bool:
        sides = (
            side for dot in self.def_use.dots.values() if self.is_native_fp8(dot) for side in (dot.left, dot.right)
        )
        uses = self.def_use.use_counts
        return any(self.def_use.untransposed(side)[0] is value and uses[side] == uses[value] == 1 for side in sides)

    def loads_behind(self, value: ir.Value) -> list[ir.Value]:
        return [one for one in self.def_use.sources(value) if isinstance(self.def_use.definitions.get(one), ir.Load)]

    def tile_name(self, value: ir.Value) -> str:
        while not value.name and isinstance(node := self.def_use.definitions.get(value), ir.Rearrange | ir.Cast):
            value = node.source
        return f"{value.name}_tile" if value.name else _describe(self.def_use.definitions.get(value))


def _describe(node: ir.Expression | None) -> str:
    """A name for a temporary."""
    match node:
        case ir.Load():
            return f"{node.tensor.name}_tile"
        case ir.Reduce():
            return f"tile_{node.kind}"
        case ir.Dot():
            return "product"
    return "part"
