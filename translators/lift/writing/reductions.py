"""Writes reductions and folds: as pk.dot, as a reduction along an axis, or as a loop."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from portkit.ir.dtypes import DType, bf16, f16, f32, i8, i32
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Carry, Range
from portkit.translators.lift.algebra.facts import below
from portkit.translators.lift.algebra.logic import all_of
from portkit.translators.lift.algebra.operations import apply, identity, where
from portkit.translators.lift.algebra.terms import TRUE, Term, make, subterms, symbol
from portkit.translators.lift.analysis.shapes import is_formula
from portkit.translators.lift.writing import emit
from portkit.translators.lift.writing.text import Code, Untile
from portkit.translators.lift.writing.values import ValueWriter

# A loop with no more iterations than this is not worth an axis.
SHORT = 16
_REDUCERS = {"add": "pk.sum", "max": "pk.max", "fmax": "nanmax", "min": "pk.min", "fmin": "nanmin"}


class ReductionWriter(ValueWriter):
    def counter_name(self, variable: Term, *usual: str) -> str:
        return self.names.fresh(variable.name, *usual)

    @contextmanager
    def tiled(self, counted: Range, may_be_whole: bool, is_first: bool = False) -> Iterator[None]:
        """Makes the counter an axis: a whole one, or that of a loop over tiles."""
        variable, extent = counted
        with ExitStack() as stack:
            if may_be_whole and is_formula(extent):
                self.whole[variable] = extent
            else:
                self.variables[variable] = Code(self.counter_name(variable, "k"), (variable,))
                header = f"for {self.variables[variable].text} in pk.tiles({self.value(extent).text})"
                stack.enter_context(self.block(header, [variable]))
            self.order.insert(0 if is_first else len(self.order), variable)
            yield
            self.order.remove(variable)

    @contextmanager
    def stepping(self, counted: Range, carried: Sequence[Term] = ()) -> Iterator[Term]:
        """A scalar loop. If its extent is a tile it runs to the longest, and gives the condition for taking part."""
        variable, extent = counted
        count = self.value(extent)
        self.variables[variable] = Code(self.counter_name(variable, "k"))
        header = (
            f"for {self.variables[variable].text} in range({f'pk.max({count.text})' if count.axes else count.text})"
        )
        with self.block(header, [variable, *carried]):
            yield below(variable, extent) if count.axes else TRUE

    def start(self, variable: Term, initial: Term, axes: tuple[Term, ...]) -> Code:
        """Declares a variable that a loop updates."""
        sizes = [
            self.value(self.whole[axis]).text if axis in self.whole else self.variables[axis].text for axis in axes
        ]
        dtype = [] if variable.dtype == f32 else [f"dtype={emit.dtype_name(variable.dtype)}"]
        if initial.is_const and initial.data == 0 and axes:
            text = f"pk.zeros({', '.join(sizes + dtype)})"
        elif (code := self.value(initial)).axes == axes and not code.is_host:
            text = code.text
        else:
            text = f"pk.full({', '.join([*sizes, f'value={code.along(axes).text}', *dtype])})"
        self.variables[variable] = Code(self.names.fresh(variable.name or "acc"), axes)
        self.line(f"{self.variables[variable].text} = {text}")
        return self.variables[variable]

    def update(self, carries: Sequence[Carry], takes_part: Term) -> None:
        values = [self.value(where(takes_part, each.updated, each.variable)) for each in carries]
        names = [self.variables[each.variable] for each in carries]
        texts = [value.along(name.axes).text for name, value in zip(names, values, strict=True)]
        self.line(f"{', '.join(name.text for name in names)} = {', '.join(texts)}")

    def loop_result(self, term: Term) -> Code:
        if term.op == "reduce":
            return self._reduce(term)
        fold = term.args[0]
        counter, *variables = fold.data.symbols
        if not any(fold in block.known for block in self.blocks):
            count = len(variables)
            carries = [*map(Carry, variables, fold.args[1 : 1 + count], fold.args[1 + count :])]
            for each in carries:
                self.start(each.variable, each.initial, self.axes_of(fold))
            with self.stepping((counter, fold.args[0]), variables) as takes_part:
                self.update(carries, takes_part)
            self.blocks[-1].known[fold] = Code(" ".join(self.variables[each].text for each in variables))
        names = next(block.known[fold] for block in self.blocks if fold in block.known).text.split()
        return Code(names[term.data], self.axes_of(fold))

    def _reduce(self, term: Term) -> Code:
        # Another copy of this reduction may be open around it.
        fresh = {old: indices.counter(extent, old.name) for old, extent in operations.ranges_of(term)}
        is_wide = {fresh[old]: self.plan.roles[old].spans_threads for old in fresh}
        rename = operations.replacing(fresh)
        kind, body, axes = term.data.kind, rename(term.args[0]), self.axes_of(term)
        ranges = [(fresh[old], rename(extent)) for old, extent in operations.ranges_of(term)]
        self.count_uses([body])
        self.renamed |= {new: old for old, new in fresh.items()}
        for counted in [each for each in ranges if is_wide[each[0]]]:
            if self.axes_of(counted[1]):
                raise Untile(self.axes_of(counted[1])[0])
            if not any(counted[0] in extent.free for _, extent in ranges):
                ranges.append(ranges.pop(ranges.index(counted)))
        *outer, last = ranges
        factors = self._factors(term, body, last) if not any(self.axes_of(extent) for _, extent in ranges) else None
        is_axis = not factors and self._is_worth_an_axis(last, body, axes, is_wide[last[0]])
        is_first = is_axis and _comes_first(last[0], axes, body)
        if is_axis and not outer and is_formula(last[1]):
            with self.tiled(last, True, is_first):
                return self.along_axis(kind, body, last[0])
        total = symbol("var", term.dtype, term.name or "acc")
        name = self.start(total, identity(kind, term.dtype), axes)
        with ExitStack() as loops:
            masks = [
                loops.enter_context(self.stepping(each, [total])) for each in (outer if factors or is_axis else ranges)
            ]
            body = where(all_of(*masks), body, identity(kind, term.dtype))
            if factors:
                self._dot(name, factors, last)
                return name
            if is_axis:
                loops.enter_context(self.tiled(last, False, is_first))
            part = self.along_axis(kind, body, last[0]) if is_axis else self.value(body)
            part, combined = part.along(axes), make(kind, term.dtype, (total, total))
            self.line(
                f"{name.text} += {part.text}"
                if kind == "add"
                else f"{name.text} = {emit.operation(combined, [name, part]).text}"
            )
        return name

    def along_axis(self, kind: str, body: Term, variable: Term) -> Code:
        code = self.value(body)
        if variable not in code.axes:
            everywhere = emit.infix(">=", self.value(variable), Code("0"))
            code = emit.call("pk.where", *self.aligned([everywhere, emit.pinned(code, body.dtype), Code("0")]))
        axis = f", axis={code.axes.index(variable)}" if len(code.axes) > 1 else ""
        return Code(f"{_REDUCERS[kind]}({code.text}{axis})", tuple(each for each in code.axes if each is not variable))

    def _is_worth_an_axis(self, counted: Range, body: Term, axes: tuple[Term, ...], is_wide: bool) -> bool:
        variable, extent = counted
        has_loops = any(term.op in ("reduce", "fold") and variable in term.free for term in subterms([body]))
        if is_wide and len(axes) + has_loops > 1:
            raise Untile(axes[0])
        if len(axes) > 1 or self.axes_of(extent) or self.renamed[variable] in self.untiled or (has_loops and axes):
            return False
        mixed = (index for load in subterms([body], "load") for index in load.args if variable in index.free)
        return is_wide or (indices.span(extent)[1] > SHORT and not any(map(self.axes_of, mixed)))

    def _factors(self, term: Term, body: Term, counted: Range) -> tuple[Term, Term] | None:
        """The two matrices, if this is a sum of products of which each factor varies along one axis of the result."""
        axes, variable = self.axes_of(term), counted[0]
        if term.data.kind != "add" or len(axes) != 2 or indices.span(counted[1])[1] < SHORT:
            return None
        sides: tuple[list[Term], list[Term]] = ([], [])
        pending = [body]
        while pending:
            factor = pending.pop()
            if len(self.axes_of(factor)) < 2:
                sides[axes[1] in self.axes_of(factor)].append(factor)
            elif factor.op == "mul":
                pending += factor.args[::-1]
            else:
                return None
        if not all(sides):
            return None
        left, right = (functools.reduce(functools.partial(apply, "mul"), side) for side in sides)
        if _narrow(left) == _narrow(right) is not None:
            left, right = left.args[0], right.args[0]
        elif not term.dtype.is_float:
            return None
        is_matrix = all(variable in side.free and self.axes_of(side) for side in (left, right))
        return (left, right) if is_matrix and body.ops.isdisjoint(("reduce", "fold")) else None

    def _dot(self, total: Code, factors: tuple[Term, Term], counted: Range) -> None:
        with self.tiled(counted, False):
            self.order.remove(counted[0])
            self.order.insert(self.order.index(total.axes[1]), counted[0])
            self.is_in_dot = True
            left, right = map(self.value, factors)
            self.is_in_dot = False
            self.line(f"{total.text} = pk.dot({left.text}, {right.text}, {total.text})")


def _narrow(term: Term) -> DType | None:
    """What it is widened from, if pk.dot widens that in the same way."""
    source = term.args[0].dtype if term.op == "cast" else None
    return source if (source, term.dtype) in ((f16, f32), (bf16, f32), (i8, i32)) else None


def _comes_first(variable: Term, axes: tuple[Term, ...], body: Term) -> bool:
    """Whether the tensors have it before the other axis, as in the sums of columns."""
    load = next((each for each in subterms([body], "load") if {variable, *axes} <= each.free), None)
    return bool(axes) and load is not None and variable not in load.args[-1].free
