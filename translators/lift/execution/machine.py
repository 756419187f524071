"""The state of the symbolic thread: its variables, the conditions under which it got here, and what it has stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from portkit.ir.dtypes import DType
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.limits import DEEPEST_SYNTAX
from portkit.translators.frontend.syntax import Name, Node
from portkit.translators.lift.algebra.logic import all_of, any_of, conjuncts, negate
from portkit.translators.lift.algebra.operations import cast, where
from portkit.translators.lift.algebra.terms import FALSE, TRUE, Term
from portkit.translators.lift.cpp.unit import Unit
from portkit.translators.lift.execution import numbers
from portkit.translators.lift.execution.global_memory import GlobalMemory
from portkit.translators.lift.execution.shared import SharedMemory
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.execution.values import (
    Choice,
    Entity,
    Items,
    Local,
    Number,
    Place,
    Pointer,
    Record,
    Scope,
    Shared,
    Space,
    Type,
    Value,
)
from portkit.translators.lift.refusal import Refusal, unsupported

# A variable, and an offset in it.
Cell = tuple[Local, int]


@dataclass
class State:
    cells: dict[Cell, Number | Pointer] = field(default_factory=dict)
    path: Term = TRUE

    def under(self, condition: Term) -> "State":
        return State(dict(self.cells), all_of(self.path, condition))


@dataclass
class Exits:
    """The states that have left by each keyword, and wait for the end of what they left."""

    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)
    returns: list[tuple[State, Value]] = field(default_factory=list)


@dataclass(frozen=True)
class MemoryEffect:
    """An access to memory during a dry run."""

    address: Pointer
    path: Term
    kind: str


class Machine(ABC):
    most_steps = 200_000
    # Whether it only writes down what threads pass to each other, to be run for a whole block.
    runs_whole_blocks = False

    def __init__(self, unit: Unit, geometry: Geometry) -> None:
        self.unit, self.geometry = unit, geometry
        self.state, self.scope, self.exits = State(), Scope(), Exits()
        self.memory, self.shared = GlobalMemory(), SharedMemory(geometry)
        self.dynamic_shared: Shared | None = None
        self.static_shared: dict[tuple[int, Type], Shared] = {}
        # What is declared at file scope, by declaration, name and template arguments, and the cells of its constants.
        self.globals: dict[tuple[Declaration, str, str], Entity] = {}
        self.constants: dict[Cell, Number | Pointer] = {}
        # Not None while a loop's body is run only to learn what it changes.
        self.dry_run: list[MemoryEffect] | None = None
        # What changes between iterations of the loops that are open.
        self.varying: frozenset[Term] = frozenset()
        # The addresses that those loops keep in a variable.
        self.promoted: dict[tuple[Space, Term], Place] = {}
        self.assumptions: dict[str, None] = {}
        # So that the variables of one loop share it.
        self.folds: dict[tuple[Term, ...], Term] = {}
        # The narrow numbers that a wide one was put together from, by that one, its size and theirs.
        self.carried: dict[tuple[Term, int, int], tuple[Number, ...]] = {}
        # The shared arrays whose addresses have become numbers, each with its place among those.
        self.windows: dict[Shared, int] = {}
        self.token = self.depth = self.steps = self._nesting = 0
        # How deep in calls each term got its name. This also keeps the named terms alive.
        self.namers: dict[Term, int] = {}

    @abstractmethod
    def evaluate(self, node: Node) -> Entity: ...

    @abstractmethod
    def execute(self, node: Node) -> None: ...

    def unknown_name(self, name: Name) -> Entity | None:
        """A name that no scope has, before the unit's declarations are searched."""
        return None

    def require_aligned(self, address: Pointer, size: int) -> None:
        """The original faults here unless the address is a multiple of `size`."""
        return None

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Refusals from within are placed at the node, or at the caller if it is the prelude's."""
        outer = self.token
        self.token = node.token if node.token >= self.unit.start else outer
        self.steps += 1
        self._nesting += 1
        try:
            if self.steps > self.most_steps:
                raise Refusal("size", "the kernel unrolls to more steps than are followed")
            if self._nesting > DEEPEST_SYNTAX:
                raise Refusal(
                    "size", f"with its calls and templates, the kernel nests more than {DEEPEST_SYNTAX:,} deep"
                )
            yield
        except Refusal as refusal:
            refusal.token *= refusal.token >= self.unit.start
            raise refusal.at(self.token) from None
        finally:
            self.token = outer
            self._nesting -= 1

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def give_name(self, term: Term, name: str) -> None:
        """A caller's name for a value is better than that of the function that made it."""
        is_fixed = term.is_const or (term.op == "param" and term.data)
        if name and not is_fixed and self.depth < self.namers.get(term, self.depth + 1):
            term.name, self.namers[term] = name, self.depth

    def branch(self, condition: Term, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        before = self.state
        branches = [(before.under(condition), if_true), (before.under(negate(condition)), if_false)]
        results = []
        for state, run in branches:
            if state.path is not FALSE:
                self.state = state
                value = run()
                results.append((self.state, value))
        return self.meet(results)

    def meet(self, results: list[tuple[State, Value]]) -> Value:
        """Goes on from all of these, whose paths exclude each other."""
        alive = [result for result in results if result[0].path is not FALSE]
        if not alive:
            self.state = self.state.under(FALSE)
            return Items()
        state, value = alive.pop()
        for other, other_value in reversed(alive):
            common = conjuncts(state.path)
            condition = all_of(*(part for part in conjuncts(other.path) if part not in common))
            cells = {
                cell: mine if mine is theirs else self._select_cell(condition, cell, theirs, mine)
                for cell, mine in state.cells.items()
                if (theirs := other.cells.get(cell))
            }
            state, value = State(cells, any_of(other.path, state.path)), select(condition, other_value, value)
        self.state = state
        return value

    def join(self, states: list[State]) -> None:
        self.meet([(state, Items()) for state in states])

    def _select_cell(
        self, condition: Term, cell: Cell, first: Number | Pointer, second: Number | Pointer
    ) -> Number | Pointer:
        value = select_leaf(condition, first, second)
        if isinstance(value, Number) and isinstance(cell[0].type, DType):
            self.give_name(value.term, cell[0].name)
        return value


def select(condition: Term, if_true: Value, if_false: Value) -> Value:
    if isinstance(if_true, Number | Pointer) and isinstance(if_false, Number | Pointer):
        return select_leaf(condition, if_true, if_false)
    if isinstance(if_true, Record) and isinstance(if_false, Record):
        pairs = zip(if_true.leaves, if_false.leaves, strict=True)
        return replace(if_true, leaves=tuple(select_leaf(condition, *pair) for pair in pairs))
    if isinstance(if_true, Place) and isinstance(if_false, Place):
        return Place(_select_pointer(condition, if_true.address, if_false.address))
    if if_true == if_false or if_false == Items():
        return if_true
    raise unsupported("a choice between these values at run time")


def select_leaf(condition: Term, if_true: Number | Pointer, if_false: Number | Pointer) -> Number | Pointer:
    if isinstance(if_true, Number) and isinstance(if_false, Number):
        dtype = if_true.type if if_true.type == if_false.type else numbers.common_type(if_true.type, if_false.type)
        first, second = (numbers.convert(value, dtype).term for value in (if_true, if_false))
        if first.dtype != second.dtype or (dtype.is_integer and "load" in condition.ops):
            kept = {first.op: second.dtype, second.op: first.dtype}.get("unset", dtype)
            first, second = cast(first, kept), cast(second, kept)
        return Number(where(condition, first, second), dtype)
    if isinstance(if_true, Pointer) and isinstance(if_false, Pointer):
        return _select_pointer(condition, if_true, if_false)
    raise unsupported("a choice between a pointer and a number")


def _select_pointer(condition: Term, if_true: Pointer, if_false: Pointer) -> Pointer:
    if "unset" in (if_true.offset.op, if_false.offset.op):
        return if_false if if_true.offset.op == "unset" else if_true
    same = if_true.space == if_false.space
    space = if_true.space if same else Choice(condition, if_true.space, if_false.space)
    kind = if_true.type if if_true.space else if_false.type
    return Pointer(space, where(condition, if_true.offset, if_false.offset), kind)
