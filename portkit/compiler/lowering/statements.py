"""The scheduled IR: the program of one thread, with its buffers, asynchronous work and roles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from portkit.compiler.lowering.expressions import Address, Array, Const, Element, Expr, Op, Var
from portkit.ir.dtypes import DType, boolean
from portkit.ir.nodes import Tensor

Mode: TypeAlias = Literal["read", "write", "atomic", "issue", "land"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """Shared memory. Buffers whose lifetimes do not meet share bytes."""

    array: Array
    elements: int
    alignment: int = 16
    # Other warps use it out of step with this code, so it lives as long as the kernel.
    permanent: bool = False
    # The tensor cores read it themselves, which a plain barrier does not order.
    read_asynchronously: bool = False

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def bytes(self) -> int:
        return self.elements * self.dtype.bytes


@dataclass(frozen=True)
class Declare:
    variable: Var | Array
    value: Expr | None = None
    mutable: bool = False


@dataclass(frozen=True)
class Assign:
    target: Expr
    value: Expr


@dataclass(frozen=True)
class Do:
    call: Op


@dataclass(frozen=True)
class For:
    variable: Var
    start: Expr
    stop: Expr
    step: Expr
    body: tuple["Statement", ...]
    # True for all of it, a count, or False to leave it to the compiler.
    unroll: bool | int = False
    # Its iterations are cells of the grid, which need no order in global memory.
    over_cells: bool = False

    @property
    def condition(self) -> Expr:
        return Op(boolean, "lt" if self.step.range.low > 0 else "gt", (self.variable, self.stop))


@dataclass(frozen=True)
class If:
    condition: Expr
    body: tuple["Statement", ...]
    otherwise: tuple["Statement", ...] = ()


@dataclass(frozen=True)
class Touch:
    """The whole block is about to use memory that its threads share. Barriers and lifetimes are derived from these.

    An asynchronous write is `issue`d, and is visible to its own thread once it has `land`ed.
    """

    memory: Buffer | Tensor
    mode: Mode


@dataclass(frozen=True)
class Barrier:
    # Also orders this thread's shared-memory writes before the tensor cores' reads.
    fence_async: bool = False
    # Only the first so many threads meet, where the others have another role.
    threads: int | None = None


@dataclass(frozen=True)
class Comment:
    text: str


Statement: TypeAlias = Declare | Assign | Do | For | If | Touch | Barrier | Comment
Block: TypeAlias = tuple[Statement, ...]


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, For):
        return (statement.body,)
    return (statement.body, statement.otherwise) if isinstance(statement, If) else ()


def with_blocks(statement: Statement, blocks: list[Block]) -> Statement:
    if isinstance(statement, For):
        return replace(statement, body=blocks[0])
    return replace(statement, body=blocks[0], otherwise=blocks[1]) if isinstance(statement, If) else statement


def walk(body: Block) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for block in blocks_of(statement):
            yield from walk(block)


def expressions_of(statement: Statement) -> tuple[Expr, ...]:
    match statement:
        case Declare(value=value) if value:
            return (value,)
        case Assign():
            return (statement.target, statement.value)
        case Do():
            return (statement.call,)
        case For():
            return (statement.start, statement.stop, statement.step)
        case If():
            return (statement.condition,)
    return ()


def format_block(body: Block, indent: str = "") -> str:
    """The IR as text, the same for every target."""
    lines = []
    for statement in body:
        match statement:
            case Declare(variable):
                head = f"{variable.name}: {variable.dtype}"
                head += f"[{variable.size}]" if isinstance(variable, Array) else ""
            case For(variable):
                head = f"for {variable.name} in"
            case Touch(memory, mode):
                head = f"{mode} {memory.array.name if isinstance(memory, Buffer) else memory.name}"
            case Comment(text):
                head = f"# {text}"
            case _:
                head = type(statement).__name__.lower()
        lines.append(f"{indent}{head} {', '.join(map(_format, expressions_of(statement)))}".rstrip())
        nested = [format_block(block, indent + "  ") for block in blocks_of(statement) if block]
        lines += [f"\n{indent}else\n".join(nested)] if nested else []
    return "\n".join(lines)


def _format(value: Expr) -> str:
    if isinstance(value, Op):
        return f"{value.name}({', '.join(map(_format, value.operands))})"
    if isinstance(value, Element | Address):
        return f"{'&' * isinstance(value, Address)}{value.array.name}[{_format(value.index)}]"
    assert isinstance(value, Var | Const)
    return value.name if isinstance(value, Var) else str(value.value)
