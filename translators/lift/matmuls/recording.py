"""Runs a kernel for one symbolic thread, and writes down its steps in place of solving them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from portkit.ir.dtypes import DType, boolean, i16
from portkit.translators.frontend import syntax
from portkit.translators.frontend.variables import root_of, target_of
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Carry, stores_of
from portkit.translators.lift.algebra.logic import all_of, negate
from portkit.translators.lift.algebra.operations import as_index, cast, where
from portkit.translators.lift.algebra.terms import FALSE, INDEX, TRUE, ZERO, Buffer, Term, const, make, symbol
from portkit.translators.lift.execution import loops, punning
from portkit.translators.lift.execution.kernel import Executor, Instance, Trace, traced
from portkit.translators.lift.execution.machine import Cell, State
from portkit.translators.lift.execution.shared import Access, SharedMemory
from portkit.translators.lift.execution.threads import Geometry, Shape
from portkit.translators.lift.execution.values import Choice, Number, Place, Pointer, Shared, Space, size_of
from portkit.translators.lift.matmuls.steps import Aligned, Barrier, Repeat, SharedAccess, Step
from portkit.translators.lift.refusal import Refusal, unsupported

_MOST_ITERATIONS = 256
# A longer loop is not unrolled if it has a barrier, or if that would take more steps or a longer chain than these.
_SHORT, _MOST_UNROLLED_STEPS, _LONGEST_CHAIN = 4, 20_000, 400
_Value = Number | Pointer


def record(instance: Instance, shape: Shape) -> tuple[Trace, tuple[Step, ...]]:
    machine = _Recorder(instance, shape)
    trace = traced(machine, instance)
    return trace, (*machine.log.steps, *stores_of(trace.effects))


class _Block(Geometry):
    def from_thread(self, term: Term, thread: Sequence[Term]) -> Term:
        """Any symbol may differ between threads here."""
        return term if term.is_uniform else make("at", term.dtype, (term, self.rank_of(thread)), ())


@dataclass
class _Log(SharedMemory):
    steps: list[Step] = field(default_factory=list)
    barriers: int = 0
    # The reads since anything else happened.
    _reads: dict[tuple[Shared, Term, Term, DType], Term] = field(default_factory=dict)
    _elements: dict[Shared, DType] = field(default_factory=dict)

    def copy(self) -> "_Log":
        return replace(self, steps=list(self.steps), _reads={}, _elements=dict(self._elements))

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self._reads = {}

    def write(self, access: Access) -> None:
        assert access.value
        if access.is_atomic:
            raise unsupported("an atomic addition to a matmul's shared memory")
        self.add(SharedAccess(access.space, access.offset, access.value, True, access.guard, access.token))

    def read(self, access: Access, dtype: DType) -> Term:
        key = access.space, access.offset, access.guard, dtype
        if key not in self._reads:
            value = self._reads[key] = symbol("var", dtype)
            self.steps.append(SharedAccess(access.space, access.offset, value, False, access.guard, access.token))
        return self._reads[key]

    def barrier(self, guard: Term, token: int, is_of_warp: bool) -> None:
        self.barriers += not is_of_warp
        self.add(Barrier(is_of_warp, guard, token))

    def element_of(self, space: Shared, written: DType | None) -> DType | None:
        """What was last written, since a tile of halves is often used again for the sums."""
        self._elements |= {space: written} if written else {}
        return self._elements.get(space, space.declared)


@dataclass(frozen=True)
class _Form:
    """How a loop carries a variable."""

    # Of a number: INDEX, its own type, or that of the narrower numbers that it holds.
    dtype: DType = INDEX
    # Where a pointer may point, and the multiple that its offset is.
    spaces: tuple[Space, ...] = ()
    unit: int = 1


class _Recorder(Executor):
    most_steps = 600_000
    runs_whole_blocks = True

    def __init__(self, instance: Instance, shape: Shape) -> None:
        super().__init__(instance.unit, _Block(shape))
        self.shared = _Log(self.geometry)

    @property
    def log(self) -> _Log:
        assert isinstance(self.shared, _Log)
        return self.shared

    def require_aligned(self, address: Pointer, size: int) -> None:
        if isinstance(address.space, Buffer) and indices.divide(address.offset, const(size))[1] is not ZERO:
            self.log.steps.append(Aligned(address.offset, size, self.state.path, self.token))

    def execute(self, node: syntax.Node) -> None:
        if not isinstance(node, syntax.Loop) or node.start:
            return super().execute(node)
        with self.at(node):
            count = self._iterations(node)
            if count is not None and self._unrolled(node, count):
                return
            restore = loops.checkpoint(self)
            try:
                self._repeat(node)
            except Refusal as refusal:
                restore()
                if refusal.code != "lift-array" or not self._unrolled(node, 0):
                    raise

    def _may_go_on(self, loop: syntax.Loop) -> Term:
        test = loops.condition(self, loop)
        is_by_thread = not test.is_const and not test.free.isdisjoint(self.geometry.thread_symbols)
        return FALSE if is_by_thread and not self.geometry.passing(test).any() else test

    def _iterations(self, loop: syntax.Loop) -> int | None:
        """The most that its head allows, if they are few. The body may change that, so it is only an estimate."""
        saved = self.state, self.memory, self.shared
        cells = self.state.cells
        named = {cell: cells[cell] for cell in self._assigned(filter(None, (loop.test, loop.step)))}
        self.memory, self.shared = self.memory.copy(), _Log(self.geometry)
        self.state = State(dict(cells))
        try:
            for count in range(_MOST_ITERATIONS if loop.step and named else 1):
                if self._may_go_on(loop) is FALSE:
                    return count
                if loop.step:
                    self.execute(loop.step)
            return None
        finally:
            self.state, self.memory, self.shared = saved

    def _unrolled(self, loop: syntax.Loop, count: int) -> bool:
        restore = loops.checkpoint(self) if count > _SHORT else None
        before, left = (self.steps, self.log.barriers, self._chain()), list[State]()
        for iteration in range(_MOST_ITERATIONS + 1):
            test = self._may_go_on(loop) if iteration or loop.tests_first else TRUE
            if test is FALSE or self.state.path is FALSE:
                self.join([*left, self.state])
                return True
            if test is not TRUE:
                left.append(self.state.under(negate(test)))
                self.state = self.state.under(test)
            alive = len(self.state.cells)
            left += loops.run_iteration(self, loop)
            while len(self.state.cells) > alive:  # The body's own variables, which each branch would copy.
                self.state.cells.popitem()
            is_long = self.log.barriers > before[1] or (self.steps - before[0]) * count > _MOST_UNROLLED_STEPS
            if restore and not iteration and (is_long or (self._chain() - before[2]) * count > _LONGEST_CHAIN):
                restore()
                return False
        raise Refusal("loop", "this loop's iterations cannot be counted")

    def _chain(self) -> int:
        """The most operations in a row behind a float variable."""
        terms = (each.term for each in self.state.cells.values() if isinstance(each, Number))
        return max((each.depth for each in terms if each.dtype.is_float), default=0)

    def _assigned(self, roots: Iterable[syntax.Node]) -> list[Cell]:
        """The plain variables that the text assigns to."""
        targets = filter(None, (target_of(each) for root in roots for each in syntax.walk(root)))
        found = (
            self.scope.find(each.word) for each in targets if each is root_of(each) and isinstance(each, syntax.Name)
        )
        cells = ((each.address.space, each.address.offset.data) for each in found if isinstance(each, Place))
        return [cell for cell in cells if cell in self.state.cells]

    def _repeat(self, loop: syntax.Loop) -> None:
        """Runs an iteration with symbols for what may change, and again if more did."""
        guard = all_of(self.state.path, loops.condition(self, loop) if loop.tests_first else TRUE)
        self.memory.settle()
        entry, restore, assigned = self.state, loops.checkpoint(self), set(self._assigned([loop]))
        forms = {
            cell: self._form(value)
            for cell, value in entry.cells.items()
            if cell in assigned or (isinstance(value, Number) and value.term.dtype not in (INDEX, boolean))
        }
        while True:
            restore()
            symbols = {cell: self._symbolic(cell, entry.cells[cell], form) for cell, form in forms.items()}
            start = entry.cells | {cell: value for cell, (value, _) in symbols.items()}
            body, goes_on = self._body(loop, State(dict(start)))
            changed = {cell: end for cell, value in start.items() if (end := self.state.cells[cell]) != value}
            wanted = {cell: self._widened(entry.cells[cell], forms.get(cell), end) for cell, end in changed.items()}
            if wanted.items() <= forms.items():
                break
            forms |= wanted
        carries = (
            Carry(*parts)
            for cell, form in forms.items()
            for ends in [[self._parts(each, form) for each in (entry.cells[cell], self.state.cells[cell])]]
            for parts in zip(symbols[cell][1], *ends, strict=True)
        )
        self.log.add(Repeat(guard, tuple(carries), body, goes_on, self.token))
        self.state = State(entry.cells | {cell: start[cell] for cell in changed}, entry.path)

    def _body(self, loop: syntax.Loop, start: State) -> tuple[tuple[Step, ...], Term]:
        outer, returns = (self.log.steps, self.memory.effects), len(self.exits.returns)
        self.state, self.log.steps, self.memory.effects = start, [], []
        breaks = loops.run_iteration(self, loop)
        goes_on = all_of(self.state.path, loops.condition(self, loop))
        if len(self.exits.returns) > returns:
            raise Refusal("loop", "this loop holds a `return`", "use `break`, or make it part of the loop's condition")
        self.join([*breaks, self.state])
        self.memory.settle()
        body = (*self.log.steps, *stores_of(self.memory.effects))
        self.log.steps, self.memory.effects = outer
        return body, goes_on

    def _form(self, value: _Value) -> _Form:
        if isinstance(value, Pointer):
            return _Form(spaces=_spaces(value.space), unit=math.gcd(size_of(value.type.to), _divisor(value.offset)))
        return _Form(i16 if punning.element_in(self, value) == i16 else value.term.dtype)

    def _widened(self, initial: _Value, form: _Form | None, end: _Value) -> _Form:
        form, last = form or self._form(initial), self._form(end)
        if isinstance(initial, Pointer):
            spaces = tuple(dict.fromkeys(form.spaces + last.spaces))
            if len(spaces) > 2:
                raise Refusal("pointer", "a pointer takes turns among more than two arrays in this loop")
            return _Form(spaces=spaces, unit=math.gcd(form.unit, last.unit))
        is_first = initial.term.op == "unset" and form.dtype == initial.type
        is_data = form.dtype == INDEX and initial.term.op != "unset"
        return last if is_first or is_data or last.dtype == i16 else form

    def _symbolic(self, cell: Cell, like: _Value, form: _Form) -> tuple[_Value, list[Term]]:
        name = cell[0].name
        if isinstance(like, Pointer):
            offset, is_first = symbol("var", INDEX, name), symbol("var", boolean)
            space = Choice(is_first, *form.spaces) if len(form.spaces) > 1 else next(iter(form.spaces), None)
            return Pointer(space, indices.mul(offset, form.unit), like.type), [offset, is_first]
        if form.dtype not in (INDEX, like.type):
            halves = [Number(symbol("var", i16), i16) for _ in range(like.type.bytes // 2)]
            return punning.joined(self, halves, like.type), [each.term for each in halves]
        is_natural = form.dtype == INDEX and like.type.kind == "uint"
        term = indices.counter(name=name) if is_natural else symbol("var", form.dtype, name)
        return Number(term, like.type), [term]

    def _parts(self, value: _Value, form: _Form) -> list[Term]:
        if isinstance(value, Pointer):
            return [_divided(value.offset, form.unit), _points_to(value.space, next(iter(form.spaces), None))]
        if form.dtype not in (INDEX, value.type):
            return [cast(each.term, i16) for each in punning.pieces(self, value, i16)]
        return [as_index(value.term) if form.dtype == INDEX else cast(value.term, form.dtype)]


def _spaces(space: Space) -> tuple[Space, ...]:
    if isinstance(space, Choice):
        return tuple(dict.fromkeys(_spaces(space.if_true) + _spaces(space.if_false)))
    return (space,) if space else ()


def _points_to(space: Space, wanted: Space) -> Term:
    if isinstance(space, Choice):
        return where(space.condition, _points_to(space.if_true, wanted), _points_to(space.if_false, wanted))
    return const(space is wanted, boolean)


def _divisor(offset: Term) -> int:
    """What it is always a multiple of."""

    def of_atom(atom: Term) -> int:
        return math.gcd(*map(_divisor, atom.args[1:])) if atom.op == "where" else int(atom.op != "unset")

    return math.gcd(*(n * (of_atom(atoms[0]) if len(atoms) == 1 else 1) for atoms, n in indices.expand(offset).items()))


def _divided(offset: Term, unit: int) -> Term:
    whole, rest = indices.divide(offset, const(unit))
    for (atom,), count in indices.expand(rest).items():
        branches: list[Term] = [_divided(indices.mul(each, count), unit) for each in atom.args[1:]]
        whole = indices.add(whole, where(atom.args[0], *branches) if atom.op == "where" else atom)
    return whole
