"""Turns a spec's top level, with code between its grids, into self-contained grids with no dead values."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import i64
from portkit.language.builder import Block, Builder, unique_name
from portkit.language.sizes import at_least_zero
from portkit.language.values import SERIAL_MARK

Body = tuple[ir.Statement, ...]


def assemble(builder: Builder) -> tuple[ir.Grid, ...]:
    """Code outside the grids runs once, in a grid of its own. Later grids compute its values again, or load them."""
    items: list[ir.Statement | ir.Grid] = [*builder.first_grids, *builder.blocks.pop().statements]
    declared = set(builder.scratch)
    grids: list[ir.Grid] = []
    prelude: list[ir.Statement] = []
    outside: list[ir.Statement] = []
    for position, item in enumerate([*items, ir.Grid((), (), ())]):
        if isinstance(item, ir.Grid):
            location = outside[-1].location if outside else None
            # The index's name is part of the digests in users' locks.
            grids.append(ir.Grid((ir.Value(i64, (), "cell"),), (1,), tuple(outside), location))
            grids.append(dataclasses.replace(item, body=(*prelude, *item.body)))
            outside = list(prelude)
        elif _can_repeat(item, items[position:]):
            outside.append(item)
            prelude.append(item)
        else:
            outside.append(item)
            for result in _results(item):
                saving, loading = _spill(builder, result)
                outside += saving
                prelude += loading
    kept: list[ir.Grid] = []
    unread = set(builder.scratch) - declared
    for grid in reversed(grids):
        body = without_dead_values(tuple(part for part in grid.body if getattr(part, "tensor", None) not in unread))
        unread -= loaded_tensors(body)
        if body:
            kept.insert(0, dataclasses.replace(grid, body=body))
    axis_names: set[str] = set()
    return tuple(_renamed(grid, builder.names, axis_names) for grid in kept)


def loaded_tensors(body: Body) -> set[ir.Tensor]:
    expressions = (statement.expression for statement in ir.walk(body) if isinstance(statement, ir.Let))
    return {expression.tensor for expression in expressions if isinstance(expression, ir.Load)}


def stored_tensors(body: Body) -> set[ir.Tensor]:
    return {statement.tensor for statement in ir.walk(body) if isinstance(statement, ir.Store)}


def _can_repeat(statement: ir.Statement, from_here: Sequence[ir.Statement | ir.Grid]) -> bool:
    """Whether every later program would cheaply get the same values from it."""
    for part in ir.walk((statement,)):
        costly = isinstance(part, ir.Let) and isinstance(part.expression, ir.Collective)
        if costly or isinstance(part, ir.Store | ir.Loop):
            return False
    read = loaded_tensors((statement,))
    return not read or not any(
        read & stored_tensors(item.body if isinstance(item, ir.Grid) else (item,)) for item in from_here
    )


def _results(statement: ir.Statement) -> list[ir.Value]:
    match statement:
        case ir.Let():
            return [statement.result]
        case ir.Loop():
            return [carry.result for carry in statement.carries]
        case ir.Branch():
            return [merge.result for merge in statement.merges]
    return list(ir.variables(statement))


def _spill(builder: Builder, value: ir.Value) -> tuple[list[ir.Statement], list[ir.Statement]]:
    """Statements that save a top-level value in scratch, and statements that define it again from there."""
    sizes = [at_least_zero(axis.size, builder.never_negative) for axis in value.axes if isinstance(axis, ir.WholeAxis)]
    name = value.name or builder.names.get(value, "value")
    tensor = builder.new_scratch(f"saved_{name}", value.dtype, tuple(sizes) or (1,))
    builder.location, dims = None, range(len(sizes))
    with builder.inside(Block()) as saving:
        indices = _whole_indices(builder, value.axes, dims)
        builder.emit(ir.Store(tensor, indices, value, value.axes))
    with builder.inside(Block()) as loading:
        builder.emit(ir.Let(value, ir.Load(tensor, _whole_indices(builder, value.axes, dims))))
    return saving.statements, loading.statements


def _whole_indices(builder: Builder, axes: tuple[ir.Axis, ...], dims: range) -> tuple[ir.Value, ...]:
    orders = ([0 if other == dim else None for other in dims] for dim in dims)
    indices = tuple(builder.rearrange(builder.positions(axis), order) for axis, order in zip(axes, orders, strict=True))
    return indices or (builder.value(0),)


def _renamed(grid: ir.Grid, names: dict[ir.Value, str], axis_names: set[str]) -> ir.Grid:
    """A copy that shares no value with another grid, with the spec's names on its values and axes."""
    copies: dict[object, object] = {}

    def once(original: object, make: Callable[[], object]) -> object:
        if original not in copies:
            copies[original] = make()
        return copies[original]

    def copy(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(copy, node))
        if isinstance(node, ir.LoopAxis):
            return once(node, lambda: ir.LoopAxis(unique_name(node.name.partition(SERIAL_MARK)[0], axis_names)))
        if isinstance(node, ir.Value):
            return once(node, lambda: ir.Value(node.dtype, copy(node.axes), node.name or names.get(node, "")))
        if type(node).__module__ != ir.__name__ or isinstance(node, ir.Tensor | ir.Combiner):
            return node
        return type(node)(*(copy(getattr(node, field.name)) for field in dataclasses.fields(node)))

    renamed: ir.Grid = copy(grid)
    return renamed
