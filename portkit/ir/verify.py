"""Checks the invariants that `nodes` states. A failure is a fault in whatever made the IR, never the user's."""

from collections.abc import Iterable

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, i8, i64
from portkit.ir.formulas import Formula, names_in
from portkit.ir.operations import NUMBERS, OPERATIONS
from portkit.ir.printer import format_axes, format_program

Scope = set[ir.Value | ir.LoopAxis]


class InvalidProgram(AssertionError):
    pass


def verify(program: ir.Program, *, grids_may_share: bool = False) -> None:
    """The grids that a pass has made out of one may define the same values."""
    verifier = _Verifier(program, grids_may_share)
    try:
        verifier.check_program()
    except InvalidProgram as error:
        raise InvalidProgram(f"{error} (at {verifier.place})\n{format_program(program)}") from None


def _check(holds: object, fault: str) -> None:
    if not holds:
        raise InvalidProgram(fault)


def _type(value: ir.Value) -> tuple[DType, tuple[ir.Axis, ...]]:
    return value.dtype, value.axes


def _check_fit(values: Iterable[ir.Value], axes: tuple[ir.Axis, ...], *, spanning: bool) -> None:
    tiles = [value.axes for value in values if value.axes]
    _check(all(len(tile) == len(axes) for tile in tiles), "an operand is neither a scalar nor of the result's rank")
    for dim, axis in enumerate(axes):
        found = {tile[dim] for tile in tiles} | {ir.UNIT}
        _check(found <= {axis, ir.UNIT}, "an operand's axis is neither the result's nor UNIT")
        _check(not spanning or axis in found, "the operands do not span the result")


