"""Copies statements, with new values and with other axes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from portkit.ir import nodes as ir
from portkit.ir.building import Writer


class Copier:
    """A pass overrides `let`, `store` or `loop`, and sets `values` where it has something else stand for a result."""

    def __init__(self, axes: Mapping[ir.Axis, ir.Axis] | None = None, writer: Writer | None = None) -> None:
        self.axes, self.writer = dict(axes or {}), writer or Writer()
        self.values: dict[ir.Value, ir.Value] = {}

    def __call__(self, value: ir.Value) -> ir.Value:
        return self.values.get(value, value)

    def shape(self, axes: Iterable[ir.Axis]) -> tuple[ir.Axis, ...]:
        return tuple(self.axes.get(axis, axis) for axis in axes)

    def new(self, value: ir.Value) -> ir.Value:
        self.values[value] = replace(value, axes=self.shape(value.axes))
        return self.values[value]

    def body(self, body: Iterable[ir.Statement]) -> tuple[ir.Statement, ...]:
        with self.writer.nested() as copied:
            self.write(body)
        return tuple(copied)

    def write(self, body: Iterable[ir.Statement]) -> None:
        for statement in body:
            self.writer.location = statement.location
            match statement:
                case ir.Let():
                    self.let(statement)
                case ir.Store():
                    self.store(statement)
                case ir.Loop():
                    self.loop(statement)
                case ir.Branch():
                    self.branch(statement)

    def expression(self, expression: ir.Expression) -> ir.Expression:
        return ir.with_operands(expression, [self(operand) for operand in ir.operands(expression)])

    def let(self, let: ir.Let) -> None:
        self.writer.statements.append(
            replace(let, expression=self.expression(let.expression), result=self.new(let.result))
        )

    def store(self, store: ir.Store) -> None:
        indices, axes = tuple(map(self, store.indices)), self.shape(store.axes)
        old = store.old and self.new(store.old)
        self.writer.statements.append(replace(store, indices=indices, value=self(store.value), axes=axes, old=old))

    def loop(self, loop: ir.Loop) -> None:
        starts = [(self.fitted(carry.initial, carry.inside), self.new(carry.inside)) for carry in loop.carries]
        with self.writer.nested() as body:
            self.write(loop.body)
            updates = [self.fitted(carry.updated, carry.inside) for carry in loop.carries]
        carries = tuple(
            ir.Carry(*start, updated, self.new(carry.result), carry.is_condition)
            for start, updated, carry in zip(starts, updates, loop.carries, strict=True)
        )
        start, stop = self(loop.start), self(loop.stop)
        self.writer.statements.append(replace(loop, start=start, stop=stop, body=tuple(body), carries=carries))

    def branch(self, branch: ir.Branch) -> None:
        with self.writer.nested() as if_true:
            self.write(branch.if_true)
            trues = [self.fitted(merge.if_true, merge.result) for merge in branch.merges]
        with self.writer.nested() as if_false:
            self.write(branch.if_false)
            falses = [self.fitted(merge.if_false, merge.result) for merge in branch.merges]
        merges = tuple(map(ir.Merge, trues, falses, (self.new(merge.result) for merge in branch.merges)))
        arms = tuple(if_true), tuple(if_false)
        self.writer.statements.append(ir.Branch(self(branch.condition), *arms, merges, branch.location))

    def fitted(self, source: ir.Value, variable: ir.Value) -> ir.Value:
        """The copy of `source`, in the shape that the copy of `variable` has."""
        return self(source)
