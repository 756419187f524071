"""Writes scheduled IR statement by statement, and hands out names that C++ accepts."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.cursors import Cursor
from portkit.compiler.lowering.expressions import FALSE, TRUE, Array, Const, Expr, Op, Var, carrier, coerce, lift
from portkit.ir.dtypes import DType, boolean
from portkit.ir.layouts import Digit
from portkit.ir.variant import Range

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
    union unsigned using virtual void volatile while xor xor_eq
    assert errno linux unix stdin stdout stderr offsetof major minor alloca
    fabsf expf exp2f logf log2f sqrtf rsqrtf tanhf erff sinf cosf floorf ceilf powf
    pk sycl syclexp std shared_memory local_memory threadIdx blockIdx blockDim gridDim warpSize
"""
RESERVED = frozenset(_KEYWORDS.split())


def identifier(name: str) -> str:
    """`name`, changed only as far as needed to be neither a keyword nor a likely macro."""
    plain = re.sub(r"\W", lambda match: f"u{ord(match[0]):x}", name, flags=re.ASCII).lstrip("_") or "unused"
    return f"{plain}_" if plain in RESERVED or (plain.isupper() and (len(plain) > 1 or plain == "I")) else plain


class Code:
    def __init__(self) -> None:
        self.statements: list[st.Statement] = []
        self._scopes: list[set[str]] = [set()]
        self._ever: set[str] = set()

    def name(self, stem: str, *, kernel_wide: bool = False) -> str:
        """A name that hides nothing in scope. One declared at the kernel's top must not be hidden by any either."""
        stem = name = identifier(stem)
        count = 1
        while name in self._ever if kernel_wide else any(name in scope for scope in self._scopes):
            count += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{count}"
        self._scopes[0 if kernel_wide else -1].add(name)
        self._ever.add(name)
        return name

    def emit(self, *statements: st.Statement) -> None:
        self.statements += statements

    def do(self, name: str, *operands: Expr | int, parameters: Sequence[object] = ()) -> None:
        self.emit(st.Do(Op(boolean, name, tuple(map(lift, operands)), tuple(parameters))))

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
        self._scopes.append(set())
        yield self.statements
        self._scopes.pop()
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
        first, last, stride = start.range, stop.range, step.range
        low, high = (first.low, last.high - 1) if stride.low > 0 else (last.low + 1, first.high)
        reach = Range(min(first.low, last.low + min(stride.low, 0)), max(first.high, last.high + max(stride.high, 0)))
        known = Range(low, max(low, high), math.gcd(first.divisor, stride.divisor))
        with self.nested() as body:
            variable = Var(carrier(reach), self.name(stem), known=known)
            yield variable
        self.emit(st.For(variable, start, stop, step, tuple(body), unroll))

    @contextmanager
    def repeat(self, count: int, stem: str = "n", *, unroll: bool | int = True) -> Iterator[Expr]:
        if count == 1:
            yield lift(0)
        else:
            with self.loop(stem, lift(0), lift(count), lift(1), unroll=unroll) as variable:
                yield variable

    @contextmanager
    def each(self, cursor: Cursor, digits: Sequence[Digit], stem: str = "n") -> Iterator[Cursor]:
        """An unrolled loop over some of a layout's register digits."""
        with self.repeat(math.prod(digit.count for digit in digits), stem) as number:
            yield cursor.over(digits, number)
