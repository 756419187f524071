"""Every single fault of a few kinds that a program's tile IR, or its generated HIP, has room for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from portkit.backends.protocol import Job, backend
from portkit.checking.buffers import Buffer
from portkit.checking.subjects import InterpreterSubject, TargetSubject
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.ir.building import Writer
from portkit.ir.dtypes import DType, bf16, f16, f32
from portkit.ir.operations import OPERATIONS, Array
from portkit.runtime.arrays import HOST
from portkit.support.evidence import Evidence

# Of the loops that no schedule sizes. The interpreter's own are so large that a carry would be updated once.
TILE = 32
_SWAPS = {
    "add": "sub", "sub": "add", "mul": "add", "div": "mul", "maximum": "minimum", "minimum": "maximum", "lt": "le",
    "le": "lt", "gt": "ge", "ge": "gt", "eq": "ne", "and": "or", "exp": "exp2", "log": "log2", "rsqrt": "sqrt",
    "sigmoid": "tanh", "erf": "tanh",
}  # fmt: skip
_REDUCTION_SWAPS = {"sum": "max", "max": "min", "min": "max"}
Change = tuple[str, str, list[ir.Statement]]


@dataclass(frozen=True)
class Fault:
    kind: str
    what: str
    # The faulty program, or HIP source.
    result: ir.Program | str


def ir_faults(program: ir.Program) -> Iterator[Fault]:
    for number, grid in enumerate(program.grids):
        for kind, what, body in _in_body(grid.body):
            grids = (*program.grids[:number], replace(grid, body=tuple(body)), *program.grids[number + 1 :])
            yield Fault(kind, what, replace(program, grids=grids))


def _in_body(body: Sequence[ir.Statement]) -> Iterator[Change]:
    for number, statement in enumerate(body):
        line = f"line {statement.location.line}: " if statement.location else ""
        changes = [(kind, line + what, new) for kind, what, new in _in_statement(statement)]
        if isinstance(statement, ir.Loop):
            changes += [(k, w, [replace(statement, body=tuple(new))]) for k, w, new in _in_body(statement.body)]
        for kind, what, new in changes:
            yield kind, what, [*body[:number], *new, *body[number + 1 :]]


def _in_statement(statement: ir.Statement) -> Iterator[Change]:
    if isinstance(statement, ir.Loop):
        yield from _in_loop(statement)
    elif isinstance(statement, ir.Store):
        for axis, writer, indices in _shifted(statement.indices):
            what = f"index {axis} of a store to {statement.tensor.name} + 1"
            yield "index", what, [*writer.statements, replace(statement, indices=indices)]
    elif isinstance(statement, ir.Let):
        for kind, what, writer, node in _in_expression(statement.expression, statement.result):
            yield kind, what, [*writer.statements, replace(statement, expression=node)]


def _shifted(indices: tuple[ir.Value, ...]) -> Iterator[tuple[int, Writer, tuple[ir.Value, ...]]]:
    for axis, index in enumerate(indices):
        writer = Writer()
        yield axis, writer, (*indices[:axis], writer.apply("add", index, writer.host(1)), *indices[axis + 1 :])


def _narrowed(writer: Writer, value: ir.Value, dtype: DType) -> ir.Cast:
    return ir.Cast(writer.let(ir.Cast(value), dtype, value.axes))


def _in_loop(loop: ir.Loop) -> Iterator[Change]:
    for end, step in (("start", 1), ("stop", -1), ("stop", 1)):
        writer = Writer()
        moved = writer.apply("add", getattr(loop, end), writer.host(step))
        yield "index", f"the loop's {end} {step:+}", [*writer.statements, replace(loop, **{end: moved})]
    for carry in loop.carries:
        for dtype in (f16, bf16) if carry.inside.dtype == f32 else ():
            writer = Writer()
            updated = writer.let(_narrowed(writer, carry.updated, dtype), f32, carry.updated.axes)
            carries = tuple(replace(one, updated=updated) if one is carry else one for one in loop.carries)
            faulty = replace(loop, body=(*loop.body, *writer.statements), carries=carries)
            yield "precision", f"the carry {carry.inside.name} in {dtype}", [faulty]


def _in_expression(node: ir.Expression, result: ir.Value) -> Iterator[tuple[str, str, Writer, ir.Expression]]:
    if isinstance(node, ir.Elementwise):
        other = _SWAPS.get(node.operation)
        if other and node.operands[0].dtype in OPERATIONS[other].dtypes:
            yield "operator", f"{node.operation} to {other}", Writer(), replace(node, operation=other)
        if node.operation == "where":
            writer = Writer()
            for holds in (True, False):
                always = writer.full(holds, node.operands[0].dtype, result.axes)
                yield "mask", f"where always {holds}", writer, replace(node, operands=(always, *node.operands[1:]))
    if isinstance(node, ir.Reduce) and node.kind in _REDUCTION_SWAPS:
        other = _REDUCTION_SWAPS[node.kind]
        yield "operator", f"the reduction {node.kind} to {other}", Writer(), replace(node, kind=other)
    if isinstance(node, ir.Host) and result.dtype.is_float:
        wrong = float(node.formula == 0)
        yield "constant", f"{node.formula} to {wrong}", Writer(), ir.Host(wrong)
    if isinstance(node, ir.Load):
        for axis, writer, indices in _shifted(node.indices):
            yield "index", f"index {axis} of a load from {node.tensor.name} + 1", writer, replace(node, indices=indices)
    is_sum = isinstance(node, ir.Dot | ir.Scan) or (isinstance(node, ir.Reduce) and node.kind == "sum")
    for dtype in (f16, bf16) if is_sum and result.dtype == f32 else ():
        writer = Writer()
        what = f"the result of a {type(node).__name__.lower()} in {dtype}"
        yield "precision", what, writer, _narrowed(writer, writer.let(node, f32, result.axes), dtype)


def hip_faults(source: str, sizes: Sequence[str]) -> Iterator[Fault]:
    """Each barrier deleted, and each comparison with a size made true."""
    patterns = {"barrier": (r"pk::sync_block\(\);", ";"), "mask": (rf"< (?:{'|'.join(sizes)})\b", "< (1 << 30)")}
    for kind, (pattern, replacement) in patterns.items():
        for match in re.compile(pattern).finditer(source, source.index("__global__")):
            line = source[: match.start()].rpartition("\n")[2]
            if line.count("for (") * 2 <= line.count(";") and "//" not in line:
                what = f"line {source.count(chr(10), 0, match.start()) + 1}: `{match[0]}` dropped"
                yield Fault(kind, what, source[: match.start()] + replacement + source[match.end() :])


class FaultyInterpreter(InterpreterSubject):
    """Runs `program` whatever it is asked to."""

    def __init__(self, program: ir.Program) -> None:
        self._program = program

    def run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array]:
        copies = [buffer.holding(buffer.memory) for buffer in buffers]
        interpreter.run(self._program, [copy.view() for copy in copies], values, tile=self._job.schedule.tiles or TILE)
        return [copy.memory for copy in copies]


class FaultyHip(TargetSubject):
    """Runs `source` in place of the job's own, on the CPU executor."""

    def __init__(self, source: str) -> None:
        super().__init__("hip")
        self._source = source

    def load(self, job: Job) -> Evidence:
        hip = backend("hip")
        self._executable = hip.load_source(hip.kernels(job)[0], self._source, job.profile.arch, HOST)
        return self._executable.evidence
