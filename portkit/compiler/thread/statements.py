"""The statements of one thread's program."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeAlias

from portkit.compiler.symbolic.expressions import Address, Array, Const, Element, Expr, Op, Var, operands_of
from portkit.ir.dtypes import boolean


class Primitive(Enum):
    """What orders one thread's work with another's, or with asynchronous work. The value is its helper's name."""

    SYNC_BLOCK = "sync_block"
    SYNC_CONSUMERS = "sync_consumers"
    SYNC_WARP_GROUP = "sync_warp_group"
    FENCE_ASYNC = "fence_async"
    COMMIT_COPIES = "commit_copies"
    WAIT_FOR_COPIES = "wait_for_copies"
    WAIT_FOR_STORES = "wait_for_stores"
    WAIT_FOR_LOADS = "wait_for_loads"
    WAIT_FOR_SHARED_READS = "wait_for_shared_reads"
    BEGIN_MMA = "begin_mma"
    COMMIT_MMA = "commit_mma"
    WAIT_FOR_MMA = "wait_for_mma"
    INIT_BARRIER = "init_barrier"
    EXPECT_BYTES = "expect_bytes"
    ARRIVE = "arrive_once_per_warp"
    ARRIVE_IN_PAIR = "arrive_in_pair"
    WAIT_FOR_PHASE = "wait_for_phase"
    ARRIVE_AT_CLUSTER = "arrive_at_cluster"
    WAIT_FOR_CLUSTER = "wait_for_cluster"
    START_PING_PONG = "start_ping_pong"
    TAKE_TURN = "take_turn"
    PASS_TURN = "pass_turn"
    GIVE_UP_REGISTERS = "give_up_registers"
    TAKE_REGISTERS = "take_registers"


@dataclass(frozen=True)
class Declare:
    variable: Var | Array
    value: Expr | None = None
    mutable: bool = False


@dataclass(frozen=True)
class Assign:
    target: Expr
    value: Expr

    @property
    def increment(self) -> Expr | None:
        """What it adds to its target, if that is all it does."""
        is_sum = isinstance(self.value, Op) and self.value.name == "add"
        return operands[1] if is_sum and (operands := operands_of(self.value))[0] == self.target else None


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

    @property
    def condition(self) -> Expr:
        return Op(boolean, "lt" if self.step.range.low > 0 else "gt", (self.variable, self.stop))


@dataclass(frozen=True)
class If:
    condition: Expr
    body: tuple["Statement", ...]
    otherwise: tuple["Statement", ...] = ()


@dataclass(frozen=True)
class Break:
    pass


@dataclass(frozen=True)
class Sync:
    primitive: Primitive
    operands: tuple[Expr, ...] = ()
    # A number of threads, registers or pending operations, where the instruction needs it at compile time.
    count: int | None = None

    @property
    def call(self) -> Op:
        return Op(boolean, self.primitive.value, self.operands, () if self.count is None else (self.count,))


@dataclass(frozen=True)
class Comment:
    text: str


Statement: TypeAlias = Declare | Assign | Do | For | If | Break | Sync | Comment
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
        case Do() | Sync():
            return (statement.call,)
        case For():
            return (statement.start, statement.stop, statement.step)
        case If():
            return (statement.condition,)
    return ()


def with_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    match statement:
        case Declare(value=value) if value:
            return replace(statement, value=change(value))
        case Assign(target, value):
            return Assign(change(target), change(value))
        case Do(call):
            return Do(replace(call, operands=tuple(map(change, call.operands))))
        case Sync(operands=operands):
            return replace(statement, operands=tuple(map(change, operands)))
        case For(_, start, stop, step):
            return replace(statement, start=change(start), stop=change(stop), step=change(step))
        case If(condition):
            return replace(statement, condition=change(condition))
    return statement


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
