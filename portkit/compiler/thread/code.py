"""Writes thread IR statement by statement."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.expressions import FALSE, TRUE, Array, Const, Expr, Op, Var, coerce, lift, loop_variable
from portkit.compiler.symbolic.names import Names
from portkit.compiler.thread import statements as st
from portkit.ir.dtypes import DType, boolean
from portkit.ir.layouts import Digit
from portkit.ir.variant import Range


class Code:
    def __init__(self) -> None:
        self.statements: list[st.Statement] = []
        self.name = Names()

    def emit(self, *statements: st.Statement) -> None:
        self.statements += statements

    def do(self, name: str, *operands: Expr | int, parameters: Sequence[object] = ()) -> None:
        self.emit(st.Do(Op(boolean, name, tuple(map(lift, operands)), tuple(parameters))))

    def sync(self, primitive: st.Primitive, *operands: Expr | int, count: int | None = None) -> None:
        self.emit(st.Sync(primitive, tuple(map(lift, operands)), count))

    def assign(self, target: Expr, value: Expr) -> None:
        self.emit(st.Assign(target, coerce(value, target.dtype)))

    def let(self, stem: str, value: Expr) -> Expr:
        if isinstance(value, Const | Var):
            return value
        variable = Var(value.dtype, self.name(stem), known=value.known)
        self.emit(st.Declare(variable, value))
        return variable

    def variable(self, stem: str, dtype: DType, value: Expr | None = None, known: Range | None = None) -> Var:
        variable = Var(dtype, self.name(stem), known=known)
        self.emit(st.Declare(variable, value and coerce(value, dtype), mutable=True))
        return variable

    def array(self, stem: str, dtype: DType, size: int, known: Range | None = None) -> Array:
        array = Array(self.name(stem), dtype, size, known)
        self.emit(st.Declare(array))
        return array

    @contextmanager
    def nested(self) -> Iterator[list[st.Statement]]:
        """Collects a block, which the caller places or drops."""
        outer, self.statements = self.statements, []
        with self.name.scope():
            yield self.statements
        self.statements = outer

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        if condition == TRUE:
            yield
            return
        with self.nested() as body:
            yield
        if condition != FALSE:
            self.emit(st.If(condition, tuple(body)))

    @contextmanager
    def loop(self, stem: str, start: Expr, stop: Expr, step: Expr, *, unroll: bool | int = False) -> Iterator[Var]:
        with self.nested() as body:
            variable = loop_variable(self.name(stem), start, stop, step)
            yield variable
        self.emit(st.For(variable, start, stop, step, tuple(body), unroll))

    @contextmanager
    def repeat(self, count: int, stem: str = "", *, unroll: bool | int = True) -> Iterator[Expr]:
        if count == 1:
            yield lift(0)
        else:
            with self.loop(
                stem or self.name.first_free("nmruw"), lift(0), lift(count), lift(1), unroll=unroll
            ) as variable:
                yield variable

    @contextmanager
    def each(self, cursor: Cursor, digits: Sequence[Digit], stem: str = "") -> Iterator[Cursor]:
        """An unrolled loop over some of a layout's register digits."""
        with self.repeat(math.prod(digit.count for digit in digits), stem) as number:
            yield cursor.over(digits, number)