class _Verifier:
    def __init__(self, program: ir.Program, grids_may_share: bool) -> None:
        self.program, self.grids_may_share = program, grids_may_share
        self.host_names = {*program.sizes, *(name for name, _ in program.scalars)}
        self.defined: Scope = set()
        self.place = "the top"

    def check_program(self) -> None:
        tensors = self.program.tensors
        _check(len({tensor.name for tensor in tensors}) == len(tensors), "two tensors share a name")
        self.check_formulas(size for tensor in tensors for size in tensor.shape)
        self.check_formulas(requirement.condition for requirement in self.program.requirements)
        for grid in self.program.grids:
            _check(len(grid.indices) == len(grid.extents), "a grid needs one extent for each index")
            self.check_formulas(grid.extents)
            if self.grids_may_share:
                self.defined.clear()
            scope: Scope = set()
            for index in grid.indices:
                self.define_index(index, scope)
            self.check_body(grid.body, scope)

    def check_formulas(self, formulas: Iterable[Formula]) -> None:
        for formula in formulas:
            _check(self.host_names.issuperset(names_in(formula)), f"`{formula}` has a name that the host lacks")

    def define(self, item: ir.Value | ir.LoopAxis, scope: Scope) -> None:
        _check(item not in self.defined, f"`{item.name}` is defined twice")
        if isinstance(item, ir.Value):
            self.check_axes(item.axes, scope)
        self.defined.add(item)
        scope.add(item)

    def define_index(self, index: ir.Value | ir.LoopAxis, scope: Scope) -> None:
        _check(isinstance(index, ir.LoopAxis) or _type(index) == (i64, ()), "a scalar index is not an i64 scalar")
        self.define(index, scope)

    def check_axes(self, axes: tuple[ir.Axis, ...], scope: Scope) -> None:
        self.check_formulas(axis.size for axis in axes if isinstance(axis, ir.WholeAxis))
        _check(all(axis in scope for axis in axes if isinstance(axis, ir.LoopAxis)), "an axis is outside its loop")

    def check_body(self, body: tuple[ir.Statement, ...], scope: Scope) -> Scope:
        """Returns what is in scope at its end."""
        scope = set(scope)
        for statement in body:
            self.place = f"a {type(statement).__name__} from {statement.location}"
            match statement:
                case ir.Let(result=result):
                    self.place += f", giving {result.name or 'a'}: {result.dtype}{format_axes(result.axes)}"
                    _check(scope.issuperset(ir.uses(statement)), "an operand is not in scope")
                    self.check_expression(statement.expression, result, scope)
                    self.define(result, scope)
                case ir.Store():
                    _check(scope.issuperset(ir.uses(statement)), "an operand is not in scope")
                    _check(statement.tensor.role != "input", "an input is written")
                    _check(statement.value.dtype == statement.tensor.dtype, "the value lacks the tensor's dtype")
                    self.check_axes(statement.axes, scope)
                    self.check_access(statement.tensor, statement.indices, statement.axes)
                    _check_fit([statement.value], statement.axes, spanning=False)
                    if old := statement.old:
                        _check(statement.atomic and _type(old) == (statement.tensor.dtype, statement.axes), "bad `old`")
                        self.define(old, scope)
                case ir.Loop():
                    self.check_loop(statement, scope)
                case ir.Branch():
                    self.check_branch(statement, scope)
        return scope

    def check_loop(self, loop: ir.Loop, scope: Scope) -> None:
        _check(all(bound in scope and _type(bound) == (i64, ()) for bound in (loop.start, loop.stop)), "bad bounds")
        _check(loop.step == 1 if isinstance(loop.index, ir.LoopAxis) else loop.step != 0, "bad step")
        _check(not loop.is_reversed or isinstance(loop.index, ir.LoopAxis), "a range is reversed by its step")
        _check(not loop.condition or _type(loop.condition) == (boolean, ()), "bad condition")
        inner = set(scope)
        for carry in loop.carries:
            _check(carry.initial in scope, "a carry's initial value is not in scope")
            types = set(map(_type, (carry.initial, carry.inside, carry.updated, carry.result)))
            _check(len(types) == 1, f"the carry `{carry.inside.name}` changes type")
            self.define(carry.inside, inner)
        self.define_index(loop.index, inner)
        inner = self.check_body(loop.body, inner)
        for carry in loop.carries:
            _check(carry.updated in inner, "a carry's updated value is not in scope")
            self.define(carry.result, scope)

    def check_branch(self, branch: ir.Branch, scope: Scope) -> None:
        _check(branch.condition in scope and _type(branch.condition) == (boolean, ()), "bad condition")
        if_true, if_false = self.check_body(branch.if_true, scope), self.check_body(branch.if_false, scope)
        for merge in branch.merges:
            _check(merge.if_true in if_true and merge.if_false in if_false, "a merged value is not in its arm's scope")
            _check(_type(merge.if_true) == _type(merge.if_false) == _type(merge.result), "a merge changes type")
            self.define(merge.result, scope)

    def check_access(self, tensor: ir.Tensor, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]) -> None:
        _check((tensor.flattens or tensor) in self.program.tensors, f"`{tensor.name}` is not the program's")
        _check([index.dtype for index in indices] == [i64] * len(tensor.shape), "each axis needs one i64 index")
        _check_fit(indices, axes, spanning=True)

    def check_expression(self, node: ir.Expression, result: ir.Value, scope: Scope) -> None:
        match node:
            case ir.Host():
                _check(not result.axes, "a host value is not a scalar")
                self.check_formulas([node.formula])
            case ir.Positions():
                _check(result.dtype == i64 and len(result.axes) == 1, "positions are i64 along one axis")
            case ir.TileEdge():
                _check(_type(result) == (i64, ()) and node.axis in scope, "a tile's edge is an i64 scalar in its loop")
            case ir.Elementwise():
                _check_elementwise(node, result)
            case ir.Cast() | ir.Bitcast():
                _check(node.source.axes == result.axes, "a conversion changes axes")
                _check(isinstance(node, ir.Cast) or node.source.dtype.bytes == result.dtype.bytes, "widths differ")
            case ir.Rearrange(source=source):
                kept = [dim for dim in node.order if dim is not None]
                _check(len(set(kept)) == len(kept) and set(kept) <= set(range(len(source.axes))), "bad order")
                _check(all(dim in kept or axis == ir.UNIT for dim, axis in enumerate(source.axes)), "an axis is lost")
                axes = tuple(ir.UNIT if dim is None else source.axes[dim] for dim in node.order)
                _check(_type(result) == (source.dtype, axes), "the result is not the source rearranged")
            case ir.Broadcast():
                _check(node.source.dtype == result.dtype, "a broadcast changes dtype")
                _check_fit([node.source], result.axes, spanning=False)
            case ir.Repeat(source, dim):
                _check(_type(result) == (source.dtype, ir.with_axis(source.axes, dim, result.axes[dim])), "bad result")
            case ir.Reduce(source=source) | ir.Scan(source=source):
                _check(source.dtype in NUMBERS and 0 <= node.dim < len(source.axes), "bad source or axis")
                expected = _type(source)
                if isinstance(node, ir.Reduce):
                    axes = (*source.axes[: node.dim], ir.UNIT, *source.axes[node.dim + 1 :])
                    expected = (i64 if node.kind == "argmax" else source.dtype, axes)
                _check(_type(result) == expected, "the result's type does not follow from the source's")
            case ir.Combine(kind, combiner, sources, dim, part):
                _check(len({source.axes for source in sources}) == 1, "the sources differ in their axes")
                sides = (sources, combiner.firsts, combiner.thens, combiner.results)
                _check(len({tuple(x.dtype for x in side) for side in sides}) == 1, "the combiner changes a dtype")
                axes = ir.with_axis(sources[0].axes, dim, ir.UNIT) if kind == "reduce" else sources[0].axes
                _check(_type(result) == (sources[part].dtype, axes), "the result's type does not follow")
            case ir.Take(source, dims, indices):
                _check([index.dtype for index in indices] == [i64] * len(dims), "each dimension needs one i64 index")
                _check(source.axes and source.dtype == result.dtype, "bad source")
                axes = tuple(ir.UNIT if dim in dims else axis for dim, axis in enumerate(source.axes))
                _check_fit([ir.Value(i64, axes), *indices], result.axes, spanning=True)
            case ir.ArgSort(source, dim):
                _check(source.dtype in NUMBERS and isinstance(source.axes[dim], ir.WholeAxis), "bad source or axis")
                _check(_type(result) == (i64, ir.with_axis(source.axes, dim, result.axes[dim])), "bad result")
            case ir.Dot(left=left, right=right):
                _check(len(left.axes) == len(right.axes) in (2, 3), "bad ranks")
                _check(left.axes[-1] == right.axes[-2] and left.axes[:-2] == right.axes[:-2], "bad inner axes")
                _check(left.dtype == right.dtype and (left.dtype.is_float or left.dtype == i8), "bad operand dtypes")
                expected = (left.dtype.compute, (*left.axes[:-1], right.axes[-1]))
                _check(_type(result) == _type(node.accumulator) == expected, "bad accumulator or result")
            case ir.Load():
                _check(result.dtype == node.tensor.dtype, "a load changes dtype")
                self.check_access(node.tensor, node.indices, result.axes)


def _check_elementwise(node: ir.Elementwise, result: ir.Value) -> None:
    _check(node.operation in OPERATIONS, f"`{node.operation}` is not an operation")
    operation, dtypes = OPERATIONS[node.operation], [operand.dtype for operand in node.operands]
    _check(len(dtypes) == operation.arity, "wrong number of operands")
    if node.operation == "where":
        _check(dtypes.pop(0) == boolean, "the condition is not bool")
    _check(len(set(dtypes)) == 1 and dtypes[0] in operation.dtypes, f"`{node.operation}` cannot take {dtypes}")
    _check(result.dtype == (operation.result or dtypes[0]), "wrong result dtype")
    _check_fit(node.operands, result.axes, spanning=True)
