"""The digest by which a lock knows a program: a hash of its tile IR, printed as lock format 1 prints it.

The IR's own printer may change. This one may not, since every lock that users have holds its digests.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator

from portkit.ir import nodes as ir


def program_digest(program: ir.Program) -> str:
    def described(tensor: ir.Tensor) -> str:
        return f"{tensor.name}: {tensor.role} {tensor.dtype}[{', '.join(map(str, tensor.shape))}]"

    parameters = [described(tensor) for tensor in program.tensors if tensor.role != "scratch"]
    parameters += [f"{name}: {dtype}" for name, dtype in program.scalars]
    parameters += [f"{name} = {value}" for name, value in program.constants]
    lines = [described(tensor) for tensor in program.tensors if tensor.role == "scratch"]
    lines += [f"require {requirement.condition}" for requirement in program.requirements]
    for grid in program.grids:
        printer = _Printer()
        bounds = (f"{printer.names(index)} < {size}" for index, size in zip(grid.indices, grid.extents, strict=True))
        lines += [f"grid {', '.join(bounds)}:", *printer.body(grid.body)]
    text = "\n  ".join([f"program {program.name}({', '.join(parameters)}):", *lines])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _axes(axes: tuple[ir.Axis, ...]) -> str:
    names = (x.name if isinstance(x, ir.LoopAxis) else "1" if x == ir.UNIT else f":{x.size}" for x in axes)
    return f"[{', '.join(names)}]" if axes else ""


class _Printer:
    def __init__(self) -> None:
        self._names: dict[ir.Value, str] = {}
        self._counts: Counter[str] = Counter()

    def names(self, *values: ir.Value | ir.LoopAxis) -> str:
        for value in values:
            if isinstance(value, ir.Value) and value not in self._names:
                count = self._counts[value.name]
                self._counts[value.name] += 1
                self._names[value] = f"%{value.name}{f'.{count}' * bool(count)}" if value.name else f"%{count}"
        return ", ".join(self._names[value] if isinstance(value, ir.Value) else value.name for value in values)

    def _defining(self, value: ir.Value) -> str:
        return f"{self.names(value)}: {value.dtype}{_axes(value.axes)} ="

    def body(self, body: tuple[ir.Statement, ...]) -> list[str]:
        return [f"  {line}" for statement in body for line in self._lines(statement)]

    def _lines(self, statement: ir.Statement) -> Iterator[str]:
        names, defining = self.names, self._defining
        match statement:
            case ir.Let(result, expression):
                yield f"{defining(result)} {self._expression(expression)}"
            case ir.Store(tensor, indices, value, axes, atomic, _, old):
                verb = f"atomic_{atomic.replace('sum', 'add')}" if atomic else "store"
                verb = f"{defining(old)} {verb}" if old else verb
                yield f"{verb}{_axes(axes)} {tensor.name}[{names(*indices)}], {names(value)}"
            case ir.Loop(index, start, stop, body, carries, step):
                bounds = names(start, stop) + f", {step}" * (step != 1) + ", reversed" * statement.is_reversed
                yield f"for {names(index)} in {'tiles' if isinstance(index, ir.LoopAxis) else 'range'}({bounds}):"
                yield from (f"  {defining(carry.inside)} carry {names(carry.initial)}" for carry in carries)
                yield from self.body(body)
                yield from (f"  next {names(carry.inside)} = {names(carry.updated)}" for carry in carries)
                yield from (f"{defining(carry.result)} last {names(carry.inside)}" for carry in carries)
            case ir.Branch(condition, if_true, if_false, merges):
                yield from (f"if {names(condition)}:", *self.body(if_true))
                yield from ("else:", *self.body(if_false)) if if_false else ()
                yield from (f"{defining(one.result)} merge {names(one.if_true, one.if_false)}" for one in merges)

    def _expression(self, expression: ir.Expression) -> str:
        operands = self.names(*ir.operands(expression))
        match expression:
            case ir.Host(formula):
                return f"host {formula}"
            case ir.TileEdge(axis, edge):
                return f"{axis.name}.{edge}"
            case ir.Elementwise(operation):
                return f"{operation} {operands}"
            case ir.Rearrange(_, order):
                return f"rearrange {operands} {list(order)}"
            case ir.Reduce(_, _, dim) | ir.Scan(_, dim):
                return f"{getattr(expression, 'kind', 'cumsum')} {operands} along {dim}"
            case ir.Combine(kind, combiner, _, dim, part):
                parameters, steps = self.names(*combiner.firsts, *combiner.thens), "".join(self.body(combiner.body))
                return (
                    f"{kind} {operands} along {dim} part {part} of {parameters}{steps} {self.names(*combiner.results)}"
                )
            case ir.Take(_, dims):
                return f"take {operands} along {list(dims)}"
            case ir.ArgSort(_, dim, descending):
                return f"argsort {operands} along {dim}{' descending' * descending}"
            case ir.Dot(precision="tf32"):
                return f"dot {operands} in tf32"
            case ir.Load(tensor):
                return f"load {tensor.name}[{operands}]"
        return f"{type(expression).__name__.lower()} {operands}".rstrip()
