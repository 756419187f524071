"""The tile IR as text, for people and for tests."""

from collections import Counter

from portkit.ir import nodes as ir


def format_program(program: ir.Program) -> str:
    parameters = [f"{tensor.name}: {_tensor_type(tensor)}" for tensor in program.tensors if tensor.role != "scratch"]
    parameters += [f"{name}: {dtype}" for name, dtype in program.scalars]
    parameters += [f"{name} = {value}" for name, value in program.constants]
    lines = [f"program {program.name}({', '.join(parameters)}):"]
    lines += [f"  {tensor.name}: {_tensor_type(tensor)}" for tensor in program.tensors if tensor.role == "scratch"]
    lines += [f"  require {requirement.condition}" for requirement in program.requirements]
    for grid in program.grids:
        lines += _indented(Printer().grid(grid))
    return "\n".join(lines)


def format_axes(axes: tuple[ir.Axis, ...]) -> str:
    """A loop's tile by its name, and a whole axis as `:size`."""
    names = (
        axis.name if isinstance(axis, ir.LoopAxis) else "1" if axis == ir.UNIT else f":{axis.size}" for axis in axes
    )
    return f"[{', '.join(names)}]" if axes else ""


def _tensor_type(tensor: ir.Tensor) -> str:
    return f"{tensor.role} {tensor.dtype}[{', '.join(map(str, tensor.shape))}]"


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class Printer:
    def __init__(self) -> None:
        self.names: dict[ir.Value, str] = {}
        self.counts: Counter[str] = Counter()

    def name(self, value: ir.Value) -> str:
        if value not in self.names:
            count = self.counts[value.name]
            self.counts[value.name] += 1
            self.names[value] = f"%{value.name}{f'.{count}' if count else ''}" if value.name else f"%{count}"
        return self.names[value]

    def list_of(self, values: tuple[ir.Value, ...]) -> str:
        return ", ".join(map(self.name, values))

    def typed(self, value: ir.Value) -> str:
        return f"{self.name(value)}: {value.dtype}{format_axes(value.axes)}"

    def index(self, index: ir.LoopAxis | ir.Value) -> str:
        return index.name if isinstance(index, ir.LoopAxis) else self.name(index)

    def grid(self, grid: ir.Grid) -> list[str]:
        bounds = (f"{self.index(index)} < {extent}" for index, extent in zip(grid.indices, grid.extents, strict=True))
        return [f"grid {', '.join(bounds)}:", *self.body(grid.body)]

    def body(self, body: tuple[ir.Statement, ...]) -> list[str]:
        return _indented([line for statement in body for line in self.statement(statement)])

    def statement(self, statement: ir.Statement) -> list[str]:
        match statement:
            case ir.Let():
                return [f"{self.typed(statement.result)} = {self.expression(statement.expression)}"]
            case ir.Store():
                verb = f"atomic_{statement.atomic.replace('sum', 'add')}" if statement.atomic else "store"
                verb = f"{self.typed(statement.old)} = {verb}" if statement.old else verb
                place = f"{statement.tensor.name}[{self.list_of(statement.indices)}]"
                return [f"{verb}{format_axes(statement.axes)} {place}, {self.name(statement.value)}"]
            case ir.Loop():
                return self.loop(statement)
        lines = [f"if {self.name(statement.condition)}:", *self.body(statement.if_true)]
        if statement.if_false:
            lines += ["else:", *self.body(statement.if_false)]
        return lines + [
            f"{self.typed(merge.result)} = merge {self.list_of((merge.if_true, merge.if_false))}"
            for merge in statement.merges
        ]

    def loop_head(self, loop: ir.Loop) -> str:
        kind = "tiles" if isinstance(loop.index, ir.LoopAxis) else "range"
        bounds = self.list_of((loop.start, loop.stop)) + (f", {loop.step}" if loop.step != 1 else "")
        condition = f" while {self.name(loop.condition)}" if loop.condition else ""
        return f"{self.index(loop.index)} in {'reversed ' * loop.is_reversed}{kind}({bounds}){condition}"

    def loop(self, loop: ir.Loop) -> list[str]:
        lines = [f"for {self.loop_head(loop)}:"]
        lines += [f"  {self.typed(carry.inside)} = carry {self.name(carry.initial)}" for carry in loop.carries]
        lines += self.body(loop.body)
        lines += [f"  next {self.name(carry.inside)} = {self.name(carry.updated)}" for carry in loop.carries]
        return lines + [f"{self.typed(carry.result)} = last {self.name(carry.inside)}" for carry in loop.carries]

    def expression(self, expression: ir.Expression) -> str:
        operands = self.list_of(ir.operands(expression))
        match expression:
            case ir.Host():
                return f"host {expression.formula}"
            case ir.TileEdge():
                return f"{expression.axis.name}.{expression.edge}"
            case ir.Elementwise():
                return f"{expression.operation} {operands}"
            case ir.Rearrange():
                return f"rearrange {operands} {list(expression.order)}"
            case ir.Reduce():
                return f"{expression.kind} {operands} along {expression.dim}"
            case ir.Scan():
                return f"cumsum {operands} along {expression.dim}"
            case ir.Combine(kind, combiner, _, dim, part):
                steps = "; ".join(line for let in combiner.body for line in self.statement(let))
                function = f"{self.list_of(combiner.firsts + combiner.thens)} -> {self.list_of(combiner.results)}"
                return f"{kind} {operands} along {dim}, part {part} of ({function}: {steps})"
            case ir.Take():
                return f"take {operands} along {', '.join(map(str, expression.dims))}"
            case ir.ArgSort():
                return f"argsort {operands} along {expression.dim}{', descending' * expression.descending}"
            case ir.Dot(precision="tf32"):
                return f"dot {operands} in tf32"
            case ir.Load():
                return f"load {expression.tensor.name}[{operands}]"
        return f"{type(expression).__name__.lower()} {operands}".rstrip()
